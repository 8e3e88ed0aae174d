import assert from 'node:assert/strict'
import { describe, test } from 'node:test'
import type { WorkspaceRegistry } from './api.ts'
import { findMissingCapabilities } from './capabilities.ts'
import { loadHostModules } from './modules.ts'
import { deleteReminder } from './reminders.ts'
import { stopSubagents } from './stopping.ts'
import { getSessionsRoot, removeFromSearchIndex } from './storage.ts'
import { releaseTask } from './tasks.ts'
import { createAgent, createContext, createEvent, createSession } from './testDoubles.ts'
import { canArchiveSafely, getWorkspaceDirectory } from './workspaces.ts'

const doNothing = () => {}
const createCodedError = (code: string) => Object.assign(new Error(code), { code })

describe('findMissingCapabilities', () => {
  const modules = { appendPluginRecord: () => 0, eventTypes: [], version: null }
  const createServices = (session = createSession('root', [createEvent('any', 0)])) => ({
    sessions: { get: doNothing, list: () => [session], flush: doNothing },
    agents: { get: doNothing },
    subagents: { interrupt: doNothing },
    sessionPersistence: { root: '/sessions', locate: doNothing },
    sessionProjections: { checkpoint: doNothing, hydrate: doNothing },
    tools: { register: doNothing },
    shellEnv: { register: doNothing },
  })
  const findMissing = async (services: Record<string, unknown>) => {
    const missing = await findMissingCapabilities(createContext(services), modules)
    // These two depend on the host's packages, which are not installed here.
    const { 'log-validation': _validation, settings: _settings, ...others } = missing
    return others
  }

  test('reports nothing for a profile that only lacks optional services', async () => {
    assert.deepEqual(await findMissing(createServices()), {})
  })

  test('names the missing call under the one capability that needs it', async () => {
    const services = { ...createServices(), sessionProjections: { checkpoint: doNothing }, sessionSearch: {} }

    assert.deepEqual(await findMissing(services), {
      'swap-log': ['sessionProjections.hydrate'],
      'search-index': ['sessionSearch.searchSession'],
    })
  })

  test('reports private fields that have another shape', async () => {
    const session = Object.assign(createSession('root', [createEvent('any', 0)]), { log: [] })

    assert.deepEqual(await findMissing({ ...createServices(session), sessionData: {} }), {
      'swap-log': ['session.log', 'session.data.events', 'sessionData.states'],
    })
  })

  test('reports a service that throws, and does not reject', async () => {
    const list = () => assert.fail('not started')

    assert.match(
      String((await findMissing({ ...createServices(), workspaceRegistry: { list } })).sidebar),
      /not started/,
    )
  })
})

test('loadHostModules resolves although the host has none of its packages', async () => {
  const { eventTypes, version, appendPluginRecord } = await loadHostModules()

  assert.deepEqual([eventTypes, version, appendPluginRecord], [[], null, undefined])
})

