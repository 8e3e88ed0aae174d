// A missing service or an exception at the top level would prevent the whole GUI from loading. The host isolates both
// inside a nested `inject`, so the other modules are evaluated there.
export function apply(ctx: Host.Context): void {
  ctx.inject(['slots', 'locale'], (inner) => require<typeof import('./mount.ts')>('./mount.ts').mount(inner))
}
