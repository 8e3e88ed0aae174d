// The part of the host that the plugin uses, across all supported lines. A member that only some lines have is
// optional, and a private one is marked. capabilities.ts checks each before a change relies on it.

export interface SessionEvent {
  type: string
  seq: number
  time: number
  data: unknown
  ignorable?: true
}

export interface SessionHeader {
  id: string
  cwd?: string
  parentSession?: string
  origin?: 'subagent' | 'side' | 'rewind'
}

export interface Session {
  id: string
  header: SessionHeader
  seq: number
  firstLiveSeq: number
  eventAt(seq: number): SessionEvent | undefined
  append(type: string, data: unknown): SessionEvent
  /** Private. */
  log: SessionEvent[]
  /** Private, from 0.3.0: a second array of the events, with a cached copy of it. */
  data?: { events: SessionEvent[]; eventsSnapshot?: readonly SessionEvent[] }
  /** From 0.3.0. */
  readonlyView?(): { getState(key: string): unknown }
}

export interface InboxMessage {
  id: string
  source: { kind: string; senderSessionId?: string }
  content?: { type: string; text?: string }[]
}

export interface Agent {
  id: string
  session: Session
  status: 'idle' | 'running'
  inbox: { nextTurn: InboxMessage[]; nextStep: InboxMessage[]; remove(id: string): boolean; clear(): void }
  inject(message: InboxMessage): void
  /** Abort the turn and clear the inbox. */
  cancel(cause: { kind: 'user' | 'parent' }): void
  whenIdle(): Promise<void>
  runMaintenance(job: () => Promise<void>): Promise<void>
}

export interface JobView {
  id: string
  kind: string
  label: string
  owner?: string
  status: 'running' | 'stopping' | 'completed' | 'killed' | 'failed'
}

export interface GoalRef {
  id: string
  revision: number
}

export interface ToolExecution {
  agent?: Agent
  callId: string
  signal: AbortSignal
}

export interface ToolDefinition {
  name: string
  description: string
  parameters: object
  output: { schema: object; render(args: unknown, value: string): { type: 'text'; text: string }[] }
  execute(args: unknown, execution: ToolExecution): Promise<string>
}

export type CacheRows = Record<string, unknown>

export interface CacheRecord {
  identity?: { cwd?: string }
  rows: CacheRows
}

export interface Projections {
  asOfSeq: number
  values: Record<string, unknown>
}

export interface StorageTable<Value> {
  get(key: string): Value | undefined
  put(key: string, value: Value): Promise<void>
  update(key: string, change: (value: Value) => Value): Promise<Value>
  delete(key: string): Promise<boolean>
}

export interface WorkspaceRecord {
  sessionIds: string[]
  updatedAt: string
  /** Up to 0.3.0. */
  path?: string
}

export interface Workspace {
  id: string
  /** Private: its copy of the stored record. */
  record?: WorkspaceRecord
  sessionIds: readonly string[]
  attachSession(sessionId: string): Promise<void>
  detachSession(sessionId: string): Promise<void>
  insertSessionBefore(sessionId: string, beforeSessionId: string): Promise<void>
  /** Up to 0.3.0. */
  path?: string
  status?(): Promise<'ok' | 'missing-dir'>
  /** From 0.4.0. */
  defaultEnvironmentId?: string
}

export interface WorkspaceRegistry {
  pinnedSessionIds: readonly string[]
  archivedSessionIds: readonly string[]
  list(): Workspace[]
  create(directory: string): Promise<Workspace>
  delete(workspaceId: string): Promise<boolean>
  pinSession(sessionId: string): Promise<void>
  unpinSession(sessionId: string): Promise<void>
  archiveSession(sessionId: string, options: { stopActivity: true }): Promise<void>
  unarchiveSession(sessionId: string): Promise<void>
  /** From 0.4.0. */
  environments?: { mainDirectory(environmentId?: string): string | undefined }
  /** Private. Without one of these two, the registry reads every header in the home to learn of one session. */
  indexHeader?(header: SessionHeader): Promise<void>
  indexHeaders?(headers: SessionHeader[]): Promise<void> | void
}

