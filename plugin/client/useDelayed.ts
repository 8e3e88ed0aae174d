import { useEffect, useState } from 'react'

/** Return whether `condition` has been true for `delayMs`. */
export function useDelayed(condition: boolean, delayMs: number): boolean {
  const [hasElapsed, setHasElapsed] = useState(false)
  useEffect(() => {
    if (!condition) return
    const timer = setTimeout(() => setHasElapsed(true), delayMs)
    return () => {
      clearTimeout(timer)
      setHasElapsed(false)
    }
  }, [condition, delayMs])
  return condition && hasElapsed
}
