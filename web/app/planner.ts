/** The page's handle on the core. A search cannot be interrupted, so cancelling replaces the worker. */

import coreAddress from "../core/core.bin";
import { companionOf } from "./files.ts";
import type { Call, Files, Methods, Progress, Reply } from "./protocol.ts";

export class Cancelled extends Error {}

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

/** The module is shipped as gzip, since many file servers do not compress. */
async function compile(): Promise<WebAssembly.Module> {
  const response = await fetch(new URL(coreAddress, import.meta.url));
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  const bytes = response.body?.pipeThrough(new DecompressionStream("gzip"));
  return WebAssembly.compileStreaming(new Response(bytes, { headers: { "content-type": "application/wasm" } }));
}

export class Planner {
  onProgress: (progress: Progress) => void = () => {};
  private readonly module: WebAssembly.Module;
  private worker: Worker | undefined;
  private given = new Map<string, Uint8Array>();
  private pending: Pending[] = [];

  static async load(): Promise<Planner> {
    return new Planner(await compile());
  }

  private constructor(module: WebAssembly.Module) {
    this.module = module;
  }

  get isBusy(): boolean {
    return this.pending.length > 0;
  }

  /** Calls the core, once it has the files that the call may name. */
  call<Name extends keyof Methods>(
    files: Files,
    method: Name,
    ...values: Parameters<Methods[Name]>
  ): Promise<ReturnType<Methods[Name]>> {
    // The core keeps every file that it was given, and would read an earlier model's beside this config.
    const isLeftOver = (path: string) => this.given.has(path) && !files.has(path);
    if ([...files.keys()].map(companionOf).some(isLeftOver)) this.stop(new Cancelled());
    this.worker ??= this.start();
    const fresh = new Map([...files].filter(([path, bytes]) => this.given.get(path) !== bytes));
    for (const [path, bytes] of fresh) this.given.set(path, bytes);
    this.worker.postMessage({ module: this.module, files: fresh, method, values } satisfies Call);
    return new Promise((resolve, reject) => this.pending.push({ resolve, reject }));
  }

  cancel(): void {
    if (this.isBusy) this.stop(new Cancelled());
  }

  private start(): Worker {
    const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
    worker.addEventListener("message", ({ data }: MessageEvent<Reply>) => {
      if (worker !== this.worker) return;
      if ("progress" in data) this.onProgress(data.progress);
      else if ("result" in data) this.pending.shift()?.resolve(data.result);
      else if (data.fatal) this.stop(new Error(data.error));
      else this.pending.shift()?.reject(new Error(data.error));
    });
    worker.addEventListener("error", () => this.stop(new Error("The planner could not start. Reload the page.")));
    return worker;
  }

  private stop(reason: Error): void {
    this.worker?.terminate();
    this.worker = undefined;
    this.given.clear();
    for (const { reject } of this.pending.splice(0)) reject(reason);
  }
}
