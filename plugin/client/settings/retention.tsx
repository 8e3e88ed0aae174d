// Previews the retention rules in the form before they are saved.
import { useEffect, useState } from 'react'
import type { RulePreview as RulePreviewResult } from '../../generated/operations.ts'
import { RETENTION_NUMBERS } from '../../settings.ts'
import { callOperation } from '../api.ts'
import { useUi } from '../context.ts'
import { formatCount, formatError, formatNumber, type Translate } from '../format.ts'
import type { Question } from '../questions.ts'
import { type Form, parseNumber } from './form.ts'

type RuleField = (typeof RETENTION_NUMBERS)[number]['field']

/** A preview reads the whole home, so typing is debounced. */
const DEBOUNCE_MS = 400
const MAX_LISTED_ITEMS = 200

/** Return the number of days in `field`, or 0 (disabled) if its text is invalid. */
export function getRuleDays(form: Form, field: RuleField): number {
  const setting = RETENTION_NUMBERS.find((candidate) => candidate.field === field)
  return (setting && parseNumber(form[field].text, setting)) ?? 0
}

/** Return whether saving would enable the rule that empties the trash, or shorten its period. */
export function requiresConsent(form: Form): boolean {
  const days = getRuleDays(form, 'emptyTrashAfterDays')
  const savedDays = form.saved.emptyTrashAfterDays
  const isAlreadyAgreed = typeof savedDays === 'number' && savedDays > 0 && days >= savedDays
  return days > 0 && !isAlreadyAgreed
}

export function createRetentionQuestion(t: Translate, days: number, save: () => void): Question {
  return {
    title: t('ask.retention'),
    description: t('ask.retention.description', { days: formatCount(t, 'days', days) }),
    confirm: t('ask.retention.confirm'),
    irreversible: true,
    async loadPlan() {
      const { rules } = await callOperation('retention-preview', { empty_trash_after_days: days })
      return { effects: rules.filter((rule) => rule.days > 0).flatMap((rule) => [rule, ...rule.effects]) }
    },
    onConfirm: save,
  }
}

interface PreviewState {
  rules?: RulePreviewResult[]
  error?: unknown
}

/** Preview the rules in `form` in one request, because one rule can take what another would. */
export function useRulePreviews(form: Form): PreviewState {
  const [state, setState] = useState<PreviewState>({})
  const pruneDays = getRuleDays(form, 'pruneAfterDays')
  const deleteDays = getRuleDays(form, 'deleteArchivedAfterDays')
  const emptyDays = getRuleDays(form, 'emptyTrashAfterDays')

  useEffect(() => {
    setState({})
    if (pruneDays + deleteDays + emptyDays === 0) return
    let isCurrent = true
    const timer = setTimeout(async () => {
      const newState = await callOperation('retention-preview', {
        prune_after_days: pruneDays,
        delete_archived_after_days: deleteDays,
        empty_trash_after_days: emptyDays,
      }).catch((error) => ({ error }))
      if (isCurrent) setState(newState)
    }, DEBOUNCE_MS)
    return () => {
      isCurrent = false
      clearTimeout(timer)
    }
  }, [pruneDays, deleteDays, emptyDays])
  return state
}

/** Displays what the rule in `field` would take if it were set to `days`. */
export function RulePreview({ field, days, state }: { field: RuleField; days: number; state: PreviewState }) {
  const { t } = useUi()
  const rule = days > 0 ? state.rules?.find(({ key }) => key === field) : undefined
  const pendingText = state.error === undefined ? t('retention.checking') : formatError(t, state.error)
  const items = [
    ...(rule?.effects ?? []),
    ...(rule?.after_restart ?? []).map(({ key, text }) => ({ key, text: t('retention.afterRestart', { item: text }) })),
  ]
  const omittedCount = items.length - MAX_LISTED_ITEMS
  return (
    <>
      <p className="custodian-preview" role="status">
        {days > 0 && (rule?.text ?? pendingText)}
      </p>
      {items.length > 0 && (
        <details className="custodian-preview-items">
          <summary>{t('retention.list')}</summary>
          <ul>
            {items.slice(0, MAX_LISTED_ITEMS).map(({ key, text }) => (
              <li key={key}>{text}</li>
            ))}
            {omittedCount > 0 && <li>{t('retention.more', { n: formatNumber(t, omittedCount) })}</li>}
          </ul>
        </details>
      )}
    </>
  )
}
