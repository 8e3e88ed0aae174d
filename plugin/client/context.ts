import { createContext, type Dispatch, type SetStateAction, useContext, useEffect, useState } from 'react'
import type { Activity } from './activity.ts'
import type { Translate } from './format.ts'

/**
 * The services that components share. The panel, the page, the sidebar and the settings form each provide their own.
 */
export interface UiServices {
  t: Translate
  activity: Activity
}

export const UiContext = createContext<UiServices | undefined>(undefined)

export function useUi(): UiServices {
  return useContext(UiContext) as UiServices
}

/** Like `useState`, but the value is kept under `key` while the view is unmounted, as after switching tabs. */
export function useViewState<Value>(key: string, initialValue: Value): [Value, Dispatch<SetStateAction<Value>>] {
  const { viewState } = useUi().activity
  const [value, setValue] = useState(() => (viewState.has(key) ? (viewState.get(key) as Value) : initialValue))
  useEffect(() => void viewState.set(key, value), [viewState, key, value])
  return [value, setValue]
}
