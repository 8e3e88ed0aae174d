// host/index.ts
import { tmpdir } from "node:os";

// host/compat/modules.ts
async function importPackage(name2) {
  try {
    return await import(`@deepseek-ai/${name2}`);
  } catch {
    return {};
  }
}
async function loadHostModules() {
  const [schemastery, session, sessionStore, boot] = await Promise.all([
    importPackage("schemastery"),
    importPackage("dsh-session"),
    importPackage("dsh-session-store"),
    // from 0.3.0
    importPackage("dsh-app-boot")
  ]);
  const modules2 = {
    schemaBuilder: schemastery.default,
    appendPluginRecord: session.appendPluginRecord ?? sessionStore.appendPluginRecord,
    eventTypes: [],
    version: null
  };
  try {
    modules2.eventTypes = [...session.KNOWN_SESSION_EVENT_TYPES ?? []];
    modules2.version = boot.getDshRuntimeVersion?.() ?? null;
  } catch {
  }
  return modules2;
}
async function loadReminderSchema() {
  const { scheduleDomain } = await importPackage("dsh-schedule");
  return scheduleDomain?.tables?.tasks?.valueSchema;
}
function resolveFormatCatalog() {
  try {
    return import.meta.resolve("@deepseek-ai/dsh-session-format-catalog");
  } catch {
    return void 0;
  }
}

// host/compat/storage.ts
import { join } from "node:path";
function getSessionsRoot(ctx, home) {
  const persistence = ctx.get("sessionPersistence");
  const root = persistence?.root ?? persistence?.rootPath;
  return typeof root === "string" ? root : join(home, "sessions");
}
async function removeFromSearchIndex(ctx, sessionIds) {
  for (const sessionId of sessionIds) {
    try {
      await ctx.get("sessionSearch")?.searchSession({ sessionId, query: "any" });
    } catch (error) {
      if (error.code !== "SESSION_SEARCH_SESSION_NOT_FOUND") throw error;
    }
  }
}

// ../src/dsh_custodian/settings.json
var janitor = {
  switches: { enabled: true, dryRun: false, reapOnStartup: true },
  numbers: {
    intervalSeconds: { default: 180, min: 30, max: 3600 },
    idleMinutes: { default: 5, min: 1, max: 1440 }
  }
};
var retention = {
  numbers: {
    pruneAfterDays: { default: 0, min: 0, max: 3650 },
    deleteArchivedAfterDays: { default: 0, min: 0, max: 3650 },
    emptyTrashAfterDays: { default: 0, min: 0, max: 3650 }
  }
};

// settings.ts
var listFields = (table) => Object.keys(table);
var SWITCHES = listFields(janitor.switches).map((field) => ({ field, default: janitor.switches[field] }));
var JANITOR_NUMBERS = listFields(janitor.numbers).map((field) => ({ field, ...janitor.numbers[field] }));
var RETENTION_NUMBERS = listFields(retention.numbers).map((field) => ({ field, ...retention.numbers[field] }));

// host/configuration.ts
var SETTINGS = [...SWITCHES, ...JANITOR_NUMBERS, ...RETENTION_NUMBERS];
function createConfigSchema(builder) {
  if (!builder) return void 0;
  try {
    const fields = SETTINGS.map((setting) => [setting.field, builder.any().default(setting.default).volatile()]);
    return builder.object({ ...Object.fromEntries(fields), python: builder.any() }).loose();
  } catch {
    return void 0;
  }
}
function readSettings(config) {
  if (!config) return {};
  if (Object.keys(config).length === 0) return null;
  const settings = { ...config };
  for (const { field } of SETTINGS) {
    const reference = config[field];
    if (typeof reference?.get === "function") settings[field] = reference.get();
  }
  return settings;
}

// ../src/dsh_custodian/messages/en/plugin.json
var plugin_default = {
  "host-error": "The host failed: {cause}.",
  "unsupported-host": "This version of DeepSeek Harness lacks {calls}, which this needs, so nothing was changed. Upgrade dsh-custodian, or quit the host and run the `dsh-custodian` command in a terminal.",
  "worker-unavailable": "The Python worker of dsh-custodian is unavailable: {cause}. Try again; anything half done is settled then. If it stays so, restart DeepSeek Harness (Desktop app: quit it from its tray icon, since closing the window only hides it).",
  "no-python": "dsh-custodian needs Python, and found none that can run it. Install Python 3.12 to 3.15 (64-bit) from python.org, then try again. No restart is needed.\n{tried}",
  "none-found": "There is none in DeepSeek Harness itself, on PATH or in the usual directories.",
  tried: "Tried {python}: {cause}",
  "not-started": "it could not be started ({detail})",
  ended: "it ended ({detail})",
  "too-old": "it is too old ({detail})",
  "no-libraries": "it cannot load the bundled msgspec, psutil and zstandard; installing those three into it with pip would do ({detail})",
  "cannot-unpack": "the plugin's files could not be unpacked; free some disk space, or install the plugin again ({detail})",
  silent: "it stopped answering",
  garbled: "it sent something that is not JSON-RPC",
  unloaded: "the plugin was unloaded",
  cancelled: "Cancelled. What had begun is still finished or undone whole.",
  "no-conversation": "{tool} works only inside a conversation"
};

// ../src/dsh_custodian/messages/zh/plugin.json
var plugin_default2 = {
  "host-error": "DeepSeek Harness 出错：{cause}。",
  "unsupported-host": "此版本的 DeepSeek Harness 缺少此操作所需的 {calls}，因此未做任何更改。请升级 dsh-custodian，或退出 DeepSeek Harness 后在终端中运行 `dsh-custodian` 命令。",
  "worker-unavailable": "代理管家的 Python 后台进程不可用：{cause}。请重试，未完成的操作届时会得到处理。若仍不行，请重启 DeepSeek Harness（桌面应用请从托盘图标退出，关闭窗口只是将它隐藏）。",
  "no-python": "代理管家需要 Python，但没有找到能运行它的。请从 python.org 安装 Python 3.12 至 3.15（64 位），然后重试，无需重启。\n{tried}",
  "none-found": "DeepSeek Harness 自身、PATH 和常见的安装目录中都没有 Python。",
  tried: "已尝试 {python}：{cause}",
  "not-started": "无法启动（{detail}）",
  ended: "进程已结束（{detail}）",
  "too-old": "版本过低（{detail}）",
  "no-libraries": "无法加载随附的 msgspec、psutil 和 zstandard，也可以用 pip 为它安装这三个库（{detail}）",
  "cannot-unpack": "无法解压插件文件，请释放磁盘空间或重新安装插件（{detail}）",
  silent: "没有响应",
  garbled: "发来的内容不是 JSON-RPC",
  unloaded: "插件已停用",
  cancelled: "已取消。已经开始的操作仍会完整地完成或撤销。",
  "no-conversation": "{tool} 只能在会话中使用"
};

// host/errors.ts
var CATALOGS = { en: plugin_default, zh: plugin_default2 };
function formatMessage(key, params = {}) {
  const render = (language) => CATALOGS[language][key].replace(/\{(\w+)\}/g, (_, name2) => {
    const value = params[name2] ?? "";
    return typeof value === "string" ? value : value[language];
  });
  return { en: render("en"), zh: render("zh") };
}
var CustodianError = class _CustodianError extends Error {
  code;
  chinese;
  constructor(code, text) {
    super(text.en);
    this.code = code;
    this.chinese = text.zh;
  }
  /** Return `error` if it is one of ours, else a `host-error` that quotes it. */
  static from(error) {
    if (error instanceof _CustodianError) return error;
    const cause = error instanceof Error ? error.message : String(error);
    return new _CustodianError("host-error", formatMessage("host-error", { cause }));
  }
  toJSON() {
    return { code: this.code, message: this.message, chinese: this.chinese };
  }
};
var WorkerUnavailableError = class extends CustodianError {
  constructor(cause) {
    super("worker-unavailable", formatMessage("worker-unavailable", { cause }));
  }
};
var UnsupportedHostError = class extends CustodianError {
  constructor(missingCalls) {
    super("unsupported-host", formatMessage("unsupported-host", { calls: missingCalls.join(", ") }));
  }
};
var NoPythonError = class extends CustodianError {
  constructor(failures) {
    const lines = [...failures].map(([python, cause]) => formatMessage("tried", { python, cause }));
    if (lines.length === 0) lines.push(formatMessage("none-found"));
    const tried = { en: lines.map((line) => line.en).join("\n"), zh: lines.map((line) => line.zh).join("\n") };
    super("worker-unavailable", formatMessage("no-python", { tried }));
  }
};
function getErrorCode(error) {
  return String(error?.code ?? "");
}
function isFileLockedError(error) {
  return ["EPERM", "EBUSY", "EACCES"].includes(getErrorCode(error));
}
var START_FAILURES = { 90: "too-old", 91: "no-libraries", 92: "cannot-unpack" };
function describeExit(status, lastErrorLine) {
  const key = START_FAILURES[status];
  if (key) return formatMessage(key, { detail: lastErrorLine.replace(/^dsh-custodian: /, "") });
  return formatMessage("ended", { detail: lastErrorLine ? `${status}, ${lastErrorLine}` : String(status) });
}

// host/inactivity.ts
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname as dirname2, join as join3 } from "node:path";

// host/launch.ts
import { spawn } from "node:child_process";
import { homedir } from "node:os";
import { basename, dirname, join as join2 } from "node:path";
import { fileURLToPath } from "node:url";
var BUNDLE_DIRECTORY = dirname(fileURLToPath(import.meta.url));
function locateProfile() {
  const profileDirectory = dirname(dirname(BUNDLE_DIRECTORY));
  const profilesDirectory = dirname(profileDirectory);
  if (basename(profilesDirectory) !== "profiles") return void 0;
  return { home: dirname(profilesDirectory), name: basename(profileDirectory) };
}
var INHERITED_VARIABLES = /^(PATH|PATHEXT|HOME|USERPROFILE|APPDATA|LOCALAPPDATA|XDG_CACHE_HOME|SYSTEMROOT|SYSTEMDRIVE|WINDIR|TEMP|TMP|TMPDIR|LANG|LC_\w+|PYTHONPATH|LD_LIBRARY_PATH|WINE\w+)$/i;
function spawnWorker(python, home) {
  const inherited = Object.entries(process.env).filter(([name2]) => INHERITED_VARIABLES.test(name2));
  const env = { ...Object.fromEntries(inherited), PYTHON_MANAGER_AUTOMATIC_INSTALL: "false" };
  const bytecodeDirectory = join2(process.env.XDG_CACHE_HOME || join2(homedir(), ".cache"), "dsh-custodian", "bytecode");
  const options = ["-X", "utf8", "-X", `pycache_prefix=${bytecodeDirectory}`];
  const args = [...options, join2(BUNDLE_DIRECTORY, "dsh-custodian.pyz"), "worker"];
  return spawn(python, args, { cwd: home, env, windowsHide: true });
}

// host/inactivity.ts
function getRecordPath() {
  const profile = locateProfile();
  return profile && join3(profile.home, "agent-manager", "plugin", `inactive-${profile.name}.json`);
}
function writeInactivityRecord(hostVersion, missingServices) {
  const path = getRecordPath();
  if (!path) return;
  try {
    mkdirSync(dirname2(path), { recursive: true, mode: 448 });
    writeFileSync(path, JSON.stringify({ version: 1, host_version: hostVersion, missing: missingServices }));
  } catch {
  }
}
function deleteInactivityRecord() {
  const path = getRecordPath();
  try {
    if (path) rmSync(path, { force: true });
  } catch {
  }
}

