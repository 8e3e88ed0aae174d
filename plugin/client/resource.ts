import { useEffect } from 'react'
import { isResponseLost } from './api.ts'
import { Store, useStore } from './store.ts'

const POLL_INTERVAL_MS = 3000
const RETRY_INTERVAL_MS = 2000
/** The poll delay is at least this multiple of the response time, so that a large log cannot saturate the worker. */
const BACKOFF_FACTOR = 5

export interface ResourceState<Data> {
  data?: Data
  /** The error of the latest request. If set, `data` is from an earlier request. */
  error?: unknown
  isLoading?: boolean
}

/** Caches the latest response of one operation, with at most one request in flight and one queued. */
export class Resource<Data> extends Store<ResourceState<Data>> {
  #pendingRequest?: Promise<void>
  #queuedRequest?: Promise<void>
  readonly #fetch: () => Promise<Data>

  constructor(fetch: () => Promise<Data>) {
    super({})
    this.#fetch = fetch
  }

  /** Join the request in flight, or start one. */
  load = (): Promise<void> => {
    if (this.#pendingRequest) return this.#pendingRequest
    this.#pendingRequest = this.#fetch()
      .then(
        (data) => ({ data, error: undefined }),
        (error) => ({ error }),
      )
      .then((changes) => {
        this.#pendingRequest = undefined
        this.update({ ...changes, isLoading: false })
      })
    this.update({ isLoading: true })
    return this.#pendingRequest
  }

  /** Load a response whose request starts after this call. */
  refresh = (): Promise<void> => {
    if (!this.#pendingRequest) return this.load()
    this.#queuedRequest ??= this.#pendingRequest.then(() => {
      this.#queuedRequest = undefined
      return this.load()
    })
    return this.#queuedRequest
  }
}

/** One entry for each mounted `usePolling` hook. */
const subscriptions = new Set<{ refresh(): Promise<void> }>()

/** Refresh every resource that a mounted component polls. */
export async function refreshMountedResources(): Promise<void> {
  await Promise.all([...subscriptions].map((subscription) => subscription.refresh()))
}

/** Return the state of `resource`, and poll it while the component is mounted and the document is visible. */
export function usePolling<Data>(resource: Resource<Data>, intervalMs = POLL_INTERVAL_MS): ResourceState<Data> {
  const state = useStore(resource)
  // A refusal is an answer, and would only be repeated by an early retry.
  const shouldRetry = isResponseLost(state.error)

  useEffect(() => {
    const subscription = { refresh: resource.refresh }
    subscriptions.add(subscription)
    return () => void subscriptions.delete(subscription)
  }, [resource])

  useEffect(() => {
    let timer: number | undefined
    let mounted = true
    const poll = async () => {
      const start = performance.now()
      if (!document.hidden) await resource.load()
      const delayMs = Math.max(intervalMs, BACKOFF_FACTOR * (performance.now() - start))
      // A slow failure indicates a hung worker, not an expensive request, so no backoff applies.
      if (mounted) timer = setTimeout(poll, shouldRetry ? RETRY_INTERVAL_MS : delayMs)
    }
    timer = setTimeout(poll, shouldRetry ? RETRY_INTERVAL_MS : 0)
    return () => {
      mounted = false
      clearTimeout(timer)
    }
  }, [resource, intervalMs, shouldRetry])

  return state
}
