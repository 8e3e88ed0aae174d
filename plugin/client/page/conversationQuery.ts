// Filters and sorts the rows of the conversation table.
import type { ResultOf } from '../api.ts'
import { createMatcher } from '../components/selection.tsx'

export type Conversation = ResultOf<'sessions'>['sessions'][number]

export const COLUMNS = ['title', 'project', 'last_activity', 'children', 'size'] as const
export const STATUS_FILTERS = ['all', 'running', 'archived', 'unarchived'] as const
/** 0 disables the filter. */
export const IDLE_DAY_OPTIONS = [0, 7, 30, 90, 365] as const
const DAY_MS = 86_400_000

export interface SortOrder {
  column: (typeof COLUMNS)[number]
  descending: boolean
}

interface Filters {
  search: string
  /** The ids of the conversations that have an agent matching `search`. */
  agentMatchIds: ReadonlySet<string>
  status: (typeof STATUS_FILTERS)[number]
  idleDays: number
}

export const NEWEST_FIRST: SortOrder = { column: 'last_activity', descending: true }

/** Return the order after a click on `column`: text ascending, numbers descending, reversed on a second click. */
export function getNextSortOrder(column: SortOrder['column'], previous: SortOrder): SortOrder {
  if (column === previous.column) return { column, descending: !previous.descending }
  return { column, descending: column !== 'title' && column !== 'project' }
}

/** Return the last component of `path`, which is the workspace's name in the sidebar. */
export function getProjectName(path: string): string {
  return path.split(/[\\/]/).findLast(Boolean) ?? path
}

function hasStatus({ running, archived }: Conversation, status: Filters['status']): boolean {
  return { all: true, running, archived, unarchived: !archived }[status]
}

export function filterAndSort(
  all: Conversation[],
  filters: Filters,
  order: SortOrder,
  language: string,
): Conversation[] {
  const matches = createMatcher(filters.search)
  const cutoffTime = Date.now() - filters.idleDays * DAY_MS
  const matchingRows = all.filter((conversation) => {
    if (!hasStatus(conversation, filters.status)) return false
    if (filters.idleDays > 0 && conversation.last_activity > cutoffTime) return false
    if (filters.agentMatchIds.has(conversation.id)) return true
    return matches(conversation.id, [conversation.title, getProjectName(conversation.project)])
  })

  const { column, descending } = order
  const collator = new Intl.Collator(language, { numeric: true })
  function compare(a: Conversation, b: Conversation): number {
    if (column === 'title') return collator.compare(a.title, b.title)
    if (column === 'project') return collator.compare(getProjectName(a.project), getProjectName(b.project))
    return a[column] - b[column]
  }
  return matchingRows.sort((a, b) => (descending ? compare(b, a) : compare(a, b)))
}
