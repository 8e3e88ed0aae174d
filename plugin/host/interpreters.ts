// Finding candidate Python interpreters. Whether one is usable is found out by starting the worker on it.
import { lstat, readdir, readFile, realpath } from 'node:fs/promises'
import { homedir } from 'node:os'
import { delimiter, isAbsolute, join } from 'node:path'

const IS_WINDOWS = process.platform === 'win32'
const POSIX_NAMES = ['python3', 'python', 'python3.15', 'python3.14', 'python3.13', 'python3.12']
const WINDOWS_NAMES = ['python.exe', 'python3.exe', 'py.exe']
// An app that was started from the Dock has none of these on its PATH.
const MAC_DIRECTORIES = [
  '/opt/homebrew/bin',
  '/usr/local/bin',
  '/Library/Frameworks/Python.framework/Versions/Current/bin',
]
// Apple's own is too old, and without the developer tools it opens a window that offers to download them.
const MAC_STUB = '/usr/bin/python3'

/**
 * Yield the candidates in the order in which to try them. The later ones are searched for only if they are needed.
 * `setting` and the recorded interpreter are yielded even if they are missing, so that the user is told.
 */
export async function* findPythons(setting: string | undefined, bundleDirectory: string, home: string) {
  const seenPaths = new Set<string>()
  async function isNew(path: string): Promise<boolean> {
    const file = await realpath(path).catch(() => path)
    if (seenPaths.has(file)) return false
    seenPaths.add(file)
    return true
  }

  for (const path of [setting, await readRecordedPython(bundleDirectory)]) {
    if (path !== undefined && (await isNew(path))) yield path
  }
  for (const path of [...getDesktopPythons(home), ...(await getSystemPythons())]) {
    if ((await isExistingFile(path)) && (await isNew(path))) yield path
  }
}

/** Return the program that the `python` setting names. Paths are often pasted with quotes around them. */
export function parsePythonSetting(value: unknown): string | undefined {
  const unquoted = String(value ?? '')
    .trim()
    .replace(/^"(.*)"$/, '$1')
  return unquoted.replace(/^~(?=[/\\])/, homedir) || undefined
}

/** Return the Python that ran `dsh-custodian install`. A bundle that the host installed has none. */
async function readRecordedPython(bundleDirectory: string): Promise<string | undefined> {
  try {
    const { python } = JSON.parse(await readFile(join(bundleDirectory, 'interpreter.json'), 'utf8'))
    return typeof python === 'string' ? python : undefined
  } catch {
    return undefined
  }
}

/** Return the possible paths of the Desktop app's Python. Its builds differ in how they tell the host of it. */
function getDesktopPythons(home: string): string[] {
  const runtimes = [
    process.env.DSH_PRIMARY_RUNTIME,
    process.env.DSH_BUNDLED_PRIMARY_RUNTIME,
    process.argv[4],
    join(home, 'dsh-runtimes', 'dsh-primary-runtime'),
  ]
  const program = IS_WINDOWS ? 'python.exe' : 'bin/python3'
  return runtimes.filter(isAbsolutePath).map((runtime) => join(runtime, 'dependencies', 'python', program))
}

async function getSystemPythons(): Promise<string[]> {
  const pathDirectories = (process.env.PATH ?? '').split(delimiter).filter(isAbsolutePath)
  if (IS_WINDOWS) return joinProgramPaths([...pathDirectories, ...(await listWindowsInstallations())], WINDOWS_NAMES)
  if (process.platform !== 'darwin') return joinProgramPaths(pathDirectories, POSIX_NAMES)
  return joinProgramPaths([...pathDirectories, ...MAC_DIRECTORIES], POSIX_NAMES).filter((path) => path !== MAC_STUB)
}

/** Return the directories of python.org's installers. The PATH of a running host does not learn of a new installation. */
async function listWindowsInstallations(): Promise<string[]> {
  const { LOCALAPPDATA: local, ProgramFiles: programs } = process.env
  const parents = [local && join(local, 'Programs', 'Python'), local && join(local, 'Python'), programs]
  const directories: string[] = []
  for (const parent of parents.filter(isAbsolutePath)) {
    for (const name of await readdir(parent).catch(() => [])) {
      if (/^python/i.test(name)) directories.push(join(parent, name))
    }
  }
  return directories
}

function joinProgramPaths(directories: string[], names: string[]): string[] {
  return names.flatMap((name) => directories.map((directory) => join(directory, name)))
}

/** A relative path would name a program from whichever project the host was started in. */
function isAbsolutePath(path: string | undefined): path is string {
  return path !== undefined && isAbsolute(path)
}

/** Uses `lstat`, because the aliases through which the Microsoft Store offers Python cannot be followed. */
async function isExistingFile(path: string): Promise<boolean> {
  const status = await lstat(path).catch(() => undefined)
  return status !== undefined && !status.isDirectory()
}
