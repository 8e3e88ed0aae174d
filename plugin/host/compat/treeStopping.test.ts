// The cases that the live tests cannot produce: children that another program runs, and jobs without an owner.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { createAgent, createContext, createEvent } from './testDoubles.ts'
import { findCatalogOwnerId, listActivities, TreeStopper } from './treeStopping.ts'

function createHost(services: Record<string, unknown>) {
  const lead = createAgent('lead')
  lead.session.log.push(createEvent('subagent/catalog', 0, { childId: 'external' }))
  const sessions = { list: () => [lead.session] }
  return createContext({ sessions, agents: { get: (id: string) => (id === lead.id ? lead : undefined) }, ...services })
}

test('only the external children of the scope are interrupted, and the step listener is removed', async () => {
  const externalParentIds = new Map([
    ['external', 'lead'],
    ['unrelated', 'other-lead'],
  ])
  const interrupts: unknown[] = []
  function interrupt(id: string, authority: object) {
    interrupts.push([id, authority])
    externalParentIds.delete(id)
  }
  const ctx = createHost({ subagents: { interrupt } })

  await new TreeStopper(ctx, { session_ids: ['lead'], caller: null }, () => externalParentIds).run()

  assert.deepEqual(interrupts, [['external', { kind: 'user', parentSessionId: 'lead' }]])
  assert.equal(ctx.events.listenerCount('agent/pre-step'), 0)
})

test('the parent of an external child is the session whose catalog lists it', () => {
  assert.equal(findCatalogOwnerId(createHost({}), 'external'), 'lead')
  assert.equal(findCatalogOwnerId(createHost({}), 'unknown'), undefined)
})

test('ended jobs and jobs without an owner are no activity', () => {
  const job = { id: 'own', kind: 'bash', label: 'sleep' }
  const jobs = [
    { ...job, owner: 'lead', status: 'running' },
    { ...job, id: 'ended', owner: 'lead', status: 'killed' },
    { ...job, id: 'unowned', status: 'running' },
  ]

  const [activity] = listActivities(createHost({ jobs: { list: () => jobs } }), new Map())

  assert.deepEqual(activity?.jobs, [job])
})
