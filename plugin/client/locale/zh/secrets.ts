import type * as en from '../en/secrets.ts'

export const secrets: typeof en.secrets = {
  searchMode: '搜索范围',
  'searchMode.titles': '按标题',
  'searchMode.content': '按内容',
  searchContent: '要查找的确切文字，例如密钥',
  'searchContent.start': '查找',
  'searchContent.hint': '查找所有消息、智能体、上传的文件和提醒，也包括回收站和备份。',
  'searchContent.matches': '这段文字出现的位置',
  'copies.one': '1 份',
  'copies.many': '{n} 份',
  deleteConversation: '删除会话…',
  redact: '清除文字…',
  'ask.redact': '要清除各处的这段文字吗？',
  'ask.redact.description': '它会变成 [REDACTED]，会话保留。此操作无法撤销。',
  'ask.redact.confirm': '永久清除',
  'ask.redact.wholeOnly': '只清除完整副本…',
  'ask.redact.withParts': '连同片段一起清除…',
  'busy.search': '正在查找…',
  'busy.redact': '正在清除…',
  'details.transcript': '完整记录',
  download: '下载',
}
