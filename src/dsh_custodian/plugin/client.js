window.__ModuleLoader__.load({ id: "dsh-custodian", factory(require) { const module = {};
"use strict";
var __defProp = Object.defineProperty;
var __getOwnPropDesc = Object.getOwnPropertyDescriptor;
var __getOwnPropNames = Object.getOwnPropertyNames;
var __hasOwnProp = Object.prototype.hasOwnProperty;
var __esm = (fn, res, err) => function __init() {
  if (err) throw err[0];
  try {
    return fn && (res = (0, fn[__getOwnPropNames(fn)[0]])(fn = 0)), res;
  } catch (e) {
    throw err = [e], e;
  }
};
var __export = (target, all) => {
  for (var name in all)
    __defProp(target, name, { get: all[name], enumerable: true });
};
var __copyProps = (to, from, except, desc) => {
  if (from && typeof from === "object" || typeof from === "function") {
    for (let key of __getOwnPropNames(from))
      if (!__hasOwnProp.call(to, key) && key !== except)
        __defProp(to, key, { get: () => from[key], enumerable: !(desc = __getOwnPropDesc(from, key)) || desc.enumerable });
  }
  return to;
};
var __toCommonJS = (mod) => __copyProps(__defProp({}, "__esModule", { value: true }), mod);

// client/api.ts
function getErrorCode(error) {
  if (!(error instanceof RequestError)) return void 0;
  return typeof error.reason === "string" ? error.reason : error.reason.code;
}
function isResponseLost(error) {
  const code = getErrorCode(error);
  return code === "unreachable" || code === "interrupted" || code === "worker-unavailable";
}
function setLanguageProvider(provider) {
  getLanguage = provider;
}
async function callOperation(name, request) {
  const watchdog = watchHost();
  try {
    const response = await fetch(ROUTE_PREFIX + name, {
      method: "POST",
      headers: { "content-type": "application/json", "x-custodian-language": getLanguage() },
      body: JSON.stringify(request),
      signal: watchdog.signal
    }).catch(() => {
      throw new RequestError("unreachable");
    });
    const body = await response.json().catch(() => void 0);
    if (response.ok && body) return body;
    if (body?.error?.message) throw new RequestError(body.error);
    if (response.status === 401 || response.status === 403) throw new RequestError("signedOut");
    throw new RequestError(response.status === 404 ? "notLoaded" : "unreachable");
  } finally {
    watchdog.stop();
  }
}
function isHostAlive() {
  pendingHeartbeat ??= fetch(ROUTE_PREFIX, {
    method: "HEAD",
    cache: "no-store",
    signal: AbortSignal.timeout(HEARTBEAT_TIMEOUT_MS)
  }).then(
    () => true,
    () => false
  ).finally(() => {
    pendingHeartbeat = void 0;
  });
  return pendingHeartbeat;
}
function watchHost() {
  const controller = new AbortController();
  const timer = setInterval(async () => {
    if (!await isHostAlive()) controller.abort();
  }, HEARTBEAT_INTERVAL_MS);
  return { signal: controller.signal, stop: () => clearInterval(timer) };
}
var ROUTE_PREFIX, HEARTBEAT_INTERVAL_MS, HEARTBEAT_TIMEOUT_MS, RequestError, getLanguage, pendingHeartbeat;
var init_api = __esm({
  "client/api.ts"() {
    "use strict";
    ROUTE_PREFIX = "api/agent-manager/";
    HEARTBEAT_INTERVAL_MS = 4e3;
    HEARTBEAT_TIMEOUT_MS = 8e3;
    RequestError = class extends Error {
      reason;
      constructor(reason) {
        super(typeof reason === "string" ? reason : reason.message);
        this.reason = reason;
      }
    };
    getLanguage = () => "en";
  }
});

// client/compat/features.ts
function loadSharedModule(name) {
  try {
    return require(name);
  } catch {
    return {};
  }
}
function findMissingExports(feature) {
  return Object.entries(REQUIREMENTS[feature]).flatMap(([moduleName, names]) => {
    const exports = loadSharedModule(moduleName);
    return names.filter((name) => exports[name] === void 0);
  });
}
var PRIMITIVES, COMMON, LISTS, VIRTUALIZER, REQUIREMENTS, FEATURES;
var init_features = __esm({
  "client/compat/features.ts"() {
    "use strict";
    PRIMITIVES = "@deepseek-ai/dsh-client-ui-primitives";
    COMMON = ["Button", "Modal", "StateDot", "Tag", "relativeTime"];
    LISTS = [...COMMON, "Checkbox", "Input", "SegmentedControl"];
    VIRTUALIZER = { "@tanstack/react-virtual": ["useVirtualizer"] };
    REQUIREMENTS = {
      page: { [PRIMITIVES]: [...LISTS, "Menu"], ...VIRTUALIZER },
      panel: {
        [PRIMITIVES]: [...LISTS, "useDismissOnOutsidePointer", "useModalLayer"],
        "react-dom": ["createPortal"],
        ...VIRTUALIZER
      },
      menu: { [PRIMITIVES]: [...COMMON, "Input", "MenuItemButton", "Toast"], ...VIRTUALIZER },
      settings: {
        [PRIMITIVES]: [...COMMON, "SettingsForm", "SettingsFormModel", "SettingsValueField", "Switch"],
        ...VIRTUALIZER
      }
    };
    FEATURES = Object.keys(REQUIREMENTS);
  }
});

// client/compat/icons.ts
function getIcon(name) {
  return loadSharedModule(PRIMITIVES)[name] ?? (() => null);
}
var IconChevronDownOutlineRegular, IconChevronRightOutlineRegular, IconCloseOutlineRegular, IconFolderOpenOutlineRegular, IconSearchOutlineRegular, IconShieldOutlineRegular, IconSlidersTwoOutlineRegular, IconTrashOutlineRegular, IconWarningOutlineRegular;
var init_icons = __esm({
  "client/compat/icons.ts"() {
    "use strict";
    init_features();
    IconChevronDownOutlineRegular = getIcon("IconChevronDownOutlineRegular");
    IconChevronRightOutlineRegular = getIcon("IconChevronRightOutlineRegular");
    IconCloseOutlineRegular = getIcon("IconCloseOutlineRegular");
    IconFolderOpenOutlineRegular = getIcon("IconFolderOpenOutlineRegular");
    IconSearchOutlineRegular = getIcon("IconSearchOutlineRegular");
    IconShieldOutlineRegular = getIcon("IconShieldOutlineRegular");
    IconSlidersTwoOutlineRegular = getIcon("IconSlidersTwoOutlineRegular");
    IconTrashOutlineRegular = getIcon("IconTrashOutlineRegular");
    IconWarningOutlineRegular = getIcon("IconWarningOutlineRegular");
  }
});

// client/compat/UnavailableFeatures.tsx
function UnavailableFeatures({ t }) {
  return FEATURES.map((feature) => {
    const names = findMissingExports(feature).join(t("comma"));
    if (!names) return null;
    return /* @__PURE__ */ (0, import_jsx_runtime.jsx)("p", { className: "custodian-unavailable", role: "status", children: t("unavailable", { feature: t(`feature.${feature}`), names }) }, feature);
  });
}
var import_jsx_runtime;
var init_UnavailableFeatures = __esm({
  "client/compat/UnavailableFeatures.tsx"() {
    "use strict";
    init_features();
    import_jsx_runtime = require("react/jsx-runtime");
  }
});

// client/locale/en/changes.ts
var changes;
var init_changes = __esm({
  "client/locale/en/changes.ts"() {
    "use strict";
    changes = {
      toTrash: "Move to trash",
      purge: "Delete permanently",
      toTrashInstead: "Move to trash instead…",
      purgeInstead: "Delete permanently instead…",
      closeQuestion: "Close this question",
      "ask.prune": "Remove finished subagents?",
      "ask.prune.purge": "Delete finished subagents permanently?",
      "ask.remove": "Remove {what}?",
      "ask.delete": "Delete {what}?",
      "ask.purge": "Delete {what} permanently?",
      "ask.trash.description": "What goes to the trash can be restored.",
      "ask.purge.description": "This cannot be undone.",
      "ask.emptyTrash": "Empty the trash?",
      "ask.emptyTrash.description": "All conversations share one trash, and everything in it goes. This cannot be undone.",
      "ask.clean": "Free up space?",
      "ask.clean.description": "These do not go to the trash, so this cannot be undone.",
      "ask.close": "Close {name}, PID {pid}?",
      "ask.close.description": "Its children end too. Whatever they have not saved is lost.",
      "ask.close.confirm": "End it and its children",
      "ask.salvage": "Salvage “{title}”?",
      "ask.salvage.description": "It will open again, but a part of it is lost. The original is kept in the trash.",
      "ask.salvage.confirm": "Salvage",
      "ask.retention": "Empty the trash automatically?",
      "ask.retention.description": "From now on, whatever has been in the trash for {days} is deleted permanently, and you are not asked again.",
      "ask.retention.confirm": "Switch on and save",
      "days.one": "1 day",
      "days.many": "{n} days",
      "plan.checking": "Checking what goes along…",
      "plan.list": "What will happen",
      "plan.leftOut": "Left out: {reasons}.",
      "plan.amount": "{size} in all",
      "plan.nothing": "There is nothing to do.",
      "plan.changed": "Things changed while you were deciding, so nothing was done. This is the list as it is now.",
      "busy.stop": "Stopping…",
      "busy.remove": "Removing…",
      "busy.restore": "Restoring…",
      "busy.empty-trash": "Deleting from the trash…",
      "busy.delete": "Deleting…",
      "busy.prune": "Removing finished subagents…",
      "busy.clean": "Freeing up space…",
      "busy.doctor": "Checking every conversation…",
      "busy.mend": "Repairing…",
      "busy.upgrade": "Upgrading old logs…",
      "busy.close": "Closing the process…",
      "busy.finished": "Looking for finished subagents…",
      "done.cancelled": "Cancelled. What was already done stays done.",
      "done.cancelledInPart": "Cancelled. What was already moved is in the trash.",
      "done.noneFinished": "No subagent in the list is finished.",
      "finishedSelected.one": "Selected 1 finished subagent.",
      "finishedSelected.many": "Selected {n} finished subagents.",
      "plan.new": "New",
      "ask.emptyEntries": "Delete {items} from the trash permanently?",
      "done.reportLost": "Done. The connection was interrupted, so there are no details."
    };
  }
});

// client/locale/en/common.ts
var common;
var init_common = __esm({
  "client/locale/en/common.ts"() {
    "use strict";
    common = {
      language: "en",
      comma: ", ",
      sentenceGap: " ",
      andMore: "{names} and {n} more",
      quoted: "“{title}”",
      justNow: "just now",
      product: "Custodian",
      untitled: "Untitled conversation",
      close: "Close",
      views: "Views",
      "view.agents": "Agents",
      "view.conversations": "Conversations",
      "view.storage": "Storage",
      "view.trash": "Trash",
      "view.health": "Health",
      "view.processes": "Processes",
      restart: "v{installed} is installed but not loaded. Restart DeepSeek Harness to use it. In the Desktop app, quit from the tray icon: closing the window only hides it.",
      loading: "Loading…",
      retry: "Try again",
      cancel: "Cancel",
      undo: "Undo",
      dismiss: "Dismiss",
      understood: "Got it",
      progress: "Progress",
      delete: "Delete…",
      restore: "Restore",
      "agents.one": "1 agent",
      "agents.many": "{n} agents",
      "teammates.one": "1 teammate",
      "teammates.many": "{n} teammates",
      "subagents.one": "1 subagent",
      "subagents.many": "{n} subagents",
      "conversations.one": "1 conversation",
      "conversations.many": "{n} conversations",
      "problems.one": "1 problem",
      "problems.many": "{n} problems",
      "items.one": "1 item",
      "items.many": "{n} items",
      selection: "Selection",
      select: "Select {name}",
      selectAll: "Select all",
      selected: "{n} selected",
      selectedHidden: "{n} more hidden by the filter",
      "empty.filter": "Nothing matches. Change or clear the filter.",
      details: "Details",
      "details.problem": "Problem",
      "details.asked": "Asked",
      "details.answer": "Last answer",
      "details.outcome": "Outcome",
      "details.tasks": "Tasks",
      "details.directory": "Working directory",
      "details.id": "ID",
      "error.unreachable": "DeepSeek Harness did not answer. Check that it is running, then try again.",
      "error.signedOut": "This page is no longer signed in. Open DeepSeek Harness again from its link.",
      "error.notLoaded": "The plugin is not loaded in the host. Switch it off and on under Plugins, or restart DeepSeek Harness. In the Desktop app, quit from the tray icon.",
      "error.interrupted": "The work was interrupted, because the plugin restarted.",
      "error.cancelled": "Cancelled.",
      "error.outcomeUnknown": "The change may still have been made: look at the list before you repeat it.",
      "error.unexpected": "Unexpected error ({detail}). Reload the page, and please report this.",
      "error.notInTrash": "This is no longer in the trash: it has been restored or deleted permanently."
    };
  }
});

// client/locale/en/moving.ts
var moving;
var init_moving = __esm({
  "client/locale/en/moving.ts"() {
    "use strict";
    moving = {
      move: "Move to…",
      moveProject: "Move project to…",
      "move.title": "Move {what}",
      "move.everythingIn": "everything in {path}",
      "move.description": "Choose the directory to continue in. Agents follow. No file of the project is moved.",
      "move.description.project": "Choose where this project is now. Its conversations and its workspace follow.",
      "move.path": "Full path of a directory",
      "move.browse": "Browse…",
      "move.pickerFailed": "The directory picker could not be opened. Type or paste the path instead.",
      "move.workspaces": "Workspaces",
      "move.subdirectories": "Directories",
      "move.next": "Next",
      "move.back": "Back",
      "ask.move": "Move {what}?",
      "ask.move.description": "You can undo this, also after continuing a conversation.",
      "ask.move.confirm": "Move",
      "busy.move": "Moving…"
    };
  }
});

// client/locale/en/repairs.ts
var repairs;
var init_repairs = __esm({
  "client/locale/en/repairs.ts"() {
    "use strict";
    repairs = {
      "ask.repair": "Repair “{title}”?",
      "ask.repair.description": "Every turn is kept. The original goes to the trash, so this can be undone.",
      "ask.repair.confirm": "Repair",
      "ask.relist": "List an agent of “{title}” again?",
      "ask.relist.description": "dsh-agent-manager hid it, perhaps because you asked it to. This can be undone.",
      "ask.relist.confirm": "List again",
      "health.relist": "List again…",
      "health.checkedAt": "Report of {time}.",
      "health.mark": "Needs repair",
      "health.oldFormat": "This conversation is in an older format, which may be why it cannot be continued."
    };
  }
});

// client/locale/en/secrets.ts
var secrets;
var init_secrets = __esm({
  "client/locale/en/secrets.ts"() {
    "use strict";
    secrets = {
      searchMode: "What to search",
      "searchMode.titles": "Titles",
      "searchMode.content": "Content",
      searchContent: "Exact text to find, such as a key",
      "searchContent.start": "Search",
      "searchContent.hint": "Searches every message, agent, upload and reminder, also in the trash and the backups.",
      "searchContent.matches": "Where the text occurs",
      "copies.one": "1 copy",
      "copies.many": "{n} copies",
      deleteConversation: "Delete conversation…",
      redact: "Redact…",
      "ask.redact": "Redact this text everywhere?",
      "ask.redact.description": "It becomes [REDACTED], and the conversations stay. This cannot be undone.",
      "ask.redact.confirm": "Redact permanently",
      "ask.redact.wholeOnly": "Only complete copies…",
      "ask.redact.withParts": "Parts of it too…",
      "busy.search": "Searching…",
      "busy.redact": "Redacting…",
      "details.transcript": "Transcript",
      download: "Download"
    };
  }
});

// client/locale/en/settings.ts
var settings;
var init_settings = __esm({
  "client/locale/en/settings.ts"() {
    "use strict";
    settings = {
      "settings.pruneAfterDays": "Remove finished subagents after (days)",
      "settings.pruneAfterDays.hint": "Moves subagents to the trash once they have finished and been idle this long. 0 is off.",
      "settings.deleteArchivedAfterDays": "Delete archived conversations after (days)",
      "settings.deleteArchivedAfterDays.hint": "Moves conversations to the trash once they have been archived and idle this long. Never a pinned, open or running one. 0 is off.",
      "settings.emptyTrashAfterDays": "Empty the trash after (days)",
      "settings.emptyTrashAfterDays.hint": "Permanently deletes whatever has been in the trash this long. 0 is off.",
      "retention.runNow": "Run now…",
      "retention.list": "Show them",
      "retention.afterRestart": "After a restart: {item}",
      "retention.more": "And {n} more.",
      "ask.runRules": "Run automatic clean-up now?",
      "ask.runRules.description": "What goes to the trash can be restored. What is deleted from the trash cannot.",
      "ask.runRules.confirm": "Run now",
      "busy.retention-run": "Running automatic clean-up…",
      "retention.checking": "Checking what this would take now…",
      "settings.janitor": "Lingering runners",
      "settings.enabled": "Close lingering runners",
      "settings.enabled.hint": "On Windows, frees the memory of runners whose command has ended. Programs that you started keep running.",
      "settings.dryRun": "Only observe",
      "settings.dryRun.hint": "Write to shell-janitor.log what would be closed, and close nothing.",
      "settings.reapOnStartup": "Check soon after start",
      "settings.reapOnStartup.hint": "Take the first look 20 seconds after start instead of a whole interval later.",
      "settings.intervalSeconds": "Interval (seconds)",
      "settings.intervalSeconds.hint": "The time between two checks.",
      "settings.idleMinutes": "Minimum age (minutes)",
      "settings.idleMinutes.hint": "A younger runner is left alone.",
      "settings.outOfRange": "“{label}” must be a whole number from {min} to {max}. Leave it blank for the default.",
      "settings.overridden": "Overridden",
      "settings.reset": "Reset to default",
      "settings.save": "Save",
      "settings.saving": "Saving…",
      "settings.failed.hostDown": "DeepSeek Harness did not answer. Your changes are still here: check that it is running, then save again.",
      "settings.failed.savedElsewhere": "These settings were saved in another window meanwhile. Look them over, then save again to add your changes.",
      "settings.failed.refused": "The host did not accept these values. Check them, and whether the home's cordis.patch.yml overrides them.",
      "settings.readOnly": "Settings are read-only here.",
      commandLine: "Command line",
      "commandLine.where": "Everything here can also be done in a terminal, with:",
      "settings.unsaved": "These changes are not saved yet.",
      "settings.discard": "Discard changes",
      "settings.leftUnsaved": "Your changes to the settings are not saved. They are still in the form under Plugins → Custodian."
    };
  }
});

// client/locale/en/stopping.ts
var stopping;
var init_stopping = __esm({
  "client/locale/en/stopping.ts"() {
    "use strict";
    stopping = {
      stopAll: "Stop all…",
      "ask.stopAll": "Stop everything in all conversations?",
      "ask.stopAll.session": "Stop everything in this conversation?",
      "ask.stopAll.description": "Reminders stay, and you can continue afterwards. Unread messages are lost.",
      "ask.stopAll.confirm": "Stop all",
      "busy.stop-all": "Stopping everything…"
    };
  }
});

// client/locale/en/views.ts
var views;
var init_views = __esm({
  "client/locale/en/views.ts"() {
    "use strict";
    views = {
      title: "Manage agents",
      "heading.teammates": "Teammates",
      "heading.subagents": "Subagents",
      filter: "Filter by name or label",
      selectFinished: "Select finished",
      stop: "Stop",
      remove: "Remove",
      "state.running": "Running",
      "phase.provisioning": "Provisioning",
      "phase.failed": "Failed",
      "state.waiting": "Idle, still loaded",
      "state.inactive": "Inactive",
      "state.external": "External",
      "state.no-files": "No files",
      "state.unreadable": "Log unreadable: see Health on the Custodian page",
      under: "Level {depth}, under {parent}",
      "empty.agents": "This conversation has no teammates or subagents. They appear here when it starts some.",
      "removed.mark": "In the trash",
      "removed.notice": "{name} is in the trash. Restore it to work with it again.",
      search: "Search titles, projects and agents",
      kind: "Status",
      "kind.all": "All conversations",
      "kind.archived": "Archived only",
      "kind.unarchived": "Not archived",
      anyAge: "Any age",
      "idleDays.one": "Idle for over 1 day",
      "idleDays.many": "Idle for over {n} days",
      prune: "Prune subagents…",
      "prune.hint": "Remove the finished subagents of the selected conversations. You see the list first.",
      "column.title": "Title",
      "column.project": "Project",
      "column.last_activity": "Last activity",
      "column.children": "Agents",
      "column.size": "Size",
      sortBy: "Sort by: {column}",
      pinned: "Pinned",
      archived: "Archived",
      unreadable: "Unreadable",
      "empty.conversations": "There are no conversations yet.",
      "storage.total": "DeepSeek Harness uses {size}",
      "storage.reclaimable": "{size} can be freed without losing anything",
      "storage.tidy": "There is nothing to free up",
      "storage.nothingReclaimable": "No redundant backups, temporary files, caches or unused attachments were found.",
      "storage.also.trash": "Also empty the trash ({size})",
      "storage.also.old_logs": "Also delete logs that only an older DeepSeek Harness needs ({size})",
      "storage.clean": "Free up space…",
      "storage.largest": "Largest conversations",
      "retention.title": "Automatic clean-up",
      "retention.where": "Set the rules under Plugins → Custodian.",
      searchTrash: "Search the trash",
      "kind.conversation": "Conversation",
      "kind.keep-files": "Files kept in place",
      "kind.legacy": "Left by dsh-agent-manager",
      "trash.from": "From “{title}”",
      "trash.with": "With {names}",
      "empty.trash": "The trash is empty. Conversations and agents that you move here can be restored.",
      trashTotal: "Trash: {items} · {size}",
      trashLocation: "Kept in {path}",
      backupLocation: "Backups in {path}",
      emptyTrash: "Empty trash",
      "health.title": "Find out whether every conversation can still be opened",
      "health.hint": "Checking changes nothing. A repair keeps the original in the trash, so it can be undone.",
      "health.check": "Check now",
      "health.checkAgain": "Check again",
      "health.cancelled": "The check was cancelled, so there is no result.",
      "health.home": "The home directory",
      "health.repair": "Repair",
      "health.repairAll": "Repair {problems}",
      "health.salvage": "Salvage…",
      "health.repairPlan": "Repair: {text}",
      "health.loss": "Salvage: {text}",
      "oldLogs.one": "1 log is in an older format",
      "oldLogs.many": "{n} logs are in an older format",
      "health.upgradeHint": "Upgrade if an old conversation cannot be continued. Each old log is kept beside its new one. DeepSeek Harness 0.1.5 and earlier will no longer show an upgraded conversation.",
      unavailable: "Unavailable in this version of DeepSeek Harness: {feature}. It lacks {names}.",
      "feature.page": "this page",
      "feature.panel": "the panel in a conversation",
      "feature.menu": "Delete in the menu of a conversation",
      "feature.settings": "the settings form",
      "health.upgrade": "Upgrade",
      "heading.findings": "Problems",
      "heading.warnings": "Warnings",
      "heading.leftovers": "Left running",
      "heading.runners": "Runners",
      "heading.hosts": "Hosts",
      "process.started": "Started {ago}",
      "process.from": "From {name}",
      "process.childOf": "Child of {pid}",
      "process.close": "Close",
      "empty.leftovers": "No finished command or stopped agent has left a process running.",
      "process.withPorts": "{program} (port {ports})",
      "storage.updating": "Updating…",
      "purged.mark": "Deleted permanently",
      "purged.notice": "The agent that was open has been deleted permanently.",
      "trash.batch": "{contents} in one run",
      pruneAnyAge: "Remove all finished subagents",
      "pruneIdleDays.one": "Remove those idle for over 1 day",
      "pruneIdleDays.many": "Remove those idle for over {n} days",
      "kind.running": "Running only"
    };
  }
});

// client/locale/en.ts
var en;
var init_en = __esm({
  "client/locale/en.ts"() {
    "use strict";
    init_changes();
    init_common();
    init_moving();
    init_repairs();
    init_secrets();
    init_settings();
    init_stopping();
    init_views();
    en = { ...common, ...views, ...changes, ...repairs, ...moving, ...secrets, ...settings, ...stopping };
  }
});

// client/locale/zh/changes.ts
var changes2;
var init_changes2 = __esm({
  "client/locale/zh/changes.ts"() {
    "use strict";
    changes2 = {
      toTrash: "移入回收站",
      purge: "永久删除",
      toTrashInstead: "改为移入回收站…",
      purgeInstead: "改为永久删除…",
      closeQuestion: "关闭对话框",
      "ask.prune": "移除已完成的子智能体？",
      "ask.prune.purge": "永久删除已完成的子智能体？",
      "ask.remove": "移除 {what}？",
      "ask.delete": "删除 {what}？",
      "ask.purge": "永久删除 {what}？",
      "ask.trash.description": "移入回收站的内容可以恢复。",
      "ask.purge.description": "此操作无法撤销。",
      "ask.emptyTrash": "清空回收站？",
      "ask.emptyTrash.description": "所有会话共用一个回收站，其中的全部内容都会被删除。此操作无法撤销。",
      "ask.clean": "释放空间？",
      "ask.clean.description": "这些内容不会进入回收站，因此无法撤销。",
      "ask.close": "关闭 {name}，PID {pid}？",
      "ask.close.description": "它的子进程也会结束，未保存的内容将会丢失。",
      "ask.close.confirm": "结束它及其子进程",
      "ask.salvage": "抢救“{title}”？",
      "ask.salvage.description": "它将可以重新打开，但会丢失一部分内容。原件会保留在回收站中。",
      "ask.salvage.confirm": "抢救",
      "ask.retention": "自动清空回收站？",
      "ask.retention.description": "此后，在回收站中放满 {days}的内容会被永久删除，不再询问。",
      "ask.retention.confirm": "启用并保存",
      "days.one": "1 天",
      "days.many": "{n} 天",
      "plan.checking": "正在检查会一并移除的内容…",
      "plan.list": "将要发生的更改",
      "plan.leftOut": "未包括：{reasons}。",
      "plan.amount": "共 {size}",
      "plan.nothing": "没有需要处理的内容。",
      "plan.changed": "在你确认期间情况有变，因此未做任何更改。以下是最新的清单。",
      "busy.stop": "正在停止…",
      "busy.remove": "正在移除…",
      "busy.restore": "正在恢复…",
      "busy.empty-trash": "正在从回收站删除…",
      "busy.delete": "正在删除…",
      "busy.prune": "正在移除已完成的子智能体…",
      "busy.clean": "正在释放空间…",
      "busy.doctor": "正在检查所有会话…",
      "busy.mend": "正在修复…",
      "busy.upgrade": "正在升级旧日志…",
      "busy.close": "正在关闭进程…",
      "busy.finished": "正在查找已完成的子智能体…",
      "done.cancelled": "已取消。已完成的部分保持不变。",
      "done.cancelledInPart": "已取消。已移动的部分在回收站中。",
      "done.noneFinished": "列表中没有已完成的子智能体。",
      "finishedSelected.one": "已选择 1 个已完成的子智能体。",
      "finishedSelected.many": "已选择 {n} 个已完成的子智能体。",
      "plan.new": "新增",
      "ask.emptyEntries": "从回收站中永久删除 {items}？",
      "done.reportLost": "已完成。连接曾中断，因此没有详细信息。"
    };
  }
});

// client/locale/zh/common.ts
var common2;
var init_common2 = __esm({
  "client/locale/zh/common.ts"() {
    "use strict";
    common2 = {
      language: "zh",
      comma: "、",
      sentenceGap: "",
      andMore: "{names} 及另外 {n} 个",
      quoted: "“{title}”",
      justNow: "刚刚",
      product: "代理管家",
      untitled: "未命名会话",
      close: "关闭",
      views: "视图",
      "view.agents": "智能体",
      "view.conversations": "会话",
      "view.storage": "存储空间",
      "view.trash": "回收站",
      "view.health": "健康检查",
      "view.processes": "进程",
      restart: "已安装 v{installed}，但尚未加载。重启 DeepSeek Harness 后生效。桌面版请从托盘图标退出：关闭窗口只会将其隐藏。",
      loading: "正在加载…",
      retry: "重试",
      cancel: "取消",
      undo: "撤销",
      dismiss: "关闭提示",
      understood: "知道了",
      progress: "进度",
      delete: "删除…",
      restore: "恢复",
      "agents.one": "1 个智能体",
      "agents.many": "{n} 个智能体",
      "teammates.one": "1 个团队成员",
      "teammates.many": "{n} 个团队成员",
      "subagents.one": "1 个子智能体",
      "subagents.many": "{n} 个子智能体",
      "conversations.one": "1 个会话",
      "conversations.many": "{n} 个会话",
      "problems.one": "1 个问题",
      "problems.many": "{n} 个问题",
      "items.one": "1 项",
      "items.many": "{n} 项",
      selection: "所选项",
      select: "选择 {name}",
      selectAll: "全选",
      selected: "已选 {n} 个",
      selectedHidden: "另有 {n} 个被筛选隐藏",
      "empty.filter": "没有匹配项，请修改或清除筛选条件。",
      details: "详情",
      "details.problem": "问题",
      "details.asked": "提问",
      "details.answer": "最后的回答",
      "details.outcome": "结果",
      "details.tasks": "任务",
      "details.directory": "工作目录",
      "details.id": "ID",
      "error.unreachable": "DeepSeek Harness 没有响应。请确认它正在运行，然后重试。",
      "error.signedOut": "此页面的登录已失效。请通过 DeepSeek Harness 的链接重新打开。",
      "error.notLoaded": "插件未在 DeepSeek Harness 中加载。请在“插件”中将其关闭再打开，或重启 DeepSeek Harness。桌面版请从托盘图标退出。",
      "error.interrupted": "插件已重新启动，操作被中断。",
      "error.cancelled": "已取消。",
      "error.outcomeUnknown": "更改仍有可能已经生效：重试前请先查看列表。",
      "error.unexpected": "意外错误（{detail}）。请刷新页面，并反馈此问题。",
      "error.notInTrash": "它已不在回收站中：已被恢复或永久删除。"
    };
  }
});

// client/locale/zh/moving.ts
var moving2;
var init_moving2 = __esm({
  "client/locale/zh/moving.ts"() {
    "use strict";
    moving2 = {
      move: "移动到…",
      moveProject: "将项目移动到…",
      "move.title": "移动 {what}",
      "move.everythingIn": "{path} 中的全部会话",
      "move.description": "请选择要在其中继续的目录。智能体会随之移动，项目中的文件不会移动。",
      "move.description.project": "请选择该项目现在所在的目录。其中的会话和工作区会随之移动。",
      "move.path": "目录的完整路径",
      "move.browse": "浏览…",
      "move.pickerFailed": "无法打开目录选择器。请输入或粘贴路径。",
      "move.workspaces": "工作区",
      "move.subdirectories": "目录",
      "move.next": "下一步",
      "move.back": "上一步",
      "ask.move": "移动 {what}？",
      "ask.move.description": "此操作可以撤销，继续会话之后也可以。",
      "ask.move.confirm": "移动",
      "busy.move": "正在移动…"
    };
  }
});

// client/locale/zh/repairs.ts
var repairs2;
var init_repairs2 = __esm({
  "client/locale/zh/repairs.ts"() {
    "use strict";
    repairs2 = {
      "ask.repair": "修复“{title}”？",
      "ask.repair.description": "每一轮都会保留。原件会移入回收站，因此可以撤销。",
      "ask.repair.confirm": "修复",
      "ask.relist": "重新列出“{title}”的智能体？",
      "ask.relist.description": "它是被 dsh-agent-manager 隐藏的，可能出于你的要求。此操作可以撤销。",
      "ask.relist.confirm": "重新列出",
      "health.relist": "重新列出…",
      "health.checkedAt": "报告时间：{time}。",
      "health.mark": "需要修复",
      "health.oldFormat": "此会话是旧格式，这可能是它无法继续的原因。"
    };
  }
});

// client/locale/zh/secrets.ts
var secrets2;
var init_secrets2 = __esm({
  "client/locale/zh/secrets.ts"() {
    "use strict";
    secrets2 = {
      searchMode: "搜索范围",
      "searchMode.titles": "按标题",
      "searchMode.content": "按内容",
      searchContent: "要查找的确切文字，例如密钥",
      "searchContent.start": "查找",
      "searchContent.hint": "查找所有消息、智能体、上传的文件和提醒，也包括回收站和备份。",
      "searchContent.matches": "这段文字出现的位置",
      "copies.one": "1 份",
      "copies.many": "{n} 份",
      deleteConversation: "删除会话…",
      redact: "清除文字…",
      "ask.redact": "要清除各处的这段文字吗？",
      "ask.redact.description": "它会变成 [REDACTED]，会话保留。此操作无法撤销。",
      "ask.redact.confirm": "永久清除",
      "ask.redact.wholeOnly": "只清除完整副本…",
      "ask.redact.withParts": "连同片段一起清除…",
      "busy.search": "正在查找…",
      "busy.redact": "正在清除…",
      "details.transcript": "完整记录",
      download: "下载"
    };
  }
});

// client/locale/zh/settings.ts
var settings2;
var init_settings2 = __esm({
  "client/locale/zh/settings.ts"() {
    "use strict";
    settings2 = {
      "settings.pruneAfterDays": "移除已完成的子智能体（天）",
      "settings.pruneAfterDays.hint": "子智能体完成并闲置这么多天后，将其移入回收站。0 表示关闭。",
      "settings.deleteArchivedAfterDays": "删除已归档的会话（天）",
      "settings.deleteArchivedAfterDays.hint": "会话归档并闲置这么多天后，将其移入回收站；置顶、已打开或运行中的会话除外。0 表示关闭。",
      "settings.emptyTrashAfterDays": "清空回收站（天）",
      "settings.emptyTrashAfterDays.hint": "永久删除在回收站中放满这么多天的内容。0 表示关闭。",
      "retention.runNow": "立即运行…",
      "retention.list": "查看明细",
      "retention.afterRestart": "重启后：{item}",
      "retention.more": "另有 {n} 项。",
      "ask.runRules": "立即运行自动清理？",
      "ask.runRules.description": "移入回收站的内容可以恢复，从回收站删除的内容无法恢复。",
      "ask.runRules.confirm": "立即运行",
      "busy.retention-run": "正在运行自动清理…",
      "retention.checking": "正在检查现在会清理哪些内容…",
      "settings.janitor": "残留的运行器",
      "settings.enabled": "自动关闭残留的运行器",
      "settings.enabled.hint": "在 Windows 上释放命令已结束的运行器所占的内存，你启动的程序会继续运行。",
      "settings.dryRun": "仅观察",
      "settings.dryRun.hint": "只把将要关闭的运行器写入 shell-janitor.log，不实际关闭。",
      "settings.reapOnStartup": "启动后尽快检查",
      "settings.reapOnStartup.hint": "启动 20 秒后进行首次检查，而不是等满一个间隔。",
      "settings.intervalSeconds": "检查间隔（秒）",
      "settings.intervalSeconds.hint": "两次检查之间的时间。",
      "settings.idleMinutes": "最短存在时间（分钟）",
      "settings.idleMinutes.hint": "存在时间不足的运行器不会被关闭。",
      "settings.outOfRange": "“{label}”必须是 {min} 到 {max} 之间的整数；留空表示使用默认值。",
      "settings.overridden": "已覆盖",
      "settings.reset": "恢复默认",
      "settings.save": "保存",
      "settings.saving": "保存中…",
      "settings.failed.hostDown": "DeepSeek Harness 没有响应。你的修改仍在：请确认它正在运行，然后再次保存。",
      "settings.failed.savedElsewhere": "这些设置刚在另一个窗口中被保存过。请检查后再次保存，以加入你的修改。",
      "settings.failed.refused": "宿主没有接受这些值。请检查取值，以及主目录的 cordis.patch.yml 是否覆盖了它们。",
      "settings.readOnly": "此处的设置为只读。",
      commandLine: "命令行",
      "commandLine.where": "这里的所有操作也可以在终端中完成，命令位于：",
      "settings.unsaved": "这些修改尚未保存。",
      "settings.discard": "放弃修改",
      "settings.leftUnsaved": "对设置的修改尚未保存，仍保留在“插件 → 代理管家”的表单中。"
    };
  }
});

// client/locale/zh/stopping.ts
var stopping2;
var init_stopping2 = __esm({
  "client/locale/zh/stopping.ts"() {
    "use strict";
    stopping2 = {
      stopAll: "全部停止…",
      "ask.stopAll": "停止所有会话中的一切？",
      "ask.stopAll.session": "停止此会话中的一切？",
      "ask.stopAll.description": "提醒会保留，之后可以继续。未读消息会丢失。",
      "ask.stopAll.confirm": "全部停止",
      "busy.stop-all": "正在全部停止…"
    };
  }
});

// client/locale/zh/views.ts
var views2;
var init_views2 = __esm({
  "client/locale/zh/views.ts"() {
    "use strict";
    views2 = {
      title: "智能体管理",
      "heading.teammates": "团队成员",
      "heading.subagents": "子智能体",
      filter: "按名称或标签筛选",
      selectFinished: "选择已完成",
      stop: "停止",
      remove: "移除",
      "state.running": "运行中",
      "phase.provisioning": "准备中",
      "phase.failed": "失败",
      "state.waiting": "空闲，仍驻留",
      "state.inactive": "未运行",
      "state.external": "外部",
      "state.no-files": "无文件",
      "state.unreadable": "日志无法读取：请查看“代理管家”页的“健康检查”",
      under: "第 {depth} 层，上级为 {parent}",
      "empty.agents": "此会话还没有团队成员或子智能体，创建后会显示在这里。",
      "removed.mark": "已在回收站",
      "removed.notice": "{name} 已在回收站中。恢复后才能继续使用。",
      search: "搜索标题、项目和智能体",
      kind: "状态",
      "kind.all": "全部会话",
      "kind.archived": "仅已归档",
      "kind.unarchived": "仅未归档",
      anyAge: "不限时间",
      "idleDays.one": "闲置超过 1 天",
      "idleDays.many": "闲置超过 {n} 天",
      prune: "清理子智能体…",
      "prune.hint": "从所选会话中移除已完成的子智能体。会先显示清单。",
      "column.title": "标题",
      "column.project": "项目",
      "column.last_activity": "最近活动",
      "column.children": "智能体",
      "column.size": "大小",
      sortBy: "按{column}排序",
      pinned: "已置顶",
      archived: "已归档",
      unreadable: "无法读取",
      "empty.conversations": "还没有会话。",
      "storage.total": "DeepSeek Harness 共占用 {size}",
      "storage.reclaimable": "可释放 {size}，不会丢失任何内容",
      "storage.tidy": "没有可以直接释放的空间",
      "storage.nothingReclaimable": "没有多余的备份、临时文件、缓存或未使用的附件。",
      "storage.also.trash": "同时清空回收站（{size}）",
      "storage.also.old_logs": "同时删除仅旧版 DeepSeek Harness 需要的日志（{size}）",
      "storage.clean": "释放空间…",
      "storage.largest": "最大的会话",
      "retention.title": "自动清理",
      "retention.where": "可在 插件 → 代理管家 中设置规则。",
      searchTrash: "搜索回收站",
      "kind.conversation": "会话",
      "kind.keep-files": "文件保留在原处",
      "kind.legacy": "由 dsh-agent-manager 留下",
      "trash.from": "来自“{title}”",
      "trash.with": "连同 {names}",
      "empty.trash": "回收站是空的。移入这里的会话和智能体可以恢复。",
      trashTotal: "回收站：{items} · {size}",
      trashLocation: "存放于 {path}",
      backupLocation: "备份位于 {path}",
      emptyTrash: "清空回收站",
      "health.title": "检查每个会话是否仍能打开",
      "health.hint": "检查不会做任何更改。修复会把原件留在回收站中，因此可以撤销。",
      "health.check": "开始检查",
      "health.checkAgain": "重新检查",
      "health.cancelled": "检查已取消，没有结果。",
      "health.home": "主目录",
      "health.repair": "修复",
      "health.repairAll": "修复 {problems}",
      "health.salvage": "抢救…",
      "health.repairPlan": "修复：{text}",
      "health.loss": "抢救：{text}",
      "oldLogs.one": "有 1 个日志是旧格式",
      "oldLogs.many": "有 {n} 个日志是旧格式",
      "health.upgradeHint": "如果旧会话无法继续对话，请升级。旧日志会保留在新日志旁边。升级后，DeepSeek Harness 0.1.5 及更早版本将不再显示该会话。",
      unavailable: "此版本的 DeepSeek Harness 不支持{feature}，因为缺少 {names}。",
      "feature.page": "此页面",
      "feature.panel": "会话中的面板",
      "feature.menu": "会话菜单中的删除",
      "feature.settings": "设置表单",
      "health.upgrade": "升级",
      "heading.findings": "问题",
      "heading.warnings": "提醒",
      "heading.leftovers": "遗留进程",
      "heading.runners": "运行器",
      "heading.hosts": "DeepSeek Harness 进程",
      "process.started": "{ago}启动",
      "process.from": "来自 {name}",
      "process.childOf": "父进程 {pid}",
      "process.close": "关闭",
      "empty.leftovers": "已结束的命令和已停止的智能体都没有遗留进程。",
      "process.withPorts": "{program}（端口 {ports}）",
      "storage.updating": "正在更新…",
      "purged.mark": "已永久删除",
      "purged.notice": "刚才打开的智能体已被永久删除。",
      "trash.batch": "同一次操作：{contents}",
      pruneAnyAge: "移除所有已完成的子智能体",
      "pruneIdleDays.one": "移除闲置超过 1 天的",
      "pruneIdleDays.many": "移除闲置超过 {n} 天的",
      "kind.running": "仅运行中"
    };
  }
});

// client/locale/zh.ts
var zh;
var init_zh = __esm({
  "client/locale/zh.ts"() {
    "use strict";
    init_changes2();
    init_common2();
    init_moving2();
    init_repairs2();
    init_secrets2();
    init_settings2();
    init_stopping2();
    init_views2();
    zh = { ...common2, ...views2, ...changes2, ...repairs2, ...moving2, ...secrets2, ...settings2, ...stopping2 };
  }
});

// client/move/directoryPicker.ts
function setPickerProvider(provider) {
  getService = provider;
}
function hasPicker() {
  return Boolean(desktopPicker ?? getService()?.pickDirectory ?? getService()?.listDirectory);
}
async function listDirectory(path) {
  return getService()?.listDirectory?.(path).catch(() => void 0);
}
async function pickDirectory() {
  return desktopPicker ? desktopPicker.pick() : getService()?.pickDirectory?.();
}
var desktopPicker, getService;
var init_directoryPicker = __esm({
  "client/move/directoryPicker.ts"() {
    "use strict";
    desktopPicker = globalThis.__DSH_DIRECTORY_PICKER__;
    getService = () => void 0;
  }
});

// client/store.ts
function useStore(store) {
  return (0, import_react.useSyncExternalStore)(store.subscribe, store.getState);
}
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
var import_react, Store;
var init_store = __esm({
  "client/store.ts"() {
    "use strict";
    import_react = require("react");
    Store = class {
      #state;
      #listeners = /* @__PURE__ */ new Set();
      constructor(initial) {
        this.#state = initial;
      }
      getState = () => this.#state;
      subscribe = (listener) => {
        this.#listeners.add(listener);
        return () => this.#listeners.delete(listener);
      };
      update(changes3) {
        this.#state = { ...this.#state, ...changes3 };
        for (const listener of this.#listeners) listener();
      }
    };
  }
});

// client/navigation.ts
var RELEASE_TIMEOUT_MS, RELEASE_POLL_INTERVAL_MS, Navigation;
var init_navigation = __esm({
  "client/navigation.ts"() {
    "use strict";
    init_store();
    RELEASE_TIMEOUT_MS = 1e3;
    RELEASE_POLL_INTERVAL_MS = 10;
    Navigation = class {
      #ctx;
      #pageId;
      #reloadedBindings = /* @__PURE__ */ new WeakSet();
      constructor(ctx, pageId) {
        this.#ctx = ctx;
        this.#pageId = pageId;
      }
      /** Open the Custodian page if the host displays neither a page nor a session. */
      reopenPageIfOnStartScreen() {
        const layout = this.#ctx.get("layout");
        const hasOpenSession = Object.values(this.#getSessions()).some((session) => session.retainedBy?.mainView);
        if (layout?.panelInfo?.getSnapshot().activePanelId === null && !hasOpenSession) layout.selectPanel(this.#pageId);
      }
      /** Open the conversation `sessionId`, or a new conversation if `sessionId` is undefined. */
      openConversation(sessionId) {
        const workspace = this.#ctx.get("uiWorkspace");
        if (sessionId) workspace?.openSession(sessionId);
        else workspace?.startSession();
      }
      /** Load the conversation `sessionId` anew if the main view displays it. The host keeps a stale view otherwise. */
      async reloadConversation(sessionId) {
        const workspace = this.#ctx.get("uiWorkspace");
        const getBinding = () => this.#ctx.get("sessions")?.binding?.(sessionId);
        const binding = getBinding();
        if (!binding || !this.#getSessions()[sessionId]?.retainedBy?.mainView) return;
        if (!binding.session.getSnapshot().removed) return binding.session.resync?.();
        if (this.#reloadedBindings.has(binding)) return;
        this.#reloadedBindings.add(binding);
        workspace?.clearMain?.();
        const deadline = performance.now() + RELEASE_TIMEOUT_MS;
        while (getBinding() === binding && performance.now() < deadline) await sleep(RELEASE_POLL_INTERVAL_MS);
        workspace?.openSession(sessionId);
      }
      #getSessions() {
        return this.#ctx.get("sessions")?.list.getSnapshot().byId ?? {};
      }
    };
  }
});

// client/style/components.css
var components_default;
var init_components = __esm({
  "client/style/components.css"() {
    components_default = `/* Styles shared by the panel, the page and the dialogs. */

.custodian {
  /* The host's error color has too little contrast for small text, so it is mixed with the text color. */
  --custodian-danger: color-mix(in srgb, var(--dsw-alias-state-error-primary) 72%, var(--dsw-alias-label-primary));
  color: var(--dsw-alias-label-primary);
  font-size: 13px;
  line-height: 20px;

  .custodian-action {
    flex: none;

    &[data-danger] {
      color: var(--custodian-danger);
    }

    &[data-icon] {
      width: 28px;
      padding: 0;
      color: var(--dsw-alias-label-secondary);
    }

    &[aria-disabled="true"] {
      opacity: 0.4;
      cursor: default;
    }
  }
}

/* Zero specificity, so that any class overrides it. */
:where(.custodian) :where(h3, p, ul) {
  margin: 0;
}

:where(.custodian) h3 {
  display: flex;
  gap: 8px;
  padding: 10px 8px 4px;
  font-size: 13px;
  font-weight: 500;
}

.custodian-count {
  color: var(--dsw-alias-label-tertiary);
  font-size: 12px;
  font-weight: 400;
  font-variant-numeric: tabular-nums;
}

.custodian .custodian-filter {
  flex: none;
  margin: 0 16px 4px;

  input {
    font-size: 13px;

    &::placeholder {
      color: var(--dsw-alias-label-caption);
    }
  }
}

.custodian-list {
  flex: 1 1 0;
  min-height: 0;
  padding: 0 3px 8px 8px;
  overflow-y: auto;
  scrollbar-gutter: stable;

  ul {
    position: relative;
    padding: 0;
    list-style: none;
  }

  li {
    position: absolute;
    inset-inline: 0;
  }
}

.custodian-row {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 4px;
  min-width: 0;
  margin: 0;
  padding: 6px 8px;
  border: 0;
  border-radius: 8px;

  &:is(fieldset:hover, :has(.custodian-details)) {
    background: var(--dsw-alias-interactive-bg-hover);
  }
}

.custodian-batch .custodian-name {
  font-weight: 500;
}

.custodian-member {
  padding-left: 64px;
}

.custodian-bulk {
  margin: 0 8px;
  border-bottom: 0.5px solid var(--dsw-alias-border-l2);
  border-radius: 0;

  label {
    gap: 10px;
    margin-right: 8px;
    font-size: 12px;
  }

  .custodian-count {
    flex: 1;
    min-width: 60px;
    margin-right: 4px;
    line-height: 16px;
    text-align: right;
  }
}

.custodian-select {
  position: relative;
  margin-right: calc(4px + min(var(--depth, 0), 4) * 18px);

  /* The label is for screen readers. */
  > span:last-child {
    position: absolute;
    width: 1px;
    height: 1px;
    overflow: hidden;
    clip-path: inset(50%);
  }
}

.custodian-unavailable {
  margin: 12px 0;
  color: var(--dsw-alias-label-secondary);
}

.custodian-dot {
  display: inline-flex;
  flex: none;
  justify-content: center;
  width: 14px;
  margin-right: 4px;
}

.custodian-summary {
  flex: 1 1 0;
  min-width: 0;

  > * {
    display: block;
    overflow: hidden;
    text-overflow: ellipsis;
    white-space: nowrap;
  }

  &[data-expandable] {
    cursor: pointer;
  }

  bdi + bdi {
    margin-left: 8px;
    color: var(--dsw-alias-label-tertiary);
    font-size: 12px;
  }

  small {
    color: var(--dsw-alias-label-tertiary);
    font-size: 11px;
    line-height: 16px;
  }
}

.custodian-prose .custodian-summary > *,
.custodian-summary > .custodian-note {
  overflow-wrap: anywhere;
  white-space: pre-line;
}

.custodian-prose .custodian-summary small {
  color: var(--dsw-alias-label-secondary);
  font-size: 12px;
  line-height: 18px;
}

.custodian-details {
  display: grid;
  flex: 1 0 100%;
  grid-template-columns: max-content minmax(0, 1fr);
  gap: 4px 16px;
  box-sizing: border-box;
  min-width: 0;
  margin: 4px 0;
  padding: 8px 4px 0;
  border-top: 0.5px solid var(--dsw-alias-border-l2);
  font-size: 12px;
  line-height: 18px;

  dt {
    color: var(--dsw-alias-label-secondary);
  }

  dd {
    max-height: 108px;
    margin: 0;
    overflow-y: auto;
    overflow-wrap: anywhere;
    white-space: pre-wrap;
  }

  > p {
    grid-column: 1 / -1;
    color: var(--dsw-alias-label-secondary);
  }
}

.custodian-notice {
  display: flex;
  flex: none;
  flex-wrap: wrap;
  align-items: center;
  gap: 6px;
  min-height: 28px;
  margin: 0 16px 8px;
  padding: 6px 8px 6px 10px;
  border: 0.5px solid var(--dsw-alias-border-l2);
  border-radius: 8px;
  background: var(--dsw-alias-bg-layer-2);
  color: var(--dsw-alias-label-secondary);
  font-size: 12px;
  line-height: 18px;

  p {
    flex: 1 1 140px;
    max-height: 108px;
    overflow-y: auto;
    overflow-wrap: anywhere;
    white-space: pre-line;
  }
}

.custodian-progress {
  display: inline-flex;
  align-items: center;
  gap: 8px;

  progress {
    width: min(160px, 24vw);
    accent-color: var(--dsw-alias-state-business-primary);
  }
}

.custodian-activity,
.custodian-toast {
  outline: none;
}

.custodian-toast {
  display: inline-block;
  max-height: 40vh;
  overflow-y: auto;
  white-space: pre-line;
  vertical-align: top;
}

.custodian-placeholder {
  display: flex;
  align-items: center;
  justify-content: center;
  gap: 6px;
  padding: 48px 24px;
  color: var(--dsw-alias-label-tertiary);
  font-size: 12px;
  text-align: center;
}

.custodian-hint {
  padding: 8px 16px;
  color: var(--dsw-alias-label-tertiary);
  font-size: 12px;
}

.custodian-notes {
  flex: none;
  max-height: 90px;
  margin-top: 8px;
  overflow-y: auto;
  color: var(--dsw-alias-label-secondary);
  font-size: 12px;
  line-height: 18px;
  overflow-wrap: anywhere;
  white-space: pre-line;
}

.custodian-footer {
  display: flex;
  flex: none;
  align-items: center;
  gap: 8px;
  min-height: 28px;
  padding: 8px 16px 10px;
  border-top: 0.5px solid var(--dsw-alias-border-l2);
  color: var(--dsw-alias-label-secondary);
  font-size: 12px;
}

/* The list shrinks in a short viewport, so that the buttons remain visible. */
.custodian.custodian-consent {
  width: min(560px, 100%);
  max-height: 100%;

  > :last-child {
    flex-wrap: wrap;
  }

  [data-aside] {
    margin-right: auto;
  }

  .custodian-notice {
    margin-inline: 0;
  }

  .custodian-placeholder {
    padding: 22px 0;
  }
}

.custodian-consent-content {
  min-height: 0;
  overflow-y: auto;

  > :last-child {
    min-height: 0;
    margin-top: 12px;
  }
}

.custodian-effects {
  display: flex;
  flex-direction: column;
  min-height: 40px;
  max-height: 300px;
  border: 0.5px solid var(--dsw-alias-border-l3);
  border-radius: 8px;

  > :is(ul, .custodian-list) {
    flex: 1 1 auto;
    padding: 4px 0;
    overflow-y: auto;
    list-style: none;
  }

  p {
    padding: 4px 12px;
    overflow-wrap: anywhere;
  }
}

.custodian-plan-summary {
  margin-top: 8px;
  color: var(--dsw-alias-label-secondary);
  font-size: 12px;
}

/* Reserves the width of an ExpandButton. */
.custodian-expand-spacer {
  width: 28px;
}

/* The host's approval card collapses line breaks, and ours has one line for each effect. */
[data-approval-scroll] {
  white-space: pre-line;
}
`;
  }
});

// client/style/move.css
var move_default;
var init_move = __esm({
  "client/style/move.css"() {
    move_default = '.custodian-move-path {\n  display: flex;\n  flex: none;\n  gap: 8px;\n  align-items: center;\n\n  > :first-child {\n    flex: 1;\n    min-width: 0;\n  }\n}\n\n.custodian .custodian-move-choices {\n  min-width: 0;\n  margin: 12px 0 0;\n  padding: 0;\n  border: 0;\n\n  legend {\n    padding: 0 0 4px;\n    color: var(--dsw-alias-label-secondary);\n    font-size: 12px;\n  }\n\n  > div {\n    max-height: 240px;\n    overflow-y: auto;\n    border: 0.5px solid var(--dsw-alias-border-l3);\n    border-radius: 8px;\n  }\n\n  button {\n    display: flex;\n    gap: 12px;\n    align-items: baseline;\n    width: 100%;\n    padding: 6px 12px;\n    border: 0;\n    background: none;\n    color: inherit;\n    font: inherit;\n    text-align: start;\n    white-space: nowrap;\n    cursor: pointer;\n\n    &:hover,\n    &[aria-pressed="true"] {\n      background: var(--dsw-alias-interactive-bg-hover);\n    }\n\n    > * {\n      overflow: hidden;\n      text-overflow: ellipsis;\n    }\n\n    bdi {\n      flex: none;\n      max-width: 50%;\n    }\n  }\n\n  small {\n    color: var(--dsw-alias-label-secondary);\n  }\n}\n';
  }
});

// client/style/page.css
var page_default;
var init_page = __esm({
  "client/style/page.css"() {
    page_default = `/* The Custodian page and the settings form. Dimensions match the host's own pages. */

.custodian-page {
  --custodian-color-0: var(--dsw-static-deepseek-500);
  --custodian-color-1: var(--dsw-static-green-500);
  --custodian-color-2: var(--dsw-static-amber-500);
  --custodian-color-3: var(--dsw-static-blue-300);
  --custodian-color-4: var(--dsw-static-red-400);
  --custodian-color-5: var(--dsw-static-blue-800);
  --custodian-color-6: var(--dsw-alias-label-caption);
  display: flex;
  box-sizing: border-box;
  flex-direction: column;
  width: 100%;
  height: 100%;
  padding-inline: max(clamp(0px, 4% - 16px, 32px), (100% - 960px) / 2);
  overflow: hidden auto;
  background: var(--dsw-alias-bg-base);

  > header {
    display: flex;
    flex-wrap: wrap;
    align-items: center;
    gap: 12px 8px;
    padding: 28px 16px 16px;

    [data-platform="darwin"] & {
      padding-top: calc(28px + var(--dsh-frame-top-clearance, 0px));
    }
  }

  h1 {
    margin: 0;
    font-size: 20px;
    font-weight: 500;
    line-height: 28px;
  }

  > section {
    container-type: inline-size;
    display: flex;
    flex: 1;
    flex-direction: column;
    min-height: 280px;
  }

  .custodian-tabs {
    max-width: 100%;
    margin-left: auto;
    overflow-x: auto;
    scrollbar-width: none;
  }

  .custodian-activity:not(:empty) {
    padding-block: 8px;
  }
}

@media (width <= 640px) {
  .custodian-page .custodian-tabs {
    width: 100%;

    [role="tablist"] {
      display: flex;
    }

    /* The sliding indicator requires tabs of equal width, which do not fit. */
    [aria-hidden] {
      display: none;
    }

    [role="tab"] {
      flex: auto;
      padding-inline: 4px;
      font-size: 12px;
    }

    [aria-selected="true"] {
      background: var(--dsw-alias-interactive-bg-active);
    }
  }
}

.custodian-scroll {
  flex: 1 1 0;
  padding-bottom: 24px;
  overflow-y: auto;

  > :is(h3, .custodian-row) {
    margin-inline: 8px;
  }

  > h3 {
    margin-top: 12px;
  }
}

.custodian-filters {
  display: flex;
  flex-wrap: wrap;
  align-items: center;
  gap: 8px;
  margin: 0 16px 4px;

  .custodian-filter {
    flex: 1 1 200px;
    margin: 0;
  }
}

.custodian-match {
  flex-wrap: nowrap;
  gap: 12px;
  min-height: 28px;

  bdi {
    flex: 1 1 0;
    overflow: hidden;
    text-overflow: ellipsis;
    white-space: nowrap;
  }
}

/* The headers and the rows share this grid, so that their columns align. */
.custodian-columns {
  display: grid;
  flex: 1 1 0;
  grid-template-columns: minmax(0, 1fr) minmax(0, 140px) 104px 64px 64px;
  align-items: center;
  gap: 0 12px;
  min-width: 0;
  color: var(--dsw-alias-label-secondary);
  font-size: 12px;
  font-variant-numeric: tabular-nums;
  white-space: nowrap;
  cursor: pointer;

  bdi {
    overflow: hidden;
    text-overflow: ellipsis;
  }

  [data-column="children"],
  [data-column="size"] {
    justify-self: end;
  }

  div[data-column="title"] {
    display: flex;
    align-items: center;
    gap: 6px;
    min-width: 0;
    color: var(--dsw-alias-label-primary);
    font-size: 13px;
  }
}

.custodian-headings {
  flex: none;
  padding: 6px 43px 2px 40px;
  /* The same gutter as the list below. */
  overflow: hidden;
  scrollbar-gutter: stable;

  button {
    display: inline-flex;
    align-items: center;
    justify-self: start;
    gap: 2px;
    padding: 2px 0;
    border: 0;
    background: none;
    color: var(--dsw-alias-label-tertiary);
    font: inherit;
    cursor: pointer;

    &:is(:hover, [aria-pressed="true"]) {
      color: var(--dsw-alias-label-primary);
    }

    &[data-descending="false"] svg {
      rotate: 180deg;
    }
  }
}

@container (width <= 620px) {
  .custodian-page .custodian-columns {
    display: flex;
    flex-wrap: wrap;
    gap: 0 8px;

    div[data-column="title"] {
      flex: 1 0 100%;
    }

    bdi[data-column="project"] {
      flex: 1 1 0;
    }

    span[data-column="children"] {
      display: none;
    }
  }

  .custodian-headings {
    padding-inline: 16px 0;
  }
}

.custodian-chart {
  margin: 0 16px 16px;

  &[aria-busy="true"] > :not(figcaption) {
    opacity: 0.5;
  }

  figcaption {
    display: flex;
    align-items: baseline;
    gap: 12px;
    font-size: 16px;
    font-weight: 500;
    line-height: 24px;
  }

  ul {
    padding: 0;
    columns: 260px;
    column-gap: 40px;
  }

  li {
    display: grid;
    grid-template-columns: 10px 1fr auto 36px;
    align-items: center;
    gap: 8px;
    padding: 3px 0;
    font-variant-numeric: tabular-nums;
    break-inside: avoid;
  }

  i {
    height: 10px;
    border-radius: 3px;
  }

  .custodian-count {
    text-align: right;
  }
}

.custodian-bar {
  display: flex;
  gap: 2px;
  height: 16px;
  margin: 12px 0;
  overflow: hidden;
  border-radius: 5px;

  span {
    flex-basis: 0;
    min-width: 3px;
  }
}

.custodian-card {
  display: flex;
  flex: none;
  flex-wrap: wrap;
  align-items: center;
  gap: 8px;
  margin: 0 16px 8px;
  padding: 12px 16px;
  border: 0.5px solid var(--dsw-alias-border-l3);
  border-radius: 12px;

  > div {
    display: flex;
    flex: 1 1 240px;
    flex-direction: column;
    align-items: flex-start;
    gap: 4px;
  }

  p {
    font-weight: 500;
  }

  small {
    color: var(--dsw-alias-label-secondary);
    font-size: 12px;
  }

  label {
    font-size: 12px;
  }
}

.custodian-settings {
  h3 {
    padding: 20px 0 0;
    font-size: 14px;
  }

  .custodian-notice {
    margin-inline: 0;
  }

  .custodian-hint {
    padding-inline: 0;
  }

  code {
    color: var(--dsw-alias-label-primary);
    overflow-wrap: anywhere;
    user-select: all;
  }
}

.custodian-rule {
  border-bottom: 0.5px solid var(--dsw-alias-border-l2);

  .custodian-preview:not(:empty) {
    margin-bottom: 12px;
    padding: 6px 10px;
    border-radius: 8px;
    background: var(--dsw-alias-interactive-bg-hover);
    font-size: 12px;
  }

  .custodian-preview-items {
    margin: -4px 10px 12px;
    font-size: 12px;

    summary {
      cursor: pointer;
    }

    ul {
      max-height: 200px;
      overflow-y: auto;
      overflow-wrap: anywhere;
    }
  }
}

.custodian-setting {
  display: flex;
  align-items: center;
  justify-content: space-between;
  gap: 16px;
  padding: 12px 0;
  border-bottom: 0.5px solid var(--dsw-alias-border-l2);
  font-weight: 500;
  line-height: 1.5;

  small {
    display: block;
    margin-top: 4px;
    color: var(--dsw-alias-label-tertiary);
    font-size: 12px;
    font-weight: 400;
  }
}

.custodian-cause {
  padding-top: 12px;

  .custodian-notice {
    margin: 0 8px;
  }
}

.custodian-findings {
  box-sizing: border-box;
  flex: 0 0 100%;
  min-width: 0;

  .custodian-notice {
    margin-inline: 0;
  }
}

.custodian-repair-notice {
  box-sizing: border-box;
  width: 100%;
  max-width: var(--dsh-composer-card-max-width, 780px);
  max-height: 40vh;
  margin-inline: auto;
  padding-inline: 16px;
  overflow-y: auto;
}
`;
  }
});

// client/style/panel.css
var panel_default;
var init_panel = __esm({
  "client/style/panel.css"() {
    panel_default = `/* The header button and its panel. Dimensions and tokens match the host's team panel. */

.custodian-trigger {
  display: inline-flex;
  align-items: center;
  gap: 5px;
  min-height: 28px;
  padding: 3px 7px;
  border: 0;
  border-radius: 6px;
  background: none;
  color: var(--dsw-alias-label-tertiary);
  font-size: 12px;
  white-space: nowrap;
  cursor: pointer;

  &:is(:hover, :focus-visible, [aria-expanded="true"]) {
    color: var(--dsw-alias-label-primary);
  }
}

@container (width <= 480px) {
  .custodian-trigger-label {
    display: none;
  }
}

.custodian-removed {
  display: inline-flex;
  align-items: center;
  gap: 6px;
  white-space: nowrap;
}

.custodian-panel {
  --dsh-scrollbar-thumb: var(--dsw-alias-scrollbar-bg-l2);
  --dsh-scrollbar-thumb-hover: var(--dsw-alias-scrollbar-hover-l2);
  --dsw-elevation-stroke-color: var(--dsw-alias-border-l1);
  position: fixed;
  z-index: 100;
  display: flex;
  flex-direction: column;
  width: min(600px, 100vw - 32px);
  /* A fixed height prevents layout shifts under the pointer when rows are added or removed. */
  height: min(640px, 100vh - 72px);
  overflow: hidden auto;
  border-radius: 12px;
  outline: none;
  background: var(--dsw-specific-menu);
  backdrop-filter: var(--dsw-menu-backdrop-filter);
  box-shadow: var(--dsw-elevation-prominent);

  h2 {
    margin: 0;
    font-size: 14px;
    font-weight: 500;
  }

  > header {
    display: flex;
    flex-wrap: wrap;
    align-items: center;
    gap: 8px;
    padding: 12px 12px 10px 16px;
  }

  > section {
    display: flex;
    flex: 1;
    flex-direction: column;
    min-height: 160px;
  }

  .custodian-tabs {
    margin-left: auto;
  }
}

@media (width <= 520px) {
  .custodian-panel > header {
    .custodian-tabs {
      flex: 1 0 calc(100% - 8px);
      order: 1;
    }

    [data-icon] {
      margin-left: auto;
    }
  }
}

/* In a short viewport, hide the paths to leave space for the rows. */
@media (height <= 520px) {
  .custodian-footer small {
    display: none;
  }
}
`;
  }
});

// client/drafts.ts
function clearDrafts(sessionIds) {
  for (const sessionId of sessionIds) localStorage.removeItem(DRAFT_KEY_PREFIX + sessionId);
}
var DRAFT_KEY_PREFIX;
var init_drafts = __esm({
  "client/drafts.ts"() {
    "use strict";
    DRAFT_KEY_PREFIX = "dsh.conversation.";
  }
});

// client/format.ts
function formatNumber(t, n) {
  return n.toLocaleString(t("language"));
}
function formatCount(t, key, n) {
  return t(n === 1 ? `${key}.one` : `${key}.many`, { n: formatNumber(t, n) });
}
function getAgentName(agent) {
  const isAutomatic = /^agent-[1-9]\d*$/.test(agent.name ?? "");
  return isAutomatic && agent.label || agent.name || agent.label || agent.id;
}
function formatNameList(t, names) {
  const listedNames = names.slice(0, MAX_LISTED_NAMES).join(t("comma"));
  const omittedCount = names.length - MAX_LISTED_NAMES;
  return omittedCount > 0 ? t("andMore", { names: listedNames, n: formatNumber(t, omittedCount) }) : listedNames;
}
function formatConversations(t, conversations2) {
  if (conversations2.length !== 1) return formatCount(t, "conversations", conversations2.length);
  return t("quoted", { title: conversations2[0]?.title || t("untitled") });
}
function formatRelativeTime(t, time) {
  const { unit, n } = (0, import_dsh_client_ui_primitives.relativeTime)(time, Date.now());
  return unit === "now" ? t("justNow") : new Intl.RelativeTimeFormat(t("language")).format(-n, unit);
}
function joinSentences(t, ...parts) {
  return parts.filter(Boolean).join(t("sentenceGap"));
}
function formatError(t, error) {
  if (!(error instanceof RequestError)) return t("error.unexpected", { detail: String(error) });
  if (typeof error.reason === "string") return t(`error.${error.reason}`);
  return t("language") === "zh" ? error.reason.chinese : error.reason.message;
}
function getMessages(problems) {
  return problems.map((problem) => problem.message);
}
var import_dsh_client_ui_primitives, MAX_LISTED_NAMES;
var init_format = __esm({
  "client/format.ts"() {
    "use strict";
    import_dsh_client_ui_primitives = require("@deepseek-ai/dsh-client-ui-primitives");
    init_api();
    MAX_LISTED_NAMES = 3;
  }
});

// client/jobs.ts
async function startJob(name, request) {
  try {
    return await callOperation("start-job", { name, arguments: { ...request } });
  } catch (error) {
    if (!isResponseLost(error)) throw error;
    const runningJobs = await listRunningJobs();
    const startedJob = runningJobs.find((job) => job.name === name && isSameRequest(job.arguments, request));
    if (!startedJob) throw error;
    return startedJob;
  }
}
function isSameRequest(a, b) {
  return JSON.stringify({ ...a, agreed: void 0, text: void 0 }) === JSON.stringify({ ...b, agreed: void 0, text: void 0 });
}
async function listRunningJobs() {
  const { jobs } = await callOperation("jobs", {});
  return jobs.filter((job) => job.state === "running");
}
async function waitForJob(id, onProgress) {
  for (let delayMs = INITIAL_POLL_DELAY_MS; ; delayMs = Math.min(1.5 * delayMs, MAX_POLL_DELAY_MS)) {
    await sleep(delayMs);
    const { jobs } = await callOperation("jobs", { id });
    const job = jobs.find((candidate) => candidate.id === id);
    if (!job) throw new RequestError("interrupted");
    if (job.state !== "running") return job;
    onProgress(job);
  }
}
function getJobResult(job) {
  if (job.state === "done") return job.result;
  throw new RequestError(job.state === "failed" && job.error ? job.error : "cancelled");
}
function cancelJob(id) {
  callOperation("cancel-job", { id }).catch(() => {
  });
}
var INITIAL_POLL_DELAY_MS, MAX_POLL_DELAY_MS;
var init_jobs = __esm({
  "client/jobs.ts"() {
    "use strict";
    init_api();
    init_store();
    INITIAL_POLL_DELAY_MS = 40;
    MAX_POLL_DELAY_MS = 500;
  }
});

// client/outcomes.ts
function isChange(name) {
  return CHANGE_NAMES.some((changeName) => changeName === name);
}
function getProgressLabel(change) {
  return `busy.${change.name}`;
}
function createOutcome({ name }, result) {
  const { lines, failed, undo } = result.report;
  const outcome = { text: lines.join("\n"), failed, undo: createRestoreChange(undo) };
  if (name === "restore") {
    const { undone_repairs, undone_moves } = result;
    outcome.hasOutdatedFindings = undone_repairs.length + undone_moves.length > 0;
  }
  if (name === "move") outcome.hasOutdatedFindings = true;
  if (name === "upgrade") outcome.upgraded = result.upgraded.length;
  if (name === "mend") outcome.report = result;
  return outcome;
}
async function inferOutcome(t, change) {
  if (change.name === "remove") {
    const { session, targets, mode } = change.request;
    const { teammates, subagents } = await callOperation("list", { session });
    const targetIds = new Set(targets);
    if ([...teammates, ...subagents].some(({ id }) => targetIds.has(id))) return void 0;
    if (mode === "purge") return { text: t("done.reportLost") };
    const { entries } = await callOperation("trash", {});
    const entry = entries.find(({ agents }) => agents.some(({ id }) => targetIds.has(id)));
    return entry && { text: t("done.reportLost"), undo: createRestoreChange(entry.name) };
  }
  if (change.name === "delete") {
    const targetIds = new Set(change.request.sessions);
    const { sessions } = await callOperation("sessions", {});
    if (sessions.some(({ id }) => targetIds.has(id))) return void 0;
    return { text: t("done.reportLost"), undo: await findBatchUndo(change) };
  }
  return void 0;
}
async function getCancelledOutcome(t, change) {
  const undo = await findBatchUndo(change);
  return { text: t(undo ? "done.cancelledInPart" : "done.cancelled"), undo };
}
async function findBatchUndo({ request }) {
  if (!("batch" in request) || !request.batch) return void 0;
  const { entries } = await callOperation("trash", {});
  return entries.some(({ batch }) => batch === request.batch) ? createRestoreChange(request.batch) : void 0;
}
function createRestoreChange(entry) {
  return entry ? { name: "restore", request: { entry } } : void 0;
}
var CHANGE_NAMES;
var init_outcomes = __esm({
  "client/outcomes.ts"() {
    "use strict";
    init_api();
    CHANGE_NAMES = [
      "stop",
      "stop-all",
      "remove",
      "restore",
      "empty-trash",
      "delete",
      "move",
      "prune",
      "clean",
      "redact",
      "retention-run",
      "mend",
      "upgrade",
      "close"
    ];
  }
});

// client/resource.ts
async function refreshMountedResources() {
  await Promise.all([...subscriptions].map((subscription) => subscription.refresh()));
}
function usePolling(resource, intervalMs = POLL_INTERVAL_MS) {
  const state = useStore(resource);
  const shouldRetry = isResponseLost(state.error);
  (0, import_react2.useEffect)(() => {
    const subscription = { refresh: resource.refresh };
    subscriptions.add(subscription);
    return () => void subscriptions.delete(subscription);
  }, [resource]);
  (0, import_react2.useEffect)(() => {
    let timer;
    let mounted = true;
    const poll = async () => {
      const start = performance.now();
      if (!document.hidden) await resource.load();
      const delayMs = Math.max(intervalMs, BACKOFF_FACTOR * (performance.now() - start));
      if (mounted) timer = setTimeout(poll, shouldRetry ? RETRY_INTERVAL_MS : delayMs);
    };
    timer = setTimeout(poll, shouldRetry ? RETRY_INTERVAL_MS : 0);
    return () => {
      mounted = false;
      clearTimeout(timer);
    };
  }, [resource, intervalMs, shouldRetry]);
  return state;
}
var import_react2, POLL_INTERVAL_MS, RETRY_INTERVAL_MS, BACKOFF_FACTOR, Resource, subscriptions;
var init_resource = __esm({
  "client/resource.ts"() {
    "use strict";
    import_react2 = require("react");
    init_api();
    init_store();
    POLL_INTERVAL_MS = 3e3;
    RETRY_INTERVAL_MS = 2e3;
    BACKOFF_FACTOR = 5;
    Resource = class extends Store {
      #pendingRequest;
      #queuedRequest;
      #fetch;
      constructor(fetch2) {
        super({});
        this.#fetch = fetch2;
      }
      /** Join the request in flight, or start one. */
      load = () => {
        if (this.#pendingRequest) return this.#pendingRequest;
        this.#pendingRequest = this.#fetch().then(
          (data) => ({ data, error: void 0 }),
          (error) => ({ error })
        ).then((changes3) => {
          this.#pendingRequest = void 0;
          this.update({ ...changes3, isLoading: false });
        });
        this.update({ isLoading: true });
        return this.#pendingRequest;
      };
      /** Load a response whose request starts after this call. */
      refresh = () => {
        if (!this.#pendingRequest) return this.load();
        this.#queuedRequest ??= this.#pendingRequest.then(() => {
          this.#queuedRequest = void 0;
          return this.load();
        });
        return this.#queuedRequest;
      };
    };
    subscriptions = /* @__PURE__ */ new Set();
  }
});

// client/activity.ts
var activity_exports = {};
__export(activity_exports, {
  Activity: () => Activity
});
var REFRESH_TIMEOUT_MS, Activity;
var init_activity = __esm({
  "client/activity.ts"() {
    "use strict";
    init_api();
    init_drafts();
    init_format();
    init_jobs();
    init_outcomes();
    init_resource();
    init_store();
    REFRESH_TIMEOUT_MS = 3e3;
    Activity = class extends Store {
      /** The values of `useViewState`, by key. */
      viewState = /* @__PURE__ */ new Map();
      #t;
      #jobKey;
      #fallback;
      #isViewMounted = false;
      constructor(t, { jobKey, fallback } = {}) {
        super({});
        this.#t = t;
        this.#jobKey = jobKey;
        this.#fallback = fallback;
      }
      get usesJobs() {
        return this.#jobKey !== void 0;
      }
      /** Record that a view displays this activity, and return the function that records its unmounting. */
      attachView = () => {
        this.#isViewMounted = true;
        return () => {
          this.#isViewMounted = false;
          this.closeQuestion();
        };
      };
      openQuestion = (question) => {
        if (this.#fallback && !this.#isViewMounted) this.#fallback.openQuestion(question);
        else this.update({ question, dialog: void 0 });
      };
      openDialog = (dialog) => this.update({ question: void 0, dialog });
      showOutcome = (outcome) => this.update({ outcome });
      closeQuestion = () => this.update({ question: void 0, dialog: void 0 });
      clearOutcome = () => this.update({ outcome: void 0 });
      /** Apply `question` with consent to `effects`. It is reopened if the worker finds additional effects. */
      confirmQuestion = (question, effects) => {
        this.closeQuestion();
        const keys = effects.map((effect) => effect.key);
        question.onConfirm(keys, () => this.openQuestion({ ...question, previousKeys: new Set(keys) }));
      };
      applyChange = (change, reopenQuestion) => this.runTask(
        getProgressLabel(change),
        () => this.#resolveOutcome(change, this.#sendRequest(change), reopenQuestion)
      );
      /** Run `action`, refresh the mounted resources, then publish its outcome. */
      async runTask(label, action) {
        this.update({ task: { label }, outcome: void 0 });
        const outcome = await action().catch((error) => ({ text: formatError(this.#t, error), failed: true }));
        await Promise.race([refreshMountedResources(), sleep(REFRESH_TIMEOUT_MS)]);
        this.update({ task: void 0, outcome });
        if (outcome?.failed && !this.#isViewMounted) this.#fallback?.showOutcome(outcome);
      }
      /** Resume tracking the job that this tab started before a reload or, with `fromOtherWindows`, any running change. */
      async resumeJob({ fromOtherWindows }) {
        const storedJob = this.#jobKey && sessionStorage.getItem(this.#jobKey);
        let job = storedJob ? JSON.parse(storedJob) : void 0;
        if (!job && fromOtherWindows) {
          const running = await listRunningJobs().catch(() => []);
          job = running.find((candidate) => isChange(candidate.name) && !candidate.arguments.dry_run);
        }
        if (!job || this.getState().task) return;
        const change = { name: job.name, request: job.arguments };
        await this.runTask(getProgressLabel(change), () => this.#resolveOutcome(change, this.#trackJob(change, job)));
      }
      async #sendRequest(change) {
        if (!this.usesJobs) return callOperation(change.name, change.request);
        return this.#trackJob(change, await startJob(change.name, change.request));
      }
      async #trackJob(change, job) {
        const key = this.#jobKey;
        sessionStorage.setItem(key, JSON.stringify(job));
        const finishedJob = await waitForJob(
          job.id,
          (runningJob) => this.update({ task: { label: getProgressLabel(change), job: runningJob } })
        ).catch((error) => {
          if (getErrorCode(error) !== "unreachable") sessionStorage.removeItem(key);
          throw error;
        });
        sessionStorage.removeItem(key);
        return getJobResult(finishedJob);
      }
      async #resolveOutcome(change, result, reopenQuestion) {
        const t = this.#t;
        try {
          const changeResult = await result;
          clearDrafts(changeResult.report.purged_ids);
          return createOutcome(change, changeResult);
        } catch (error) {
          if (getErrorCode(error) === "plan-changed" && reopenQuestion) return void reopenQuestion();
          if (getErrorCode(error) === "cancelled") return getCancelledOutcome(t, change);
          if (change.name === "restore" && getErrorCode(error) === "not-in-trash") {
            return { text: t("error.notInTrash"), failed: true };
          }
          if (!isResponseLost(error)) throw error;
          const inferredOutcome = await inferOutcome(t, change).catch(() => void 0);
          return inferredOutcome ?? { text: joinSentences(t, formatError(t, error), t("error.outcomeUnknown")), failed: true };
        }
      }
    };
  }
});

// client/context.ts
function useUi() {
  return (0, import_react3.useContext)(UiContext);
}
function useViewState(key, initialValue) {
  const { viewState } = useUi().activity;
  const [value, setValue] = (0, import_react3.useState)(() => viewState.has(key) ? viewState.get(key) : initialValue);
  (0, import_react3.useEffect)(() => void viewState.set(key, value), [viewState, key, value]);
  return [value, setValue];
}
var import_react3, UiContext;
var init_context = __esm({
  "client/context.ts"() {
    "use strict";
    import_react3 = require("react");
    UiContext = (0, import_react3.createContext)(void 0);
  }
});

// client/useDelayed.ts
function useDelayed(condition, delayMs) {
  const [hasElapsed, setHasElapsed] = (0, import_react4.useState)(false);
  (0, import_react4.useEffect)(() => {
    if (!condition) return;
    const timer = setTimeout(() => setHasElapsed(true), delayMs);
    return () => {
      clearTimeout(timer);
      setHasElapsed(false);
    };
  }, [condition, delayMs]);
  return condition && hasElapsed;
}
var import_react4;
var init_useDelayed = __esm({
  "client/useDelayed.ts"() {
    "use strict";
    import_react4 = require("react");
  }
});

// client/components/buttons.tsx
function GuardedButton({ onPress, danger, unavailable = false, ...props }) {
  return /* @__PURE__ */ (0, import_jsx_runtime2.jsx)(
    import_dsh_client_ui_primitives2.Button,
    {
      size: "sm",
      className: "custodian-action",
      "data-danger": danger || void 0,
      "aria-disabled": unavailable,
      onKeyDown: (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
      onClick: (event) => !unavailable && event.detail <= 1 && onPress(),
      ...props
    }
  );
}
function ActionButton({ unavailable, ...props }) {
  const { task } = useStore(useUi().activity);
  return /* @__PURE__ */ (0, import_jsx_runtime2.jsx)(GuardedButton, { unavailable: unavailable || task !== void 0, ...props });
}
function useArmed(enabled) {
  return useDelayed(enabled, ARMING_DELAY_MS);
}
var import_dsh_client_ui_primitives2, import_jsx_runtime2, ARMING_DELAY_MS;
var init_buttons = __esm({
  "client/components/buttons.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives2 = require("@deepseek-ai/dsh-client-ui-primitives");
    init_context();
    init_store();
    init_useDelayed();
    import_jsx_runtime2 = require("react/jsx-runtime");
    ARMING_DELAY_MS = 600;
  }
});

// client/components/Notice.tsx
function Dot({ state }) {
  return /* @__PURE__ */ (0, import_jsx_runtime3.jsx)("span", { className: "custodian-dot", children: /* @__PURE__ */ (0, import_jsx_runtime3.jsx)(import_dsh_client_ui_primitives3.StateDot, { state }) });
}
function Notice({ state, text, role, children }) {
  return /* @__PURE__ */ (0, import_jsx_runtime3.jsxs)("div", { className: "custodian-notice", role, children: [
    /* @__PURE__ */ (0, import_jsx_runtime3.jsx)(Dot, { state }),
    /* @__PURE__ */ (0, import_jsx_runtime3.jsx)("p", { children: text }),
    children
  ] });
}
function AsyncContent({ state: { data, error }, retry, children }) {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime3.jsxs)(import_jsx_runtime3.Fragment, { children: [
    error !== void 0 && /* @__PURE__ */ (0, import_jsx_runtime3.jsx)(Notice, { state: "error", role: "alert", text: formatError(t, error), children: /* @__PURE__ */ (0, import_jsx_runtime3.jsx)(GuardedButton, { variant: "outline", onPress: retry, children: t("retry") }) }),
    data !== void 0 && children(data),
    data === void 0 && error === void 0 && /* @__PURE__ */ (0, import_jsx_runtime3.jsxs)("p", { className: "custodian-placeholder", role: "status", children: [
      /* @__PURE__ */ (0, import_jsx_runtime3.jsx)(Dot, { state: "ongoing" }),
      t("loading")
    ] })
  ] });
}
var import_dsh_client_ui_primitives3, import_jsx_runtime3;
var init_Notice = __esm({
  "client/components/Notice.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives3 = require("@deepseek-ai/dsh-client-ui-primitives");
    init_context();
    init_format();
    init_buttons();
    import_jsx_runtime3 = require("react/jsx-runtime");
  }
});

// client/components/ActivityBar.tsx
function ActivityBar() {
  const { t, activity } = useUi();
  const { task, outcome } = useStore(activity);
  const undo = outcome?.undo;
  const region = (0, import_react5.useRef)(null);
  (0, import_react5.useEffect)(() => activity.attachView(), [activity]);
  (0, import_react5.useEffect)(() => {
    if (outcome && document.activeElement === document.body) region.current?.focus();
  }, [outcome]);
  function dismiss() {
    region.current?.focus();
    activity.clearOutcome();
  }
  return /* @__PURE__ */ (0, import_jsx_runtime4.jsxs)("div", { ref: region, className: "custodian-activity", role: "status", tabIndex: -1, children: [
    task && /* @__PURE__ */ (0, import_jsx_runtime4.jsx)(TaskProgress, { task }),
    !task && outcome && /* @__PURE__ */ (0, import_jsx_runtime4.jsxs)(Notice, { state: outcome.failed ? "error" : "done", text: outcome.text, children: [
      undo && /* @__PURE__ */ (0, import_jsx_runtime4.jsx)(ActionButton, { variant: "outline", onPress: () => activity.applyChange(undo), children: t("undo") }),
      /* @__PURE__ */ (0, import_jsx_runtime4.jsx)(GuardedButton, { "data-icon": true, "aria-label": t("dismiss"), onPress: dismiss, children: /* @__PURE__ */ (0, import_jsx_runtime4.jsx)(IconCloseOutlineRegular, { size: 12 }) })
    ] })
  ] });
}
function TaskProgress({ task: { label, job } }) {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime4.jsxs)(Notice, { state: "ongoing", text: t(label), children: [
    job && /* @__PURE__ */ (0, import_jsx_runtime4.jsx)(Progress, { done: job.done, total: job.total }),
    job && /* @__PURE__ */ (0, import_jsx_runtime4.jsx)(GuardedButton, { variant: "outline", onPress: () => cancelJob(job.id), children: t("cancel") })
  ] });
}
function Progress({ done, total }) {
  const { t } = useUi();
  if (!total) return null;
  return (
    // Without `aria-live="off"`, the enclosing status region would announce every update.
    /* @__PURE__ */ (0, import_jsx_runtime4.jsxs)("span", { className: "custodian-progress", "aria-live": "off", children: [
      /* @__PURE__ */ (0, import_jsx_runtime4.jsx)("progress", { "aria-label": t("progress"), value: done, max: total }),
      /* @__PURE__ */ (0, import_jsx_runtime4.jsxs)("span", { className: "custodian-count", children: [
        formatNumber(t, done),
        " / ",
        formatNumber(t, total)
      ] })
    ] })
  );
}
var import_react5, import_jsx_runtime4;
var init_ActivityBar = __esm({
  "client/components/ActivityBar.tsx"() {
    "use strict";
    import_react5 = require("react");
    init_icons();
    init_context();
    init_format();
    init_jobs();
    init_store();
    init_buttons();
    init_Notice();
    import_jsx_runtime4 = require("react/jsx-runtime");
  }
});

// client/components/VirtualList.tsx
function VirtualList({ items, empty, label, rowHeight = ROW_HEIGHT }) {
  const scrollContainer = (0, import_react6.useRef)(null);
  const virtualizer = (0, import_react_virtual.useVirtualizer)({
    count: items.length,
    overscan: 4,
    getScrollElement: () => scrollContainer.current,
    getItemKey: (0, import_react6.useCallback)((index) => items[index]?.key ?? "", [items]),
    estimateSize: () => rowHeight
  });
  return /* @__PURE__ */ (0, import_jsx_runtime5.jsxs)("div", { className: "custodian-list", ref: scrollContainer, tabIndex: label ? 0 : void 0, children: [
    items.length === 0 && empty && /* @__PURE__ */ (0, import_jsx_runtime5.jsx)("p", { className: "custodian-placeholder", children: empty }),
    /* @__PURE__ */ (0, import_jsx_runtime5.jsx)("ul", { "aria-label": label, style: { height: virtualizer.getTotalSize() }, children: virtualizer.getVirtualItems().map(({ index, key, start }) => /* @__PURE__ */ (0, import_jsx_runtime5.jsx)(
      "li",
      {
        ref: virtualizer.measureElement,
        "data-index": index,
        "aria-posinset": index + 1,
        "aria-setsize": items.length,
        style: { top: start },
        children: items[index]?.render()
      },
      key
    )) })
  ] });
}
function createSection(title, total, items) {
  const render = () => /* @__PURE__ */ (0, import_jsx_runtime5.jsxs)("h3", { children: [
    title,
    " ",
    /* @__PURE__ */ (0, import_jsx_runtime5.jsx)("span", { className: "custodian-count", children: total })
  ] });
  return items.length > 0 ? [{ key: `heading ${title}`, render }, ...items] : [];
}
var import_react_virtual, import_react6, import_jsx_runtime5, ROW_HEIGHT;
var init_VirtualList = __esm({
  "client/components/VirtualList.tsx"() {
    "use strict";
    import_react_virtual = require("@tanstack/react-virtual");
    import_react6 = require("react");
    import_jsx_runtime5 = require("react/jsx-runtime");
    ROW_HEIGHT = 48;
  }
});

// client/components/ConsentDialog.tsx
function ConsentDialog() {
  const { t, activity } = useUi();
  const { question, dialog } = useStore(activity);
  const [planState, setPlanState] = (0, import_react7.useState)();
  const [progress, setProgress] = (0, import_react7.useState)();
  (0, import_react7.useEffect)(() => {
    if (!question) return;
    const controller = new AbortController();
    const { signal } = controller;
    question.loadPlan(signal, ({ done, total }) => signal.aborted || setProgress({ owner: question, done, total })).then(
      (plan2) => signal.aborted || setPlanState({ owner: question, plan: plan2 }),
      (error2) => signal.aborted || setPlanState({ owner: question, error: error2 })
    );
    return () => controller.abort();
  }, [question]);
  const { plan, error } = planState?.owner === question ? { ...planState } : {};
  const effects = plan?.effects ?? [];
  const armed = useArmed(effects.length > 0);
  if (!question) return dialog ?? null;
  const { alternative, irreversible = false, previousKeys } = question;
  const isReopened = previousKeys !== void 0;
  const ready = effects.length > 0 && (armed || !(irreversible || isReopened));
  const hasNothingToConfirm = error !== void 0 || plan !== void 0 && effects.length === 0;
  function close(click) {
    if (!click || click.detail <= 1) activity.closeQuestion();
  }
  const footer = /* @__PURE__ */ (0, import_jsx_runtime6.jsxs)(import_jsx_runtime6.Fragment, { children: [
    question.goBack && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(GuardedButton, { size: "md", "data-aside": true, onPress: question.goBack, children: t("move.back") }),
    alternative && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(
      GuardedButton,
      {
        size: "md",
        "data-aside": true,
        danger: !irreversible,
        onPress: () => activity.openQuestion(alternative.question()),
        children: alternative.label
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(GuardedButton, { size: "md", variant: "outline", "data-modal-autofocus": true, onPress: activity.closeQuestion, children: t(hasNothingToConfirm ? "close" : "cancel") }),
    /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(
      GuardedButton,
      {
        size: "md",
        variant: irreversible ? "outline" : "primary",
        danger: irreversible,
        unavailable: !ready,
        onPress: () => activity.confirmQuestion(question, effects),
        children: question.confirm
      }
    )
  ] });
  return /* @__PURE__ */ (0, import_jsx_runtime6.jsxs)(
    import_dsh_client_ui_primitives4.Modal,
    {
      open: true,
      className: "custodian custodian-consent",
      contentClassName: "custodian-consent-content",
      title: question.title,
      description: question.description,
      closeLabel: t("closeQuestion"),
      footer,
      onClose: close,
      children: [
        isReopened && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(Notice, { state: "warning", role: "alert", text: t("plan.changed") }),
        error !== void 0 && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(Notice, { state: "error", role: "alert", text: formatError(t, error) }),
        error === void 0 && !plan && /* @__PURE__ */ (0, import_jsx_runtime6.jsxs)("div", { className: "custodian-placeholder", role: "status", children: [
          /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(Dot, { state: "ongoing" }),
          t("plan.checking"),
          progress?.owner === question && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(Progress, { done: progress.done, total: progress.total })
        ] }),
        effects.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(EffectList, { effects, previousKeys }),
        plan && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)("p", { className: "custodian-plan-summary", role: "status", children: formatPlanSummary(t, plan) }),
        plan?.notes && plan.notes.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)("p", { className: "custodian-notes", children: plan.notes.join("\n") })
      ]
    }
  );
}
function formatPlanSummary(t, { effects, countText, sizeText }) {
  if (effects.length === 0) return t("plan.nothing");
  const parts = [];
  if (countText) parts.push(countText);
  if (sizeText) parts.push(t("plan.amount", { size: sizeText }));
  return parts.join(" · ");
}
function EffectList({ effects, previousKeys }) {
  const { t } = useUi();
  const items = (0, import_react7.useMemo)(() => {
    const isNew = ({ key }) => previousKeys !== void 0 && !previousKeys.has(key);
    return [...effects.filter(isNew), ...effects.filter((effect) => !isNew(effect))].map((effect) => ({
      key: effect.key,
      render: () => /* @__PURE__ */ (0, import_jsx_runtime6.jsxs)("p", { children: [
        isNew(effect) && /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(import_dsh_client_ui_primitives4.Tag, { tone: "warning", children: t("plan.new") }),
        " ",
        effect.text
      ] })
    }));
  }, [t, effects, previousKeys]);
  return /* @__PURE__ */ (0, import_jsx_runtime6.jsx)("div", { className: "custodian-effects", children: items.length > VIRTUALIZATION_THRESHOLD ? /* @__PURE__ */ (0, import_jsx_runtime6.jsx)(VirtualList, { items, label: t("plan.list"), rowHeight: LINE_HEIGHT }) : (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    /* @__PURE__ */ (0, import_jsx_runtime6.jsx)("ul", { "aria-label": t("plan.list"), tabIndex: 0, children: items.map(({ key, render }) => /* @__PURE__ */ (0, import_jsx_runtime6.jsx)("li", { children: render() }, key)) })
  ) });
}
var import_dsh_client_ui_primitives4, import_react7, import_jsx_runtime6, LINE_HEIGHT, VIRTUALIZATION_THRESHOLD;
var init_ConsentDialog = __esm({
  "client/components/ConsentDialog.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives4 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react7 = require("react");
    init_context();
    init_format();
    init_store();
    init_ActivityBar();
    init_buttons();
    init_Notice();
    init_VirtualList();
    import_jsx_runtime6 = require("react/jsx-runtime");
    LINE_HEIGHT = 28;
    VIRTUALIZATION_THRESHOLD = 100;
  }
});

// client/size.ts
function formatSize(byteCount) {
  let value = byteCount;
  let unitIndex = 0;
  while (value >= 1e3 && unitIndex < SIZE_UNITS.length - 1) {
    value /= 1024;
    unitIndex += 1;
  }
  const format = unitIndex === 0 || value >= 100 ? INTEGER_FORMAT : ONE_DECIMAL_FORMAT;
  return `${format.format(value)} ${SIZE_UNITS[unitIndex]}`;
}
var SIZE_UNITS, ROUNDING, INTEGER_FORMAT, ONE_DECIMAL_FORMAT;
var init_size = __esm({
  "client/size.ts"() {
    "use strict";
    SIZE_UNITS = ["B", "KB", "MB", "GB"];
    ROUNDING = { roundingMode: "halfEven", useGrouping: false };
    INTEGER_FORMAT = new Intl.NumberFormat("en", { ...ROUNDING, maximumFractionDigits: 0 });
    ONE_DECIMAL_FORMAT = new Intl.NumberFormat("en", {
      ...ROUNDING,
      minimumFractionDigits: 1,
      maximumFractionDigits: 1
    });
  }
});

// client/questions.ts
function createPlannedQuestion({ activity }, name, request, labels, getPlanDetails = () => ({})) {
  const dryRun = { ...request, dry_run: true };
  async function runDryRunJob(abortSignal, onProgress) {
    const { id } = await startJob(name, dryRun);
    if (abortSignal.aborted) cancelJob(id);
    const cancel = () => cancelJob(id);
    abortSignal.addEventListener("abort", cancel);
    const finishedJob = await waitForJob(id, onProgress).finally(() => abortSignal.removeEventListener("abort", cancel));
    return getJobResult(finishedJob);
  }
  return {
    ...labels,
    async loadPlan(abortSignal, onProgress) {
      const result = activity.usesJobs ? await runDryRunJob(abortSignal, onProgress) : await callOperation(name, dryRun);
      return { effects: result.effects, ...getPlanDetails(result) };
    },
    onConfirm: (agreed, reopenQuestion) => activity.applyChange({ name, request: { ...request, agreed } }, reopenQuestion)
  };
}
function getModeLabels(t, purge, createQuestion) {
  return {
    description: t(purge ? "ask.purge.description" : "ask.trash.description"),
    confirm: t(purge ? "purge" : "toTrash"),
    irreversible: purge,
    alternative: { label: t(purge ? "toTrashInstead" : "purgeInstead"), question: () => createQuestion(!purge) }
  };
}
function createBatchName(operation) {
  return `${operation}-${Date.now()}-${Math.random().toString(36).slice(2, 8)}`;
}
function formatNonZeroSize(bytes) {
  return bytes > 0 ? formatSize(bytes) : void 0;
}
function createStopAllQuestion(ui, session) {
  const { t } = ui;
  const labels = {
    title: t(session ? "ask.stopAll.session" : "ask.stopAll"),
    description: t("ask.stopAll.description"),
    confirm: t("ask.stopAll.confirm")
  };
  return createPlannedQuestion(ui, "stop-all", { session }, labels, ({ skipped }) => ({ notes: getMessages(skipped) }));
}
function createRemoveQuestion(ui, session, targets, purge = false) {
  const { t } = ui;
  const labels = {
    title: t(purge ? "ask.purge" : "ask.remove", { what: formatCount(t, "agents", targets.length) }),
    ...getModeLabels(t, purge, (otherMode) => createRemoveQuestion(ui, session, targets, otherMode))
  };
  const request = { session, targets, mode: purge ? "purge" : "trash" };
  return createPlannedQuestion(ui, "remove", request, labels, ({ agent_count, size, freed, kept }) => ({
    countText: formatCount(t, "agents", agent_count),
    sizeText: formatNonZeroSize(purge ? freed : size),
    notes: kept
  }));
}
function createDeleteQuestion(ui, selected, purge = false) {
  const { t } = ui;
  const what = formatConversations(t, selected);
  const labels = {
    title: t(purge ? "ask.purge" : "ask.delete", { what }),
    ...getModeLabels(t, purge, (otherMode) => createDeleteQuestion(ui, selected, otherMode))
  };
  const request = { sessions: selected.map(({ id }) => id), purge, batch: createBatchName("delete") };
  return createPlannedQuestion(ui, "delete", request, labels, ({ deleted, deferred, size, freed, skipped, kept }) => ({
    countText: formatCount(t, "conversations", deleted.length + deferred.length),
    sizeText: formatNonZeroSize(purge ? freed : size),
    notes: [...getMessages(skipped), ...kept]
  }));
}
function createMoveQuestion(ui, what, request, goBack) {
  const { t } = ui;
  const labels = {
    title: t("ask.move", { what }),
    description: t("ask.move.description"),
    confirm: t("ask.move.confirm"),
    goBack
  };
  return createPlannedQuestion(
    ui,
    "move",
    { ...request, batch: createBatchName("move") },
    labels,
    ({ skipped, kept }) => ({
      notes: [...getMessages(skipped), ...kept]
    })
  );
}
function createPruneQuestion(ui, conversations2, days, purge = false) {
  const { t } = ui;
  const labels = {
    title: t(purge ? "ask.prune.purge" : "ask.prune"),
    ...getModeLabels(t, purge, (otherMode) => createPruneQuestion(ui, conversations2, days, otherMode))
  };
  const request = { conversations: conversations2, older_than: days * 86400, purge, batch: createBatchName("prune") };
  return createPlannedQuestion(ui, "prune", request, labels, ({ removals, size, freed, skipped, kept, excluded }) => {
    const reasons = excluded.map(({ text }) => text).join(t("comma"));
    const exclusions = reasons ? [t("plan.leftOut", { reasons })] : [];
    const agentCount = removals.reduce((total, removal) => total + removal.agent_count, 0);
    return {
      countText: formatCount(t, "agents", agentCount),
      sizeText: formatNonZeroSize(purge ? freed : size),
      notes: [...exclusions, ...getMessages(skipped), ...kept]
    };
  });
}
function createEmptyTrashQuestion(ui, entries) {
  const { t } = ui;
  const labels = {
    title: entries ? t("ask.emptyEntries", { items: formatCount(t, "items", entries.length) }) : t("ask.emptyTrash"),
    description: t(entries ? "ask.purge.description" : "ask.emptyTrash.description"),
    confirm: t("purge"),
    irreversible: true
  };
  return createPlannedQuestion(ui, "empty-trash", { entries }, labels, ({ entries: emptied, size, kept }) => ({
    countText: formatCount(t, "items", emptied.length),
    sizeText: formatNonZeroSize(size),
    notes: kept
  }));
}
function createCleanQuestion(ui, request) {
  const { t } = ui;
  const labels = {
    title: t("ask.clean"),
    description: t("ask.clean.description"),
    confirm: t("purge"),
    irreversible: true
  };
  return createPlannedQuestion(ui, "clean", request, labels, ({ freed, notes }) => ({
    sizeText: formatNonZeroSize(freed),
    notes
  }));
}
function createRedactQuestion(ui, text, wholeOnly = false) {
  const { t } = ui;
  const labels = {
    title: t("ask.redact"),
    description: t("ask.redact.description"),
    confirm: t("ask.redact.confirm"),
    irreversible: true,
    alternative: {
      label: t(wholeOnly ? "ask.redact.withParts" : "ask.redact.wholeOnly"),
      question: () => createRedactQuestion(ui, text, !wholeOnly)
    }
  };
  return createPlannedQuestion(ui, "redact", { text, whole_only: wholeOnly }, labels, ({ skipped, kept }) => ({
    notes: [...getMessages(skipped), ...kept]
  }));
}
function createRunRulesQuestion(ui, days) {
  const { t } = ui;
  const irreversible = Boolean(days.empty_trash_after_days);
  const labels = {
    title: t("ask.runRules"),
    description: t(irreversible ? "ask.runRules.description" : "ask.trash.description"),
    confirm: t("ask.runRules.confirm"),
    irreversible
  };
  return createPlannedQuestion(ui, "retention-run", days, labels, ({ summary }) => ({ notes: summary }));
}
function createCloseQuestion(ui, process, name) {
  const { t } = ui;
  const { pid, started } = process;
  const labels = {
    title: t("ask.close", { name, pid }),
    description: t("ask.close.description"),
    confirm: t("ask.close.confirm"),
    irreversible: true
  };
  return createPlannedQuestion(ui, "close", { processes: [{ pid, started }] }, labels);
}
function createRepairQuestion(ui, title, request) {
  const { t } = ui;
  const mode = request.salvage ? "salvage" : request.relist ? "relist" : "repair";
  const labels = {
    title: t(`ask.${mode}`, { title }),
    description: t(`ask.${mode}.description`),
    confirm: t(`ask.${mode}.confirm`),
    irreversible: request.salvage
  };
  return createPlannedQuestion(ui, "mend", { ...request, upgrade: true }, labels, ({ skipped, notes }) => ({
    notes: [...getMessages(skipped), ...notes]
  }));
}
var init_questions = __esm({
  "client/questions.ts"() {
    "use strict";
    init_api();
    init_format();
    init_jobs();
    init_size();
  }
});

// client/components/StopAllButton.tsx
function StopAllButton({ session }) {
  const ui = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime7.jsx)(ActionButton, { variant: "outline", onPress: () => ui.activity.openQuestion(createStopAllQuestion(ui, session)), children: ui.t("stopAll") });
}
var import_jsx_runtime7;
var init_StopAllButton = __esm({
  "client/components/StopAllButton.tsx"() {
    "use strict";
    init_context();
    init_questions();
    init_buttons();
    import_jsx_runtime7 = require("react/jsx-runtime");
  }
});

// client/views/about.tsx
function RestartNotice({ version, installed }) {
  const { t } = useUi();
  if (!installed || installed === version) return null;
  return /* @__PURE__ */ (0, import_jsx_runtime8.jsx)(Notice, { state: "warning", text: t("restart", { installed }) });
}
function Announcements({ notices }) {
  const { t } = useUi();
  const [dismissed, setDismissed] = (0, import_react8.useState)([]);
  const visibleNotices = notices.filter(
    ({ id }) => !dismissed.includes(id) && !localStorage.getItem(DISMISSED_KEY_PREFIX + id)
  );
  function dismiss(id) {
    localStorage.setItem(DISMISSED_KEY_PREFIX + id, "yes");
    setDismissed([...dismissed, id]);
  }
  return visibleNotices.map(({ id, text }) => /* @__PURE__ */ (0, import_jsx_runtime8.jsx)(Notice, { state: "warning", text, children: /* @__PURE__ */ (0, import_jsx_runtime8.jsx)(GuardedButton, { variant: "outline", onPress: () => dismiss(id), children: t("understood") }) }, id));
}
function InvalidSettings({ settings: settings3 }) {
  return settings3.map(({ key, text }) => /* @__PURE__ */ (0, import_jsx_runtime8.jsx)(Notice, { state: "warning", text }, key));
}
var import_react8, import_jsx_runtime8, DISMISSED_KEY_PREFIX, about;
var init_about = __esm({
  "client/views/about.tsx"() {
    "use strict";
    import_react8 = require("react");
    init_api();
    init_buttons();
    init_Notice();
    init_context();
    init_resource();
    import_jsx_runtime8 = require("react/jsx-runtime");
    DISMISSED_KEY_PREFIX = "dsh-custodian.dismissed.";
    about = new Resource(() => callOperation("about", {}));
  }
});

// client/components/RowSummary.tsx
function RowSummary({ title, subtitle, facts, note, tooltip, onClick }) {
  const line = facts.filter(Boolean).join(" · ");
  const fullText = [title, subtitle, line, note, tooltip].filter(Boolean).join("\n");
  return (
    // biome-ignore lint/a11y: ExpandButton is the keyboard equivalent
    /* @__PURE__ */ (0, import_jsx_runtime9.jsxs)("div", { className: "custodian-summary", title: fullText, "data-expandable": onClick && true, onClick, children: [
      /* @__PURE__ */ (0, import_jsx_runtime9.jsxs)("div", { children: [
        /* @__PURE__ */ (0, import_jsx_runtime9.jsx)("bdi", { className: "custodian-name", children: title }),
        subtitle && /* @__PURE__ */ (0, import_jsx_runtime9.jsx)("bdi", { children: subtitle })
      ] }),
      /* @__PURE__ */ (0, import_jsx_runtime9.jsx)("small", { children: line }),
      note && /* @__PURE__ */ (0, import_jsx_runtime9.jsx)("small", { className: "custodian-note", children: note })
    ] })
  );
}
function useExpansion() {
  const [expandedKey, setExpandedKey] = (0, import_react9.useState)();
  return (key) => ({ open: key === expandedKey, toggle: () => setExpandedKey(key === expandedKey ? void 0 : key) });
}
function ExpandButton({ expansion }) {
  const { t } = useUi();
  const Chevron = expansion.open ? IconChevronDownOutlineRegular : IconChevronRightOutlineRegular;
  return /* @__PURE__ */ (0, import_jsx_runtime9.jsx)(
    GuardedButton,
    {
      "data-icon": true,
      "aria-label": t("details"),
      title: t("details"),
      "aria-expanded": expansion.open,
      onPress: expansion.toggle,
      children: /* @__PURE__ */ (0, import_jsx_runtime9.jsx)(Chevron, { size: 14 })
    }
  );
}
var import_react9, import_jsx_runtime9;
var init_RowSummary = __esm({
  "client/components/RowSummary.tsx"() {
    "use strict";
    import_react9 = require("react");
    init_icons();
    init_context();
    init_buttons();
    import_jsx_runtime9 = require("react/jsx-runtime");
  }
});

// client/views/ProcessesView.tsx
function ProcessesView() {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(AsyncContent, { state: usePolling(processListing), retry: processListing.refresh, children: ({ janitor: janitor2, leftovers, runners, hosts }) => /* @__PURE__ */ (0, import_jsx_runtime10.jsxs)(import_jsx_runtime10.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(Notice, { state: JANITOR_DOT_STATES[janitor2.state], text: janitor2.text }),
    leftovers.length === 0 && /* @__PURE__ */ (0, import_jsx_runtime10.jsx)("p", { className: "custodian-hint", children: t("empty.leftovers") }),
    /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(
      VirtualList,
      {
        items: [
          ...createProcessSection(t("heading.leftovers"), leftovers, (process) => /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(LeftoverRow, { leftover: process })),
          ...createProcessSection(t("heading.runners"), runners, (process) => /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(ProcessRow, { process, note: process.reason.message })),
          ...createProcessSection(t("heading.hosts"), hosts, (process) => /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(ProcessRow, { process }))
        ]
      }
    )
  ] }) });
}
function createProcessSection(title, processes, renderRow) {
  const items = processes.map((process) => ({
    key: `${process.pid} ${process.started}`,
    render: () => renderRow(process)
  }));
  return createSection(title, processes.length, items);
}
function formatFacts(t, { memory, age }) {
  return [formatSize(memory), t("process.started", { ago: formatRelativeTime(t, Date.now() - age * 1e3) })];
}
function ProcessRow({ process, note }) {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime10.jsx)("fieldset", { className: "custodian-row", "aria-label": `${process.program} ${process.pid}`, children: /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(RowSummary, { title: process.program, subtitle: `PID ${process.pid}`, facts: formatFacts(t, process), note }) });
}
function LeftoverRow({ leftover }) {
  const ui = useUi();
  const { t, activity } = ui;
  const { program, pid, ports, origin, parent } = leftover;
  const name = ports.length > 0 ? t("process.withPorts", { program, ports: ports.join(t("comma")) }) : program;
  return /* @__PURE__ */ (0, import_jsx_runtime10.jsxs)("fieldset", { className: "custodian-row", "aria-label": `${program} ${pid}`, children: [
    /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(
      RowSummary,
      {
        title: name,
        subtitle: `PID ${pid}`,
        facts: [
          ...formatFacts(t, leftover),
          origin !== null && t("process.from", { name: origin }),
          parent !== null && t("process.childOf", { pid: parent })
        ]
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime10.jsx)(ActionButton, { onPress: () => activity.openQuestion(createCloseQuestion(ui, leftover, name)), children: t("process.close") })
  ] });
}
var import_jsx_runtime10, JANITOR_DOT_STATES, processListing;
var init_ProcessesView = __esm({
  "client/views/ProcessesView.tsx"() {
    "use strict";
    init_api();
    init_buttons();
    init_Notice();
    init_RowSummary();
    init_VirtualList();
    init_context();
    init_format();
    init_questions();
    init_resource();
    init_size();
    import_jsx_runtime10 = require("react/jsx-runtime");
    JANITOR_DOT_STATES = {
      working: "done",
      "dry-run": "idle",
      off: "idle",
      stopped: "idle",
      paused: "warning",
      failing: "warning",
      "trial-failed": "warning"
    };
    processListing = new Resource(() => callOperation("processes", {}));
  }
});

// client/components/selection.tsx
function createMatcher(filter) {
  const query = filter.trim().toLowerCase();
  const idQuery = query.replace(/^session-/, "");
  return (id, texts) => {
    if (query === "" || texts.some((text) => text?.toLowerCase().includes(query))) return true;
    return idQuery.length >= MIN_ID_PREFIX_LENGTH && id.replace(/^session-/, "").startsWith(idQuery);
  };
}
function SearchInput({
  label,
  value,
  onChange,
  onSubmit
}) {
  return /* @__PURE__ */ (0, import_jsx_runtime11.jsx)(
    import_dsh_client_ui_primitives5.Input,
    {
      className: "custodian-filter",
      icon: /* @__PURE__ */ (0, import_jsx_runtime11.jsx)(IconSearchOutlineRegular, { size: 14 }),
      "aria-label": label,
      placeholder: label,
      value,
      autoComplete: "off",
      spellCheck: false,
      onChange: (event) => onChange(event.target.value),
      onKeyDown: (event) => event.key === "Enter" && !event.nativeEvent.isComposing && onSubmit?.()
    }
  );
}
function useSelection(stateKey, allIds, visibleIds) {
  const [checkedIds, setCheckedIds] = useViewState(stateKey, /* @__PURE__ */ new Set());
  (0, import_react10.useEffect)(() => {
    setCheckedIds((previous) => previous.size > 0 ? new Set(allIds.filter((id) => previous.has(id))) : previous);
  }, [allIds, setCheckedIds]);
  function setSelected(ids, checked) {
    setCheckedIds((previous) => {
      const next = new Set(previous);
      for (const id of ids) {
        if (checked) next.add(id);
        else next.delete(id);
      }
      return next;
    });
  }
  const selected = (0, import_react10.useMemo)(() => visibleIds.filter((id) => checkedIds.has(id)), [visibleIds, checkedIds]);
  return {
    selected,
    hiddenCount: checkedIds.size - selected.length,
    visibleIds,
    has: (id) => checkedIds.has(id),
    setSelected
  };
}
function SelectAll({ selection: { selected, visibleIds, setSelected } }) {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime11.jsx)(
    import_dsh_client_ui_primitives5.Checkbox,
    {
      label: t("selectAll"),
      checked: visibleIds.length > 0 && selected.length === visibleIds.length,
      disabled: visibleIds.length === 0,
      onChange: (checked) => setSelected(visibleIds, checked)
    }
  );
}
function SelectRows({ selection, ids, name }) {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime11.jsx)(
    import_dsh_client_ui_primitives5.Checkbox,
    {
      className: "custodian-select",
      label: t("select", { name }),
      checked: ids.every(selection.has),
      onChange: (checked) => selection.setSelected(ids, checked)
    }
  );
}
function SelectionCount({ selection, fallback }) {
  const { t } = useUi();
  const parts = [];
  if (selection.selected.length > 0) parts.push(t("selected", { n: formatNumber(t, selection.selected.length) }));
  if (selection.hiddenCount > 0) parts.push(t("selectedHidden", { n: formatNumber(t, selection.hiddenCount) }));
  return /* @__PURE__ */ (0, import_jsx_runtime11.jsx)("span", { className: "custodian-count", children: parts.join(" · ") || fallback });
}
var import_dsh_client_ui_primitives5, import_react10, import_jsx_runtime11, MIN_ID_PREFIX_LENGTH;
var init_selection = __esm({
  "client/components/selection.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives5 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react10 = require("react");
    init_icons();
    init_context();
    init_format();
    import_jsx_runtime11 = require("react/jsx-runtime");
    MIN_ID_PREFIX_LENGTH = 8;
  }
});

