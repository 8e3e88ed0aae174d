import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { describe, type TestContext, test } from 'node:test'
import { RESTART_DELAYS_MS, WorkerSupervisor } from './supervisor.ts'
import { HEARTBEAT_INTERVAL_MS } from './workerConnection.ts'

// Node programs in place of Pythons. The usable one answers each call with its pid, and exits or hangs on request.
const PROGRAMS: Record<string, string> = {
  usable: `let isHung = false
    require('node:readline').createInterface(process.stdin).on('line', (line) => {
      const { id, method } = JSON.parse(line)
      if (method === 'exit') process.exit(3)
      isHung ||= method === 'hang'
      if (!isHung) console.log(JSON.stringify({ id, result: process.pid }))
    })`,
  old: 'console.error("dsh-custodian: Python 3.9 < 3.12"); process.exitCode = 90',
  garbled: 'console.log("hello"); setTimeout(() => {}, 60000)',
}

function createSupervisor(t: TestContext, pythons: string[]) {
  t.mock.timers.enable({ apis: ['setTimeout', 'setInterval'] })
  // A mocked heartbeat does not keep the event loop alive, and the connection unrefs its child.
  const keepAlive = new MessageChannel().port1
  keepAlive.on('message', () => {})
  const spawnWorker = t.mock.fn((python: string) => spawn(process.execPath, ['-e', PROGRAMS[python] ?? '']))
  const supervisor = new WorkerSupervisor({
    async *findPythons() {
      yield* pythons
    },
    spawnWorker,
    getHandshake: () => ({}),
    methods: {},
    onStarted() {},
  })
  t.after(async () => {
    await supervisor.close()
    keepAlive.close()
  })
  return { supervisor, getSpawnCount: () => spawnWorker.mock.callCount() }
}

const runPendingCallbacks = () => new Promise(setImmediate)

describe('WorkerSupervisor', () => {
  test('uses the first Python that answers, and records why the others failed', async (t) => {
    const { supervisor } = createSupervisor(t, ['old', 'garbled', 'usable'])

    assert.equal(typeof (await supervisor.call('ping', {})), 'number')
    assert.deepEqual(
      [...supervisor.pythonFailures].map(([python, cause]) => [python, cause.en]),
      [
        ['old', 'it is too old (Python 3.9 < 3.12)'],
        ['garbled', 'it sent something that is not JSON-RPC'],
      ],
    )
  })

  test('names what it tried if no Python is usable, and finds one that appears later', async (t) => {
    const pythons = ['old']
    const { supervisor } = createSupervisor(t, pythons)

    await assert.rejects(supervisor.call('ping', {}), { code: 'worker-unavailable', message: /Tried old/ })
    pythons.push('usable')
    assert.ok(await supervisor.call('ping', {}))
  })

  test('restarts a worker that has exited, after a delay that grows', async (t) => {
    const { supervisor, getSpawnCount } = createSupervisor(t, ['usable'])
    for (const [restartIndex, delayMs] of RESTART_DELAYS_MS.entries()) {
      await assert.rejects(supervisor.call('exit', {}), { code: 'worker-unavailable' })
      await runPendingCallbacks()

      t.mock.timers.tick(delayMs - 1)
      await runPendingCallbacks()
      assert.equal(getSpawnCount(), restartIndex + 1)
      t.mock.timers.tick(1)
      await runPendingCallbacks()
      assert.equal(getSpawnCount(), restartIndex + 2)
    }
    await supervisor.call('ping', {})
  })

  test('replaces a worker that misses its heartbeats', async (t) => {
    const { supervisor } = createSupervisor(t, ['usable'])
    const firstPid = await supervisor.call('ping', {})
    const hungCall = supervisor.call('hang', {})
    await runPendingCallbacks()

    t.mock.timers.tick(8 * HEARTBEAT_INTERVAL_MS)

    await assert.rejects(hungCall, { message: /stopped answering/ })
    await runPendingCallbacks()
    assert.notEqual(await supervisor.call('ping', {}), firstPid)
  })

  test('starts no worker after it was closed', async (t) => {
    const { supervisor, getSpawnCount } = createSupervisor(t, ['usable'])
    await supervisor.call('ping', {})

    await supervisor.close()
    t.mock.timers.tick(600_000)

    await assert.rejects(supervisor.call('ping', {}), { message: /unloaded/ })
    assert.equal(getSpawnCount(), 1)
  })
})
