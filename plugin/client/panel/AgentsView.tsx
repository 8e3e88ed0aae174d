import type { DotState } from '@deepseek-ai/dsh-client-ui-primitives'
import { type CSSProperties, useMemo } from 'react'
import type { Agent, ListResult } from '../../generated/operations.ts'
import { callOperation } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { Details } from '../components/Details.tsx'
import { Dot } from '../components/Notice.tsx'
import { ExpandButton, type Expansion, RowSummary, useExpansion } from '../components/RowSummary.tsx'
import { StopAllButton } from '../components/StopAllButton.tsx'
import {
  createMatcher,
  SearchInput,
  SelectAll,
  type Selection,
  SelectionCount,
  SelectRows,
  useSelection,
} from '../components/selection.tsx'
import { createSection, VirtualList } from '../components/VirtualList.tsx'
import { useUi, useViewState } from '../context.ts'
import { formatCount, formatRelativeTime, getAgentName } from '../format.ts'
import { createRemoveQuestion } from '../questions.ts'
import { formatSize } from '../size.ts'

interface TreeRow {
  agent: Agent
  parent?: Agent
}

const DOT_STATES: Record<Agent['state'], DotState> = {
  running: 'ongoing',
  waiting: 'done',
  inactive: 'idle',
  external: 'idle',
  'no-files': 'warning',
  unreadable: 'warning',
}

/** Return the rows that match `filter` in depth-first order, grouped under teammates and subagents. */
function flattenTree({ teammates, subagents }: ListResult, filter: string) {
  const children = new Map<string, Agent[]>()
  for (const agent of [...teammates, ...subagents]) children.set(agent.id, [])
  const roots: Agent[] = []
  for (const agent of subagents) (children.get(agent.parent) ?? roots).push(agent)

  const matches = createMatcher(filter)
  function collectRows(agents: Agent[], parent?: Agent, found: TreeRow[] = []): TreeRow[] {
    for (const agent of agents) {
      if (matches(agent.id, [agent.name, agent.label])) found.push({ agent, parent })
      collectRows(children.get(agent.id) ?? [], agent, found)
    }
    return found
  }
  if (filter.trim() === '') return { teammates: collectRows(teammates), subagents: collectRows(roots) }
  // A match is displayed without its ancestors, so it is grouped by its own kind.
  const rows = collectRows([...teammates, ...roots])
  return {
    teammates: rows.filter(({ agent }) => agent.teammate),
    subagents: rows.filter(({ agent }) => !agent.teammate),
  }
}

export function AgentsView({ session, listing }: { session: string; listing: ListResult }) {
  const { t, activity } = useUi()
  const [filter, setFilter] = useViewState('agents.filter', '')
  const getExpansion = useExpansion()
  const groups = useMemo(() => flattenTree(listing, filter), [listing, filter])
  const allIds = useMemo(() => [...listing.teammates, ...listing.subagents].map(({ id }) => id), [listing])
  const visibleIds = useMemo(() => [...groups.teammates, ...groups.subagents].map(({ agent }) => agent.id), [groups])
  const selection = useSelection('agents.selection', allIds, visibleIds)

  const selectFinished = () =>
    activity.runTask('busy.finished', async () => {
      const finished = new Set((await callOperation('finished', { session })).ids)
      const found = visibleIds.filter((id) => finished.has(id))
      selection.setSelected(visibleIds, false)
      selection.setSelected(found, true)
      return { text: found.length > 0 ? formatCount(t, 'finishedSelected', found.length) : t('done.noneFinished') }
    })

  const items = (['teammates', 'subagents'] as const).flatMap((group) =>
    createSection(
      t(`heading.${group}`),
      filter.trim() ? groups[group].length : groups[group].filter(({ parent }) => !parent).length,
      groups[group].map((branch) => ({
        key: branch.agent.id,
        render: () => (
          <AgentRow {...branch} session={session} selection={selection} expansion={getExpansion(branch.agent.id)} />
        ),
      })),
    ),
  )

  return (
    <>
      <SearchInput label={t('filter')} value={filter} onChange={setFilter} />
      <div className="custodian-row custodian-bulk" role="toolbar" aria-label={t('selection')}>
        <SelectAll selection={selection} />
        <ActionButton variant="outline" unavailable={visibleIds.length === 0} onPress={selectFinished}>
          {t('selectFinished')}
        </ActionButton>
        <SelectionCount selection={selection} />
        {selection.selected.length > 0 ? (
          <AgentActions session={session} targets={selection.selected} />
        ) : (
          <StopAllButton session={session} />
        )}
      </div>
      <VirtualList items={items} empty={t(filter.trim() ? 'empty.filter' : 'empty.agents')} />
    </>
  )
}

interface ActionsProps {
  session: string
  targets: string[]
  nothingToStop?: boolean
}

function AgentActions({ session, targets, nothingToStop }: ActionsProps) {
  const ui = useUi()
  const { t, activity } = ui
  return (
    <>
      <ActionButton
        unavailable={nothingToStop}
        onPress={() => activity.applyChange({ name: 'stop', request: { session, targets } })}
      >
        {t('stop')}
      </ActionButton>
      <ActionButton onPress={() => activity.openQuestion(createRemoveQuestion(ui, session, targets))}>
        {t('remove')}
      </ActionButton>
    </>
  )
}

interface RowProps extends TreeRow {
  session: string
  selection: Selection
  expansion: Expansion
}

function AgentRow({ agent, parent, session, selection, expansion }: RowProps) {
  const { t } = useUi()
  const name = getAgentName(agent)
  return (
    <fieldset className="custodian-row" aria-label={name} style={{ '--depth': agent.depth - 1 } as CSSProperties}>
      <SelectRows selection={selection} ids={[agent.id]} name={name} />
      <Dot state={agent.phase === 'failed' ? 'error' : DOT_STATES[agent.state]} />
      <RowSummary
        title={name}
        subtitle={agent.label !== name && agent.label}
        facts={[
          t(`state.${agent.state}`),
          (agent.phase === 'provisioning' || agent.phase === 'failed') && t(`phase.${agent.phase}`),
          formatSize(agent.size),
          agent.last_activity !== null && formatRelativeTime(t, agent.last_activity),
          parent !== undefined && t('under', { depth: agent.depth, parent: getAgentName(parent) }),
        ]}
        tooltip={agent.problem ?? undefined}
        onClick={expansion.toggle}
      />
      <AgentActions session={session} targets={[agent.id]} nothingToStop={!agent.resident} />
      <ExpandButton expansion={expansion} />
      {expansion.open && <Details session={session} target={agent.id} />}
    </fieldset>
  )
}
