import type * as en from '../en/moving.ts'

export const moving: typeof en.moving = {
  move: '移动到…',
  moveProject: '将项目移动到…',
  'move.title': '移动 {what}',
  'move.everythingIn': '{path} 中的全部会话',
  'move.description': '请选择要在其中继续的目录。智能体会随之移动，项目中的文件不会移动。',
  'move.description.project': '请选择该项目现在所在的目录。其中的会话和工作区会随之移动。',
  'move.path': '目录的完整路径',
  'move.browse': '浏览…',
  'move.pickerFailed': '无法打开目录选择器。请输入或粘贴路径。',
  'move.workspaces': '工作区',
  'move.subdirectories': '目录',
  'move.next': '下一步',
  'move.back': '上一步',
  'ask.move': '移动 {what}？',
  'ask.move.description': '此操作可以撤销，继续会话之后也可以。',
  'ask.move.confirm': '移动',
  'busy.move': '正在移动…',
}
