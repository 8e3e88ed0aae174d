// Releasing a task on the board of a resident root.
import type { Context, SessionEvent } from './api.ts'

/** The data of the `team/task` event that releases a task. */
export interface TaskRelease {
  task: { id: string; revision: number }
}

/** Release the task. Return false if the task or the session has changed since the worker read it. */
export async function releaseTask(ctx: Context, rootId: string, release: TaskRelease): Promise<boolean> {
  const root = ctx.get('agents')?.get(rootId)
  const taskId = release.task.id
  const expectedRevision = release.task.revision - 1
  const isOfTask = (event: SessionEvent) => event.type === 'team/task' && (event.data as TaskRelease).task.id === taskId
  const isUnchanged = () =>
    (root?.session.log.findLast(isOfTask)?.data as TaskRelease | undefined)?.task.revision === expectedRevision
  if (!root || !isUnchanged()) return false

  const teams = ctx.get('agentTeams')
  if (teams?.updateTask) {
    try {
      await teams.updateTask(root, { taskId, expectedRevision, action: 'release' })
      return true
    } catch (error) {
      if (!isUnchanged()) return false
      if ((error as { code?: string }).code !== 'TEAM_DISABLED') throw error
    }
  }
  // The Teams plugin, or from 0.2.2 Team mode, is off. The board must be right when it is switched on again.
  root.session.append('team/task', release)
  return true
}
