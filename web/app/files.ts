/** The user's files, which stay in the browser's memory, and the downloads. */

import { strToU8, type Zippable, zipSync } from "fflate";
import { splitList, splitPair } from "./lists.ts";
import type { Files, Question, SavedFile } from "./protocol.ts";

/** As `FILE_BYTES` in src/limits.rs. A larger file is refused before it is read into memory. */
const MOST_BYTES = 256 << 20;

export async function read(chosen: File[]): Promise<Files> {
  const files = new Map<string, Uint8Array>();
  for (const file of chosen) {
    if (file.size > MOST_BYTES) throw new Error(`${file.name} is larger than the limit of ${MOST_BYTES >> 20} MiB.`);
    files.set(file.name, new Uint8Array(await file.arrayBuffer()));
  }
  return files;
}

/** The file that the core reads beside a config. Any other path is its own companion. */
export function companionOf(path: string): string {
  return path.replace(/config\.json$/, "hf_quant_config.json");
}

/** A config that replaces another of its name is another model's, so the old quantisation goes too. */
export function withAdded(files: Files, added: Files): Files {
  const outdated = [...added.keys()].filter((path) => files.has(path)).map(companionOf);
  return new Map([...[...files].filter(([path]) => !outdated.includes(path)), ...added]);
}

/**
 * The files that a question names, each under the path that it uses. A browser does not tell a file's
 * folder, so `traces/day.csv` is taken to mean a dropped `day.csv`.
 */
export function filesNamed(question: Question, files: Files): Files {
  const texts = [...Object.values(question.keys), ...question.vary.map((axis) => splitPair(axis)[1])];
  const quoted = [...question.document.matchAll(/"([^"\n]*)"|'([^'\n]*)'/g)].map((found) => found[1] ?? found[2] ?? "");
  const named = [...texts, ...texts.flatMap(splitList), ...quoted];
  const found = [...named, ...named.map(companionOf)].flatMap((path) => {
    const bytes = files.get(path) ?? files.get(path.split(/[\\/]/).at(-1) ?? "");
    return bytes ? [[path, bytes] as const] : [];
  });
  return new Map(found);
}

export function download(name: string, content: string | Uint8Array<ArrayBuffer>, type: string): void {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function zip(files: SavedFile[]): Uint8Array<ArrayBuffer> {
  const UNIX = 3;
  const entries: Zippable = {};
  for (const { path, text, executable } of files) {
    entries[path] = [strToU8(text), { os: UNIX, attrs: (executable ? 0o100755 : 0o100644) * 2 ** 16 }];
  }
  return zipSync(entries) as Uint8Array<ArrayBuffer>;
}