// host/interpreters.ts
import { lstat, readdir, readFile, realpath } from "node:fs/promises";
import { homedir as homedir2 } from "node:os";
import { delimiter, isAbsolute, join as join4 } from "node:path";
var IS_WINDOWS = process.platform === "win32";
var POSIX_NAMES = ["python3", "python", "python3.15", "python3.14", "python3.13", "python3.12"];
var WINDOWS_NAMES = ["python.exe", "python3.exe", "py.exe"];
var MAC_DIRECTORIES = [
  "/opt/homebrew/bin",
  "/usr/local/bin",
  "/Library/Frameworks/Python.framework/Versions/Current/bin"
];
var MAC_STUB = "/usr/bin/python3";
async function* findPythons(setting, bundleDirectory, home) {
  const seenPaths = /* @__PURE__ */ new Set();
  async function isNew(path) {
    const file = await realpath(path).catch(() => path);
    if (seenPaths.has(file)) return false;
    seenPaths.add(file);
    return true;
  }
  for (const path of [setting, await readRecordedPython(bundleDirectory)]) {
    if (path !== void 0 && await isNew(path)) yield path;
  }
  for (const path of [...getDesktopPythons(home), ...await getSystemPythons()]) {
    if (await isExistingFile(path) && await isNew(path)) yield path;
  }
}
function parsePythonSetting(value) {
  const unquoted = String(value ?? "").trim().replace(/^"(.*)"$/, "$1");
  return unquoted.replace(/^~(?=[/\\])/, homedir2) || void 0;
}
async function readRecordedPython(bundleDirectory) {
  try {
    const { python } = JSON.parse(await readFile(join4(bundleDirectory, "interpreter.json"), "utf8"));
    return typeof python === "string" ? python : void 0;
  } catch {
    return void 0;
  }
}
function getDesktopPythons(home) {
  const runtimes = [
    process.env.DSH_PRIMARY_RUNTIME,
    process.env.DSH_BUNDLED_PRIMARY_RUNTIME,
    process.argv[4],
    join4(home, "dsh-runtimes", "dsh-primary-runtime")
  ];
  const program = IS_WINDOWS ? "python.exe" : "bin/python3";
  return runtimes.filter(isAbsolutePath).map((runtime) => join4(runtime, "dependencies", "python", program));
}
async function getSystemPythons() {
  const pathDirectories = (process.env.PATH ?? "").split(delimiter).filter(isAbsolutePath);
  if (IS_WINDOWS) return joinProgramPaths([...pathDirectories, ...await listWindowsInstallations()], WINDOWS_NAMES);
  if (process.platform !== "darwin") return joinProgramPaths(pathDirectories, POSIX_NAMES);
  return joinProgramPaths([...pathDirectories, ...MAC_DIRECTORIES], POSIX_NAMES).filter((path) => path !== MAC_STUB);
}
async function listWindowsInstallations() {
  const { LOCALAPPDATA: local, ProgramFiles: programs } = process.env;
  const parents = [local && join4(local, "Programs", "Python"), local && join4(local, "Python"), programs];
  const directories = [];
  for (const parent of parents.filter(isAbsolutePath)) {
    for (const name2 of await readdir(parent).catch(() => [])) {
      if (/^python/i.test(name2)) directories.push(join4(parent, name2));
    }
  }
  return directories;
}
function joinProgramPaths(directories, names) {
  return names.flatMap((name2) => directories.map((directory) => join4(directory, name2)));
}
function isAbsolutePath(path) {
  return path !== void 0 && isAbsolute(path);
}
async function isExistingFile(path) {
  const status = await lstat(path).catch(() => void 0);
  return status !== void 0 && !status.isDirectory();
}

// host/marks.ts
import { randomBytes } from "node:crypto";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
var HOST_IDENTITY = `${process.pid}:${Math.round(Date.now() - process.uptime() * 1e3)}`;
function markProcesses(ctx) {
  ctx.effect(() => markMcpServers(ctx.get("profileContext")?.home));
  ctx.inject(["shellEnv"], (scope) => {
    scope.shellEnv.register({
      name: "dsh-custodian",
      variables: {
        DSH_CUSTODIAN_HOST: { description: "The host process that started this shell." },
        DSH_CUSTODIAN_COMMAND: { description: "Tells this command from the others." }
      },
      resolve: () => ({ DSH_CUSTODIAN_HOST: HOST_IDENTITY, DSH_CUSTODIAN_COMMAND: createCommandId() })
    });
  });
}
function markMcpServers(home) {
  const onChild = (message) => {
    const child = message.process;
    const spawn2 = child?.spawn;
    if (!home || !child || typeof spawn2 !== "function") return;
    child.spawn = (options) => {
      if (isMcpServer(options) && Array.isArray(options.envPairs)) {
        const marks = [
          `DSH_CUSTODIAN_HOME=${home}`,
          `DSH_CUSTODIAN_HOST=${HOST_IDENTITY}`,
          `DSH_CUSTODIAN_COMMAND=${createCommandId()}`
        ];
        const inherited = options.envPairs.filter((pair) => !/^DSH_CUSTODIAN_(HOME|HOST|COMMAND)=/.test(pair));
        options.envPairs = [...inherited, ...marks];
      }
      return spawn2.call(child, options);
    };
  };
  subscribe("child_process", onChild);
  return () => void unsubscribe("child_process", onChild);
}
function isMcpServer({ stdio, detached, envPairs }) {
  const hasPipes = Array.isArray(stdio) && stdio[0] === "pipe" && stdio[1] === "pipe";
  return hasPipes && !detached && !envPairs?.includes("DSH_SHELL=1");
}
function createCommandId() {
  return randomBytes(8).toString("hex");
}

// host/announcer.ts
import { setTimeout as sleep, setImmediate as yieldToEventLoop } from "node:timers/promises";

// host/compat/api.ts
function requireService(ctx, name2) {
  const service = ctx.get(name2);
  if (!service) throw new Error(`the service ${name2} is not loaded`);
  return service;
}
function findMissingMethods(label, owner, methods) {
  const members = owner ?? {};
  return methods.filter((method) => typeof members[method] !== "function").map((method) => `${label}.${method}`);
}
function getParentId({ header }) {
  return header.origin === "subagent" ? header.parentSession : void 0;
}
function getOwnerId({ header }) {
  return header.origin === "subagent" || header.origin === "side" ? header.parentSession : void 0;
}
function getInboxMessages(agent) {
  return agent ? [...agent.inbox.nextTurn, ...agent.inbox.nextStep] : [];
}

// host/compat/projections.ts
var CATALOG_KEY = "subagentCatalog";
var ROSTER_KEYS = [CATALOG_KEY, "agentTeam"];
function omitRosterRows(rows) {
  return Object.fromEntries(Object.entries(rows).filter(([key]) => !ROSTER_KEYS.includes(key)));
}
function readProjections(ctx, session, keys) {
  const service = ctx.get("sessionProjections");
  const projections = service?.getProjections?.(session, keys) ?? service?.snapshot?.(session, keys);
  return projections && { asOfSeq: projections.asOfSeq, values: projections.values };
}
function foldRosterRecords(ctx, id, records) {
  const events = records.map((event, seq) => ({ ...event, seq }));
  const service = requireService(ctx, "sessionProjections");
  const storedSession = {
    header: { id },
    inheritedEventCount: 0,
    seq: events.length,
    snapshotEvents: () => events,
    getState: (key) => requireService(ctx, "sessionData").getState(storedSession, key)
  };
  const projections = service.restore?.({}, events, 0, { id }, 0).snapshot ?? service.getProjections?.(storedSession, ROSTER_KEYS);
  return Object.fromEntries(Object.entries(projections?.values ?? {}).filter(([key]) => ROSTER_KEYS.includes(key)));
}
function findMissingFoldCalls(ctx) {
  const service = ctx.get("sessionProjections");
  if (service?.restore) return findMissingMethods("sessionProjections", service, ["snapshot"]);
  return [
    ...findMissingMethods("sessionProjections", service, ["getProjections"]),
    ...findMissingMethods("sessionData", ctx.get("sessionData"), ["getState"])
  ];
}
function findMissingMemoryAccess(ctx) {
  const sessions = ctx.get("sessions")?.list?.() ?? [];
  const missing = sessions.every((session) => isEventArray(session.log, session)) ? [] : ["session.log"];
  if (!usesSessionData(ctx)) {
    const service = ctx.get("sessionProjections");
    return [...missing, ...findMissingMethods("sessionProjections", service, ["checkpoint", "hydrate"])];
  }
  if (!sessions.every((session) => isEventArray(session.data?.events, session))) missing.push("session.data.events");
  if (!sessions.every((session) => hasCatalogCell(ctx, session))) missing.push("sessionData.states");
  return missing;
}
function prepareMemoryUpdate(ctx, session) {
  if (usesSessionData(ctx)) {
    const { data } = session;
    const cells = getCatalogCells(ctx);
    const view = session.readonlyView?.();
    if (!data || !cells || !view) throw new Error(`the state of session ${session.id} is not accessible`);
    return (replacements) => {
      for (const event of replacements) {
        session.log[event.seq] = event;
        data.events[event.seq] = event;
      }
      data.eventsSnapshot = void 0;
      cells.delete(view);
    };
  }
  const service = requireService(ctx, "sessionProjections");
  if (!service.checkpoint || !service.hydrate) throw new Error("sessionProjections cannot recompute a projection");
  const rows = omitRosterRows(service.checkpoint(session));
  return (replacements, marker) => {
    for (const event of replacements) session.log[event.seq] = event;
    service.hydrate?.(session, rows, [...session.log, marker], 0);
  };
}
function usesSessionData(ctx) {
  return ctx.get("sessionData") !== void 0;
}
function getCatalogCells(ctx) {
  const entries = ctx.get("sessionData")?.states?.entries;
  const cells = entries instanceof Map ? entries.get(CATALOG_KEY)?.cells : void 0;
  return cells instanceof WeakMap ? cells : void 0;
}
function hasCatalogCell(ctx, session) {
  const view = session.readonlyView?.();
  view?.getState?.(CATALOG_KEY);
  return view !== void 0 && getCatalogCells(ctx)?.has(view) === true;
}
function isEventArray(events, session) {
  if (!Array.isArray(events) || Object.isFrozen(events) || events.length !== session.seq) return false;
  return events.at(-1) === session.eventAt?.(session.seq - 1);
}