// client/components/DownloadTranscript.tsx
function DownloadTranscript({ session, target }) {
  const { t } = useUi();
  const [state, setState] = (0, import_react11.useState)({});
  async function download() {
    setState({ loading: true });
    try {
      const { id, title, blocks } = await callOperation("transcript", { session, target });
      saveTextFile(`${(title || id).slice(0, MAX_FILE_NAME_LENGTH)}.md`, `${blocks.join("\n\n")}
`);
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return /* @__PURE__ */ (0, import_jsx_runtime12.jsxs)(import_jsx_runtime12.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime12.jsx)(GuardedButton, { variant: "outline", unavailable: state.loading, onPress: download, children: t("download") }),
    state.error !== void 0 && /* @__PURE__ */ (0, import_jsx_runtime12.jsx)("p", { role: "alert", children: formatError(t, state.error) })
  ] });
}
function saveTextFile(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/markdown;charset=utf-8" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), BLOB_LIFETIME_MS);
}
var import_react11, import_jsx_runtime12, MAX_FILE_NAME_LENGTH, BLOB_LIFETIME_MS;
var init_DownloadTranscript = __esm({
  "client/components/DownloadTranscript.tsx"() {
    "use strict";
    import_react11 = require("react");
    init_api();
    init_context();
    init_format();
    init_buttons();
    import_jsx_runtime12 = require("react/jsx-runtime");
    MAX_FILE_NAME_LENGTH = 80;
    BLOB_LIFETIME_MS = 6e4;
  }
});

