// Strings for stopping everything at once.
export const stopping = {
  stopAll: 'Stop all…',
  'ask.stopAll': 'Stop everything in all conversations?',
  'ask.stopAll.session': 'Stop everything in this conversation?',
  'ask.stopAll.description': 'Reminders stay, and you can continue afterwards. Unread messages are lost.',
  'ask.stopAll.confirm': 'Stop all',
  'busy.stop-all': 'Stopping everything…',
}
