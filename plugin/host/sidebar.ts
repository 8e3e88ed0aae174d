// A conversation's workspace, pin, archive mark and reminders in a running host. These calls follow the commit of a
// change, so recovery may repeat them.
import type { Context, WorkspaceRegistry } from './compat/api.ts'
import { deleteReminder, restoreReminders } from './compat/reminders.ts'
import { canAttachSessions, findWorkspaceByDirectory, indexSession, setMembership } from './compat/workspaces.ts'

/** What a trash entry keeps in order to put a conversation back. */
export interface SidebarState {
  workspace: string | null
  workspace_id?: string | null
  before: string | null
  pinned: boolean
  archived: boolean
  reminders: Record<string, object>
}

/** Which stores this host has in memory, and has updated. The worker edits the files of the others. */
export interface UpdatedStores {
  workspaces: boolean
  reminders: boolean
}

/** An archive mark stays: the host ignores an unknown id, and archiving again on restore could remove a worktree. */
export async function removeFromSidebar(ctx: Context, id: string, reminderIds: string[]): Promise<UpdatedStores> {
  const hasSchedule = ctx.get('schedule') !== undefined
  if (hasSchedule) for (const reminderId of reminderIds) await deleteReminder(ctx, id, reminderId)
  ctx.emit('api-session/removed', id)
  const registry = ctx.get('workspaceRegistry')
  const workspace = registry?.list().find(({ sessionIds }) => sessionIds.includes(id))
  // A membership that a restore could not create again is kept.
  if (workspace && (await canAttachSessions(workspace))) await workspace.detachSession(id)
  await registry?.unpinSession(id)
  return { workspaces: registry !== undefined, reminders: hasSchedule }
}

/** `cwd` is null if the header is unreadable. The host lists no such session, so it gets no workspace. */
export async function addToSidebar(
  ctx: Context,
  id: string,
  cwd: string | null,
  state: SidebarState,
): Promise<UpdatedStores> {
  const registry = ctx.get('workspaceRegistry')
  try {
    if (registry && cwd) {
      await indexSession(ctx, registry, id, cwd)
      await restoreMembership(registry, id, state)
    }
  } catch (error) {
    rethrowDiskError(error)
  }
  // Last, since archiving deletes reminders.
  return { workspaces: registry !== undefined, reminders: await restoreReminders(ctx, state.reminders) }
}

/** Put each conversation into the workspace with that id, or into none. Return false if the host has no registry. */
export async function setWorkspaces(ctx: Context, workspaceIds: Record<string, string | null>): Promise<boolean> {
  const registry = ctx.get('workspaceRegistry')
  if (!registry) return false
  for (const [id, workspaceId] of Object.entries(workspaceIds)) {
    await setWorkspace(ctx, registry, id, workspaceId).catch(rethrowDiskError)
  }
  return true
}

async function setWorkspace(ctx: Context, registry: WorkspaceRegistry, id: string, workspaceId: string | null) {
  // The registry hides a member whose header it could not read when the host started.
  const cwd = (await ctx.get('sessionPersistence')?.stat?.(id))?.header.cwd
  if (cwd) await indexSession(ctx, registry, id, cwd)
  await setMembership(ctx, registry, id, workspaceId)
}

/**
 * Throw `error` if it is a disk error, which is worth a retry. Any other means that the host refuses a state, as when
 * the project directory is missing. The conversation is then listed without a workspace.
 */
function rethrowDiskError(error: unknown): void {
  if (error instanceof Error && 'errno' in error) throw error
}

/** Remove purged sessions from the workspaces, the pins and the archive. Return false if the host has no registry. */
export async function forgetSidebarState(ctx: Context, sessionIds: string[]): Promise<boolean> {
  const registry = ctx.get('workspaceRegistry')
  if (!registry) return false
  const purgedIds = new Set(sessionIds)
  const isPurged = (id: string) => purgedIds.has(id)
  for (const id of registry.pinnedSessionIds.filter(isPurged)) await registry.unpinSession(id)
  for (const id of registry.archivedSessionIds.filter(isPurged)) await registry.unarchiveSession(id)
  for (const workspace of registry.list()) {
    for (const id of workspace.sessionIds.filter(isPurged)) await workspace.detachSession(id)
    // `sessionIds` hides the sessions that were missing when the host started. Any write drops their ids.
    await workspace.detachSession('')
  }
  return true
}

async function restoreMembership(registry: WorkspaceRegistry, id: string, state: SidebarState): Promise<void> {
  if (!state.archived) await registry.unarchiveSession(id)
  else if (!registry.archivedSessionIds.includes(id)) await registry.archiveSession(id, { stopActivity: true })
  if (state.pinned && !state.archived) await registry.pinSession(id)

  const workspace =
    registry.list().find((candidate) => candidate.id === state.workspace_id) ??
    findWorkspaceByDirectory(registry, state.workspace)
  if (!workspace || workspace.sessionIds.includes(id)) return
  await workspace.attachSession(id)
  if (state.before && workspace.sessionIds.includes(state.before)) await workspace.insertSessionBefore(id, state.before)
}
