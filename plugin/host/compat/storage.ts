// Where the host stores sessions, and its search index of them.
import { join } from 'node:path'
import type { Context } from './api.ts'

/** Return the sessions root. For an unknown back end that is the default one, and every change is refused. */
export function getSessionsRoot(ctx: Context, home: string): string {
  const persistence = ctx.get('sessionPersistence')
  const root = persistence?.root ?? persistence?.rootPath
  return typeof root === 'string' ? root : join(home, 'sessions')
}

/** Delete the rows of purged sessions. A search within a session that no longer exists does that, and then rejects. */
export async function removeFromSearchIndex(ctx: Context, sessionIds: string[]): Promise<void> {
  for (const sessionId of sessionIds) {
    try {
      await ctx.get('sessionSearch')?.searchSession({ sessionId, query: 'any' })
    } catch (error) {
      if ((error as { code?: string }).code !== 'SESSION_SEARCH_SESSION_NOT_FOUND') throw error
    }
  }
}
