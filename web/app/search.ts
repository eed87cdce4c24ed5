import { useEffect, useState } from "preact/hooks";
import { Cancelled, type Planner } from "./planner.ts";
import type { Answer, Fault, Files, Progress, Question } from "./protocol.ts";

/** Long enough to finish typing a number. */
const PAUSE_MS = 200;

/** An answer, with what it answers. */
export interface Found extends Answer {
  question: Question;
  files: Files;
}

export interface Search {
  state: "searching" | "answered" | "refused" | "cancelled";
  /** The last answer stays on show until there is another. */
  found?: Found | undefined;
  faults: Fault[];
  progress?: Progress | undefined;
}

/** Answers the question whenever it changes, and drops the search of the one before. */
export function useSearch(planner: Planner, question: Question, files: Files): [Search, again: () => void] {
  const [search, setSearch] = useState<Search>({ state: "searching", faults: [] });
  const [tries, setTries] = useState(0);
  useEffect(() => {
    let isCurrent = true;
    const update = (change: Partial<Search>) => isCurrent && setSearch((search) => ({ ...search, ...change }));
    const ask = async () => {
      planner.cancel();
      planner.onProgress = (progress) => update({ progress });
      try {
        const start = performance.now();
        const reply = await planner.call(files, "ask", question);
        performance.measure("search", { start });
        if ("faults" in reply) update({ state: "refused", faults: reply.faults });
        else update({ state: "answered", faults: [], found: { ...reply, question, files } });
      } catch (error) {
        if (error instanceof Cancelled) update({ state: "cancelled", faults: [] });
        else update({ state: "refused", faults: [{ field: null, message: (error as Error).message }] });
      }
    };
    update({ state: "searching", progress: undefined });
    const timer = setTimeout(ask, search.found || search.faults.length ? PAUSE_MS : 0);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [question, files, tries]);
  return [search, () => setTries(tries + 1)];
}
