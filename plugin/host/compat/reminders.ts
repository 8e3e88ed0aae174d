// Deleting and restoring reminders. The host has no call that restores one with its id, time and history, so that goes
// through the table behind the schedule service.
import { type Context, findMissingMethods, requireService } from './api.ts'
import { loadReminderSchema } from './modules.ts'
import type { ValueEdit } from './workspaces.ts'

type Destination = { cwd?: string; workspaceId?: string }

/** A task that starts conversations has `create`: from 0.2.2 with a `cwd`, and from 0.4.0 with a `destination`. */
interface Task {
  target?: { create?: Destination & { destination?: Destination } }
}

function getTable(ctx: Context) {
  return ctx.get('storageDomain')?.get?.('schedule')?.table?.<Task>('tasks')
}

/** A profile without the schedule service lacks nothing. */
export async function findMissingReminderCalls(ctx: Context): Promise<string[]> {
  const schedule = ctx.get('schedule')
  if (!schedule) return []
  return [
    ...(schedule.delete ? [] : findMissingMethods('schedule', schedule, ['edit'])),
    ...findMissingMethods('storageDomain.schedule', getTable(ctx), ['get', 'put', 'update']),
    ...findMissingMethods('scheduleDomain.tasks', await loadReminderSchema(), ['parse']),
  ]
}

export async function deleteReminder(ctx: Context, sessionId: string, id: string): Promise<void> {
  const schedule = requireService(ctx, 'schedule')
  if (schedule.delete) await schedule.delete({ sessionId, id })
  else await schedule.edit?.({ id, action: 'delete' })
}

/** Replace the directory or the workspace in which a task starts its conversations. */
export async function replaceTaskDestination(ctx: Context, edit: ValueEdit): Promise<void> {
  const table = getTable(ctx)
  if (!table?.get(edit.id)) return
  await table.update(edit.id, (storedTask) => {
    const task = structuredClone(storedTask)
    const destination: Destination = task.target?.create?.destination ?? task.target?.create ?? {}
    for (const key of ['cwd', 'workspaceId'] as const) if (destination[key] === edit.old) destination[key] = edit.new
    return task
  })
  ctx.get('schedule')?.emitChanged?.()
}

/** Add those of `reminders` that the host lacks. Return false if it has no schedule service. */
export async function restoreReminders(ctx: Context, reminders: Record<string, object>): Promise<boolean> {
  const schedule = ctx.get('schedule')
  const table = getTable(ctx)
  const schema = schedule && (await loadReminderSchema())
  if (!schedule || !table || !schema) return false
  const absentReminders = Object.entries(reminders).filter(([id]) => !table.get(id))
  // An earlier host may have written the reminder. `put` stores what it is given, so the schema converts it first.
  for (const [id, reminder] of absentReminders) await table.put(id, schema.parse(reminder))
  if (absentReminders.length > 0) {
    schedule.emitChanged?.()
    schedule.runtime?.requestDrive?.()
  }
  return true
}
