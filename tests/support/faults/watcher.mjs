// A test plugin that records the host's session listings and announcements in `watched.jsonl`. It also simulates a
// virus scanner, by failing as many renames of cache records as `renames-to-refuse` says. Both files are in the
// profile's directory.
import fs from 'node:fs'
import { syncBuiltinESMExports } from 'node:module'
import { join } from 'node:path'

export const inject = ['profileContext']

export function apply(ctx) {
  const failureCountPath = join(ctx.profileContext.dir, 'renames-to-refuse')
  const logPath = join(ctx.profileContext.dir, 'watched.jsonl')
  const record = (entry) => fs.appendFileSync(logPath, `${JSON.stringify(entry)}\n`)

  const rename = fs.promises.rename
  fs.promises.rename = async (source, target) => {
    const remainingCount = fs.existsSync(failureCountPath) ? Number(fs.readFileSync(failureCountPath, 'utf8')) : 0
    if (remainingCount === 0 || !target.includes('session_projcache')) return rename(source, target)
    fs.writeFileSync(failureCountPath, String(remainingCount - 1))
    throw Object.assign(new Error(`EPERM: operation not permitted, rename '${target}'`), { code: 'EPERM' })
  }
  syncBuiltinESMExports()

  ctx.on('api-session/added', (added) => record({ added }))
  ctx.inject(['sessionController'], (scope) => {
    const controller = Object.getPrototypeOf(scope.sessionController)
    const list = controller.list
    let activeCount = 0
    controller.list = async function (...args) {
      record({ listsAtOnce: ++activeCount })
      try {
        return await list.apply(this, args)
      } finally {
        activeCount--
      }
    }
  })
}
