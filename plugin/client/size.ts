const SIZE_UNITS = ['B', 'KB', 'MB', 'GB']
// Python rounds a tie to the even digit, whereas `toFixed` rounds it up.
const ROUNDING = { roundingMode: 'halfEven', useGrouping: false } as const
const INTEGER_FORMAT = new Intl.NumberFormat('en', { ...ROUNDING, maximumFractionDigits: 0 })
const ONE_DECIMAL_FORMAT = new Intl.NumberFormat('en', {
  ...ROUNDING,
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
})

/** Return a size with at most three digits, such as `91.8 KB`. Must match `format_size` in text.py. */
export function formatSize(byteCount: number): string {
  let value = byteCount
  let unitIndex = 0
  while (value >= 1000 && unitIndex < SIZE_UNITS.length - 1) {
    value /= 1024
    unitIndex += 1
  }
  const format = unitIndex === 0 || value >= 100 ? INTEGER_FORMAT : ONE_DECIMAL_FORMAT
  return `${format.format(value)} ${SIZE_UNITS[unitIndex]}`
}
