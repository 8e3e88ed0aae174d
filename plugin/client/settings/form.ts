// The state of the settings form, built on the host's SettingsFormModel.
import {
  type FieldSpec,
  type FieldState,
  type FormState,
  SettingsFormModel,
} from '@deepseek-ai/dsh-client-ui-primitives'
import { type Field, JANITOR_NUMBERS, RETENTION_NUMBERS, SWITCHES } from '../../settings.ts'
import { isHostAlive, watchHost } from '../api.ts'

export type SaveFailure = 'hostDown' | 'savedElsewhere' | 'refused'
export type Form = FormState & Record<Field, FieldState> & { failure: SaveFailure; saved: Record<string, unknown> }

export type NumberSetting = (typeof JANITOR_NUMBERS | typeof RETENTION_NUMBERS)[number]

/** Return the integer in `text`, or undefined if it has none within the range of `setting`. Accepts full-width digits. */
export function parseNumber(text: string, { min, max }: NumberSetting): number | undefined {
  const digits = text.normalize('NFKC').trim()
  const value = Number(digits)
  return /^\d+$/.test(digits) && value >= min && value <= max ? value : undefined
}

/**
 * Return a stored value as JSON. A hand-edited string such as "60" keeps its quotes: the model saves a field only if
 * its text has changed, so the string could not otherwise be replaced by the number 60.
 */
function formatValue(value: unknown): string {
  return value === undefined ? '' : JSON.stringify(value)
}

/** Return the spec of a boolean field. The model stages every value as text. */
function createSwitchSpec({ field }: (typeof SWITCHES)[number]): FieldSpec {
  return { field, format: formatValue, parse: (text) => ({ kind: 'set', value: text === 'true' }) }
}

/** Return the spec of an integer field. The host stores any value, and an invalid one pauses its feature. */
function createNumberSpec(setting: NumberSetting): FieldSpec {
  return {
    field: setting.field,
    format: formatValue,
    parse(text) {
      if (text.trim() === '') return { kind: 'clear' }
      const value = parseNumber(text, setting)
      return value === undefined ? undefined : { kind: 'set', value }
    },
  }
}

export function createSettingsForm(scope: Host.ConfigScope) {
  let failure: SaveFailure = 'refused'
  // The model keeps its stale revision after another window's save, so every later save would be refused too.
  let lastConflictRevision = 0

  /** Save `changes`. The host returns `false` for every failure, so `failure` is set to the diagnosed cause. */
  async function mutate(changes: object[], editedRevision = 0): Promise<boolean> {
    const revision = Math.max(editedRevision, lastConflictRevision)
    const watchdog = watchHost()
    const timedOut = new Promise<false>((resolve) => watchdog.signal.addEventListener('abort', () => resolve(false)))
    const accepted = await Promise.race([scope.mutate(changes, revision).catch(() => false), timedOut])
    watchdog.stop()
    if (accepted) return true

    const latestRevision = scope.getSnapshot().revision ?? revision
    if (watchdog.signal.aborted || !(await isHostAlive())) failure = 'hostDown'
    else if (latestRevision !== revision) failure = 'savedElsewhere'
    else failure = 'refused'
    if (failure === 'savedElsewhere') lastConflictRevision = latestRevision
    return false
  }

  const specs = [...SWITCHES.map(createSwitchSpec), ...[...JANITOR_NUMBERS, ...RETENTION_NUMBERS].map(createNumberSpec)]
  const wrappedScope = { subscribe: scope.subscribe.bind(scope), getSnapshot: () => scope.getSnapshot(), mutate }
  const model = new SettingsFormModel(wrappedScope, specs)

  /** Return the state of a field. The model validates edited values only, so a stored value is validated here. */
  function getFieldState({ field, parse }: FieldSpec): FieldState {
    const state = model.field(field)
    return { ...state, invalid: parse(state.text) === undefined }
  }

  const form = model.bind(() => ({
    ...model.shell(),
    ...Object.fromEntries(specs.map((spec) => [spec.field, getFieldState(spec)])),
    failure,
    saved: scope.getSnapshot().value ?? {},
  }))
  return { props: { hooks: { form }, ...model.actions() }, dispose: () => model.dispose() }
}
