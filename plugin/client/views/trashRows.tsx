// The rows of the Trash view: a batch, an entry, and one agent of an entry.
import type { CSSProperties } from 'react'
import type { ResultOf } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { Details } from '../components/Details.tsx'
import { ExpandButton, type Expansion, RowSummary } from '../components/RowSummary.tsx'
import { type Selection, SelectRows } from '../components/selection.tsx'
import { useUi } from '../context.ts'
import { formatCount, formatNameList, formatRelativeTime, getAgentName, type Translate } from '../format.ts'
import { createEmptyTrashQuestion } from '../questions.ts'
import { formatSize } from '../size.ts'

export type Entry = ResultOf<'trash'>['entries'][number]
type TrashedAgent = Entry['agents'][number]

export function listDescendants(entry: Entry): Entry['descendants'] {
  return [...entry.descendants, ...entry.agents.flatMap((agent) => agent.descendants)]
}

/** The Restore and Delete buttons for the entries in `names`. */
export function EntryActions({ names }: { names: string[] }) {
  const ui = useUi()
  const { t, activity } = ui
  const unavailable = names.length === 0
  return (
    <>
      <ActionButton
        unavailable={unavailable}
        onPress={() => activity.applyChange({ name: 'restore', request: { entries: names } })}
      >
        {t('restore')}
      </ActionButton>
      <ActionButton
        unavailable={unavailable}
        onPress={() => activity.openQuestion(createEmptyTrashQuestion(ui, names))}
      >
        {t('delete')}
      </ActionButton>
    </>
  )
}

function formatBatchTitle(t: Translate, entries: Entry[]): string {
  const conversationCount = entries.filter(({ kind }) => kind === 'conversation').length
  const agentEntries = entries.filter(({ kind }) => kind === 'trash' || kind === 'keep-files')
  const agentCount = agentEntries.flatMap(({ agents }) => agents).length
  const otherCount = entries.length - conversationCount - agentEntries.length
  const counts = [
    conversationCount > 0 && formatCount(t, 'conversations', conversationCount),
    agentCount > 0 && formatCount(t, 'agents', agentCount),
    otherCount > 0 && formatCount(t, 'items', otherCount),
  ]
  return t('trash.batch', { contents: counts.filter(Boolean).join(t('comma')) })
}

/** The heading of `entries`, which one run moved to the trash. Like a selection, it omits those that are filtered out. */
export function BatchRow({
  entries,
  selection,
  expansion,
}: {
  entries: Entry[]
  selection: Selection
  expansion: Expansion
}) {
  const { t } = useUi()
  const title = formatBatchTitle(t, entries)
  const names = entries.map(({ name }) => name)
  const titles = entries.map((entry) => entry.title)
  return (
    <fieldset className="custodian-row custodian-batch" aria-label={title}>
      <SelectRows selection={selection} ids={names} name={title} />
      <RowSummary
        title={title}
        facts={[
          formatRelativeTime(
            t,
            entries.reduce((latest, { created }) => Math.max(latest, created), 0),
          ),
          formatSize(entries.reduce((total, { size }) => total + size, 0)),
          formatNameList(t, titles),
        ]}
        onClick={expansion.toggle}
      />
      <EntryActions names={names} />
      <ExpandButton expansion={expansion} />
    </fieldset>
  )
}

/** Return whether a row displays its `kind`. The title identifies the other kinds. */
function hasKindLabel(kind: Entry['kind']) {
  return kind === 'conversation' || kind === 'keep-files' || kind === 'legacy'
}

interface EntryRowProps {
  entry: Entry
  session?: string
  selection: Selection
  expansion: Expansion
  /** 1 under a BatchRow, otherwise 0. */
  depth: number
}

export function EntryRow({ entry, session, selection, expansion, depth }: EntryRowProps) {
  const { t } = useUi()
  const descendants = listDescendants(entry).map(getAgentName)
  const isFromOtherConversation = entry.kind !== 'conversation' && entry.session !== null && entry.session !== session
  const isExpandable = entry.session !== null && (entry.kind === 'conversation' || entry.agents.length > 0)
  return (
    <fieldset className="custodian-row" aria-label={entry.title} style={{ '--depth': depth } as CSSProperties}>
      <SelectRows selection={selection} ids={[entry.name]} name={entry.title} />
      <RowSummary
        title={entry.title}
        facts={[
          hasKindLabel(entry.kind) && t(`kind.${entry.kind}`),
          isFromOtherConversation && t('trash.from', { title: entry.conversation_title || t('untitled') }),
          descendants.length > 0 && t('trash.with', { names: formatNameList(t, descendants) }),
          formatRelativeTime(t, entry.created),
          formatSize(entry.size),
        ]}
        onClick={isExpandable ? expansion.toggle : undefined}
      />
      <EntryActions names={[entry.name]} />
      {isExpandable ? <ExpandButton expansion={expansion} /> : <span className="custodian-expand-spacer" />}
      {expansion.open && entry.session !== null && entry.agents.length < 2 && (
        <Details session={entry.session} target={entry.agents[0]?.id} />
      )}
    </fieldset>
  )
}

export function AgentRow({ entry, agent, expansion }: { entry: Entry; agent: TrashedAgent; expansion: Expansion }) {
  const { t, activity } = useUi()
  const descendants = agent.descendants.map(getAgentName)
  const restore = () => activity.applyChange({ name: 'restore', request: { entry: entry.name, targets: [agent.id] } })
  return (
    <fieldset className="custodian-row custodian-member" aria-label={getAgentName(agent)}>
      <RowSummary
        title={getAgentName(agent)}
        facts={[descendants.length > 0 && t('trash.with', { names: formatNameList(t, descendants) })]}
        onClick={expansion.toggle}
      />
      <ActionButton onPress={restore}>{t('restore')}</ActionButton>
      <ExpandButton expansion={expansion} />
      {expansion.open && entry.session !== null && <Details session={entry.session} target={agent.id} />}
    </fieldset>
  )
}
