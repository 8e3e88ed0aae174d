import assert from 'node:assert/strict'
import * as fs from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, type TestContext, test } from 'node:test'
import type { Session } from './compat/api.ts'
import { createContext, createEvent, createSession } from './compat/testDoubles.ts'
import { LogSwapper, type SwapRequest } from './swap.ts'

const CATALOG = createEvent('subagent/catalog', 0, { childId: 'child' })
const TOMBSTONE = createEvent('plugin:agent-manager/retired', 0, { childId: 'child' })

/** A resident session whose log file has one line for each event type, with a swap staged. */
async function stageSwap(t: TestContext, memory: 'sessionProjections' | 'sessionData') {
  const directory = fs.mkdtempSync(join(tmpdir(), 'swap-'))
  t.after(() => fs.rmSync(directory, { recursive: true }))
  const logPath = join(directory, 'log')
  const stagedPath = join(directory, 'staged')
  const session = createSession('root', [CATALOG])
  const view = { getState() {} }
  const cells = new WeakMap([[view, 'folded']])
  const hydrate = t.mock.fn()
  Object.assign(session, { data: { events: [CATALOG], eventsSnapshot: [CATALOG] }, readonlyView: () => view })

  let writtenCount = 0
  const flush = t.mock.fn(async () => {
    for (const event of session.log.slice(writtenCount)) fs.appendFileSync(logPath, `${event.type}\n`)
    writtenCount = session.log.length
  })
  const memoryServices = {
    sessionProjections: { checkpoint: () => ({ title: 1, subagentCatalog: 2 }), hydrate },
    sessionData: { states: { entries: new Map([['subagentCatalog', { cells }]]) } },
  }
  const ctx = createContext({
    sessions: { get: (id: string) => (id === session.id ? session : undefined), flush },
    sessionPersistence: { locate: () => ({ path: logPath }) },
    [memory]: memoryServices[memory],
  })
  const appendPluginRecord = (target: Session, type: string) => target.append(type, {}).seq
  const swapper = new LogSwapper(ctx, { appendPluginRecord, eventTypes: [], version: null })
  await swapper.prepare(session.id)
  fs.writeFileSync(stagedPath, `${TOMBSTONE.type}\n`)
  const request: SwapRequest = {
    sessionId: session.id,
    logPath,
    stagedPath,
    stagedBytes: fs.statSync(logPath).size,
    stagedEvents: 1,
    swaps: [[CATALOG, { ...TOMBSTONE }]],
    conflictTypes: ['team/task'],
    conflictTexts: ['"child"'],
  }
  const readLog = () => fs.readFileSync(logPath, 'utf8').trim().split('\n')
  return { swapper, request, session, flush, hydrate, readLog, hasCell: () => cells.has(view) }
}

describe('LogSwapper.swap', () => {
  test('recomputes the roster through hydrate on hosts up to 0.2.2', async (t) => {
    const { swapper, request, session, hydrate, readLog } = await stageSwap(t, 'sessionProjections')

    assert.equal(await swapper.swap(request), true)

    assert.deepEqual(readLog(), [TOMBSTONE.type])
    const [, rows, events] = (hydrate.mock.calls[0]?.arguments ?? []) as [unknown, object, Session['log']]
    assert.deepEqual(rows, { title: 1 })
    assert.deepEqual(
      events.map(({ type }) => type),
      session.log.map(({ type }) => type),
    )
  })

  test('replaces both event arrays and drops the folded catalog on later hosts', async (t) => {
    const { swapper, request, session, hasCell } = await stageSwap(t, 'sessionData')

    assert.equal(await swapper.swap(request), true)

    assert.deepEqual([session.log[0], session.data], [TOMBSTONE, { events: [TOMBSTONE], eventsSnapshot: undefined }])
    assert.equal(hasCell(), false)
    assert.equal(Object.isFrozen(session.log[0]?.data), true)
  })

  test('keeps the events that were appended after staging and during the flush', async (t) => {
    const { swapper, request, session, flush, readLog } = await stageSwap(t, 'sessionData')
    session.append('after/staging', {})
    flush.mock.mockImplementationOnce(async () => void session.append('during/flush', {}), flush.mock.callCount() + 1)

    assert.equal(await swapper.swap(request), true)

    assert.deepEqual(readLog(), [TOMBSTONE.type, 'after/staging', 'during/flush'])
  })

  type Staged = Awaited<ReturnType<typeof stageSwap>>
  const changes: Record<string, (staged: Staged) => unknown> = {
    'a later event names the agent': ({ session }) => session.append('team/task', { ownerId: 'child' }),
    'the record differs in memory': ({ session }) => session.log.splice(0, 1, createEvent(CATALOG.type, 0)),
    'the session is no longer resident': ({ request }) => Object.assign(request, { sessionId: 'other' }),
    'another file has replaced the log': ({ request }) => {
      fs.copyFileSync(request.logPath, `${request.logPath}.copy`)
      fs.renameSync(`${request.logPath}.copy`, request.logPath)
    },
  }
  for (const [description, change] of Object.entries(changes)) {
    test(`returns false and keeps the log if ${description}`, async (t) => {
      const staged = await stageSwap(t, 'sessionData')
      change(staged)

      assert.equal(await staged.swapper.swap(staged.request), false)
      assert.deepEqual([staged.readLog()[0], staged.hasCell()], [CATALOG.type, true])
    })
  }

  test('rejects and changes nothing if a recovery has withdrawn the staged file', async (t) => {
    const { swapper, request, session, readLog } = await stageSwap(t, 'sessionData')
    session.append('after/staging', {})
    fs.rmSync(request.stagedPath)

    await assert.rejects(swapper.swap(request), { code: 'ENOENT' })
    assert.deepEqual([readLog(), session.log[0]], [[CATALOG.type, 'after/staging'], CATALOG])
  })
})
