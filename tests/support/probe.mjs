// A test plugin that lets the tests look inside the real host, over loopback, without spending a model turn.
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import * as sessionPackage from '@deepseek-ai/dsh-session'

// It moved in host 0.3.0.
const { appendPluginRecord } = sessionPackage.appendPluginRecord ? sessionPackage : await import('@deepseek-ai/dsh-session-store')

export const inject = ['profileContext', 'sessionPersistence', 'sessionProjections', 'sessions', 'agents', 'subagents']

export function apply(ctx) {
  const delay = monitorEventLoopDelay({ resolution: 1 })
  let ticker
  let ticks = 0

  /** The projections of a stored session, folded by the host from every event. */
  function foldEvents(header, inheritedEventCount, events) {
    const projections = ctx.sessionProjections
    if (projections.restore) return projections.restore({}, events, 0, header, inheritedEventCount).snapshot.values
    const data = { header, inheritedEventCount, seq: events.length, snapshotEvents: () => events }
    data.getState = (key) => ctx.get('sessionData').getState(data, key)
    const { values, error } = projections.getProjections(data)
    if (error) throw error
    return values
  }

  async function listChildren(id) {
    if (ctx.subagents.listChildren) return ctx.subagents.listChildren(id)
    const observation = await ctx.get('sessionQuery').observeSession(id)
    try {
      return observation.projections.values.subagentCatalog
    } finally {
      observation[Symbol.dispose]()
    }
  }

  async function load(id) {
    const handle = await ctx.sessionPersistence.open(id, 'read')
    try {
      const { events } = await handle.read()
      const values = foldEvents(handle.header, handle.inheritedEventCount, events)
      if (values.agentTeam?.failure) throw new Error(values.agentTeam.failure)
      // Hosts from 0.2.2 have no members. There the team of a test is the children that it gave a name.
      const named = values.subagentCatalog.filter(({ name }) => name && !/^agent-\d+$/.test(name))
      const team = values.agentTeam && (values.agentTeam.members?.slice(1) ?? named).map(({ name }) => name)
      return { events: events.length, children: values.subagentCatalog.map(({ id }) => id), team }
    } finally {
      await handle.close()
    }
  }

  const questions = {
    pid: () => process.pid,
    knownTypes: () => [...sessionPackage.KNOWN_SESSION_EVENT_TYPES],
    workspaces: () => ctx.get('workspaceRegistry')?.list().map(({ title }) => title),
    load,
    async loadAll() {
      const ids = (await ctx.sessionPersistence.list()).map(({ header }) => header.id)
      return Object.fromEntries(await Promise.all(ids.map(async (id) => [id, await load(id)])))
    },
    // What the host's own views show, which for a session that is not loaded is seeded by the cache.
    children: async (id) => (await listChildren(id)).map((child) => child.id),
    setTeamMode: (id, enabled) => ctx.get('agentTeams').setEnabled(ctx.agents.get(id), enabled),
    callService: (service, method, ...args) => ctx.get(service)[method](...args),
    residents: () => Object.fromEntries(ctx.sessions.list().map(({ id }) => [id, ctx.agents.get(id)?.status])),
    inbox: (id) => [...ctx.agents.get(id).inbox.nextTurn, ...ctx.agents.get(id).inbox.nextStep].map((m) => m.source),
    async memory(id) {
      const events = [...ctx.sessions.get(id).snapshotEvents()]
      await ctx.sessions.flush(ctx.sessions.get(id))
      return events
    },
    async append(id, type, data) {
      ctx.sessions.get(id).append(type, data)
      await ctx.sessions.flush(ctx.sessions.get(id))
    },
    tool(id, name, args) {
      const execution = { agent: ctx.agents.get(id), callId: 'probe', signal: AbortSignal.timeout(120_000) }
      return ctx.get('tools').get(name, execution.agent).execute(args, execution)
    },
    startTicking(id, every) {
      const session = ctx.sessions.get(id)
      ticker = setInterval(() => {
        appendPluginRecord(session, 'plugin:probe/tick', { n: ticks++ })
        if (ticks % 3 === 0) ctx.sessions.flush(session).catch(() => {})
      }, every)
    },
    stopTicking() {
      clearInterval(ticker)
      return ticks
    },
    hide(service, method) {
      Object.getPrototypeOf(ctx.get(service))[method] = undefined
    },
    dieIn(service, method) {
      Object.getPrototypeOf(ctx.get(service))[method] = () => process.kill(process.pid, 'SIGKILL')
    },
    longestPause() {
      const longest = delay.max / 1e6
      delay.reset()
      delay.enable()
      return longest
    },
  }

  const server = createServer(async (request, response) => {
    const [name, ...args] = JSON.parse(Buffer.concat(await request.toArray()))
    try {
      response.end(JSON.stringify({ result: await questions[name](...args) }))
    } catch (error) {
      response.end(JSON.stringify({ error: String(error) }))
    }
  })
  server.listen(0, '127.0.0.1', () => {
    writeFileSync(join(ctx.profileContext.dir, `probe-${process.pid}.port`), String(server.address().port))
  })
  server.unref()
  ctx.effect(() => () => {
    clearInterval(ticker)
    server.close()
  })
}
