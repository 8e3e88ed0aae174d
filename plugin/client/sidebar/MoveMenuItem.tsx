// The "Move to…" item in the sidebar menu of a conversation. Overlay displays its dialogs and outcome.
import { MenuItemButton } from '@deepseek-ai/dsh-client-ui-primitives'
import { IconFolderOpenOutlineRegular } from '../compat/icons.ts'
import type { UiServices } from '../context.ts'
import { openMoveDialog } from '../move/MoveDialog.tsx'
import { useStore } from '../store.ts'

export function MoveMenuItem({ t, activity, sessionId, displayTitle, useMenuOpenState }: Host.MenuProps & UiServices) {
  const [, setMenuOpen] = useMenuOpenState()
  const { task } = useStore(activity)

  function handleSelect() {
    setMenuOpen(false)
    openMoveDialog({ t, activity }, { conversations: [{ id: sessionId, title: displayTitle }] })
  }

  return (
    <MenuItemButton
      disabled={task !== undefined}
      icon={<IconFolderOpenOutlineRegular size={14} />}
      onSelect={handleSelect}
    >
      {t('move')}
    </MenuItemButton>
  )
}
