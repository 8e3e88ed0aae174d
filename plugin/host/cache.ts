// The host's in-memory copy of the projection cache, which it reads from disk only at start.
import { setTimeout as sleep } from 'node:timers/promises'
import { LOCATION_ROWS } from '../generated/declarations.ts'
import type { CacheRecord, CacheRows, Context } from './compat/api.ts'
import { getCacheTable } from './compat/capabilities.ts'
import { omitRosterRows } from './compat/projections.ts'
import { isFileLockedError } from './errors.ts'

const LOCK_TIMEOUT_MS = 5000
const LOCK_RETRY_INTERVAL_MS = 50

/** Drop the cached children of `staleIds`, and the whole records of `deletedIds`. */
export async function invalidateCache(ctx: Context, staleIds: string[], deletedIds: string[]): Promise<void> {
  for (const id of staleIds) await filterRows(ctx, id, omitRosterRows)
  for (const id of deletedIds) await retryIfLocked(() => getCacheTable(ctx)?.delete(id))
}

/** Drop every row but the title. After a log was renumbered or cut, the rows describe other events. */
export async function dropProjections(ctx: Context, sessionId: string): Promise<void> {
  await filterRows(ctx, sessionId, (rows) => ('title' in rows ? { title: rows.title } : {}))
}

/** Make the record of a moved session that of a log with this `cwd`, which is empty for a header without one. */
export async function setCachedCwd(ctx: Context, sessionId: string, cwd: string): Promise<void> {
  const table = getCacheTable(ctx)
  if (!table?.get(sessionId)) return
  const relocate = (record: CacheRecord): CacheRecord => {
    const { cwd: _, ...identity } = record.identity ?? {}
    const rows = Object.entries(record.rows).filter(([key]) => !LOCATION_ROWS.includes(key))
    return { ...record, identity: cwd ? { ...identity, cwd } : identity, rows: Object.fromEntries(rows) }
  }
  await retryIfLocked(() => table.update(sessionId, relocate))
}

/** Add the `records` of restored sessions, except where the host already has one. */
export async function storeCacheRecords(ctx: Context, records: Record<string, CacheRecord>): Promise<void> {
  const table = getCacheTable(ctx)
  for (const [id, record] of Object.entries(records)) {
    if (!table?.get(id)) await retryIfLocked(() => table?.put(id, record))
  }
}

/** Write the cache record of `sessionId` now, if that session is resident. */
export async function writeCacheRecord(ctx: Context, sessionId: string): Promise<void> {
  const session = ctx.get('sessions')?.get(sessionId)
  if (session) await retryIfLocked(() => ctx.get('sessionProjectionCache')?.write(session))
}

async function filterRows(ctx: Context, sessionId: string, filter: (rows: CacheRows) => CacheRows): Promise<void> {
  const table = getCacheTable(ctx)
  const rows = table?.get(sessionId)?.rows ?? {}
  if (Object.keys(filter(rows)).length === Object.keys(rows).length) return
  await retryIfLocked(() => table?.update(sessionId, (record) => ({ ...record, rows: filter(record.rows) })))
}

export async function retryIfLocked(action: () => Promise<unknown> | undefined): Promise<void> {
  const deadline = performance.now() + LOCK_TIMEOUT_MS
  while (true) {
    try {
      await action()
      return
    } catch (error) {
      if (!isFileLockedError(error) || performance.now() > deadline) throw error
    }
    await sleep(LOCK_RETRY_INTERVAL_MS)
  }
}
