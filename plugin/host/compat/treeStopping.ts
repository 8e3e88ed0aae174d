// Stopping whole trees of agents, with their goals and jobs. No single host call does that: a cancelled agent is woken
// again by the notice of each child or job that ends, and a goal or a workflow starts new work.
import { setTimeout as sleep } from 'node:timers/promises'
import { type Agent, type Context, getInboxMessages, getOwnerId, type JobView, requireService } from './api.ts'
import { TurnBlock } from './stopping.ts'

const STOP_TIMEOUT_MS = 15_000
const PASS_INTERVAL_MS = 25
/** A notice can be in transit while one pass finds nothing. */
const REQUIRED_QUIET_PASSES = 2
const KILL_REASON = 'stopped by dsh-custodian'

/** The id of its parent, for each running child that has no session because another program runs it. */
export type ExternalParentIds = ReadonlyMap<string, string | undefined>

/** Python's `SessionActivity`. */
interface SessionActivity {
  id: string
  parent: string | null
  subagent: boolean
  running: boolean
  goal: string | null
  jobs: Pick<JobView, 'id' | 'kind' | 'label'>[]
}

/** Python's `StopScope`. */
export interface StopScope {
  /** The sessions to stop. Their children are stopped too, including those that start later. */
  session_ids: string[]
  /** A session that keeps running, while its children and the jobs in `job_ids` are stopped. */
  caller: { id: string; job_ids: string[] } | null
}

/** Return what each resident agent and each external child is doing. */
export function listActivities(ctx: Context, externalParentIds: ExternalParentIds): SessionActivity[] {
  const activities: SessionActivity[] = listAgents(ctx).map((agent) => ({
    id: agent.id,
    parent: getOwnerId(agent.session) ?? null,
    subagent: isSubagent(agent),
    running: agent.status === 'running',
    goal: getArmedGoal(ctx, agent)?.objective.toWellFormed() ?? null,
    jobs: listActiveJobs(ctx, agent.id).map(({ id, kind, label }) => ({ id, kind, label: label.toWellFormed() })),
  }))
  for (const [id, parent = null] of externalParentIds) {
    activities.push({ id, parent, subagent: true, running: true, goal: null, jobs: [] })
  }
  return activities
}

/** Return the resident session whose catalog lists `childId`. The start event of 0.2.1 does not name the parent. */
export function findCatalogOwnerId(ctx: Context, childId: string): string | undefined {
  const sessions = ctx.get('sessions')?.list() ?? []
  return sessions.find(({ log }) =>
    log.some(({ type, data }) => type === 'subagent/catalog' && (data as { childId?: string }).childId === childId),
  )?.id
}

export class TreeStopper {
  private readonly ctx: Context
  private readonly caller: StopScope['caller']
  private readonly getExternalParentIds: () => ExternalParentIds
  private readonly memberIds: Set<string>
  private readonly killedJobIds = new Set<string>()

  constructor(ctx: Context, scope: StopScope, getExternalParentIds: () => ExternalParentIds) {
    this.ctx = ctx
    this.caller = scope.caller
    this.getExternalParentIds = getExternalParentIds
    this.memberIds = new Set(scope.session_ids)
  }

  /** Resolve once nothing in the scope is active. Reject if something still is after STOP_TIMEOUT_MS. */
  async run(): Promise<void> {
    const blocks = this.blockOutsideParents()
    const removeListeners = [
      this.ctx.on(
        'agent/pre-step',
        async ({ agent }, next) => (this.includesAgent(agent) ? { kind: 'reject' } : next()),
        { prepend: true },
      ),
      // Synchronously after the notice was sent, or a running parent could claim it.
      this.ctx.on('subagent/end', ({ id }) => {
        if (this.memberIds.has(id)) for (const block of blocks) block.removeNotices([id])
      }),
    ]
    try {
      const deadline = performance.now() + STOP_TIMEOUT_MS
      for (let quietPassCount = 0; quietPassCount < REQUIRED_QUIET_PASSES;) {
        const activeIds = this.runPass()
        if (activeIds.length > 0 && performance.now() > deadline) {
          throw new Error(`${activeIds.join(', ')} still active after ${STOP_TIMEOUT_MS} ms`)
        }
        quietPassCount = activeIds.length > 0 ? 0 : quietPassCount + 1
        await sleep(PASS_INTERVAL_MS)
      }
    } finally {
      for (const removeListener of removeListeners) removeListener()
      await Promise.all(blocks.map((block) => block.release()))
    }
  }

