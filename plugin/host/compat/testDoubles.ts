// Small stand-ins for host services, for the unit tests. They show how our code reacts to each shape of host. Whether a
// real host has that shape is for the live tests.
import { EventEmitter } from 'node:events'
import type { Agent, Context, InboxMessage, Session, SessionEvent } from './api.ts'

export function createContext(services: Record<string, unknown>): Context & { events: EventEmitter } {
  const events = new EventEmitter()
  function on(event: string, listener: () => void) {
    events.on(event, listener)
    return () => events.off(event, listener)
  }
  return { get: (name: string) => services[name], on, emit: events.emit.bind(events), events } as never
}

export function createEvent(type: string, seq: number, data: unknown = {}): SessionEvent {
  return { type, seq, time: 1, data }
}

export function createSession(id: string, log: SessionEvent[] = []): Session {
  return {
    id,
    header: { id },
    log,
    firstLiveSeq: 0,
    get seq() {
      return log.length
    },
    eventAt: (seq) => log[seq],
    append(type, data) {
      log.push(createEvent(type, log.length, data))
      return log.at(-1) as SessionEvent
    },
  }
}

export function createAgent(id: string, messages: InboxMessage[] = []): Agent & { isInMaintenance: boolean } {
  const agent = {
    id,
    session: createSession(id),
    status: 'idle' as const,
    isInMaintenance: false,
    inbox: {
      nextTurn: messages,
      nextStep: [],
      remove(messageId: string) {
        agent.inbox.nextTurn = agent.inbox.nextTurn.filter((message) => message.id !== messageId)
        return true
      },
      clear() {
        agent.inbox.nextTurn = []
      },
    },
    inject: (message: InboxMessage) => agent.inbox.nextTurn.push(message),
    cancel: () => agent.inbox.clear(),
    whenIdle: async () => {},
    async runMaintenance(job: () => Promise<void>) {
      agent.isInMaintenance = true
      await job()
      agent.isInMaintenance = false
    },
  }
  return agent
}
