import { relativeTime } from '@deepseek-ai/dsh-client-ui-primitives'
import { RequestError } from './api.ts'
import type { en } from './locale/en.ts'

export type MessageKey = keyof typeof en
export type Translate = (key: MessageKey, values?: Record<string, string | number>) => string
type PluralKey<Keys = MessageKey> = Keys extends `${infer Prefix}.one` ? Prefix : never

const MAX_LISTED_NAMES = 3

export function formatNumber(t: Translate, n: number): string {
  return n.toLocaleString(t('language'))
}

export function formatCount(t: Translate, key: PluralKey, n: number): string {
  return t(n === 1 ? `${key}.one` : `${key}.many`, { n: formatNumber(t, n) })
}

export function getAgentName(agent: { id: string; name: string | null; label: string }): string {
  // A label says more than the automatic name that hosts from 0.2.2 give to a child.
  const isAutomatic = /^agent-[1-9]\d*$/.test(agent.name ?? '')
  return (isAutomatic && agent.label) || agent.name || agent.label || agent.id
}

/** Join the first MAX_LISTED_NAMES of `names`, and append the count of the rest. */
export function formatNameList(t: Translate, names: string[]): string {
  const listedNames = names.slice(0, MAX_LISTED_NAMES).join(t('comma'))
  const omittedCount = names.length - MAX_LISTED_NAMES
  return omittedCount > 0 ? t('andMore', { names: listedNames, n: formatNumber(t, omittedCount) }) : listedNames
}

/** Return the quoted title of a single conversation, or the count of several. */
export function formatConversations(t: Translate, conversations: { title: string }[]): string {
  if (conversations.length !== 1) return formatCount(t, 'conversations', conversations.length)
  return t('quoted', { title: conversations[0]?.title || t('untitled') })
}

export function formatRelativeTime(t: Translate, time: number): string {
  const { unit, n } = relativeTime(time, Date.now())
  return unit === 'now' ? t('justNow') : new Intl.RelativeTimeFormat(t('language')).format(-n, unit)
}

export function joinSentences(t: Translate, ...parts: (string | false)[]): string {
  return parts.filter(Boolean).join(t('sentenceGap'))
}

export function formatError(t: Translate, error: unknown): string {
  if (!(error instanceof RequestError)) return t('error.unexpected', { detail: String(error) })
  if (typeof error.reason === 'string') return t(`error.${error.reason}`)
  // Errors carry both languages, because the host half of the plugin also creates them.
  return t('language') === 'zh' ? error.reason.chinese : error.reason.message
}

export function getMessages(problems: { message: string }[]): string[] {
  return problems.map((problem) => problem.message)
}
