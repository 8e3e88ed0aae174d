import { Fragment, useMemo } from 'react'
import { callOperation, type ResultOf } from '../api.ts'
import { useUi } from '../context.ts'
import { formatError, type MessageKey } from '../format.ts'
import { Resource, usePolling } from '../resource.ts'
import { formatSize } from '../size.ts'
import { useStore } from '../store.ts'
import { DownloadTranscript } from './DownloadTranscript.tsx'

/** The details of a session that is not running rarely change, and `show` reads its whole log. */
const IDLE_INTERVAL_MS = 30_000

/** Displays the result of `show` for the conversation `session` or its agent `target`. */
export function Details({ session, target }: { session: string; target?: string }) {
  const { t } = useUi()
  const resource = useMemo(() => new Resource(() => callOperation('show', { session, target })), [session, target])
  const isRunning = useStore(resource).data?.outcome === 'running'
  const { data, error } = usePolling(resource, isRunning ? undefined : IDLE_INTERVAL_MS)

  if (!data) {
    return (
      <div className="custodian-details" role="status">
        <p>{error === undefined ? t('loading') : formatError(t, error)}</p>
      </div>
    )
  }
  return (
    <dl className="custodian-details">
      {getFields(data).map(([label, text]) => (
        <Fragment key={label}>
          <dt>{t(label)}</dt>
          <dd dir="auto">{text}</dd>
        </Fragment>
      ))}
      <dt>{t('details.transcript')}</dt>
      <dd>
        <DownloadTranscript session={session} target={target} />
      </dd>
    </dl>
  )
}

function getFields(details: ResultOf<'show'>): [MessageKey, string | null][] {
  const fields: [MessageKey, string | null][] = [
    ['details.problem', details.problem],
    ['details.asked', details.prompt],
    ['details.answer', details.answer],
    ['details.outcome', details.outcome_text],
    ['details.tasks', details.tasks.map((task) => task.subject).join('\n')],
    ['details.directory', details.cwd],
    ['column.size', formatSize(details.size)],
    ['details.id', details.id],
  ]
  return fields.filter(([, text]) => text)
}
