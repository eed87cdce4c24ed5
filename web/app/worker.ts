/** Runs the core, so that a search never blocks the page. */

import load, { Core } from "../core/core.js";
import type { Call, Methods, Reply } from "./protocol.ts";

const reply = (message: Reply) => postMessage(message);
const json = JSON.stringify;

let loading: Promise<Core> | undefined;
let done = 0;
let panic: string | undefined;

// web/src/lib.rs imports these.
const host = {
  cellDone: (cells: number) => reply({ progress: { done: ++done, cells } }),
  panicked: (message: string) => {
    panic = message;
  },
};
Object.assign(globalThis, { host });

function methods(core: Core): Methods {
  return {
    form: () => JSON.parse(core.form()),
    recognise: (name, bytes) => JSON.parse(core.recognise(name, bytes)),
    ask: (question) => JSON.parse(core.ask(json(question))),
    detail: (question, index) => core.detail(json(question), index),
    csv: (question) => core.csv(json(question)),
    savedFiles: (question) => JSON.parse(core.savedFiles(json(question))),
  };
}

addEventListener("message", async ({ data: { module, files, method, values } }: MessageEvent<Call>) => {
  try {
    loading ??= load({ module_or_path: module }).then(() => new Core());
    const core = await loading;
    for (const [path, bytes] of files) core.give(path, bytes);
    done = 0;
    reply({ result: Reflect.apply(methods(core)[method], undefined, values) });
  } catch (error) {
    // After a trap, such as when memory runs out, the core's state cannot be trusted.
    const fatal = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
    const cause = panic ?? (error instanceof Error ? error.message : String(error));
    const stopped = `The planner stopped (${cause}). If the question is very large, try the command line.`;
    reply({ error: fatal ? stopped : cause, fatal });
  }
});
