// The Custodian page, which covers the whole home.
import { SegmentedControl, Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useMemo, useState } from 'react'
import { Activity } from '../activity.ts'
import { UnavailableFeatures } from '../compat/UnavailableFeatures.tsx'
import { ActivityBar } from '../components/ActivityBar.tsx'
import { ConsentDialog } from '../components/ConsentDialog.tsx'
import { StopAllButton } from '../components/StopAllButton.tsx'
import { UiContext, type UiServices } from '../context.ts'
import type { Translate } from '../format.ts'
import type { Navigation } from '../navigation.ts'
import { usePolling } from '../resource.ts'
import { Announcements, about, InvalidSettings, RestartNotice } from '../views/about.tsx'
import { ProcessesView } from '../views/ProcessesView.tsx'
import { TrashFooter, TrashView } from '../views/TrashView.tsx'
import { ConversationsView } from './ConversationsView.tsx'
import { HealthView } from './HealthView.tsx'
import { HealthCheck } from './healthCheck.ts'
import { StorageView } from './StorageView.tsx'

const VIEWS = ['conversations', 'storage', 'trash', 'health', 'processes'] as const
type View = (typeof VIEWS)[number]
const TABS_ID = 'custodian-page'
const VIEW_STORAGE_KEY = 'dsh-custodian.view'
const ABOUT_INTERVAL_MS = 30_000

type Props = Host.SlotProps & UiServices & { check: HealthCheck; navigation: Navigation }

/** Create the state that outlives the page, so that a task and its outcome survive navigation. */
export function createPageState(t: Translate, overlayActivity: Activity): Pick<Props, 'activity' | 'check'> {
  const activity = new Activity(t, { jobKey: 'dsh-custodian.page-job', fallback: overlayActivity })
  return { activity, check: new HealthCheck([activity, overlayActivity]) }
}

function loadLastView(): View {
  const stored = sessionStorage.getItem(VIEW_STORAGE_KEY)
  return VIEWS.find((view) => view === stored) ?? 'conversations'
}

export function Page({ t, activity, check, navigation, useSessions }: Props) {
  const ui = useMemo(() => ({ t, activity }), [t, activity])
  const [view, setView] = useState(loadLastView)
  const installation = usePolling(about, ABOUT_INTERVAL_MS).data
  useEffect(() => sessionStorage.setItem(VIEW_STORAGE_KEY, view), [view])
  useEffect(() => {
    void activity.resumeJob({ fromOtherWindows: true })
    return () => {
      // The host leaves every page for its start screen when the session behind the page is deleted.
      if (activity.getState().task) navigation.reopenPageIfOnStartScreen()
    }
  }, [activity, navigation])

  return (
    <UiContext.Provider value={ui}>
      <div className="custodian custodian-page">
        <header>
          <h1>{t('product')}</h1>
          <Tag>v{installation?.version ?? PLUGIN_VERSION}</Tag>
          <div className="custodian-tabs">
            <SegmentedControl
              id={TABS_ID}
              label={t('views')}
              value={view}
              options={VIEWS.map((value) => ({ value, label: t(`view.${value}`) }))}
              onChange={setView}
            />
          </div>
          <StopAllButton />
        </header>
        <UnavailableFeatures t={t} />
        {installation && (
          <>
            <RestartNotice version={installation.version} installed={installation.installed_version} />
            <InvalidSettings settings={installation.bad_settings} />
            <Announcements notices={installation.notices} />
          </>
        )}
        <section role="tabpanel" id={`${TABS_ID}-${view}-panel`} aria-labelledby={`${TABS_ID}-${view}`}>
          {view === 'conversations' && <ConversationsView useSessions={useSessions} />}
          {view === 'storage' && <StorageView />}
          {view === 'trash' && <TrashView />}
          {view === 'health' && <HealthView check={check} />}
          {view === 'processes' && <ProcessesView />}
        </section>
        <ActivityBar />
        {view === 'trash' && <TrashFooter />}
      </div>
      <ConsentDialog />
    </UiContext.Provider>
  )
}
