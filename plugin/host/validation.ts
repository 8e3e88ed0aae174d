// Validating and upgrading a log with the host's own format packages. They check a whole log in one long synchronous
// step, so they run in a thread (validationThread.ts), which leaves the event loop free and returns its memory on exit.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { getHeapStatistics } from 'node:v8'
import { MessageChannel, Worker } from 'node:worker_threads'
import { resolveFormatCatalog } from './compat/modules.ts'
import { getErrorCode } from './errors.ts'

const HEAP_MB = 2048
const YOUNG_HEAP_MB = 8
/** The most heap that one byte of a log's text may take. */
const MEMORY_PER_BYTE = 8
const IDLE_TIMEOUT_MS = 3000
/** How long the thread keeps a log that the worker has stopped asking about. */
const ABANDONED_TIMEOUT_MS = 120_000
const INTERRUPTED = 'the validation was interrupted'

export type ThreadRequest =
  | { step: 'begin'; children: unknown[]; keepUpgraded: boolean }
  | { step: 'feed'; text: string }
  | { step: 'finish' | 'read' }
export type ValidationReply =
  { state: 'reading' | 'accepted' | 'too-large' } | { state: 'refused' | 'unavailable'; error: string; rows?: number }
export type ThreadReply = { result: ValidationReply | string; holdsLog: boolean }
export type ModuleRequest = { specifier: string; parentUrl: string } | { url: string }

/** Takes one log at a time: `begin`, any number of `feed`, `finish`, and optionally `readUpgradedLog`. */
export class LogValidator {
  private thread: ValidationThread | undefined

  async begin(children: unknown[], keepUpgraded: boolean) {
    const reply = await this.validate({ step: 'begin', children, keepUpgraded })
    return { ...reply, available_bytes: getAvailableBytes() }
  }

  /** `text` carries one byte in each character. */
  feed(text: string): Promise<ValidationReply> {
    return this.validate({ step: 'feed', text })
  }

  finish(): Promise<ValidationReply> {
    return this.validate({ step: 'finish' })
  }

  /** Return the next bytes of the upgraded log. A failure rejects, so that half a log cannot pass for all of it. */
  async readUpgradedLog(): Promise<string> {
    return (await this.send({ step: 'read' })) as string
  }

  abort(): void {
    this.thread?.terminate()
  }

  private async validate(request: ThreadRequest): Promise<ValidationReply> {
    try {
      return (await this.send(request)) as ValidationReply
    } catch (error) {
      if (getErrorCode(error) === 'ERR_WORKER_OUT_OF_MEMORY') return { state: 'too-large' }
      return { state: 'unavailable', error: (error as Error).message }
    }
  }

  private send(request: ThreadRequest): Promise<ValidationReply | string> {
    if (!this.thread || this.thread.hasExited) {
      if (request.step !== 'begin') throw new Error(INTERRUPTED)
      this.thread = new ValidationThread()
    }
    return this.thread.send(request)
  }
}

/** Return how many bytes of log text there is memory for at this moment. */
function getAvailableBytes(): number {
  const heapBytes = Math.min(HEAP_MB * 2 ** 20, getHeapStatistics().total_available_size)
  return Math.floor(Math.min(heapBytes, process.availableMemory()) / MEMORY_PER_BYTE)
}

class ValidationThread {
  hasExited = false
  private readonly worker: Worker
  private pendingReply: PromiseWithResolvers<ThreadReply> | undefined
  private idleTimer: NodeJS.Timeout | undefined

  constructor() {
    const catalogUrl = resolveFormatCatalog()
    if (!catalogUrl) throw new Error('the host lacks dsh-session-format-catalog')
    const { port1: mainPort, port2: modulePort } = new MessageChannel()
    const moduleReady = new Int32Array(new SharedArrayBuffer(4))
    this.worker = new Worker(new URL('./validationThread.js', import.meta.url), {
      workerData: { catalogUrl, modulePort, moduleReady },
      transferList: [modulePort],
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: HEAP_MB, maxYoungGenerationSizeMb: YOUNG_HEAP_MB },
    })
    mainPort.on('message', (request: ModuleRequest) => {
      mainPort.postMessage(answerModuleRequest(request))
      Atomics.store(moduleReady, 0, 1)
      Atomics.notify(moduleReady, 0)
    })
    this.worker.on('message', (reply: ThreadReply) => this.pendingReply?.resolve(reply))
    // An error event without a listener would end the whole host.
    this.worker.on('error', (error: Error) => this.terminate(error))
    this.worker.on('exit', () => this.terminate())
    mainPort.unref()
    this.worker.unref()
  }

  async send(request: ThreadRequest): Promise<ValidationReply | string> {
    // A Python worker that died during a step leaves a reply pending, which must not be taken for this one.
    if (this.pendingReply) await this.pendingReply.promise
    clearTimeout(this.idleTimer)
    this.pendingReply = Promise.withResolvers()
    this.worker.postMessage(request)
    const { result, holdsLog } = await this.pendingReply.promise
    this.pendingReply = undefined
    this.idleTimer = setTimeout(() => this.terminate(), holdsLog ? ABANDONED_TIMEOUT_MS : IDLE_TIMEOUT_MS).unref()
    return result
  }

  terminate(cause = new Error(INTERRUPTED)): void {
    this.hasExited = true
    clearTimeout(this.idleTimer)
    this.pendingReply?.reject(cause)
    this.worker.terminate().catch(() => {})
  }
}

/** Resolve or read a module for the thread. A host in one executable shows its files to the main thread only. */
function answerModuleRequest(request: ModuleRequest): string | undefined {
  try {
    if ('url' in request) return readFileSync(fileURLToPath(request.url), 'utf8')
    if (request.specifier.startsWith('file:')) return request.specifier
    return pathToFileURL(createRequire(request.parentUrl).resolve(request.specifier)).href
  } catch {
    return undefined
  }
}
