// Swapping the log of a resident session. The worker has staged the new file. What must happen inside the host is the
// one step, with no `await` in it, that changes disk and memory together.
import * as fs from 'node:fs'
import { dirname, toNamespacedPath } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { isDeepStrictEqual } from 'node:util'
import { type Context, requireService, type Session, type SessionEvent } from './compat/api.ts'
import type { HostModules } from './compat/modules.ts'
import { prepareMemoryUpdate } from './compat/projections.ts'
import { getErrorCode, isFileLockedError } from './errors.ts'

const MARKER_TYPE = 'plugin:agent-manager/changed'
const SWAP_TIMEOUT_MS = 5000
const LOCK_RETRY_INTERVAL_MS = 25
const FSYNC_UNSUPPORTED_CODES = ['EINVAL', 'ENOTSUP', 'ENOSYS', 'EBADF']

export interface SwapRequest {
  sessionId: string
  logPath: string
  /** The rewritten copy of the log's first `stagedBytes` bytes, which hold `stagedEvents` events. */
  stagedPath: string
  stagedBytes: number
  stagedEvents: number
  /** Each old event with its replacement. */
  swaps: [SessionEvent, SessionEvent][]
  /** A later event of one of these types that contains one of these texts makes the plan stale. */
  conflictTypes: string[]
  conflictTexts: string[]
}

export class LogSwapper {
  private readonly ctx: Context
  private readonly modules: HostModules
  private readonly preparedInodes = new WeakMap<Session, bigint>()

  constructor(ctx: Context, modules: HostModules) {
    this.ctx = ctx
    this.modules = modules
  }

  /** Make the log of `sessionId` safe to swap, and record its inode. The worker stages the new file afterwards. */
  async prepare(sessionId: string): Promise<void> {
    const sessions = requireService(this.ctx, 'sessions')
    const session = sessions.get(sessionId)
    if (!session) return
    // Until its first append, a session that was opened on a torn tail keeps a byte offset to truncate to.
    if (!(session.seq > session.firstLiveSeq)) this.appendMarker(session)
    await sessions.flush(session)
    this.preparedInodes.set(session, fs.statSync(this.getLogPath(session), { bigint: true }).ino)
  }

  /** Swap the log. Return false, with nothing changed, if the worker must plan again. */
  async swap(request: SwapRequest): Promise<boolean> {
    const sessions = requireService(this.ctx, 'sessions')
    const session = sessions.get(request.sessionId)
    if (!session) return false
    const hostLogPath = this.getLogPath(session)
    if (!isSameFile(hostLogPath, request.logPath)) throw new Error(`it writes ${hostLogPath}, not ${request.logPath}`)
    const deadline = performance.now() + SWAP_TIMEOUT_MS
    while (performance.now() < deadline) {
      const seqBeforeFlush = session.seq
      // Twice, because a flush can join a write that is just ending, and miss what came after it.
      await sessions.flush(session)
      await sessions.flush(session)
      if (sessions.get(session.id) !== session || !this.isPlanCurrent(session, request)) return false
      if (session.seq !== seqBeforeFlush) continue
      try {
        this.swapSynchronously(session, request)
        return true
      } catch (error) {
        const canRetry = process.platform === 'win32' && isFileLockedError(error)
        if (!canRetry || performance.now() + 4 * LOCK_RETRY_INTERVAL_MS > deadline) throw error
        await sleep(LOCK_RETRY_INTERVAL_MS)
      }
    }
    return false
  }

  private isPlanCurrent(session: Session, request: SwapRequest): boolean {
    const isConflict = (event: SessionEvent) =>
      request.conflictTypes.includes(event.type) &&
      request.conflictTexts.some((text) => JSON.stringify(event).includes(text))
    return (
      fs.statSync(request.logPath, { bigint: true }).ino === this.preparedInodes.get(session) &&
      request.stagedEvents <= session.seq &&
      request.swaps.every(([oldEvent]) => isDeepStrictEqual(oldEvent, structuredClone(session.log[oldEvent.seq]))) &&
      !session.log.slice(request.stagedEvents).some(isConflict)
    )
  }

  private swapSynchronously(session: Session, request: SwapRequest): void {
    const updateMemory = prepareMemoryUpdate(this.ctx, session)
    copyAppendedBytes(request)
    fs.renameSync(request.stagedPath, request.logPath)
    const marker: SessionEvent = { type: MARKER_TYPE, seq: session.seq, time: Date.now(), data: {}, ignorable: true }
    const replacements = request.swaps.map(([, newEvent]) => freezeDeeply(newEvent))
    updateMemory(replacements, marker)
    // A browser accepts a projection only with a higher seq than the one that it has.
    this.appendMarker(session)
    syncDirectory(dirname(request.logPath))
  }

  private appendMarker(session: Session): void {
    this.modules.appendPluginRecord?.(session, MARKER_TYPE, {})
  }

  private getLogPath(session: Session): string {
    return requireService(this.ctx, 'sessionPersistence').locate(session.header).path
  }
}

/** The host derives a log's path from the project's path, which may differ in case from the directory on disk. */
function isSameFile(firstPath: string, secondPath: string): boolean {
  if (toNamespacedPath(firstPath) === toNamespacedPath(secondPath)) return true
  return fs.realpathSync.native(firstPath) === fs.realpathSync.native(secondPath)
}

/** Append to the staged file what the log has gained since it was staged, and advance `request.stagedBytes`. */
function copyAppendedBytes(request: SwapRequest): void {
  const appended = Buffer.alloc(fs.statSync(request.logPath).size - request.stagedBytes)
  if (appended.length === 0) return
  const readCount = withOpenFile(request.logPath, 'r', (file) =>
    fs.readSync(file, appended, 0, appended.length, request.stagedBytes),
  )
  if (readCount !== appended.length) throw new Error(`read ${readCount} of ${appended.length} appended bytes`)
  // Without O_CREAT: a staged file that is missing was withdrawn by a recovery.
  withOpenFile(request.stagedPath, fs.constants.O_WRONLY | fs.constants.O_APPEND, (file) => {
    fs.writeFileSync(file, appended)
    fs.fsyncSync(file)
  })
  request.stagedBytes += appended.length
}

/** Does nothing on Windows and on network mounts that cannot sync a directory. */
function syncDirectory(directory: string): void {
  if (process.platform === 'win32') return
  try {
    withOpenFile(directory, 'r', fs.fsyncSync)
  } catch (error) {
    if (!FSYNC_UNSUPPORTED_CODES.includes(getErrorCode(error))) throw error
  }
}

function withOpenFile<Result>(path: string, flags: string | number, use: (file: number) => Result): Result {
  const file = fs.openSync(path, flags)
  try {
    return use(file)
  } finally {
    fs.closeSync(file)
  }
}

function freezeDeeply<Value>(value: Value): Value {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(freezeDeeply)
  return value
}
