// The settings form on the plugin's page under Plugins.
import { type FormActions, SettingsForm, SettingsValueField, Switch } from '@deepseek-ai/dsh-client-ui-primitives'
import { useEffect, useMemo, useRef, useState } from 'react'
import { JANITOR_NUMBERS, RETENTION_NUMBERS, SWITCHES } from '../../settings.ts'
import { Activity } from '../activity.ts'
import { GuardedButton } from '../components/buttons.tsx'
import { ConsentDialog } from '../components/ConsentDialog.tsx'
import { Notice } from '../components/Notice.tsx'
import { UiContext } from '../context.ts'
import type { Translate } from '../format.ts'
import { usePolling } from '../resource.ts'
import { Announcements, about, InvalidSettings } from '../views/about.tsx'
import type { Form, NumberSetting } from './form.ts'
import { createRetentionQuestion, getRuleDays, RulePreview, requiresConsent, useRulePreviews } from './retention.tsx'

type Props = FormActions & { t: Translate; useForm: Host.Select<Form>; overlayActivity: Activity }

/** The host's form calls `onDiscard` when it is unmounted. Unsaved edits stay in the model instead. */
function keepEdits(): void {}

export function Settings({ t, useForm, edit, resetField, save, discard, overlayActivity }: Props) {
  const form = useForm((all) => all)
  const [activity] = useState(() => new Activity(t))
  const ui = useMemo(() => ({ t, activity }), [t, activity])
  const installation = usePolling(about).data
  const previews = useRulePreviews(form)
  const isDirty = useRef(false)
  isDirty.current = form.dirty && !form.saving
  useEffect(
    () => () => {
      if (isDirty.current) overlayActivity.showOutcome({ text: t('settings.leftUnsaved'), failed: true })
    },
    [overlayActivity, t],
  )

  function handleSave() {
    if (requiresConsent(form))
      activity.openQuestion(createRetentionQuestion(t, getRuleDays(form, 'emptyTrashAfterDays'), save))
    else save()
  }

  function renderNumberField({ field, min, max }: NumberSetting) {
    const label = t(`settings.${field}`)
    return (
      <SettingsValueField
        key={field}
        id={`custodian-${field}`}
        label={label}
        hint={t(`settings.${field}.hint`)}
        invalidLabel={t('settings.outOfRange', { label, min, max })}
        overriddenLabel={t('settings.overridden')}
        resetLabel={t('settings.reset')}
        numeric
        disabled={!form.writable}
        {...form[field]}
        onEdit={(text) => edit(field, text)}
        onReset={() => resetField(field)}
      />
    )
  }

  const labels = {
    unavailable: t('error.notLoaded'),
    readOnly: t('settings.readOnly'),
    saveFailed: t(`settings.failed.${form.failure}`),
    save: t('settings.save'),
    saving: t('settings.saving'),
  }
  return (
    <UiContext.Provider value={ui}>
      <div className="custodian custodian-settings">
        {installation && <InvalidSettings settings={installation.bad_settings} />}
        {installation && <Announcements notices={installation.notices} />}
        <SettingsForm labels={labels} state={form} onSave={handleSave} onDiscard={keepEdits}>
          <h3>{t('retention.title')}</h3>
          {RETENTION_NUMBERS.map((setting) => (
            <div className="custodian-rule" key={setting.field}>
              {renderNumberField(setting)}
              <RulePreview field={setting.field} days={getRuleDays(form, setting.field)} state={previews} />
            </div>
          ))}
          <h3>{t('settings.janitor')}</h3>
          {SWITCHES.map(({ field }) => (
            <div className="custodian-setting" key={field}>
              <div>
                {t(`settings.${field}`)}
                <small>{t(`settings.${field}.hint`)}</small>
              </div>
              <Switch
                label={t(`settings.${field}`)}
                checked={form[field].text === 'true'}
                disabled={!form.writable}
                onChange={(on) => edit(field, String(on))}
              />
            </div>
          ))}
          {JANITOR_NUMBERS.map(renderNumberField)}
          {form.dirty && (
            <Notice state="warning" text={t('settings.unsaved')}>
              <GuardedButton variant="outline" onPress={discard}>
                {t('settings.discard')}
              </GuardedButton>
            </Notice>
          )}
        </SettingsForm>
        {installation?.launcher && (
          <>
            <h3>{t('commandLine')}</h3>
            <p className="custodian-hint">
              {t('commandLine.where')} <code>{installation.launcher}</code>
            </p>
          </>
        )}
      </div>
      <ConsentDialog />
    </UiContext.Provider>
  )
}