describe('stopSubagents', () => {
  const createNotice = (id: string, senderSessionId: string) => ({
    id,
    source: { kind: 'subagent-settled', senderSessionId },
  })

  test('interrupts parents first, and removes only the notices that it causes', async () => {
    const root = createAgent('root', [createNotice('earlier result', 'outer')])
    const agents = new Map([root, createAgent('outer'), createAgent('inner')].map((agent) => [agent.id, agent]))
    const parentIds = new Map(Object.entries({ inner: 'outer', outer: 'root' }))
    const interrupts: [string, boolean][] = []
    function interrupt(id: string) {
      interrupts.push([id, root.isInMaintenance])
      setImmediate(() => {
        agents.delete(id)
        agents.get(parentIds.get(id) ?? '')?.inject(createNotice(`notice of ${id}`, id))
        ctx.events.emit('subagent/end', { id })
      })
    }
    const ctx = createContext({ agents, subagents: { interrupt } })

    await stopSubagents(ctx, parentIds, () => false)

    assert.deepEqual(interrupts, [
      ['outer', true],
      ['inner', true],
    ])
    assert.deepEqual(
      root.inbox.nextTurn.map(({ id }) => id),
      ['earlier result'],
    )
    assert.deepEqual([root.isInMaintenance, ctx.events.listenerCount('subagent/end')], [false, 0])
  })

  test('drains only the topmost agent where the host can drain', async (t) => {
    const root = createAgent('root')
    const drainChildren = t.mock.fn(async (parent: typeof root, _childIds: string[]) => {
      parent.inject(createNotice('notice', 'outer'))
      parent.status = 'running'
    })
    const agents = new Map([['root', root]])
    const ctx = createContext({ agents, subagents: { drainChildren }, sessions: { list: () => [] } })

    await stopSubagents(ctx, new Map(Object.entries({ outer: 'root', inner: 'outer' })), () => false)

    assert.deepEqual(
      drainChildren.mock.calls.map((call) => call.arguments[1]),
      [['outer']],
    )
    assert.deepEqual(root.inbox.nextTurn, [])
  })
})

describe('releaseTask', () => {
  const release = { task: { id: 'task-1', revision: 3 } }
  function createBoard(revision: number, updateTask: () => Promise<void>) {
    const root = createAgent('root')
    root.session.append('team/task', { task: { id: 'task-1', revision } })
    return {
      log: root.session.log,
      ctx: createContext({ agents: new Map([['root', root]]), agentTeams: { updateTask } }),
    }
  }

  test('appends the event itself if Team mode is off', async () => {
    const { ctx, log } = createBoard(2, () => Promise.reject(createCodedError('TEAM_DISABLED')))

    assert.equal(await releaseTask(ctx, 'root', release), true)
    assert.deepEqual(log.at(-1)?.data, release)
  })

  test('returns false if the task has changed', async () => {
    const { ctx, log } = createBoard(3, () => assert.fail('called'))

    assert.deepEqual([await releaseTask(ctx, 'root', release), log.length], [false, 1])
  })
})

test('deleteReminder uses the call that the host has', async (t) => {
  const method = t.mock.fn()
  for (const name of ['delete', 'edit']) await deleteReminder(createContext({ schedule: { [name]: method } }), 's', 'r')

  assert.deepEqual(
    method.mock.calls.map((call) => call.arguments),
    [[{ sessionId: 's', id: 'r' }], [{ id: 'r', action: 'delete' }]],
  )
})

test('getWorkspaceDirectory reads the path, or else the environment', () => {
  const registry = { environments: { mainDirectory: (id) => `/of-${id}` } } as WorkspaceRegistry

  assert.equal(getWorkspaceDirectory(registry, { path: '/own' } as never), '/own')
  assert.equal(getWorkspaceDirectory(registry, { defaultEnvironmentId: 'e' } as never), '/of-e')
})

test('canArchiveSafely is false where archiving could remove a worktree', () => {
  assert.equal(canArchiveSafely(createContext({ workspaceRegistry: {} })), true)
  assert.equal(canArchiveSafely(createContext({ workspaceRegistry: {}, worktrees: {} })), false)
})

test('getSessionsRoot gives the root of the SQLite back end too', () => {
  assert.equal(getSessionsRoot(createContext({ sessionPersistence: { rootPath: '/sqlite' } }), '/home'), '/sqlite')
})

test('removeFromSearchIndex expects "not found", and passes on any other error', async () => {
  const createHost = (code: string) =>
    createContext({ sessionSearch: { searchSession: () => Promise.reject(createCodedError(code)) } })

  await removeFromSearchIndex(createHost('SESSION_SEARCH_SESSION_NOT_FOUND'), ['a'])
  await assert.rejects(removeFromSearchIndex(createHost('SESSION_SEARCH_INDEX_FAILED'), ['a']))
})
