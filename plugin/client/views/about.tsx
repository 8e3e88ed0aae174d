// Notices about the installation, from the `about` operation.
import { useState } from 'react'
import { callOperation, type ResultOf } from '../api.ts'
import { GuardedButton } from '../components/buttons.tsx'
import { Notice } from '../components/Notice.tsx'
import { useUi } from '../context.ts'
import { Resource } from '../resource.ts'

const DISMISSED_KEY_PREFIX = 'dsh-custodian.dismissed.'

export const about = new Resource(() => callOperation('about', {}))

export function RestartNotice({ version, installed }: { version: string; installed?: string | null }) {
  const { t } = useUi()
  if (!installed || installed === version) return null
  return <Notice state="warning" text={t('restart', { installed })} />
}

/** Displays each of `notices` until the user dismisses it in this browser. */
export function Announcements({ notices }: Pick<ResultOf<'about'>, 'notices'>) {
  const { t } = useUi()
  const [dismissed, setDismissed] = useState<string[]>([])
  const visibleNotices = notices.filter(
    ({ id }) => !dismissed.includes(id) && !localStorage.getItem(DISMISSED_KEY_PREFIX + id),
  )

  function dismiss(id: string) {
    localStorage.setItem(DISMISSED_KEY_PREFIX + id, 'yes')
    setDismissed([...dismissed, id])
  }

  return visibleNotices.map(({ id, text }) => (
    <Notice key={id} state="warning" text={text}>
      <GuardedButton variant="outline" onPress={() => dismiss(id)}>
        {t('understood')}
      </GuardedButton>
    </Notice>
  ))
}

export function InvalidSettings({ settings }: { settings: ResultOf<'about'>['bad_settings'] }) {
  return settings.map(({ key, text }) => <Notice key={key} state="warning" text={text} />)
}
