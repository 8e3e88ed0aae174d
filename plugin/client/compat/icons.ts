// The host's icons. One that a later host has dropped renders nothing, so that it takes no feature with it.
import type { FC } from 'react'
import { loadSharedModule, PRIMITIVES } from './features.ts'

type Icon = FC<{ size?: number; className?: string }>

function getIcon(name: string): Icon {
  return (loadSharedModule(PRIMITIVES)[name] as Icon | undefined) ?? (() => null)
}

export const IconChevronDownOutlineRegular = getIcon('IconChevronDownOutlineRegular')
export const IconChevronRightOutlineRegular = getIcon('IconChevronRightOutlineRegular')
export const IconCloseOutlineRegular = getIcon('IconCloseOutlineRegular')
export const IconFolderOpenOutlineRegular = getIcon('IconFolderOpenOutlineRegular')
export const IconSearchOutlineRegular = getIcon('IconSearchOutlineRegular')
export const IconShieldOutlineRegular = getIcon('IconShieldOutlineRegular')
export const IconSlidersTwoOutlineRegular = getIcon('IconSlidersTwoOutlineRegular')
export const IconTrashOutlineRegular = getIcon('IconTrashOutlineRegular')
export const IconWarningOutlineRegular = getIcon('IconWarningOutlineRegular')
