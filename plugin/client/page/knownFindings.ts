// The findings of each conversation, from every check that this tab has made.
import { useEffect } from 'react'
import type { Finding } from '../../generated/operations.ts'
import { callOperation, type ResultOf } from '../api.ts'
import { Store, useStore } from '../store.ts'

/** The check waits this long, so that a user who only passes through this view does not start it. */
const CHECK_DELAY_MS = 2000

interface State {
  byConversation: ReadonlyMap<string, Finding[]>
  /** Whether a check of the whole home has been started since the last undo of a repair. */
  isHomeChecked: boolean
}

class KnownFindings extends Store<State> {
  /** Replace the findings of all that `report` covers. An agent's report is ignored. */
  record({ session, findings }: ResultOf<'doctor'>): void {
    const byConversation = new Map(session === null ? [] : this.getState().byConversation)
    if (session !== null) byConversation.delete(session)
    for (const finding of findings) {
      const id = finding.conversation
      // An agent that was hidden on purpose does not make its conversation a broken one.
      if (id === null || finding.kind === 'unlisted' || (session !== null && session !== id)) continue
      const conversationFindings = byConversation.get(id) ?? []
      conversationFindings.push(finding)
      byConversation.set(id, conversationFindings)
    }
    this.update({ byConversation, isHomeChecked: this.getState().isHomeChecked || session === null })
  }

  invalidate(): void {
    this.update({ isHomeChecked: false })
  }

  /** A failure only leaves the conversations unmarked. The Health view displays the errors of its own check. */
  checkHome = (): void => {
    this.update({ isHomeChecked: true })
    callOperation('background-check', {}).then(
      (report) => this.record(report),
      () => undefined,
    )
  }
}

export const knownFindings = new KnownFindings({ byConversation: new Map(), isHomeChecked: false })

export function useFindings(conversationId: string): Finding[] {
  return useStore(knownFindings).byConversation.get(conversationId) ?? []
}

/** Check the whole home in the background, unless this tab has already done so. */
export function useHomeFindings(): void {
  const { isHomeChecked } = useStore(knownFindings)
  useEffect(() => {
    if (isHomeChecked) return
    const timer = setTimeout(knownFindings.checkHome, CHECK_DELAY_MS)
    return () => clearTimeout(timer)
  }, [isHomeChecked])
}