export interface Services {
  profileContext: { home: string; name: string }
  sessions: { get(id: string): Session | undefined; list(): Session[]; flush(session: Session): Promise<unknown> }
  agents: { get(id: string): Agent | undefined }
  subagents: {
    interrupt(childId: string, authority: { kind: 'user'; parentSessionId?: string }): void
    /** Only in 0.2.1. */
    drainChildren?(parent: Agent, childIds: string[]): Promise<void>
    /** From 0.2.2. It throws for a subagent that is being loaded or unloaded. */
    rootOf?(agent: Agent): Agent
  }
  /** An optional service, like `goals`. */
  jobs: {
    list(ownerId: string): JobView[]
    wait(jobId: string, timeoutMs: number, ownerId: string): Promise<unknown>
    kill(jobId: string, ownerId: string, reason: string): unknown
  }
  goals: {
    get(agent: Agent): (GoalRef & { objective: string; phase: string; activation: 'armed' | 'disarmed' }) | undefined
    pause(agent: Agent, goal: GoalRef): unknown
  }
  agentTeams: {
    /** Private, and only in 0.2.1. */
    config?: { maxMembers?: number }
    updateTask?(lead: Agent, request: { taskId: string; expectedRevision: number; action: 'release' }): Promise<unknown>
  }
  sessionPersistence: {
    /** Private, and only in the JSONL back end. */
    root?: string
    locate(header: SessionHeader): { path: string }
    /** Private, and only in the SQLite back end. */
    rootPath?: string
    stat?(sessionId: string): Promise<{ header: SessionHeader } | undefined>
  }
  sessionProjections: {
    /** Up to 0.2.2; deprecated later. */
    snapshot?(session: Session, keys: string[]): Projections
    /** These three exist up to 0.2.2. `hydrate` is documented for prepared sessions only. */
    checkpoint?(session: Session): CacheRows
    hydrate?(session: Session, rows: CacheRows, events: SessionEvent[], fromSeq: 0): unknown
    restore?(
      rows: CacheRows,
      events: SessionEvent[],
      fromSeq: 0,
      header: SessionHeader,
      inheritedEventCount: 0,
    ): { snapshot: Projections }
    /** From 0.3.0. It takes a session, or any object that gives read access to events. */
    getProjections?(subject: object, keys: string[]): Projections
  }
  /** From 0.3.0. */
  sessionData: {
    getState(subject: object, key: string): unknown
    /** Private: the folded state of each key, by the session's read-only view. */
    states?: { entries?: Map<string, { cells: WeakMap<object, unknown> }> }
  }
  sessionProjectionCache: { write(session: Session): Promise<void> }
  /** Documented for diagnostics only. */
  storageDomain: { get(domain: string): { table<Value>(name: string): StorageTable<Value> } | undefined }
  sessionController: { list(request: object, signal: AbortSignal): Promise<{ items: { sessionId: string }[] }> }
  /** From 0.4.0. */
  sessionSearch: { searchSession(query: { sessionId: string; query: string }): Promise<unknown> }
  workspaceRegistry: WorkspaceRegistry
  /** An optional service. From 0.2.2 it removes the Git worktree of a conversation that is archived. */
  worktrees: object
  schedule: {
    /** Only in 0.2.1. */
    delete?(request: { sessionId: string; id: string }): Promise<unknown>
    /** From 0.2.2. */
    edit?(request: { id: string; action: 'delete' }): Promise<unknown>
    /** Private, like `runtime`. Without them a restored reminder is shown and delivered from the next start. */
    emitChanged?(): void
    runtime?: { requestDrive?(): void }
  }
  /** `stagedFiles` is private: the uploads of unsent drafts, by session. */
  fileUploads: { stagedFiles?: WeakMap<object, Map<string, object>> }
  approval: {
    /** Private. */
    effectivePolicy?(session: Session): 'ask' | 'never'
    request(request: {
      agent: Agent
      toolName: string
      callId: string
      reason: string
      displayReason: Record<string, string>
      signal: AbortSignal
    }): Promise<'allowed-once' | 'rejected' | 'cancelled' | 'unavailable'>
  }
  userQuestions: {
    ask(request: {
      agent: Agent
      signal: AbortSignal
      questions: { id: string; question: string; detail: string; options: { label: string }[] }[]
    }): Promise<{ answers: { id: string; selected: string[]; custom?: string }[] }>
  }
  tools: { register(definition: ToolDefinition): void }
  connection: {
    fetch: {
      register(route: {
        path: string
        methods: string[]
        requestBody: 'buffered'
        fetch(request: Request): Promise<Response>
      }): void
    }
  }
  shellEnv: {
    register(contributor: {
      name: string
      variables: Record<string, { description: string }>
      resolve(): Record<string, string>
    }): void
  }
}

/** Private: the function that ends one effect of a plugin. It carries the effect's label under a symbol. */
export type Disposer = (() => unknown) & Record<symbol, { label?: string } | undefined>

export interface Context {
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  inject<Name extends keyof Services>(names: Name[], use: (scope: Context & Pick<Services, Name>) => void): void
  effect(start: () => () => unknown): void
  on(event: 'loader/volatile-update', listener: () => void): () => void
  /** `parentSessionId` is there from 0.2.2. */
  on(
    event: 'subagent/start' | 'subagent/end',
    listener: (child: { id: string; local: boolean; parentSessionId?: string }) => void,
  ): () => void
  /** Runs before each model request. A rejection ends the turn. */
  on(
    event: 'agent/pre-step',
    listener: (step: { agent: Agent }, next: () => Promise<object>) => Promise<object>,
    options: { prepend: true },
  ): () => void
  /** From 0.4.0, after the host's own permanent deletion. */
  on(event: 'workspace/session-deleted', listener: (deletion: { sessionIds: string[] }) => void): () => void
  /** The session controller normally emits these two. */
  emit(event: 'api-session/added', summary: object): void
  emit(event: 'api-session/removed', sessionId: string): void
  /** `_disposables` is private. */
  registry?: { values?(): Iterable<{ fibers?: Iterable<{ _disposables?: Iterable<Disposer> }> }> }
}

/** Return the service `name`, which the capability check has found. Throw if the host has unloaded it since. */
export function requireService<Name extends keyof Services>(ctx: Context, name: Name): Services[Name] {
  const service = ctx.get(name)
  if (!service) throw new Error(`the service ${name} is not loaded`)
  return service
}

/** Return `label.method` for each of `methods` that `owner` lacks. */
export function findMissingMethods(label: string, owner: object | undefined, methods: string[]): string[] {
  const members = (owner ?? {}) as Record<string, unknown>
  return methods.filter((method) => typeof members[method] !== 'function').map((method) => `${label}.${method}`)
}

/** Return the id of the session that started the subagent `session`, or undefined for any other session. */
export function getParentId({ header }: Session): string | undefined {
  return header.origin === 'subagent' ? header.parentSession : undefined
}

/** Return the parent of a subagent or of a side conversation. */
export function getOwnerId({ header }: Session): string | undefined {
  return header.origin === 'subagent' || header.origin === 'side' ? header.parentSession : undefined
}

export function getInboxMessages(agent: Agent | undefined): InboxMessage[] {
  return agent ? [...agent.inbox.nextTurn, ...agent.inbox.nextStep] : []
}
