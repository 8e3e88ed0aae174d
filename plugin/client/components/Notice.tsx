import { type DotState, StateDot } from '@deepseek-ai/dsh-client-ui-primitives'
import type { ReactNode } from 'react'
import { useUi } from '../context.ts'
import { formatError } from '../format.ts'
import type { ResourceState } from '../resource.ts'
import { GuardedButton } from './buttons.tsx'

export function Dot({ state }: { state: DotState }) {
  return (
    <span className="custodian-dot">
      <StateDot state={state} />
    </span>
  )
}

interface NoticeProps {
  state: DotState
  text: string
  role?: 'alert'
  /** The action buttons. */
  children?: ReactNode
}

export function Notice({ state, text, role, children }: NoticeProps) {
  return (
    <div className="custodian-notice" role={role}>
      <Dot state={state} />
      <p>{text}</p>
      {children}
    </div>
  )
}

interface AsyncContentProps<Data> {
  state: ResourceState<Data>
  retry(): void
  children(data: Data): ReactNode
}

/** Renders `children` once `state` has data, a placeholder until then, and the latest error if there is one. */
export function AsyncContent<Data>({ state: { data, error }, retry, children }: AsyncContentProps<Data>) {
  const { t } = useUi()
  return (
    <>
      {error !== undefined && (
        <Notice state="error" role="alert" text={formatError(t, error)}>
          <GuardedButton variant="outline" onPress={retry}>
            {t('retry')}
          </GuardedButton>
        </Notice>
      )}
      {data !== undefined && children(data)}
      {data === undefined && error === undefined && (
        <p className="custodian-placeholder" role="status">
          <Dot state="ongoing" />
          {t('loading')}
        </p>
      )}
    </>
  )
}
