// Marks the page of an agent that has been removed, which the host continues to display unchanged.
import { Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useState } from 'react'
import type { ListResult, TrashLocation } from '../../generated/operations.ts'
import { callOperation, getErrorCode } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { useUi } from '../context.ts'
import type { Translate } from '../format.ts'
import { type Resource, usePolling } from '../resource.ts'
import { useStore } from '../store.ts'

/** Polling is a fallback: a change in the parent's catalog triggers an immediate reload. */
const TRASHED_INTERVAL_MS = 10_000

interface Purge {
  parentExists: boolean
}

/** Return a Purge once the agent `sessionId`, whose `listing` this is, is known to be deleted permanently. */
export function usePurgeCheck(listing: Resource<ListResult>, sessionId: string, parentId?: string): Purge | undefined {
  const { error } = useStore(listing)
  const [purge, setPurge] = useState<Purge>()
  useEffect(() => {
    if (parentId && getErrorCode(error) === 'unknown-session') void findPurge(sessionId, parentId).then(setPurge)
  }, [error, sessionId, parentId])
  return purge
}

/** Check the parent of an agent that has no files. One that the parent still lists, such as a new one, is not purged. */
async function findPurge(sessionId: string, parentId: string): Promise<Purge | undefined> {
  try {
    const { teammates, subagents, removed } = await callOperation('list', { session: parentId })
    const isListed = [...teammates, ...subagents].some(({ id }) => id === sessionId)
    return isListed ? undefined : { parentExists: !removed }
  } catch (error) {
    return getErrorCode(error) === 'unknown-session' ? { parentExists: false } : undefined
  }
}

export function PurgedBadge({ t }: { t: Translate }) {
  return (
    <span className="custodian custodian-removed" role="status">
      <Tag tone="warning">{t('purged.mark')}</Tag>
    </span>
  )
}

export function TrashedBadge({ listing }: { listing: Resource<ListResult> }) {
  const { t } = useUi()
  const removed = usePolling(listing, TRASHED_INTERVAL_MS).data?.removed
  if (!removed) return null
  return (
    <span className="custodian custodian-removed" role="status">
      <Tag tone="warning">{t('removed.mark')}</Tag>
      <RestoreButton removed={removed} />
    </span>
  )
}

export function RestoreButton({ removed: { entry, targets } }: { removed: TrashLocation }) {
  const { t, activity } = useUi()
  return (
    <ActionButton
      variant="outline"
      onPress={() => activity.applyChange({ name: 'restore', request: { entry, targets } })}
    >
      {t('restore')}
    </ActionButton>
  )
}
