import { useState } from 'react'
import { callOperation } from '../api.ts'
import { useUi } from '../context.ts'
import { formatError } from '../format.ts'
import { GuardedButton } from './buttons.tsx'

const MAX_FILE_NAME_LENGTH = 80
/** The browser reads the blob some time after the click. */
const BLOB_LIFETIME_MS = 60_000

/** A button that saves the conversation `session`, or its agent `target`, as a Markdown file. */
export function DownloadTranscript({ session, target }: { session: string; target?: string }) {
  const { t } = useUi()
  const [state, setState] = useState<{ loading?: boolean; error?: unknown }>({})

  async function download() {
    setState({ loading: true })
    try {
      const { id, title, blocks } = await callOperation('transcript', { session, target })
      saveTextFile(`${(title || id).slice(0, MAX_FILE_NAME_LENGTH)}.md`, `${blocks.join('\n\n')}\n`)
      setState({})
    } catch (error) {
      setState({ error })
    }
  }

  return (
    <>
      <GuardedButton variant="outline" unavailable={state.loading} onPress={download}>
        {t('download')}
      </GuardedButton>
      {state.error !== undefined && <p role="alert">{formatError(t, state.error)}</p>}
    </>
  )
}

/** The browser replaces the characters of `name` that its file system does not allow. */
function saveTextFile(name: string, text: string): void {
  const link = document.createElement('a')
  link.href = URL.createObjectURL(new Blob([text], { type: 'text/markdown;charset=utf-8' }))
  link.download = name
  link.click()
  setTimeout(() => URL.revokeObjectURL(link.href), BLOB_LIFETIME_MS)
}
