export const repairs = {
  'ask.repair': '修复“{title}”？',
  'ask.repair.description': '每一轮都会保留。原件会移入回收站，因此可以撤销。',
  'ask.repair.confirm': '修复',
  'ask.relist': '重新列出“{title}”的智能体？',
  'ask.relist.description': '它是被 dsh-agent-manager 隐藏的，可能出于你的要求。此操作可以撤销。',
  'ask.relist.confirm': '重新列出',
  'health.relist': '重新列出…',
  'health.checkedAt': '报告时间：{time}。',
  'health.mark': '需要修复',
  'health.oldFormat': '此会话是旧格式，这可能是它无法继续的原因。',
}