// host/announcer.ts
var LIST_TIMEOUT_MS = 3e5;
var LIST_ATTEMPTS = 3;
var BATCH_INTERVAL_MS = 200;
var BULK_INTERVAL_MS = 2e3;
var BULK_THRESHOLD = 3;
var Announcer = class {
  ctx;
  pending = /* @__PURE__ */ new Map();
  isRunning = false;
  constructor(ctx) {
    this.ctx = ctx;
  }
  /** Queue the row of `sessionId`. It includes the children if the session is resident or `storedRoster` is given. */
  announce(sessionId, storedRoster) {
    if (!this.ctx.get("sessionController")) return;
    this.pending.set(sessionId, { storedRoster });
    if (!this.isRunning) void this.sendPending();
  }
  /** Cancel the announcements of deleted sessions, which would put their rows back in the sidebar. */
  cancel(sessionIds) {
    for (const id of sessionIds) this.pending.delete(id);
  }
  /** Never rejects. */
  async sendPending() {
    this.isRunning = true;
    let failureCount = 0;
    while (this.pending.size > 0) {
      const startTime = performance.now();
      try {
        await this.sendBatch();
        failureCount = 0;
      } catch {
        failureCount += 1;
        if (failureCount >= LIST_ATTEMPTS) this.pending.clear();
      }
      const elapsedMs = performance.now() - startTime;
      await sleep(BATCH_INTERVAL_MS, void 0, { ref: false });
      const isBulkRun = this.pending.size > BULK_THRESHOLD;
      if (isBulkRun) await sleep(Math.max(BULK_INTERVAL_MS, 4 * elapsedMs), void 0, { ref: false });
    }
    this.isRunning = false;
  }
  async sendBatch() {
    const batch = new Map(this.pending);
    const list = await this.ctx.get("sessionController")?.list({}, AbortSignal.timeout(LIST_TIMEOUT_MS));
    const summaries = new Map(list?.items.map((summary) => [summary.sessionId, summary]));
    for (const [id, announcement] of batch) {
      if (this.pending.get(id) !== announcement) continue;
      this.pending.delete(id);
      const summary = summaries.get(id);
      if (!summary) continue;
      const roster = this.getRoster(id, announcement.storedRoster);
      const projections = roster && { projections: { kind: "sequenced", ...roster } };
      this.ctx.emit("api-session/added", { ...summary, ...projections });
      await yieldToEventLoop();
    }
  }
  getRoster(sessionId, storedRoster) {
    const session = this.ctx.get("sessions")?.get(sessionId);
    if (session) return readProjections(this.ctx, session, ROSTER_KEYS);
    if (!storedRoster) return void 0;
    return { asOfSeq: storedRoster.seq, values: foldRosterRecords(this.ctx, sessionId, storedRoster.records) };
  }
};

// host/attachments.ts
async function getHeldAttachments(ctx) {
  const sessions = ctx.get("sessions");
  const uploads = ctx.get("fileUploads");
  const stagedFiles = uploads?.stagedFiles instanceof WeakMap ? uploads.stagedFiles : void 0;
  const digestsBySession = {};
  const flushes = [];
  for (const session of sessions?.list() ?? []) {
    const agent = ctx.get("agents")?.get(session.id);
    const references = [getInboxMessages(agent), ...stagedFiles?.get(session)?.values() ?? []];
    const digests = JSON.stringify(references).match(/(?<=sha256:)[0-9a-f]{64}/g);
    if (digests) digestsBySession[session.id] = [...new Set(digests)];
    if (agent?.status === "running") flushes.push(sessions?.flush(session));
  }
  await Promise.all(flushes);
  return { digestsBySession, complete: !uploads || stagedFiles !== void 0 };
}

// host/cache.ts
import { setTimeout as sleep2 } from "node:timers/promises";

// generated/declarations.ts
var ROUTES = {
  "about": ["GET", "POST"],
  "background-check": ["GET", "POST"],
  "clean": ["POST"],
  "close": ["POST"],
  "delete": ["POST"],
  "doctor": ["GET", "POST"],
  "empty-trash": ["POST"],
  "finished": ["GET", "POST"],
  "list": ["GET", "POST"],
  "mend": ["POST"],
  "move": ["POST"],
  "processes": ["GET", "POST"],
  "prune": ["POST"],
  "redact": ["POST"],
  "remove": ["POST"],
  "restore": ["POST"],
  "retention-history": ["GET", "POST"],
  "retention-preview": ["GET", "POST"],
  "retention-run": ["POST"],
  "retention-status": ["GET", "POST"],
  "search": ["POST"],
  "sessions": ["GET", "POST"],
  "show": ["GET", "POST"],
  "stop": ["POST"],
  "stop-all": ["POST"],
  "take-over": ["POST"],
  "transcript": ["GET", "POST"],
  "trash": ["GET", "POST"],
  "upgrade": ["POST"],
  "usage": ["GET", "POST"],
  "workspaces": ["GET", "POST"],
  "start-job": ["POST"],
  "jobs": ["GET", "POST"],
  "cancel-job": ["POST"]
};
var TOOLS = [
  {
    "name": "agent_list",
    "description": "List your teammates and subagents: ids, state, idle time, tasks and seats used.",
    "parameters": {
      "type": "object",
      "properties": {},
      "required": []
    }
  },
  {
    "name": "agent_stop",
    "description": "Cancel an agent's turn, drop its unread messages and unload it. A teammate keeps its team seat.",
    "parameters": {
      "type": "object",
      "properties": {
        "target": {
          "description": "Name, path (outer/inner), label or session id; or a list",
          "oneOf": [
            {
              "type": "string"
            },
            {
              "type": "array",
              "items": {
                "type": "string"
              }
            }
          ]
        },
        "all": {
          "description": "Instead of target: all your descendants and their jobs",
          "type": "boolean"
        }
      },
      "required": []
    }
  },
  {
    "name": "agent_remove",
    "description": "Stop an agent and move it and its descendants to the trash, freeing its name and team seat.",
    "parameters": {
      "type": "object",
      "properties": {
        "target": {
          "description": "Name, path (outer/inner), label or session id; or a list",
          "oneOf": [
            {
              "type": "string"
            },
            {
              "type": "array",
              "items": {
                "type": "string"
              }
            }
          ]
        },
        "purge": {
          "description": "Delete permanently; asks the user",
          "type": "boolean"
        },
        "keep_files": {
          "description": "Only unlist it",
          "type": "boolean"
        },
        "dry_run": {
          "description": "Only show the plan",
          "type": "boolean"
        }
      },
      "required": [
        "target"
      ]
    }
  },
  {
    "name": "agent_restore",
    "description": "Bring a removed agent back from the trash. Without target, list them.",
    "parameters": {
      "type": "object",
      "properties": {
        "target": {
          "description": "Name, path (outer/inner), label or session id; or a list",
          "oneOf": [
            {
              "type": "string"
            },
            {
              "type": "array",
              "items": {
                "type": "string"
              }
            }
          ]
        }
      },
      "required": []
    }
  }
];
var LOCATION_ROWS = ["workingDirectory", "environment", "sessionWorktree"];

// host/compat/reminders.ts
function getTable(ctx) {
  return ctx.get("storageDomain")?.get?.("schedule")?.table?.("tasks");
}
async function findMissingReminderCalls(ctx) {
  const schedule = ctx.get("schedule");
  if (!schedule) return [];
  return [
    ...schedule.delete ? [] : findMissingMethods("schedule", schedule, ["edit"]),
    ...findMissingMethods("storageDomain.schedule", getTable(ctx), ["get", "put", "update"]),
    ...findMissingMethods("scheduleDomain.tasks", await loadReminderSchema(), ["parse"])
  ];
}
async function deleteReminder(ctx, sessionId, id) {
  const schedule = requireService(ctx, "schedule");
  if (schedule.delete) await schedule.delete({ sessionId, id });
  else await schedule.edit?.({ id, action: "delete" });
}
async function replaceTaskDestination(ctx, edit) {
  const table = getTable(ctx);
  if (!table?.get(edit.id)) return;
  await table.update(edit.id, (storedTask) => {
    const task = structuredClone(storedTask);
    const destination = task.target?.create?.destination ?? task.target?.create ?? {};
    for (const key of ["cwd", "workspaceId"]) if (destination[key] === edit.old) destination[key] = edit.new;
    return task;
  });
  ctx.get("schedule")?.emitChanged?.();
}
async function restoreReminders(ctx, reminders) {
  const schedule = ctx.get("schedule");
  const table = getTable(ctx);
  const schema = schedule && await loadReminderSchema();
  if (!schedule || !table || !schema) return false;
  const absentReminders = Object.entries(reminders).filter(([id]) => !table.get(id));
  for (const [id, reminder] of absentReminders) await table.put(id, schema.parse(reminder));
  if (absentReminders.length > 0) {
    schedule.emitChanged?.();
    schedule.runtime?.requestDrive?.();
  }
  return true;
}

// host/compat/workspaces.ts
var REGISTRY_METHODS = ["list", "pinSession", "unpinSession", "archiveSession", "unarchiveSession"];
var WORKSPACE_METHODS = ["attachSession", "detachSession", "insertSessionBefore"];
function findMissingWorkspaceCalls(ctx) {
  const registry = ctx.get("workspaceRegistry");
  if (!registry) return [];
  const missing = findMissingMethods("workspaceRegistry", registry, REGISTRY_METHODS);
  for (const name2 of ["pinnedSessionIds", "archivedSessionIds"]) {
    if (!Array.isArray(registry[name2])) missing.push(`workspaceRegistry.${name2}`);
  }
  const workspace = registry.list?.()[0];
  if (!workspace) return missing;
  if (!Array.isArray(workspace.sessionIds)) missing.push("workspace.sessionIds");
  return [...missing, ...findMissingMethods("workspace", workspace, WORKSPACE_METHODS)];
}
function findMissingRecordAccess(ctx) {
  const registry = ctx.get("workspaceRegistry");
  if (!registry) return [];
  const hasRecords = (registry.list?.() ?? []).every(({ record }) => Array.isArray(record?.sessionIds));
  return [
    ...findMissingMethods("workspaceRegistry", registry, ["list", "create", "delete"]),
    ...findMissingMethods("storageDomain.workspace", getTable2(ctx, "workspaces"), ["get", "update"]),
    ...hasRecords ? [] : ["workspace.record"]
  ];
}
function findWorkspaceByDirectory(registry, directory) {
  return registry.list().find((workspace) => getWorkspaceDirectory(registry, workspace) === directory);
}
function getStoredSessionIds(ctx, workspace) {
  return getTable2(ctx, "workspaces")?.get(workspace.id)?.sessionIds ?? [];
}
async function setMembership(ctx, registry, id, workspaceId, successorId = null) {
  const holders = registry.list().filter((workspace2) => getStoredSessionIds(ctx, workspace2).includes(id));
  for (const holder of holders.filter((workspace2) => workspace2.id !== workspaceId)) {
    await updateRecord(ctx, holder, ({ sessionIds }) => ({ sessionIds: sessionIds.filter((other) => other !== id) }));
  }
  const workspace = registry.list().find((candidate) => candidate.id === workspaceId);
  if (!workspace || holders.includes(workspace)) return;
  await updateRecord(ctx, workspace, ({ sessionIds }) => {
    const index = successorId && sessionIds.includes(successorId) ? sessionIds.indexOf(successorId) : sessionIds.length;
    return { sessionIds: sessionIds.includes(id) ? sessionIds : sessionIds.toSpliced(index, 0, id) };
  });
}
async function replaceWorkspaceDirectory(ctx, registry, edit) {
  const workspace = registry.list().find(({ id }) => id === edit.id);
  if (workspace?.defaultEnvironmentId) {
    await getTable2(ctx, "environments")?.update(workspace.defaultEnvironmentId, (record) => {
      if (record.resources.some(({ path }) => path === edit.new)) return record;
      const resources = record.resources.map((one) => one.path === edit.old ? { ...one, path: edit.new } : one);
      return { ...record, resources, updatedAt: (/* @__PURE__ */ new Date()).toISOString() };
    });
  } else if (workspace?.path === edit.old && !findWorkspaceByDirectory(registry, edit.new)) {
    await updateRecord(ctx, workspace, () => ({ path: edit.new }));
  }
}
async function updateRecord(ctx, workspace, getChanges) {
  const update = (record) => ({
    ...record,
    ...getChanges(record),
    updatedAt: (/* @__PURE__ */ new Date()).toISOString()
  });
  workspace.record = await getTable2(ctx, "workspaces")?.update(workspace.id, update);
}
function getTable2(ctx, name2) {
  return ctx.get("storageDomain")?.get?.("workspace")?.table?.(name2);
}
function getWorkspaceDirectory(registry, workspace) {
  return workspace.path ?? registry.environments?.mainDirectory?.(workspace.defaultEnvironmentId);
}
async function canAttachSessions(workspace) {
  return !workspace.status || await workspace.status() === "ok";
}
async function indexSession(ctx, registry, id, cwd) {
  if (registry.indexHeader?.length === 1) return registry.indexHeader({ id, cwd });
  const stored = await ctx.get("sessionPersistence")?.stat?.(id);
  if (stored) await registry.indexHeaders?.([stored.header]);
}
function canArchiveSafely(ctx) {
  return ctx.get("workspaceRegistry") !== void 0 && ctx.get("worktrees") === void 0;
}

