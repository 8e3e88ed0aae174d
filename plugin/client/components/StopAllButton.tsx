import { useUi } from '../context.ts'
import { createStopAllQuestion } from '../questions.ts'
import { ActionButton } from './buttons.tsx'

/** Stops everything in `session` or, if omitted, in all conversations. Only the plan knows whether anything runs. */
export function StopAllButton({ session }: { session?: string }) {
  const ui = useUi()
  return (
    <ActionButton variant="outline" onPress={() => ui.activity.openQuestion(createStopAllQuestion(ui, session))}>
      {ui.t('stopAll')}
    </ActionButton>
  )
}
