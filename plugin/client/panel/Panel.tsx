import { SegmentedControl, Tag, useDismissOnOutsidePointer, useModalLayer } from '@deepseek-ai/dsh-client-ui-primitives'
import { type RefObject, useEffect, useRef, useState } from 'react'
import type { ListResult } from '../../generated/operations.ts'
import { IconCloseOutlineRegular } from '../compat/icons.ts'
import { ActivityBar } from '../components/ActivityBar.tsx'
import { GuardedButton } from '../components/buttons.tsx'
import { ConsentDialog } from '../components/ConsentDialog.tsx'
import { AsyncContent, Notice } from '../components/Notice.tsx'
import { useUi } from '../context.ts'
import { type Resource, usePolling } from '../resource.ts'
import { useStore } from '../store.ts'
import { about, RestartNotice } from '../views/about.tsx'
import { ProcessesView } from '../views/ProcessesView.tsx'
import { TrashFooter, TrashView } from '../views/TrashView.tsx'
import { AgentsView } from './AgentsView.tsx'
import { RestoreButton } from './removedAgent.tsx'
import { usePanelPosition } from './usePanelPosition.ts'

const VIEWS = ['agents', 'trash', 'processes'] as const
const TABS_ID = 'custodian-view'

interface Props {
  session: string
  listing: Resource<ListResult>
  anchorRef: RefObject<HTMLElement>
  /** Changes identity whenever the host's catalog, roster or statuses change. */
  hostAgentState: object
  close(): void
}

export function Panel({ session, listing, anchorRef, hostAgentState, close }: Props) {
  const { t, activity } = useUi()
  const { question } = useStore(activity)
  const panelRef = useRef<HTMLDivElement>(null)
  const position = usePanelPosition(anchorRef, panelRef)
  // The consent dialog is outside the panel's element, so a click in it must not dismiss the panel.
  useDismissOnOutsidePointer(anchorRef, !question, close, panelRef)
  useModalLayer(panelRef, true, close)
  const [view, setView] = useState<(typeof VIEWS)[number]>('agents')
  // biome-ignore lint/correctness/useExhaustiveDependencies: a change of `hostAgentState` triggers the reload
  useEffect(() => void listing.refresh(), [listing, hostAgentState])
  const listingState = usePolling(listing)
  const { version = PLUGIN_VERSION, installed_version: installed } = usePolling(about).data ?? {}

  function renderAgents(data: ListResult) {
    if (!data.removed) return <AgentsView session={session} listing={data} />
    return (
      <Notice state="warning" text={t('removed.notice', { name: data.removed.name })}>
        <RestoreButton removed={data.removed} />
      </Notice>
    )
  }

  return (
    <>
      <div
        ref={panelRef}
        className="custodian custodian-panel"
        style={position ?? undefined}
        role="dialog"
        aria-label={t('title')}
        tabIndex={-1}
      >
        <header>
          <h2>{t('title')}</h2>
          <Tag>v{version}</Tag>
          <SegmentedControl
            id={TABS_ID}
            className="custodian-tabs"
            label={t('views')}
            value={view}
            options={VIEWS.map((value) => ({ value, label: t(`view.${value}`) }))}
            onChange={setView}
          />
          <GuardedButton data-icon aria-label={t('close')} onPress={close}>
            <IconCloseOutlineRegular size={14} />
          </GuardedButton>
        </header>
        <RestartNotice version={version} installed={installed} />
        <section role="tabpanel" id={`${TABS_ID}-${view}-panel`} aria-labelledby={`${TABS_ID}-${view}`}>
          {view === 'agents' && (
            <AsyncContent state={listingState} retry={listing.refresh}>
              {renderAgents}
            </AsyncContent>
          )}
          {view === 'trash' && <TrashView session={session} />}
          {view === 'processes' && <ProcessesView />}
        </section>
        <ActivityBar />
        <TrashFooter />
      </div>
      <ConsentDialog />
    </>
  )
}
