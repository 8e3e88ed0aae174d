// The command line and the environment of the worker process.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { homedir } from 'node:os'
import { basename, dirname, join } from 'node:path'
import { fileURLToPath } from 'node:url'

/** The directory that the host has loaded this plugin from. */
export const BUNDLE_DIRECTORY = dirname(fileURLToPath(import.meta.url))

/** Return the profile that this plugin is installed in, for use while the host does not say where its home is. */
export function locateProfile(): { home: string; name: string } | undefined {
  const profileDirectory = dirname(dirname(BUNDLE_DIRECTORY))
  const profilesDirectory = dirname(profileDirectory)
  if (basename(profilesDirectory) !== 'profiles') return undefined
  return { home: dirname(profilesDirectory), name: basename(profileDirectory) }
}

// Only what Python needs to run. The host's own environment holds API keys.
const INHERITED_VARIABLES =
  /^(PATH|PATHEXT|HOME|USERPROFILE|APPDATA|LOCALAPPDATA|XDG_CACHE_HOME|SYSTEMROOT|SYSTEMDRIVE|WINDIR|TEMP|TMP|TMPDIR|LANG|LC_\w+|PYTHONPATH|LD_LIBRARY_PATH|WINE\w+)$/i

export function spawnWorker(python: string, home: string): ChildProcessWithoutNullStreams {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED_VARIABLES.test(name))
  // On Windows `python` may be an install manager, which would download a Python without asking.
  const env = { ...Object.fromEntries(inherited), PYTHON_MANAGER_AUTOMATIC_INSTALL: 'false' }
  // Without a prefix, Python writes .pyc files into its own tree, which in the macOS Desktop app is a signed bundle.
  const bytecodeDirectory = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'dsh-custodian', 'bytecode')
  const options = ['-X', 'utf8', '-X', `pycache_prefix=${bytecodeDirectory}`]
  const args = [...options, join(BUNDLE_DIRECTORY, 'dsh-custodian.pyz'), 'worker']
  return spawn(python, args, { cwd: home, env, windowsHide: true })
}
