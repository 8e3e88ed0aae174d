import { Menu } from '@deepseek-ai/dsh-client-ui-primitives'
import { useState } from 'react'
import { IconChevronDownOutlineRegular } from '../compat/icons.ts'
import { GuardedButton } from './buttons.tsx'

interface Props<Value> {
  /** The tooltip of the button. */
  label: string
  value?: Value
  /** The text of the button for a menu of actions, which has no `value`. */
  text?: string
  unavailable?: boolean
  options: readonly Value[]
  getOptionLabel(value: Value): string
  onChange(value: NoInfer<Value>): void
}

/** A button that displays `value` and opens a menu of `options`. */
export function Dropdown<Value extends string | number>({
  label,
  value,
  text,
  unavailable,
  options,
  getOptionLabel,
  onChange,
}: Props<Value>) {
  const [open, setOpen] = useState(false)
  const button = (
    <GuardedButton
      variant="outline"
      title={label}
      unavailable={unavailable}
      aria-haspopup="menu"
      aria-expanded={open}
      onPress={() => setOpen(!open)}
    >
      {value === undefined ? text : getOptionLabel(value)}
      {value !== undefined && <IconChevronDownOutlineRegular size={12} />}
    </GuardedButton>
  )

  function handleSelect(id: string) {
    setOpen(false)
    const selected = options.find((option) => String(option) === id)
    if (selected !== undefined) onChange(selected)
  }

  return (
    <Menu
      portal
      autoFocus
      open={open}
      anchor={button}
      items={options.map((option) => ({ id: String(option), label: getOptionLabel(option) }))}
      selectedId={String(value)}
      onSelect={handleSelect}
      onClose={() => setOpen(false)}
    />
  )
}
