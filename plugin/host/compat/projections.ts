// Reading and recomputing a session's projections. Hosts up to 0.2.2 fold them in `sessionProjections`, and later
// hosts in `sessionData`.
import {
  type CacheRows,
  type Context,
  findMissingMethods,
  type Projections,
  requireService,
  type Session,
  type SessionEvent,
} from './api.ts'

const CATALOG_KEY = 'subagentCatalog'
/** The projections that list a session's children. */
export const ROSTER_KEYS = [CATALOG_KEY, 'agentTeam']

/** Applies a swap to the host's memory. `marker` is the event that the caller appends immediately afterwards. */
export type MemoryUpdate = (replacements: SessionEvent[], marker: SessionEvent) => void

export function omitRosterRows(rows: CacheRows): CacheRows {
  return Object.fromEntries(Object.entries(rows).filter(([key]) => !ROSTER_KEYS.includes(key)))
}

/** Return the projections `keys` of a resident session. There are none if the host has no call for it. */
export function readProjections(ctx: Context, session: Session, keys: string[]): Projections | undefined {
  const service = ctx.get('sessionProjections')
  const projections = service?.getProjections?.(session, keys) ?? service?.snapshot?.(session, keys)
  return projections && { asOfSeq: projections.asOfSeq, values: projections.values }
}

/** Return the roster projections of a session that is not resident, given only its roster `records`. */
export function foldRosterRecords(ctx: Context, id: string, records: SessionEvent[]): Projections['values'] {
  // These projections depend on no other event and on no seq, so the records alone fold to the same values.
  const events = records.map((event, seq) => ({ ...event, seq }))
  const service = requireService(ctx, 'sessionProjections')
  const storedSession = {
    header: { id },
    inheritedEventCount: 0,
    seq: events.length,
    snapshotEvents: () => events,
    getState: (key: string): unknown => requireService(ctx, 'sessionData').getState(storedSession, key),
  }
  const projections =
    service.restore?.({}, events, 0, { id }, 0).snapshot ?? service.getProjections?.(storedSession, ROSTER_KEYS)
  return Object.fromEntries(Object.entries(projections?.values ?? {}).filter(([key]) => ROSTER_KEYS.includes(key)))
}

export function findMissingFoldCalls(ctx: Context): string[] {
  const service = ctx.get('sessionProjections')
  if (service?.restore) return findMissingMethods('sessionProjections', service, ['snapshot'])
  return [
    ...findMissingMethods('sessionProjections', service, ['getProjections']),
    ...findMissingMethods('sessionData', ctx.get('sessionData'), ['getState']),
  ]
}

/** Return the calls and private fields that `prepareMemoryUpdate` needs and that this host lacks or has changed. */
export function findMissingMemoryAccess(ctx: Context): string[] {
  const sessions = ctx.get('sessions')?.list?.() ?? []
  const missing = sessions.every((session) => isEventArray(session.log, session)) ? [] : ['session.log']
  if (!usesSessionData(ctx)) {
    const service = ctx.get('sessionProjections')
    return [...missing, ...findMissingMethods('sessionProjections', service, ['checkpoint', 'hydrate'])]
  }
  if (!sessions.every((session) => isEventArray(session.data?.events, session))) missing.push('session.data.events')
  if (!sessions.every((session) => hasCatalogCell(ctx, session))) missing.push('sessionData.states')
  return missing
}

/** Read what the update needs, and return the update. The caller renames the log in between, without any `await`. */
export function prepareMemoryUpdate(ctx: Context, session: Session): MemoryUpdate {
  if (usesSessionData(ctx)) {
    const { data } = session
    const cells = getCatalogCells(ctx)
    const view = session.readonlyView?.()
    if (!data || !cells || !view) throw new Error(`the state of session ${session.id} is not accessible`)
    return (replacements) => {
      for (const event of replacements) {
        session.log[event.seq] = event
        data.events[event.seq] = event
      }
      data.eventsSnapshot = undefined
      cells.delete(view) // the host folds the catalog from the start when it next needs it
    }
  }
  const service = requireService(ctx, 'sessionProjections')
  if (!service.checkpoint || !service.hydrate) throw new Error('sessionProjections cannot recompute a projection')
  const rows = omitRosterRows(service.checkpoint(session))
  return (replacements, marker) => {
    for (const event of replacements) session.log[event.seq] = event
    // `hydrate` does nothing if every projection has already seen the last event, so it gets the marker in advance.
    service.hydrate?.(session, rows, [...session.log, marker], 0)
  }
}

function usesSessionData(ctx: Context): boolean {
  return ctx.get('sessionData') !== undefined
}

function getCatalogCells(ctx: Context): WeakMap<object, unknown> | undefined {
  const entries = ctx.get('sessionData')?.states?.entries
  const cells = entries instanceof Map ? entries.get(CATALOG_KEY)?.cells : undefined
  return cells instanceof WeakMap ? cells : undefined
}

function hasCatalogCell(ctx: Context, session: Session): boolean {
  const view = session.readonlyView?.()
  view?.getState?.(CATALOG_KEY) // creates the cell if this session has none yet
  return view !== undefined && getCatalogCells(ctx)?.has(view) === true
}

/** Return whether `events` is a writable array of exactly the events of `session`. */
function isEventArray(events: unknown, session: Session): boolean {
  if (!Array.isArray(events) || Object.isFrozen(events) || events.length !== session.seq) return false
  return events.at(-1) === session.eventAt?.(session.seq - 1)
}
