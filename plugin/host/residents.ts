// The sessions that this host has loaded: listing them, reading their inboxes, and unloading them.
import { writeCacheRecord } from './cache.ts'
import { type Context, getInboxMessages, getOwnerId, requireService, type Services } from './compat/api.ts'
import { findMissingResidentCalls } from './compat/capabilities.ts'
import { findLifecycleDisposer } from './compat/lifecycle.ts'
import { readProjections } from './compat/projections.ts'
import { stopSubagents } from './compat/stopping.ts'
import { findCatalogOwnerId, listActivities, type StopScope, TreeStopper } from './compat/treeStopping.ts'
import { canArchiveSafely } from './compat/workspaces.ts'
import { UnsupportedHostError } from './errors.ts'

const MESSAGE_PREVIEW_LENGTH = 200

export class Residents {
  private readonly ctx: Context
  /** The running children that have no session, because another program runs them, with their parents. */
  private readonly externalParentIds = new Map<string, string | undefined>()

  constructor(ctx: Context) {
    this.ctx = ctx
    ctx.on('subagent/start', ({ id, local, parentSessionId }) => {
      if (!local) this.externalParentIds.set(id, parentSessionId)
    })
    ctx.on('subagent/end', ({ id }) => {
      this.externalParentIds.delete(id)
    })
  }

  /** Flush the sessions of `conversationId`, and return whether each resident session is in a turn, by id. */
  async getStates(conversationId: string): Promise<Record<string, boolean>> {
    const missingCalls = findMissingResidentCalls(this.ctx)
    if (missingCalls.length > 0) throw new UnsupportedHostError(missingCalls)
    const sessions = requireService(this.ctx, 'sessions')
    await flushConversation(sessions, conversationId)
    const states: Record<string, boolean> = {}
    for (const { id } of sessions.list()) states[id] = this.ctx.get('agents')?.get(id)?.status === 'running'
    for (const id of this.externalParentIds.keys()) states[id] = true
    return states
  }

  /** Return the inbox messages of `sessionIds`, which stopping those sessions would drop. */
  getQueuedMessages(sessionIds: string[]): object[] {
    return sessionIds.flatMap((session) =>
      getInboxMessages(this.ctx.get('agents')?.get(session)).map(({ id, source, content = [] }) => {
        const text = content.map((block) => block.text ?? '').join('')
        return { session, id, source, text: text.slice(0, MESSAGE_PREVIEW_LENGTH).toWellFormed() }
      }),
    )
  }

  /** Stop the sessions that are the keys of `parentIds`: subagents, and side conversations. */
  async stop(parentIds: Record<string, string>): Promise<void> {
    const isSideConversation = (id: string) => this.ctx.get('sessions')?.get(id)?.header.origin === 'side'
    const sideIds = Object.keys(parentIds).filter(isSideConversation)
    const subagents = new Map(Object.entries(parentIds).filter(([id]) => !sideIds.includes(id)))
    await stopSubagents(this.ctx, subagents, (id) => this.externalParentIds.has(id))
    for (const id of sideIds) await this.closeConversation(id)
  }

  listActivities() {
    return listActivities(this.ctx, this.getExternalParentIds())
  }

  stopTrees(scope: StopScope): Promise<void> {
    return new TreeStopper(this.ctx, scope, () => this.getExternalParentIds()).run()
  }

  getCloseOptions(conversationId: string) {
    const session = this.ctx.get('sessions')?.get(conversationId)
    const title = session && readProjections(this.ctx, session, ['title'])?.values.title
    return {
      title: typeof title === 'string' ? title : '',
      can_close: findLifecycleDisposer(this.ctx, conversationId) !== undefined,
      can_archive: canArchiveSafely(this.ctx),
    }
  }

  async closeConversation(conversationId: string): Promise<void> {
    // The cache record holds the title. Written now, it is there in time to go to the trash with the log.
    await writeCacheRecord(this.ctx, conversationId)
    await findLifecycleDisposer(this.ctx, conversationId)?.()
  }

  private getExternalParentIds() {
    for (const [id, parentId] of this.externalParentIds) {
      this.externalParentIds.set(id, parentId ?? findCatalogOwnerId(this.ctx, id))
    }
    return this.externalParentIds
  }
}

/**
 * Write out what `conversationId` and its descendants have appended; for an empty id, what every child session has.
 * Other conversations are left out, since a blank one would get a directory. So are their descendants, since a bulk
 * run would wait for their writes at each step.
 */
async function flushConversation(sessions: Services['sessions'], conversationId: string): Promise<void> {
  const rootId = findRootId(sessions, conversationId)
  const sessionsToFlush = sessions.list().filter((session) => {
    if (session.id === conversationId) return true
    if (!getOwnerId(session)) return false
    const sessionRootId = findRootId(sessions, session.id)
    return conversationId === '' || sessionRootId === undefined || sessionRootId === rootId
  })
  await Promise.allSettled(sessionsToFlush.map((session) => sessions.flush(session)))
}

/** Return the conversation of `sessionId`, or undefined if one of its ancestors is not resident. */
function findRootId(sessions: Services['sessions'], sessionId: string): string | undefined {
  const visitedIds = new Set<string>()
  let session = sessions.get(sessionId)
  while (session && !visitedIds.has(session.id)) {
    visitedIds.add(session.id)
    const ownerId = getOwnerId(session)
    if (!ownerId) return session.id
    session = sessions.get(ownerId)
  }
  return undefined
}
