// Defines each confirmation question: its labels, how its plan is loaded, and the change that confirming applies.
import type { Effect, Job } from '../generated/operations.ts'
import { callOperation, type RequestOf, type ResultOf } from './api.ts'
import type { UiServices } from './context.ts'
import { formatConversations, formatCount, getMessages, type Translate } from './format.ts'
import { cancelJob, getJobResult, startJob, waitForJob } from './jobs.ts'
import type { Change } from './outcomes.ts'
import { formatSize } from './size.ts'

export interface Plan {
  /** One for each item that is deleted or stopped. */
  effects: Effect[]
  /** How many agents, conversations or trash entries it takes, counted as the result counts them. */
  countText?: string
  /** The formatted total size. */
  sizeText?: string
  /** The items that are skipped or kept, with the reasons. */
  notes?: string[]
}

interface QuestionLabels {
  title: string
  description?: string
  /** The label of the confirm button. */
  confirm: string
  irreversible?: boolean
  /** Another mode of the operation. It has a different plan, so it is a separate question. */
  alternative?: { label: string; question(): Question }
  /** Return to the dialog that asked for its input. */
  goBack?(): void
}

export interface Question extends QuestionLabels {
  /** The keys that the user confirmed, if the question was reopened because its plan had grown. */
  previousKeys?: ReadonlySet<string>
  loadPlan(abortSignal: AbortSignal, onProgress: (job: Job) => void): Promise<Plan>
  onConfirm(keys: string[], reopenQuestion: () => void): void
}

type PlannedOperation =
  | 'stop-all'
  | 'remove'
  | 'delete'
  | 'prune'
  | 'empty-trash'
  | 'clean'
  | 'close'
  | 'mend'
  | 'redact'
  | 'move'
  | 'retention-run'

/** Create a question whose plan is the dry run of `request`, so that the plan and the change cannot differ in mode. */
function createPlannedQuestion<N extends PlannedOperation>(
  { activity }: UiServices,
  name: N,
  request: RequestOf<N>,
  labels: QuestionLabels,
  getPlanDetails: (result: ResultOf<N>) => Omit<Plan, 'effects'> = () => ({}),
): Question {
  const dryRun = { ...request, dry_run: true }

  async function runDryRunJob(abortSignal: AbortSignal, onProgress: (job: Job) => void) {
    const { id } = await startJob(name, dryRun)
    if (abortSignal.aborted) cancelJob(id)
    const cancel = () => cancelJob(id)
    abortSignal.addEventListener('abort', cancel)
    const finishedJob = await waitForJob(id, onProgress).finally(() => abortSignal.removeEventListener('abort', cancel))
    return getJobResult(finishedJob) as ResultOf<N>
  }

  return {
    ...labels,
    async loadPlan(abortSignal, onProgress) {
      const result = activity.usesJobs ? await runDryRunJob(abortSignal, onProgress) : await callOperation(name, dryRun)
      return { effects: result.effects, ...getPlanDetails(result) }
    },
    onConfirm: (agreed, reopenQuestion) =>
      activity.applyChange({ name, request: { ...request, agreed } } as Change, reopenQuestion),
  }
}

/** Return the labels for trash or purge mode, with the other mode as the alternative. */
function getModeLabels(
  t: Translate,
  purge: boolean,
  createQuestion: (purge: boolean) => Question,
): Omit<QuestionLabels, 'title'> {
  return {
    description: t(purge ? 'ask.purge.description' : 'ask.trash.description'),
    confirm: t(purge ? 'purge' : 'toTrash'),
    irreversible: purge,
    alternative: { label: t(purge ? 'toTrashInstead' : 'purgeInstead'), question: () => createQuestion(!purge) },
  }
}

/** Return a unique batch name. The client chooses it so that Undo works without a result, as after Cancel. */
function createBatchName(operation: string): string {
  return `${operation}-${Date.now()}-${Math.random().toString(36).slice(2, 8)}`
}

function formatNonZeroSize(bytes: number): string | undefined {
  return bytes > 0 ? formatSize(bytes) : undefined
}

/** Create the question for stopping everything in `session` or, if omitted, in all conversations. */
export function createStopAllQuestion(ui: UiServices, session?: string): Question {
  const { t } = ui
  const labels = {
    title: t(session ? 'ask.stopAll.session' : 'ask.stopAll'),
    description: t('ask.stopAll.description'),
    confirm: t('ask.stopAll.confirm'),
  }
  return createPlannedQuestion(ui, 'stop-all', { session }, labels, ({ skipped }) => ({ notes: getMessages(skipped) }))
}

export function createRemoveQuestion(ui: UiServices, session: string, targets: string[], purge = false): Question {
  const { t } = ui
  const labels = {
    title: t(purge ? 'ask.purge' : 'ask.remove', { what: formatCount(t, 'agents', targets.length) }),
    ...getModeLabels(t, purge, (otherMode) => createRemoveQuestion(ui, session, targets, otherMode)),
  }
  const request = { session, targets, mode: purge ? 'purge' : 'trash' } as const
  return createPlannedQuestion(ui, 'remove', request, labels, ({ agent_count, size, freed, kept }) => ({
    countText: formatCount(t, 'agents', agent_count),
    sizeText: formatNonZeroSize(purge ? freed : size),
    notes: kept,
  }))
}