// client/components/Details.tsx
function Details({ session, target }) {
  const { t } = useUi();
  const resource = (0, import_react12.useMemo)(() => new Resource(() => callOperation("show", { session, target })), [session, target]);
  const isRunning = useStore(resource).data?.outcome === "running";
  const { data, error } = usePolling(resource, isRunning ? void 0 : IDLE_INTERVAL_MS);
  if (!data) {
    return /* @__PURE__ */ (0, import_jsx_runtime13.jsx)("div", { className: "custodian-details", role: "status", children: /* @__PURE__ */ (0, import_jsx_runtime13.jsx)("p", { children: error === void 0 ? t("loading") : formatError(t, error) }) });
  }
  return /* @__PURE__ */ (0, import_jsx_runtime13.jsxs)("dl", { className: "custodian-details", children: [
    getFields(data).map(([label, text]) => /* @__PURE__ */ (0, import_jsx_runtime13.jsxs)(import_react12.Fragment, { children: [
      /* @__PURE__ */ (0, import_jsx_runtime13.jsx)("dt", { children: t(label) }),
      /* @__PURE__ */ (0, import_jsx_runtime13.jsx)("dd", { dir: "auto", children: text })
    ] }, label)),
    /* @__PURE__ */ (0, import_jsx_runtime13.jsx)("dt", { children: t("details.transcript") }),
    /* @__PURE__ */ (0, import_jsx_runtime13.jsx)("dd", { children: /* @__PURE__ */ (0, import_jsx_runtime13.jsx)(DownloadTranscript, { session, target }) })
  ] });
}
function getFields(details) {
  const fields = [
    ["details.problem", details.problem],
    ["details.asked", details.prompt],
    ["details.answer", details.answer],
    ["details.outcome", details.outcome_text],
    ["details.tasks", details.tasks.map((task) => task.subject).join("\n")],
    ["details.directory", details.cwd],
    ["column.size", formatSize(details.size)],
    ["details.id", details.id]
  ];
  return fields.filter(([, text]) => text);
}
var import_react12, import_jsx_runtime13, IDLE_INTERVAL_MS;
var init_Details = __esm({
  "client/components/Details.tsx"() {
    "use strict";
    import_react12 = require("react");
    init_api();
    init_context();
    init_format();
    init_resource();
    init_size();
    init_store();
    init_DownloadTranscript();
    import_jsx_runtime13 = require("react/jsx-runtime");
    IDLE_INTERVAL_MS = 3e4;
  }
});

