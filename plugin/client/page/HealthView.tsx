import { useEffect } from 'react'
import type { Finding } from '../../generated/operations.ts'
import { getErrorCode, type ResultOf } from '../api.ts'
import { TaskProgress } from '../components/ActivityBar.tsx'
import { ActionButton } from '../components/buttons.tsx'
import { Notice } from '../components/Notice.tsx'
import { RowSummary } from '../components/RowSummary.tsx'
import { createSection, VirtualList } from '../components/VirtualList.tsx'
import { useUi } from '../context.ts'
import { formatCount, formatError, joinSentences } from '../format.ts'
import { MoveButton } from '../move/MoveButton.tsx'
import { useStore } from '../store.ts'
import type { HealthCheck } from './healthCheck.ts'
import {
  applyRepairs,
  describeFinding,
  getFindingTitle,
  hasMissingProject,
  hasPlainRepair,
  RepairButtons,
} from './repairs.tsx'

type Report = ResultOf<'doctor'>
type Group = [Finding, ...Finding[]]

const ROW_HEIGHT = 56

/** Return the findings that have the same cause and the same repair, in the order of their first occurrence. */
function groupByCause(findings: Finding[]): Group[] {
  const groups = new Map<string, Group>()
  for (const finding of findings) {
    const key = [finding.cause, finding.fix, finding.salvage].join('\n')
    const group = groups.get(key)
    if (group) group.push(finding)
    else groups.set(key, [finding])
  }
  return [...groups.values()]
}

export function HealthView({ check }: { check: HealthCheck }) {
  const { t } = useUi()
  const { checking, job, report, error } = useStore(check)
  useEffect(() => void check.resume(), [check])
  const checkedAt = report && t('health.checkedAt', { time: new Date(report.checked_at).toLocaleString(t('language')) })

  return (
    <>
      <div className="custodian-card">
        <div>
          <p role="status">{report?.summary ?? t('health.title')}</p>
          <small>{joinSentences(t, checkedAt ?? false, t('health.hint'))}</small>
        </div>
        <ActionButton
          variant={report?.findings.some(hasPlainRepair) ? 'outline' : 'primary'}
          unavailable={checking}
          onPress={check.start}
        >
          {t(report ? 'health.checkAgain' : 'health.check')}
        </ActionButton>
        {report && <BulkRepairButton findings={report.findings} variant="primary" />}
      </div>
      <div role="status">
        {checking && <TaskProgress task={{ label: 'busy.doctor', job }} />}
        {getErrorCode(error) === 'cancelled' && <Notice state="idle" text={t('health.cancelled')} />}
        {error !== undefined && getErrorCode(error) !== 'cancelled' && (
          <Notice state="error" text={formatError(t, error)} />
        )}
      </div>
      {report && report.old_formats > 0 && <OldFormats logs={report.old_formats} />}
      {report && <Findings report={report} />}
    </>
  )
}

function OldFormats({ logs }: { logs: number }) {
  const { t, activity } = useUi()
  return (
    <div className="custodian-card">
      <div>
        <p>{formatCount(t, 'oldLogs', logs)}</p>
        <small>{t('health.upgradeHint')}</small>
      </div>
      <ActionButton variant="outline" onPress={() => activity.applyChange({ name: 'upgrade', request: {} })}>
        {t('health.upgrade')}
      </ActionButton>
    </div>
  )
}

function Findings({ report }: { report: Report }) {
  const { t } = useUi()
  const items = (['findings', 'warnings'] as const).flatMap((section) =>
    createSection(
      t(`heading.${section}`),
      report[section].length,
      groupByCause(report[section]).flatMap((group) => [
        { key: `cause ${group[0].key}`, render: () => <CauseRow group={group} isError={section === 'findings'} /> },
        ...group.map((finding) => ({ key: finding.key, render: () => <FindingRow finding={finding} /> })),
      ]),
    ),
  )
  return <VirtualList items={items} rowHeight={ROW_HEIGHT} />
}

function CauseRow({ group, isError }: { group: Group; isError: boolean }) {
  const { t } = useUi()
  return (
    <div className="custodian-cause">
      <Notice state={isError ? 'error' : 'warning'} text={describeFinding(t, group[0])}>
        {group.length > 1 && <BulkRepairButton findings={group} variant="outline" />}
        {hasMissingProject(group[0]) && <MoveButton subject={{ source: group[0].project }} />}
      </Notice>
    </div>
  )
}

function FindingRow({ finding }: { finding: Finding }) {
  const { t } = useUi()
  const { agent, project, last_activity } = finding
  const title = getFindingTitle(t, finding)
  const date = last_activity ? new Date(last_activity).toLocaleDateString(t('language'), { dateStyle: 'medium' }) : null
  return (
    <fieldset className="custodian-row custodian-prose" aria-label={title}>
      <RowSummary title={title} subtitle={agent} facts={[project, date]} />
      <RepairButtons findings={[finding]} />
    </fieldset>
  )
}

function BulkRepairButton({ findings, variant }: { findings: Finding[]; variant: 'primary' | 'outline' }) {
  const ui = useUi()
  const repairable = findings.filter(hasPlainRepair)
  if (repairable.length === 0) return null
  const problems = formatCount(ui.t, 'problems', repairable.length)
  return (
    <ActionButton variant={variant} onPress={() => applyRepairs(ui, problems, repairable)}>
      {ui.t('health.repairAll', { problems })}
    </ActionButton>
  )
}
