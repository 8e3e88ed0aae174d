// Sending the browsers the sidebar row and the children of a session that has changed.
import { setTimeout as sleep, setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { Context, Projections, SessionEvent } from './compat/api.ts'
import { foldRosterRecords, ROSTER_KEYS, readProjections } from './compat/projections.ts'

const LIST_TIMEOUT_MS = 300_000
const LIST_ATTEMPTS = 3
const BATCH_INTERVAL_MS = 200
const BULK_INTERVAL_MS = 2000
/** More pending announcements than this mean that a bulk run is in progress. */
const BULK_THRESHOLD = 3

/** The catalog and team records of a session that is not resident, and the seq of its last event. */
export interface StoredRoster {
  records: SessionEvent[]
  seq: number
}

/** The host gives a row only in a list of all sessions, which reads every header. One list serves a whole batch. */
export class Announcer {
  private readonly ctx: Context
  private readonly pending = new Map<string, { storedRoster?: StoredRoster }>()
  private isRunning = false

  constructor(ctx: Context) {
    this.ctx = ctx
  }

  /** Queue the row of `sessionId`. It includes the children if the session is resident or `storedRoster` is given. */
  announce(sessionId: string, storedRoster?: StoredRoster): void {
    if (!this.ctx.get('sessionController')) return
    this.pending.set(sessionId, { storedRoster })
    if (!this.isRunning) void this.sendPending()
  }

  /** Cancel the announcements of deleted sessions, which would put their rows back in the sidebar. */
  cancel(sessionIds: string[]): void {
    for (const id of sessionIds) this.pending.delete(id)
  }

  /** Never rejects. */
  private async sendPending(): Promise<void> {
    this.isRunning = true
    let failureCount = 0
    while (this.pending.size > 0) {
      const startTime = performance.now()
      try {
        await this.sendBatch()
        failureCount = 0
      } catch {
        // A list can fail while directories are being moved. A browser that misses a row gets it at its next load.
        failureCount += 1
        if (failureCount >= LIST_ATTEMPTS) this.pending.clear()
      }
      const elapsedMs = performance.now() - startTime
      await sleep(BATCH_INTERVAL_MS, undefined, { ref: false })
      // Leave the host most of its time for its own lists.
      const isBulkRun = this.pending.size > BULK_THRESHOLD
      if (isBulkRun) await sleep(Math.max(BULK_INTERVAL_MS, 4 * elapsedMs), undefined, { ref: false })
    }
    this.isRunning = false
  }

  private async sendBatch(): Promise<void> {
    const batch = new Map(this.pending)
    const list = await this.ctx.get('sessionController')?.list({}, AbortSignal.timeout(LIST_TIMEOUT_MS))
    const summaries = new Map(list?.items.map((summary) => [summary.sessionId, summary]))
    for (const [id, announcement] of batch) {
      if (this.pending.get(id) !== announcement) continue // cancelled meanwhile, or replaced for the next batch
      this.pending.delete(id)
      const summary = summaries.get(id)
      if (!summary) continue
      const roster = this.getRoster(id, announcement.storedRoster)
      const projections = roster && { projections: { kind: 'sequenced', ...roster } }
      this.ctx.emit('api-session/added', { ...summary, ...projections })
      await yieldToEventLoop()
    }
  }

  private getRoster(sessionId: string, storedRoster?: StoredRoster): Projections | undefined {
    const session = this.ctx.get('sessions')?.get(sessionId)
    if (session) return readProjections(this.ctx, session, ROSTER_KEYS)
    if (!storedRoster) return undefined
    return { asOfSeq: storedRoster.seq, values: foldRosterRecords(this.ctx, sessionId, storedRoster.records) }
  }
}