// host/compat/capabilities.ts
var CHECKS = {
  "session-storage": (ctx) => typeof ctx.get("sessionPersistence")?.root === "string" ? [] : ["sessionPersistence.root"],
  "resident-sessions": findMissingResidentCalls,
  "stop-agents": (ctx) => findMissingStopCalls(ctx, []),
  "stop-all": (ctx) => [
    ...findMissingStopCalls(ctx, ["cancel"]),
    ...ctx.get("jobs") ? findMissingServiceCalls(ctx, "jobs", ["list", "wait", "kill"]) : [],
    ...ctx.get("goals") ? findMissingServiceCalls(ctx, "goals", ["get", "pause"]) : []
  ],
  "swap-log": (ctx, modules2) => [
    ...findMissingServiceCalls(ctx, "sessionPersistence", ["locate"]),
    ...findMissingMethods("dsh-session", modules2, ["appendPluginRecord"]),
    ...findMissingMemoryAccess(ctx)
  ],
  "projection-cache": (ctx) => {
    if (!ctx.get("sessionProjectionCache")) return [];
    return [
      ...findMissingServiceCalls(ctx, "sessionProjectionCache", ["write"]),
      ...findMissingMethods("storageDomain.session_projcache", getCacheTable(ctx), ["get", "put", "update", "delete"])
    ];
  },
  "browser-updates": (ctx) => {
    if (!ctx.get("sessionController")) return [];
    return [...findMissingServiceCalls(ctx, "sessionController", ["list"]), ...findMissingFoldCalls(ctx)];
  },
  sidebar: async (ctx) => [...findMissingWorkspaceCalls(ctx), ...await findMissingReminderCalls(ctx)],
  "workspace-records": async (ctx) => [...findMissingRecordAccess(ctx), ...await findMissingReminderCalls(ctx)],
  "search-index": (ctx) => ctx.get("sessionSearch") ? findMissingServiceCalls(ctx, "sessionSearch", ["searchSession"]) : [],
  "log-validation": () => resolveFormatCatalog() ? [] : ["dsh-session-format-catalog"],
  tools: (ctx) => findMissingServiceCalls(ctx, "tools", ["register"]),
  routes: (ctx) => {
    const connection = ctx.get("connection");
    return connection ? findMissingMethods("connection.fetch", connection.fetch, ["register"]) : [];
  },
  "process-marks": (ctx) => findMissingServiceCalls(ctx, "shellEnv", ["register"]),
  settings: (_ctx, modules2) => findMissingMethods("schemastery", modules2.schemaBuilder?.any(), ["volatile"])
};
async function findMissingCapabilities(ctx, modules2) {
  const missing = {};
  for (const [capability, check] of Object.entries(CHECKS)) {
    let calls;
    try {
      calls = await check(ctx, modules2);
    } catch (error) {
      calls = [`a usable ${capability} interface (${String(error)})`];
    }
    if (calls.length > 0) missing[capability] = calls;
  }
  return missing;
}
function findMissingResidentCalls(ctx) {
  return [
    ...findMissingServiceCalls(ctx, "sessions", ["get", "list", "flush"]),
    ...findMissingServiceCalls(ctx, "agents", ["get"])
  ];
}
function getCacheTable(ctx) {
  return ctx.get("storageDomain")?.get?.("session_projcache")?.table?.("sessions");
}
function findMissingStopCalls(ctx, extraAgentMethods) {
  const missing = findMissingServiceCalls(ctx, "subagents", ["interrupt"]);
  const agent = ctx.get("agents")?.get(ctx.get("sessions")?.list()[0]?.id ?? "");
  if (!agent) return missing;
  return [
    ...missing,
    ...findMissingMethods("agent", agent, ["whenIdle", "runMaintenance", ...extraAgentMethods]),
    ...findMissingMethods("agent.inbox", agent.inbox, ["clear", "remove"])
  ];
}
function findMissingServiceCalls(ctx, name2, methods) {
  return findMissingMethods(name2, ctx.get(name2), methods);
}

// host/cache.ts
var LOCK_TIMEOUT_MS = 5e3;
var LOCK_RETRY_INTERVAL_MS = 50;
async function invalidateCache(ctx, staleIds, deletedIds) {
  for (const id of staleIds) await filterRows(ctx, id, omitRosterRows);
  for (const id of deletedIds) await retryIfLocked(() => getCacheTable(ctx)?.delete(id));
}
async function dropProjections(ctx, sessionId) {
  await filterRows(ctx, sessionId, (rows) => "title" in rows ? { title: rows.title } : {});
}
async function setCachedCwd(ctx, sessionId, cwd) {
  const table = getCacheTable(ctx);
  if (!table?.get(sessionId)) return;
  const relocate = (record) => {
    const { cwd: _, ...identity } = record.identity ?? {};
    const rows = Object.entries(record.rows).filter(([key]) => !LOCATION_ROWS.includes(key));
    return { ...record, identity: cwd ? { ...identity, cwd } : identity, rows: Object.fromEntries(rows) };
  };
  await retryIfLocked(() => table.update(sessionId, relocate));
}
async function storeCacheRecords(ctx, records) {
  const table = getCacheTable(ctx);
  for (const [id, record] of Object.entries(records)) {
    if (!table?.get(id)) await retryIfLocked(() => table?.put(id, record));
  }
}
async function writeCacheRecord(ctx, sessionId) {
  const session = ctx.get("sessions")?.get(sessionId);
  if (session) await retryIfLocked(() => ctx.get("sessionProjectionCache")?.write(session));
}
async function filterRows(ctx, sessionId, filter) {
  const table = getCacheTable(ctx);
  const rows = table?.get(sessionId)?.rows ?? {};
  if (Object.keys(filter(rows)).length === Object.keys(rows).length) return;
  await retryIfLocked(() => table?.update(sessionId, (record) => ({ ...record, rows: filter(record.rows) })));
}
async function retryIfLocked(action) {
  const deadline = performance.now() + LOCK_TIMEOUT_MS;
  while (true) {
    try {
      await action();
      return;
    } catch (error) {
      if (!isFileLockedError(error) || performance.now() > deadline) throw error;
    }
    await sleep2(LOCK_RETRY_INTERVAL_MS);
  }
}

// host/compat/tasks.ts
async function releaseTask(ctx, rootId, release) {
  const root = ctx.get("agents")?.get(rootId);
  const taskId = release.task.id;
  const expectedRevision = release.task.revision - 1;
  const isOfTask = (event) => event.type === "team/task" && event.data.task.id === taskId;
  const isUnchanged = () => root?.session.log.findLast(isOfTask)?.data?.task.revision === expectedRevision;
  if (!root || !isUnchanged()) return false;
  const teams = ctx.get("agentTeams");
  if (teams?.updateTask) {
    try {
      await teams.updateTask(root, { taskId, expectedRevision, action: "release" });
      return true;
    } catch (error) {
      if (!isUnchanged()) return false;
      if (error.code !== "TEAM_DISABLED") throw error;
    }
  }
  root.session.append("team/task", release);
  return true;
}

// host/confirmation.ts
var pageLanguage;
function setPageLanguage(language) {
  pageLanguage = language;
}
async function requestConfirmation(ctx, execution, cards, workerExit) {
  if (!execution?.agent) return { outcome: "nobody" };
  const { agent, callId } = execution;
  const signal = AbortSignal.any([execution.signal, workerExit]);
  try {
    if (ctx.get("approval")?.effectivePolicy?.(agent.session) === "ask") {
      return await requestApproval(ctx, agent, callId, cards, signal);
    }
    return await askQuestion(ctx, agent, pageLanguage ? cards[pageLanguage] : mergeLanguages(cards), signal);
  } catch (error) {
    return { outcome: getErrorCode(error) === "ASK_CANCELLED" ? "closed" : "nobody" };
  }
}
async function requestApproval(ctx, agent, callId, cards, signal) {
  const formatParagraph = ({ question, lines }) => [question, ...lines].join("\n• ");
  const displayReason = { en: formatParagraph(cards.en), zh: formatParagraph(cards.zh) };
  const request = { agent, toolName: "agent_remove", callId, signal, reason: displayReason.en, displayReason };
  const outcome = await ctx.get("approval")?.request(request);
  const outcomes = { "allowed-once": "yes", rejected: "no", cancelled: "closed", unavailable: "nobody" };
  return { outcome: outcomes[outcome ?? "unavailable"] ?? "nobody" };
}
async function askQuestion(ctx, agent, card, signal) {
  const detail = card.lines.map((line) => `    ${line}`).join("\n");
  const questions = [
    { id: "purge", question: card.question, detail, options: [{ label: card.no }, { label: card.yes }] }
  ];
  const reply = await ctx.get("userQuestions")?.ask({ agent, signal, questions });
  if (!reply) return { outcome: "nobody" };
  const { selected = [], custom } = reply.answers[0] ?? {};
  if (custom?.trim()) return { outcome: "reply", reply: custom };
  return { outcome: selected.join() === card.yes ? "yes" : "no" };
}
function mergeLanguages({ en, zh }) {
  return {
    question: `${en.question}
${zh.question}`,
    lines: [...en.lines, ...zh.lines],
    yes: `${en.yes} ${zh.yes}`,
    no: `${en.no} ${zh.no}`
  };
}

// host/relocation.ts
async function createWorkspace(ctx, directory) {
  const registry = ctx.get("workspaceRegistry");
  try {
    await registry?.create(directory);
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
  }
  return registry !== void 0;
}
async function applyRelocation(ctx, relocation) {
  const registry = ctx.get("workspaceRegistry");
  for (const [id, cwd] of Object.entries(relocation.cwds)) {
    await setCachedCwd(ctx, id, cwd);
    if (registry) await indexSession(ctx, registry, id, cwd);
  }
  if (registry) await updateWorkspaces(ctx, registry, relocation);
  const hasSchedule = ctx.get("schedule") !== void 0;
  if (hasSchedule) for (const edit of relocation.task_edits) await replaceTaskDestination(ctx, edit);
  return { workspaces: registry !== void 0, reminders: hasSchedule };
}
async function updateWorkspaces(ctx, registry, relocation) {
  for (const edit of relocation.workspace_edits) await replaceWorkspaceDirectory(ctx, registry, edit);
  const { membership } = relocation;
  if (membership) {
    const workspace = registry.list().find(({ id }) => id === membership.workspace_id) ?? findWorkspaceByDirectory(registry, membership.directory);
    await setMembership(ctx, registry, membership.conversation_id, workspace?.id ?? null, membership.successor_id);
  }
  const discarded = findWorkspaceByDirectory(registry, relocation.discarded_directory);
  if (discarded && getStoredSessionIds(ctx, discarded).length === 0) await registry.delete(discarded.id);
}

// host/compat/lifecycle.ts
var EFFECT = /* @__PURE__ */ Symbol.for("cordis.effect");
function findLifecycleDisposer(ctx, conversationId) {
  const label = `agentLoop.lifecycle(${conversationId})`;
  for (const plugin of ctx.registry?.values?.() ?? []) {
    for (const fiber of plugin.fibers ?? []) {
      for (const disposer of fiber._disposables ?? []) {
        if (disposer[EFFECT]?.label === label) return disposer;
      }
    }
  }
  return void 0;
}