// client/views/trashRows.tsx
function listDescendants(entry) {
  return [...entry.descendants, ...entry.agents.flatMap((agent) => agent.descendants)];
}
function EntryActions({ names }) {
  const ui = useUi();
  const { t, activity } = ui;
  const unavailable = names.length === 0;
  return /* @__PURE__ */ (0, import_jsx_runtime14.jsxs)(import_jsx_runtime14.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(
      ActionButton,
      {
        unavailable,
        onPress: () => activity.applyChange({ name: "restore", request: { entries: names } }),
        children: t("restore")
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(
      ActionButton,
      {
        unavailable,
        onPress: () => activity.openQuestion(createEmptyTrashQuestion(ui, names)),
        children: t("delete")
      }
    )
  ] });
}
function formatBatchTitle(t, entries) {
  const conversationCount = entries.filter(({ kind }) => kind === "conversation").length;
  const agentEntries = entries.filter(({ kind }) => kind === "trash" || kind === "keep-files");
  const agentCount = agentEntries.flatMap(({ agents }) => agents).length;
  const otherCount = entries.length - conversationCount - agentEntries.length;
  const counts = [
    conversationCount > 0 && formatCount(t, "conversations", conversationCount),
    agentCount > 0 && formatCount(t, "agents", agentCount),
    otherCount > 0 && formatCount(t, "items", otherCount)
  ];
  return t("trash.batch", { contents: counts.filter(Boolean).join(t("comma")) });
}
function BatchRow({
  entries,
  selection,
  expansion
}) {
  const { t } = useUi();
  const title = formatBatchTitle(t, entries);
  const names = entries.map(({ name }) => name);
  const titles = entries.map((entry) => entry.title);
  return /* @__PURE__ */ (0, import_jsx_runtime14.jsxs)("fieldset", { className: "custodian-row custodian-batch", "aria-label": title, children: [
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(SelectRows, { selection, ids: names, name: title }),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(
      RowSummary,
      {
        title,
        facts: [
          formatRelativeTime(
            t,
            entries.reduce((latest, { created }) => Math.max(latest, created), 0)
          ),
          formatSize(entries.reduce((total, { size }) => total + size, 0)),
          formatNameList(t, titles)
        ],
        onClick: expansion.toggle
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(EntryActions, { names }),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(ExpandButton, { expansion })
  ] });
}
function hasKindLabel(kind) {
  return kind === "conversation" || kind === "keep-files" || kind === "legacy";
}
function EntryRow({ entry, session, selection, expansion, depth }) {
  const { t } = useUi();
  const descendants = listDescendants(entry).map(getAgentName);
  const isFromOtherConversation = entry.kind !== "conversation" && entry.session !== null && entry.session !== session;
  const isExpandable = entry.session !== null && (entry.kind === "conversation" || entry.agents.length > 0);
  return /* @__PURE__ */ (0, import_jsx_runtime14.jsxs)("fieldset", { className: "custodian-row", "aria-label": entry.title, style: { "--depth": depth }, children: [
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(SelectRows, { selection, ids: [entry.name], name: entry.title }),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(
      RowSummary,
      {
        title: entry.title,
        facts: [
          hasKindLabel(entry.kind) && t(`kind.${entry.kind}`),
          isFromOtherConversation && t("trash.from", { title: entry.conversation_title || t("untitled") }),
          descendants.length > 0 && t("trash.with", { names: formatNameList(t, descendants) }),
          formatRelativeTime(t, entry.created),
          formatSize(entry.size)
        ],
        onClick: isExpandable ? expansion.toggle : void 0
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(EntryActions, { names: [entry.name] }),
    isExpandable ? /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(ExpandButton, { expansion }) : /* @__PURE__ */ (0, import_jsx_runtime14.jsx)("span", { className: "custodian-expand-spacer" }),
    expansion.open && entry.session !== null && entry.agents.length < 2 && /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(Details, { session: entry.session, target: entry.agents[0]?.id })
  ] });
}
function AgentRow({ entry, agent, expansion }) {
  const { t, activity } = useUi();
  const descendants = agent.descendants.map(getAgentName);
  const restore = () => activity.applyChange({ name: "restore", request: { entry: entry.name, targets: [agent.id] } });
  return /* @__PURE__ */ (0, import_jsx_runtime14.jsxs)("fieldset", { className: "custodian-row custodian-member", "aria-label": getAgentName(agent), children: [
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(
      RowSummary,
      {
        title: getAgentName(agent),
        facts: [descendants.length > 0 && t("trash.with", { names: formatNameList(t, descendants) })],
        onClick: expansion.toggle
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(ActionButton, { onPress: restore, children: t("restore") }),
    /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(ExpandButton, { expansion }),
    expansion.open && entry.session !== null && /* @__PURE__ */ (0, import_jsx_runtime14.jsx)(Details, { session: entry.session, target: agent.id })
  ] });
}
var import_jsx_runtime14;
var init_trashRows = __esm({
  "client/views/trashRows.tsx"() {
    "use strict";
    init_buttons();
    init_Details();
    init_RowSummary();
    init_selection();
    init_context();
    init_format();
    init_questions();
    init_size();
    import_jsx_runtime14 = require("react/jsx-runtime");
  }
});

// client/views/TrashView.tsx
function TrashView({ session }) {
  return /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(AsyncContent, { state: usePolling(trash), retry: trash.refresh, children: ({ entries }) => /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(EntryList, { entries, session }) });
}
function filterEntries(entries, filter) {
  const matches = createMatcher(filter);
  return entries.filter((entry) => {
    if (matches(entry.session ?? entry.name, [entry.title, entry.conversation_title])) return true;
    return [...entry.agents, ...listDescendants(entry)].some(({ id, name, label }) => matches(id, [name, label]));
  });
}
function groupByBatch(entries) {
  const groups = /* @__PURE__ */ new Map();
  for (const entry of entries) {
    const key = entry.batch ?? entry.name;
    const group = groups.get(key) ?? [];
    group.push(entry);
    groups.set(key, group);
  }
  return groups;
}
function EntryList({ entries, session }) {
  const { t } = useUi();
  const [filter, setFilter] = useViewState("trash.filter", "");
  const [expandedBatches, setExpandedBatches] = useViewState("trash.expandedBatches", {});
  const getEntryExpansion = useExpansion();
  const getAgentExpansion = useExpansion();
  const visibleEntries = (0, import_react13.useMemo)(() => filterEntries(entries, filter), [entries, filter]);
  const allNames = (0, import_react13.useMemo)(() => entries.map(({ name }) => name), [entries]);
  const visibleNames = (0, import_react13.useMemo)(() => visibleEntries.map(({ name }) => name), [visibleEntries]);
  const selection = useSelection("trash.selection", allNames, visibleNames);
  function createEntryItems(entry, depth) {
    const expansion = getEntryExpansion(entry.name);
    const props = { entry, session, selection, expansion, depth };
    const items = [{ key: entry.name, render: () => /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(EntryRow, { ...props }) }];
    if (!expansion.open || entry.agents.length < 2) return items;
    for (const agent of entry.agents) {
      const key = `${entry.name} ${agent.id}`;
      items.push({ key, render: () => /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(AgentRow, { entry, agent, expansion: getAgentExpansion(key) }) });
    }
    return items;
  }
  function createBatchItems([batch, batchEntries]) {
    if (batchEntries.length === 1) return batchEntries.flatMap((entry) => createEntryItems(entry, 0));
    const open = expandedBatches[batch] ?? batchEntries.length <= MAX_EXPANDED_BATCH_SIZE;
    const expansion = { open, toggle: () => setExpandedBatches({ ...expandedBatches, [batch]: !open }) };
    const render = () => /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(BatchRow, { entries: batchEntries, selection, expansion });
    return [
      { key: `batch ${batch}`, render },
      ...open ? batchEntries.flatMap((entry) => createEntryItems(entry, 1)) : []
    ];
  }
  if (entries.length === 0) return /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(VirtualList, { items: [], empty: t("empty.trash") });
  return /* @__PURE__ */ (0, import_jsx_runtime15.jsxs)(import_jsx_runtime15.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(SearchInput, { label: t("searchTrash"), value: filter, onChange: setFilter }),
    /* @__PURE__ */ (0, import_jsx_runtime15.jsxs)("div", { className: "custodian-row custodian-bulk", role: "toolbar", "aria-label": t("selection"), children: [
      /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(SelectAll, { selection }),
      /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(SelectionCount, { selection }),
      /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(EntryActions, { names: selection.selected })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(VirtualList, { items: [...groupByBatch(visibleEntries)].flatMap(createBatchItems), empty: t("empty.filter") })
  ] });
}
function TrashFooter() {
  const ui = useUi();
  const { t, activity } = ui;
  const { data } = usePolling(trash);
  return /* @__PURE__ */ (0, import_jsx_runtime15.jsx)("footer", { className: "custodian-footer", children: data && /* @__PURE__ */ (0, import_jsx_runtime15.jsxs)(import_jsx_runtime15.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime15.jsxs)("div", { className: "custodian-summary", children: [
      /* @__PURE__ */ (0, import_jsx_runtime15.jsx)("div", { children: t("trashTotal", { items: formatCount(t, "items", data.entries.length), size: formatSize(data.size) }) }),
      /* @__PURE__ */ (0, import_jsx_runtime15.jsx)("small", { title: data.location, children: t("trashLocation", { path: data.location }) }),
      /* @__PURE__ */ (0, import_jsx_runtime15.jsx)("small", { title: data.backups.location, children: t("backupLocation", { path: data.backups.location }) })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime15.jsx)(
      ActionButton,
      {
        unavailable: data.entries.length === 0,
        onPress: () => activity.openQuestion(createEmptyTrashQuestion(ui)),
        children: t("emptyTrash")
      }
    )
  ] }) });
}
var import_react13, import_jsx_runtime15, MAX_EXPANDED_BATCH_SIZE, trash;
var init_TrashView = __esm({
  "client/views/TrashView.tsx"() {
    "use strict";
    import_react13 = require("react");
    init_api();
    init_buttons();
    init_Notice();
    init_RowSummary();
    init_selection();
    init_VirtualList();
    init_context();
    init_format();
    init_questions();
    init_resource();
    init_size();
    init_trashRows();
    import_jsx_runtime15 = require("react/jsx-runtime");
    MAX_EXPANDED_BATCH_SIZE = 5;
    trash = new Resource(() => callOperation("trash", {}));
  }
});

// client/components/Dropdown.tsx
function Dropdown({
  label,
  value,
  text,
  unavailable,
  options,
  getOptionLabel,
  onChange
}) {
  const [open, setOpen] = (0, import_react14.useState)(false);
  const button = /* @__PURE__ */ (0, import_jsx_runtime16.jsxs)(
    GuardedButton,
    {
      variant: "outline",
      title: label,
      unavailable,
      "aria-haspopup": "menu",
      "aria-expanded": open,
      onPress: () => setOpen(!open),
      children: [
        value === void 0 ? text : getOptionLabel(value),
        value !== void 0 && /* @__PURE__ */ (0, import_jsx_runtime16.jsx)(IconChevronDownOutlineRegular, { size: 12 })
      ]
    }
  );
  function handleSelect(id) {
    setOpen(false);
    const selected = options.find((option) => String(option) === id);
    if (selected !== void 0) onChange(selected);
  }
  return /* @__PURE__ */ (0, import_jsx_runtime16.jsx)(
    import_dsh_client_ui_primitives6.Menu,
    {
      portal: true,
      autoFocus: true,
      open,
      anchor: button,
      items: options.map((option) => ({ id: String(option), label: getOptionLabel(option) })),
      selectedId: String(value),
      onSelect: handleSelect,
      onClose: () => setOpen(false)
    }
  );
}
var import_dsh_client_ui_primitives6, import_react14, import_jsx_runtime16;
var init_Dropdown = __esm({
  "client/components/Dropdown.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives6 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react14 = require("react");
    init_icons();
    init_buttons();
    import_jsx_runtime16 = require("react/jsx-runtime");
  }
});

// client/move/MoveDialog.tsx
function openMoveDialog({ activity }, subject, initialPath = "") {
  activity.openDialog(/* @__PURE__ */ (0, import_jsx_runtime17.jsx)(MoveDialog, { subject, initialPath }));
}
function MoveDialog({ subject, initialPath }) {
  const ui = useUi();
  const { t, activity } = ui;
  const [path, setPath] = (0, import_react15.useState)(initialPath);
  const [listing, setListing] = (0, import_react15.useState)();
  const [hasPickerFailed, setPickerFailed] = (0, import_react15.useState)(false);
  const workspaceRows = usePolling(workspaces, WORKSPACES_INTERVAL_MS).data?.workspaces ?? [];
  const isProject = "source" in subject;
  const what = isProject ? t("move.everythingIn", { path: subject.source }) : formatConversations(t, subject.conversations);
  function showPlan() {
    if (!path.trim()) return;
    const selection = isProject ? subject : { sessions: subject.conversations.map(({ id }) => id) };
    const goBack = () => openMoveDialog(ui, subject, path);
    activity.openQuestion(createMoveQuestion(ui, what, { ...selection, destination: path }, goBack));
  }
  function handleKeyDown(event) {
    if (event.key !== "Enter" || event.nativeEvent.isComposing) return;
    event.preventDefault();
    showPlan();
  }
  async function browse(startPath) {
    const newListing = await listDirectory(startPath || void 0) ?? listing ?? await listDirectory();
    setListing(newListing);
    setPath(newListing?.path ?? await pickDirectory() ?? path);
  }
  function startBrowsing(startPath) {
    setPickerFailed(false);
    browse(startPath).catch(() => setPickerFailed(true));
  }
  const footer = /* @__PURE__ */ (0, import_jsx_runtime17.jsxs)(import_jsx_runtime17.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime17.jsx)(GuardedButton, { size: "md", variant: "outline", onPress: activity.closeQuestion, children: t("cancel") }),
    /* @__PURE__ */ (0, import_jsx_runtime17.jsx)(GuardedButton, { size: "md", variant: "primary", unavailable: !path.trim(), onPress: showPlan, children: t("move.next") })
  ] });
  return /* @__PURE__ */ (0, import_jsx_runtime17.jsxs)(
    import_dsh_client_ui_primitives7.Modal,
    {
      open: true,
      className: "custodian custodian-consent",
      contentClassName: "custodian-consent-content",
      title: t("move.title", { what }),
      description: t(isProject ? "move.description.project" : "move.description"),
      closeLabel: t("closeQuestion"),
      footer,
      onClose: (click) => (!click || click.detail <= 1) && activity.closeQuestion(),
      children: [
        /* @__PURE__ */ (0, import_jsx_runtime17.jsxs)("div", { className: "custodian-move-path", children: [
          /* @__PURE__ */ (0, import_jsx_runtime17.jsx)(
            import_dsh_client_ui_primitives7.Input,
            {
              "data-modal-autofocus": true,
              "aria-label": t("move.path"),
              placeholder: t("move.path"),
              spellCheck: false,
              value: path,
              onChange: (event) => setPath(event.target.value),
              onKeyDown: handleKeyDown
            }
          ),
          hasPicker() && /* @__PURE__ */ (0, import_jsx_runtime17.jsx)(GuardedButton, { size: "md", variant: "outline", onPress: () => startBrowsing(path.trim()), children: t("move.browse") })
        ] }),
        hasPickerFailed && /* @__PURE__ */ (0, import_jsx_runtime17.jsx)(Notice, { state: "warning", role: "alert", text: t("move.pickerFailed") }),
        listing ? /* @__PURE__ */ (0, import_jsx_runtime17.jsx)(Choices, { heading: t("move.subdirectories"), choices: listChoices(listing), onChoose: startBrowsing }) : /* @__PURE__ */ (0, import_jsx_runtime17.jsx)(
          Choices,
          {
            heading: t("move.workspaces"),
            choices: workspaceRows.map(({ title, directory }) => ({ label: title, path: directory })),
            selectedPath: path,
            onChoose: setPath
          }
        )
      ]
    }
  );
}
function listChoices({ crumbs, entries }) {
  const parent = crumbs.at(-2);
  const children = entries.filter(({ hidden }) => !hidden).map(({ name, path }) => ({ label: name, path }));
  return parent ? [{ label: "..", path: parent.path }, ...children] : children;
}
function Choices(props) {
  if (props.choices.length === 0) return null;
  return /* @__PURE__ */ (0, import_jsx_runtime17.jsxs)("fieldset", { className: "custodian-move-choices", children: [
    /* @__PURE__ */ (0, import_jsx_runtime17.jsx)("legend", { children: props.heading }),
    /* @__PURE__ */ (0, import_jsx_runtime17.jsx)("div", { children: props.choices.map(({ label, path }) => /* @__PURE__ */ (0, import_jsx_runtime17.jsxs)(
      "button",
      {
        type: "button",
        title: path,
        "aria-pressed": path === props.selectedPath,
        onClick: (event) => event.detail <= 1 && props.onChoose(path),
        children: [
          /* @__PURE__ */ (0, import_jsx_runtime17.jsx)("bdi", { children: label }),
          /* @__PURE__ */ (0, import_jsx_runtime17.jsx)("small", { children: path })
        ]
      },
      path
    )) })
  ] });
}
var import_dsh_client_ui_primitives7, import_react15, import_jsx_runtime17, WORKSPACES_INTERVAL_MS, workspaces;
var init_MoveDialog = __esm({
  "client/move/MoveDialog.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives7 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react15 = require("react");
    init_api();
    init_buttons();
    init_Notice();
    init_context();
    init_format();
    init_questions();
    init_resource();
    init_directoryPicker();
    import_jsx_runtime17 = require("react/jsx-runtime");
    WORKSPACES_INTERVAL_MS = 15e3;
    workspaces = new Resource(() => callOperation("workspaces", {}));
  }
});

// client/move/MoveButton.tsx
function MoveButton({ subject }) {
  const ui = useUi();
  const isProject = "source" in subject;
  return /* @__PURE__ */ (0, import_jsx_runtime18.jsx)(
    ActionButton,
    {
      variant: "outline",
      unavailable: !isProject && subject.conversations.length === 0,
      onPress: () => openMoveDialog(ui, subject),
      children: ui.t(isProject ? "moveProject" : "move")
    }
  );
}
var import_jsx_runtime18;
var init_MoveButton = __esm({
  "client/move/MoveButton.tsx"() {
    "use strict";
    init_buttons();
    init_context();
    init_MoveDialog();
    import_jsx_runtime18 = require("react/jsx-runtime");
  }
});

// client/page/agentSearch.ts
function useAgentSearch(search) {
  const [result, setResult] = useViewState("conversations.agentMatches", { search: "", ids: EMPTY_SET });
  (0, import_react16.useEffect)(() => {
    if (search.trim() === "") return;
    let isCurrent = true;
    const timer = setTimeout(async () => {
      const response = await callOperation("sessions", { agent: search }).catch(() => void 0);
      if (isCurrent && response) setResult({ search, ids: new Set(response.sessions.map(({ id }) => id)) });
    }, DEBOUNCE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [search, setResult]);
  return result.search === search ? result.ids : EMPTY_SET;
}
var import_react16, DEBOUNCE_MS, EMPTY_SET;
var init_agentSearch = __esm({
  "client/page/agentSearch.ts"() {
    "use strict";
    import_react16 = require("react");
    init_api();
    init_context();
    DEBOUNCE_MS = 400;
    EMPTY_SET = /* @__PURE__ */ new Set();
  }
});

// client/page/ContentSearchView.tsx
function ContentSearchView({ search, modeSwitch }) {
  const { t } = useUi();
  const [input, setInput] = useViewState("conversations.contentSearch", "");
  const { text, searching, job, result, error } = useStore(search);
  const isEmpty = input.trim() === "";
  const submit = () => isEmpty || void search.start(input);
  return /* @__PURE__ */ (0, import_jsx_runtime19.jsxs)(import_jsx_runtime19.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime19.jsxs)("div", { className: "custodian-filters", children: [
      modeSwitch,
      /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(SearchInput, { label: t("searchContent"), value: input, onChange: setInput, onSubmit: submit }),
      /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(GuardedButton, { variant: "outline", unavailable: isEmpty, onPress: submit, children: t("searchContent.start") })
    ] }),
    searching && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(TaskProgress, { task: { label: "busy.search", job } }),
    error !== void 0 && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(Notice, { state: "error", role: "alert", text: formatError(t, error) }),
    result && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(SearchResults, { text, result }),
    !searching && !result && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)("p", { className: "custodian-placeholder", children: t("searchContent.hint") })
  ] });
}
function SearchResults({ text, result }) {
  const ui = useUi();
  const { t, activity } = ui;
  const { matches, notes, summary } = result;
  const items = matches.map((match, index) => ({ key: String(index), render: () => /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(MatchRow, { match }) }));
  return /* @__PURE__ */ (0, import_jsx_runtime19.jsxs)(import_jsx_runtime19.Fragment, { children: [
    notes.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(Notice, { state: "warning", text: notes.join("\n") }),
    /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(Notice, { state: matches.length > 0 ? "warning" : "done", text: summary, children: matches.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(ActionButton, { variant: "outline", onPress: () => activity.openQuestion(createRedactQuestion(ui, text)), children: t("redact") }) }),
    matches.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(VirtualList, { items, label: t("searchContent.matches"), rowHeight: ROW_HEIGHT2 })
  ] });
}
function MatchRow({ match }) {
  const ui = useUi();
  const { t, activity } = ui;
  const { conversation, title, area, owner, location, count, path } = match;
  return /* @__PURE__ */ (0, import_jsx_runtime19.jsxs)("fieldset", { className: "custodian-row custodian-match", "aria-label": owner, children: [
    /* @__PURE__ */ (0, import_jsx_runtime19.jsx)("bdi", { title: `${owner}
${path}`, children: owner }),
    /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(import_dsh_client_ui_primitives8.Tag, { children: location }),
    /* @__PURE__ */ (0, import_jsx_runtime19.jsx)("span", { children: formatCount(t, "copies", count) }),
    conversation !== null && area === "log" && /* @__PURE__ */ (0, import_jsx_runtime19.jsx)(ActionButton, { onPress: () => activity.openQuestion(createDeleteQuestion(ui, [{ id: conversation, title }])), children: t("deleteConversation") })
  ] });
}
var import_dsh_client_ui_primitives8, import_jsx_runtime19, ROW_HEIGHT2;
var init_ContentSearchView = __esm({
  "client/page/ContentSearchView.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives8 = require("@deepseek-ai/dsh-client-ui-primitives");
    init_ActivityBar();
    init_buttons();
    init_Notice();
    init_selection();
    init_VirtualList();
    init_context();
    init_format();
    init_questions();
    init_store();
    import_jsx_runtime19 = require("react/jsx-runtime");
    ROW_HEIGHT2 = 40;
  }
});

