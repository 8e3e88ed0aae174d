// Keeping one Python worker running. The command line and the janitor need it even when nothing in the host calls it.
import type { ChildProcessWithoutNullStreams } from 'node:child_process'
import { formatMessage, type LocalizedText, NoPythonError, WorkerUnavailableError } from './errors.ts'
import { describeSpawnError, type HostMethods, WorkerConnection } from './workerConnection.ts'

export const RESTART_DELAYS_MS = [100, 1000, 5000, 30_000]
const MAXIMUM_RESTART_DELAY_MS = 300_000
/** A worker that has run for this long resets the restart delay. */
const HEALTHY_UPTIME_MS = 60_000

export interface SupervisorOptions {
  /** Called for each start, so that a Python that was installed meanwhile is found. */
  findPythons(): AsyncIterable<string>
  spawnWorker(python: string): ChildProcessWithoutNullStreams
  /** Return the parameters of the worker's method `start`. */
  getHandshake(): object
  methods: HostMethods
  onStarted(): void
}

export class WorkerSupervisor {
  /** Why each Python that the last start tried could not run the worker. */
  pythonFailures = new Map<string, LocalizedText>()
  private readonly options: SupervisorOptions
  private readonly timedOutPythons = new Set<string>()
  private connecting: Promise<WorkerConnection> | undefined
  private latestConnection: WorkerConnection | undefined
  private restartTimer: NodeJS.Timeout | undefined
  private failureCount = 0
  private isClosed = false

  constructor(options: SupervisorOptions) {
    this.options = options
  }

  /** Call a method of the worker, and start one first if none is running. */
  async call(method: string, params: object): Promise<unknown> {
    if (this.isClosed) throw new WorkerUnavailableError(formatMessage('unloaded'))
    this.connecting ??= this.connect()
    const connection = await this.connecting
    return connection.call(method, params)
  }

  /** Start a worker in the background. A failure is reported to the next caller. */
  start(): void {
    this.call('ping', {}).catch(() => {})
  }

  async close(): Promise<void> {
    this.isClosed = true
    clearTimeout(this.restartTimer)
    await this.latestConnection?.close()
  }

  private connect(): Promise<WorkerConnection> {
    clearTimeout(this.restartTimer)
    const connecting = this.startWorker()
    const waitForExit = async (connection: WorkerConnection) => {
      const startTime = performance.now()
      this.options.onStarted()
      await connection.exited
      if (performance.now() - startTime > HEALTHY_UPTIME_MS) this.failureCount = 0
      this.scheduleRestart()
    }
    void connecting.then(waitForExit, () => this.scheduleRestart())
    return connecting
  }

  private scheduleRestart(): void {
    this.connecting = undefined
    const delayMs = RESTART_DELAYS_MS[this.failureCount] ?? MAXIMUM_RESTART_DELAY_MS
    this.failureCount += 1
    if (!this.isClosed) this.restartTimer = setTimeout(() => this.start(), delayMs).unref()
  }

  private async startWorker(): Promise<WorkerConnection> {
    const connection = await this.spawnOnFirstUsablePython()
    try {
      await connection.call('start', this.options.getHandshake())
      return connection
    } catch (error) {
      void connection.close()
      throw error
    }
  }

  private async spawnOnFirstUsablePython(): Promise<WorkerConnection> {
    this.pythonFailures = new Map()
    for await (const python of this.orderPythons()) {
      if (this.isClosed) throw new WorkerUnavailableError(formatMessage('unloaded'))
      let connection: WorkerConnection
      try {
        connection = new WorkerConnection(this.options.spawnWorker(python), this.options.methods)
      } catch (error) {
        this.pythonFailures.set(python, describeSpawnError(error)) // `spawn` throws for a batch file, for example
        continue
      }
      this.latestConnection = connection
      const failure = await connection.probe()
      if (failure === undefined) {
        this.pythonFailures.delete(python)
        return connection
      }
      if (connection.hasTimedOut) this.timedOutPythons.add(python)
      this.pythonFailures.set(python, failure)
    }
    throw new NoPythonError(this.pythonFailures)
  }

  /** Yield the Pythons that timed out at an earlier start last, or every start would wait for them again. */
  private async *orderPythons(): AsyncIterable<string> {
    const postponed: string[] = []
    for await (const python of this.options.findPythons()) {
      if (this.timedOutPythons.has(python)) {
        postponed.push(python)
        this.pythonFailures.set(python, formatMessage('silent'))
      } else {
        yield python
      }
    }
    yield* postponed
  }
}
