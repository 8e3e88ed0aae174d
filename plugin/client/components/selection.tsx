// Filtering and selecting the rows of a list.
import { Checkbox, Input } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useMemo } from 'react'
import { IconSearchOutlineRegular } from '../compat/icons.ts'
import { useUi, useViewState } from '../context.ts'
import { formatNumber } from '../format.ts'

/** Rows do not display their id, so a shorter prefix would produce matches that look arbitrary. */
const MIN_ID_PREFIX_LENGTH = 8

/** Return a predicate that tests whether a row with `id` and `texts` matches `filter`. */
export function createMatcher(filter: string): (id: string, texts: (string | null)[]) => boolean {
  const query = filter.trim().toLowerCase()
  const idQuery = query.replace(/^session-/, '')
  return (id, texts) => {
    if (query === '' || texts.some((text) => text?.toLowerCase().includes(query))) return true
    return idQuery.length >= MIN_ID_PREFIX_LENGTH && id.replace(/^session-/, '').startsWith(idQuery)
  }
}

export function SearchInput({
  label,
  value,
  onChange,
  onSubmit,
}: {
  label: string
  value: string
  onChange(text: string): void
  /** Called on Enter, unless that only ends the composition of an input method. */
  onSubmit?(): void
}) {
  return (
    <Input
      className="custodian-filter"
      icon={<IconSearchOutlineRegular size={14} />}
      aria-label={label}
      placeholder={label}
      value={value}
      // A browser may store what is typed, or send it to a spelling service, and it can be a secret.
      autoComplete="off"
      spellCheck={false}
      onChange={(event) => onChange(event.target.value)}
      onKeyDown={(event) => event.key === 'Enter' && !event.nativeEvent.isComposing && onSubmit?.()}
    />
  )
}

export interface Selection {
  /** The ids that are checked and not hidden by the filter. Actions apply only to these. */
  selected: string[]
  hiddenCount: number
  visibleIds: string[]
  has(id: string): boolean
  setSelected(ids: string[], checked: boolean): void
}

/** Track the checked rows among `allIds`. `stateKey` is the key for `useViewState`. */
export function useSelection(stateKey: string, allIds: string[], visibleIds: string[]): Selection {
  const [checkedIds, setCheckedIds] = useViewState<ReadonlySet<string>>(stateKey, new Set())

  // Deselect rows that no longer exist, so that Undo does not restore them selected.
  useEffect(() => {
    setCheckedIds((previous) => (previous.size > 0 ? new Set(allIds.filter((id) => previous.has(id))) : previous))
  }, [allIds, setCheckedIds])

  function setSelected(ids: string[], checked: boolean) {
    setCheckedIds((previous) => {
      const next = new Set(previous)
      for (const id of ids) {
        if (checked) next.add(id)
        else next.delete(id)
      }
      return next
    })
  }

  const selected = useMemo(() => visibleIds.filter((id) => checkedIds.has(id)), [visibleIds, checkedIds])
  return {
    selected,
    hiddenCount: checkedIds.size - selected.length,
    visibleIds,
    has: (id) => checkedIds.has(id),
    setSelected,
  }
}

export function SelectAll({ selection: { selected, visibleIds, setSelected } }: { selection: Selection }) {
  const { t } = useUi()
  return (
    <Checkbox
      label={t('selectAll')}
      checked={visibleIds.length > 0 && selected.length === visibleIds.length}
      disabled={visibleIds.length === 0}
      onChange={(checked) => setSelected(visibleIds, checked)}
    />
  )
}

/** The checkbox of a row that stands for `ids`. */
export function SelectRows({ selection, ids, name }: { selection: Selection; ids: string[]; name: string }) {
  const { t } = useUi()
  return (
    <Checkbox
      className="custodian-select"
      label={t('select', { name })}
      checked={ids.every(selection.has)}
      onChange={(checked) => selection.setSelected(ids, checked)}
    />
  )
}

/** Displays the number of selected rows, or `fallback` if there are none. */
export function SelectionCount({ selection, fallback }: { selection: Selection; fallback?: string }) {
  const { t } = useUi()
  const parts = []
  if (selection.selected.length > 0) parts.push(t('selected', { n: formatNumber(t, selection.selected.length) }))
  if (selection.hiddenCount > 0) parts.push(t('selectedHidden', { n: formatNumber(t, selection.hiddenCount) }))
  return <span className="custodian-count">{parts.join(' · ') || fallback}</span>
}
