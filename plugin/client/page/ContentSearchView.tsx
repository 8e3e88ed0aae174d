// The second mode of the search field: where a text occurs, and the ways to remove it.
import { Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import type { ReactNode } from 'react'
import type { SearchMatch } from '../../generated/operations.ts'
import type { ResultOf } from '../api.ts'
import { TaskProgress } from '../components/ActivityBar.tsx'
import { ActionButton, GuardedButton } from '../components/buttons.tsx'
import { Notice } from '../components/Notice.tsx'
import { SearchInput } from '../components/selection.tsx'
import { VirtualList } from '../components/VirtualList.tsx'
import { useUi, useViewState } from '../context.ts'
import { formatCount, formatError } from '../format.ts'
import { createDeleteQuestion, createRedactQuestion } from '../questions.ts'
import { useStore } from '../store.ts'
import type { ContentSearch } from './contentSearch.ts'

const ROW_HEIGHT = 40

/** `modeSwitch` is the control that changes the mode of the search field. */
export function ContentSearchView({ search, modeSwitch }: { search: ContentSearch; modeSwitch: ReactNode }) {
  const { t } = useUi()
  const [input, setInput] = useViewState('conversations.contentSearch', '')
  const { text, searching, job, result, error } = useStore(search)
  const isEmpty = input.trim() === ''
  const submit = () => isEmpty || void search.start(input)

  return (
    <>
      <div className="custodian-filters">
        {modeSwitch}
        <SearchInput label={t('searchContent')} value={input} onChange={setInput} onSubmit={submit} />
        <GuardedButton variant="outline" unavailable={isEmpty} onPress={submit}>
          {t('searchContent.start')}
        </GuardedButton>
      </div>
      {searching && <TaskProgress task={{ label: 'busy.search', job }} />}
      {error !== undefined && <Notice state="error" role="alert" text={formatError(t, error)} />}
      {result && <SearchResults text={text} result={result} />}
      {!searching && !result && <p className="custodian-placeholder">{t('searchContent.hint')}</p>}
    </>
  )
}

function SearchResults({ text, result }: { text: string; result: ResultOf<'search'> }) {
  const ui = useUi()
  const { t, activity } = ui
  const { matches, notes, summary } = result
  const items = matches.map((match, index) => ({ key: String(index), render: () => <MatchRow match={match} /> }))
  return (
    <>
      {notes.length > 0 && <Notice state="warning" text={notes.join('\n')} />}
      <Notice state={matches.length > 0 ? 'warning' : 'done'} text={summary}>
        {matches.length > 0 && (
          <ActionButton variant="outline" onPress={() => activity.openQuestion(createRedactQuestion(ui, text))}>
            {t('redact')}
          </ActionButton>
        )}
      </Notice>
      {matches.length > 0 && <VirtualList items={items} label={t('searchContent.matches')} rowHeight={ROW_HEIGHT} />}
    </>
  )
}

function MatchRow({ match }: { match: SearchMatch }) {
  const ui = useUi()
  const { t, activity } = ui
  const { conversation, title, area, owner, location, count, path } = match
  return (
    <fieldset className="custodian-row custodian-match" aria-label={owner}>
      <bdi title={`${owner}\n${path}`}>{owner}</bdi>
      <Tag>{location}</Tag>
      <span>{formatCount(t, 'copies', count)}</span>
      {conversation !== null && area === 'log' && (
        <ActionButton onPress={() => activity.openQuestion(createDeleteQuestion(ui, [{ id: conversation, title }]))}>
          {t('deleteConversation')}
        </ActionButton>
      )}
    </fieldset>
  )
}
