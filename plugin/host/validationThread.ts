// The thread in which the host's format packages read one log at a time. validation.ts starts it.
import { existsSync } from 'node:fs'
import * as modules from 'node:module'
import { StringDecoder } from 'node:string_decoder'
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads'
import type { ModuleRequest, ThreadReply, ThreadRequest, ValidationReply } from './validation.ts'

const CHUNK_BYTES = 256 * 1024

// The part of `dsh-session-format-catalog` that is used here. It is the same on every supported line.
interface RestoredLog {
  header: object
  inheritedEventCount: number
  events: object[]
}
interface LogDecoder {
  decodeRow(row: unknown): void
  finish(): RestoredLog
}
interface FormatCatalog {
  createRestore(header: unknown, options: { recovery: 'strict'; validation: 'current' }): LogDecoder
  encodeCurrentHeader(header: object, inheritedEventCount: number): unknown
  encodeCurrentEvent(event: object): unknown
}
interface FormatPackage {
  createSessionFormatCatalogWithChildren(children: unknown[]): FormatCatalog
}

const {
  catalogUrl,
  modulePort,
  moduleReady,
}: { catalogUrl: string; modulePort: MessagePort; moduleReady: Int32Array } = workerData

/** Ask the main thread and block until it answers, since these module hooks are synchronous. */
function requestModule(request: ModuleRequest): string {
  Atomics.store(moduleReady, 0, 0)
  modulePort.postMessage(request)
  Atomics.wait(moduleReady, 0, 0)
  const answer: string | undefined = receiveMessageOnPort(modulePort)?.message
  if (answer === undefined) throw new Error(`the host lacks ${'url' in request ? request.url : request.specifier}`)
  return answer
}

function loadModulesThroughMainThread(): void {
  modules.registerHooks({
    resolve(specifier, context, nextResolve) {
      if (modules.isBuiltin(specifier)) return nextResolve(specifier, context)
      return { url: requestModule({ specifier, parentUrl: context.parentURL ?? catalogUrl }), shortCircuit: true }
    },
    load(url, context, nextLoad) {
      if (modules.isBuiltin(url)) return nextLoad(url, context)
      return { source: requestModule({ url }), format: getModuleFormat(url), shortCircuit: true }
    },
  })
}

function getModuleFormat(url: string): string {
  if (url.endsWith('.json')) return 'json'
  return url.endsWith('.cjs') ? 'commonjs' : 'module'
}

class LogReader {
  readonly keepUpgraded: boolean
  rowCount = 0
  private readonly catalog: FormatCatalog
  private logDecoder: LogDecoder | undefined
  private readonly textDecoder = new StringDecoder()
  private partialLine = ''

  constructor(catalog: FormatCatalog, keepUpgraded: boolean) {
    this.catalog = catalog
    this.keepUpgraded = keepUpgraded
  }

  feed(chunk: Buffer): void {
    const [continuation = '', ...lineStarts] = this.textDecoder.write(chunk).split('\n')
    this.partialLine += continuation
    for (const lineStart of lineStarts) {
      this.decodeRow(JSON.parse(this.partialLine))
      this.partialLine = lineStart
    }
  }

  /** Return the log in the current format, encoded as it is iterated. Throw if the host refuses the log. */
  finish(): Iterator<string> {
    if (!this.logDecoder) throw new Error('the log has no header')
    return encodeInChunks(this.encodeRows(this.logDecoder.finish()))
  }

  private decodeRow(row: unknown): void {
    if (this.logDecoder) {
      this.logDecoder.decodeRow(row)
      this.rowCount += 1
    } else {
      // Without `strict`, the host accepts a log and silently drops its invalid end.
      this.logDecoder = this.catalog.createRestore(row, { recovery: 'strict', validation: 'current' })
    }
  }

  private *encodeRows({ header, inheritedEventCount, events }: RestoredLog): Iterable<unknown> {
    yield this.catalog.encodeCurrentHeader(header, inheritedEventCount)
    for (const event of events) yield this.catalog.encodeCurrentEvent(event)
  }
}

/** Yield the JSON lines of `rows` as strings with one byte in each character. */
function* encodeInChunks(rows: Iterable<unknown>): Iterator<string> {
  let buffered = ''
  for (const row of rows) {
    buffered += Buffer.from(`${JSON.stringify(row)}\n`).toString('latin1')
    while (buffered.length >= CHUNK_BYTES) {
      yield buffered.slice(0, CHUNK_BYTES)
      buffered = buffered.slice(CHUNK_BYTES)
    }
  }
  yield buffered
}

if (!existsSync(new URL(catalogUrl))) loadModulesThroughMainThread()
const formatPackage: FormatPackage = await import(catalogUrl)
let reader: LogReader | undefined
let upgradedChunks: Iterator<string> | undefined

function handleRequest(request: ThreadRequest): ValidationReply | string {
  if (request.step === 'begin') {
    upgradedChunks = undefined
    reader = new LogReader(formatPackage.createSessionFormatCatalogWithChildren(request.children), request.keepUpgraded)
    return { state: 'reading' }
  }
  if (request.step === 'read' && upgradedChunks) {
    const chunk: string = upgradedChunks.next().value ?? ''
    if (!chunk) upgradedChunks = undefined
    return chunk
  }
  if (!reader) throw new Error(`step ${request.step} came without a log being read`)
  const currentReader = reader
  reader = undefined
  try {
    if (request.step === 'feed') {
      currentReader.feed(Buffer.from(request.text, 'latin1'))
      reader = currentReader
      return { state: 'reading' }
    }
    const chunks = currentReader.finish()
    upgradedChunks = currentReader.keepUpgraded ? chunks : undefined
    return { state: 'accepted' }
  } catch (error) {
    const rows = request.step === 'feed' ? currentReader.rowCount : undefined
    return { state: 'refused', error: (error as Error).message, rows }
  }
}

parentPort?.on('message', (request: ThreadRequest) => {
  const reply: ThreadReply = { result: handleRequest(request), holdsLog: Boolean(reader ?? upgradedChunks) }
  parentPort?.postMessage(reply)
})
