// Editing the records that the host keeps in memory and writes to `storages/`, such as titles and reminders.
import { retryIfLocked } from './cache.ts'
import type { Context } from './compat/api.ts'

export interface StringReplacements {
  unit: string
  table: string
  key: string
  /** Each old string with its new value. */
  replacements: [string, string][]
}

/** Replace whole strings in one record. If the host has not loaded it, the worker edits its file instead. */
export async function replaceStoredStrings(ctx: Context, request: StringReplacements): Promise<void> {
  const table = ctx.get('storageDomain')?.get?.(request.unit)?.table?.<unknown>(request.table)
  if (table?.get(request.key) === undefined) return
  const newValues = new Map<unknown, string>(request.replacements)
  const replaceStrings = (record: unknown): unknown =>
    JSON.parse(JSON.stringify(record), (_key, value) => newValues.get(value) ?? value)
  await retryIfLocked(() => table.update(request.key, replaceStrings))
  if (request.unit === 'schedule') ctx.get('schedule')?.emitChanged?.()
}
