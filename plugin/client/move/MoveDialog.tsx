// Asks for the directory to move to. The plan is then confirmed in ConsentDialog, like that of any other change.
import { Input, Modal } from '@deepseek-ai/dsh-client-ui-primitives'
import { type KeyboardEvent, useState } from 'react'
import { callOperation } from '../api.ts'
import { GuardedButton } from '../components/buttons.tsx'
import { Notice } from '../components/Notice.tsx'
import { type UiServices, useUi } from '../context.ts'
import { formatConversations } from '../format.ts'
import { createMoveQuestion } from '../questions.ts'
import { Resource, usePolling } from '../resource.ts'
import { hasPicker, listDirectory, pickDirectory } from './directoryPicker.ts'

/** Some conversations, or everything at or below the old directory of a project. */
export type MoveSubject = { conversations: { id: string; title: string }[] } | { source: string }

interface Choice {
  label: string
  path: string
}

const WORKSPACES_INTERVAL_MS = 15_000
const workspaces = new Resource(() => callOperation('workspaces', {}))

export function openMoveDialog({ activity }: UiServices, subject: MoveSubject, initialPath = ''): void {
  activity.openDialog(<MoveDialog subject={subject} initialPath={initialPath} />)
}

function MoveDialog({ subject, initialPath }: { subject: MoveSubject; initialPath: string }) {
  const ui = useUi()
  const { t, activity } = ui
  const [path, setPath] = useState(initialPath)
  const [listing, setListing] = useState<Host.DirectoryListing>()
  const [hasPickerFailed, setPickerFailed] = useState(false)
  const workspaceRows = usePolling(workspaces, WORKSPACES_INTERVAL_MS).data?.workspaces ?? []
  const isProject = 'source' in subject
  const what = isProject
    ? t('move.everythingIn', { path: subject.source })
    : formatConversations(t, subject.conversations)

  function showPlan() {
    if (!path.trim()) return
    const selection = isProject ? subject : { sessions: subject.conversations.map(({ id }) => id) }
    const goBack = () => openMoveDialog(ui, subject, path)
    activity.openQuestion(createMoveQuestion(ui, what, { ...selection, destination: path }, goBack))
  }

  function handleKeyDown(event: KeyboardEvent) {
    if (event.key !== 'Enter' || event.nativeEvent.isComposing) return // an input method confirms its text with Enter
    event.preventDefault() // otherwise the key also presses the button that the next dialog focuses
    showPlan()
  }

  async function browse(startPath: string) {
    const newListing = (await listDirectory(startPath || undefined)) ?? listing ?? (await listDirectory())
    setListing(newListing)
    setPath(newListing?.path ?? (await pickDirectory()) ?? path)
  }

  function startBrowsing(startPath: string) {
    setPickerFailed(false)
    browse(startPath).catch(() => setPickerFailed(true))
  }

  const footer = (
    <>
      <GuardedButton size="md" variant="outline" onPress={activity.closeQuestion}>
        {t('cancel')}
      </GuardedButton>
      <GuardedButton size="md" variant="primary" unavailable={!path.trim()} onPress={showPlan}>
        {t('move.next')}
      </GuardedButton>
    </>
  )

  return (
    <Modal
      open
      className="custodian custodian-consent"
      contentClassName="custodian-consent-content"
      title={t('move.title', { what })}
      description={t(isProject ? 'move.description.project' : 'move.description')}
      closeLabel={t('closeQuestion')}
      footer={footer}
      onClose={(click) => (!click || click.detail <= 1) && activity.closeQuestion()}
    >
      <div className="custodian-move-path">
        <Input
          data-modal-autofocus
          aria-label={t('move.path')}
          placeholder={t('move.path')}
          spellCheck={false}
          value={path}
          onChange={(event) => setPath(event.target.value)}
          onKeyDown={handleKeyDown}
        />
        {hasPicker() && (
          <GuardedButton size="md" variant="outline" onPress={() => startBrowsing(path.trim())}>
            {t('move.browse')}
          </GuardedButton>
        )}
      </div>
      {hasPickerFailed && <Notice state="warning" role="alert" text={t('move.pickerFailed')} />}
      {listing ? (
        <Choices heading={t('move.subdirectories')} choices={listChoices(listing)} onChoose={startBrowsing} />
      ) : (
        <Choices
          heading={t('move.workspaces')}
          choices={workspaceRows.map(({ title, directory }) => ({ label: title, path: directory }))}
          selectedPath={path}
          onChoose={setPath}
        />
      )}
    </Modal>
  )
}

/** Return the parent of the listed directory, and its visible subdirectories. */
function listChoices({ crumbs, entries }: Host.DirectoryListing): Choice[] {
  const parent = crumbs.at(-2)
  const children = entries.filter(({ hidden }) => !hidden).map(({ name, path }) => ({ label: name, path }))
  return parent ? [{ label: '..', path: parent.path }, ...children] : children
}

function Choices(props: { heading: string; choices: Choice[]; selectedPath?: string; onChoose(path: string): void }) {
  if (props.choices.length === 0) return null
  return (
    <fieldset className="custodian-move-choices">
      <legend>{props.heading}</legend>
      <div>
        {props.choices.map(({ label, path }) => (
          <button
            type="button"
            key={path}
            title={path}
            aria-pressed={path === props.selectedPath}
            onClick={(event) => event.detail <= 1 && props.onChoose(path)}
          >
            <bdi>{label}</bdi>
            <small>{path}</small>
          </button>
        ))}
      </div>
    </fieldset>
  )
}
