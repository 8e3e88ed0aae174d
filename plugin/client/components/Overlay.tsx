import { StateDot, Toast } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useMemo, useRef } from 'react'
import { IconWarningOutlineRegular } from '../compat/icons.ts'
import { UiContext, type UiServices } from '../context.ts'
import { useStore } from '../store.ts'
import { ConsentDialog } from './ConsentDialog.tsx'

/** Long enough to read the toast and reach Undo. */
const TOAST_DURATION_MS = 10_000
/** Effectively unlimited: the outcome replaces a progress toast. */
const PROGRESS_TOAST_DURATION_MS = 3_600_000

/** Displays `activity` above the whole GUI, as a consent dialog and a toast. */
export function Overlay({ t, activity }: UiServices) {
  const ui = useMemo(() => ({ t, activity }), [t, activity])
  const { task, outcome } = useStore(activity)
  useEffect(() => void activity.resumeJob({ fromOtherWindows: false }), [activity])
  const undo = outcome?.undo
  const dismiss = () => activity.clearOutcome()

  return (
    <UiContext.Provider value={ui}>
      <ConsentDialog />
      {task && (
        <Toast
          text={t(task.label)}
          icon={<StateDot state="ongoing" />}
          holdMs={PROGRESS_TOAST_DURATION_MS}
          onDone={dismiss}
        />
      )}
      {!task && outcome && (
        <Toast
          text={<ToastText text={outcome.text} />}
          tone={outcome.failed ? undefined : 'success'}
          icon={<IconWarningOutlineRegular size={16} />}
          holdMs={TOAST_DURATION_MS}
          actions={undo && [{ prefix: ' ', label: t('undo'), onClick: () => activity.applyChange(undo) }]}
          onDone={dismiss}
        />
      )}
    </UiContext.Provider>
  )
}

/** Takes the focus that the deleted row lost, so that Undo is the next tab stop. */
function ToastText({ text }: { text: string }) {
  const element = useRef<HTMLSpanElement>(null)
  useEffect(() => {
    if (document.activeElement === document.body) element.current?.focus()
  }, [])
  return (
    <span ref={element} className="custodian-toast" tabIndex={-1}>
      {text}
    </span>
  )
}
