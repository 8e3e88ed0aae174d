// The texts and the buttons of findings, for the Health view, a conversation's row and a conversation's own page.
import { Tag } from '@deepseek-ai/dsh-client-ui-primitives'
import type { Finding } from '../../generated/operations.ts'
import type { RequestOf } from '../api.ts'
import { ActionButton } from '../components/buttons.tsx'
import { Notice } from '../components/Notice.tsx'
import { type UiServices, useUi } from '../context.ts'
import type { Translate } from '../format.ts'
import { MoveButton } from '../move/MoveButton.tsx'
import { createRepairQuestion } from '../questions.ts'
import { useFindings } from './knownFindings.ts'

/** Return whether `finding` has a repair that needs no question of its own, as salvaging and relisting do. */
export function hasPlainRepair(finding: Finding): boolean {
  return finding.fix !== null && finding.kind !== 'unlisted'
}

export function hasMissingProject(finding: Finding): boolean {
  return finding.kind === 'missing-project'
}

export function getFindingTitle(t: Translate, finding: Finding): string {
  return finding.title || t(finding.session ? 'untitled' : 'health.home')
}

/** Return the cause of `finding`, and what its repair does. */
export function describeFinding(t: Translate, { cause, fix, salvage }: Finding): string {
  const remedies = [fix && t('health.repairPlan', { text: fix }), salvage && t('health.loss', { text: salvage })]
  return [cause, ...remedies].filter(Boolean).join('\n')
}

/** Apply the repairs of `findings`, which are on display. The user is asked only if they do more, such as closing. */
export function applyRepairs(ui: UiServices, title: string, findings: Finding[], session?: string): void {
  const keys = findings.map(({ key }) => key)
  const request = { session, findings: keys, upgrade: true }
  const ask = () => ui.activity.openQuestion(createRepairQuestion(ui, title, request))
  void ui.activity.applyChange({ name: 'mend', request: { ...request, agreed: keys } }, ask)
}

/** The buttons for `findings`, which are all of one conversation. With `session`, only that one is checked again. */
export function RepairButtons({ findings, session }: { findings: Finding[]; session?: string }) {
  const ui = useUi()
  const { t, activity } = ui
  const title = findings[0] ? getFindingTitle(t, findings[0]) : ''
  const repairable = findings.filter(hasPlainRepair)
  const unlisted = findings.filter((finding) => finding.fix !== null && !hasPlainRepair(finding))
  const salvageable = findings.filter((finding) => finding.salvage !== null)
  const projectFinding = findings.find(hasMissingProject)

  function ask(selected: Finding[], mode: RequestOf<'mend'>) {
    const request = { session, findings: selected.map(({ key }) => key), ...mode }
    activity.openQuestion(createRepairQuestion(ui, title, request))
  }

  return (
    <>
      {repairable.length > 0 && (
        <ActionButton variant="outline" onPress={() => applyRepairs(ui, title, repairable, session)}>
          {t('health.repair')}
        </ActionButton>
      )}
      {projectFinding && (
        // In the Health view the button for the whole project is at the head of the group.
        <MoveButton
          subject={
            session
              ? { source: projectFinding.project }
              : { conversations: [{ id: projectFinding.conversation ?? '', title }] }
          }
        />
      )}
      {unlisted.length > 0 && (
        <ActionButton onPress={() => ask(unlisted, { relist: true })}>{t('health.relist')}</ActionButton>
      )}
      {salvageable.length > 0 && (
        <ActionButton danger onPress={() => ask(salvageable, { salvage: true })}>
          {t('health.salvage')}
        </ActionButton>
      )}
    </>
  )
}

export function RepairMark({ conversationId }: { conversationId: string }) {
  const { t } = useUi()
  return useFindings(conversationId).length > 0 && <Tag tone="warning">{t('health.mark')}</Tag>
}

/** Displays each distinct cause among the findings of a conversation, with the buttons that repair them all. */
export function ConversationFindings({ conversationId }: { conversationId: string }) {
  const { t } = useUi()
  const findings = useFindings(conversationId)
  if (findings.length === 0) return null
  const descriptions = new Set(findings.map((finding) => describeFinding(t, finding)))
  return (
    <div className="custodian-findings">
      <Notice state="error" text={[...descriptions].join('\n')}>
        <RepairButtons findings={findings} session={conversationId} />
      </Notice>
    </div>
  )
}