// client/page/contentSearch.ts
function getContentSearch(activity) {
  if (!activity.viewState.has(VIEW_STATE_KEY)) activity.viewState.set(VIEW_STATE_KEY, new ContentSearch(activity));
  return activity.viewState.get(VIEW_STATE_KEY);
}
var VIEW_STATE_KEY, ContentSearch;
var init_contentSearch = __esm({
  "client/page/contentSearch.ts"() {
    "use strict";
    init_api();
    init_jobs();
    init_store();
    VIEW_STATE_KEY = "conversations.contentSearchState";
    ContentSearch = class extends Store {
      #runningJobId;
      #searchCount = 0;
      #lastOutcome;
      constructor(activity) {
        super({ text: "", searching: false });
        this.#lastOutcome = activity.getState().outcome;
        activity.subscribe(() => this.#handleOutcome(activity.getState().outcome));
      }
      /** Search for `text`, in place of any search that is still running. */
      async start(text) {
        if (this.#runningJobId) cancelJob(this.#runningJobId);
        const searchNumber = ++this.#searchCount;
        const updateIfCurrent = (changes3) => searchNumber === this.#searchCount && this.update(changes3);
        this.update({ text, searching: true, job: void 0, result: void 0, error: void 0 });
        try {
          const job = await startJob("search", { text });
          this.#runningJobId = job.id;
          updateIfCurrent({ job });
          const finishedJob = await waitForJob(job.id, (runningJob) => updateIfCurrent({ job: runningJob }));
          updateIfCurrent({ searching: false, result: getJobResult(finishedJob) });
        } catch (error) {
          updateIfCurrent({ searching: false, error: getErrorCode(error) === "cancelled" ? void 0 : error });
        }
        if (searchNumber === this.#searchCount) this.#runningJobId = void 0;
      }
      /** Search again after a change, which may have deleted, restored or redacted a match. */
      #handleOutcome(outcome) {
        if (!outcome || outcome === this.#lastOutcome) return;
        this.#lastOutcome = outcome;
        const { text, result } = this.getState();
        if (result) void this.start(text);
      }
    };
  }
});

// client/page/conversationQuery.ts
function getNextSortOrder(column, previous) {
  if (column === previous.column) return { column, descending: !previous.descending };
  return { column, descending: column !== "title" && column !== "project" };
}
function getProjectName(path) {
  return path.split(/[\\/]/).findLast(Boolean) ?? path;
}
function hasStatus({ running, archived }, status) {
  return { all: true, running, archived, unarchived: !archived }[status];
}
function filterAndSort(all, filters, order, language) {
  const matches = createMatcher(filters.search);
  const cutoffTime = Date.now() - filters.idleDays * DAY_MS;
  const matchingRows = all.filter((conversation) => {
    if (!hasStatus(conversation, filters.status)) return false;
    if (filters.idleDays > 0 && conversation.last_activity > cutoffTime) return false;
    if (filters.agentMatchIds.has(conversation.id)) return true;
    return matches(conversation.id, [conversation.title, getProjectName(conversation.project)]);
  });
  const { column, descending } = order;
  const collator = new Intl.Collator(language, { numeric: true });
  function compare(a, b) {
    if (column === "title") return collator.compare(a.title, b.title);
    if (column === "project") return collator.compare(getProjectName(a.project), getProjectName(b.project));
    return a[column] - b[column];
  }
  return matchingRows.sort((a, b) => descending ? compare(b, a) : compare(a, b));
}
var COLUMNS, STATUS_FILTERS, IDLE_DAY_OPTIONS, DAY_MS, NEWEST_FIRST;
var init_conversationQuery = __esm({
  "client/page/conversationQuery.ts"() {
    "use strict";
    init_selection();
    COLUMNS = ["title", "project", "last_activity", "children", "size"];
    STATUS_FILTERS = ["all", "running", "archived", "unarchived"];
    IDLE_DAY_OPTIONS = [0, 7, 30, 90, 365];
    DAY_MS = 864e5;
    NEWEST_FIRST = { column: "last_activity", descending: true };
  }
});

// client/page/knownFindings.ts
function useFindings(conversationId) {
  return useStore(knownFindings).byConversation.get(conversationId) ?? [];
}
function useHomeFindings() {
  const { isHomeChecked } = useStore(knownFindings);
  (0, import_react17.useEffect)(() => {
    if (isHomeChecked) return;
    const timer = setTimeout(knownFindings.checkHome, CHECK_DELAY_MS);
    return () => clearTimeout(timer);
  }, [isHomeChecked]);
}
var import_react17, CHECK_DELAY_MS, KnownFindings, knownFindings;
var init_knownFindings = __esm({
  "client/page/knownFindings.ts"() {
    "use strict";
    import_react17 = require("react");
    init_api();
    init_store();
    CHECK_DELAY_MS = 2e3;
    KnownFindings = class extends Store {
      /** Replace the findings of all that `report` covers. An agent's report is ignored. */
      record({ session, findings }) {
        const byConversation = new Map(session === null ? [] : this.getState().byConversation);
        if (session !== null) byConversation.delete(session);
        for (const finding of findings) {
          const id = finding.conversation;
          if (id === null || finding.kind === "unlisted" || session !== null && session !== id) continue;
          const conversationFindings = byConversation.get(id) ?? [];
          conversationFindings.push(finding);
          byConversation.set(id, conversationFindings);
        }
        this.update({ byConversation, isHomeChecked: this.getState().isHomeChecked || session === null });
      }
      invalidate() {
        this.update({ isHomeChecked: false });
      }
      /** A failure only leaves the conversations unmarked. The Health view displays the errors of its own check. */
      checkHome = () => {
        this.update({ isHomeChecked: true });
        callOperation("background-check", {}).then(
          (report) => this.record(report),
          () => void 0
        );
      };
    };
    knownFindings = new KnownFindings({ byConversation: /* @__PURE__ */ new Map(), isHomeChecked: false });
  }
});

// client/page/repairs.tsx
function hasPlainRepair(finding) {
  return finding.fix !== null && finding.kind !== "unlisted";
}
function hasMissingProject(finding) {
  return finding.kind === "missing-project";
}
function getFindingTitle(t, finding) {
  return finding.title || t(finding.session ? "untitled" : "health.home");
}
function describeFinding(t, { cause, fix, salvage }) {
  const remedies = [fix && t("health.repairPlan", { text: fix }), salvage && t("health.loss", { text: salvage })];
  return [cause, ...remedies].filter(Boolean).join("\n");
}
function applyRepairs(ui, title, findings, session) {
  const keys = findings.map(({ key }) => key);
  const request = { session, findings: keys, upgrade: true };
  const ask = () => ui.activity.openQuestion(createRepairQuestion(ui, title, request));
  void ui.activity.applyChange({ name: "mend", request: { ...request, agreed: keys } }, ask);
}
function RepairButtons({ findings, session }) {
  const ui = useUi();
  const { t, activity } = ui;
  const title = findings[0] ? getFindingTitle(t, findings[0]) : "";
  const repairable = findings.filter(hasPlainRepair);
  const unlisted = findings.filter((finding) => finding.fix !== null && !hasPlainRepair(finding));
  const salvageable = findings.filter((finding) => finding.salvage !== null);
  const projectFinding = findings.find(hasMissingProject);
  function ask(selected, mode) {
    const request = { session, findings: selected.map(({ key }) => key), ...mode };
    activity.openQuestion(createRepairQuestion(ui, title, request));
  }
  return /* @__PURE__ */ (0, import_jsx_runtime20.jsxs)(import_jsx_runtime20.Fragment, { children: [
    repairable.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime20.jsx)(ActionButton, { variant: "outline", onPress: () => applyRepairs(ui, title, repairable, session), children: t("health.repair") }),
    projectFinding && // In the Health view the button for the whole project is at the head of the group.
    /* @__PURE__ */ (0, import_jsx_runtime20.jsx)(
      MoveButton,
      {
        subject: session ? { source: projectFinding.project } : { conversations: [{ id: projectFinding.conversation ?? "", title }] }
      }
    ),
    unlisted.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime20.jsx)(ActionButton, { onPress: () => ask(unlisted, { relist: true }), children: t("health.relist") }),
    salvageable.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime20.jsx)(ActionButton, { danger: true, onPress: () => ask(salvageable, { salvage: true }), children: t("health.salvage") })
  ] });
}
function RepairMark({ conversationId }) {
  const { t } = useUi();
  return useFindings(conversationId).length > 0 && /* @__PURE__ */ (0, import_jsx_runtime20.jsx)(import_dsh_client_ui_primitives9.Tag, { tone: "warning", children: t("health.mark") });
}
function ConversationFindings({ conversationId }) {
  const { t } = useUi();
  const findings = useFindings(conversationId);
  if (findings.length === 0) return null;
  const descriptions = new Set(findings.map((finding) => describeFinding(t, finding)));
  return /* @__PURE__ */ (0, import_jsx_runtime20.jsx)("div", { className: "custodian-findings", children: /* @__PURE__ */ (0, import_jsx_runtime20.jsx)(Notice, { state: "error", text: [...descriptions].join("\n"), children: /* @__PURE__ */ (0, import_jsx_runtime20.jsx)(RepairButtons, { findings, session: conversationId }) }) });
}
var import_dsh_client_ui_primitives9, import_jsx_runtime20;
var init_repairs3 = __esm({
  "client/page/repairs.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives9 = require("@deepseek-ai/dsh-client-ui-primitives");
    init_buttons();
    init_Notice();
    init_context();
    init_MoveButton();
    init_questions();
    init_knownFindings();
    import_jsx_runtime20 = require("react/jsx-runtime");
  }
});

