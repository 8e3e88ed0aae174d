// Offers the repair of a broken conversation on its own page, above the composer.
import { useEffect, useMemo, useRef, useState } from 'react'
import type { Activity } from '../activity.ts'
import { callOperation } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { Notice } from '../components/Notice.tsx'
import { UiContext, type UiServices, useUi } from '../context.ts'
import type { Navigation } from '../navigation.ts'
import { knownFindings, useFindings } from '../page/knownFindings.ts'
import { ConversationFindings } from '../page/repairs.tsx'
import { Resource, usePolling } from '../resource.ts'
import { useStore } from '../store.ts'
import { useDelayed } from '../useDelayed.ts'

/** Some defects make the host's client throw while it loads the history, which then never leaves that state. */
const LOADING_TIMEOUT_MS = 4000
/** A check reads the whole conversation, and every change in the GUI repeats it anyway. */
const CHECK_INTERVAL_MS = 600_000
/** The host updates the list and the session in separate steps. */
const RELISTING_DELAY_MS = 300

type Props = Host.HeaderProps & UiServices & { navigation: Navigation }

export function RepairNotice(props: Props) {
  const isAgent = props.useSession((session) => Boolean(session.subagent))
  return isAgent ? null : <ConversationNotice key={props.sessionId} {...props} />
}

function ConversationNotice({ t, activity, navigation, sessionId, useSession, useSessions }: Props) {
  const ui = useMemo(() => ({ t, activity }), [t, activity])
  const hasError = useSession((one) => one.openState === 'error' || Boolean(one.promptError || one.lastAgentError))
  const isLoading = useSession((session) => session.openState === 'loading')
  const hasFailed = useDelayed(isLoading, LOADING_TIMEOUT_MS) || hasError
  const hasFindings = useFindings(sessionId).length > 0

  // A repair or its undo closes the conversation, and then lists it again.
  const isRemoved = useSession((session) => session.removed === true)
  const isListed = useSessions((all) => all.ids.includes(sessionId))
  const wasRemoved = useRef(false)
  wasRemoved.current ||= isRemoved
  const isRelisted = useDelayed(isListed && wasRemoved.current, RELISTING_DELAY_MS)
  const isLogReplaced = useIsLogReplaced(activity, sessionId)
  useEffect(() => {
    if (isRelisted || (isLogReplaced && isListed)) void navigation.reloadConversation(sessionId)
  }, [isRelisted, isLogReplaced, isListed, navigation, sessionId])

  if (!hasFailed && !hasFindings) return null
  return (
    <UiContext.Provider value={ui}>
      <Diagnosis sessionId={sessionId} />
    </UiContext.Provider>
  )
}

function Diagnosis({ sessionId }: { sessionId: string }) {
  const { t, activity } = useUi()
  const [resource] = useState(() => new Resource(() => checkConversation(sessionId)))
  const report = usePolling(resource, CHECK_INTERVAL_MS).data
  const upgrade = () => activity.applyChange({ name: 'upgrade', request: { session: sessionId } })
  return (
    <div className="custodian custodian-repair-notice" role="status">
      <ConversationFindings conversationId={sessionId} />
      {report?.warnings.map(({ key, cause }) => (
        <Notice key={key} state="warning" text={cause} />
      ))}
      {report && report.old_formats > 0 && report.findings.length === 0 && (
        <Notice state="warning" text={`${t('health.oldFormat')}\n${t('health.upgradeHint')}`}>
          <ActionButton variant="outline" onPress={upgrade}>
            {t('health.upgrade')}
          </ActionButton>
        </Notice>
      )}
    </div>
  )
}

async function checkConversation(sessionId: string) {
  const report = await callOperation('doctor', { session: sessionId })
  knownFindings.record(report)
  return report
}

/** Return whether the latest change of `activity`, since this component was mounted, may have replaced the log. */
function useIsLogReplaced(activity: Activity, sessionId: string): boolean {
  const { outcome } = useStore(activity)
  const [initialOutcome] = useState(outcome)
  if (!outcome || outcome === initialOutcome) return false
  const isRepaired = outcome.report?.mended.some(({ conversation }) => conversation === sessionId)
  return Boolean(isRepaired || outcome.upgraded || outcome.hasOutdatedFindings)
}
