import type { DotState } from '@deepseek-ai/dsh-client-ui-primitives'
import { callOperation, type ResultOf } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { AsyncContent, Notice } from '../components/Notice.tsx'
import { RowSummary } from '../components/RowSummary.tsx'
import { createSection, VirtualList } from '../components/VirtualList.tsx'
import { useUi } from '../context.ts'
import { formatRelativeTime, type Translate } from '../format.ts'
import { createCloseQuestion } from '../questions.ts'
import { Resource, usePolling } from '../resource.ts'
import { formatSize } from '../size.ts'

type ProcessListing = ResultOf<'processes'>
type Process = ProcessListing['hosts' | 'runners' | 'leftovers'][number]

const JANITOR_DOT_STATES: Record<ProcessListing['janitor']['state'], DotState> = {
  working: 'done',
  'dry-run': 'idle',
  off: 'idle',
  stopped: 'idle',
  paused: 'warning',
  failing: 'warning',
  'trial-failed': 'warning',
}

const processListing = new Resource(() => callOperation('processes', {}))

export function ProcessesView() {
  const { t } = useUi()
  return (
    <AsyncContent state={usePolling(processListing)} retry={processListing.refresh}>
      {({ janitor, leftovers, runners, hosts }) => (
        <>
          <Notice state={JANITOR_DOT_STATES[janitor.state]} text={janitor.text} />
          {leftovers.length === 0 && <p className="custodian-hint">{t('empty.leftovers')}</p>}
          <VirtualList
            items={[
              ...createProcessSection(t('heading.leftovers'), leftovers, (process) => (
                <LeftoverRow leftover={process} />
              )),
              ...createProcessSection(t('heading.runners'), runners, (process) => (
                <ProcessRow process={process} note={process.reason.message} />
              )),
              ...createProcessSection(t('heading.hosts'), hosts, (process) => <ProcessRow process={process} />),
            ]}
          />
        </>
      )}
    </AsyncContent>
  )
}

function createProcessSection<Row extends Process>(
  title: string,
  processes: Row[],
  renderRow: (process: Row) => JSX.Element,
) {
  const items = processes.map((process) => ({
    key: `${process.pid} ${process.started}`,
    render: () => renderRow(process),
  }))
  return createSection(title, processes.length, items)
}

function formatFacts(t: Translate, { memory, age }: Process): string[] {
  return [formatSize(memory), t('process.started', { ago: formatRelativeTime(t, Date.now() - age * 1000) })]
}

function ProcessRow({ process, note }: { process: Process; note?: string }) {
  const { t } = useUi()
  return (
    <fieldset className="custodian-row" aria-label={`${process.program} ${process.pid}`}>
      <RowSummary title={process.program} subtitle={`PID ${process.pid}`} facts={formatFacts(t, process)} note={note} />
    </fieldset>
  )
}

function LeftoverRow({ leftover }: { leftover: ProcessListing['leftovers'][number] }) {
  const ui = useUi()
  const { t, activity } = ui
  const { program, pid, ports, origin, parent } = leftover
  const name = ports.length > 0 ? t('process.withPorts', { program, ports: ports.join(t('comma')) }) : program
  return (
    <fieldset className="custodian-row" aria-label={`${program} ${pid}`}>
      <RowSummary
        title={name}
        subtitle={`PID ${pid}`}
        facts={[
          ...formatFacts(t, leftover),
          origin !== null && t('process.from', { name: origin }),
          parent !== null && t('process.childOf', { pid: parent }),
        ]}
      />
      <ActionButton onPress={() => activity.openQuestion(createCloseQuestion(ui, leftover, name))}>
        {t('process.close')}
      </ActionButton>
    </fieldset>
  )
}
