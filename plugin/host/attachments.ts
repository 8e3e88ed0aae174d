// The attachments that this host holds in memory, and that no log names yet.
import { type Context, getInboxMessages } from './compat/api.ts'

interface HeldAttachments {
  digestsBySession: Record<string, string[]>
  /** False if the drafts were not accessible. */
  complete: boolean
}

/** Return the digests in each session's unsent draft and queued messages. */
export async function getHeldAttachments(ctx: Context): Promise<HeldAttachments> {
  const sessions = ctx.get('sessions')
  // The host has no public call that lists uploads. A profile without the service accepts none.
  const uploads = ctx.get('fileUploads')
  const stagedFiles = uploads?.stagedFiles instanceof WeakMap ? uploads.stagedFiles : undefined
  const digestsBySession: Record<string, string[]> = {}
  const flushes: unknown[] = []
  for (const session of sessions?.list() ?? []) {
    const agent = ctx.get('agents')?.get(session.id)
    const references = [getInboxMessages(agent), ...(stagedFiles?.get(session)?.values() ?? [])]
    const digests = JSON.stringify(references).match(/(?<=sha256:)[0-9a-f]{64}/g)
    if (digests) digestsBySession[session.id] = [...new Set(digests)]
    // Only a turn leaves events unwritten, and flushing a blank conversation would create its directory.
    if (agent?.status === 'running') flushes.push(sessions?.flush(session))
  }
  await Promise.all(flushes)
  return { digestsBySession, complete: !uploads || stagedFiles !== undefined }
}
