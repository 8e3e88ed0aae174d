import { useEffect } from 'react'
import { callOperation, getErrorCode } from '../api.ts'

const CHECK_INTERVAL_MS = 300
const CHECK_COUNT = 30

/**
 * Call `leave` once the conversation `sessionId` has been deleted. The host would go on displaying it as unavailable.
 *
 * `isUnlisted` is the host's cue. Up to 0.4.0 it also means "only unloaded", and it precedes the move to the trash, so
 * the worker is asked until the deletion has happened.
 */
export function useLeaveIfDeleted(sessionId: string, isUnlisted: boolean, leave: () => void): void {
  useEffect(() => {
    if (!isUnlisted) return
    let isCancelled = false
    async function leaveWhenDeleted() {
      for (let check = 0; check < CHECK_COUNT && !isCancelled; check++) {
        if ((await isDeleted(sessionId)) && !isCancelled) return leave()
        await new Promise((resolve) => setTimeout(resolve, CHECK_INTERVAL_MS))
      }
    }
    void leaveWhenDeleted()
    return () => {
      isCancelled = true
    }
  }, [sessionId, isUnlisted, leave])
}

function isDeleted(sessionId: string): Promise<boolean> {
  return callOperation('list', { session: sessionId }).then(
    (listing) => listing.removed !== null,
    (error) => getErrorCode(error) === 'unknown-session',
  )
}
