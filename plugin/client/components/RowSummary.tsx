import { useState } from 'react'
import { IconChevronDownOutlineRegular, IconChevronRightOutlineRegular } from '../compat/icons.ts'
import { useUi } from '../context.ts'
import { GuardedButton } from './buttons.tsx'

interface RowSummaryProps {
  title: string
  subtitle?: string | false
  facts: (string | false | null)[]
  note?: string | null
  tooltip?: string
  /** The pointer equivalent of the row's ExpandButton. */
  onClick?(): void
}

/** The title and the secondary text of a row. */
export function RowSummary({ title, subtitle, facts, note, tooltip, onClick }: RowSummaryProps) {
  const line = facts.filter(Boolean).join(' · ')
  const fullText = [title, subtitle, line, note, tooltip].filter(Boolean).join('\n')
  return (
    // biome-ignore lint/a11y: ExpandButton is the keyboard equivalent
    <div className="custodian-summary" title={fullText} data-expandable={onClick && true} onClick={onClick}>
      <div>
        <bdi className="custodian-name">{title}</bdi>
        {subtitle && <bdi>{subtitle}</bdi>}
      </div>
      <small>{line}</small>
      {note && <small className="custodian-note">{note}</small>}
    </div>
  )
}

export interface Expansion {
  open: boolean
  toggle(): void
}

/** Track the one expanded row of a list. The list owns this state because off-screen rows are unmounted. */
export function useExpansion(): (key: string) => Expansion {
  const [expandedKey, setExpandedKey] = useState<string>()
  return (key) => ({ open: key === expandedKey, toggle: () => setExpandedKey(key === expandedKey ? undefined : key) })
}

export function ExpandButton({ expansion }: { expansion: Expansion }) {
  const { t } = useUi()
  const Chevron = expansion.open ? IconChevronDownOutlineRegular : IconChevronRightOutlineRegular
  return (
    <GuardedButton
      data-icon
      aria-label={t('details')}
      title={t('details')}
      aria-expanded={expansion.open}
      onPress={expansion.toggle}
    >
      <Chevron size={14} />
    </GuardedButton>
  )
}
