// What the worker can ask of the host: the calls that only code inside the host can make. Python's `Host` is the other
// end. The worker checks `getMissingCapabilities` before a change, so the other methods assume their host calls.
import { Announcer, type StoredRoster } from './announcer.ts'
import { getHeldAttachments } from './attachments.ts'
import { dropProjections, invalidateCache, storeCacheRecords, writeCacheRecord } from './cache.ts'
import { type CacheRecord, type Context, requireService } from './compat/api.ts'
import { findMissingCapabilities } from './compat/capabilities.ts'
import type { HostModules } from './compat/modules.ts'
import { removeFromSearchIndex } from './compat/storage.ts'
import { releaseTask, type TaskRelease } from './compat/tasks.ts'
import type { StopScope } from './compat/treeStopping.ts'
import { type Cards, requestConfirmation } from './confirmation.ts'
import { applyRelocation, createWorkspace, type Relocation } from './relocation.ts'
import { Residents } from './residents.ts'
import { addToSidebar, forgetSidebarState, removeFromSidebar, type SidebarState, setWorkspaces } from './sidebar.ts'
import { replaceStoredStrings, type StringReplacements } from './storedStrings.ts'
import { LogSwapper, type SwapRequest } from './swap.ts'
import type { RunningCalls } from './tools.ts'
import { LogValidator } from './validation.ts'
import type { HostMethods } from './workerConnection.ts'

type OneSession = { sessionId: string }
type ManySessions = { sessionIds: string[] }
type OneConversation = { conversationId: string }

export function createHostMethods(ctx: Context, modules: HostModules, runningCalls: RunningCalls): HostMethods {
  const residents = new Residents(ctx)
  const swapper = new LogSwapper(ctx, modules)
  const announcer = new Announcer(ctx)
  const validator = new LogValidator()

  return {
    getMissingCapabilities: () => findMissingCapabilities(ctx, modules),
    getTeamMemberLimit: () => ctx.get('agentTeams')?.config?.maxMembers ?? null,
    getHeldAttachments: () => getHeldAttachments(ctx),
    requestConfirmation: ({ callId, cards }: { callId: string; cards: Cards }, workerExit) =>
      requestConfirmation(ctx, runningCalls.get(callId), cards, workerExit),

    getResidents: ({ conversationId }: OneConversation) => residents.getStates(conversationId),
    getQueuedMessages: ({ sessionIds }: ManySessions) => residents.getQueuedMessages(sessionIds),
    stopAgents: ({ parentIds }: { parentIds: Record<string, string> }) => residents.stop(parentIds),
    listActivities: () => residents.listActivities(),
    stopTrees: ({ scope }: { scope: StopScope }) => residents.stopTrees(scope),
    getCloseOptions: ({ conversationId }: OneConversation) => residents.getCloseOptions(conversationId),
    closeConversation: ({ conversationId }: OneConversation) => residents.closeConversation(conversationId),
    archiveConversation: ({ conversationId }: OneConversation) =>
      requireService(ctx, 'workspaceRegistry').archiveSession(conversationId, { stopActivity: true }),

    prepareSwap: ({ sessionId }: OneSession) => swapper.prepare(sessionId),
    releaseTask: ({ sessionId, release }: OneSession & { release: TaskRelease }) =>
      releaseTask(ctx, sessionId, release),
    swapLog: (request: SwapRequest) => swapper.swap(request),

    invalidateCache({ staleIds, deletedIds }: { staleIds: string[]; deletedIds: string[] }) {
      announcer.cancel(deletedIds)
      return invalidateCache(ctx, staleIds, deletedIds)
    },
    dropProjections: ({ sessionId }: OneSession) => dropProjections(ctx, sessionId),
    storeCacheRecords: ({ records }: { records: Record<string, CacheRecord> }) => storeCacheRecords(ctx, records),
    replaceStoredStrings: (request: StringReplacements) => replaceStoredStrings(ctx, request),
    async announceSession({ sessionId, storedRoster }: OneSession & { storedRoster?: StoredRoster }) {
      await writeCacheRecord(ctx, sessionId)
      announcer.announce(sessionId, storedRoster)
    },

    removeFromSidebar: ({ conversationId, reminderIds }: OneConversation & { reminderIds: string[] }) =>
      removeFromSidebar(ctx, conversationId, reminderIds),
    async addToSidebar({ conversationId, cwd, state }: OneConversation & { cwd: string | null; state: SidebarState }) {
      const updatedStores = await addToSidebar(ctx, conversationId, cwd, state)
      announcer.announce(conversationId)
      return updatedStores
    },
    async setWorkspaces({ workspaceIds }: { workspaceIds: Record<string, string | null> }) {
      const hasRegistry = await setWorkspaces(ctx, workspaceIds)
      for (const id of Object.keys(workspaceIds)) announcer.announce(id)
      return hasRegistry
    },
    createWorkspace: ({ directory }: { directory: string }) => createWorkspace(ctx, directory),
    async applyRelocation({ relocation }: { relocation: Relocation }) {
      const updatedStores = await applyRelocation(ctx, relocation)
      for (const id of Object.keys(relocation.cwds)) announcer.announce(id)
      return updatedStores
    },
    forgetSidebarState: ({ sessionIds }: ManySessions) => forgetSidebarState(ctx, sessionIds),
    removeFromSearchIndex: ({ sessionIds }: ManySessions) => removeFromSearchIndex(ctx, sessionIds),

    getEventTypes: () => modules.eventTypes,
    beginValidation: ({ children, keepUpgraded }: { children: unknown[]; keepUpgraded: boolean }) =>
      validator.begin(children, keepUpgraded),
    feedValidation: ({ text }: { text: string }) => validator.feed(text),
    finishValidation: () => validator.finish(),
    readUpgradedLog: () => validator.readUpgradedLog(),
    abortValidation: () => validator.abort(),
  }
}
