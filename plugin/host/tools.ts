// The model's tools. They are declared in Python, and the worker validates their arguments.
import { randomUUID } from 'node:crypto'
import { TOOLS } from '../generated/declarations.ts'
import type { Context, Services, ToolDefinition, ToolExecution } from './compat/api.ts'
import { formatMessage, NoPythonError } from './errors.ts'
import type { WorkerSupervisor } from './supervisor.ts'

/** The tool calls in progress, by an id of ours, so that the worker can ask the user on behalf of one. */
export type RunningCalls = Map<string, ToolExecution>

const REGISTRATION_RETRY_MS = 1000

export function registerTools(
  ctx: Context & Pick<Services, 'tools'>,
  worker: WorkerSupervisor,
  runningCalls: RunningCalls,
): void {
  let unregistered: ToolDefinition[] = TOOLS.map(({ name, description, parameters }) => ({
    name,
    description,
    parameters,
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    execute: (args, execution) => executeTool(worker, runningCalls, name, args, execution),
  }))
  let retryTimer: NodeJS.Timeout | undefined

  // dsh-agent-manager has tools of the same names, which become free when it is unloaded.
  function registerRemaining(): void {
    unregistered = unregistered.filter((tool) => !tryToRegister(ctx, tool))
    if (unregistered.length > 0) retryTimer = setTimeout(registerRemaining, REGISTRATION_RETRY_MS).unref()
  }

  ctx.effect(() => {
    registerRemaining()
    return () => clearTimeout(retryTimer)
  })
}

function tryToRegister(ctx: Pick<Services, 'tools'>, tool: ToolDefinition): boolean {
  try {
    ctx.tools.register(tool)
    return true
  } catch {
    return false
  }
}

async function executeTool(
  worker: WorkerSupervisor,
  runningCalls: RunningCalls,
  name: string,
  args: unknown,
  execution: ToolExecution,
): Promise<string> {
  const { agent, signal } = execution
  if (!agent) throw new Error(formatMessage('no-conversation', { tool: name }).en)
  signal.throwIfAborted()
  // A cancelled caller must not wait: whoever cancelled it may hold the lock that its own request is queued for.
  const cancellation = Promise.withResolvers<never>()
  const cancel = () => cancellation.reject(new Error(formatMessage('cancelled').en))
  const callId = randomUUID()
  runningCalls.set(callId, execution)
  signal.addEventListener('abort', cancel)
  try {
    const result = worker.call('tool', { name, caller: agent.id, call: callId, arguments: args ?? {} })
    return String(await Promise.race([result, cancellation.promise]))
  } catch (error) {
    // Only the user can install a Python, and it is not known here which language the user reads.
    throw error instanceof NoPythonError ? new Error(`${error.message}\n\n${error.chinese}`) : error
  } finally {
    signal.removeEventListener('abort', cancel)
    runningCalls.delete(callId)
  }
}
