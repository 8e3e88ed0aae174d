// Searches the content of the whole home. The text may be a secret, so it stays in memory and is never stored.
import type { Job } from '../../generated/operations.ts'
import type { Activity } from '../activity.ts'
import { getErrorCode, type ResultOf } from '../api.ts'
import { cancelJob, getJobResult, startJob, waitForJob } from '../jobs.ts'
import type { Outcome } from '../outcomes.ts'
import { Store } from '../store.ts'

const VIEW_STATE_KEY = 'conversations.contentSearchState'

interface State {
  /** The text of the running or the last search. */
  text: string
  searching: boolean
  job?: Job
  result?: ResultOf<'search'>
  error?: unknown
}

export class ContentSearch extends Store<State> {
  #runningJobId?: Job['id']
  #searchCount = 0
  #lastOutcome?: Outcome

  constructor(activity: Activity) {
    super({ text: '', searching: false })
    this.#lastOutcome = activity.getState().outcome
    activity.subscribe(() => this.#handleOutcome(activity.getState().outcome))
  }

  /** Search for `text`, in place of any search that is still running. */
  async start(text: string): Promise<void> {
    if (this.#runningJobId) cancelJob(this.#runningJobId)
    const searchNumber = ++this.#searchCount
    const updateIfCurrent = (changes: Partial<State>) => searchNumber === this.#searchCount && this.update(changes)
    this.update({ text, searching: true, job: undefined, result: undefined, error: undefined })
    try {
      const job = await startJob('search', { text })
      this.#runningJobId = job.id
      updateIfCurrent({ job })
      const finishedJob = await waitForJob(job.id, (runningJob) => updateIfCurrent({ job: runningJob }))
      updateIfCurrent({ searching: false, result: getJobResult(finishedJob) as State['result'] })
    } catch (error) {
      updateIfCurrent({ searching: false, error: getErrorCode(error) === 'cancelled' ? undefined : error })
    }
    if (searchNumber === this.#searchCount) this.#runningJobId = undefined
  }

  /** Search again after a change, which may have deleted, restored or redacted a match. */
  #handleOutcome(outcome: Outcome | undefined): void {
    if (!outcome || outcome === this.#lastOutcome) return
    this.#lastOutcome = outcome
    const { text, result } = this.getState()
    if (result) void this.start(text)
  }
}

/** Return the search of the page that has `activity`. It outlives the view, so that it continues on another tab. */
export function getContentSearch(activity: Activity): ContentSearch {
  if (!activity.viewState.has(VIEW_STATE_KEY)) activity.viewState.set(VIEW_STATE_KEY, new ContentSearch(activity))
  return activity.viewState.get(VIEW_STATE_KEY) as ContentSearch
}
