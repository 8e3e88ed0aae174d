import { changes } from './zh/changes.ts'
import { common } from './zh/common.ts'
import { moving } from './zh/moving.ts'
import { repairs } from './zh/repairs.ts'
import { secrets } from './zh/secrets.ts'
import { settings } from './zh/settings.ts'
import { stopping } from './zh/stopping.ts'
import { views } from './zh/views.ts'

export const zh = { ...common, ...views, ...changes, ...repairs, ...moving, ...secrets, ...settings, ...stopping }
