// Calls the worker's operations through the host's routes.
import type { ErrorInfo, Operations } from '../generated/operations.ts'

export type OperationName = keyof Operations
export type RequestOf<N extends OperationName> = Operations[N]['request']
export type ResultOf<N extends OperationName> = Operations[N]['result']

/** No leading slash: the GUI may be served under a path prefix. */
const ROUTE_PREFIX = 'api/agent-manager/'
/** During a request, a heartbeat is sent to the host at this interval. */
const HEARTBEAT_INTERVAL_MS = 4000
const HEARTBEAT_TIMEOUT_MS = 8000

/** A failed request. `reason` is the worker's error, or the code of a transport failure. */
export class RequestError extends Error {
  readonly reason: ErrorInfo | 'unreachable' | 'signedOut' | 'notLoaded' | 'interrupted' | 'cancelled'

  constructor(reason: RequestError['reason']) {
    super(typeof reason === 'string' ? reason : reason.message)
    this.reason = reason
  }
}

export function getErrorCode(error: unknown): string | undefined {
  if (!(error instanceof RequestError)) return undefined
  return typeof error.reason === 'string' ? error.reason : error.reason.code
}

/** Return whether the worker may have executed the request that rejected with `error`. */
export function isResponseLost(error: unknown): boolean {
  const code = getErrorCode(error)
  return code === 'unreachable' || code === 'interrupted' || code === 'worker-unavailable'
}

let getLanguage = () => 'en'

/** Set the function that supplies the language header of each request. */
export function setLanguageProvider(provider: () => string): void {
  getLanguage = provider
}

export async function callOperation<N extends OperationName>(name: N, request: RequestOf<N>): Promise<ResultOf<N>> {
  const watchdog = watchHost()
  try {
    const response = await fetch(ROUTE_PREFIX + name, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'x-custodian-language': getLanguage() },
      body: JSON.stringify(request),
      signal: watchdog.signal,
    }).catch(() => {
      throw new RequestError('unreachable')
    })
    const body = await response.json().catch(() => undefined)
    if (response.ok && body) return body
    if (body?.error?.message) throw new RequestError(body.error)
    if (response.status === 401 || response.status === 403) throw new RequestError('signedOut')
    throw new RequestError(response.status === 404 ? 'notLoaded' : 'unreachable')
  } finally {
    watchdog.stop()
  }
}

let pendingHeartbeat: Promise<boolean> | undefined

/** Return whether the host responds. The request names no operation, so it does not depend on the worker. */
export function isHostAlive(): Promise<boolean> {
  pendingHeartbeat ??= fetch(ROUTE_PREFIX, {
    method: 'HEAD',
    cache: 'no-store',
    signal: AbortSignal.timeout(HEARTBEAT_TIMEOUT_MS),
  })
    .then(
      () => true,
      () => false,
    )
    .finally(() => {
      pendingHeartbeat = undefined
    })
  return pendingHeartbeat
}

/** Return a signal that aborts when a heartbeat fails. A plain timeout would also abort slow, healthy requests. */
export function watchHost(): { signal: AbortSignal; stop(): void } {
  const controller = new AbortController()
  const timer = setInterval(async () => {
    if (!(await isHostAlive())) controller.abort()
  }, HEARTBEAT_INTERVAL_MS)
  return { signal: controller.signal, stop: () => clearInterval(timer) }
}