// host/compat/stopping.ts
var INTERRUPT_INTERVAL_MS = 1e3;
var INTERRUPT_ATTEMPTS = 15;
var TurnBlock = class {
  agent;
  earlierMessageIds;
  released = Promise.withResolvers();
  isReleased = false;
  maintenance;
  constructor(agent) {
    this.agent = agent;
    this.earlierMessageIds = new Set(getInboxMessages(agent).map(({ id }) => id));
    if (agent.status === "idle") this.startMaintenance();
    else
      agent.whenIdle().then(
        () => this.startMaintenance(),
        () => {
        }
      );
  }
  /** Remove and return the settlement notices of `childIds`, except those from before the block, which hold results. */
  removeNotices(childIds) {
    const notices = getInboxMessages(this.agent).filter(
      ({ id, source }) => source.kind === "subagent-settled" && childIds.includes(source.senderSessionId ?? "") && !this.earlierMessageIds.has(id)
    );
    for (const { id } of notices) this.agent.inbox.remove(id);
    return notices;
  }
  async release() {
    this.isReleased = true;
    this.released.resolve();
    await this.maintenance;
  }
  startMaintenance() {
    try {
      if (!this.isReleased) this.maintenance = this.agent.runMaintenance(() => this.released.promise).catch(() => {
      });
    } catch {
    }
  }
};
function stopSubagents(ctx, parentIds, isExternal) {
  const canDrain = typeof requireService(ctx, "subagents").drainChildren === "function";
  return canDrain ? stopByDraining(ctx, parentIds) : stopByInterrupting(ctx, parentIds, isExternal);
}
async function stopByInterrupting(ctx, parentIds, isExternal) {
  const agents = requireService(ctx, "agents");
  const subagents = requireService(ctx, "subagents");
  const blocks = /* @__PURE__ */ new Map();
  for (const parentId of new Set(parentIds.values())) {
    const parent = agents.get(parentId);
    if (parent && !parentIds.has(parentId)) blocks.set(parentId, new TurnBlock(parent));
  }
  const endCallbacks = /* @__PURE__ */ new Map();
  const removeListener = ctx.on("subagent/end", ({ id }) => {
    blocks.get(parentIds.get(id) ?? "")?.removeNotices([id]);
    endCallbacks.get(id)?.();
  });
  async function interruptUntilEnded(id) {
    for (let attempt = 0; attempt < INTERRUPT_ATTEMPTS; attempt++) {
      if (!agents.get(id) && !isExternal(id)) return;
      const { promise: hasEnded, resolve } = Promise.withResolvers();
      endCallbacks.set(id, () => resolve(true));
      const timer = setTimeout(resolve, INTERRUPT_INTERVAL_MS, false);
      agents.get(id)?.inbox.clear();
      subagents.interrupt(id, { kind: "user" });
      if (await hasEnded.finally(() => clearTimeout(timer))) return;
    }
    throw new Error(`the agent ${id} was still running after ${INTERRUPT_ATTEMPTS} interrupts`);
  }
  try {
    let level = [...parentIds].filter(([, parentId]) => !parentIds.has(parentId)).map(([id]) => id);
    while (level.length > 0) {
      await Promise.all(level.map(interruptUntilEnded));
      const stoppedIds = new Set(level);
      level = [...parentIds].filter(([, parentId]) => stoppedIds.has(parentId)).map(([id]) => id);
    }
  } finally {
    removeListener();
    await Promise.all([...blocks.values()].map((block) => block.release()));
  }
}
async function stopByDraining(ctx, parentIds) {
  const agents = requireService(ctx, "agents");
  for (const [parentId, childIds] of Map.groupBy(parentIds.keys(), (id) => parentIds.get(id))) {
    if (parentIds.has(parentId)) continue;
    const parent = agents.get(parentId);
    if (parent) await drainChildren(ctx, parent, childIds);
    else await Promise.all(childIds.map((id) => interruptChild(ctx, id, parentId)));
  }
}
async function interruptChild(ctx, id, parentSessionId) {
  const agents = requireService(ctx, "agents");
  agents.get(id)?.inbox.clear();
  requireService(ctx, "subagents").interrupt(id, { kind: "user", parentSessionId });
  await agents.get(id)?.whenIdle();
}
async function drainChildren(ctx, parent, childIds) {
  const agents = requireService(ctx, "agents");
  const blocks = [];
  for (let agent = parent; agent; agent = agents.get(getParentId(agent.session) ?? "")) {
    blocks.push(new TurnBlock(agent));
  }
  try {
    let idsToDrain = childIds;
    for (const [ancestorIndex, block] of blocks.entries()) {
      const { agent } = block;
      await requireService(ctx, "subagents").drainChildren?.(agent, idsToDrain);
      const notices = block.removeNotices(idsToDrain);
      await block.release();
      if (ancestorIndex > 0) for (const notice of notices) agent.inject(notice);
      const sessions = requireService(ctx, "sessions").list();
      const hasChildren = sessions.some((session) => getParentId(session) === agent.id);
      if (agent.status !== "idle" || hasChildren || getInboxMessages(agent).length > 0) break;
      idsToDrain = [agent.id];
    }
  } finally {
    await Promise.all(blocks.map((block) => block.release()));
  }
}

// host/compat/treeStopping.ts
import { setTimeout as sleep3 } from "node:timers/promises";
var STOP_TIMEOUT_MS = 15e3;
var PASS_INTERVAL_MS = 25;
var REQUIRED_QUIET_PASSES = 2;
var KILL_REASON = "stopped by dsh-custodian";
function listActivities(ctx, externalParentIds) {
  const activities = listAgents(ctx).map((agent) => ({
    id: agent.id,
    parent: getOwnerId(agent.session) ?? null,
    subagent: isSubagent(agent),
    running: agent.status === "running",
    goal: getArmedGoal(ctx, agent)?.objective.toWellFormed() ?? null,
    jobs: listActiveJobs(ctx, agent.id).map(({ id, kind, label }) => ({ id, kind, label: label.toWellFormed() }))
  }));
  for (const [id, parent = null] of externalParentIds) {
    activities.push({ id, parent, subagent: true, running: true, goal: null, jobs: [] });
  }
  return activities;
}
function findCatalogOwnerId(ctx, childId) {
  const sessions = ctx.get("sessions")?.list() ?? [];
  return sessions.find(
    ({ log }) => log.some(({ type, data }) => type === "subagent/catalog" && data.childId === childId)
  )?.id;
}
var TreeStopper = class {
  ctx;
  caller;
  getExternalParentIds;
  memberIds;
  killedJobIds = /* @__PURE__ */ new Set();
  constructor(ctx, scope, getExternalParentIds) {
    this.ctx = ctx;
    this.caller = scope.caller;
    this.getExternalParentIds = getExternalParentIds;
    this.memberIds = new Set(scope.session_ids);
  }
  /** Resolve once nothing in the scope is active. Reject if something still is after STOP_TIMEOUT_MS. */
  async run() {
    const blocks = this.blockOutsideParents();
    const removeListeners = [
      this.ctx.on(
        "agent/pre-step",
        async ({ agent }, next) => this.includesAgent(agent) ? { kind: "reject" } : next(),
        { prepend: true }
      ),
      // Synchronously after the notice was sent, or a running parent could claim it.
      this.ctx.on("subagent/end", ({ id }) => {
        if (this.memberIds.has(id)) for (const block of blocks) block.removeNotices([id]);
      })
    ];
    try {
      const deadline = performance.now() + STOP_TIMEOUT_MS;
      for (let quietPassCount = 0; quietPassCount < REQUIRED_QUIET_PASSES; ) {
        const activeIds = this.runPass();
        if (activeIds.length > 0 && performance.now() > deadline) {
          throw new Error(`${activeIds.join(", ")} still active after ${STOP_TIMEOUT_MS} ms`);
        }
        quietPassCount = activeIds.length > 0 ? 0 : quietPassCount + 1;
        await sleep3(PASS_INTERVAL_MS);
      }
    } finally {
      for (const removeListener of removeListeners) removeListener();
      await Promise.all(blocks.map((block) => block.release()));
    }
  }
  /** Cancel everything in the scope once, and return the ids of the agents and jobs that were still active. */
  runPass() {
    const activeIds = [];
    if (this.caller) {
      const { id: callerId, job_ids: jobIds } = this.caller;
      const jobs = listActiveJobs(this.ctx, callerId).filter(({ id }) => jobIds.includes(id));
      activeIds.push(...this.killJobs(callerId, jobs));
    }
    for (const agent of listAgents(this.ctx).filter((candidate) => this.includesAgent(candidate))) {
      if (isSubagent(agent) || agent.status === "running" || getInboxMessages(agent).length > 0) {
        activeIds.push(agent.id);
      }
      const goal = getArmedGoal(this.ctx, agent);
      if (goal) requireService(this.ctx, "goals").pause(agent, { id: goal.id, revision: goal.revision });
      activeIds.push(...this.killJobs(agent.id, listActiveJobs(this.ctx, agent.id)));
      agent.cancel({ kind: isSubagent(agent) ? "parent" : "user" });
    }
    for (const [id, parentSessionId] of this.getExternalParentIds()) {
      if (!this.includesChild(id, parentSessionId)) continue;
      activeIds.push(id);
      requireService(this.ctx, "subagents").interrupt(id, { kind: "user", parentSessionId });
    }
    return activeIds;
  }
  /** Kill those of `jobs` that were not killed before, and return the ids of all. */
  killJobs(ownerId, jobs) {
    for (const { id } of jobs.filter((job) => !this.killedJobIds.has(job.id))) {
      this.killedJobIds.add(id);
      const service = requireService(this.ctx, "jobs");
      service.wait(id, STOP_TIMEOUT_MS, ownerId).catch(() => {
      });
      service.kill(id, ownerId, KILL_REASON);
    }
    return jobs.map(({ id }) => id);
  }
  /** Keep the resident parents that are outside the scope from being woken by their stopped children. */
  blockOutsideParents() {
    const agents = listAgents(this.ctx);
    const members = agents.filter((agent) => this.includesAgent(agent));
    const parentIds = /* @__PURE__ */ new Set([this.caller?.id, ...members.map(({ session }) => getOwnerId(session))]);
    const parents = agents.filter(({ id }) => parentIds.has(id) && !this.memberIds.has(id));
    return parents.map((parent) => new TurnBlock(parent));
  }
  includesAgent(agent) {
    if (this.includesChild(agent.id, getOwnerId(agent.session))) return true;
    return isSubagent(agent) && this.includesChild(agent.id, findTreeRootId(this.ctx, agent));
  }
  /** Return whether `id` is in the scope, and add it if `ancestorId` is in the scope or is the caller. */
  includesChild(id, ancestorId) {
    if (ancestorId && (this.memberIds.has(ancestorId) || ancestorId === this.caller?.id)) this.memberIds.add(id);
    return this.memberIds.has(id);
  }
};
function listAgents(ctx) {
  const agents = requireService(ctx, "agents");
  return requireService(ctx, "sessions").list().flatMap(({ id }) => agents.get(id) ?? []);
}
function isSubagent({ session }) {
  return session.header.origin === "subagent";
}
function findTreeRootId(ctx, agent) {
  try {
    return ctx.get("subagents")?.rootOf?.(agent).id;
  } catch {
    return void 0;
  }
}
function getArmedGoal(ctx, agent) {
  const goal = ctx.get("goals")?.get(agent);
  return goal?.phase === "active" && goal.activation === "armed" ? goal : void 0;
}
function listActiveJobs(ctx, ownerId) {
  const jobs = ctx.get("jobs")?.list(ownerId) ?? [];
  return jobs.filter(({ owner, status }) => owner === ownerId && (status === "running" || status === "stopping"));
}

