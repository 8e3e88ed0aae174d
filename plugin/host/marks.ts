// Marking the processes that the host starts with environment variables. Descendants inherit them, so a mark shows
// where a process came from after its parent has exited.
import type { ChildProcess } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import type { Context } from './compat/api.ts'

const HOST_IDENTITY = `${process.pid}:${Math.round(Date.now() - process.uptime() * 1000)}`

interface SpawnOptions {
  stdio?: unknown
  detached?: boolean
  envPairs?: string[]
}
type UnstartedChild = ChildProcess & { spawn(options: SpawnOptions): unknown }

/** Mark shells and MCP servers until `ctx` is disposed. */
export function markProcesses(ctx: Context): void {
  ctx.effect(() => markMcpServers(ctx.get('profileContext')?.home))
  ctx.inject(['shellEnv'], (scope) => {
    scope.shellEnv.register({
      name: 'dsh-custodian',
      variables: {
        DSH_CUSTODIAN_HOST: { description: 'The host process that started this shell.' },
        DSH_CUSTODIAN_COMMAND: { description: 'Tells this command from the others.' },
      },
      resolve: () => ({ DSH_CUSTODIAN_HOST: HOST_IDENTITY, DSH_CUSTODIAN_COMMAND: createCommandId() }),
    })
  })
}

/**
 * Mark each MCP server as one of `home`, if that is known, and return the function that ends this.
 *
 * The host has no hook for the environment of an MCP server, but Node announces each child before it starts it.
 * A variable in `process.env` would also reach the browser and the editors that the host opens for the user.
 */
export function markMcpServers(home: string | undefined): () => void {
  const onChild = (message: unknown) => {
    const child = (message as { process?: UnstartedChild }).process
    const spawn = child?.spawn
    if (!home || !child || typeof spawn !== 'function') return
    child.spawn = (options) => {
      if (isMcpServer(options) && Array.isArray(options.envPairs)) {
        const marks = [
          `DSH_CUSTODIAN_HOME=${home}`,
          `DSH_CUSTODIAN_HOST=${HOST_IDENTITY}`,
          `DSH_CUSTODIAN_COMMAND=${createCommandId()}`,
        ]
        const inherited = options.envPairs.filter((pair) => !/^DSH_CUSTODIAN_(HOME|HOST|COMMAND)=/.test(pair))
        options.envPairs = [...inherited, ...marks]
      }
      return spawn.call(child, options)
    }
  }
  subscribe('child_process', onChild)
  return () => void unsubscribe('child_process', onChild)
}

/** Return whether the host talks to the child through its standard streams, and it is not a model's shell command. */
function isMcpServer({ stdio, detached, envPairs }: SpawnOptions): boolean {
  const hasPipes = Array.isArray(stdio) && stdio[0] === 'pipe' && stdio[1] === 'pipe'
  return hasPipes && !detached && !envPairs?.includes('DSH_SHELL=1')
}

function createCommandId(): string {
  return randomBytes(8).toString('hex')
}
