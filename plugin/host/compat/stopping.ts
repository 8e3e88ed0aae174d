// Stopping subagents without waking their parents. The host sends a parent a notice for each child that settles, and
// an idle parent answers it with a paid model request.
import { type Agent, type Context, getInboxMessages, getParentId, type InboxMessage, requireService } from './api.ts'

const INTERRUPT_INTERVAL_MS = 1000
const INTERRUPT_ATTEMPTS = 15

/** The id of its parent, for each resident subagent that is to stop. */
export type ParentIds = Map<string, string>

/** Keeps an agent from starting a turn: from now if it is idle, else from the end of its current turn. */
export class TurnBlock {
  readonly agent: Agent
  private readonly earlierMessageIds: Set<string>
  private readonly released = Promise.withResolvers<void>()
  private isReleased = false
  private maintenance: Promise<void> | undefined

  constructor(agent: Agent) {
    this.agent = agent
    this.earlierMessageIds = new Set(getInboxMessages(agent).map(({ id }) => id))
    if (agent.status === 'idle') this.startMaintenance()
    else
      agent.whenIdle().then(
        () => this.startMaintenance(),
        () => {},
      )
  }

  /** Remove and return the settlement notices of `childIds`, except those from before the block, which hold results. */
  removeNotices(childIds: string[]): InboxMessage[] {
    const notices = getInboxMessages(this.agent).filter(
      ({ id, source }) =>
        source.kind === 'subagent-settled' &&
        childIds.includes(source.senderSessionId ?? '') &&
        !this.earlierMessageIds.has(id),
    )
    for (const { id } of notices) this.agent.inbox.remove(id)
    return notices
  }

  async release(): Promise<void> {
    this.isReleased = true
    this.released.resolve()
    await this.maintenance
  }

  private startMaintenance(): void {
    try {
      if (!this.isReleased) this.maintenance = this.agent.runMaintenance(() => this.released.promise).catch(() => {})
    } catch {
      // The agent has become busy again, and a notice starts no turn in a busy agent.
    }
  }
}

/** Cancel and unload the subagents in `parentIds`. `isExternal` tells a running child that has no session. */
export function stopSubagents(ctx: Context, parentIds: ParentIds, isExternal: (id: string) => boolean): Promise<void> {
  const canDrain = typeof requireService(ctx, 'subagents').drainChildren === 'function'
  return canDrain ? stopByDraining(ctx, parentIds) : stopByInterrupting(ctx, parentIds, isExternal)
}

/** From 0.2.2, a child outlives its parent, so each needs its own call. */
async function stopByInterrupting(ctx: Context, parentIds: ParentIds, isExternal: (id: string) => boolean) {
  const agents = requireService(ctx, 'agents')
  const subagents = requireService(ctx, 'subagents')
  const blocks = new Map<string, TurnBlock>()
  for (const parentId of new Set(parentIds.values())) {
    const parent = agents.get(parentId)
    if (parent && !parentIds.has(parentId)) blocks.set(parentId, new TurnBlock(parent))
  }

  const endCallbacks = new Map<string, () => void>()
  const removeListener = ctx.on('subagent/end', ({ id }) => {
    // Synchronously after the notice was sent, or a running parent could claim it.
    blocks.get(parentIds.get(id) ?? '')?.removeNotices([id])
    endCallbacks.get(id)?.()
  })

  /** The interrupt is repeated, because a message from another agent can start a new turn before the child ends. */
  async function interruptUntilEnded(id: string): Promise<void> {
    for (let attempt = 0; attempt < INTERRUPT_ATTEMPTS; attempt++) {
      if (!agents.get(id) && !isExternal(id)) return
      const { promise: hasEnded, resolve } = Promise.withResolvers<boolean>()
      endCallbacks.set(id, () => resolve(true))
      const timer = setTimeout(resolve, INTERRUPT_INTERVAL_MS, false)
      agents.get(id)?.inbox.clear() // a queued message would keep it resident
      subagents.interrupt(id, { kind: 'user' })
      if (await hasEnded.finally(() => clearTimeout(timer))) return
    }
    throw new Error(`the agent ${id} was still running after ${INTERRUPT_ATTEMPTS} interrupts`)
  }

  try {
    // Parents first, so that no stopped parent is woken by the notice of its child.
    let level = [...parentIds].filter(([, parentId]) => !parentIds.has(parentId)).map(([id]) => id)
    while (level.length > 0) {
      await Promise.all(level.map(interruptUntilEnded))
      const stoppedIds = new Set(level)
      level = [...parentIds].filter(([, parentId]) => stoppedIds.has(parentId)).map(([id]) => id)
    }
  } finally {
    removeListener()
    await Promise.all([...blocks.values()].map((block) => block.release()))
  }
}

/** In 0.2.1, draining a child stops its descendants too. */
async function stopByDraining(ctx: Context, parentIds: ParentIds): Promise<void> {
  const agents = requireService(ctx, 'agents')
  for (const [parentId, childIds] of Map.groupBy(parentIds.keys(), (id) => parentIds.get(id) as string)) {
    if (parentIds.has(parentId)) continue
    const parent = agents.get(parentId)
    if (parent) await drainChildren(ctx, parent, childIds)
    else await Promise.all(childIds.map((id) => interruptChild(ctx, id, parentId)))
  }
}

/** `drainChildren` refuses a child whose parent is not resident. */
async function interruptChild(ctx: Context, id: string, parentSessionId: string): Promise<void> {
  const agents = requireService(ctx, 'agents')
  agents.get(id)?.inbox.clear() // a queued message would keep it resident
  requireService(ctx, 'subagents').interrupt(id, { kind: 'user', parentSessionId })
  await agents.get(id)?.whenIdle()
}

/** Drain `childIds`, and then each idle ancestor that stayed resident only for them. */
async function drainChildren(ctx: Context, parent: Agent, childIds: string[]): Promise<void> {
  const agents = requireService(ctx, 'agents')
  const blocks: TurnBlock[] = []
  for (let agent: Agent | undefined = parent; agent; agent = agents.get(getParentId(agent.session) ?? '')) {
    blocks.push(new TurnBlock(agent))
  }
  try {
    let idsToDrain = childIds
    for (const [ancestorIndex, block] of blocks.entries()) {
      const { agent } = block
      await requireService(ctx, 'subagents').drainChildren?.(agent, idsToDrain)
      const notices = block.removeNotices(idsToDrain)
      await block.release()
      // The notice of a drained ancestor holds its own result, so it is kept for the next turn.
      if (ancestorIndex > 0) for (const notice of notices) agent.inject(notice)
      const sessions = requireService(ctx, 'sessions').list()
      const hasChildren = sessions.some((session) => getParentId(session) === agent.id)
      if (agent.status !== 'idle' || hasChildren || getInboxMessages(agent).length > 0) break
      idsToDrain = [agent.id]
    }
  } finally {
    await Promise.all(blocks.map((block) => block.release()))
  }
}