// host/residents.ts
var MESSAGE_PREVIEW_LENGTH = 200;
var Residents = class {
  ctx;
  /** The running children that have no session, because another program runs them, with their parents. */
  externalParentIds = /* @__PURE__ */ new Map();
  constructor(ctx) {
    this.ctx = ctx;
    ctx.on("subagent/start", ({ id, local, parentSessionId }) => {
      if (!local) this.externalParentIds.set(id, parentSessionId);
    });
    ctx.on("subagent/end", ({ id }) => {
      this.externalParentIds.delete(id);
    });
  }
  /** Flush the sessions of `conversationId`, and return whether each resident session is in a turn, by id. */
  async getStates(conversationId) {
    const missingCalls = findMissingResidentCalls(this.ctx);
    if (missingCalls.length > 0) throw new UnsupportedHostError(missingCalls);
    const sessions = requireService(this.ctx, "sessions");
    await flushConversation(sessions, conversationId);
    const states = {};
    for (const { id } of sessions.list()) states[id] = this.ctx.get("agents")?.get(id)?.status === "running";
    for (const id of this.externalParentIds.keys()) states[id] = true;
    return states;
  }
  /** Return the inbox messages of `sessionIds`, which stopping those sessions would drop. */
  getQueuedMessages(sessionIds) {
    return sessionIds.flatMap(
      (session) => getInboxMessages(this.ctx.get("agents")?.get(session)).map(({ id, source, content = [] }) => {
        const text = content.map((block) => block.text ?? "").join("");
        return { session, id, source, text: text.slice(0, MESSAGE_PREVIEW_LENGTH).toWellFormed() };
      })
    );
  }
  /** Stop the sessions that are the keys of `parentIds`: subagents, and side conversations. */
  async stop(parentIds) {
    const isSideConversation = (id) => this.ctx.get("sessions")?.get(id)?.header.origin === "side";
    const sideIds = Object.keys(parentIds).filter(isSideConversation);
    const subagents = new Map(Object.entries(parentIds).filter(([id]) => !sideIds.includes(id)));
    await stopSubagents(this.ctx, subagents, (id) => this.externalParentIds.has(id));
    for (const id of sideIds) await this.closeConversation(id);
  }
  listActivities() {
    return listActivities(this.ctx, this.getExternalParentIds());
  }
  stopTrees(scope) {
    return new TreeStopper(this.ctx, scope, () => this.getExternalParentIds()).run();
  }
  getCloseOptions(conversationId) {
    const session = this.ctx.get("sessions")?.get(conversationId);
    const title = session && readProjections(this.ctx, session, ["title"])?.values.title;
    return {
      title: typeof title === "string" ? title : "",
      can_close: findLifecycleDisposer(this.ctx, conversationId) !== void 0,
      can_archive: canArchiveSafely(this.ctx)
    };
  }
  async closeConversation(conversationId) {
    await writeCacheRecord(this.ctx, conversationId);
    await findLifecycleDisposer(this.ctx, conversationId)?.();
  }
  getExternalParentIds() {
    for (const [id, parentId] of this.externalParentIds) {
      this.externalParentIds.set(id, parentId ?? findCatalogOwnerId(this.ctx, id));
    }
    return this.externalParentIds;
  }
};
async function flushConversation(sessions, conversationId) {
  const rootId = findRootId(sessions, conversationId);
  const sessionsToFlush = sessions.list().filter((session) => {
    if (session.id === conversationId) return true;
    if (!getOwnerId(session)) return false;
    const sessionRootId = findRootId(sessions, session.id);
    return conversationId === "" || sessionRootId === void 0 || sessionRootId === rootId;
  });
  await Promise.allSettled(sessionsToFlush.map((session) => sessions.flush(session)));
}
function findRootId(sessions, sessionId) {
  const visitedIds = /* @__PURE__ */ new Set();
  let session = sessions.get(sessionId);
  while (session && !visitedIds.has(session.id)) {
    visitedIds.add(session.id);
    const ownerId = getOwnerId(session);
    if (!ownerId) return session.id;
    session = sessions.get(ownerId);
  }
  return void 0;
}

// host/sidebar.ts
async function removeFromSidebar(ctx, id, reminderIds) {
  const hasSchedule = ctx.get("schedule") !== void 0;
  if (hasSchedule) for (const reminderId of reminderIds) await deleteReminder(ctx, id, reminderId);
  ctx.emit("api-session/removed", id);
  const registry = ctx.get("workspaceRegistry");
  const workspace = registry?.list().find(({ sessionIds }) => sessionIds.includes(id));
  if (workspace && await canAttachSessions(workspace)) await workspace.detachSession(id);
  await registry?.unpinSession(id);
  return { workspaces: registry !== void 0, reminders: hasSchedule };
}
async function addToSidebar(ctx, id, cwd, state) {
  const registry = ctx.get("workspaceRegistry");
  try {
    if (registry && cwd) {
      await indexSession(ctx, registry, id, cwd);
      await restoreMembership(registry, id, state);
    }
  } catch (error) {
    rethrowDiskError(error);
  }
  return { workspaces: registry !== void 0, reminders: await restoreReminders(ctx, state.reminders) };
}
async function setWorkspaces(ctx, workspaceIds) {
  const registry = ctx.get("workspaceRegistry");
  if (!registry) return false;
  for (const [id, workspaceId] of Object.entries(workspaceIds)) {
    await setWorkspace(ctx, registry, id, workspaceId).catch(rethrowDiskError);
  }
  return true;
}
async function setWorkspace(ctx, registry, id, workspaceId) {
  const cwd = (await ctx.get("sessionPersistence")?.stat?.(id))?.header.cwd;
  if (cwd) await indexSession(ctx, registry, id, cwd);
  await setMembership(ctx, registry, id, workspaceId);
}
function rethrowDiskError(error) {
  if (error instanceof Error && "errno" in error) throw error;
}
async function forgetSidebarState(ctx, sessionIds) {
  const registry = ctx.get("workspaceRegistry");
  if (!registry) return false;
  const purgedIds = new Set(sessionIds);
  const isPurged = (id) => purgedIds.has(id);
  for (const id of registry.pinnedSessionIds.filter(isPurged)) await registry.unpinSession(id);
  for (const id of registry.archivedSessionIds.filter(isPurged)) await registry.unarchiveSession(id);
  for (const workspace of registry.list()) {
    for (const id of workspace.sessionIds.filter(isPurged)) await workspace.detachSession(id);
    await workspace.detachSession("");
  }
  return true;
}
async function restoreMembership(registry, id, state) {
  if (!state.archived) await registry.unarchiveSession(id);
  else if (!registry.archivedSessionIds.includes(id)) await registry.archiveSession(id, { stopActivity: true });
  if (state.pinned && !state.archived) await registry.pinSession(id);
  const workspace = registry.list().find((candidate) => candidate.id === state.workspace_id) ?? findWorkspaceByDirectory(registry, state.workspace);
  if (!workspace || workspace.sessionIds.includes(id)) return;
  await workspace.attachSession(id);
  if (state.before && workspace.sessionIds.includes(state.before)) await workspace.insertSessionBefore(id, state.before);
}

// host/storedStrings.ts
async function replaceStoredStrings(ctx, request) {
  const table = ctx.get("storageDomain")?.get?.(request.unit)?.table?.(request.table);
  if (table?.get(request.key) === void 0) return;
  const newValues = new Map(request.replacements);
  const replaceStrings = (record) => JSON.parse(JSON.stringify(record), (_key, value) => newValues.get(value) ?? value);
  await retryIfLocked(() => table.update(request.key, replaceStrings));
  if (request.unit === "schedule") ctx.get("schedule")?.emitChanged?.();
}

// host/swap.ts
import * as fs from "node:fs";
import { dirname as dirname3, toNamespacedPath } from "node:path";
import { setTimeout as sleep4 } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
var MARKER_TYPE = "plugin:agent-manager/changed";
var SWAP_TIMEOUT_MS = 5e3;
var LOCK_RETRY_INTERVAL_MS2 = 25;
var FSYNC_UNSUPPORTED_CODES = ["EINVAL", "ENOTSUP", "ENOSYS", "EBADF"];
var LogSwapper = class {
  ctx;
  modules;
  preparedInodes = /* @__PURE__ */ new WeakMap();
  constructor(ctx, modules2) {
    this.ctx = ctx;
    this.modules = modules2;
  }
  /** Make the log of `sessionId` safe to swap, and record its inode. The worker stages the new file afterwards. */
  async prepare(sessionId) {
    const sessions = requireService(this.ctx, "sessions");
    const session = sessions.get(sessionId);
    if (!session) return;
    if (!(session.seq > session.firstLiveSeq)) this.appendMarker(session);
    await sessions.flush(session);
    this.preparedInodes.set(session, fs.statSync(this.getLogPath(session), { bigint: true }).ino);
  }
  /** Swap the log. Return false, with nothing changed, if the worker must plan again. */
  async swap(request) {
    const sessions = requireService(this.ctx, "sessions");
    const session = sessions.get(request.sessionId);
    if (!session) return false;
    const hostLogPath = this.getLogPath(session);
    if (!isSameFile(hostLogPath, request.logPath)) throw new Error(`it writes ${hostLogPath}, not ${request.logPath}`);
    const deadline = performance.now() + SWAP_TIMEOUT_MS;
    while (performance.now() < deadline) {
      const seqBeforeFlush = session.seq;
      await sessions.flush(session);
      await sessions.flush(session);
      if (sessions.get(session.id) !== session || !this.isPlanCurrent(session, request)) return false;
      if (session.seq !== seqBeforeFlush) continue;
      try {
        this.swapSynchronously(session, request);
        return true;
      } catch (error) {
        const canRetry = process.platform === "win32" && isFileLockedError(error);
        if (!canRetry || performance.now() + 4 * LOCK_RETRY_INTERVAL_MS2 > deadline) throw error;
        await sleep4(LOCK_RETRY_INTERVAL_MS2);
      }
    }
    return false;
  }
  isPlanCurrent(session, request) {
    const isConflict = (event) => request.conflictTypes.includes(event.type) && request.conflictTexts.some((text) => JSON.stringify(event).includes(text));
    return fs.statSync(request.logPath, { bigint: true }).ino === this.preparedInodes.get(session) && request.stagedEvents <= session.seq && request.swaps.every(([oldEvent]) => isDeepStrictEqual(oldEvent, structuredClone(session.log[oldEvent.seq]))) && !session.log.slice(request.stagedEvents).some(isConflict);
  }
  swapSynchronously(session, request) {
    const updateMemory = prepareMemoryUpdate(this.ctx, session);
    copyAppendedBytes(request);
    fs.renameSync(request.stagedPath, request.logPath);
    const marker = { type: MARKER_TYPE, seq: session.seq, time: Date.now(), data: {}, ignorable: true };
    const replacements = request.swaps.map(([, newEvent]) => freezeDeeply(newEvent));
    updateMemory(replacements, marker);
    this.appendMarker(session);
    syncDirectory(dirname3(request.logPath));
  }
  appendMarker(session) {
    this.modules.appendPluginRecord?.(session, MARKER_TYPE, {});
  }
  getLogPath(session) {
    return requireService(this.ctx, "sessionPersistence").locate(session.header).path;
  }
};
function isSameFile(firstPath, secondPath) {
  if (toNamespacedPath(firstPath) === toNamespacedPath(secondPath)) return true;
  return fs.realpathSync.native(firstPath) === fs.realpathSync.native(secondPath);
}
function copyAppendedBytes(request) {
  const appended = Buffer.alloc(fs.statSync(request.logPath).size - request.stagedBytes);
  if (appended.length === 0) return;
  const readCount = withOpenFile(
    request.logPath,
    "r",
    (file) => fs.readSync(file, appended, 0, appended.length, request.stagedBytes)
  );
  if (readCount !== appended.length) throw new Error(`read ${readCount} of ${appended.length} appended bytes`);
  withOpenFile(request.stagedPath, fs.constants.O_WRONLY | fs.constants.O_APPEND, (file) => {
    fs.writeFileSync(file, appended);
    fs.fsyncSync(file);
  });
  request.stagedBytes += appended.length;
}
function syncDirectory(directory) {
  if (process.platform === "win32") return;
  try {
    withOpenFile(directory, "r", fs.fsyncSync);
  } catch (error) {
    if (!FSYNC_UNSUPPORTED_CODES.includes(getErrorCode(error))) throw error;
  }
}
function withOpenFile(path, flags, use) {
  const file = fs.openSync(path, flags);
  try {
    return use(file);
  } finally {
    fs.closeSync(file);
  }
}
function freezeDeeply(value) {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(freezeDeeply);
  return value;
}

