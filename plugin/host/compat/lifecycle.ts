// Unloading an open conversation. No host has a public call for only that: `workspace/session-stop`, which does it
// from 0.4.1, also deletes the conversation's reminders.
import type { Context, Disposer } from './api.ts'

const EFFECT = Symbol.for('cordis.effect')

/** Return the disposer of the effect that keeps the conversation loaded, which runs the host's own teardown. */
export function findLifecycleDisposer(ctx: Context, conversationId: string): Disposer | undefined {
  const label = `agentLoop.lifecycle(${conversationId})`
  for (const plugin of ctx.registry?.values?.() ?? []) {
    for (const fiber of plugin.fibers ?? []) {
      for (const disposer of fiber._disposables ?? []) {
        if (disposer[EFFECT]?.label === label) return disposer
      }
    }
  }
  return undefined
}
