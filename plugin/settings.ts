// Declares the settings for the host's schema and the settings form. settings.py reads the same JSON file, and is the
// only place that validates values.
import { janitor, retention } from '../src/dsh_custodian/settings.json'

export type Field = keyof typeof janitor.switches | keyof typeof janitor.numbers | keyof typeof retention.numbers

const listFields = <Table extends object>(table: Table) => Object.keys(table) as (keyof Table)[]

export const SWITCHES = listFields(janitor.switches).map((field) => ({ field, default: janitor.switches[field] }))
export const JANITOR_NUMBERS = listFields(janitor.numbers).map((field) => ({ field, ...janitor.numbers[field] }))
export const RETENTION_NUMBERS = listFields(retention.numbers).map((field) => ({ field, ...retention.numbers[field] }))
