// Navigates the host's GUI. Each service is optional: without it, the corresponding method does nothing.
import { sleep } from './store.ts'

const RELEASE_TIMEOUT_MS = 1000
const RELEASE_POLL_INTERVAL_MS = 10

export class Navigation {
  readonly #ctx: Host.Context
  readonly #pageId: string
  readonly #reloadedBindings = new WeakSet<object>()

  constructor(ctx: Host.Context, pageId: string) {
    this.#ctx = ctx
    this.#pageId = pageId
  }

  /** Open the Custodian page if the host displays neither a page nor a session. */
  reopenPageIfOnStartScreen(): void {
    const layout = this.#ctx.get('layout')
    const hasOpenSession = Object.values(this.#getSessions()).some((session) => session.retainedBy?.mainView)
    if (layout?.panelInfo?.getSnapshot().activePanelId === null && !hasOpenSession) layout.selectPanel(this.#pageId)
  }

  /** Open the conversation `sessionId`, or a new conversation if `sessionId` is undefined. */
  openConversation(sessionId: string | undefined): void {
    const workspace = this.#ctx.get('uiWorkspace')
    if (sessionId) workspace?.openSession(sessionId)
    else workspace?.startSession()
  }

  /** Load the conversation `sessionId` anew if the main view displays it. The host keeps a stale view otherwise. */
  async reloadConversation(sessionId: string): Promise<void> {
    const workspace = this.#ctx.get('uiWorkspace')
    const getBinding = () => this.#ctx.get('sessions')?.binding?.(sessionId)
    const binding = getBinding()
    if (!binding || !this.#getSessions()[sessionId]?.retainedBy?.mainView) return
    if (!binding.session.getSnapshot().removed) return binding.session.resync?.()

    // Host 0.2.1 treats a session that it has closed as unavailable, until it discards its copy. A binding that
    // outlived this once is retained by something else, and trying again would never end.
    if (this.#reloadedBindings.has(binding)) return
    this.#reloadedBindings.add(binding)
    workspace?.clearMain?.()
    // The host discards its copy once every view has been unmounted.
    const deadline = performance.now() + RELEASE_TIMEOUT_MS
    while (getBinding() === binding && performance.now() < deadline) await sleep(RELEASE_POLL_INTERVAL_MS)
    workspace?.openSession(sessionId)
  }

  #getSessions(): Host.SessionSummaries {
    return this.#ctx.get('sessions')?.list.getSnapshot().byId ?? {}
  }
}
