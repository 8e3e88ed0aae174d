// The dialog that every destructive action of the GUI goes through.
import { Modal, Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useMemo, useState } from 'react'
import type { Effect } from '../../generated/operations.ts'
import { useUi } from '../context.ts'
import { formatError, type Translate } from '../format.ts'
import type { Plan, Question } from '../questions.ts'
import { useStore } from '../store.ts'
import { Progress } from './ActivityBar.tsx'
import { GuardedButton, useArmed } from './buttons.tsx'
import { Dot, Notice } from './Notice.tsx'
import { VirtualList } from './VirtualList.tsx'

const LINE_HEIGHT = 28
/** Lists up to this length are rendered in full, for screen readers and find-in-page. */
const VIRTUALIZATION_THRESHOLD = 100

/** Displays the open question of the current Activity, if any. */
export function ConsentDialog() {
  const { t, activity } = useUi()
  const { question, dialog } = useStore(activity)
  const [planState, setPlanState] = useState<{ owner: Question; plan?: Plan; error?: unknown }>()
  const [progress, setProgress] = useState<{ owner: Question; done: number; total: number }>()

  useEffect(() => {
    if (!question) return
    const controller = new AbortController()
    const { signal } = controller
    question
      .loadPlan(signal, ({ done, total }) => signal.aborted || setProgress({ owner: question, done, total }))
      .then(
        (plan) => signal.aborted || setPlanState({ owner: question, plan }),
        (error) => signal.aborted || setPlanState({ owner: question, error }),
      )
    return () => controller.abort()
  }, [question])

  // Never display the plan of a previous question.
  const { plan, error } = planState?.owner === question ? { ...planState } : {}
  const effects = plan?.effects ?? []
  const armed = useArmed(effects.length > 0)
  if (!question) return dialog ?? null

  const { alternative, irreversible = false, previousKeys } = question
  const isReopened = previousKeys !== undefined
  const ready = effects.length > 0 && (armed || !(irreversible || isReopened))
  const hasNothingToConfirm = error !== undefined || (plan !== undefined && effects.length === 0)

  /** Close the dialog, unless `click` is the second click of the double click that opened it. */
  function close(click?: { detail: number }) {
    if (!click || click.detail <= 1) activity.closeQuestion()
  }

  const footer = (
    <>
      {question.goBack && (
        <GuardedButton size="md" data-aside onPress={question.goBack}>
          {t('move.back')}
        </GuardedButton>
      )}
      {alternative && (
        <GuardedButton
          size="md"
          data-aside
          danger={!irreversible}
          onPress={() => activity.openQuestion(alternative.question())}
        >
          {alternative.label}
        </GuardedButton>
      )}
      <GuardedButton size="md" variant="outline" data-modal-autofocus onPress={activity.closeQuestion}>
        {t(hasNothingToConfirm ? 'close' : 'cancel')}
      </GuardedButton>
      <GuardedButton
        size="md"
        variant={irreversible ? 'outline' : 'primary'}
        danger={irreversible}
        unavailable={!ready}
        onPress={() => activity.confirmQuestion(question, effects)}
      >
        {question.confirm}
      </GuardedButton>
    </>
  )

  return (
    <Modal
      open
      className="custodian custodian-consent"
      contentClassName="custodian-consent-content"
      title={question.title}
      description={question.description}
      closeLabel={t('closeQuestion')}
      footer={footer}
      onClose={close}
    >
      {isReopened && <Notice state="warning" role="alert" text={t('plan.changed')} />}
      {error !== undefined && <Notice state="error" role="alert" text={formatError(t, error)} />}
      {error === undefined && !plan && (
        <div className="custodian-placeholder" role="status">
          <Dot state="ongoing" />
          {t('plan.checking')}
          {progress?.owner === question && <Progress done={progress.done} total={progress.total} />}
        </div>
      )}
      {effects.length > 0 && <EffectList effects={effects} previousKeys={previousKeys} />}
      {plan && (
        <p className="custodian-plan-summary" role="status">
          {formatPlanSummary(t, plan)}
        </p>
      )}
      {plan?.notes && plan.notes.length > 0 && <p className="custodian-notes">{plan.notes.join('\n')}</p>}
    </Modal>
  )
}

function formatPlanSummary(t: Translate, { effects, countText, sizeText }: Plan): string {
  if (effects.length === 0) return t('plan.nothing')
  const parts = []
  if (countText) parts.push(countText)
  if (sizeText) parts.push(t('plan.amount', { size: sizeText }))
  return parts.join(' · ')
}

/** Lists `effects`. Those missing from `previousKeys` are marked as new and come first. */
function EffectList({ effects, previousKeys }: { effects: Effect[] } & Pick<Question, 'previousKeys'>) {
  const { t } = useUi()
  const items = useMemo(() => {
    const isNew = ({ key }: Effect) => previousKeys !== undefined && !previousKeys.has(key)
    return [...effects.filter(isNew), ...effects.filter((effect) => !isNew(effect))].map((effect) => ({
      key: effect.key,
      render: () => (
        <p>
          {isNew(effect) && <Tag tone="warning">{t('plan.new')}</Tag>} {effect.text}
        </p>
      ),
    }))
  }, [t, effects, previousKeys])
  return (
    <div className="custodian-effects">
      {items.length > VIRTUALIZATION_THRESHOLD ? (
        <VirtualList items={items} label={t('plan.list')} rowHeight={LINE_HEIGHT} />
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        <ul aria-label={t('plan.list')} tabIndex={0}>
          {items.map(({ key, render }) => (
            <li key={key}>{render()}</li>
          ))}
        </ul>
      )}
    </div>
  )
}
