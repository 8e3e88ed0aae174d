// The GUI's routes. Registered through `connection.fetch`, they are behind the host's login and its origin check.
import { ROUTES } from '../generated/declarations.ts'
import type { Services } from './compat/api.ts'
import { setPageLanguage } from './confirmation.ts'
import { CustodianError } from './errors.ts'
import type { WorkerSupervisor } from './supervisor.ts'

const STATUS_BY_CODE: Record<string, number> = {
  'bad-request': 400,
  'worker-unavailable': 503,
  'version-mismatch': 503,
}
const DEFAULT_ERROR_STATUS = 409
const HEADERS = { 'cache-control': 'no-store', 'content-type': 'application/json' }

export function registerRoutes(connection: Services['connection'], worker: WorkerSupervisor): void {
  for (const [name, methods] of Object.entries(ROUTES)) {
    connection.fetch.register({
      path: `/api/agent-manager/${name}`,
      methods,
      requestBody: 'buffered',
      fetch: (request) => handleRequest(worker, name, request),
    })
  }
}

async function handleRequest(worker: WorkerSupervisor, name: string, request: Request): Promise<Response> {
  const languageHeader = request.headers.get('x-custodian-language')
  const language = languageHeader === 'zh' ? 'zh' : 'en'
  if (languageHeader) setPageLanguage(language)
  try {
    const args =
      request.method === 'GET'
        ? Object.fromEntries(new URL(request.url).searchParams)
        : await request.json().catch(() => null)
    return new Response(String(await worker.call('route', { name, arguments: args, language })), { headers: HEADERS })
  } catch (thrown) {
    const error = CustodianError.from(thrown)
    return Response.json({ error }, { status: STATUS_BY_CODE[error.code] ?? DEFAULT_ERROR_STATUS, headers: HEADERS })
  }
}
