// Builds the bundle that the wheel ships. `host` or `client` as an argument builds that half only.
import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build } from 'esbuild'

const source = import.meta.dirname
const python = join(source, '../src/dsh_custodian')
const output = join(python, 'plugin')
const version = readFileSync(join(python, '__init__.py'), 'utf8').match(/^__version__ = "(.+)"$/m)[1]
const { name, ...manifest } = JSON.parse(readFileSync(join(source, 'bundle/package.json'), 'utf8'))

const halves = {
  host: {
    entryPoints: ['host/index.ts', 'host/validationThread.ts'],
    outdir: output,
    format: 'esm',
    platform: 'node',
    target: 'node22', // it runs on the host's own Node, not on the one that builds it
    external: ['@deepseek-ai/*'],
  },
  // The GUI runs a classic script, and lends it React and its other shared modules through `require`.
  client: {
    entryPoints: ['client/index.ts'],
    outfile: join(output, 'client.js'),
    format: 'cjs',
    target: 'es2022',
    external: ['@deepseek-ai/*', '@tanstack/react-virtual', 'react', 'react-dom'],
    loader: { '.css': 'text' },
    banner: { js: `window.__ModuleLoader__.load({ id: "${name}", factory(require) { const module = {};` },
    footer: { js: 'return module.exports; } });' },
  },
}

const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(halves)
if (!wanted.every((half) => Object.hasOwn(halves, half))) {
  console.error('usage: npm run build [-- host | client]')
  process.exit(2)
}

cpSync(join(source, 'bundle'), output, { recursive: true })
cpSync(join(source, '../LICENSE'), join(output, 'LICENSE'))
writeFileSync(join(output, 'package.json'), `${JSON.stringify({ name, version, ...manifest }, null, 2)}\n`)
for (const half of wanted) {
  await build({
    ...halves[half],
    absWorkingDir: source,
    bundle: true,
    charset: 'utf8',
    define: { PLUGIN_VERSION: JSON.stringify(version) },
  })
}
