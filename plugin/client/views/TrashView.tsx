import { useMemo } from 'react'
import { callOperation } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { AsyncContent } from '../components/Notice.tsx'
import { useExpansion } from '../components/RowSummary.tsx'
import { createMatcher, SearchInput, SelectAll, SelectionCount, useSelection } from '../components/selection.tsx'
import { type ListItem, VirtualList } from '../components/VirtualList.tsx'
import { useUi, useViewState } from '../context.ts'
import { formatCount } from '../format.ts'
import { createEmptyTrashQuestion } from '../questions.ts'
import { Resource, usePolling } from '../resource.ts'
import { formatSize } from '../size.ts'
import { AgentRow, BatchRow, type Entry, EntryActions, EntryRow, listDescendants } from './trashRows.tsx'

/** A batch with more entries starts collapsed. */
const MAX_EXPANDED_BATCH_SIZE = 5

const trash = new Resource(() => callOperation('trash', {}))

/** Lists the trash of the whole home. In the panel, `session` is the id of the open conversation. */
export function TrashView({ session }: { session?: string }) {
  return (
    <AsyncContent state={usePolling(trash)} retry={trash.refresh}>
      {({ entries }) => <EntryList entries={entries} session={session} />}
    </AsyncContent>
  )
}

function filterEntries(entries: Entry[], filter: string): Entry[] {
  const matches = createMatcher(filter)
  return entries.filter((entry) => {
    if (matches(entry.session ?? entry.name, [entry.title, entry.conversation_title])) return true
    return [...entry.agents, ...listDescendants(entry)].some(({ id, name, label }) => matches(id, [name, label]))
  })
}

/** Group `entries` by batch, in order of first appearance. An entry without a batch is a group of its own. */
function groupByBatch(entries: Entry[]): Map<string, Entry[]> {
  const groups = new Map<string, Entry[]>()
  for (const entry of entries) {
    const key = entry.batch ?? entry.name
    const group = groups.get(key) ?? []
    group.push(entry)
    groups.set(key, group)
  }
  return groups
}

function EntryList({ entries, session }: { entries: Entry[]; session?: string }) {
  const { t } = useUi()
  const [filter, setFilter] = useViewState('trash.filter', '')
  const [expandedBatches, setExpandedBatches] = useViewState<Record<string, boolean>>('trash.expandedBatches', {})
  const getEntryExpansion = useExpansion()
  const getAgentExpansion = useExpansion()
  const visibleEntries = useMemo(() => filterEntries(entries, filter), [entries, filter])
  const allNames = useMemo(() => entries.map(({ name }) => name), [entries])
  const visibleNames = useMemo(() => visibleEntries.map(({ name }) => name), [visibleEntries])
  const selection = useSelection('trash.selection', allNames, visibleNames)

  function createEntryItems(entry: Entry, depth: number): ListItem[] {
    const expansion = getEntryExpansion(entry.name)
    const props = { entry, session, selection, expansion, depth }
    const items = [{ key: entry.name, render: () => <EntryRow {...props} /> }]
    if (!expansion.open || entry.agents.length < 2) return items
    for (const agent of entry.agents) {
      const key = `${entry.name} ${agent.id}`
      items.push({ key, render: () => <AgentRow entry={entry} agent={agent} expansion={getAgentExpansion(key)} /> })
    }
    return items
  }

  function createBatchItems([batch, batchEntries]: [string, Entry[]]): ListItem[] {
    if (batchEntries.length === 1) return batchEntries.flatMap((entry) => createEntryItems(entry, 0))
    const open = expandedBatches[batch] ?? batchEntries.length <= MAX_EXPANDED_BATCH_SIZE
    const expansion = { open, toggle: () => setExpandedBatches({ ...expandedBatches, [batch]: !open }) }
    const render = () => <BatchRow entries={batchEntries} selection={selection} expansion={expansion} />
    return [
      { key: `batch ${batch}`, render },
      ...(open ? batchEntries.flatMap((entry) => createEntryItems(entry, 1)) : []),
    ]
  }

  if (entries.length === 0) return <VirtualList items={[]} empty={t('empty.trash')} />
  return (
    <>
      <SearchInput label={t('searchTrash')} value={filter} onChange={setFilter} />
      <div className="custodian-row custodian-bulk" role="toolbar" aria-label={t('selection')}>
        <SelectAll selection={selection} />
        <SelectionCount selection={selection} />
        <EntryActions names={selection.selected} />
      </div>
      <VirtualList items={[...groupByBatch(visibleEntries)].flatMap(createBatchItems)} empty={t('empty.filter')} />
    </>
  )
}

export function TrashFooter() {
  const ui = useUi()
  const { t, activity } = ui
  const { data } = usePolling(trash)
  return (
    <footer className="custodian-footer">
      {data && (
        <>
          <div className="custodian-summary">
            <div>
              {t('trashTotal', { items: formatCount(t, 'items', data.entries.length), size: formatSize(data.size) })}
            </div>
            <small title={data.location}>{t('trashLocation', { path: data.location })}</small>
            <small title={data.backups.location}>{t('backupLocation', { path: data.backups.location })}</small>
          </div>
          <ActionButton
            unavailable={data.entries.length === 0}
            onPress={() => activity.openQuestion(createEmptyTrashQuestion(ui))}
          >
            {t('emptyTrash')}
          </ActionButton>
        </>
      )}
    </footer>
  )
}
