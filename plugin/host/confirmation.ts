// Asking the user to confirm a tool call, through whichever means the host has for that session.
import type { Agent, Context, ToolExecution } from './compat/api.ts'
import { getErrorCode } from './errors.ts'

type Language = 'en' | 'zh'

interface Card {
  question: string
  lines: string[]
  yes: string
  no: string
}

export type Cards = Record<Language, Card>

interface Answer {
  outcome: 'yes' | 'no' | 'closed' | 'reply' | 'nobody'
  reply?: string
}

/** The host translates an approval itself, but not a question. Our page's requests state its language. */
let pageLanguage: Language | undefined

export function setPageLanguage(language: Language): void {
  pageLanguage = language
}

/** The card is withdrawn when `workerExit` aborts, since nothing could act on the answer any more. */
export async function requestConfirmation(
  ctx: Context,
  execution: ToolExecution | undefined,
  cards: Cards,
  workerExit: AbortSignal,
): Promise<Answer> {
  if (!execution?.agent) return { outcome: 'nobody' }
  const { agent, callId } = execution
  const signal = AbortSignal.any([execution.signal, workerExit])
  try {
    // Under the policy `never` an approval is rejected unseen, but a question still reaches the user.
    if (ctx.get('approval')?.effectivePolicy?.(agent.session) === 'ask') {
      return await requestApproval(ctx, agent, callId, cards, signal)
    }
    return await askQuestion(ctx, agent, pageLanguage ? cards[pageLanguage] : mergeLanguages(cards), signal)
  } catch (error) {
    return { outcome: getErrorCode(error) === 'ASK_CANCELLED' ? 'closed' : 'nobody' }
  }
}

async function requestApproval(
  ctx: Context,
  agent: Agent,
  callId: string,
  cards: Cards,
  signal: AbortSignal,
): Promise<Answer> {
  // An approval card shows one paragraph, so each line gets a bullet.
  const formatParagraph = ({ question, lines }: Card) => [question, ...lines].join('\n• ')
  const displayReason = { en: formatParagraph(cards.en), zh: formatParagraph(cards.zh) }
  const request = { agent, toolName: 'agent_remove', callId, signal, reason: displayReason.en, displayReason }
  const outcome = await ctx.get('approval')?.request(request)
  const outcomes = { 'allowed-once': 'yes', rejected: 'no', cancelled: 'closed', unavailable: 'nobody' } as const
  return { outcome: outcomes[outcome ?? 'unavailable'] ?? 'nobody' }
}

async function askQuestion(ctx: Context, agent: Agent, card: Card, signal: AbortSignal): Promise<Answer> {
  // `detail` is Markdown. Indentation makes it a code block, in which an agent's label stays text.
  const detail = card.lines.map((line) => `    ${line}`).join('\n')
  const questions = [
    { id: 'purge', question: card.question, detail, options: [{ label: card.no }, { label: card.yes }] },
  ]
  const reply = await ctx.get('userQuestions')?.ask({ agent, signal, questions })
  if (!reply) return { outcome: 'nobody' }
  const { selected = [], custom } = reply.answers[0] ?? {}
  if (custom?.trim()) return { outcome: 'reply', reply: custom }
  return { outcome: selected.join() === card.yes ? 'yes' : 'no' }
}

function mergeLanguages({ en, zh }: Cards): Card {
  return {
    question: `${en.question}\n${zh.question}`,
    lines: [...en.lines, ...zh.lines],
    yes: `${en.yes} ${zh.yes}`,
    no: `${en.no} ${zh.no}`,
  }
}