export function createDeleteQuestion(
  ui: UiServices,
  selected: { id: string; title: string }[],
  purge = false,
): Question {
  const { t } = ui
  const what = formatConversations(t, selected)
  const labels = {
    title: t(purge ? 'ask.purge' : 'ask.delete', { what }),
    ...getModeLabels(t, purge, (otherMode) => createDeleteQuestion(ui, selected, otherMode)),
  }
  const request = { sessions: selected.map(({ id }) => id), purge, batch: createBatchName('delete') }
  return createPlannedQuestion(ui, 'delete', request, labels, ({ deleted, deferred, size, freed, skipped, kept }) => ({
    countText: formatCount(t, 'conversations', deleted.length + deferred.length),
    sizeText: formatNonZeroSize(purge ? freed : size),
    notes: [...getMessages(skipped), ...kept],
  }))
}

export function createMoveQuestion(
  ui: UiServices,
  what: string,
  request: RequestOf<'move'>,
  goBack: () => void,
): Question {
  const { t } = ui
  const labels = {
    title: t('ask.move', { what }),
    description: t('ask.move.description'),
    confirm: t('ask.move.confirm'),
    goBack,
  }
  return createPlannedQuestion(
    ui,
    'move',
    { ...request, batch: createBatchName('move') },
    labels,
    ({ skipped, kept }) => ({
      notes: [...getMessages(skipped), ...kept],
    }),
  )
}

export function createPruneQuestion(ui: UiServices, conversations: string[], days: number, purge = false): Question {
  const { t } = ui
  const labels = {
    title: t(purge ? 'ask.prune.purge' : 'ask.prune'),
    ...getModeLabels(t, purge, (otherMode) => createPruneQuestion(ui, conversations, days, otherMode)),
  }
  const request = { conversations, older_than: days * 86_400, purge, batch: createBatchName('prune') }
  return createPlannedQuestion(ui, 'prune', request, labels, ({ removals, size, freed, skipped, kept, excluded }) => {
    const reasons = excluded.map(({ text }) => text).join(t('comma'))
    const exclusions = reasons ? [t('plan.leftOut', { reasons })] : []
    const agentCount = removals.reduce((total, removal) => total + removal.agent_count, 0)
    return {
      countText: formatCount(t, 'agents', agentCount),
      sizeText: formatNonZeroSize(purge ? freed : size),
      notes: [...exclusions, ...getMessages(skipped), ...kept],
    }
  })
}

/** Create the question for deleting `entries` or, if omitted, the whole trash. */
export function createEmptyTrashQuestion(ui: UiServices, entries?: string[]): Question {
  const { t } = ui
  const labels = {
    title: entries ? t('ask.emptyEntries', { items: formatCount(t, 'items', entries.length) }) : t('ask.emptyTrash'),
    description: t(entries ? 'ask.purge.description' : 'ask.emptyTrash.description'),
    confirm: t('purge'),
    irreversible: true,
  }
  return createPlannedQuestion(ui, 'empty-trash', { entries }, labels, ({ entries: emptied, size, kept }) => ({
    countText: formatCount(t, 'items', emptied.length),
    sizeText: formatNonZeroSize(size),
    notes: kept,
  }))
}

export function createCleanQuestion(ui: UiServices, request: RequestOf<'clean'>): Question {
  const { t } = ui
  const labels = {
    title: t('ask.clean'),
    description: t('ask.clean.description'),
    confirm: t('purge'),
    irreversible: true,
  }
  return createPlannedQuestion(ui, 'clean', request, labels, ({ freed, notes }) => ({
    sizeText: formatNonZeroSize(freed),
    notes: notes,
  }))
}

export function createRedactQuestion(ui: UiServices, text: string, wholeOnly = false): Question {
  const { t } = ui
  const labels = {
    title: t('ask.redact'),
    description: t('ask.redact.description'),
    confirm: t('ask.redact.confirm'),
    irreversible: true,
    alternative: {
      label: t(wholeOnly ? 'ask.redact.withParts' : 'ask.redact.wholeOnly'),
      question: () => createRedactQuestion(ui, text, !wholeOnly),
    },
  }
  return createPlannedQuestion(ui, 'redact', { text, whole_only: wholeOnly }, labels, ({ skipped, kept }) => ({
    notes: [...getMessages(skipped), ...kept],
  }))
}

export function createRunRulesQuestion(ui: UiServices, days: RequestOf<'retention-run'>): Question {
  const { t } = ui
  const irreversible = Boolean(days.empty_trash_after_days)
  const labels = {
    title: t('ask.runRules'),
    description: t(irreversible ? 'ask.runRules.description' : 'ask.trash.description'),
    confirm: t('ask.runRules.confirm'),
    irreversible,
  }
  return createPlannedQuestion(ui, 'retention-run', days, labels, ({ summary }) => ({ notes: summary }))
}

export function createCloseQuestion(ui: UiServices, process: { pid: number; started: number }, name: string): Question {
  const { t } = ui
  const { pid, started } = process
  const labels = {
    title: t('ask.close', { name, pid }),
    description: t('ask.close.description'),
    confirm: t('ask.close.confirm'),
    irreversible: true,
  }
  return createPlannedQuestion(ui, 'close', { processes: [{ pid, started }] }, labels)
}

/** Create the question for the repairs that `request` selects. Salvaging and relisting each have their own wording. */
export function createRepairQuestion(ui: UiServices, title: string, request: RequestOf<'mend'>): Question {
  const { t } = ui
  const mode = request.salvage ? 'salvage' : request.relist ? 'relist' : 'repair'
  const labels = {
    title: t(`ask.${mode}`, { title }),
    description: t(`ask.${mode}.description`),
    confirm: t(`ask.${mode}.confirm`),
    irreversible: request.salvage,
  }
  return createPlannedQuestion(ui, 'mend', { ...request, upgrade: true }, labels, ({ skipped, notes }) => ({
    notes: [...getMessages(skipped), ...notes],
  }))
}
