import { useEffect, useState } from "preact/hooks";
import { filesNamed, read } from "./files.ts";
import type { Planner } from "./planner.ts";
import type { Files, Question } from "./protocol.ts";
import { axisValues, joinList, splitList, splitPair, withKeys } from "./question.ts";

/** Hears files that are dropped anywhere on the page. Returns whether some are being dragged over it. */
export function useDrop(onFiles: (files: File[]) => void): boolean {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    const listen = (type: "dragover" | "dragleave" | "drop", handle: (event: DragEvent) => void) =>
      addEventListener(type, (event) => event.dataTransfer?.types.includes("Files") && handle(event), {
        signal: listening.signal,
      });
    listen("dragover", (event) => {
      event.preventDefault();
      setOver(true);
    });
    listen("dragleave", (event) => setOver(event.relatedTarget !== null));
    listen("drop", (event) => {
      event.preventDefault();
      setOver(false);
      onFiles([...(event.dataTransfer?.files ?? [])]);
    });
    return () => listening.abort();
  }, [onFiles]);
  return isOver;
}

/** Puts a file in a key's place, or beside its other values where the key is swept. */
function withFile(question: Question, key: string, name: string): Question {
  const swept = axisValues(question, key);
  if (swept === undefined) return withKeys(question, { [key]: name });
  const axis = `${key}=${joinList([...splitList(swept), name])}`;
  return { ...question, vary: question.vary.map((other) => (splitPair(other)[0] === key ? axis : other)) };
}

/** The question that files make of the current one. The core tells what each is, unless it was chosen for a key. */
export async function takeFiles(
  planner: Planner,
  current: Question,
  chosen: File[],
  key: string | undefined,
): Promise<{ question: Question; files: Files }> {
  const files = new Map<string, Uint8Array>();
  const values: [key: string, name: string][] = [];
  let question = current;
  for (const file of chosen) {
    const bytes = await read(file);
    const found = key ? { key } : await planner.call(new Map(), "recognise", file.name, bytes);
    files.set(file.name, bytes);
    if (found === "companion") continue;
    if ("key" in found) values.push([found.key, file.name]);
    else question = found.question;
  }
  // A file that the question already names is the one that it was waiting for.
  const named = filesNamed(question, files);
  const isNew = ([, name]: [string, string]) =>
    key !== undefined || ![...named.values()].includes(files.get(name) as Uint8Array);
  return { question: values.filter(isNew).reduce((so, [key, name]) => withFile(so, key, name), question), files };
}
