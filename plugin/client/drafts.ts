// The unsent drafts that the host's GUI keeps in the browser.

/** The host stores the state of a session's composer under this prefix followed by the session id. */
const DRAFT_KEY_PREFIX = 'dsh.conversation.'

export function clearDrafts(sessionIds: string[]): void {
  for (const sessionId of sessionIds) localStorage.removeItem(DRAFT_KEY_PREFIX + sessionId)
}