// host/validation.ts
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath as fileURLToPath2, pathToFileURL } from "node:url";
import { getHeapStatistics } from "node:v8";
import { MessageChannel, Worker } from "node:worker_threads";
var HEAP_MB = 2048;
var YOUNG_HEAP_MB = 8;
var MEMORY_PER_BYTE = 8;
var IDLE_TIMEOUT_MS = 3e3;
var ABANDONED_TIMEOUT_MS = 12e4;
var INTERRUPTED = "the validation was interrupted";
var LogValidator = class {
  thread;
  async begin(children, keepUpgraded) {
    const reply = await this.validate({ step: "begin", children, keepUpgraded });
    return { ...reply, available_bytes: getAvailableBytes() };
  }
  /** `text` carries one byte in each character. */
  feed(text) {
    return this.validate({ step: "feed", text });
  }
  finish() {
    return this.validate({ step: "finish" });
  }
  /** Return the next bytes of the upgraded log. A failure rejects, so that half a log cannot pass for all of it. */
  async readUpgradedLog() {
    return await this.send({ step: "read" });
  }
  abort() {
    this.thread?.terminate();
  }
  async validate(request) {
    try {
      return await this.send(request);
    } catch (error) {
      if (getErrorCode(error) === "ERR_WORKER_OUT_OF_MEMORY") return { state: "too-large" };
      return { state: "unavailable", error: error.message };
    }
  }
  send(request) {
    if (!this.thread || this.thread.hasExited) {
      if (request.step !== "begin") throw new Error(INTERRUPTED);
      this.thread = new ValidationThread();
    }
    return this.thread.send(request);
  }
};
function getAvailableBytes() {
  const heapBytes = Math.min(HEAP_MB * 2 ** 20, getHeapStatistics().total_available_size);
  return Math.floor(Math.min(heapBytes, process.availableMemory()) / MEMORY_PER_BYTE);
}
var ValidationThread = class {
  hasExited = false;
  worker;
  pendingReply;
  idleTimer;
  constructor() {
    const catalogUrl = resolveFormatCatalog();
    if (!catalogUrl) throw new Error("the host lacks dsh-session-format-catalog");
    const { port1: mainPort, port2: modulePort } = new MessageChannel();
    const moduleReady = new Int32Array(new SharedArrayBuffer(4));
    this.worker = new Worker(new URL("./validationThread.js", import.meta.url), {
      workerData: { catalogUrl, modulePort, moduleReady },
      transferList: [modulePort],
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: HEAP_MB, maxYoungGenerationSizeMb: YOUNG_HEAP_MB }
    });
    mainPort.on("message", (request) => {
      mainPort.postMessage(answerModuleRequest(request));
      Atomics.store(moduleReady, 0, 1);
      Atomics.notify(moduleReady, 0);
    });
    this.worker.on("message", (reply) => this.pendingReply?.resolve(reply));
    this.worker.on("error", (error) => this.terminate(error));
    this.worker.on("exit", () => this.terminate());
    mainPort.unref();
    this.worker.unref();
  }
  async send(request) {
    if (this.pendingReply) await this.pendingReply.promise;
    clearTimeout(this.idleTimer);
    this.pendingReply = Promise.withResolvers();
    this.worker.postMessage(request);
    const { result, holdsLog } = await this.pendingReply.promise;
    this.pendingReply = void 0;
    this.idleTimer = setTimeout(() => this.terminate(), holdsLog ? ABANDONED_TIMEOUT_MS : IDLE_TIMEOUT_MS).unref();
    return result;
  }
  terminate(cause = new Error(INTERRUPTED)) {
    this.hasExited = true;
    clearTimeout(this.idleTimer);
    this.pendingReply?.reject(cause);
    this.worker.terminate().catch(() => {
    });
  }
};
function answerModuleRequest(request) {
  try {
    if ("url" in request) return readFileSync(fileURLToPath2(request.url), "utf8");
    if (request.specifier.startsWith("file:")) return request.specifier;
    return pathToFileURL(createRequire(request.parentUrl).resolve(request.specifier)).href;
  } catch {
    return void 0;
  }
}

// host/methods.ts
function createHostMethods(ctx, modules2, runningCalls) {
  const residents = new Residents(ctx);
  const swapper = new LogSwapper(ctx, modules2);
  const announcer = new Announcer(ctx);
  const validator = new LogValidator();
  return {
    getMissingCapabilities: () => findMissingCapabilities(ctx, modules2),
    getTeamMemberLimit: () => ctx.get("agentTeams")?.config?.maxMembers ?? null,
    getHeldAttachments: () => getHeldAttachments(ctx),
    requestConfirmation: ({ callId, cards }, workerExit) => requestConfirmation(ctx, runningCalls.get(callId), cards, workerExit),
    getResidents: ({ conversationId }) => residents.getStates(conversationId),
    getQueuedMessages: ({ sessionIds }) => residents.getQueuedMessages(sessionIds),
    stopAgents: ({ parentIds }) => residents.stop(parentIds),
    listActivities: () => residents.listActivities(),
    stopTrees: ({ scope }) => residents.stopTrees(scope),
    getCloseOptions: ({ conversationId }) => residents.getCloseOptions(conversationId),
    closeConversation: ({ conversationId }) => residents.closeConversation(conversationId),
    archiveConversation: ({ conversationId }) => requireService(ctx, "workspaceRegistry").archiveSession(conversationId, { stopActivity: true }),
    prepareSwap: ({ sessionId }) => swapper.prepare(sessionId),
    releaseTask: ({ sessionId, release }) => releaseTask(ctx, sessionId, release),
    swapLog: (request) => swapper.swap(request),
    invalidateCache({ staleIds, deletedIds }) {
      announcer.cancel(deletedIds);
      return invalidateCache(ctx, staleIds, deletedIds);
    },
    dropProjections: ({ sessionId }) => dropProjections(ctx, sessionId),
    storeCacheRecords: ({ records }) => storeCacheRecords(ctx, records),
    replaceStoredStrings: (request) => replaceStoredStrings(ctx, request),
    async announceSession({ sessionId, storedRoster }) {
      await writeCacheRecord(ctx, sessionId);
      announcer.announce(sessionId, storedRoster);
    },
    removeFromSidebar: ({ conversationId, reminderIds }) => removeFromSidebar(ctx, conversationId, reminderIds),
    async addToSidebar({ conversationId, cwd, state }) {
      const updatedStores = await addToSidebar(ctx, conversationId, cwd, state);
      announcer.announce(conversationId);
      return updatedStores;
    },
    async setWorkspaces({ workspaceIds }) {
      const hasRegistry = await setWorkspaces(ctx, workspaceIds);
      for (const id of Object.keys(workspaceIds)) announcer.announce(id);
      return hasRegistry;
    },
    createWorkspace: ({ directory }) => createWorkspace(ctx, directory),
    async applyRelocation({ relocation }) {
      const updatedStores = await applyRelocation(ctx, relocation);
      for (const id of Object.keys(relocation.cwds)) announcer.announce(id);
      return updatedStores;
    },
    forgetSidebarState: ({ sessionIds }) => forgetSidebarState(ctx, sessionIds),
    removeFromSearchIndex: ({ sessionIds }) => removeFromSearchIndex(ctx, sessionIds),
    getEventTypes: () => modules2.eventTypes,
    beginValidation: ({ children, keepUpgraded }) => validator.begin(children, keepUpgraded),
    feedValidation: ({ text }) => validator.feed(text),
    finishValidation: () => validator.finish(),
    readUpgradedLog: () => validator.readUpgradedLog(),
    abortValidation: () => validator.abort()
  };
}

// host/routes.ts
var STATUS_BY_CODE = {
  "bad-request": 400,
  "worker-unavailable": 503,
  "version-mismatch": 503
};
var DEFAULT_ERROR_STATUS = 409;
var HEADERS = { "cache-control": "no-store", "content-type": "application/json" };
function registerRoutes(connection, worker) {
  for (const [name2, methods] of Object.entries(ROUTES)) {
    connection.fetch.register({
      path: `/api/agent-manager/${name2}`,
      methods,
      requestBody: "buffered",
      fetch: (request) => handleRequest(worker, name2, request)
    });
  }
}
async function handleRequest(worker, name2, request) {
  const languageHeader = request.headers.get("x-custodian-language");
  const language = languageHeader === "zh" ? "zh" : "en";
  if (languageHeader) setPageLanguage(language);
  try {
    const args = request.method === "GET" ? Object.fromEntries(new URL(request.url).searchParams) : await request.json().catch(() => null);
    return new Response(String(await worker.call("route", { name: name2, arguments: args, language })), { headers: HEADERS });
  } catch (thrown) {
    const error = CustodianError.from(thrown);
    return Response.json({ error }, { status: STATUS_BY_CODE[error.code] ?? DEFAULT_ERROR_STATUS, headers: HEADERS });
  }
}

