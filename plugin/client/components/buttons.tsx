import { Button, type ButtonProps } from '@deepseek-ai/dsh-client-ui-primitives'
import { useUi } from '../context.ts'
import { useStore } from '../store.ts'
import { useDelayed } from '../useDelayed.ts'

/** Longer than a double click or a double press of Enter. */
const ARMING_DELAY_MS = 600

interface GuardedButtonProps extends Omit<ButtonProps, 'onClick' | 'disabled'> {
  onPress(): void
  danger?: boolean
  unavailable?: boolean
}

/**
 * A button that ignores key repeat and the second click of a double click, which may hit a button that has just
 * appeared. Unlike `disabled`, `unavailable` keeps the keyboard focus.
 */
export function GuardedButton({ onPress, danger, unavailable = false, ...props }: GuardedButtonProps) {
  return (
    <Button
      size="sm"
      className="custodian-action"
      data-danger={danger || undefined}
      aria-disabled={unavailable}
      onKeyDown={(event) => event.repeat && event.key === 'Enter' && event.preventDefault()}
      onClick={(event) => !unavailable && event.detail <= 1 && onPress()}
      {...props}
    />
  )
}

/** A button that starts a task. It is unavailable while another task runs. */
export function ActionButton({ unavailable, ...props }: GuardedButtonProps) {
  const { task } = useStore(useUi().activity)
  return <GuardedButton unavailable={unavailable || task !== undefined} {...props} />
}

/** Return whether `enabled` has been true for ARMING_DELAY_MS. */
export function useArmed(enabled: boolean): boolean {
  return useDelayed(enabled, ARMING_DELAY_MS)
}
