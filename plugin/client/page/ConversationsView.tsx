import { Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import { type ReactNode, useEffect, useMemo } from 'react'
import { callOperation } from '../api.ts'
import { IconChevronDownOutlineRegular } from '../compat/icons.ts'
import { ActionButton } from '../components/buttons.tsx'
import { Details } from '../components/Details.tsx'
import { Dropdown } from '../components/Dropdown.tsx'
import { AsyncContent, Notice } from '../components/Notice.tsx'
import { ExpandButton, type Expansion, useExpansion } from '../components/RowSummary.tsx'
import {
  SearchInput,
  SelectAll,
  type Selection,
  SelectionCount,
  SelectRows,
  useSelection,
} from '../components/selection.tsx'
import { VirtualList } from '../components/VirtualList.tsx'
import { useUi, useViewState } from '../context.ts'
import { formatCount, formatNumber, formatRelativeTime, getMessages } from '../format.ts'
import { MoveButton } from '../move/MoveButton.tsx'
import { createDeleteQuestion, createPruneQuestion } from '../questions.ts'
import { Resource, usePolling } from '../resource.ts'
import { formatSize } from '../size.ts'
import { useStore } from '../store.ts'
import { useAgentSearch } from './agentSearch.ts'
import { ContentSearchView } from './ContentSearchView.tsx'
import { getContentSearch } from './contentSearch.ts'
import {
  COLUMNS,
  type Conversation,
  filterAndSort,
  getNextSortOrder,
  getProjectName,
  IDLE_DAY_OPTIONS,
  NEWEST_FIRST,
  type SortOrder,
  STATUS_FILTERS,
} from './conversationQuery.ts'
import { useHomeFindings } from './knownFindings.ts'
import { ConversationFindings, RepairMark } from './repairs.tsx'

/** Polling only updates sizes and times: a change in the host's session list triggers an immediate reload. */
const SESSIONS_INTERVAL_MS = 15_000
const ROW_HEIGHT = 40
const SEARCH_MODES = ['titles', 'content'] as const
const PRUNE_IDLE_DAY_OPTIONS = [0, 1, 7, 30, 90] as const

const conversations = new Resource(() => callOperation('sessions', {}))

export function ConversationsView({ useSessions }: Pick<Host.SlotProps, 'useSessions'>) {
  useHomeFindings()
  const { t, activity } = useUi()
  const [mode, setMode] = useViewState<(typeof SEARCH_MODES)[number]>('conversations.searchMode', 'titles')
  const modeSwitch = (
    <Dropdown
      label={t('searchMode')}
      value={mode}
      options={SEARCH_MODES}
      getOptionLabel={(option) => t(`searchMode.${option}`)}
      onChange={setMode}
    />
  )
  if (mode === 'content') return <ContentSearchView search={getContentSearch(activity)} modeSwitch={modeSwitch} />
  return <ConversationList useSessions={useSessions} modeSwitch={modeSwitch} />
}

function ConversationList({
  useSessions,
  modeSwitch,
}: Pick<Host.SlotProps, 'useSessions'> & { modeSwitch: ReactNode }) {
  const hostSessionCount = useSessions((all) => all.ids.length)
  // biome-ignore lint/correctness/useExhaustiveDependencies: a change of `hostSessionCount` triggers the reload
  useEffect(() => {
    // Debounced, because a bulk change emits one event for each conversation.
    const timer = setTimeout(conversations.load, 300)
    return () => clearTimeout(timer)
  }, [hostSessionCount])
  return (
    <AsyncContent state={usePolling(conversations, SESSIONS_INTERVAL_MS)} retry={conversations.refresh}>
      {({ sessions, problems }) => (
        <>
          {problems.length > 0 && <Notice state="warning" text={getMessages(problems).join('\n')} />}
          <ConversationTable all={sessions} modeSwitch={modeSwitch} />
        </>
      )}
    </AsyncContent>
  )
}

function ConversationTable({ all, modeSwitch }: { all: Conversation[]; modeSwitch: ReactNode }) {
  const ui = useUi()
  const { t, activity } = ui
  const [search, setSearch] = useViewState('conversations.search', '')
  const [status, setStatus] = useViewState<(typeof STATUS_FILTERS)[number]>('conversations.status', 'all')
  const [idleDays, setIdleDays] = useViewState<(typeof IDLE_DAY_OPTIONS)[number]>('conversations.idleDays', 0)
  const [order, setOrder] = useViewState('conversations.order', NEWEST_FIRST)
  const isBusy = useStore(activity).task !== undefined
  const getExpansion = useExpansion()
  const language = t('language')
  const agentMatchIds = useAgentSearch(search)
  const rows = useMemo(
    () => filterAndSort(all, { search, agentMatchIds, status, idleDays }, order, language),
    [all, search, agentMatchIds, status, idleDays, order, language],
  )
  const allIds = useMemo(() => all.map(({ id }) => id), [all])
  const visibleIds = useMemo(() => rows.map(({ id }) => id), [rows])
  const selection = useSelection('conversations.selection', allIds, visibleIds)
  const size = rows.reduce((sum, row) => sum + row.size, 0)

  const selectedRows = rows.filter(({ id }) => selection.has(id))
  const deleteSelected = () => activity.openQuestion(createDeleteQuestion(ui, selectedRows))

  const items = rows.map((row) => ({
    key: row.id,
    render: () => <ConversationRow conversation={row} selection={selection} expansion={getExpansion(row.id)} />,
  }))
  return (
    <>
      <div className="custodian-filters">
        {modeSwitch}
        <SearchInput label={t('search')} value={search} onChange={setSearch} />
        <Dropdown
          label={t('kind')}
          value={status}
          options={STATUS_FILTERS}
          getOptionLabel={(option) => t(`kind.${option}`)}
          onChange={setStatus}
        />
        <Dropdown
          label={t('column.last_activity')}
          value={idleDays}
          options={IDLE_DAY_OPTIONS}
          getOptionLabel={(n) => (n > 0 ? formatCount(t, 'idleDays', n) : t('anyAge'))}
          onChange={setIdleDays}
        />
      </div>
      <div className="custodian-row custodian-bulk" role="toolbar" aria-label={t('selection')}>
        <SelectAll selection={selection} />
        <SelectionCount
          selection={selection}
          fallback={`${formatCount(t, 'conversations', rows.length)} · ${formatSize(size)}`}
        />
        <Dropdown
          label={t('prune.hint')}
          text={t('prune')}
          unavailable={selection.selected.length === 0 || isBusy}
          options={PRUNE_IDLE_DAY_OPTIONS}
          getOptionLabel={(n) => (n > 0 ? formatCount(t, 'pruneIdleDays', n) : t('pruneAnyAge'))}
          onChange={(n) => activity.openQuestion(createPruneQuestion(ui, selection.selected, n))}
        />
        <MoveButton subject={{ conversations: selectedRows }} />
        <ActionButton variant="outline" unavailable={selection.selected.length === 0} onPress={deleteSelected}>
          {t('delete')}
        </ActionButton>
      </div>
      <ColumnHeaders order={order} onChange={setOrder} />
      <VirtualList
        key={`${search} ${status} ${idleDays} ${order.column} ${order.descending}`}
        items={items}
        rowHeight={ROW_HEIGHT}
        empty={t(all.length > 0 ? 'empty.filter' : 'empty.conversations')}
      />
    </>
  )
}

function ColumnHeaders({ order, onChange }: { order: SortOrder; onChange(order: SortOrder): void }) {
  const { t } = useUi()
  return (
    <div className="custodian-headings">
      <div className="custodian-columns">
        {COLUMNS.map((column) => (
          <button
            type="button"
            key={column}
            data-column={column}
            data-descending={order.descending}
            aria-pressed={order.column === column}
            title={t('sortBy', { column: t(`column.${column}`) })}
            onClick={() => onChange(getNextSortOrder(column, order))}
          >
            {t(`column.${column}`)}
            {order.column === column && <IconChevronDownOutlineRegular size={12} />}
          </button>
        ))}
      </div>
    </div>
  )
}

function ConversationRow({
  conversation,
  selection,
  expansion,
}: {
  conversation: Conversation
  selection: Selection
  expansion: Expansion
}) {
  const { t } = useUi()
  const { id, project, last_activity, children, size, problem } = conversation
  const title = conversation.title || t('untitled')
  return (
    <fieldset className="custodian-row custodian-conversation" aria-label={title}>
      <SelectRows selection={selection} ids={[id]} name={title} />
      {/* biome-ignore lint/a11y: ExpandButton is the keyboard equivalent */}
      <div className="custodian-columns" onClick={expansion.toggle}>
        <div data-column="title">
          <bdi title={title}>{title}</bdi>
          {conversation.running && <Tag tone="info">{t('state.running')}</Tag>}
          {conversation.pinned && <Tag>{t('pinned')}</Tag>}
          {conversation.archived && <Tag>{t('archived')}</Tag>}
          {problem && <Tag tone="warning">{t('unreadable')}</Tag>}
          <RepairMark conversationId={id} />
        </div>
        <bdi data-column="project" title={project}>
          {getProjectName(project)}
        </bdi>
        <span data-column="last_activity" title={new Date(last_activity).toLocaleString(t('language'))}>
          {formatRelativeTime(t, last_activity)}
        </span>
        <span data-column="children" title={formatCount(t, 'agents', children)}>
          {formatNumber(t, children)}
        </span>
        <span data-column="size">{formatSize(size)}</span>
      </div>
      <ExpandButton expansion={expansion} />
      {expansion.open && <ConversationFindings conversationId={id} />}
      {expansion.open && <Details session={id} />}
    </fieldset>
  )
}
