import type * as en from '../en/settings.ts'

export const settings: typeof en.settings = {
  'settings.pruneAfterDays': '移除已完成的子智能体（天）',
  'settings.pruneAfterDays.hint': '子智能体完成并闲置这么多天后，将其移入回收站。0 表示关闭。',
  'settings.deleteArchivedAfterDays': '删除已归档的会话（天）',
  'settings.deleteArchivedAfterDays.hint':
    '会话归档并闲置这么多天后，将其移入回收站；置顶、已打开或运行中的会话除外。0 表示关闭。',
  'settings.emptyTrashAfterDays': '清空回收站（天）',
  'settings.emptyTrashAfterDays.hint': '永久删除在回收站中放满这么多天的内容。0 表示关闭。',
  'retention.checking': '正在检查现在会清理哪些内容…',

  'settings.janitor': '残留的运行器',
  'settings.enabled': '自动关闭残留的运行器',
  'settings.enabled.hint': '在 Windows 上释放命令已结束的运行器所占的内存，你启动的程序会继续运行。',
  'settings.dryRun': '仅观察',
  'settings.dryRun.hint': '只把将要关闭的运行器写入 shell-janitor.log，不实际关闭。',
  'settings.reapOnStartup': '启动后尽快检查',
  'settings.reapOnStartup.hint': '启动 20 秒后进行首次检查，而不是等满一个间隔。',
  'settings.intervalSeconds': '检查间隔（秒）',
  'settings.intervalSeconds.hint': '两次检查之间的时间。',
  'settings.idleMinutes': '最短存在时间（分钟）',
  'settings.idleMinutes.hint': '存在时间不足的运行器不会被关闭。',

  'settings.outOfRange': '“{label}”必须是 {min} 到 {max} 之间的整数；留空表示使用默认值。',
  'settings.overridden': '已覆盖',
  'settings.reset': '恢复默认',
  'settings.save': '保存',
  'settings.saving': '保存中…',
  'settings.failed.hostDown': 'DeepSeek Harness 没有响应。你的修改仍在：请确认它正在运行，然后再次保存。',
  'settings.failed.savedElsewhere': '这些设置刚在另一个窗口中被保存过。请检查后再次保存，以加入你的修改。',
  'settings.failed.refused': '宿主没有接受这些值。请检查取值，以及主目录的 cordis.patch.yml 是否覆盖了它们。',
  'settings.readOnly': '此处的设置为只读。',
  commandLine: '命令行',
  'commandLine.where': '这里的所有操作也可以在终端中完成，命令位于：',
  'settings.unsaved': '这些修改尚未保存。',
  'settings.discard': '放弃修改',
  'settings.leftUnsaved': '对设置的修改尚未保存，仍保留在“插件 → 代理管家”的表单中。',
}
