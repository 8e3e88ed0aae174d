import { useVirtualizer } from '@tanstack/react-virtual'
import { type ReactNode, useCallback, useRef } from 'react'

const ROW_HEIGHT = 48

/** A row of a VirtualList. `render` is called only while the row is in or near the viewport. */
export interface ListItem {
  key: string
  render(): ReactNode
}

interface Props {
  items: ListItem[]
  empty?: string
  /** Makes the list focusable, for keyboard scrolling of rows that have no controls. */
  label?: string
  rowHeight?: number
}

export function VirtualList({ items, empty, label, rowHeight = ROW_HEIGHT }: Props) {
  const scrollContainer = useRef<HTMLDivElement>(null)
  const virtualizer = useVirtualizer({
    count: items.length,
    overscan: 4,
    getScrollElement: () => scrollContainer.current,
    getItemKey: useCallback((index: number) => items[index]?.key ?? '', [items]),
    estimateSize: () => rowHeight,
  })
  return (
    <div className="custodian-list" ref={scrollContainer} tabIndex={label ? 0 : undefined}>
      {items.length === 0 && empty && <p className="custodian-placeholder">{empty}</p>}
      <ul aria-label={label} style={{ height: virtualizer.getTotalSize() }}>
        {virtualizer.getVirtualItems().map(({ index, key, start }) => (
          <li
            key={key}
            ref={virtualizer.measureElement}
            data-index={index}
            aria-posinset={index + 1}
            aria-setsize={items.length}
            style={{ top: start }}
          >
            {items[index]?.render()}
          </li>
        ))}
      </ul>
    </div>
  )
}

/** Return `items` preceded by a heading, or an empty array if there are none. */
export function createSection(title: string, total: number, items: ListItem[]): ListItem[] {
  const render = () => (
    <h3>
      {title} <span className="custodian-count">{total}</span>
    </h3>
  )
  return items.length > 0 ? [{ key: `heading ${title}`, render }, ...items] : []
}