// client/page/ConversationsView.tsx
function ConversationsView({ useSessions }) {
  useHomeFindings();
  const { t, activity } = useUi();
  const [mode, setMode] = useViewState("conversations.searchMode", "titles");
  const modeSwitch = /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(
    Dropdown,
    {
      label: t("searchMode"),
      value: mode,
      options: SEARCH_MODES,
      getOptionLabel: (option) => t(`searchMode.${option}`),
      onChange: setMode
    }
  );
  if (mode === "content") return /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ContentSearchView, { search: getContentSearch(activity), modeSwitch });
  return /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ConversationList, { useSessions, modeSwitch });
}
function ConversationList({
  useSessions,
  modeSwitch
}) {
  const hostSessionCount = useSessions((all) => all.ids.length);
  (0, import_react18.useEffect)(() => {
    const timer = setTimeout(conversations.load, 300);
    return () => clearTimeout(timer);
  }, [hostSessionCount]);
  return /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(AsyncContent, { state: usePolling(conversations, SESSIONS_INTERVAL_MS), retry: conversations.refresh, children: ({ sessions, problems }) => /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)(import_jsx_runtime21.Fragment, { children: [
    problems.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(Notice, { state: "warning", text: getMessages(problems).join("\n") }),
    /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ConversationTable, { all: sessions, modeSwitch })
  ] }) });
}
function ConversationTable({ all, modeSwitch }) {
  const ui = useUi();
  const { t, activity } = ui;
  const [search, setSearch] = useViewState("conversations.search", "");
  const [status, setStatus] = useViewState("conversations.status", "all");
  const [idleDays, setIdleDays] = useViewState("conversations.idleDays", 0);
  const [order, setOrder] = useViewState("conversations.order", NEWEST_FIRST);
  const isBusy = useStore(activity).task !== void 0;
  const getExpansion = useExpansion();
  const language = t("language");
  const agentMatchIds = useAgentSearch(search);
  const rows = (0, import_react18.useMemo)(
    () => filterAndSort(all, { search, agentMatchIds, status, idleDays }, order, language),
    [all, search, agentMatchIds, status, idleDays, order, language]
  );
  const allIds = (0, import_react18.useMemo)(() => all.map(({ id }) => id), [all]);
  const visibleIds = (0, import_react18.useMemo)(() => rows.map(({ id }) => id), [rows]);
  const selection = useSelection("conversations.selection", allIds, visibleIds);
  const size = rows.reduce((sum, row) => sum + row.size, 0);
  const selectedRows = rows.filter(({ id }) => selection.has(id));
  const deleteSelected = () => activity.openQuestion(createDeleteQuestion(ui, selectedRows));
  const items = rows.map((row) => ({
    key: row.id,
    render: () => /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ConversationRow, { conversation: row, selection, expansion: getExpansion(row.id) })
  }));
  return /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)(import_jsx_runtime21.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)("div", { className: "custodian-filters", children: [
      modeSwitch,
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(SearchInput, { label: t("search"), value: search, onChange: setSearch }),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(
        Dropdown,
        {
          label: t("kind"),
          value: status,
          options: STATUS_FILTERS,
          getOptionLabel: (option) => t(`kind.${option}`),
          onChange: setStatus
        }
      ),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(
        Dropdown,
        {
          label: t("column.last_activity"),
          value: idleDays,
          options: IDLE_DAY_OPTIONS,
          getOptionLabel: (n) => n > 0 ? formatCount(t, "idleDays", n) : t("anyAge"),
          onChange: setIdleDays
        }
      )
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)("div", { className: "custodian-row custodian-bulk", role: "toolbar", "aria-label": t("selection"), children: [
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(SelectAll, { selection }),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(
        SelectionCount,
        {
          selection,
          fallback: `${formatCount(t, "conversations", rows.length)} · ${formatSize(size)}`
        }
      ),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(
        Dropdown,
        {
          label: t("prune.hint"),
          text: t("prune"),
          unavailable: selection.selected.length === 0 || isBusy,
          options: PRUNE_IDLE_DAY_OPTIONS,
          getOptionLabel: (n) => n > 0 ? formatCount(t, "pruneIdleDays", n) : t("pruneAnyAge"),
          onChange: (n) => activity.openQuestion(createPruneQuestion(ui, selection.selected, n))
        }
      ),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(MoveButton, { subject: { conversations: selectedRows } }),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ActionButton, { variant: "outline", unavailable: selection.selected.length === 0, onPress: deleteSelected, children: t("delete") })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ColumnHeaders, { order, onChange: setOrder }),
    /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(
      VirtualList,
      {
        items,
        rowHeight: ROW_HEIGHT3,
        empty: t(all.length > 0 ? "empty.filter" : "empty.conversations")
      },
      `${search} ${status} ${idleDays} ${order.column} ${order.descending}`
    )
  ] });
}
function ColumnHeaders({ order, onChange }) {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime21.jsx)("div", { className: "custodian-headings", children: /* @__PURE__ */ (0, import_jsx_runtime21.jsx)("div", { className: "custodian-columns", children: COLUMNS.map((column) => /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)(
    "button",
    {
      type: "button",
      "data-column": column,
      "data-descending": order.descending,
      "aria-pressed": order.column === column,
      title: t("sortBy", { column: t(`column.${column}`) }),
      onClick: () => onChange(getNextSortOrder(column, order)),
      children: [
        t(`column.${column}`),
        order.column === column && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(IconChevronDownOutlineRegular, { size: 12 })
      ]
    },
    column
  )) }) });
}
function ConversationRow({
  conversation,
  selection,
  expansion
}) {
  const { t } = useUi();
  const { id, project, last_activity, children, size, problem } = conversation;
  const title = conversation.title || t("untitled");
  return /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)("fieldset", { className: "custodian-row custodian-conversation", "aria-label": title, children: [
    /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(SelectRows, { selection, ids: [id], name: title }),
    /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)("div", { className: "custodian-columns", onClick: expansion.toggle, children: [
      /* @__PURE__ */ (0, import_jsx_runtime21.jsxs)("div", { "data-column": "title", children: [
        /* @__PURE__ */ (0, import_jsx_runtime21.jsx)("bdi", { title, children: title }),
        conversation.running && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(import_dsh_client_ui_primitives10.Tag, { tone: "info", children: t("state.running") }),
        conversation.pinned && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(import_dsh_client_ui_primitives10.Tag, { children: t("pinned") }),
        conversation.archived && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(import_dsh_client_ui_primitives10.Tag, { children: t("archived") }),
        problem && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(import_dsh_client_ui_primitives10.Tag, { tone: "warning", children: t("unreadable") }),
        /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(RepairMark, { conversationId: id })
      ] }),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)("bdi", { "data-column": "project", title: project, children: getProjectName(project) }),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)("span", { "data-column": "last_activity", title: new Date(last_activity).toLocaleString(t("language")), children: formatRelativeTime(t, last_activity) }),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)("span", { "data-column": "children", title: formatCount(t, "agents", children), children: formatNumber(t, children) }),
      /* @__PURE__ */ (0, import_jsx_runtime21.jsx)("span", { "data-column": "size", children: formatSize(size) })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ExpandButton, { expansion }),
    expansion.open && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(ConversationFindings, { conversationId: id }),
    expansion.open && /* @__PURE__ */ (0, import_jsx_runtime21.jsx)(Details, { session: id })
  ] });
}
var import_dsh_client_ui_primitives10, import_react18, import_jsx_runtime21, SESSIONS_INTERVAL_MS, ROW_HEIGHT3, SEARCH_MODES, PRUNE_IDLE_DAY_OPTIONS, conversations;
var init_ConversationsView = __esm({
  "client/page/ConversationsView.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives10 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react18 = require("react");
    init_api();
    init_icons();
    init_buttons();
    init_Details();
    init_Dropdown();
    init_Notice();
    init_RowSummary();
    init_selection();
    init_VirtualList();
    init_context();
    init_format();
    init_MoveButton();
    init_questions();
    init_resource();
    init_size();
    init_store();
    init_agentSearch();
    init_ContentSearchView();
    init_contentSearch();
    init_conversationQuery();
    init_knownFindings();
    init_repairs3();
    import_jsx_runtime21 = require("react/jsx-runtime");
    SESSIONS_INTERVAL_MS = 15e3;
    ROW_HEIGHT3 = 40;
    SEARCH_MODES = ["titles", "content"];
    PRUNE_IDLE_DAY_OPTIONS = [0, 1, 7, 30, 90];
    conversations = new Resource(() => callOperation("sessions", {}));
  }
});

// client/page/HealthView.tsx
function groupByCause(findings) {
  const groups = /* @__PURE__ */ new Map();
  for (const finding of findings) {
    const key = [finding.cause, finding.fix, finding.salvage].join("\n");
    const group = groups.get(key);
    if (group) group.push(finding);
    else groups.set(key, [finding]);
  }
  return [...groups.values()];
}
function HealthView({ check }) {
  const { t } = useUi();
  const { checking, job, report, error } = useStore(check);
  (0, import_react19.useEffect)(() => void check.resume(), [check]);
  const checkedAt = report && t("health.checkedAt", { time: new Date(report.checked_at).toLocaleString(t("language")) });
  return /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)(import_jsx_runtime22.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)("div", { className: "custodian-card", children: [
      /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)("div", { children: [
        /* @__PURE__ */ (0, import_jsx_runtime22.jsx)("p", { role: "status", children: report?.summary ?? t("health.title") }),
        /* @__PURE__ */ (0, import_jsx_runtime22.jsx)("small", { children: joinSentences(t, checkedAt ?? false, t("health.hint")) })
      ] }),
      /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(
        ActionButton,
        {
          variant: report?.findings.some(hasPlainRepair) ? "outline" : "primary",
          unavailable: checking,
          onPress: check.start,
          children: t(report ? "health.checkAgain" : "health.check")
        }
      ),
      report && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(BulkRepairButton, { findings: report.findings, variant: "primary" })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)("div", { role: "status", children: [
      checking && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(TaskProgress, { task: { label: "busy.doctor", job } }),
      getErrorCode(error) === "cancelled" && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(Notice, { state: "idle", text: t("health.cancelled") }),
      error !== void 0 && getErrorCode(error) !== "cancelled" && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(Notice, { state: "error", text: formatError(t, error) })
    ] }),
    report && report.old_formats > 0 && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(OldFormats, { logs: report.old_formats }),
    report && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(Findings, { report })
  ] });
}
function OldFormats({ logs }) {
  const { t, activity } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)("div", { className: "custodian-card", children: [
    /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)("div", { children: [
      /* @__PURE__ */ (0, import_jsx_runtime22.jsx)("p", { children: formatCount(t, "oldLogs", logs) }),
      /* @__PURE__ */ (0, import_jsx_runtime22.jsx)("small", { children: t("health.upgradeHint") })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(ActionButton, { variant: "outline", onPress: () => activity.applyChange({ name: "upgrade", request: {} }), children: t("health.upgrade") })
  ] });
}
function Findings({ report }) {
  const { t } = useUi();
  const items = ["findings", "warnings"].flatMap(
    (section) => createSection(
      t(`heading.${section}`),
      report[section].length,
      groupByCause(report[section]).flatMap((group) => [
        { key: `cause ${group[0].key}`, render: () => /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(CauseRow, { group, isError: section === "findings" }) },
        ...group.map((finding) => ({ key: finding.key, render: () => /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(FindingRow, { finding }) }))
      ])
    )
  );
  return /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(VirtualList, { items, rowHeight: ROW_HEIGHT4 });
}
function CauseRow({ group, isError }) {
  const { t } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime22.jsx)("div", { className: "custodian-cause", children: /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)(Notice, { state: isError ? "error" : "warning", text: describeFinding(t, group[0]), children: [
    group.length > 1 && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(BulkRepairButton, { findings: group, variant: "outline" }),
    hasMissingProject(group[0]) && /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(MoveButton, { subject: { source: group[0].project } })
  ] }) });
}
function FindingRow({ finding }) {
  const { t } = useUi();
  const { agent, project, last_activity } = finding;
  const title = getFindingTitle(t, finding);
  const date = last_activity ? new Date(last_activity).toLocaleDateString(t("language"), { dateStyle: "medium" }) : null;
  return /* @__PURE__ */ (0, import_jsx_runtime22.jsxs)("fieldset", { className: "custodian-row custodian-prose", "aria-label": title, children: [
    /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(RowSummary, { title, subtitle: agent, facts: [project, date] }),
    /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(RepairButtons, { findings: [finding] })
  ] });
}
function BulkRepairButton({ findings, variant }) {
  const ui = useUi();
  const repairable = findings.filter(hasPlainRepair);
  if (repairable.length === 0) return null;
  const problems = formatCount(ui.t, "problems", repairable.length);
  return /* @__PURE__ */ (0, import_jsx_runtime22.jsx)(ActionButton, { variant, onPress: () => applyRepairs(ui, problems, repairable), children: ui.t("health.repairAll", { problems }) });
}
var import_react19, import_jsx_runtime22, ROW_HEIGHT4;
var init_HealthView = __esm({
  "client/page/HealthView.tsx"() {
    "use strict";
    import_react19 = require("react");
    init_api();
    init_ActivityBar();
    init_buttons();
    init_Notice();
    init_RowSummary();
    init_VirtualList();
    init_context();
    init_format();
    init_MoveButton();
    init_store();
    init_repairs3();
    import_jsx_runtime22 = require("react/jsx-runtime");
    ROW_HEIGHT4 = 56;
  }
});

// client/page/healthCheck.ts
var LAST_JOB_STORAGE_KEY, HealthCheck;
var init_healthCheck = __esm({
  "client/page/healthCheck.ts"() {
    "use strict";
    init_api();
    init_jobs();
    init_store();
    init_knownFindings();
    LAST_JOB_STORAGE_KEY = "dsh-custodian.check-job";
    HealthCheck = class extends Store {
      #handledOutcomes = /* @__PURE__ */ new WeakSet();
      constructor(activities) {
        super({ checking: false });
        for (const activity of activities) activity.subscribe(() => this.#handleOutcome(activity.getState().outcome));
      }
      start = () => this.#trackJob(async () => (await startJob("doctor", {})).id);
      /** Resume tracking a running check, or load the one that this tab ran before a reload. */
      async resume() {
        const running = await listRunningJobs().catch(() => []);
        const id = running.find((job) => job.name === "doctor")?.id ?? sessionStorage.getItem(LAST_JOB_STORAGE_KEY);
        if (id === null || this.getState().checking || this.getState().report) return;
        await this.#trackJob(async () => id);
        if (getErrorCode(this.getState().error) === "interrupted") this.update({ error: void 0 });
      }
      async #trackJob(getJobId) {
        this.update({ checking: true, job: void 0, report: void 0, error: void 0 });
        try {
          const id = await getJobId();
          sessionStorage.setItem(LAST_JOB_STORAGE_KEY, id);
          const finishedJob = await waitForJob(id, (job) => this.update({ job }));
          const report = getJobResult(finishedJob);
          knownFindings.record(report);
          this.update({ checking: false, report });
        } catch (error) {
          this.update({ checking: false, error });
        }
      }
      /** Update the report after a change. A repair in the whole home returns one; the others require a new check. */
      #handleOutcome(outcome) {
        if (!outcome || this.#handledOutcomes.has(outcome)) return;
        this.#handledOutcomes.add(outcome);
        if (outcome.report) knownFindings.record(outcome.report);
        if (outcome.report?.session === null) {
          sessionStorage.removeItem(LAST_JOB_STORAGE_KEY);
          this.update({ report: outcome.report });
        } else if (outcome.report || outcome.upgraded || outcome.hasOutdatedFindings) {
          if (this.getState().report) void this.start();
          else if (outcome.hasOutdatedFindings) knownFindings.invalidate();
        }
      }
    };
  }
});

