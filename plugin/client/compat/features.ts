// What each part of the client needs from the host's shared modules. A part that lacks something is not mounted, and
// the page names it.

export const PRIMITIVES = '@deepseek-ai/dsh-client-ui-primitives'

const COMMON = ['Button', 'Modal', 'StateDot', 'Tag', 'relativeTime']
const LISTS = [...COMMON, 'Checkbox', 'Input', 'SegmentedControl']
const VIRTUALIZER = { '@tanstack/react-virtual': ['useVirtualizer'] }

/** The exports that each feature uses, by module. */
const REQUIREMENTS = {
  page: { [PRIMITIVES]: [...LISTS, 'Menu'], ...VIRTUALIZER },
  panel: {
    [PRIMITIVES]: [...LISTS, 'useDismissOnOutsidePointer', 'useModalLayer'],
    'react-dom': ['createPortal'],
    ...VIRTUALIZER,
  },
  menu: { [PRIMITIVES]: [...COMMON, 'Input', 'MenuItemButton', 'Toast'], ...VIRTUALIZER },
  settings: {
    [PRIMITIVES]: [...COMMON, 'SettingsForm', 'SettingsFormModel', 'SettingsValueField', 'Switch'],
    ...VIRTUALIZER,
  },
}

export type Feature = keyof typeof REQUIREMENTS
export const FEATURES = Object.keys(REQUIREMENTS) as Feature[]

/** Return the exports of the host's shared module `name`, or none if the host lacks it. */
export function loadSharedModule(name: string): Record<string, unknown> {
  try {
    return require(name)
  } catch {
    return {}
  }
}

export function findMissingExports(feature: Feature): string[] {
  return Object.entries<string[]>(REQUIREMENTS[feature]).flatMap(([moduleName, names]) => {
    const exports = loadSharedModule(moduleName)
    return names.filter((name) => exports[name] === undefined)
  })
}
