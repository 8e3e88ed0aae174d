// Which of the host calls that each feature needs are missing. The worker asks before every change, because services
// are loaded and unloaded while the host runs.
import { type CacheRecord, type Context, findMissingMethods, type Services, type StorageTable } from './api.ts'
import { type HostModules, resolveFormatCatalog } from './modules.ts'
import { findMissingFoldCalls, findMissingMemoryAccess } from './projections.ts'
import { findMissingReminderCalls } from './reminders.ts'
import { findMissingRecordAccess, findMissingWorkspaceCalls } from './workspaces.ts'

type Check = (ctx: Context, modules: HostModules) => string[] | Promise<string[]>

/** The keys are the values of `Capability` in Python. */
const CHECKS = {
  'session-storage': (ctx) =>
    typeof ctx.get('sessionPersistence')?.root === 'string' ? [] : ['sessionPersistence.root'],
  'resident-sessions': findMissingResidentCalls,
  'stop-agents': (ctx) => findMissingStopCalls(ctx, []),
  'stop-all': (ctx) => [
    ...findMissingStopCalls(ctx, ['cancel']),
    ...(ctx.get('jobs') ? findMissingServiceCalls(ctx, 'jobs', ['list', 'wait', 'kill']) : []),
    ...(ctx.get('goals') ? findMissingServiceCalls(ctx, 'goals', ['get', 'pause']) : []),
  ],
  'swap-log': (ctx, modules) => [
    ...findMissingServiceCalls(ctx, 'sessionPersistence', ['locate']),
    ...findMissingMethods('dsh-session', modules, ['appendPluginRecord']),
    ...findMissingMemoryAccess(ctx),
  ],
  'projection-cache': (ctx) => {
    if (!ctx.get('sessionProjectionCache')) return []
    return [
      ...findMissingServiceCalls(ctx, 'sessionProjectionCache', ['write']),
      ...findMissingMethods('storageDomain.session_projcache', getCacheTable(ctx), ['get', 'put', 'update', 'delete']),
    ]
  },
  'browser-updates': (ctx) => {
    if (!ctx.get('sessionController')) return []
    return [...findMissingServiceCalls(ctx, 'sessionController', ['list']), ...findMissingFoldCalls(ctx)]
  },
  sidebar: async (ctx) => [...findMissingWorkspaceCalls(ctx), ...(await findMissingReminderCalls(ctx))],
  'workspace-records': async (ctx) => [...findMissingRecordAccess(ctx), ...(await findMissingReminderCalls(ctx))],
  'search-index': (ctx) =>
    ctx.get('sessionSearch') ? findMissingServiceCalls(ctx, 'sessionSearch', ['searchSession']) : [],
  'log-validation': () => (resolveFormatCatalog() ? [] : ['dsh-session-format-catalog']),
  tools: (ctx) => findMissingServiceCalls(ctx, 'tools', ['register']),
  routes: (ctx) => {
    const connection = ctx.get('connection')
    return connection ? findMissingMethods('connection.fetch', connection.fetch, ['register']) : []
  },
  'process-marks': (ctx) => findMissingServiceCalls(ctx, 'shellEnv', ['register']),
  settings: (_ctx, modules) => findMissingMethods('schemastery', modules.schemaBuilder?.any(), ['volatile']),
} satisfies Record<string, Check>

export type Capability = keyof typeof CHECKS

/** Return the names of the missing calls, for each capability that lacks at least one. */
export async function findMissingCapabilities(ctx: Context, modules: HostModules) {
  const missing: Partial<Record<Capability, string[]>> = {}
  for (const [capability, check] of Object.entries<Check>(CHECKS)) {
    let calls: string[]
    try {
      calls = await check(ctx, modules)
    } catch (error) {
      calls = [`a usable ${capability} interface (${String(error)})`]
    }
    if (calls.length > 0) missing[capability as Capability] = calls
  }
  return missing
}

export function findMissingResidentCalls(ctx: Context): string[] {
  return [
    ...findMissingServiceCalls(ctx, 'sessions', ['get', 'list', 'flush']),
    ...findMissingServiceCalls(ctx, 'agents', ['get']),
  ]
}

/** Return the in-memory table of the projection cache, or undefined if the profile has no such cache. */
export function getCacheTable(ctx: Context): StorageTable<CacheRecord> | undefined {
  return ctx.get('storageDomain')?.get?.('session_projcache')?.table?.<CacheRecord>('sessions')
}

function findMissingStopCalls(ctx: Context, extraAgentMethods: string[]): string[] {
  const missing = findMissingServiceCalls(ctx, 'subagents', ['interrupt'])
  // All agents are of one class, so any resident one shows what they have.
  const agent = ctx.get('agents')?.get(ctx.get('sessions')?.list()[0]?.id ?? '')
  if (!agent) return missing
  return [
    ...missing,
    ...findMissingMethods('agent', agent, ['whenIdle', 'runMaintenance', ...extraAgentMethods]),
    ...findMissingMethods('agent.inbox', agent.inbox, ['clear', 'remove']),
  ]
}

function findMissingServiceCalls(ctx: Context, name: keyof Services, methods: string[]): string[] {
  return findMissingMethods(name, ctx.get(name), methods)
}
