// The host's directory picker. It is either a dialog of the operating system, or a service that lists directories.

/** The Desktop app shows the system's dialog through its own window. */
const desktopPicker = (globalThis as { __DSH_DIRECTORY_PICKER__?: { pick(): Promise<string | null> } })
  .__DSH_DIRECTORY_PICKER__

let getService: () => Host.OptionalServices['uiWorkspace'] | undefined = () => undefined

export function setPickerProvider(provider: typeof getService): void {
  getService = provider
}

export function hasPicker(): boolean {
  return Boolean(desktopPicker ?? getService()?.pickDirectory ?? getService()?.listDirectory)
}

/** Return the subdirectories of `path`, or of the user's home. Undefined if the host has a dialog, or `path` is bad. */
export async function listDirectory(path?: string): Promise<Host.DirectoryListing | undefined> {
  return getService()
    ?.listDirectory?.(path)
    .catch(() => undefined)
}

/** Open the system's dialog, and return the chosen directory, or nothing if the user cancels. */
export async function pickDirectory(): Promise<string | null | undefined> {
  return desktopPicker ? desktopPicker.pick() : getService()?.pickDirectory?.()
}
