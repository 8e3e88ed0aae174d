// The errors that the plugin reports by itself, mostly when there is no worker to report them.
import en from '../../src/dsh_custodian/messages/en/plugin.json' with { type: 'json' }
import zh from '../../src/dsh_custodian/messages/zh/plugin.json' with { type: 'json' }

/** A message in both languages, since the plugin does not know who will read it. */
export interface LocalizedText {
  en: string
  zh: string
}

const CATALOGS = { en, zh }

/** Return the message `key` of the topic `plugin`, whose parameters all have the plain form `{name}`. */
export function formatMessage(
  key: keyof typeof en,
  params: Record<string, string | LocalizedText> = {},
): LocalizedText {
  const render = (language: keyof LocalizedText) =>
    CATALOGS[language][key].replace(/\{(\w+)\}/g, (_, name: string) => {
      const value = params[name] ?? ''
      return typeof value === 'string' ? value : value[language]
    })
  return { en: render('en'), zh: render('zh') }
}

/** An error with a stable code and both languages. Its JSON form is the one that the worker uses. */
export class CustodianError extends Error {
  readonly code: string
  readonly chinese: string

  constructor(code: string, text: LocalizedText) {
    super(text.en)
    this.code = code
    this.chinese = text.zh
  }

  /** Return `error` if it is one of ours, else a `host-error` that quotes it. */
  static from(error: unknown): CustodianError {
    if (error instanceof CustodianError) return error
    const cause = error instanceof Error ? error.message : String(error)
    return new CustodianError('host-error', formatMessage('host-error', { cause }))
  }

  toJSON() {
    return { code: this.code, message: this.message, chinese: this.chinese }
  }
}

export class WorkerUnavailableError extends CustodianError {
  constructor(cause: LocalizedText) {
    super('worker-unavailable', formatMessage('worker-unavailable', { cause }))
  }
}

export class UnsupportedHostError extends CustodianError {
  constructor(missingCalls: string[]) {
    super('unsupported-host', formatMessage('unsupported-host', { calls: missingCalls.join(', ') }))
  }
}

/** Lists each Python in `failures` with the reason why it could not run the worker. */
export class NoPythonError extends CustodianError {
  constructor(failures: Map<string, LocalizedText>) {
    const lines = [...failures].map(([python, cause]) => formatMessage('tried', { python, cause }))
    if (lines.length === 0) lines.push(formatMessage('none-found'))
    const tried = { en: lines.map((line) => line.en).join('\n'), zh: lines.map((line) => line.zh).join('\n') }
    super('worker-unavailable', formatMessage('no-python', { tried }))
  }
}

/** Return the `code` of a system or host error, or an empty string. */
export function getErrorCode(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code ?? '')
}

/** On Windows a virus scanner or an indexer blocks the rename or deletion of a new file for a moment. */
export function isFileLockedError(error: unknown): boolean {
  return ['EPERM', 'EBUSY', 'EACCES'].includes(getErrorCode(error))
}

// The exit statuses of installer/archive_main.py.
const START_FAILURES = { 90: 'too-old', 91: 'no-libraries', 92: 'cannot-unpack' } as const

/** Return why a worker exited, given its exit status or signal and the last line of its error output. */
export function describeExit(status: number | string, lastErrorLine: string): LocalizedText {
  const key = START_FAILURES[status as keyof typeof START_FAILURES]
  if (key) return formatMessage(key, { detail: lastErrorLine.replace(/^dsh-custodian: /, '') })
  return formatMessage('ended', { detail: lastErrorLine ? `${status}, ${lastErrorLine}` : String(status) })
}
