import { useEffect, useRef } from 'react'
import type { Task } from '../activity.ts'
import { IconCloseOutlineRegular } from '../compat/icons.ts'
import { useUi } from '../context.ts'
import { formatNumber } from '../format.ts'
import { cancelJob } from '../jobs.ts'
import { useStore } from '../store.ts'
import { ActionButton, GuardedButton } from './buttons.tsx'
import { Notice } from './Notice.tsx'

/** Displays the running task, or the outcome of the last one. */
export function ActivityBar() {
  const { t, activity } = useUi()
  const { task, outcome } = useStore(activity)
  const undo = outcome?.undo
  const region = useRef<HTMLDivElement>(null)
  useEffect(() => activity.attachView(), [activity])

  useEffect(() => {
    // The focused button is often unmounted with its row. Focus this region, so that Undo is the next tab stop.
    if (outcome && document.activeElement === document.body) region.current?.focus()
  }, [outcome])

  function dismiss() {
    region.current?.focus()
    activity.clearOutcome()
  }

  return (
    <div ref={region} className="custodian-activity" role="status" tabIndex={-1}>
      {task && <TaskProgress task={task} />}
      {!task && outcome && (
        <Notice state={outcome.failed ? 'error' : 'done'} text={outcome.text}>
          {undo && (
            <ActionButton variant="outline" onPress={() => activity.applyChange(undo)}>
              {t('undo')}
            </ActionButton>
          )}
          <GuardedButton data-icon aria-label={t('dismiss')} onPress={dismiss}>
            <IconCloseOutlineRegular size={12} />
          </GuardedButton>
        </Notice>
      )}
    </div>
  )
}

export function TaskProgress({ task: { label, job } }: { task: Task }) {
  const { t } = useUi()
  return (
    <Notice state="ongoing" text={t(label)}>
      {job && <Progress done={job.done} total={job.total} />}
      {job && (
        <GuardedButton variant="outline" onPress={() => cancelJob(job.id)}>
          {t('cancel')}
        </GuardedButton>
      )}
    </Notice>
  )
}

export function Progress({ done, total }: { done: number; total: number }) {
  const { t } = useUi()
  if (!total) return null
  return (
    // Without `aria-live="off"`, the enclosing status region would announce every update.
    <span className="custodian-progress" aria-live="off">
      <progress aria-label={t('progress')} value={done} max={total} />
      <span className="custodian-count">
        {formatNumber(t, done)} / {formatNumber(t, total)}
      </span>
    </span>
  )
}
