import { useEffect, useState } from "preact/hooks";
import { EXAMPLES, NEW_SERVICE } from "./examples.ts";
import { filesNamed } from "./files.ts";
import { withEntry, withEntryKeys } from "./fleet.ts";
import { joinList, splitList, splitPair } from "./lists.ts";
import type { Planner } from "./planner.ts";
import type { Files, Question } from "./protocol.ts";
import { axisValues, withKeys } from "./question.ts";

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

/** In a fleet, a file of one service or one GPU adds an entry for it. */
function withFleetFile(fleet: Question, key: string, name: string): Question {
  if (key === "gpu") return withEntry(fleet, "gpu", name, { owned: "8" });
  const replaced: Record<string, string[]> = {
    model: [],
    demand: ["request_rate"],
    trace: ["request_rate", "input_tokens", "output_tokens"],
  };
  const blanks = replaced[key]?.map((key) => [key, ""]);
  if (!blanks) return withEntryKeys(fleet, [], { [key]: name });
  const keys = { ...NEW_SERVICE, ...Object.fromEntries(blanks), [key]: name };
  return withEntry(fleet, "service", name.split(".")[0] || "service", keys);
}

/** Puts a file in a key's place, or beside its other values where the key is swept. */
function withFile(question: Question, key: string, name: string): Question {
  if (question.task === "fleet") return withFleetFile(question, key, name);
  if (key === "demand") return withFleetFile(EXAMPLES.fleet, key, name);
  const swept = axisValues(question, key);
  if (swept === undefined) return withKeys(question, { [key]: name });
  const axis = `${key}=${joinList([...splitList(swept), name])}`;
  return { ...question, vary: question.vary.map((other) => (splitPair(other)[0] === key ? axis : other)) };
}

/** The question that files make of the current one. The core tells what each is. */
export async function recognised(planner: Planner, current: Question, files: Files): Promise<Question> {
  const values: [key: string, name: string, bytes: Uint8Array][] = [];
  let question = current;
  for (const [name, bytes] of files) {
    const found = await planner.call(new Map(), "recognise", name, bytes);
    if (found === "companion") continue;
    if ("key" in found) values.push([found.key, name, bytes]);
    else question = found.question;
  }
  // A file that the question already names is the one that it was waiting for.
  const named = [...filesNamed(question, files).values()];
  const others = values.filter(([, , bytes]) => !named.includes(bytes));
  return others.reduce((so, [key, name]) => withFile(so, key, name), question);
}
