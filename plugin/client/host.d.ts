// Declares the subset of the host's web GUI that this client uses.

declare module '*.css' {
  const text: string
  export default text
}

declare function require<Module>(path: string): Module

declare namespace Host {
  type Select<State> = <Selected>(selector: (state: State) => Selected) => Selected
  type Dispose = () => void

  interface Projections {
    subagentCatalog?: { id: string }[]
    /** Hosts from 0.2.2 list no members. */
    agentTeam?: { members?: { id: string }[] }
  }

  /** The props that every slot passes to its entries. */
  interface SlotProps {
    useSessions: Select<{
      ids: string[]
      projectionsBySession: Record<string, { values: Projections }>
    }>
    useSessionStatus: Select<ReadonlyMap<string, { running: boolean }>>
  }

  interface SessionState {
    removed?: boolean
    subagent?: { address: { parentSessionId: string } } | null
    openState?: 'cold' | 'loading' | 'open' | 'error'
    promptError?: object | null
    lastAgentError?: string | null
  }

  /** The props of the slots `conversation.session.header.actions` and `conversation.input.dock`. */
  interface HeaderProps extends SlotProps {
    sessionId: string
    useSession: Select<SessionState>
  }

  /** The props of the slot `sidebar.workspaces.session.menu.item`. */
  interface MenuProps {
    sessionId: string
    displayTitle: string
    useMenuOpenState(): [boolean, (open: boolean) => void]
  }

  interface SlotEntry {
    name: string
    id?: string
    key?: string
    order?: number
    locale?: string
    label?(): string
    /** Return additional props for the component. */
    inject?(): object
  }
  type Component<Props> = import('react').ComponentType<Props>

  interface ConfigScope {
    subscribe(listener: () => void): Dispose
    getSnapshot(): { revision?: number; value?: Record<string, unknown> }
    mutate(changes: object[], expectedRevision?: number): Promise<boolean>
  }

  /** By session id. `mainView` is positive for the session that is open. */
  type SessionSummaries = Record<string, { retainedBy?: { mainView?: number } }>

  interface DirectoryListing {
    path: string
    /** From the root down to `path`. */
    crumbs: { path: string }[]
    entries: { name: string; path: string; hidden: boolean }[]
  }

  interface SessionBinding {
    /** `resync`, which loads the history again, is private. */
    session: { getSnapshot(): SessionState; resync?(): Promise<void> }
  }

  interface OptionalServices {
    layout: { panelInfo?: { getSnapshot(): { activePanelId: string | null } }; selectPanel(id: string): void }
    sessions: {
      list: { getSnapshot(): { byId: SessionSummaries } }
      binding?(sessionId: string): SessionBinding | undefined
    }
    /** `clearMain` is private. */
    uiWorkspace: {
      openSession(sessionId: string): void
      startSession(): void
      pickDirectory?(): Promise<string | null>
      listDirectory?(path?: string): Promise<DirectoryListing>
      clearMain?(): void
    }
  }

  interface Context {
    get<Name extends keyof OptionalServices>(name: Name): OptionalServices[Name] | undefined
    inject(services: string[], callback: (ctx: Context) => void): void
    effect(start: () => Dispose): void
    locale: {
      register(namespace: string, dictionaries: Record<'en' | 'zh', Record<string, string>>): Dispose
      bind(namespace: string): (key: string, values?: Record<string, string | number>) => string
    }
    configForms: { get(rowId: string): ConfigScope }
    slots: {
      inject(slot: string, register: () => Dispose): void
      register<Props>(entry: SlotEntry, component: Component<Props>): Dispose
    }
  }
}

declare module '@tanstack/react-virtual' {
  export function useVirtualizer(options: {
    count: number
    overscan: number
    getScrollElement(): Element | null
    getItemKey(index: number): string
    estimateSize(index: number): number
  }): {
    getTotalSize(): number
    getVirtualItems(): { index: number; key: string; start: number }[]
    measureElement(element: Element | null): void
  }
}

