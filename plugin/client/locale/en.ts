import { changes } from './en/changes.ts'
import { common } from './en/common.ts'
import { moving } from './en/moving.ts'
import { repairs } from './en/repairs.ts'
import { secrets } from './en/secrets.ts'
import { settings } from './en/settings.ts'
import { stopping } from './en/stopping.ts'
import { views } from './en/views.ts'

export const en = { ...common, ...views, ...changes, ...repairs, ...moving, ...secrets, ...settings, ...stopping }