// client/page/StorageView.tsx
function StorageView() {
  const usageState = usePolling(usage, USAGE_INTERVAL_MS);
  (0, import_react20.useEffect)(() => void usage.refresh(), []);
  return /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("div", { className: "custodian-scroll", children: [
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(AsyncContent, { state: usageState, retry: usage.refresh, children: (data) => /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)(import_jsx_runtime23.Fragment, { children: [
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(Chart, { usage: data, isLoading: usageState.isLoading }),
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(FreeUpSpace, { usage: data }),
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(Largest, { conversations: data.largest })
    ] }) }),
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(RetentionState, {}),
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(RetentionHistory, {})
  ] });
}
function getColorStyle(index) {
  return { background: `var(--custodian-color-${Math.min(index, COLOR_COUNT)})` };
}
function Chart({ usage: usage2, isLoading }) {
  const { t } = useUi();
  const parts = usage2.parts.filter((part) => part.size > 0);
  const percent = new Intl.NumberFormat(t("language"), { style: "percent" });
  return /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("figure", { className: "custodian-chart", "aria-busy": isLoading, children: [
    /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("figcaption", { children: [
      t("storage.total", { size: formatSize(usage2.total) }),
      isLoading && /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("span", { className: "custodian-count", children: t("storage.updating") })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("div", { className: "custodian-bar", "aria-hidden": true, children: parts.map(({ kind, label, size }, index) => /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("span", { title: label, style: { flexGrow: size, ...getColorStyle(index) } }, kind)) }),
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("ul", { children: parts.map(({ kind, label, size }, index) => /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("li", { children: [
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("i", { style: getColorStyle(index) }),
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("span", { children: label }),
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("span", { children: formatSize(size) }),
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("span", { className: "custodian-count", children: percent.format(size / usage2.total) })
    ] }, kind)) }),
    usage2.notes.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("p", { className: "custodian-notes", children: usage2.notes.join("\n") })
  ] });
}
function FreeUpSpace({ usage: usage2 }) {
  const ui = useUi();
  const { t, activity } = ui;
  const [options, setOptions] = (0, import_react20.useState)({ trash: false, old_logs: false });
  const selected = { trash: false, old_logs: false };
  for (const { option } of usage2.next_steps) selected[option] = options[option];
  return /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("div", { className: "custodian-card", children: [
    /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("div", { children: [
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("p", { children: t(usage2.reclaimable > 0 ? "storage.reclaimable" : "storage.tidy", { size: formatSize(usage2.reclaimable) }) }),
      /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("small", { children: usage2.reclaimable_parts.map(({ label, size }) => `${label} ${formatSize(size)}`).join(" · ") || t("storage.nothingReclaimable") }),
      usage2.next_steps.map(({ option, size }) => /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(
        import_dsh_client_ui_primitives11.Checkbox,
        {
          label: t(`storage.also.${option}`, { size: formatSize(size) }),
          checked: options[option],
          onChange: (checked) => setOptions({ ...options, [option]: checked })
        },
        option
      ))
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(ActionButton, { variant: "primary", onPress: () => activity.openQuestion(createCleanQuestion(ui, selected)), children: t("storage.clean") })
  ] });
}
function Largest({ conversations: conversations2 }) {
  const ui = useUi();
  const { t, activity } = ui;
  const getExpansion = useExpansion();
  if (conversations2.length === 0) return null;
  return /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)(import_jsx_runtime23.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("h3", { children: t("storage.largest") }),
    conversations2.map(({ id, title, size }) => {
      const name = title || t("untitled");
      const expansion = getExpansion(id);
      return /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("fieldset", { className: "custodian-row", "aria-label": name, children: [
        /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(RowSummary, { title: name, facts: [formatSize(size)], onClick: expansion.toggle }),
        /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(ActionButton, { onPress: () => activity.openQuestion(createDeleteQuestion(ui, [{ id, title: name }])), children: t("delete") }),
        /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(ExpandButton, { expansion }),
        expansion.open && /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(Details, { session: id })
      ] }, id);
    })
  ] });
}
function RetentionState() {
  const ui = useUi();
  const { t, activity } = ui;
  return /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)(import_jsx_runtime23.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("h3", { children: t("retention.title") }),
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(AsyncContent, { state: usePolling(retention, HISTORY_INTERVAL_MS), retry: retention.refresh, children: ({ text, rules, days }) => /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("div", { className: "custodian-card", children: [
      /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("div", { children: [
        /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("p", { children: text }),
        /* @__PURE__ */ (0, import_jsx_runtime23.jsx)("small", { children: joinSentences(t, ...rules, t("retention.where")) })
      ] }),
      rules.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(ActionButton, { variant: "outline", onPress: () => activity.openQuestion(createRunRulesQuestion(ui, days)), children: t("retention.runNow") })
    ] }) })
  ] });
}
function RetentionHistory() {
  const { t, activity } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(AsyncContent, { state: usePolling(history, HISTORY_INTERVAL_MS), retry: history.refresh, children: ({ runs }) => runs.map((run) => /* @__PURE__ */ (0, import_jsx_runtime23.jsxs)("fieldset", { className: "custodian-row custodian-prose", "aria-label": run.text, children: [
    /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(RowSummary, { title: run.text, facts: [formatRelativeTime(t, run.time)], note: run.skipped.join("\n") }),
    run.can_undo && /* @__PURE__ */ (0, import_jsx_runtime23.jsx)(ActionButton, { onPress: () => activity.applyChange({ name: "restore", request: { entry: run.id } }), children: t("undo") })
  ] }, run.id)) });
}
var import_dsh_client_ui_primitives11, import_react20, import_jsx_runtime23, USAGE_INTERVAL_MS, HISTORY_INTERVAL_MS, COLOR_COUNT, LARGEST_COUNT, usage, retention, history;
var init_StorageView = __esm({
  "client/page/StorageView.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives11 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react20 = require("react");
    init_api();
    init_buttons();
    init_Details();
    init_Notice();
    init_RowSummary();
    init_context();
    init_format();
    init_questions();
    init_resource();
    init_size();
    import_jsx_runtime23 = require("react/jsx-runtime");
    USAGE_INTERVAL_MS = 12e4;
    HISTORY_INTERVAL_MS = 15e3;
    COLOR_COUNT = 6;
    LARGEST_COUNT = 5;
    usage = new Resource(() => callOperation("usage", { largest: LARGEST_COUNT }));
    retention = new Resource(() => callOperation("retention-status", {}));
    history = new Resource(() => callOperation("retention-history", {}));
  }
});

// client/page/Page.tsx
var Page_exports = {};
__export(Page_exports, {
  Page: () => Page,
  createPageState: () => createPageState
});
function createPageState(t, overlayActivity) {
  const activity = new Activity(t, { jobKey: "dsh-custodian.page-job", fallback: overlayActivity });
  return { activity, check: new HealthCheck([activity, overlayActivity]) };
}
function loadLastView() {
  const stored = sessionStorage.getItem(VIEW_STORAGE_KEY);
  return VIEWS.find((view) => view === stored) ?? "conversations";
}
function Page({ t, activity, check, navigation, useSessions }) {
  const ui = (0, import_react21.useMemo)(() => ({ t, activity }), [t, activity]);
  const [view, setView] = (0, import_react21.useState)(loadLastView);
  const installation = usePolling(about, ABOUT_INTERVAL_MS).data;
  (0, import_react21.useEffect)(() => sessionStorage.setItem(VIEW_STORAGE_KEY, view), [view]);
  (0, import_react21.useEffect)(() => {
    void activity.resumeJob({ fromOtherWindows: true });
    return () => {
      if (activity.getState().task) navigation.reopenPageIfOnStartScreen();
    };
  }, [activity, navigation]);
  return /* @__PURE__ */ (0, import_jsx_runtime24.jsxs)(UiContext.Provider, { value: ui, children: [
    /* @__PURE__ */ (0, import_jsx_runtime24.jsxs)("div", { className: "custodian custodian-page", children: [
      /* @__PURE__ */ (0, import_jsx_runtime24.jsxs)("header", { children: [
        /* @__PURE__ */ (0, import_jsx_runtime24.jsx)("h1", { children: t("product") }),
        /* @__PURE__ */ (0, import_jsx_runtime24.jsxs)(import_dsh_client_ui_primitives12.Tag, { children: [
          "v",
          installation?.version ?? "0.3.0"
        ] }),
        /* @__PURE__ */ (0, import_jsx_runtime24.jsx)("div", { className: "custodian-tabs", children: /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(
          import_dsh_client_ui_primitives12.SegmentedControl,
          {
            id: TABS_ID,
            label: t("views"),
            value: view,
            options: VIEWS.map((value) => ({ value, label: t(`view.${value}`) })),
            onChange: setView
          }
        ) }),
        /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(StopAllButton, {})
      ] }),
      /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(UnavailableFeatures, { t }),
      installation && /* @__PURE__ */ (0, import_jsx_runtime24.jsxs)(import_jsx_runtime24.Fragment, { children: [
        /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(RestartNotice, { version: installation.version, installed: installation.installed_version }),
        /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(InvalidSettings, { settings: installation.bad_settings }),
        /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(Announcements, { notices: installation.notices })
      ] }),
      /* @__PURE__ */ (0, import_jsx_runtime24.jsxs)("section", { role: "tabpanel", id: `${TABS_ID}-${view}-panel`, "aria-labelledby": `${TABS_ID}-${view}`, children: [
        view === "conversations" && /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(ConversationsView, { useSessions }),
        view === "storage" && /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(StorageView, {}),
        view === "trash" && /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(TrashView, {}),
        view === "health" && /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(HealthView, { check }),
        view === "processes" && /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(ProcessesView, {})
      ] }),
      /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(ActivityBar, {}),
      view === "trash" && /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(TrashFooter, {})
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime24.jsx)(ConsentDialog, {})
  ] });
}
var import_dsh_client_ui_primitives12, import_react21, import_jsx_runtime24, VIEWS, TABS_ID, VIEW_STORAGE_KEY, ABOUT_INTERVAL_MS;
var init_Page = __esm({
  "client/page/Page.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives12 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react21 = require("react");
    init_activity();
    init_UnavailableFeatures();
    init_ActivityBar();
    init_ConsentDialog();
    init_StopAllButton();
    init_context();
    init_resource();
    init_about();
    init_ProcessesView();
    init_TrashView();
    init_ConversationsView();
    init_HealthView();
    init_healthCheck();
    init_StorageView();
    import_jsx_runtime24 = require("react/jsx-runtime");
    VIEWS = ["conversations", "storage", "trash", "health", "processes"];
    TABS_ID = "custodian-page";
    VIEW_STORAGE_KEY = "dsh-custodian.view";
    ABOUT_INTERVAL_MS = 3e4;
  }
});

// client/panel/AgentsView.tsx
function flattenTree({ teammates, subagents }, filter) {
  const children = /* @__PURE__ */ new Map();
  for (const agent of [...teammates, ...subagents]) children.set(agent.id, []);
  const roots = [];
  for (const agent of subagents) (children.get(agent.parent) ?? roots).push(agent);
  const matches = createMatcher(filter);
  function collectRows(agents, parent, found = []) {
    for (const agent of agents) {
      if (matches(agent.id, [agent.name, agent.label])) found.push({ agent, parent });
      collectRows(children.get(agent.id) ?? [], agent, found);
    }
    return found;
  }
  if (filter.trim() === "") return { teammates: collectRows(teammates), subagents: collectRows(roots) };
  const rows = collectRows([...teammates, ...roots]);
  return {
    teammates: rows.filter(({ agent }) => agent.teammate),
    subagents: rows.filter(({ agent }) => !agent.teammate)
  };
}
function AgentsView({ session, listing }) {
  const { t, activity } = useUi();
  const [filter, setFilter] = useViewState("agents.filter", "");
  const getExpansion = useExpansion();
  const groups = (0, import_react22.useMemo)(() => flattenTree(listing, filter), [listing, filter]);
  const allIds = (0, import_react22.useMemo)(() => [...listing.teammates, ...listing.subagents].map(({ id }) => id), [listing]);
  const visibleIds = (0, import_react22.useMemo)(() => [...groups.teammates, ...groups.subagents].map(({ agent }) => agent.id), [groups]);
  const selection = useSelection("agents.selection", allIds, visibleIds);
  const selectFinished = () => activity.runTask("busy.finished", async () => {
    const finished = new Set((await callOperation("finished", { session })).ids);
    const found = visibleIds.filter((id) => finished.has(id));
    selection.setSelected(visibleIds, false);
    selection.setSelected(found, true);
    return { text: found.length > 0 ? formatCount(t, "finishedSelected", found.length) : t("done.noneFinished") };
  });
  const items = ["teammates", "subagents"].flatMap(
    (group) => createSection(
      t(`heading.${group}`),
      filter.trim() ? groups[group].length : groups[group].filter(({ parent }) => !parent).length,
      groups[group].map((branch) => ({
        key: branch.agent.id,
        render: () => /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(AgentRow2, { ...branch, session, selection, expansion: getExpansion(branch.agent.id) })
      }))
    )
  );
  return /* @__PURE__ */ (0, import_jsx_runtime25.jsxs)(import_jsx_runtime25.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(SearchInput, { label: t("filter"), value: filter, onChange: setFilter }),
    /* @__PURE__ */ (0, import_jsx_runtime25.jsxs)("div", { className: "custodian-row custodian-bulk", role: "toolbar", "aria-label": t("selection"), children: [
      /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(SelectAll, { selection }),
      /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(ActionButton, { variant: "outline", unavailable: visibleIds.length === 0, onPress: selectFinished, children: t("selectFinished") }),
      /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(SelectionCount, { selection }),
      selection.selected.length > 0 ? /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(AgentActions, { session, targets: selection.selected }) : /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(StopAllButton, { session })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(VirtualList, { items, empty: t(filter.trim() ? "empty.filter" : "empty.agents") })
  ] });
}
function AgentActions({ session, targets, nothingToStop }) {
  const ui = useUi();
  const { t, activity } = ui;
  return /* @__PURE__ */ (0, import_jsx_runtime25.jsxs)(import_jsx_runtime25.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(
      ActionButton,
      {
        unavailable: nothingToStop,
        onPress: () => activity.applyChange({ name: "stop", request: { session, targets } }),
        children: t("stop")
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(ActionButton, { onPress: () => activity.openQuestion(createRemoveQuestion(ui, session, targets)), children: t("remove") })
  ] });
}
function AgentRow2({ agent, parent, session, selection, expansion }) {
  const { t } = useUi();
  const name = getAgentName(agent);
  return /* @__PURE__ */ (0, import_jsx_runtime25.jsxs)("fieldset", { className: "custodian-row", "aria-label": name, style: { "--depth": agent.depth - 1 }, children: [
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(SelectRows, { selection, ids: [agent.id], name }),
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(Dot, { state: agent.phase === "failed" ? "error" : DOT_STATES[agent.state] }),
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(
      RowSummary,
      {
        title: name,
        subtitle: agent.label !== name && agent.label,
        facts: [
          t(`state.${agent.state}`),
          (agent.phase === "provisioning" || agent.phase === "failed") && t(`phase.${agent.phase}`),
          formatSize(agent.size),
          agent.last_activity !== null && formatRelativeTime(t, agent.last_activity),
          parent !== void 0 && t("under", { depth: agent.depth, parent: getAgentName(parent) })
        ],
        tooltip: agent.problem ?? void 0,
        onClick: expansion.toggle
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(AgentActions, { session, targets: [agent.id], nothingToStop: !agent.resident }),
    /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(ExpandButton, { expansion }),
    expansion.open && /* @__PURE__ */ (0, import_jsx_runtime25.jsx)(Details, { session, target: agent.id })
  ] });
}
var import_react22, import_jsx_runtime25, DOT_STATES;
var init_AgentsView = __esm({
  "client/panel/AgentsView.tsx"() {
    "use strict";
    import_react22 = require("react");
    init_api();
    init_buttons();
    init_Details();
    init_Notice();
    init_RowSummary();
    init_StopAllButton();
    init_selection();
    init_VirtualList();
    init_context();
    init_format();
    init_questions();
    init_size();
    import_jsx_runtime25 = require("react/jsx-runtime");
    DOT_STATES = {
      running: "ongoing",
      waiting: "done",
      inactive: "idle",
      external: "idle",
      "no-files": "warning",
      unreadable: "warning"
    };
  }
});

// client/panel/removedAgent.tsx
function usePurgeCheck(listing, sessionId, parentId) {
  const { error } = useStore(listing);
  const [purge, setPurge] = (0, import_react23.useState)();
  (0, import_react23.useEffect)(() => {
    if (parentId && getErrorCode(error) === "unknown-session") void findPurge(sessionId, parentId).then(setPurge);
  }, [error, sessionId, parentId]);
  return purge;
}
async function findPurge(sessionId, parentId) {
  try {
    const { teammates, subagents, removed } = await callOperation("list", { session: parentId });
    const isListed = [...teammates, ...subagents].some(({ id }) => id === sessionId);
    return isListed ? void 0 : { parentExists: !removed };
  } catch (error) {
    return getErrorCode(error) === "unknown-session" ? { parentExists: false } : void 0;
  }
}
function PurgedBadge({ t }) {
  return /* @__PURE__ */ (0, import_jsx_runtime26.jsx)("span", { className: "custodian custodian-removed", role: "status", children: /* @__PURE__ */ (0, import_jsx_runtime26.jsx)(import_dsh_client_ui_primitives13.Tag, { tone: "warning", children: t("purged.mark") }) });
}
function TrashedBadge({ listing }) {
  const { t } = useUi();
  const removed = usePolling(listing, TRASHED_INTERVAL_MS).data?.removed;
  if (!removed) return null;
  return /* @__PURE__ */ (0, import_jsx_runtime26.jsxs)("span", { className: "custodian custodian-removed", role: "status", children: [
    /* @__PURE__ */ (0, import_jsx_runtime26.jsx)(import_dsh_client_ui_primitives13.Tag, { tone: "warning", children: t("removed.mark") }),
    /* @__PURE__ */ (0, import_jsx_runtime26.jsx)(RestoreButton, { removed })
  ] });
}
function RestoreButton({ removed: { entry, targets } }) {
  const { t, activity } = useUi();
  return /* @__PURE__ */ (0, import_jsx_runtime26.jsx)(
    ActionButton,
    {
      variant: "outline",
      onPress: () => activity.applyChange({ name: "restore", request: { entry, targets } }),
      children: t("restore")
    }
  );
}
var import_dsh_client_ui_primitives13, import_react23, import_jsx_runtime26, TRASHED_INTERVAL_MS;
var init_removedAgent = __esm({
  "client/panel/removedAgent.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives13 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react23 = require("react");
    init_api();
    init_buttons();
    init_context();
    init_resource();
    init_store();
    import_jsx_runtime26 = require("react/jsx-runtime");
    TRASHED_INTERVAL_MS = 1e4;
  }
});

// client/panel/usePanelPosition.ts
function usePanelPosition(anchorRef, panelRef) {
  const [position, setPosition] = (0, import_react24.useState)(null);
  (0, import_react24.useLayoutEffect)(() => {
    function updatePosition() {
      if (!anchorRef.current || !panelRef.current) return;
      const anchor = anchorRef.current.getBoundingClientRect();
      const { offsetWidth, offsetHeight } = panelRef.current;
      setPosition({
        left: clampToViewport(anchor.left, offsetWidth, window.innerWidth),
        top: clampToViewport(anchor.bottom + GAP_PX, offsetHeight, window.innerHeight)
      });
    }
    updatePosition();
    window.addEventListener("resize", updatePosition);
    return () => window.removeEventListener("resize", updatePosition);
  }, [anchorRef, panelRef]);
  return position;
}
function clampToViewport(offset, panelLength, viewportLength) {
  return Math.max(VIEWPORT_MARGIN_PX, Math.min(offset, viewportLength - panelLength - VIEWPORT_MARGIN_PX));
}
var import_react24, GAP_PX, VIEWPORT_MARGIN_PX;
var init_usePanelPosition = __esm({
  "client/panel/usePanelPosition.ts"() {
    "use strict";
    import_react24 = require("react");
    GAP_PX = 5;
    VIEWPORT_MARGIN_PX = 16;
  }
});

// client/panel/Panel.tsx
function Panel({ session, listing, anchorRef, hostAgentState, close }) {
  const { t, activity } = useUi();
  const { question } = useStore(activity);
  const panelRef = (0, import_react25.useRef)(null);
  const position = usePanelPosition(anchorRef, panelRef);
  (0, import_dsh_client_ui_primitives14.useDismissOnOutsidePointer)(anchorRef, !question, close, panelRef);
  (0, import_dsh_client_ui_primitives14.useModalLayer)(panelRef, true, close);
  const [view, setView] = (0, import_react25.useState)("agents");
  (0, import_react25.useEffect)(() => void listing.refresh(), [listing, hostAgentState]);
  const listingState = usePolling(listing);
  const { version = "0.3.0", installed_version: installed } = usePolling(about).data ?? {};
  function renderAgents(data) {
    if (!data.removed) return /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(AgentsView, { session, listing: data });
    return /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(Notice, { state: "warning", text: t("removed.notice", { name: data.removed.name }), children: /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(RestoreButton, { removed: data.removed }) });
  }
  return /* @__PURE__ */ (0, import_jsx_runtime27.jsxs)(import_jsx_runtime27.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime27.jsxs)(
      "div",
      {
        ref: panelRef,
        className: "custodian custodian-panel",
        style: position ?? void 0,
        role: "dialog",
        "aria-label": t("title"),
        tabIndex: -1,
        children: [
          /* @__PURE__ */ (0, import_jsx_runtime27.jsxs)("header", { children: [
            /* @__PURE__ */ (0, import_jsx_runtime27.jsx)("h2", { children: t("title") }),
            /* @__PURE__ */ (0, import_jsx_runtime27.jsxs)(import_dsh_client_ui_primitives14.Tag, { children: [
              "v",
              version
            ] }),
            /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(
              import_dsh_client_ui_primitives14.SegmentedControl,
              {
                id: TABS_ID2,
                className: "custodian-tabs",
                label: t("views"),
                value: view,
                options: VIEWS2.map((value) => ({ value, label: t(`view.${value}`) })),
                onChange: setView
              }
            ),
            /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(GuardedButton, { "data-icon": true, "aria-label": t("close"), onPress: close, children: /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(IconCloseOutlineRegular, { size: 14 }) })
          ] }),
          /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(RestartNotice, { version, installed }),
          /* @__PURE__ */ (0, import_jsx_runtime27.jsxs)("section", { role: "tabpanel", id: `${TABS_ID2}-${view}-panel`, "aria-labelledby": `${TABS_ID2}-${view}`, children: [
            view === "agents" && /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(AsyncContent, { state: listingState, retry: listing.refresh, children: renderAgents }),
            view === "trash" && /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(TrashView, { session }),
            view === "processes" && /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(ProcessesView, {})
          ] }),
          /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(ActivityBar, {}),
          /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(TrashFooter, {})
        ]
      }
    ),
    /* @__PURE__ */ (0, import_jsx_runtime27.jsx)(ConsentDialog, {})
  ] });
}
var import_dsh_client_ui_primitives14, import_react25, import_jsx_runtime27, VIEWS2, TABS_ID2;
var init_Panel = __esm({
  "client/panel/Panel.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives14 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react25 = require("react");
    init_icons();
    init_ActivityBar();
    init_buttons();
    init_ConsentDialog();
    init_Notice();
    init_context();
    init_resource();
    init_store();
    init_about();
    init_ProcessesView();
    init_TrashView();
    init_AgentsView();
    init_removedAgent();
    init_usePanelPosition();
    import_jsx_runtime27 = require("react/jsx-runtime");
    VIEWS2 = ["agents", "trash", "processes"];
    TABS_ID2 = "custodian-view";
  }
});

// client/panel/useLeaveIfDeleted.ts
function useLeaveIfDeleted(sessionId, isUnlisted, leave) {
  (0, import_react26.useEffect)(() => {
    if (!isUnlisted) return;
    let isCancelled = false;
    async function leaveWhenDeleted() {
      for (let check = 0; check < CHECK_COUNT && !isCancelled; check++) {
        if (await isDeleted(sessionId) && !isCancelled) return leave();
        await new Promise((resolve) => setTimeout(resolve, CHECK_INTERVAL_MS));
      }
    }
    void leaveWhenDeleted();
    return () => {
      isCancelled = true;
    };
  }, [sessionId, isUnlisted, leave]);
}
function isDeleted(sessionId) {
  return callOperation("list", { session: sessionId }).then(
    (listing) => listing.removed !== null,
    (error) => getErrorCode(error) === "unknown-session"
  );
}
var import_react26, CHECK_INTERVAL_MS, CHECK_COUNT;
var init_useLeaveIfDeleted = __esm({
  "client/panel/useLeaveIfDeleted.ts"() {
    "use strict";
    import_react26 = require("react");
    init_api();
    CHECK_INTERVAL_MS = 300;
    CHECK_COUNT = 30;
  }
});

// client/panel/HeaderAction.tsx
var HeaderAction_exports = {};
__export(HeaderAction_exports, {
  HeaderAction: () => HeaderAction
});
function HeaderAction(props) {
  return /* @__PURE__ */ (0, import_jsx_runtime28.jsx)(ManageButton, { ...props }, props.sessionId);
}
function ManageButton({ t, sessionId, useSession, useSessions, useSessionStatus, overlayActivity, navigation }) {
  const [activity] = (0, import_react27.useState)(() => new Activity(t, { fallback: overlayActivity }));
  const [listing] = (0, import_react27.useState)(() => new Resource(() => callOperation("list", { session: sessionId })));
  const ui = (0, import_react27.useMemo)(() => ({ t, activity }), [t, activity]);
  const button = (0, import_react27.useRef)(null);
  const [open, setOpen] = (0, import_react27.useState)(false);
  const close = (0, import_react27.useCallback)(() => setOpen(false), []);
  const catalog = useSessions((all) => all.projectionsBySession[sessionId]?.values.subagentCatalog);
  const team = useSessions((all) => all.projectionsBySession[sessionId]?.values.agentTeam);
  const statuses = useSessionStatus((all) => open ? all : void 0);
  const parent = useSession((session) => session.subagent?.address.parentSessionId);
  const siblingCount = useSessions((all) => parent && all.projectionsBySession[parent]?.values.subagentCatalog?.length);
  const isUnlisted = useSession((session) => session.removed === true);
  const leaveConversation = (0, import_react27.useCallback)(() => navigation.openConversation(void 0), [navigation]);
  useLeaveIfDeleted(sessionId, isUnlisted && !parent, leaveConversation);
  const listedTeammates = useStore(listing).data?.teammates;
  const { teammates, subagents } = (0, import_react27.useMemo)(() => {
    const members = team?.members ?? listedTeammates?.filter(({ id }) => catalog?.some((child) => child.id === id));
    const teammateIds = new Set(members?.map(({ id }) => id).filter((id) => id !== sessionId));
    return { teammates: teammateIds.size, subagents: catalog?.filter(({ id }) => !teammateIds.has(id)).length ?? 0 };
  }, [catalog, team, listedTeammates, sessionId]);
  const hostAgentState = (0, import_react27.useMemo)(() => ({ catalog, team, statuses }), [catalog, team, statuses]);
  const hasChildren = teammates + subagents > 0;
  const language = t("language");
  (0, import_react27.useEffect)(() => {
    if (hasChildren) void listing.load();
  }, [hasChildren, language, listing]);
  (0, import_react27.useEffect)(() => {
    if (team && !team.members && catalog?.length) void listing.refresh();
  }, [team, catalog, listing]);
  (0, import_react27.useEffect)(() => {
    if (parent) void listing.refresh();
  }, [parent, siblingCount, listing]);
  const purge = usePurgeCheck(listing, sessionId, parent);
  (0, import_react27.useEffect)(() => {
    if (!purge) return;
    navigation.openConversation(purge.parentExists ? parent : void 0);
    overlayActivity.showOutcome({ text: t("purged.notice") });
  }, [purge, parent, navigation, overlayActivity, t]);
  if (purge) return /* @__PURE__ */ (0, import_jsx_runtime28.jsx)(PurgedBadge, { t });
  return /* @__PURE__ */ (0, import_jsx_runtime28.jsxs)(UiContext.Provider, { value: ui, children: [
    parent && /* @__PURE__ */ (0, import_jsx_runtime28.jsx)(TrashedBadge, { listing }),
    /* @__PURE__ */ (0, import_jsx_runtime28.jsxs)(
      "button",
      {
        ref: button,
        type: "button",
        className: "custodian-trigger",
        "aria-label": t("title"),
        "aria-haspopup": "dialog",
        "aria-expanded": open,
        title: `${formatCount(t, "teammates", teammates)} · ${formatCount(t, "subagents", subagents)}`,
        onPointerEnter: listing.load,
        onClick: () => setOpen(!open),
        children: [
          /* @__PURE__ */ (0, import_jsx_runtime28.jsx)(IconSlidersTwoOutlineRegular, { size: 14 }),
          /* @__PURE__ */ (0, import_jsx_runtime28.jsx)("span", { className: "custodian-trigger-label", children: t("title") }),
          /* @__PURE__ */ (0, import_jsx_runtime28.jsxs)("span", { className: "custodian-count", children: [
            teammates,
            " · ",
            subagents
          ] })
        ]
      }
    ),
    open && (0, import_react_dom.createPortal)(
      /* @__PURE__ */ (0, import_jsx_runtime28.jsx)(
        Panel,
        {
          session: sessionId,
          listing,
          anchorRef: button,
          hostAgentState,
          close
        }
      ),
      document.body
    )
  ] });
}
var import_react27, import_react_dom, import_jsx_runtime28;
var init_HeaderAction = __esm({
  "client/panel/HeaderAction.tsx"() {
    "use strict";
    import_react27 = require("react");
    import_react_dom = require("react-dom");
    init_activity();
    init_api();
    init_icons();
    init_context();
    init_format();
    init_resource();
    init_store();
    init_Panel();
    init_removedAgent();
    init_useLeaveIfDeleted();
    import_jsx_runtime28 = require("react/jsx-runtime");
  }
});

