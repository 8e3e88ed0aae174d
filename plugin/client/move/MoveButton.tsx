import { ActionButton } from '../components/buttons.tsx'
import { useUi } from '../context.ts'
import { type MoveSubject, openMoveDialog } from './MoveDialog.tsx'

export function MoveButton({ subject }: { subject: MoveSubject }) {
  const ui = useUi()
  const isProject = 'source' in subject
  return (
    <ActionButton
      variant="outline"
      unavailable={!isProject && subject.conversations.length === 0}
      onPress={() => openMoveDialog(ui, subject)}
    >
      {ui.t(isProject ? 'moveProject' : 'move')}
    </ActionButton>
  )
}