  /** Cancel everything in the scope once, and return the ids of the agents and jobs that were still active. */
  private runPass(): string[] {
    const activeIds: string[] = []
    if (this.caller) {
      const { id: callerId, job_ids: jobIds } = this.caller
      const jobs = listActiveJobs(this.ctx, callerId).filter(({ id }) => jobIds.includes(id))
      activeIds.push(...this.killJobs(callerId, jobs))
    }
    for (const agent of listAgents(this.ctx).filter((candidate) => this.includesAgent(candidate))) {
      // The host unloads a subagent that has nothing left to do, and only then notifies its parent.
      if (isSubagent(agent) || agent.status === 'running' || getInboxMessages(agent).length > 0) {
        activeIds.push(agent.id)
      }
      const goal = getArmedGoal(this.ctx, agent)
      if (goal) requireService(this.ctx, 'goals').pause(agent, { id: goal.id, revision: goal.revision })
      activeIds.push(...this.killJobs(agent.id, listActiveJobs(this.ctx, agent.id)))
      agent.cancel({ kind: isSubagent(agent) ? 'parent' : 'user' })
    }
    for (const [id, parentSessionId] of this.getExternalParentIds()) {
      if (!this.includesChild(id, parentSessionId)) continue
      activeIds.push(id)
      requireService(this.ctx, 'subagents').interrupt(id, { kind: 'user', parentSessionId })
    }
    return activeIds
  }

  /** Kill those of `jobs` that were not killed before, and return the ids of all. */
  private killJobs(ownerId: string, jobs: JobView[]): string[] {
    for (const { id } of jobs.filter((job) => !this.killedJobIds.has(job.id))) {
      this.killedJobIds.add(id)
      const service = requireService(this.ctx, 'jobs')
      // The owner gets no notice of a job that somebody waits for. The next pass sees whether it has ended.
      service.wait(id, STOP_TIMEOUT_MS, ownerId).catch(() => {})
      service.kill(id, ownerId, KILL_REASON)
    }
    return jobs.map(({ id }) => id)
  }

  /** Keep the resident parents that are outside the scope from being woken by their stopped children. */
  private blockOutsideParents(): TurnBlock[] {
    const agents = listAgents(this.ctx)
    const members = agents.filter((agent) => this.includesAgent(agent))
    const parentIds = new Set([this.caller?.id, ...members.map(({ session }) => getOwnerId(session))])
    const parents = agents.filter(({ id }) => parentIds.has(id) && !this.memberIds.has(id))
    return parents.map((parent) => new TurnBlock(parent))
  }

  private includesAgent(agent: Agent): boolean {
    if (this.includesChild(agent.id, getOwnerId(agent.session))) return true
    return isSubagent(agent) && this.includesChild(agent.id, findTreeRootId(this.ctx, agent))
  }

  /** Return whether `id` is in the scope, and add it if `ancestorId` is in the scope or is the caller. */
  private includesChild(id: string, ancestorId: string | undefined): boolean {
    if (ancestorId && (this.memberIds.has(ancestorId) || ancestorId === this.caller?.id)) this.memberIds.add(id)
    return this.memberIds.has(id)
  }
}

function listAgents(ctx: Context): Agent[] {
  const agents = requireService(ctx, 'agents')
  return requireService(ctx, 'sessions')
    .list()
    .flatMap(({ id }) => agents.get(id) ?? [])
}

function isSubagent({ session }: Agent): boolean {
  return session.header.origin === 'subagent'
}

/** From 0.2.2 an idle parent is unloaded while its child runs, so the chain of resident parents can have gaps. */
function findTreeRootId(ctx: Context, agent: Agent): string | undefined {
  try {
    return ctx.get('subagents')?.rootOf?.(agent).id
  } catch {
    return undefined // the agent is being loaded or unloaded
  }
}

/** Return the goal of `agent` if it would start another round. */
function getArmedGoal(ctx: Context, agent: Agent) {
  const goal = ctx.get('goals')?.get(agent)
  return goal?.phase === 'active' && goal.activation === 'armed' ? goal : undefined
}

/** The host's list also has the jobs without an owner, which belong to no conversation. */
function listActiveJobs(ctx: Context, ownerId: string): JobView[] {
  const jobs = ctx.get('jobs')?.list(ownerId) ?? []
  return jobs.filter(({ owner, status }) => owner === ownerId && (status === 'running' || status === 'stopping'))
}
