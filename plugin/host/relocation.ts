// What follows a move in a running host: its cache records, workspaces and scheduled tasks. These calls follow the
// commit of a change, so recovery may repeat them.
import { setCachedCwd } from './cache.ts'
import type { Context, WorkspaceRegistry } from './compat/api.ts'
import { replaceTaskDestination } from './compat/reminders.ts'
import {
  findWorkspaceByDirectory,
  getStoredSessionIds,
  indexSession,
  replaceWorkspaceDirectory,
  setMembership,
  type ValueEdit,
} from './compat/workspaces.ts'
import type { UpdatedStores } from './sidebar.ts'

/** Python's `Relocation`. */
export interface Relocation {
  cwds: Record<string, string>
  workspace_edits: ValueEdit[]
  task_edits: ValueEdit[]
  membership: {
    conversation_id: string
    workspace_id: string | null
    directory: string | null
    successor_id: string | null
  } | null
  discarded_directory: string | null
}

/** Add a workspace at `directory` unless there is one. Return false if the host has no registry. */
export async function createWorkspace(ctx: Context, directory: string): Promise<boolean> {
  const registry = ctx.get('workspaceRegistry')
  try {
    await registry?.create(directory)
  } catch (error) {
    // A directory that is gone by now must not keep the move from finishing.
    if ((error as { code?: string }).code !== 'ENOENT') throw error
  }
  return registry !== undefined
}

export async function applyRelocation(ctx: Context, relocation: Relocation): Promise<UpdatedStores> {
  const registry = ctx.get('workspaceRegistry')
  for (const [id, cwd] of Object.entries(relocation.cwds)) {
    await setCachedCwd(ctx, id, cwd)
    if (registry) await indexSession(ctx, registry, id, cwd)
  }
  if (registry) await updateWorkspaces(ctx, registry, relocation)
  const hasSchedule = ctx.get('schedule') !== undefined
  if (hasSchedule) for (const edit of relocation.task_edits) await replaceTaskDestination(ctx, edit)
  return { workspaces: registry !== undefined, reminders: hasSchedule }
}

async function updateWorkspaces(ctx: Context, registry: WorkspaceRegistry, relocation: Relocation): Promise<void> {
  for (const edit of relocation.workspace_edits) await replaceWorkspaceDirectory(ctx, registry, edit)
  const { membership } = relocation
  if (membership) {
    const workspace =
      registry.list().find(({ id }) => id === membership.workspace_id) ??
      findWorkspaceByDirectory(registry, membership.directory)
    await setMembership(ctx, registry, membership.conversation_id, workspace?.id ?? null, membership.successor_id)
  }
  const discarded = findWorkspaceByDirectory(registry, relocation.discarded_directory)
  if (discarded && getStoredSessionIds(ctx, discarded).length === 0) await registry.delete(discarded.id)
}