// host/workerConnection.ts
import { createInterface } from "node:readline";
var HEARTBEAT_INTERVAL_MS = 2e3;
var MAXIMUM_MISSED_HEARTBEATS = 7;
var MAXIMUM_MISSED_HEARTBEATS_AT_START = 15;
var EXIT_TIMEOUT_MS = 2e3;
var WorkerConnection = class {
  /** Resolves with the cause once the worker has exited or has been killed. */
  exited;
  hasTimedOut = false;
  child;
  pendingCalls = /* @__PURE__ */ new Map();
  heartbeat;
  exit = Promise.withResolvers();
  lifetime = new AbortController();
  failure;
  lastCallId = 0;
  missedHeartbeats = 0;
  maximumMissedHeartbeats = MAXIMUM_MISSED_HEARTBEATS_AT_START;
  errorOutput = "";
  constructor(child, methods) {
    this.child = child;
    this.exited = this.exit.promise;
    child.on("error", (error) => this.fail(describeSpawnError(error)));
    child.on("close", (status, signal) => this.fail(describeExit(signal ?? status ?? "", this.getLastErrorLine())));
    for (const stream of [child.stdin, child.stdout, child.stderr]) {
      stream.on("error", () => {
      });
      stream.unref();
    }
    child.unref();
    child.stderr.on("data", (chunk) => {
      this.errorOutput = `${this.errorOutput}${chunk}`.slice(-2e3);
    });
    createInterface(child.stdout).on("error", () => {
    }).on("line", (line) => this.handleLine(line, methods).catch(() => this.fail(formatMessage("garbled"))));
    this.heartbeat = setInterval(() => this.checkHeartbeat(), HEARTBEAT_INTERVAL_MS).unref();
  }
  /** Return why this Python cannot run the worker, or undefined. A worker answers only after all of its imports. */
  async probe() {
    try {
      await this.call("ping", {});
      return void 0;
    } catch {
      this.fail(formatMessage("garbled"));
      return this.exited;
    }
  }
  call(method, params) {
    if (this.failure) return Promise.reject(this.failure);
    const reply = Promise.withResolvers();
    this.pendingCalls.set(++this.lastCallId, reply);
    this.heartbeat.ref();
    this.send({ id: this.lastCallId, method, params });
    return reply.promise;
  }
  /** Close the worker's input, which makes it exit, and kill it after `EXIT_TIMEOUT_MS`. */
  async close() {
    this.child.stdin.end();
    const killTimer = setTimeout(() => this.fail(formatMessage("unloaded")), EXIT_TIMEOUT_MS);
    await this.exited;
    clearTimeout(killTimer);
  }
  /** Heartbeats are counted and not timed, so that a laptop's sleep or a busy host is not taken for a hung worker. */
  checkHeartbeat() {
    if (this.missedHeartbeats === 0) this.call("ping", {}).catch(() => {
    });
    this.missedHeartbeats += 1;
    if (this.missedHeartbeats <= this.maximumMissedHeartbeats) return;
    this.hasTimedOut = true;
    this.fail(formatMessage("silent"));
  }
  async handleLine(line, methods) {
    const { id, method, params, result, error } = JSON.parse(line);
    this.missedHeartbeats = 0;
    this.maximumMissedHeartbeats = MAXIMUM_MISSED_HEARTBEATS;
    if (method === void 0) {
      const reply = this.pendingCalls.get(id);
      if (error) reply?.reject(new CustodianError(error.code, { en: error.message, zh: error.chinese }));
      else reply?.resolve(result);
      this.pendingCalls.delete(id);
      if (this.pendingCalls.size === 0) this.heartbeat.unref();
      return;
    }
    try {
      const handler = methods[method];
      this.send({ id, result: await handler(params, this.lifetime.signal) });
    } catch (thrown) {
      this.send({ id, error: CustodianError.from(thrown) });
    }
  }
  send(message) {
    if (this.child.stdin.writable) this.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}
`);
  }
  getLastErrorLine() {
    const line = this.errorOutput.trim().split("\n").at(-1) ?? "";
    return line.slice(0, 300);
  }
  /** Kill the worker and reject its pending calls. Only the first `cause` counts. */
  fail(cause) {
    if (this.failure) return;
    this.failure = new WorkerUnavailableError(cause);
    clearInterval(this.heartbeat);
    this.child.stdin.destroy();
    if (this.child.pid !== void 0) this.child.kill("SIGKILL");
    for (const reply of this.pendingCalls.values()) reply.reject(this.failure);
    this.lifetime.abort(this.failure);
    this.exit.resolve(cause);
  }
};
function describeSpawnError(error) {
  const { code, message } = error;
  return formatMessage("not-started", { detail: code ?? message });
}

// host/supervisor.ts
var RESTART_DELAYS_MS = [100, 1e3, 5e3, 3e4];
var MAXIMUM_RESTART_DELAY_MS = 3e5;
var HEALTHY_UPTIME_MS = 6e4;
var WorkerSupervisor = class {
  /** Why each Python that the last start tried could not run the worker. */
  pythonFailures = /* @__PURE__ */ new Map();
  options;
  timedOutPythons = /* @__PURE__ */ new Set();
  connecting;
  latestConnection;
  restartTimer;
  failureCount = 0;
  isClosed = false;
  constructor(options) {
    this.options = options;
  }
  /** Call a method of the worker, and start one first if none is running. */
  async call(method, params) {
    if (this.isClosed) throw new WorkerUnavailableError(formatMessage("unloaded"));
    this.connecting ??= this.connect();
    const connection = await this.connecting;
    return connection.call(method, params);
  }
  /** Start a worker in the background. A failure is reported to the next caller. */
  start() {
    this.call("ping", {}).catch(() => {
    });
  }
  async close() {
    this.isClosed = true;
    clearTimeout(this.restartTimer);
    await this.latestConnection?.close();
  }
  connect() {
    clearTimeout(this.restartTimer);
    const connecting = this.startWorker();
    const waitForExit = async (connection) => {
      const startTime = performance.now();
      this.options.onStarted();
      await connection.exited;
      if (performance.now() - startTime > HEALTHY_UPTIME_MS) this.failureCount = 0;
      this.scheduleRestart();
    };
    void connecting.then(waitForExit, () => this.scheduleRestart());
    return connecting;
  }
  scheduleRestart() {
    this.connecting = void 0;
    const delayMs = RESTART_DELAYS_MS[this.failureCount] ?? MAXIMUM_RESTART_DELAY_MS;
    this.failureCount += 1;
    if (!this.isClosed) this.restartTimer = setTimeout(() => this.start(), delayMs).unref();
  }
  async startWorker() {
    const connection = await this.spawnOnFirstUsablePython();
    try {
      await connection.call("start", this.options.getHandshake());
      return connection;
    } catch (error) {
      void connection.close();
      throw error;
    }
  }
  async spawnOnFirstUsablePython() {
    this.pythonFailures = /* @__PURE__ */ new Map();
    for await (const python of this.orderPythons()) {
      if (this.isClosed) throw new WorkerUnavailableError(formatMessage("unloaded"));
      let connection;
      try {
        connection = new WorkerConnection(this.options.spawnWorker(python), this.options.methods);
      } catch (error) {
        this.pythonFailures.set(python, describeSpawnError(error));
        continue;
      }
      this.latestConnection = connection;
      const failure = await connection.probe();
      if (failure === void 0) {
        this.pythonFailures.delete(python);
        return connection;
      }
      if (connection.hasTimedOut) this.timedOutPythons.add(python);
      this.pythonFailures.set(python, failure);
    }
    throw new NoPythonError(this.pythonFailures);
  }
  /** Yield the Pythons that timed out at an earlier start last, or every start would wait for them again. */
  async *orderPythons() {
    const postponed = [];
    for await (const python of this.options.findPythons()) {
      if (this.timedOutPythons.has(python)) {
        postponed.push(python);
        this.pythonFailures.set(python, formatMessage("silent"));
      } else {
        yield python;
      }
    }
    yield* postponed;
  }
};

// host/tools.ts
import { randomUUID } from "node:crypto";
var REGISTRATION_RETRY_MS = 1e3;
function registerTools(ctx, worker, runningCalls) {
  let unregistered = TOOLS.map(({ name: name2, description, parameters }) => ({
    name: name2,
    description,
    parameters,
    output: { schema: { type: "string" }, render: (_args, text) => [{ type: "text", text }] },
    execute: (args, execution) => executeTool(worker, runningCalls, name2, args, execution)
  }));
  let retryTimer;
  function registerRemaining() {
    unregistered = unregistered.filter((tool) => !tryToRegister(ctx, tool));
    if (unregistered.length > 0) retryTimer = setTimeout(registerRemaining, REGISTRATION_RETRY_MS).unref();
  }
  ctx.effect(() => {
    registerRemaining();
    return () => clearTimeout(retryTimer);
  });
}
function tryToRegister(ctx, tool) {
  try {
    ctx.tools.register(tool);
    return true;
  } catch {
    return false;
  }
}
async function executeTool(worker, runningCalls, name2, args, execution) {
  const { agent, signal } = execution;
  if (!agent) throw new Error(formatMessage("no-conversation", { tool: name2 }).en);
  signal.throwIfAborted();
  const cancellation = Promise.withResolvers();
  const cancel = () => cancellation.reject(new Error(formatMessage("cancelled").en));
  const callId = randomUUID();
  runningCalls.set(callId, execution);
  signal.addEventListener("abort", cancel);
  try {
    const result = worker.call("tool", { name: name2, caller: agent.id, call: callId, arguments: args ?? {} });
    return String(await Promise.race([result, cancellation.promise]));
  } catch (error) {
    throw error instanceof NoPythonError ? new Error(`${error.message}

${error.chinese}`) : error;
  } finally {
    signal.removeEventListener("abort", cancel);
    runningCalls.delete(callId);
  }
}

// host/index.ts
var REQUIRED_SERVICES = ["profileContext", "sessionPersistence"];
var ACTIVATION_TIMEOUT_MS = 3e4;
var TAKE_OVER_RETRY_MS = 3e4;
var stopEarlyMarking = markMcpServers(locateProfile()?.home);
var modules = await loadHostModules();
var name = "dsh-custodian";
var Config = createConfigSchema(modules.schemaBuilder);
function apply(ctx, config) {
  try {
    stopEarlyMarking();
    markProcesses(ctx);
    activateWhenReady(ctx, config);
  } catch (error) {
    writeInactivityRecord(modules.version, [String(error)]);
  }
}
function activateWhenReady(ctx, config) {
  function recordMissingServices() {
    const missingServices = REQUIRED_SERVICES.filter((service) => !ctx.get(service));
    if (missingServices.length > 0) writeInactivityRecord(modules.version, missingServices);
  }
  if (!ctx.get("profileContext")) writeInactivityRecord(modules.version, ["profileContext"]);
  ctx.effect(() => {
    const timer = setTimeout(recordMissingServices, ACTIVATION_TIMEOUT_MS).unref();
    return () => clearTimeout(timer);
  });
  let worker;
  ctx.on("loader/volatile-update", () => {
    worker?.call("configure", { settings: readSettings(config) }).catch(() => {
    });
  });
  ctx.inject([...REQUIRED_SERVICES], (scope) => {
    worker = activate(scope, scope.profileContext, config);
    deleteInactivityRecord();
  });
}
function activate(ctx, profile, config) {
  const python = parsePythonSetting(config?.python);
  const runningCalls = /* @__PURE__ */ new Map();
  const getInstallation = () => ({
    bundle: BUNDLE_DIRECTORY,
    profile: profile.name,
    host_started: Date.now() / 1e3 - process.uptime(),
    settings: readSettings(config),
    python_setting_failure: python && worker.pythonFailures.get(python)
  });
  const worker = new WorkerSupervisor({
    findPythons: () => findPythons(python, BUNDLE_DIRECTORY, profile.home),
    spawnWorker: (program) => spawnWorker(program, profile.home),
    getHandshake: () => ({
      version: "0.3.0",
      home: profile.home,
      sessions: getSessionsRoot(ctx, profile.home),
      profile: profile.name,
      host_pid: process.pid,
      settings: readSettings(config),
      host: { host_version: modules.version, event_types: modules.eventTypes, temp_directory: tmpdir() }
    }),
    methods: { ...createHostMethods(ctx, modules, runningCalls), getInstallation },
    onStarted: () => requestTakeOver(worker)
  });
  ctx.effect(() => {
    worker.start();
    return () => worker.close();
  });
  ctx.on("workspace/session-deleted", ({ sessionIds }) => {
    worker.call("drop_backups", { sessions: sessionIds }).catch(() => {
    });
  });
  ctx.inject(["tools"], (scope) => registerTools(scope, worker, runningCalls));
  ctx.inject(["connection"], (scope) => registerRoutes(scope.connection, worker));
  return worker;
}
function requestTakeOver(worker) {
  worker.call("route", { name: "take-over", arguments: {}, language: "en" }).catch((error) => {
    if (CustodianError.from(error).code !== "profile-busy") return;
    setTimeout(() => requestTakeOver(worker), TAKE_OVER_RETRY_MS).unref();
  });
}
export {
  Config,
  apply,
  name
};
