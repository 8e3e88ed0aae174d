// The "Delete…" item in the sidebar menu of a conversation. Overlay displays its question and outcome.
import { MenuItemButton } from '@deepseek-ai/dsh-client-ui-primitives'
import { IconTrashOutlineRegular } from '../compat/icons.ts'
import type { UiServices } from '../context.ts'
import { createDeleteQuestion } from '../questions.ts'
import { useStore } from '../store.ts'

export function DeleteMenuItem({
  t,
  activity,
  sessionId,
  displayTitle,
  useMenuOpenState,
}: Host.MenuProps & UiServices) {
  const [, setMenuOpen] = useMenuOpenState()
  const { task } = useStore(activity)

  function handleSelect() {
    setMenuOpen(false)
    activity.openQuestion(createDeleteQuestion({ t, activity }, [{ id: sessionId, title: displayTitle }]))
  }

  return (
    <MenuItemButton
      danger
      separatorBefore
      disabled={task !== undefined}
      icon={<IconTrashOutlineRegular size={14} />}
      onSelect={handleSelect}
    >
      {t('delete')}
    </MenuItemButton>
  )
}
