import { useCallback, useEffect, useMemo, useRef, useState } from 'react'
import { createPortal } from 'react-dom'
import { Activity } from '../activity.ts'
import { callOperation } from '../api.ts'
import { IconSlidersTwoOutlineRegular } from '../compat/icons.ts'
import { UiContext } from '../context.ts'
import { formatCount, type Translate } from '../format.ts'
import type { Navigation } from '../navigation.ts'
import { Resource } from '../resource.ts'
import { useStore } from '../store.ts'
import { Panel } from './Panel.tsx'
import { PurgedBadge, TrashedBadge, usePurgeCheck } from './removedAgent.tsx'
import { useLeaveIfDeleted } from './useLeaveIfDeleted.ts'

type Props = Host.HeaderProps & { t: Translate; overlayActivity: Activity; navigation: Navigation }

export function HeaderAction(props: Props) {
  return <ManageButton key={props.sessionId} {...props} />
}

function ManageButton({ t, sessionId, useSession, useSessions, useSessionStatus, overlayActivity, navigation }: Props) {
  // These outlive the panel, so that closing it does not discard an outcome.
  const [activity] = useState(() => new Activity(t, { fallback: overlayActivity }))
  const [listing] = useState(() => new Resource(() => callOperation('list', { session: sessionId })))
  const ui = useMemo(() => ({ t, activity }), [t, activity])
  const button = useRef<HTMLButtonElement>(null)
  const [open, setOpen] = useState(false)
  const close = useCallback(() => setOpen(false), [])
  const catalog = useSessions((all) => all.projectionsBySession[sessionId]?.values.subagentCatalog)
  const team = useSessions((all) => all.projectionsBySession[sessionId]?.values.agentTeam)
  const statuses = useSessionStatus((all) => (open ? all : undefined))
  const parent = useSession((session) => session.subagent?.address.parentSessionId)
  const siblingCount = useSessions((all) => parent && all.projectionsBySession[parent]?.values.subagentCatalog?.length)
  const isUnlisted = useSession((session) => session.removed === true)
  const leaveConversation = useCallback(() => navigation.openConversation(undefined), [navigation])
  useLeaveIfDeleted(sessionId, isUnlisted && !parent, leaveConversation)

  const listedTeammates = useStore(listing).data?.teammates
  const { teammates, subagents } = useMemo(() => {
    // The roster of host 0.2.1 includes the lead. Later hosts have none, so there the worker's listing decides.
    const members = team?.members ?? listedTeammates?.filter(({ id }) => catalog?.some((child) => child.id === id))
    const teammateIds = new Set(members?.map(({ id }) => id).filter((id) => id !== sessionId))
    return { teammates: teammateIds.size, subagents: catalog?.filter(({ id }) => !teammateIds.has(id)).length ?? 0 }
  }, [catalog, team, listedTeammates, sessionId])

  const hostAgentState = useMemo(() => ({ catalog, team, statuses }), [catalog, team, statuses])

  // Prefetched, so that opening the panel does not wait for a long log to be read.
  const hasChildren = teammates + subagents > 0
  const language = t('language')
  // biome-ignore lint/correctness/useExhaustiveDependencies: each request also sets the language of approval cards
  useEffect(() => {
    if (hasChildren) void listing.load()
  }, [hasChildren, language, listing])

  useEffect(() => {
    if (team && !team.members && catalog?.length) void listing.refresh()
  }, [team, catalog, listing])

  // biome-ignore lint/correctness/useExhaustiveDependencies: a change of `siblingCount` triggers the reload
  useEffect(() => {
    if (parent) void listing.refresh()
  }, [parent, siblingCount, listing])

  const purge = usePurgeCheck(listing, sessionId, parent)
  useEffect(() => {
    if (!purge) return
    // The host would keep displaying the transcript from its memory.
    navigation.openConversation(purge.parentExists ? parent : undefined)
    overlayActivity.showOutcome({ text: t('purged.notice') })
  }, [purge, parent, navigation, overlayActivity, t])
  if (purge) return <PurgedBadge t={t} />

  return (
    <UiContext.Provider value={ui}>
      {parent && <TrashedBadge listing={listing} />}
      <button
        ref={button}
        type="button"
        className="custodian-trigger"
        aria-label={t('title')}
        aria-haspopup="dialog"
        aria-expanded={open}
        title={`${formatCount(t, 'teammates', teammates)} · ${formatCount(t, 'subagents', subagents)}`}
        onPointerEnter={listing.load}
        onClick={() => setOpen(!open)}
      >
        <IconSlidersTwoOutlineRegular size={14} />
        <span className="custodian-trigger-label">{t('title')}</span>
        <span className="custodian-count">
          {teammates} · {subagents}
        </span>
      </button>
      {open &&
        createPortal(
          <Panel
            session={sessionId}
            listing={listing}
            anchorRef={button}
            hostAgentState={hostAgentState}
            close={close}
          />,
          document.body,
        )}
    </UiContext.Provider>
  )
}
