// The outcome of a change: the worker's report of it, or what can be inferred if no report arrived.
import type { GuiReport } from '../generated/operations.ts'
import { callOperation, type RequestOf, type ResultOf } from './api.ts'
import type { MessageKey, Translate } from './format.ts'

const CHANGE_NAMES = [
  'stop',
  'stop-all',
  'remove',
  'restore',
  'empty-trash',
  'delete',
  'move',
  'prune',
  'clean',
  'redact',
  'retention-run',
  'mend',
  'upgrade',
  'close',
] as const
type ChangeName = (typeof CHANGE_NAMES)[number]

/** A mutating request. It is plain data, so that it can be rebuilt from a job after a reload. */
export type Change = { [N in ChangeName]: { name: N; request: RequestOf<N> } }[ChangeName]

export interface Outcome {
  text: string
  failed?: boolean
  undo?: Change
  /** A move or the undo of a repair may have changed the findings, and does not report them. */
  hasOutdatedFindings?: boolean
  /** The number of logs that were upgraded to the current format. */
  upgraded?: number
  /** The findings that remain after a repair. */
  report?: ResultOf<'doctor'>
}

/** The response to any change. */
export interface ChangeResult {
  report: GuiReport
}

export function isChange(name: string): boolean {
  return CHANGE_NAMES.some((changeName) => changeName === name)
}

export function getProgressLabel(change: Change): MessageKey {
  return `busy.${change.name}`
}

export function createOutcome({ name }: Change, result: ChangeResult): Outcome {
  const { lines, failed, undo } = result.report
  const outcome: Outcome = { text: lines.join('\n'), failed, undo: createRestoreChange(undo) }
  if (name === 'restore') {
    const { undone_repairs, undone_moves } = result as ChangeResult & ResultOf<'restore'>
    outcome.hasOutdatedFindings = undone_repairs.length + undone_moves.length > 0
  }
  if (name === 'move') outcome.hasOutdatedFindings = true
  if (name === 'upgrade') outcome.upgraded = (result as ChangeResult & ResultOf<'upgrade'>).upgraded.length
  if (name === 'mend') outcome.report = result as ChangeResult & ResultOf<'mend'>
  return outcome
}

/** Infer the outcome of `change` after its response was lost: it succeeded if its targets no longer exist. */
export async function inferOutcome(t: Translate, change: Change): Promise<Outcome | undefined> {
  if (change.name === 'remove') {
    const { session, targets, mode } = change.request
    const { teammates, subagents } = await callOperation('list', { session })
    const targetIds = new Set(targets)
    if ([...teammates, ...subagents].some(({ id }) => targetIds.has(id))) return undefined
    if (mode === 'purge') return { text: t('done.reportLost') }
    const { entries } = await callOperation('trash', {})
    const entry = entries.find(({ agents }) => agents.some(({ id }) => targetIds.has(id)))
    return entry && { text: t('done.reportLost'), undo: createRestoreChange(entry.name) }
  }

  if (change.name === 'delete') {
    const targetIds = new Set(change.request.sessions)
    const { sessions } = await callOperation('sessions', {})
    if (sessions.some(({ id }) => targetIds.has(id))) return undefined
    return { text: t('done.reportLost'), undo: await findBatchUndo(change) }
  }

  return undefined
}

/** Return the outcome of a cancelled job. It has no result, so the trash is searched for its batch. */
export async function getCancelledOutcome(t: Translate, change: Change): Promise<Outcome> {
  const undo = await findBatchUndo(change)
  return { text: t(undo ? 'done.cancelledInPart' : 'done.cancelled'), undo }
}

async function findBatchUndo({ request }: Change): Promise<Change | undefined> {
  if (!('batch' in request) || !request.batch) return undefined
  const { entries } = await callOperation('trash', {})
  return entries.some(({ batch }) => batch === request.batch) ? createRestoreChange(request.batch) : undefined
}

function createRestoreChange(entry: string | null): Change | undefined {
  return entry ? { name: 'restore', request: { entry } } : undefined
}
