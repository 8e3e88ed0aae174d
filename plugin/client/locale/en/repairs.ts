export const repairs = {
  'ask.repair': 'Repair “{title}”?',
  'ask.repair.description': 'Every turn is kept. The original goes to the trash, so this can be undone.',
  'ask.repair.confirm': 'Repair',
  'ask.relist': 'List an agent of “{title}” again?',
  'ask.relist.description': 'dsh-agent-manager hid it, perhaps because you asked it to. This can be undone.',
  'ask.relist.confirm': 'List again',
  'health.relist': 'List again…',
  'health.checkedAt': 'Report of {time}.',
  'health.mark': 'Needs repair',
  'health.oldFormat': 'This conversation is in an older format, which may be why it cannot be continued.',
}