// client/sidebar/DeleteMenuItem.tsx
var DeleteMenuItem_exports = {};
__export(DeleteMenuItem_exports, {
  DeleteMenuItem: () => DeleteMenuItem
});
function DeleteMenuItem({
  t,
  activity,
  sessionId,
  displayTitle,
  useMenuOpenState
}) {
  const [, setMenuOpen] = useMenuOpenState();
  const { task } = useStore(activity);
  function handleSelect() {
    setMenuOpen(false);
    activity.openQuestion(createDeleteQuestion({ t, activity }, [{ id: sessionId, title: displayTitle }]));
  }
  return /* @__PURE__ */ (0, import_jsx_runtime29.jsx)(
    import_dsh_client_ui_primitives15.MenuItemButton,
    {
      danger: true,
      separatorBefore: true,
      disabled: task !== void 0,
      icon: /* @__PURE__ */ (0, import_jsx_runtime29.jsx)(IconTrashOutlineRegular, { size: 14 }),
      onSelect: handleSelect,
      children: t("delete")
    }
  );
}
var import_dsh_client_ui_primitives15, import_jsx_runtime29;
var init_DeleteMenuItem = __esm({
  "client/sidebar/DeleteMenuItem.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives15 = require("@deepseek-ai/dsh-client-ui-primitives");
    init_icons();
    init_questions();
    init_store();
    import_jsx_runtime29 = require("react/jsx-runtime");
  }
});

// client/sidebar/MoveMenuItem.tsx
var MoveMenuItem_exports = {};
__export(MoveMenuItem_exports, {
  MoveMenuItem: () => MoveMenuItem
});
function MoveMenuItem({ t, activity, sessionId, displayTitle, useMenuOpenState }) {
  const [, setMenuOpen] = useMenuOpenState();
  const { task } = useStore(activity);
  function handleSelect() {
    setMenuOpen(false);
    openMoveDialog({ t, activity }, { conversations: [{ id: sessionId, title: displayTitle }] });
  }
  return /* @__PURE__ */ (0, import_jsx_runtime30.jsx)(
    import_dsh_client_ui_primitives16.MenuItemButton,
    {
      disabled: task !== void 0,
      icon: /* @__PURE__ */ (0, import_jsx_runtime30.jsx)(IconFolderOpenOutlineRegular, { size: 14 }),
      onSelect: handleSelect,
      children: t("move")
    }
  );
}
var import_dsh_client_ui_primitives16, import_jsx_runtime30;
var init_MoveMenuItem = __esm({
  "client/sidebar/MoveMenuItem.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives16 = require("@deepseek-ai/dsh-client-ui-primitives");
    init_icons();
    init_MoveDialog();
    init_store();
    import_jsx_runtime30 = require("react/jsx-runtime");
  }
});

// client/components/Overlay.tsx
var Overlay_exports = {};
__export(Overlay_exports, {
  Overlay: () => Overlay
});
function Overlay({ t, activity }) {
  const ui = (0, import_react28.useMemo)(() => ({ t, activity }), [t, activity]);
  const { task, outcome } = useStore(activity);
  (0, import_react28.useEffect)(() => void activity.resumeJob({ fromOtherWindows: false }), [activity]);
  const undo = outcome?.undo;
  const dismiss = () => activity.clearOutcome();
  return /* @__PURE__ */ (0, import_jsx_runtime31.jsxs)(UiContext.Provider, { value: ui, children: [
    /* @__PURE__ */ (0, import_jsx_runtime31.jsx)(ConsentDialog, {}),
    task && /* @__PURE__ */ (0, import_jsx_runtime31.jsx)(
      import_dsh_client_ui_primitives17.Toast,
      {
        text: t(task.label),
        icon: /* @__PURE__ */ (0, import_jsx_runtime31.jsx)(import_dsh_client_ui_primitives17.StateDot, { state: "ongoing" }),
        holdMs: PROGRESS_TOAST_DURATION_MS,
        onDone: dismiss
      }
    ),
    !task && outcome && /* @__PURE__ */ (0, import_jsx_runtime31.jsx)(
      import_dsh_client_ui_primitives17.Toast,
      {
        text: /* @__PURE__ */ (0, import_jsx_runtime31.jsx)(ToastText, { text: outcome.text }),
        tone: outcome.failed ? void 0 : "success",
        icon: /* @__PURE__ */ (0, import_jsx_runtime31.jsx)(IconWarningOutlineRegular, { size: 16 }),
        holdMs: TOAST_DURATION_MS,
        actions: undo && [{ prefix: " ", label: t("undo"), onClick: () => activity.applyChange(undo) }],
        onDone: dismiss
      }
    )
  ] });
}
function ToastText({ text }) {
  const element = (0, import_react28.useRef)(null);
  (0, import_react28.useEffect)(() => {
    if (document.activeElement === document.body) element.current?.focus();
  }, []);
  return /* @__PURE__ */ (0, import_jsx_runtime31.jsx)("span", { ref: element, className: "custodian-toast", tabIndex: -1, children: text });
}
var import_dsh_client_ui_primitives17, import_react28, import_jsx_runtime31, TOAST_DURATION_MS, PROGRESS_TOAST_DURATION_MS;
var init_Overlay = __esm({
  "client/components/Overlay.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives17 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react28 = require("react");
    init_icons();
    init_context();
    init_store();
    init_ConsentDialog();
    import_jsx_runtime31 = require("react/jsx-runtime");
    TOAST_DURATION_MS = 1e4;
    PROGRESS_TOAST_DURATION_MS = 36e5;
  }
});

// client/panel/RepairNotice.tsx
var RepairNotice_exports = {};
__export(RepairNotice_exports, {
  RepairNotice: () => RepairNotice
});
function RepairNotice(props) {
  const isAgent = props.useSession((session) => Boolean(session.subagent));
  return isAgent ? null : /* @__PURE__ */ (0, import_jsx_runtime32.jsx)(ConversationNotice, { ...props }, props.sessionId);
}
function ConversationNotice({ t, activity, navigation, sessionId, useSession, useSessions }) {
  const ui = (0, import_react29.useMemo)(() => ({ t, activity }), [t, activity]);
  const hasError = useSession((one) => one.openState === "error" || Boolean(one.promptError || one.lastAgentError));
  const isLoading = useSession((session) => session.openState === "loading");
  const hasFailed = useDelayed(isLoading, LOADING_TIMEOUT_MS) || hasError;
  const hasFindings = useFindings(sessionId).length > 0;
  const isRemoved = useSession((session) => session.removed === true);
  const isListed = useSessions((all) => all.ids.includes(sessionId));
  const wasRemoved = (0, import_react29.useRef)(false);
  wasRemoved.current ||= isRemoved;
  const isRelisted = useDelayed(isListed && wasRemoved.current, RELISTING_DELAY_MS);
  const isLogReplaced = useIsLogReplaced(activity, sessionId);
  (0, import_react29.useEffect)(() => {
    if (isRelisted || isLogReplaced && isListed) void navigation.reloadConversation(sessionId);
  }, [isRelisted, isLogReplaced, isListed, navigation, sessionId]);
  if (!hasFailed && !hasFindings) return null;
  return /* @__PURE__ */ (0, import_jsx_runtime32.jsx)(UiContext.Provider, { value: ui, children: /* @__PURE__ */ (0, import_jsx_runtime32.jsx)(Diagnosis, { sessionId }) });
}
function Diagnosis({ sessionId }) {
  const { t, activity } = useUi();
  const [resource] = (0, import_react29.useState)(() => new Resource(() => checkConversation(sessionId)));
  const report = usePolling(resource, CHECK_INTERVAL_MS2).data;
  const upgrade = () => activity.applyChange({ name: "upgrade", request: { session: sessionId } });
  return /* @__PURE__ */ (0, import_jsx_runtime32.jsxs)("div", { className: "custodian custodian-repair-notice", role: "status", children: [
    /* @__PURE__ */ (0, import_jsx_runtime32.jsx)(ConversationFindings, { conversationId: sessionId }),
    report?.warnings.map(({ key, cause }) => /* @__PURE__ */ (0, import_jsx_runtime32.jsx)(Notice, { state: "warning", text: cause }, key)),
    report && report.old_formats > 0 && report.findings.length === 0 && /* @__PURE__ */ (0, import_jsx_runtime32.jsx)(Notice, { state: "warning", text: `${t("health.oldFormat")}
${t("health.upgradeHint")}`, children: /* @__PURE__ */ (0, import_jsx_runtime32.jsx)(ActionButton, { variant: "outline", onPress: upgrade, children: t("health.upgrade") }) })
  ] });
}
async function checkConversation(sessionId) {
  const report = await callOperation("doctor", { session: sessionId });
  knownFindings.record(report);
  return report;
}
function useIsLogReplaced(activity, sessionId) {
  const { outcome } = useStore(activity);
  const [initialOutcome] = (0, import_react29.useState)(outcome);
  if (!outcome || outcome === initialOutcome) return false;
  const isRepaired = outcome.report?.mended.some(({ conversation }) => conversation === sessionId);
  return Boolean(isRepaired || outcome.upgraded || outcome.hasOutdatedFindings);
}
var import_react29, import_jsx_runtime32, LOADING_TIMEOUT_MS, CHECK_INTERVAL_MS2, RELISTING_DELAY_MS;
var init_RepairNotice = __esm({
  "client/panel/RepairNotice.tsx"() {
    "use strict";
    import_react29 = require("react");
    init_api();
    init_buttons();
    init_Notice();
    init_context();
    init_knownFindings();
    init_repairs3();
    init_resource();
    init_store();
    init_useDelayed();
    import_jsx_runtime32 = require("react/jsx-runtime");
    LOADING_TIMEOUT_MS = 4e3;
    CHECK_INTERVAL_MS2 = 6e5;
    RELISTING_DELAY_MS = 300;
  }
});

// ../src/dsh_custodian/settings.json
var janitor, retention2;
var init_settings3 = __esm({
  "../src/dsh_custodian/settings.json"() {
    janitor = {
      switches: { enabled: true, dryRun: false, reapOnStartup: true },
      numbers: {
        intervalSeconds: { default: 180, min: 30, max: 3600 },
        idleMinutes: { default: 5, min: 1, max: 1440 }
      }
    };
    retention2 = {
      numbers: {
        pruneAfterDays: { default: 0, min: 0, max: 3650 },
        deleteArchivedAfterDays: { default: 0, min: 0, max: 3650 },
        emptyTrashAfterDays: { default: 0, min: 0, max: 3650 }
      }
    };
  }
});

// settings.ts
var listFields, SWITCHES, JANITOR_NUMBERS, RETENTION_NUMBERS;
var init_settings4 = __esm({
  "settings.ts"() {
    "use strict";
    init_settings3();
    listFields = (table) => Object.keys(table);
    SWITCHES = listFields(janitor.switches).map((field) => ({ field, default: janitor.switches[field] }));
    JANITOR_NUMBERS = listFields(janitor.numbers).map((field) => ({ field, ...janitor.numbers[field] }));
    RETENTION_NUMBERS = listFields(retention2.numbers).map((field) => ({ field, ...retention2.numbers[field] }));
  }
});

// client/settings/form.ts
var form_exports = {};
__export(form_exports, {
  createSettingsForm: () => createSettingsForm,
  parseNumber: () => parseNumber
});
function parseNumber(text, { min, max }) {
  const digits = text.normalize("NFKC").trim();
  const value = Number(digits);
  return /^\d+$/.test(digits) && value >= min && value <= max ? value : void 0;
}
function formatValue(value) {
  return value === void 0 ? "" : JSON.stringify(value);
}
function createSwitchSpec({ field }) {
  return { field, format: formatValue, parse: (text) => ({ kind: "set", value: text === "true" }) };
}
function createNumberSpec(setting) {
  return {
    field: setting.field,
    format: formatValue,
    parse(text) {
      if (text.trim() === "") return { kind: "clear" };
      const value = parseNumber(text, setting);
      return value === void 0 ? void 0 : { kind: "set", value };
    }
  };
}
function createSettingsForm(scope) {
  let failure = "refused";
  let lastConflictRevision = 0;
  async function mutate(changes3, editedRevision = 0) {
    const revision = Math.max(editedRevision, lastConflictRevision);
    const watchdog = watchHost();
    const timedOut = new Promise((resolve) => watchdog.signal.addEventListener("abort", () => resolve(false)));
    const accepted = await Promise.race([scope.mutate(changes3, revision).catch(() => false), timedOut]);
    watchdog.stop();
    if (accepted) return true;
    const latestRevision = scope.getSnapshot().revision ?? revision;
    if (watchdog.signal.aborted || !await isHostAlive()) failure = "hostDown";
    else if (latestRevision !== revision) failure = "savedElsewhere";
    else failure = "refused";
    if (failure === "savedElsewhere") lastConflictRevision = latestRevision;
    return false;
  }
  const specs = [...SWITCHES.map(createSwitchSpec), ...[...JANITOR_NUMBERS, ...RETENTION_NUMBERS].map(createNumberSpec)];
  const wrappedScope = { subscribe: scope.subscribe.bind(scope), getSnapshot: () => scope.getSnapshot(), mutate };
  const model = new import_dsh_client_ui_primitives18.SettingsFormModel(wrappedScope, specs);
  function getFieldState({ field, parse }) {
    const state = model.field(field);
    return { ...state, invalid: parse(state.text) === void 0 };
  }
  const form = model.bind(() => ({
    ...model.shell(),
    ...Object.fromEntries(specs.map((spec) => [spec.field, getFieldState(spec)])),
    failure,
    saved: scope.getSnapshot().value ?? {}
  }));
  return { props: { hooks: { form }, ...model.actions() }, dispose: () => model.dispose() };
}
var import_dsh_client_ui_primitives18;
var init_form = __esm({
  "client/settings/form.ts"() {
    "use strict";
    import_dsh_client_ui_primitives18 = require("@deepseek-ai/dsh-client-ui-primitives");
    init_settings4();
    init_api();
  }
});

// client/settings/retention.tsx
function getRuleDays(form, field) {
  const setting = RETENTION_NUMBERS.find((candidate) => candidate.field === field);
  return (setting && parseNumber(form[field].text, setting)) ?? 0;
}
function requiresConsent(form) {
  const days = getRuleDays(form, "emptyTrashAfterDays");
  const savedDays = form.saved.emptyTrashAfterDays;
  const isAlreadyAgreed = typeof savedDays === "number" && savedDays > 0 && days >= savedDays;
  return days > 0 && !isAlreadyAgreed;
}
function createRetentionQuestion(t, days, save) {
  return {
    title: t("ask.retention"),
    description: t("ask.retention.description", { days: formatCount(t, "days", days) }),
    confirm: t("ask.retention.confirm"),
    irreversible: true,
    async loadPlan() {
      const { rules } = await callOperation("retention-preview", { empty_trash_after_days: days });
      return { effects: rules.filter((rule) => rule.days > 0).flatMap((rule) => [rule, ...rule.effects]) };
    },
    onConfirm: save
  };
}
function useRulePreviews(form) {
  const [state, setState] = (0, import_react30.useState)({});
  const pruneDays = getRuleDays(form, "pruneAfterDays");
  const deleteDays = getRuleDays(form, "deleteArchivedAfterDays");
  const emptyDays = getRuleDays(form, "emptyTrashAfterDays");
  (0, import_react30.useEffect)(() => {
    setState({});
    if (pruneDays + deleteDays + emptyDays === 0) return;
    let isCurrent = true;
    const timer = setTimeout(async () => {
      const newState = await callOperation("retention-preview", {
        prune_after_days: pruneDays,
        delete_archived_after_days: deleteDays,
        empty_trash_after_days: emptyDays
      }).catch((error) => ({ error }));
      if (isCurrent) setState(newState);
    }, DEBOUNCE_MS2);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [pruneDays, deleteDays, emptyDays]);
  return state;
}
function RulePreview({ field, days, state }) {
  const { t } = useUi();
  const rule = days > 0 ? state.rules?.find(({ key }) => key === field) : void 0;
  const pendingText = state.error === void 0 ? t("retention.checking") : formatError(t, state.error);
  const items = [
    ...rule?.effects ?? [],
    ...(rule?.after_restart ?? []).map(({ key, text }) => ({ key, text: t("retention.afterRestart", { item: text }) }))
  ];
  const omittedCount = items.length - MAX_LISTED_ITEMS;
  return /* @__PURE__ */ (0, import_jsx_runtime33.jsxs)(import_jsx_runtime33.Fragment, { children: [
    /* @__PURE__ */ (0, import_jsx_runtime33.jsx)("p", { className: "custodian-preview", role: "status", children: days > 0 && (rule?.text ?? pendingText) }),
    items.length > 0 && /* @__PURE__ */ (0, import_jsx_runtime33.jsxs)("details", { className: "custodian-preview-items", children: [
      /* @__PURE__ */ (0, import_jsx_runtime33.jsx)("summary", { children: t("retention.list") }),
      /* @__PURE__ */ (0, import_jsx_runtime33.jsxs)("ul", { children: [
        items.slice(0, MAX_LISTED_ITEMS).map(({ key, text }) => /* @__PURE__ */ (0, import_jsx_runtime33.jsx)("li", { children: text }, key)),
        omittedCount > 0 && /* @__PURE__ */ (0, import_jsx_runtime33.jsx)("li", { children: t("retention.more", { n: formatNumber(t, omittedCount) }) })
      ] })
    ] })
  ] });
}
var import_react30, import_jsx_runtime33, DEBOUNCE_MS2, MAX_LISTED_ITEMS;
var init_retention = __esm({
  "client/settings/retention.tsx"() {
    "use strict";
    import_react30 = require("react");
    init_settings4();
    init_api();
    init_context();
    init_format();
    init_form();
    import_jsx_runtime33 = require("react/jsx-runtime");
    DEBOUNCE_MS2 = 400;
    MAX_LISTED_ITEMS = 200;
  }
});

// client/settings/Settings.tsx
var Settings_exports = {};
__export(Settings_exports, {
  Settings: () => Settings
});
function keepEdits() {
}
function Settings({ t, useForm, edit, resetField, save, discard, overlayActivity }) {
  const form = useForm((all) => all);
  const [activity] = (0, import_react31.useState)(() => new Activity(t));
  const ui = (0, import_react31.useMemo)(() => ({ t, activity }), [t, activity]);
  const installation = usePolling(about).data;
  const previews = useRulePreviews(form);
  const isDirty = (0, import_react31.useRef)(false);
  isDirty.current = form.dirty && !form.saving;
  (0, import_react31.useEffect)(
    () => () => {
      if (isDirty.current) overlayActivity.showOutcome({ text: t("settings.leftUnsaved"), failed: true });
    },
    [overlayActivity, t]
  );
  function handleSave() {
    if (requiresConsent(form))
      activity.openQuestion(createRetentionQuestion(t, getRuleDays(form, "emptyTrashAfterDays"), save));
    else save();
  }
  function renderNumberField({ field, min, max }) {
    const label = t(`settings.${field}`);
    return /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(
      import_dsh_client_ui_primitives19.SettingsValueField,
      {
        id: `custodian-${field}`,
        label,
        hint: t(`settings.${field}.hint`),
        invalidLabel: t("settings.outOfRange", { label, min, max }),
        overriddenLabel: t("settings.overridden"),
        resetLabel: t("settings.reset"),
        numeric: true,
        disabled: !form.writable,
        ...form[field],
        onEdit: (text) => edit(field, text),
        onReset: () => resetField(field)
      },
      field
    );
  }
  const labels = {
    unavailable: t("error.notLoaded"),
    readOnly: t("settings.readOnly"),
    saveFailed: t(`settings.failed.${form.failure}`),
    save: t("settings.save"),
    saving: t("settings.saving")
  };
  return /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)(UiContext.Provider, { value: ui, children: [
    /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)("div", { className: "custodian custodian-settings", children: [
      installation && /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(InvalidSettings, { settings: installation.bad_settings }),
      installation && /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(Announcements, { notices: installation.notices }),
      /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)(import_dsh_client_ui_primitives19.SettingsForm, { labels, state: form, onSave: handleSave, onDiscard: keepEdits, children: [
        /* @__PURE__ */ (0, import_jsx_runtime34.jsx)("h3", { children: t("retention.title") }),
        RETENTION_NUMBERS.map((setting) => /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)("div", { className: "custodian-rule", children: [
          renderNumberField(setting),
          /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(RulePreview, { field: setting.field, days: getRuleDays(form, setting.field), state: previews })
        ] }, setting.field)),
        /* @__PURE__ */ (0, import_jsx_runtime34.jsx)("h3", { children: t("settings.janitor") }),
        SWITCHES.map(({ field }) => /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)("div", { className: "custodian-setting", children: [
          /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)("div", { children: [
            t(`settings.${field}`),
            /* @__PURE__ */ (0, import_jsx_runtime34.jsx)("small", { children: t(`settings.${field}.hint`) })
          ] }),
          /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(
            import_dsh_client_ui_primitives19.Switch,
            {
              label: t(`settings.${field}`),
              checked: form[field].text === "true",
              disabled: !form.writable,
              onChange: (on) => edit(field, String(on))
            }
          )
        ] }, field)),
        JANITOR_NUMBERS.map(renderNumberField),
        form.dirty && /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(Notice, { state: "warning", text: t("settings.unsaved"), children: /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(GuardedButton, { variant: "outline", onPress: discard, children: t("settings.discard") }) })
      ] }),
      installation?.launcher && /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)(import_jsx_runtime34.Fragment, { children: [
        /* @__PURE__ */ (0, import_jsx_runtime34.jsx)("h3", { children: t("commandLine") }),
        /* @__PURE__ */ (0, import_jsx_runtime34.jsxs)("p", { className: "custodian-hint", children: [
          t("commandLine.where"),
          " ",
          /* @__PURE__ */ (0, import_jsx_runtime34.jsx)("code", { children: installation.launcher })
        ] })
      ] })
    ] }),
    /* @__PURE__ */ (0, import_jsx_runtime34.jsx)(ConsentDialog, {})
  ] });
}
var import_dsh_client_ui_primitives19, import_react31, import_jsx_runtime34;
var init_Settings = __esm({
  "client/settings/Settings.tsx"() {
    "use strict";
    import_dsh_client_ui_primitives19 = require("@deepseek-ai/dsh-client-ui-primitives");
    import_react31 = require("react");
    init_settings4();
    init_activity();
    init_buttons();
    init_ConsentDialog();
    init_Notice();
    init_context();
    init_resource();
    init_about();
    init_retention();
    import_jsx_runtime34 = require("react/jsx-runtime");
  }
});

// client/mount.ts
var mount_exports = {};
__export(mount_exports, {
  mount: () => mount
});
function mount(ctx) {
  ctx.effect(() => ctx.locale.register(PLUGIN_ID, { en, zh }));
  ctx.effect(addStyles);
  const t = ctx.locale.bind(PLUGIN_ID);
  setLanguageProvider(() => t("language"));
  setPickerProvider(() => ctx.get("uiWorkspace"));
  const pageLink = { name: "sidebar.panellist", id: PLUGIN_ID, order: 20, label: () => t("product") };
  registerSlotEntry(ctx, pageLink, ({ size }) => (0, import_react32.createElement)(IconShieldOutlineRegular, { size }));
  const features = FEATURES.filter((feature) => findMissingExports(feature).length === 0);
  if (!features.includes("page")) registerSlotEntry(ctx, { name: "main", key: PLUGIN_ID }, UnavailableFeatures);
  if (features.length === 0) return;
  const { Activity: Activity2 } = (init_activity(), __toCommonJS(activity_exports));
  const overlayActivity = new Activity2(t, { jobKey: `${PLUGIN_ID}.sidebar-job` });
  const navigation = new Navigation(ctx, PLUGIN_ID);
  if (features.includes("page")) mountPage(ctx, t, overlayActivity, navigation);
  if (features.includes("panel")) mountPanel(ctx, overlayActivity, navigation);
  if (features.includes("menu")) mountMenuItemAndOverlay(ctx, overlayActivity);
  if (features.includes("menu")) mountRepairNotice(ctx, overlayActivity, navigation);
  if (features.includes("settings")) ctx.inject(["configForms"], (scope) => mountSettings(scope, overlayActivity));
}
function mountPage(ctx, t, overlayActivity, navigation) {
  const { createPageState: createPageState2, Page: Page2 } = (init_Page(), __toCommonJS(Page_exports));
  const props = { ...createPageState2(t, overlayActivity), navigation };
  registerSlotEntry(ctx, { name: "main", key: PLUGIN_ID, inject: () => props }, Page2);
}
function mountPanel(ctx, overlayActivity, navigation) {
  const { HeaderAction: HeaderAction2 } = (init_HeaderAction(), __toCommonJS(HeaderAction_exports));
  const props = { overlayActivity, navigation };
  const slot = "conversation.session.header.actions";
  registerSlotEntry(ctx, { name: slot, id: PLUGIN_ID, order: 20, inject: () => props }, HeaderAction2);
}
function mountMenuItemAndOverlay(ctx, activity) {
  const { DeleteMenuItem: DeleteMenuItem2 } = (init_DeleteMenuItem(), __toCommonJS(DeleteMenuItem_exports));
  const { MoveMenuItem: MoveMenuItem2 } = (init_MoveMenuItem(), __toCommonJS(MoveMenuItem_exports));
  const { Overlay: Overlay2 } = (init_Overlay(), __toCommonJS(Overlay_exports));
  const props = { activity };
  const slot = "sidebar.workspaces.session.menu.item";
  registerSlotEntry(ctx, { name: slot, id: `${PLUGIN_ID}.move`, order: 490, inject: () => props }, MoveMenuItem2);
  registerSlotEntry(ctx, { name: slot, id: `${PLUGIN_ID}.delete`, order: 500, inject: () => props }, DeleteMenuItem2);
  registerSlotEntry(ctx, { name: "shell.overlay", id: PLUGIN_ID, inject: () => props }, Overlay2);
}
function mountRepairNotice(ctx, activity, navigation) {
  const { RepairNotice: RepairNotice2 } = (init_RepairNotice(), __toCommonJS(RepairNotice_exports));
  const props = { activity, navigation };
  const slot = "conversation.input.dock";
  registerSlotEntry(ctx, { name: slot, id: PLUGIN_ID, order: -10, inject: () => props }, RepairNotice2);
}
function mountSettings(ctx, overlayActivity) {
  const { createSettingsForm: createSettingsForm2 } = (init_form(), __toCommonJS(form_exports));
  const { Settings: Settings2 } = (init_Settings(), __toCommonJS(Settings_exports));
  const { props, dispose } = createSettingsForm2(ctx.configForms.get(PLUGIN_ID));
  ctx.effect(() => dispose);
  const entry = { name: "plugins.bundle.config", key: PLUGIN_ID, inject: () => ({ ...props, overlayActivity }) };
  registerSlotEntry(ctx, entry, Settings2);
}
function registerSlotEntry(ctx, entry, component) {
  ctx.slots.inject(entry.name, () => ctx.slots.register({ ...entry, locale: PLUGIN_ID }, component));
}
function addStyles() {
  const style = document.createElement("style");
  style.dataset.plugin = PLUGIN_ID;
  style.textContent = [components_default, panel_default, page_default, move_default].join("\n");
  document.head.append(style);
  return () => style.remove();
}
var import_react32, PLUGIN_ID;
var init_mount = __esm({
  "client/mount.ts"() {
    "use strict";
    import_react32 = require("react");
    init_api();
    init_features();
    init_icons();
    init_UnavailableFeatures();
    init_en();
    init_zh();
    init_directoryPicker();
    init_navigation();
    init_components();
    init_move();
    init_page();
    init_panel();
    PLUGIN_ID = "dsh-custodian";
  }
});

// client/index.ts
var index_exports = {};
__export(index_exports, {
  apply: () => apply
});
module.exports = __toCommonJS(index_exports);
function apply(ctx) {
  ctx.inject(["slots", "locale"], (inner) => (init_mount(), __toCommonJS(mount_exports)).mount(inner));
}
return module.exports; } });
