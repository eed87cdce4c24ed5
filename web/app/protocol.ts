/** What the page and its worker say to each other. The core's side is src/app/. */

export const TASKS = ["recommend", "sweep", "plan", "fleet"] as const;
export type Task = (typeof TASKS)[number];

/** Each value is as it was typed. */
export type Keys = Record<string, string>;

export interface Question {
  task: Task;
  keys: Keys;
  /** Each axis as `KEY=A,B,C`. */
  vary: string[];
  /** TOML for whatever has no flag, which for a fleet is everything. */
  document: string;
}

export interface Key {
  name: string;
  group: string;
  help: string;
  tasks: string[];
  kind: "switch" | "word" | "price" | "path" | "name or path" | "text";
  list: boolean;
  varies: boolean;
  replacedByTrace: boolean;
  choices: string[];
}

export interface Vocabulary {
  keys: Key[];
  varyHelp: string;
  version: string;
}

export interface Fault {
  /** A key, `vary`, `vary.N` or `document`. */
  field: string | null;
  message: string;
}

export interface Remedy {
  words: string;
  /** In a fleet, a name is as in `gpu.0.owned`. */
  keys: [name: string, value: string][];
}

export interface Answer {
  /** Written by the core's templates, which escape all text. */
  html: string;
  command: string;
  warnings: string[];
  remedies: Remedy[];
}

export type Dropped = { question: Question } | { key: string } | "companion";

export interface SavedFile {
  path: string;
  text: string;
  executable: boolean;
}

/** The user's files, by name. */
export type Files = ReadonlyMap<string, Uint8Array>;

export interface Methods {
  form(): Vocabulary;
  recognise(name: string, bytes: Uint8Array): Dropped;
  ask(question: Question): Answer | { faults: Fault[] };
  detail(question: Question, index: number): string | undefined;
  csv(question: Question): string;
  savedFiles(question: Question): SavedFile[];
}

export interface Call {
  module: WebAssembly.Module;
  /** Those that this worker has not had yet. */
  files: Files;
  method: keyof Methods;
  values: unknown[];
}

export interface Progress {
  done: number;
  /** Of a sweep; or the services of a fleet. */
  cells: number;
}

/** A worker answers its calls in order. */
export type Reply = { result: unknown } | { error: string; fatal: boolean } | { progress: Progress };