declare module '@deepseek-ai/dsh-client-ui-primitives' {
  import type { ComponentProps, FC, ReactNode, RefObject } from 'react'

  export type ButtonProps = ComponentProps<'button'> & {
    variant?: 'ghost' | 'outline' | 'primary'
    size?: 'sm' | 'md'
    icon?: ReactNode
  }
  export const Button: FC<ButtonProps>

  interface Toggle {
    label: string
    checked: boolean
    disabled?: boolean
    className?: string
    onChange(checked: boolean): void
  }
  export const Checkbox: FC<Toggle>
  export const Switch: FC<Toggle>
  export const Input: FC<ComponentProps<'input'> & { icon?: ReactNode }>
  export const Tag: FC<{ tone?: 'outline' | 'neutral' | 'info' | 'warning'; children: ReactNode }>
  export type DotState = 'ongoing' | 'done' | 'idle' | 'warning' | 'error'
  export const StateDot: FC<{ state: DotState }>
  export function SegmentedControl<Value extends string>(props: {
    id: string
    label: string
    value: Value
    options: { value: Value; label: string }[]
    className?: string
    onChange(value: NoInfer<Value>): void
  }): ReactNode

  export const Modal: FC<{
    open: boolean
    title: string
    description?: string
    closeLabel: string
    className?: string
    contentClassName?: string
    footer: ReactNode
    children: ReactNode
    onClose(click?: { detail: number }): void
  }>
  export const Toast: FC<{
    text: ReactNode
    tone?: 'success'
    icon?: ReactNode
    holdMs: number
    actions?: { prefix?: string; label: string; onClick(): void }[]
    onDone(): void
  }>
  export const Menu: FC<{
    open: boolean
    anchor: ReactNode
    items: { id: string; label: string }[]
    selectedId: string
    portal?: boolean
    autoFocus?: boolean
    onSelect(id: string): void
    onClose(): void
  }>
  export const MenuItemButton: FC<{
    icon?: ReactNode
    danger?: boolean
    disabled?: boolean
    separatorBefore?: boolean
    children: ReactNode
    onSelect(): void
  }>

  export function relativeTime(
    then: number,
    now: number,
  ): { unit: 'now' | 'minutes' | 'hours' | 'days' | 'months' | 'years'; n: number }

  type Ref = RefObject<HTMLElement>
  export function useDismissOnOutsidePointer(anchor: Ref, open: boolean, dismiss: () => void, panel: Ref): void
  /** Traps the focus in `dialog`, calls `close` on Esc, and restores the focus afterwards. */
  export function useModalLayer(dialog: Ref, open: boolean, close: () => void): void

  export interface FormState {
    available: boolean
    writable: boolean
    dirty: boolean
    invalid: boolean
    saving: boolean
    failed: boolean
  }
  export interface FieldState {
    text: string
    overridden: boolean
    invalid: boolean
  }
  export interface FieldSpec {
    field: string
    format(value: unknown): string
    parse(text: string): { kind: 'clear' } | { kind: 'set'; value: unknown } | undefined
  }
  export interface FormActions {
    edit(field: string, text: string): void
    resetField(field: string): void
    save(): void
    discard(): void
  }
  export class SettingsFormModel {
    constructor(scope: Host.ConfigScope, fields: FieldSpec[])
    shell(): FormState
    field(name: string): FieldState
    actions(): FormActions
    /** Return a store, which a slot entry's `hooks` property converts to a hook. */
    bind(project: () => unknown): object
    dispose(): void
  }
  export const SettingsForm: FC<{
    labels: Record<'unavailable' | 'readOnly' | 'saveFailed' | 'save' | 'saving', string>
    state: FormState
    children: ReactNode
    onSave(): void
    onDiscard(): void
  }>
  export const SettingsValueField: FC<
    FieldState &
      Record<'id' | 'label' | 'hint' | 'overriddenLabel' | 'resetLabel' | 'invalidLabel', string> & {
        numeric: boolean
        disabled: boolean
        onEdit(text: string): void
        onReset(): void
      }
  >
}
