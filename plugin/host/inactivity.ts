// A record of why the plugin could not become active in a host, which `dsh-custodian status` shows.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { locateProfile } from './launch.ts'

function getRecordPath(): string | undefined {
  const profile = locateProfile()
  return profile && join(profile.home, 'agent-manager', 'plugin', `inactive-${profile.name}.json`)
}

export function writeInactivityRecord(hostVersion: string | null, missingServices: string[]): void {
  const path = getRecordPath()
  if (!path) return
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
    writeFileSync(path, JSON.stringify({ version: 1, host_version: hostVersion, missing: missingServices }))
  } catch {
    // The record is informational, and must not affect the host.
  }
}

export function deleteInactivityRecord(): void {
  const path = getRecordPath()
  try {
    if (path) rmSync(path, { force: true })
  } catch {
    // `status` ignores the record while a worker is running.
  }
}
