// The host's packages. None is imported statically: a missing package or export would stop host 0.1.5 from starting,
// and would disable the whole plugin on the others.
import type { Session } from './api.ts'

interface Schema {
  loose(): Schema
  default(value: unknown): Schema
  volatile(): Schema
}

export interface SchemaBuilder {
  any(): Schema
  object(fields: Record<string, Schema>): Schema
}

/** The only way to append an event that is marked ignorable. */
type AppendPluginRecord = (session: Session, type: string, data: unknown) => number

export interface HostModules {
  schemaBuilder?: SchemaBuilder
  appendPluginRecord?: AppendPluginRecord
  eventTypes: string[]
  /** For messages only. No feature may depend on it. */
  version: string | null
}

export interface ReminderSchema {
  parse(stored: object): object
}

/** Return the exports of the host's package `name`, or none if the host lacks it. */
async function importPackage<Exports>(name: string): Promise<Partial<Exports>> {
  try {
    return await import(`@deepseek-ai/${name}`)
  } catch {
    return {}
  }
}

export async function loadHostModules(): Promise<HostModules> {
  type SessionExports = { appendPluginRecord: AppendPluginRecord; KNOWN_SESSION_EVENT_TYPES: Iterable<string> }
  const [schemastery, session, sessionStore, boot] = await Promise.all([
    importPackage<{ default: SchemaBuilder }>('schemastery'),
    importPackage<SessionExports>('dsh-session'),
    importPackage<SessionExports>('dsh-session-store'), // from 0.3.0
    importPackage<{ getDshRuntimeVersion(): string }>('dsh-app-boot'),
  ])
  const modules: HostModules = {
    schemaBuilder: schemastery.default,
    appendPluginRecord: session.appendPluginRecord ?? sessionStore.appendPluginRecord,
    eventTypes: [],
    version: null,
  }
  try {
    modules.eventTypes = [...(session.KNOWN_SESSION_EVENT_TYPES ?? [])]
    modules.version = boot.getDshRuntimeVersion?.() ?? null
  } catch {
    // Both are informational.
  }
  return modules
}

/** Return the schema of a stored reminder. Call it only if the host runs the schedule service, which is large. */
export async function loadReminderSchema(): Promise<ReminderSchema | undefined> {
  type ScheduleExports = { scheduleDomain: { tables?: { tasks?: { valueSchema?: ReminderSchema } } } }
  const { scheduleDomain } = await importPackage<ScheduleExports>('dsh-schedule')
  return scheduleDomain?.tables?.tasks?.valueSchema
}

/** Return the URL of the package that validates and upgrades logs, or undefined if the host lacks it. */
export function resolveFormatCatalog(): string | undefined {
  try {
    return import.meta.resolve('@deepseek-ai/dsh-session-format-catalog')
  } catch {
    return undefined
  }
}
