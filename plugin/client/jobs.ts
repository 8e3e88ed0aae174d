// Long operations run as jobs in the worker, so that they report progress, can be cancelled and survive a reload.
import type { Job } from '../generated/operations.ts'
import { callOperation, isResponseLost, type OperationName, RequestError } from './api.ts'
import { sleep } from './store.ts'

/** The poll delay starts low because most jobs are short, and grows exponentially. */
const INITIAL_POLL_DELAY_MS = 40
const MAX_POLL_DELAY_MS = 500

export async function startJob(name: OperationName, request: object): Promise<Job> {
  try {
    return await callOperation('start-job', { name, arguments: { ...request } })
  } catch (error) {
    if (!isResponseLost(error)) throw error
    const runningJobs = await listRunningJobs()
    const startedJob = runningJobs.find((job) => job.name === name && isSameRequest(job.arguments, request))
    if (!startedJob) throw error
    return startedJob
  }
}

/** Compare two requests, ignoring `agreed` and the secret `text`, which a job's arguments omit. */
function isSameRequest(a: object, b: object): boolean {
  return (
    JSON.stringify({ ...a, agreed: undefined, text: undefined }) ===
    JSON.stringify({ ...b, agreed: undefined, text: undefined })
  )
}

export async function listRunningJobs(): Promise<Job[]> {
  const { jobs } = await callOperation('jobs', {})
  return jobs.filter((job) => job.state === 'running')
}

/** Poll job `id` until it is no longer running, and return its final state. */
export async function waitForJob(id: Job['id'], onProgress: (job: Job) => void): Promise<Job> {
  for (let delayMs = INITIAL_POLL_DELAY_MS; ; delayMs = Math.min(1.5 * delayMs, MAX_POLL_DELAY_MS)) {
    await sleep(delayMs)
    const { jobs } = await callOperation('jobs', { id })
    const job = jobs.find((candidate) => candidate.id === id)
    // The worker has restarted: jobs are held in memory only.
    if (!job) throw new RequestError('interrupted')
    if (job.state !== 'running') return job
    onProgress(job)
  }
}

export function getJobResult(job: Job): unknown {
  if (job.state === 'done') return job.result
  throw new RequestError(job.state === 'failed' && job.error ? job.error : 'cancelled')
}

export function cancelJob(id: Job['id']): void {
  // waitForJob reports an unreachable host.
  callOperation('cancel-job', { id }).catch(() => {})
}
