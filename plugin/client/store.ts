import { useSyncExternalStore } from 'react'

/** Observable state whose lifetime is independent of the components that render it. */
export class Store<State> {
  #state: State
  #listeners = new Set<() => void>()

  constructor(initial: State) {
    this.#state = initial
  }

  getState = (): State => this.#state

  subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }

  protected update(changes: Partial<State>): void {
    this.#state = { ...this.#state, ...changes }
    for (const listener of this.#listeners) listener()
  }
}

export function useStore<State>(store: Store<State>): State {
  return useSyncExternalStore(store.subscribe, store.getState)
}

export function sleep(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds))
}
