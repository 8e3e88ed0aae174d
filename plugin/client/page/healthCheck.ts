// Runs the doctor on every conversation. It is read-only, so it runs concurrently with the page's Activity.
import type { Job } from '../../generated/operations.ts'
import type { Activity } from '../activity.ts'
import { getErrorCode, type ResultOf } from '../api.ts'
import { getJobResult, listRunningJobs, startJob, waitForJob } from '../jobs.ts'
import type { Outcome } from '../outcomes.ts'
import { Store } from '../store.ts'
import { knownFindings } from './knownFindings.ts'

/** Holds the job id of this tab's last check. The worker keeps the result, so the report survives a reload. */
const LAST_JOB_STORAGE_KEY = 'dsh-custodian.check-job'

interface State {
  checking: boolean
  job?: Job
  report?: ResultOf<'doctor'>
  error?: unknown
}

export class HealthCheck extends Store<State> {
  readonly #handledOutcomes = new WeakSet<Outcome>()

  constructor(activities: Activity[]) {
    super({ checking: false })
    for (const activity of activities) activity.subscribe(() => this.#handleOutcome(activity.getState().outcome))
  }

  start = (): Promise<void> => this.#trackJob(async () => (await startJob('doctor', {})).id)

  /** Resume tracking a running check, or load the one that this tab ran before a reload. */
  async resume(): Promise<void> {
    const running = await listRunningJobs().catch(() => [])
    const id = running.find((job) => job.name === 'doctor')?.id ?? sessionStorage.getItem(LAST_JOB_STORAGE_KEY)
    if (id === null || this.getState().checking || this.getState().report) return
    await this.#trackJob(async () => id)
    // The worker has discarded an old job, which is not an error.
    if (getErrorCode(this.getState().error) === 'interrupted') this.update({ error: undefined })
  }

  async #trackJob(getJobId: () => Promise<string>): Promise<void> {
    this.update({ checking: true, job: undefined, report: undefined, error: undefined })
    try {
      const id = await getJobId()
      sessionStorage.setItem(LAST_JOB_STORAGE_KEY, id)
      const finishedJob = await waitForJob(id, (job) => this.update({ job }))
      const report = getJobResult(finishedJob) as ResultOf<'doctor'>
      knownFindings.record(report)
      this.update({ checking: false, report })
    } catch (error) {
      this.update({ checking: false, error })
    }
  }

  /** Update the report after a change. A repair in the whole home returns one; the others require a new check. */
  #handleOutcome(outcome: Outcome | undefined): void {
    if (!outcome || this.#handledOutcomes.has(outcome)) return
    this.#handledOutcomes.add(outcome)
    if (outcome.report) knownFindings.record(outcome.report)
    if (outcome.report?.session === null) {
      sessionStorage.removeItem(LAST_JOB_STORAGE_KEY)
      this.update({ report: outcome.report })
    } else if (outcome.report || outcome.upgraded || outcome.hasOutdatedFindings) {
      if (this.getState().report) void this.start()
      else if (outcome.hasOutdatedFindings) knownFindings.invalidate()
    }
  }
}
