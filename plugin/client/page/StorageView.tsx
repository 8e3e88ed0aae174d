import { Checkbox } from '@deepseek-ai/dsh-client-ui-primitives'
import { type CSSProperties, useEffect, useState } from 'react'
import { callOperation, type ResultOf } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { Details } from '../components/Details.tsx'
import { AsyncContent } from '../components/Notice.tsx'
import { ExpandButton, RowSummary, useExpansion } from '../components/RowSummary.tsx'
import { useUi } from '../context.ts'
import { formatRelativeTime, joinSentences } from '../format.ts'
import { createCleanQuestion, createDeleteQuestion, createRunRulesQuestion } from '../questions.ts'
import { Resource, usePolling } from '../resource.ts'
import { formatSize } from '../size.ts'

type Usage = ResultOf<'usage'>

/** The `usage` operation walks the whole home. */
const USAGE_INTERVAL_MS = 120_000
const HISTORY_INTERVAL_MS = 15_000
/** The number of chart colors in page.css. The remaining parts share one gray. */
const COLOR_COUNT = 6
/** The Conversations view can sort the full list by size. */
const LARGEST_COUNT = 5

const usage = new Resource(() => callOperation('usage', { largest: LARGEST_COUNT }))
const retention = new Resource(() => callOperation('retention-status', {}))
const history = new Resource(() => callOperation('retention-history', {}))

export function StorageView() {
  const usageState = usePolling(usage, USAGE_INTERVAL_MS)
  // A request that is still in flight may predate a change that was made in another view.
  useEffect(() => void usage.refresh(), [])
  return (
    <div className="custodian-scroll">
      <AsyncContent state={usageState} retry={usage.refresh}>
        {(data) => (
          <>
            <Chart usage={data} isLoading={usageState.isLoading} />
            <FreeUpSpace usage={data} />
            <Largest conversations={data.largest} />
          </>
        )}
      </AsyncContent>
      <RetentionState />
      <RetentionHistory />
    </div>
  )
}

function getColorStyle(index: number): CSSProperties {
  return { background: `var(--custodian-color-${Math.min(index, COLOR_COUNT)})` }
}

function Chart({ usage, isLoading }: { usage: Usage; isLoading?: boolean }) {
  const { t } = useUi()
  const parts = usage.parts.filter((part) => part.size > 0)
  const percent = new Intl.NumberFormat(t('language'), { style: 'percent' })
  return (
    <figure className="custodian-chart" aria-busy={isLoading}>
      <figcaption>
        {t('storage.total', { size: formatSize(usage.total) })}
        {isLoading && <span className="custodian-count">{t('storage.updating')}</span>}
      </figcaption>
      <div className="custodian-bar" aria-hidden>
        {parts.map(({ kind, label, size }, index) => (
          <span key={kind} title={label} style={{ flexGrow: size, ...getColorStyle(index) }} />
        ))}
      </div>
      <ul>
        {parts.map(({ kind, label, size }, index) => (
          <li key={kind}>
            <i style={getColorStyle(index)} />
            <span>{label}</span>
            <span>{formatSize(size)}</span>
            <span className="custodian-count">{percent.format(size / usage.total)}</span>
          </li>
        ))}
      </ul>
      {usage.notes.length > 0 && <p className="custodian-notes">{usage.notes.join('\n')}</p>}
    </figure>
  )
}

function FreeUpSpace({ usage }: { usage: Usage }) {
  const ui = useUi()
  const { t, activity } = ui
  const [options, setOptions] = useState({ trash: false, old_logs: false })
  // Ignore a checked option that is no longer displayed.
  const selected = { trash: false, old_logs: false }
  for (const { option } of usage.next_steps) selected[option] = options[option]
  return (
    <div className="custodian-card">
      <div>
        <p>
          {t(usage.reclaimable > 0 ? 'storage.reclaimable' : 'storage.tidy', { size: formatSize(usage.reclaimable) })}
        </p>
        <small>
          {usage.reclaimable_parts.map(({ label, size }) => `${label} ${formatSize(size)}`).join(' · ') ||
            t('storage.nothingReclaimable')}
        </small>
        {usage.next_steps.map(({ option, size }) => (
          <Checkbox
            key={option}
            label={t(`storage.also.${option}`, { size: formatSize(size) })}
            checked={options[option]}
            onChange={(checked) => setOptions({ ...options, [option]: checked })}
          />
        ))}
      </div>
      <ActionButton variant="primary" onPress={() => activity.openQuestion(createCleanQuestion(ui, selected))}>
        {t('storage.clean')}
      </ActionButton>
    </div>
  )
}

function Largest({ conversations }: { conversations: Usage['largest'] }) {
  const ui = useUi()
  const { t, activity } = ui
  const getExpansion = useExpansion()
  if (conversations.length === 0) return null
  return (
    <>
      <h3>{t('storage.largest')}</h3>
      {conversations.map(({ id, title, size }) => {
        const name = title || t('untitled')
        const expansion = getExpansion(id)
        return (
          <fieldset className="custodian-row" key={id} aria-label={name}>
            <RowSummary title={name} facts={[formatSize(size)]} onClick={expansion.toggle} />
            <ActionButton onPress={() => activity.openQuestion(createDeleteQuestion(ui, [{ id, title: name }]))}>
              {t('delete')}
            </ActionButton>
            <ExpandButton expansion={expansion} />
            {expansion.open && <Details session={id} />}
          </fieldset>
        )
      })}
    </>
  )
}

function RetentionState() {
  const ui = useUi()
  const { t, activity } = ui
  return (
    <>
      <h3>{t('retention.title')}</h3>
      <AsyncContent state={usePolling(retention, HISTORY_INTERVAL_MS)} retry={retention.refresh}>
        {({ text, rules, days }) => (
          <div className="custodian-card">
            <div>
              <p>{text}</p>
              <small>{joinSentences(t, ...rules, t('retention.where'))}</small>
            </div>
            {rules.length > 0 && (
              <ActionButton variant="outline" onPress={() => activity.openQuestion(createRunRulesQuestion(ui, days))}>
                {t('retention.runNow')}
              </ActionButton>
            )}
          </div>
        )}
      </AsyncContent>
    </>
  )
}

function RetentionHistory() {
  const { t, activity } = useUi()
  return (
    <AsyncContent state={usePolling(history, HISTORY_INTERVAL_MS)} retry={history.refresh}>
      {({ runs }) =>
        runs.map((run) => (
          <fieldset className="custodian-row custodian-prose" key={run.id} aria-label={run.text}>
            <RowSummary title={run.text} facts={[formatRelativeTime(t, run.time)]} note={run.skipped.join('\n')} />
            {run.can_undo && (
              <ActionButton onPress={() => activity.applyChange({ name: 'restore', request: { entry: run.id } })}>
                {t('undo')}
              </ActionButton>
            )}
          </fieldset>
        ))
      }
    </AsyncContent>
  )
}
