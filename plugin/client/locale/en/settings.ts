// Strings for the settings form. The labels must match those in the worker's messages about invalid settings.
export const settings = {
  'settings.pruneAfterDays': 'Remove finished subagents after (days)',
  'settings.pruneAfterDays.hint':
    'Moves subagents to the trash once they have finished and been idle this long. 0 is off.',
  'settings.deleteArchivedAfterDays': 'Delete archived conversations after (days)',
  'settings.deleteArchivedAfterDays.hint':
    'Moves conversations to the trash once they have been archived and idle this long. Never a pinned, open or running one. 0 is off.',
  'settings.emptyTrashAfterDays': 'Empty the trash after (days)',
  'settings.emptyTrashAfterDays.hint': 'Permanently deletes whatever has been in the trash this long. 0 is off.',
  'retention.runNow': 'Run now…',
  'retention.list': 'Show them',
  'retention.afterRestart': 'After a restart: {item}',
  'retention.more': 'And {n} more.',
  'ask.runRules': 'Run automatic clean-up now?',
  'ask.runRules.description': 'What goes to the trash can be restored. What is deleted from the trash cannot.',
  'ask.runRules.confirm': 'Run now',
  'busy.retention-run': 'Running automatic clean-up…',
  'retention.checking': 'Checking what this would take now…',

  'settings.janitor': 'Lingering runners',
  'settings.enabled': 'Close lingering runners',
  'settings.enabled.hint':
    'On Windows, frees the memory of runners whose command has ended. Programs that you started keep running.',
  'settings.dryRun': 'Only observe',
  'settings.dryRun.hint': 'Write to shell-janitor.log what would be closed, and close nothing.',
  'settings.reapOnStartup': 'Check soon after start',
  'settings.reapOnStartup.hint': 'Take the first look 20 seconds after start instead of a whole interval later.',
  'settings.intervalSeconds': 'Interval (seconds)',
  'settings.intervalSeconds.hint': 'The time between two checks.',
  'settings.idleMinutes': 'Minimum age (minutes)',
  'settings.idleMinutes.hint': 'A younger runner is left alone.',

  'settings.outOfRange': '“{label}” must be a whole number from {min} to {max}. Leave it blank for the default.',
  'settings.overridden': 'Overridden',
  'settings.reset': 'Reset to default',
  'settings.save': 'Save',
  'settings.saving': 'Saving…',
  'settings.failed.hostDown':
    'DeepSeek Harness did not answer. Your changes are still here: check that it is running, then save again.',
  'settings.failed.savedElsewhere':
    'These settings were saved in another window meanwhile. Look them over, then save again to add your changes.',
  'settings.failed.refused':
    "The host did not accept these values. Check them, and whether the home's cordis.patch.yml overrides them.",
  'settings.readOnly': 'Settings are read-only here.',
  commandLine: 'Command line',
  'commandLine.where': 'Everything here can also be done in a terminal, with:',
  'settings.unsaved': 'These changes are not saved yet.',
  'settings.discard': 'Discard changes',
  'settings.leftUnsaved':
    'Your changes to the settings are not saved. They are still in the form under Plugins → Custodian.',
}
