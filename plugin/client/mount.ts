import { createElement } from 'react'
import type { Activity } from './activity.ts'
import { setLanguageProvider } from './api.ts'
import { FEATURES, findMissingExports } from './compat/features.ts'
import { IconShieldOutlineRegular } from './compat/icons.ts'
import { UnavailableFeatures } from './compat/UnavailableFeatures.tsx'
import type { Translate } from './format.ts'
import { en } from './locale/en.ts'
import { zh } from './locale/zh.ts'
import { setPickerProvider } from './move/directoryPicker.ts'
import { Navigation } from './navigation.ts'
import componentsCss from './style/components.css'
import moveCss from './style/move.css'
import pageCss from './style/page.css'
import panelCss from './style/panel.css'

/** The id of the package, its configuration row, its locale namespace and its page. */
const PLUGIN_ID = 'dsh-custodian'

export function mount(ctx: Host.Context): void {
  ctx.effect(() => ctx.locale.register(PLUGIN_ID, { en, zh }))
  ctx.effect(addStyles)
  const t: Translate = ctx.locale.bind(PLUGIN_ID)
  setLanguageProvider(() => t('language'))
  setPickerProvider(() => ctx.get('uiWorkspace'))

  const pageLink = { name: 'sidebar.panellist', id: PLUGIN_ID, order: 20, label: () => t('product') }
  registerSlotEntry(ctx, pageLink, ({ size }: { size: number }) => createElement(IconShieldOutlineRegular, { size }))

  // Each feature's modules are evaluated only if the host has all that they import.
  const features = FEATURES.filter((feature) => findMissingExports(feature).length === 0)
  if (!features.includes('page')) registerSlotEntry(ctx, { name: 'main', key: PLUGIN_ID }, UnavailableFeatures)
  if (features.length === 0) return

  const { Activity } = require<typeof import('./activity.ts')>('./activity.ts')
  // The overlay is always mounted, so it also displays what the other entry points cannot while they are closed.
  const overlayActivity = new Activity(t, { jobKey: `${PLUGIN_ID}.sidebar-job` })
  const navigation = new Navigation(ctx, PLUGIN_ID)
  if (features.includes('page')) mountPage(ctx, t, overlayActivity, navigation)
  if (features.includes('panel')) mountPanel(ctx, overlayActivity, navigation)
  if (features.includes('menu')) mountMenuItemAndOverlay(ctx, overlayActivity)
  if (features.includes('menu')) mountRepairNotice(ctx, overlayActivity, navigation)
  if (features.includes('settings')) ctx.inject(['configForms'], (scope) => mountSettings(scope, overlayActivity))
}

function mountPage(ctx: Host.Context, t: Translate, overlayActivity: Activity, navigation: Navigation): void {
  const { createPageState, Page } = require<typeof import('./page/Page.tsx')>('./page/Page.tsx')
  const props = { ...createPageState(t, overlayActivity), navigation }
  registerSlotEntry(ctx, { name: 'main', key: PLUGIN_ID, inject: () => props }, Page)
}

function mountPanel(ctx: Host.Context, overlayActivity: Activity, navigation: Navigation): void {
  const { HeaderAction } = require<typeof import('./panel/HeaderAction.tsx')>('./panel/HeaderAction.tsx')
  const props = { overlayActivity, navigation }
  const slot = 'conversation.session.header.actions'
  registerSlotEntry(ctx, { name: slot, id: PLUGIN_ID, order: 20, inject: () => props }, HeaderAction)
}

function mountMenuItemAndOverlay(ctx: Host.Context, activity: Activity): void {
  const { DeleteMenuItem } = require<typeof import('./sidebar/DeleteMenuItem.tsx')>('./sidebar/DeleteMenuItem.tsx')
  const { MoveMenuItem } = require<typeof import('./sidebar/MoveMenuItem.tsx')>('./sidebar/MoveMenuItem.tsx')
  const { Overlay } = require<typeof import('./components/Overlay.tsx')>('./components/Overlay.tsx')
  const props = { activity }
  const slot = 'sidebar.workspaces.session.menu.item'
  registerSlotEntry(ctx, { name: slot, id: `${PLUGIN_ID}.move`, order: 490, inject: () => props }, MoveMenuItem)
  registerSlotEntry(ctx, { name: slot, id: `${PLUGIN_ID}.delete`, order: 500, inject: () => props }, DeleteMenuItem)
  registerSlotEntry(ctx, { name: 'shell.overlay', id: PLUGIN_ID, inject: () => props }, Overlay)
}

/** The notice asks and reports through the overlay, which belongs to the feature `menu`. */
function mountRepairNotice(ctx: Host.Context, activity: Activity, navigation: Navigation): void {
  const { RepairNotice } = require<typeof import('./panel/RepairNotice.tsx')>('./panel/RepairNotice.tsx')
  const props = { activity, navigation }
  const slot = 'conversation.input.dock'
  registerSlotEntry(ctx, { name: slot, id: PLUGIN_ID, order: -10, inject: () => props }, RepairNotice)
}

function mountSettings(ctx: Host.Context, overlayActivity: Activity): void {
  const { createSettingsForm } = require<typeof import('./settings/form.ts')>('./settings/form.ts')
  const { Settings } = require<typeof import('./settings/Settings.tsx')>('./settings/Settings.tsx')
  const { props, dispose } = createSettingsForm(ctx.configForms.get(PLUGIN_ID))
  ctx.effect(() => dispose)
  const entry = { name: 'plugins.bundle.config', key: PLUGIN_ID, inject: () => ({ ...props, overlayActivity }) }
  registerSlotEntry(ctx, entry, Settings)
}

/** Register `component` in the slot `entry.name` whenever the host provides that slot. */
function registerSlotEntry<Props>(ctx: Host.Context, entry: Host.SlotEntry, component: Host.Component<Props>): void {
  ctx.slots.inject(entry.name, () => ctx.slots.register({ ...entry, locale: PLUGIN_ID }, component))
}

function addStyles(): Host.Dispose {
  const style = document.createElement('style')
  style.dataset.plugin = PLUGIN_ID
  style.textContent = [componentsCss, panelCss, pageCss, moveCss].join('\n')
  document.head.append(style)
  return () => style.remove()
}
