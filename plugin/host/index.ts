// The host half of the plugin. It decides nothing: it connects tools and routes to the Python worker, and makes the
// calls for it that only code inside the host can make.
//
// It must load on any host. It therefore exports no `inject`, and works inside a nested one, where the host contains a
// missing service or an exception. An unhandled rejection would end the host.
import { tmpdir } from 'node:os'
import type { Context } from './compat/api.ts'
import { loadHostModules } from './compat/modules.ts'
import { getSessionsRoot } from './compat/storage.ts'
import { type Configuration, createConfigSchema, readSettings } from './configuration.ts'
import { CustodianError } from './errors.ts'
import { deleteInactivityRecord, writeInactivityRecord } from './inactivity.ts'
import { findPythons, parsePythonSetting } from './interpreters.ts'
import { BUNDLE_DIRECTORY, locateProfile, spawnWorker } from './launch.ts'
import { markMcpServers, markProcesses } from './marks.ts'
import { createHostMethods } from './methods.ts'
import { registerRoutes } from './routes.ts'
import { WorkerSupervisor } from './supervisor.ts'
import { type RunningCalls, registerTools } from './tools.ts'

const REQUIRED_SERVICES = ['profileContext', 'sessionPersistence'] as const
const ACTIVATION_TIMEOUT_MS = 30_000
const TAKE_OVER_RETRY_MS = 30_000

// The host can start its MCP servers while this module waits for its imports, before `apply` is called.
const stopEarlyMarking = markMcpServers(locateProfile()?.home)
const modules = await loadHostModules()

export const name = 'dsh-custodian'
export const Config = createConfigSchema(modules.schemaBuilder)

export function apply(ctx: Context, config: Configuration): void {
  try {
    stopEarlyMarking()
    markProcesses(ctx)
    activateWhenReady(ctx, config)
  } catch (error) {
    writeInactivityRecord(modules.version, [String(error)])
  }
}

function activateWhenReady(ctx: Context, config: Configuration): void {
  function recordMissingServices(): void {
    const missingServices = REQUIRED_SERVICES.filter((service) => !ctx.get(service))
    if (missingServices.length > 0) writeInactivityRecord(modules.version, missingServices)
  }

  // Supported hosts provide `profileContext` before any plugin loads. Other services may still be starting.
  if (!ctx.get('profileContext')) writeInactivityRecord(modules.version, ['profileContext'])
  ctx.effect(() => {
    const timer = setTimeout(recordMissingServices, ACTIVATION_TIMEOUT_MS).unref()
    return () => clearTimeout(timer)
  })

  let worker: WorkerSupervisor | undefined
  // This event reaches only the plugin's own context, and no nested one.
  ctx.on('loader/volatile-update', () => {
    // A worker that starts later gets the settings in its handshake.
    worker?.call('configure', { settings: readSettings(config) }).catch(() => {})
  })
  ctx.inject([...REQUIRED_SERVICES], (scope) => {
    worker = activate(scope, scope.profileContext, config)
    deleteInactivityRecord()
  })
}

function activate(ctx: Context, profile: { home: string; name: string }, config: Configuration): WorkerSupervisor {
  const python = parsePythonSetting(config?.python)
  const runningCalls: RunningCalls = new Map()
  const getInstallation = () => ({
    bundle: BUNDLE_DIRECTORY,
    profile: profile.name,
    host_started: Date.now() / 1000 - process.uptime(),
    settings: readSettings(config),
    python_setting_failure: python && worker.pythonFailures.get(python),
  })
  const worker: WorkerSupervisor = new WorkerSupervisor({
    findPythons: () => findPythons(python, BUNDLE_DIRECTORY, profile.home),
    spawnWorker: (program) => spawnWorker(program, profile.home),
    getHandshake: () => ({
      version: PLUGIN_VERSION,
      home: profile.home,
      sessions: getSessionsRoot(ctx, profile.home),
      profile: profile.name,
      host_pid: process.pid,
      settings: readSettings(config),
      host: { host_version: modules.version, event_types: modules.eventTypes, temp_directory: tmpdir() },
    }),
    methods: { ...createHostMethods(ctx, modules, runningCalls), getInstallation },
    onStarted: () => requestTakeOver(worker),
  })

  ctx.effect(() => {
    worker.start()
    return () => worker.close()
  })
  ctx.on('workspace/session-deleted', ({ sessionIds }) => {
    worker.call('drop_backups', { sessions: sessionIds }).catch(() => {}) // the backups then expire like any other
  })
  ctx.inject(['tools'], (scope) => registerTools(scope, worker, runningCalls))
  ctx.inject(['connection'], (scope) => registerRoutes(scope.connection, worker))
  return worker
}

/** Retry while the host holds the profile's lock to install something. Other failures wait for the next start. */
function requestTakeOver(worker: WorkerSupervisor): void {
  worker.call('route', { name: 'take-over', arguments: {}, language: 'en' }).catch((error) => {
    if (CustodianError.from(error).code !== 'profile-busy') return
    setTimeout(() => requestTakeOver(worker), TAKE_OVER_RETRY_MS).unref()
  })
}
