// JSON-RPC with one Python worker process, from its start to its exit.
import type { ChildProcessWithoutNullStreams } from 'node:child_process'
import type { Socket } from 'node:net'
import { createInterface } from 'node:readline'
import { CustodianError, describeExit, formatMessage, type LocalizedText, WorkerUnavailableError } from './errors.ts'

export const HEARTBEAT_INTERVAL_MS = 2000
const MAXIMUM_MISSED_HEARTBEATS = 7
/** The first start unpacks and compiles the worker, perhaps under a virus scanner. */
const MAXIMUM_MISSED_HEARTBEATS_AT_START = 15
const EXIT_TIMEOUT_MS = 2000

/** What the worker may ask of the host. `workerExit` aborts when the worker that asked has exited. */
export type HostMethods = Record<string, (params: never, workerExit: AbortSignal) => unknown>

export class WorkerConnection {
  /** Resolves with the cause once the worker has exited or has been killed. */
  readonly exited: Promise<LocalizedText>
  hasTimedOut = false
  private readonly child: ChildProcessWithoutNullStreams
  private readonly pendingCalls = new Map<number, PromiseWithResolvers<unknown>>()
  private readonly heartbeat: NodeJS.Timeout
  private readonly exit = Promise.withResolvers<LocalizedText>()
  private readonly lifetime = new AbortController()
  private failure: CustodianError | undefined
  private lastCallId = 0
  private missedHeartbeats = 0
  private maximumMissedHeartbeats = MAXIMUM_MISSED_HEARTBEATS_AT_START
  private errorOutput = ''

  constructor(child: ChildProcessWithoutNullStreams, methods: HostMethods) {
    this.child = child
    this.exited = this.exit.promise
    // An error event without a listener would end the whole host.
    child.on('error', (error) => this.fail(describeSpawnError(error)))
    child.on('close', (status, signal) => this.fail(describeExit(signal ?? status ?? '', this.getLastErrorLine())))
    for (const stream of [child.stdin, child.stdout, child.stderr]) {
      stream.on('error', () => {})
      ;(stream as Socket).unref()
    }
    child.unref()
    child.stderr.on('data', (chunk) => {
      this.errorOutput = `${this.errorOutput}${chunk}`.slice(-2000)
    })
    createInterface(child.stdout)
      .on('error', () => {})
      .on('line', (line) => this.handleLine(line, methods).catch(() => this.fail(formatMessage('garbled'))))
    this.heartbeat = setInterval(() => this.checkHeartbeat(), HEARTBEAT_INTERVAL_MS).unref()
  }

  /** Return why this Python cannot run the worker, or undefined. A worker answers only after all of its imports. */
  async probe(): Promise<LocalizedText | undefined> {
    try {
      await this.call('ping', {})
      return undefined
    } catch {
      this.fail(formatMessage('garbled')) // has no effect if it has already failed in another way
      return this.exited
    }
  }

  call(method: string, params: object): Promise<unknown> {
    if (this.failure) return Promise.reject(this.failure)
    const reply = Promise.withResolvers<unknown>()
    this.pendingCalls.set(++this.lastCallId, reply)
    this.heartbeat.ref()
    this.send({ id: this.lastCallId, method, params })
    return reply.promise
  }

  /** Close the worker's input, which makes it exit, and kill it after `EXIT_TIMEOUT_MS`. */
  async close(): Promise<void> {
    this.child.stdin.end()
    const killTimer = setTimeout(() => this.fail(formatMessage('unloaded')), EXIT_TIMEOUT_MS)
    await this.exited
    clearTimeout(killTimer)
  }

  /** Heartbeats are counted and not timed, so that a laptop's sleep or a busy host is not taken for a hung worker. */
  private checkHeartbeat(): void {
    if (this.missedHeartbeats === 0) this.call('ping', {}).catch(() => {})
    this.missedHeartbeats += 1
    if (this.missedHeartbeats <= this.maximumMissedHeartbeats) return
    this.hasTimedOut = true
    this.fail(formatMessage('silent'))
  }

  private async handleLine(line: string, methods: HostMethods): Promise<void> {
    const { id, method, params, result, error } = JSON.parse(line)
    this.missedHeartbeats = 0
    this.maximumMissedHeartbeats = MAXIMUM_MISSED_HEARTBEATS
    if (method === undefined) {
      const reply = this.pendingCalls.get(id)
      if (error) reply?.reject(new CustodianError(error.code, { en: error.message, zh: error.chinese }))
      else reply?.resolve(result)
      this.pendingCalls.delete(id)
      if (this.pendingCalls.size === 0) this.heartbeat.unref()
      return
    }
    try {
      const handler = methods[method] as (params: unknown, workerExit: AbortSignal) => unknown
      this.send({ id, result: await handler(params, this.lifetime.signal) })
    } catch (thrown) {
      this.send({ id, error: CustodianError.from(thrown) })
    }
  }

  private send(message: object): void {
    if (this.child.stdin.writable) this.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  }

  private getLastErrorLine(): string {
    const line = this.errorOutput.trim().split('\n').at(-1) ?? ''
    return line.slice(0, 300)
  }

  /** Kill the worker and reject its pending calls. Only the first `cause` counts. */
  private fail(cause: LocalizedText): void {
    if (this.failure) return
    this.failure = new WorkerUnavailableError(cause)
    clearInterval(this.heartbeat)
    this.child.stdin.destroy()
    if (this.child.pid !== undefined) this.child.kill('SIGKILL')
    for (const reply of this.pendingCalls.values()) reply.reject(this.failure)
    this.lifetime.abort(this.failure)
    this.exit.resolve(cause)
  }
}

export function describeSpawnError(error: unknown): LocalizedText {
  const { code, message } = error as NodeJS.ErrnoException
  return formatMessage('not-started', { detail: code ?? message })
}
