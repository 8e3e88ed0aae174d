// Workspaces. Up to 0.3.0 a workspace has a path; from 0.4.0 its directory belongs to an environment.
import {
  type Context,
  findMissingMethods,
  type Workspace,
  type WorkspaceRecord,
  type WorkspaceRegistry,
} from './api.ts'

/** A value to replace in the workspace or the task with this id, if it still has that value. */
export interface ValueEdit {
  id: string
  old: string
  new: string
}

interface EnvironmentRecord {
  resources: { path: string }[]
  updatedAt: string
}

const REGISTRY_METHODS = ['list', 'pinSession', 'unpinSession', 'archiveSession', 'unarchiveSession']
const WORKSPACE_METHODS = ['attachSession', 'detachSession', 'insertSessionBefore']

/** A profile without a registry, such as `sdk`, lacks nothing. */
export function findMissingWorkspaceCalls(ctx: Context): string[] {
  const registry = ctx.get('workspaceRegistry')
  if (!registry) return []
  const missing = findMissingMethods('workspaceRegistry', registry, REGISTRY_METHODS)
  for (const name of ['pinnedSessionIds', 'archivedSessionIds'] as const) {
    if (!Array.isArray(registry[name])) missing.push(`workspaceRegistry.${name}`)
  }
  const workspace = registry.list?.()[0]
  if (!workspace) return missing
  if (!Array.isArray(workspace.sessionIds)) missing.push('workspace.sessionIds')
  return [...missing, ...findMissingMethods('workspace', workspace, WORKSPACE_METHODS)]
}

/** Return what `updateRecord` and a move need, and this host lacks. */
export function findMissingRecordAccess(ctx: Context): string[] {
  const registry = ctx.get('workspaceRegistry')
  if (!registry) return []
  const hasRecords = (registry.list?.() ?? []).every(({ record }) => Array.isArray(record?.sessionIds))
  return [
    ...findMissingMethods('workspaceRegistry', registry, ['list', 'create', 'delete']),
    ...findMissingMethods('storageDomain.workspace', getTable(ctx, 'workspaces'), ['get', 'update']),
    ...(hasRecords ? [] : ['workspace.record']),
  ]
}

export function findWorkspaceByDirectory(registry: WorkspaceRegistry, directory: string | null): Workspace | undefined {
  return registry.list().find((workspace) => getWorkspaceDirectory(registry, workspace) === directory)
}

/** Return all members of `workspace`. Its own `sessionIds` hides those whose header names another directory. */
export function getStoredSessionIds(ctx: Context, workspace: Workspace): string[] {
  return getTable<WorkspaceRecord>(ctx, 'workspaces')?.get(workspace.id)?.sessionIds ?? []
}

/** List the conversation `id` only in the workspace `workspaceId`. A new member comes before `successorId`, or last. */
export async function setMembership(
  ctx: Context,
  registry: WorkspaceRegistry,
  id: string,
  workspaceId: string | null,
  successorId: string | null = null,
): Promise<void> {
  const holders = registry.list().filter((workspace) => getStoredSessionIds(ctx, workspace).includes(id))
  // First, since the host does not start with one conversation in two workspaces.
  for (const holder of holders.filter((workspace) => workspace.id !== workspaceId)) {
    await updateRecord(ctx, holder, ({ sessionIds }) => ({ sessionIds: sessionIds.filter((other) => other !== id) }))
  }
  const workspace = registry.list().find((candidate) => candidate.id === workspaceId)
  if (!workspace || holders.includes(workspace)) return
  await updateRecord(ctx, workspace, ({ sessionIds }) => {
    const index = successorId && sessionIds.includes(successorId) ? sessionIds.indexOf(successorId) : sessionIds.length
    return { sessionIds: sessionIds.includes(id) ? sessionIds : sessionIds.toSpliced(index, 0, id) }
  })
}

/** Apply `edit`, unless the host would refuse the result for having one directory twice. */
export async function replaceWorkspaceDirectory(ctx: Context, registry: WorkspaceRegistry, edit: ValueEdit) {
  const workspace = registry.list().find(({ id }) => id === edit.id)
  if (workspace?.defaultEnvironmentId) {
    await getTable<EnvironmentRecord>(ctx, 'environments')?.update(workspace.defaultEnvironmentId, (record) => {
      if (record.resources.some(({ path }) => path === edit.new)) return record
      const resources = record.resources.map((one) => (one.path === edit.old ? { ...one, path: edit.new } : one))
      return { ...record, resources, updatedAt: new Date().toISOString() }
    })
  } else if (workspace?.path === edit.old && !findWorkspaceByDirectory(registry, edit.new)) {
    await updateRecord(ctx, workspace, () => ({ path: edit.new }))
  }
}

/**
 * Change the stored record of `workspace`, which also updates the browsers. Up to 0.3.0 the host has no call that
 * changes a path, and each of its writes drops the members whose directory differs, such as those not moved yet.
 */
async function updateRecord(
  ctx: Context,
  workspace: Workspace,
  getChanges: (record: WorkspaceRecord) => Partial<WorkspaceRecord>,
): Promise<void> {
  const update = (record: WorkspaceRecord) => ({
    ...record,
    ...getChanges(record),
    updatedAt: new Date().toISOString(),
  })
  workspace.record = await getTable<WorkspaceRecord>(ctx, 'workspaces')?.update(workspace.id, update)
}

function getTable<Value>(ctx: Context, name: 'workspaces' | 'environments') {
  return ctx.get('storageDomain')?.get?.('workspace')?.table?.<Value>(name)
}

export function getWorkspaceDirectory(registry: WorkspaceRegistry, workspace: Workspace): string | undefined {
  return workspace.path ?? registry.environments?.mainDirectory?.(workspace.defaultEnvironmentId)
}

/** Up to 0.3.0 the host attaches no session to a workspace whose directory is missing. */
export async function canAttachSessions(workspace: Workspace): Promise<boolean> {
  return !workspace.status || (await workspace.status()) === 'ok'
}

/** Tell the registry of one restored session, so that it need not read every header in the home. */
export async function indexSession(ctx: Context, registry: WorkspaceRegistry, id: string, cwd: string): Promise<void> {
  // In 0.3.0 `indexHeader` takes a second argument, the resolved directory, which only `indexHeaders` can compute.
  if (registry.indexHeader?.length === 1) return registry.indexHeader({ id, cwd })
  const stored = await ctx.get('sessionPersistence')?.stat?.(id)
  if (stored) await registry.indexHeaders?.([stored.header])
}

/** Return whether the host can archive, and will remove no Git worktree if it does. No undo could restore one. */
export function canArchiveSafely(ctx: Context): boolean {
  return ctx.get('workspaceRegistry') !== undefined && ctx.get('worktrees') === undefined
}
