// The state of one UI entry point: its open question, its running task and the outcome of the last task.
import type { ReactElement } from 'react'
import type { Effect, Job } from '../generated/operations.ts'
import { callOperation, getErrorCode, isResponseLost } from './api.ts'
import { clearDrafts } from './drafts.ts'
import { formatError, joinSentences, type MessageKey, type Translate } from './format.ts'
import { getJobResult, listRunningJobs, startJob, waitForJob } from './jobs.ts'
import {
  type Change,
  type ChangeResult,
  createOutcome,
  getCancelledOutcome,
  getProgressLabel,
  inferOutcome,
  isChange,
  type Outcome,
} from './outcomes.ts'
import type { Question } from './questions.ts'
import { refreshMountedResources } from './resource.ts'
import { Store, sleep } from './store.ts'

/** The maximum time that an outcome waits for the mounted resources to refresh. */
const REFRESH_TIMEOUT_MS = 3000

export interface Task {
  label: MessageKey
  job?: Job
}

interface State {
  question?: Question
  /** A dialog that asks for the input of a question, and is displayed in its place. */
  dialog?: ReactElement
  task?: Task
  outcome?: Outcome
}

interface Options {
  /** If set, changes run as worker jobs, and sessionStorage holds the running job under this key. */
  jobKey?: string
  /** Receives the questions and failures that arise while no view of this activity is mounted. */
  fallback?: Activity
}

export class Activity extends Store<State> {
  /** The values of `useViewState`, by key. */
  readonly viewState = new Map<string, unknown>()
  readonly #t: Translate
  readonly #jobKey?: string
  readonly #fallback?: Activity
  #isViewMounted = false

  constructor(t: Translate, { jobKey, fallback }: Options = {}) {
    super({})
    this.#t = t
    this.#jobKey = jobKey
    this.#fallback = fallback
  }

  get usesJobs(): boolean {
    return this.#jobKey !== undefined
  }

  /** Record that a view displays this activity, and return the function that records its unmounting. */
  attachView = (): (() => void) => {
    this.#isViewMounted = true
    return () => {
      this.#isViewMounted = false
      this.closeQuestion()
    }
  }

  openQuestion = (question: Question): void => {
    if (this.#fallback && !this.#isViewMounted) this.#fallback.openQuestion(question)
    else this.update({ question, dialog: undefined })
  }

  openDialog = (dialog: ReactElement): void => this.update({ question: undefined, dialog })

  showOutcome = (outcome: Outcome): void => this.update({ outcome })

  closeQuestion = (): void => this.update({ question: undefined, dialog: undefined })

  clearOutcome = (): void => this.update({ outcome: undefined })

  /** Apply `question` with consent to `effects`. It is reopened if the worker finds additional effects. */
  confirmQuestion = (question: Question, effects: Effect[]): void => {
    this.closeQuestion()
    const keys = effects.map((effect) => effect.key)
    question.onConfirm(keys, () => this.openQuestion({ ...question, previousKeys: new Set(keys) }))
  }

  applyChange = (change: Change, reopenQuestion?: () => void): Promise<void> =>
    this.runTask(getProgressLabel(change), () =>
      this.#resolveOutcome(change, this.#sendRequest(change), reopenQuestion),
    )

  /** Run `action`, refresh the mounted resources, then publish its outcome. */
  async runTask(label: MessageKey, action: () => Promise<Outcome | undefined>): Promise<void> {
    this.update({ task: { label }, outcome: undefined })
    const outcome = await action().catch((error) => ({ text: formatError(this.#t, error), failed: true }))
    await Promise.race([refreshMountedResources(), sleep(REFRESH_TIMEOUT_MS)])
    this.update({ task: undefined, outcome })
    if (outcome?.failed && !this.#isViewMounted) this.#fallback?.showOutcome(outcome)
  }

  /** Resume tracking the job that this tab started before a reload or, with `fromOtherWindows`, any running change. */
  async resumeJob({ fromOtherWindows }: { fromOtherWindows: boolean }): Promise<void> {
    const storedJob = this.#jobKey && sessionStorage.getItem(this.#jobKey)
    let job: Job | undefined = storedJob ? JSON.parse(storedJob) : undefined
    if (!job && fromOtherWindows) {
      const running = await listRunningJobs().catch(() => [])
      job = running.find((candidate) => isChange(candidate.name) && !candidate.arguments.dry_run)
    }
    if (!job || this.getState().task) return
    const change = { name: job.name, request: job.arguments } as Change
    await this.runTask(getProgressLabel(change), () => this.#resolveOutcome(change, this.#trackJob(change, job)))
  }

  async #sendRequest(change: Change): Promise<unknown> {
    if (!this.usesJobs) return callOperation(change.name, change.request)
    return this.#trackJob(change, await startJob(change.name, change.request))
  }

  async #trackJob(change: Change, job: Job): Promise<unknown> {
    const key = this.#jobKey as string
    sessionStorage.setItem(key, JSON.stringify(job))
    const finishedJob = await waitForJob(job.id, (runningJob) =>
      this.update({ task: { label: getProgressLabel(change), job: runningJob } }),
    )
      // A reload also rejects with `unreachable`, and the stored job must survive it.
      .catch((error) => {
        if (getErrorCode(error) !== 'unreachable') sessionStorage.removeItem(key)
        throw error
      })
    sessionStorage.removeItem(key)
    return getJobResult(finishedJob)
  }

  async #resolveOutcome(
    change: Change,
    result: Promise<unknown>,
    reopenQuestion?: () => void,
  ): Promise<Outcome | undefined> {
    const t = this.#t
    try {
      const changeResult = (await result) as ChangeResult
      clearDrafts(changeResult.report.purged_ids)
      return createOutcome(change, changeResult)
    } catch (error) {
      if (getErrorCode(error) === 'plan-changed' && reopenQuestion) return void reopenQuestion()
      if (getErrorCode(error) === 'cancelled') return getCancelledOutcome(t, change)
      // The worker's message names the entry or batch, which the GUI never displays.
      if (change.name === 'restore' && getErrorCode(error) === 'not-in-trash') {
        return { text: t('error.notInTrash'), failed: true }
      }
      if (!isResponseLost(error)) throw error
      const inferredOutcome = await inferOutcome(t, change).catch(() => undefined)
      return (
        inferredOutcome ?? { text: joinSentences(t, formatError(t, error), t('error.outcomeUnknown')), failed: true }
      )
    }
  }
}
