import type * as en from '../en/stopping.ts'

export const stopping: typeof en.stopping = {
  stopAll: '全部停止…',
  'ask.stopAll': '停止所有会话中的一切？',
  'ask.stopAll.session': '停止此会话中的一切？',
  'ask.stopAll.description': '提醒会保留，之后可以继续。未读消息会丢失。',
  'ask.stopAll.confirm': '全部停止',
  'busy.stop-all': '正在全部停止…',
}
