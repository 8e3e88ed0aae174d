import { type CSSProperties, type RefObject, useLayoutEffect, useState } from 'react'

const GAP_PX = 5
const VIEWPORT_MARGIN_PX = 16

/** Return the fixed position that puts the panel below its anchor and inside the viewport. Null until it is measured. */
export function usePanelPosition(anchorRef: RefObject<HTMLElement>, panelRef: RefObject<HTMLElement>) {
  const [position, setPosition] = useState<CSSProperties | null>(null)
  useLayoutEffect(() => {
    function updatePosition() {
      if (!anchorRef.current || !panelRef.current) return
      const anchor = anchorRef.current.getBoundingClientRect()
      const { offsetWidth, offsetHeight } = panelRef.current
      setPosition({
        left: clampToViewport(anchor.left, offsetWidth, window.innerWidth),
        top: clampToViewport(anchor.bottom + GAP_PX, offsetHeight, window.innerHeight),
      })
    }
    updatePosition()
    window.addEventListener('resize', updatePosition)
    return () => window.removeEventListener('resize', updatePosition)
  }, [anchorRef, panelRef])
  return position
}

function clampToViewport(offset: number, panelLength: number, viewportLength: number): number {
  return Math.max(VIEWPORT_MARGIN_PX, Math.min(offset, viewportLength - panelLength - VIEWPORT_MARGIN_PX))
}
