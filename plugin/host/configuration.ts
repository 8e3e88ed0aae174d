// The plugin's row in the host's configuration.
import { JANITOR_NUMBERS, RETENTION_NUMBERS, SWITCHES } from '../settings.ts'
import type { SchemaBuilder } from './compat/modules.ts'

/** As the host passes it. Without a schema that is the user's raw value, which may be absent. */
export type Configuration = Record<string, unknown> | undefined

const SETTINGS = [...SWITCHES, ...JANITOR_NUMBERS, ...RETENTION_NUMBERS]

/**
 * Return the schema, or undefined if this host cannot build it. It accepts any value, because the host does not load a
 * plugin whose configuration it rejects. The worker validates the values.
 */
export function createConfigSchema(builder: SchemaBuilder | undefined): object | undefined {
  if (!builder) return undefined
  try {
    const fields = SETTINGS.map((setting) => [setting.field, builder.any().default(setting.default).volatile()])
    return builder.object({ ...Object.fromEntries(fields), python: builder.any() }).loose()
  } catch {
    return undefined
  }
}

/** Return all that the user has configured, misspelt names too. Null if that is no mapping: the schema gives `{}`. */
export function readSettings(config: Configuration): Configuration | null {
  if (!config) return {}
  if (Object.keys(config).length === 0) return null
  const settings = { ...config }
  for (const { field } of SETTINGS) {
    // The schema wraps each of these in a reference, which follows changes without a reload of the plugin.
    const reference = config[field] as { get?(): unknown } | undefined
    if (typeof reference?.get === 'function') settings[field] = reference.get()
  }
  return settings
}
