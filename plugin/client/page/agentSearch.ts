// Searches conversations by agent name. Only the worker has those names.
import { useEffect } from 'react'
import { callOperation } from '../api.ts'
import { useViewState } from '../context.ts'

/** The worker may have to read logs, so typing is debounced. */
const DEBOUNCE_MS = 400
const EMPTY_SET: ReadonlySet<string> = new Set()

/** Return the ids of the conversations with an agent whose name or label contains `search`; empty while loading. */
export function useAgentSearch(search: string): ReadonlySet<string> {
  const [result, setResult] = useViewState('conversations.agentMatches', { search: '', ids: EMPTY_SET })

  useEffect(() => {
    if (search.trim() === '') return
    let isCurrent = true
    const timer = setTimeout(async () => {
      // The conversation list reports a worker failure, and the title search still works.
      const response = await callOperation('sessions', { agent: search }).catch(() => undefined)
      if (isCurrent && response) setResult({ search, ids: new Set(response.sessions.map(({ id }) => id)) })
    }, DEBOUNCE_MS)
    return () => {
      isCurrent = false
      clearTimeout(timer)
    }
  }, [search, setResult])

  return result.search === search ? result.ids : EMPTY_SET
}
