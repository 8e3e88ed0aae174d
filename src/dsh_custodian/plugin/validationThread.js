// host/validationThread.ts
import { existsSync } from "node:fs";
import * as modules from "node:module";
import { StringDecoder } from "node:string_decoder";
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
var CHUNK_BYTES = 256 * 1024;
var {
  catalogUrl,
  modulePort,
  moduleReady
} = workerData;
function requestModule(request) {
  Atomics.store(moduleReady, 0, 0);
  modulePort.postMessage(request);
  Atomics.wait(moduleReady, 0, 0);
  const answer = receiveMessageOnPort(modulePort)?.message;
  if (answer === void 0) throw new Error(`the host lacks ${"url" in request ? request.url : request.specifier}`);
  return answer;
}
function loadModulesThroughMainThread() {
  modules.registerHooks({
    resolve(specifier, context, nextResolve) {
      if (modules.isBuiltin(specifier)) return nextResolve(specifier, context);
      return { url: requestModule({ specifier, parentUrl: context.parentURL ?? catalogUrl }), shortCircuit: true };
    },
    load(url, context, nextLoad) {
      if (modules.isBuiltin(url)) return nextLoad(url, context);
      return { source: requestModule({ url }), format: getModuleFormat(url), shortCircuit: true };
    }
  });
}
function getModuleFormat(url) {
  if (url.endsWith(".json")) return "json";
  return url.endsWith(".cjs") ? "commonjs" : "module";
}
var LogReader = class {
  keepUpgraded;
  rowCount = 0;
  catalog;
  logDecoder;
  textDecoder = new StringDecoder();
  partialLine = "";
  constructor(catalog, keepUpgraded) {
    this.catalog = catalog;
    this.keepUpgraded = keepUpgraded;
  }
  feed(chunk) {
    const [continuation = "", ...lineStarts] = this.textDecoder.write(chunk).split("\n");
    this.partialLine += continuation;
    for (const lineStart of lineStarts) {
      this.decodeRow(JSON.parse(this.partialLine));
      this.partialLine = lineStart;
    }
  }
  /** Return the log in the current format, encoded as it is iterated. Throw if the host refuses the log. */
  finish() {
    if (!this.logDecoder) throw new Error("the log has no header");
    return encodeInChunks(this.encodeRows(this.logDecoder.finish()));
  }
  decodeRow(row) {
    if (this.logDecoder) {
      this.logDecoder.decodeRow(row);
      this.rowCount += 1;
    } else {
      this.logDecoder = this.catalog.createRestore(row, { recovery: "strict", validation: "current" });
    }
  }
  *encodeRows({ header, inheritedEventCount, events }) {
    yield this.catalog.encodeCurrentHeader(header, inheritedEventCount);
    for (const event of events) yield this.catalog.encodeCurrentEvent(event);
  }
};
function* encodeInChunks(rows) {
  let buffered = "";
  for (const row of rows) {
    buffered += Buffer.from(`${JSON.stringify(row)}
`).toString("latin1");
    while (buffered.length >= CHUNK_BYTES) {
      yield buffered.slice(0, CHUNK_BYTES);
      buffered = buffered.slice(CHUNK_BYTES);
    }
  }
  yield buffered;
}
if (!existsSync(new URL(catalogUrl))) loadModulesThroughMainThread();
var formatPackage = await import(catalogUrl);
var reader;
var upgradedChunks;
function handleRequest(request) {
  if (request.step === "begin") {
    upgradedChunks = void 0;
    reader = new LogReader(formatPackage.createSessionFormatCatalogWithChildren(request.children), request.keepUpgraded);
    return { state: "reading" };
  }
  if (request.step === "read" && upgradedChunks) {
    const chunk = upgradedChunks.next().value ?? "";
    if (!chunk) upgradedChunks = void 0;
    return chunk;
  }
  if (!reader) throw new Error(`step ${request.step} came without a log being read`);
  const currentReader = reader;
  reader = void 0;
  try {
    if (request.step === "feed") {
      currentReader.feed(Buffer.from(request.text, "latin1"));
      reader = currentReader;
      return { state: "reading" };
    }
    const chunks = currentReader.finish();
    upgradedChunks = currentReader.keepUpgraded ? chunks : void 0;
    return { state: "accepted" };
  } catch (error) {
    const rows = request.step === "feed" ? currentReader.rowCount : void 0;
    return { state: "refused", error: error.message, rows };
  }
}
parentPort?.on("message", (request) => {
  const reply = { result: handleRequest(request), holdsLog: Boolean(reader ?? upgradedChunks) };
  parentPort?.postMessage(reply);
});
