/** What stands above the answer: the state of the search, and the ways to take the answer away. */

import { useEffect, useState } from "preact/hooks";
import { copy } from "../report/copy.ts";
import { download, zip } from "./files.ts";
import type { Planner } from "./planner.ts";
import type { Progress, Task } from "./protocol.ts";
import type { Found, Search } from "./search.ts";

interface Props {
  planner: Planner;
  search: Search;
  task: Task;
  onRetry(): void;
  onError(error: unknown): void;
}

const DOWNLOADS: Record<string, (planner: Planner, found: Found) => Promise<void>> = {
  async CSV(planner, { files, question }) {
    download(
      question.task === "fleet" ? "schedule.csv" : "ranked.csv",
      await planner.call(files, "csv", question),
      "text/csv",
    );
  },
  async Report(planner, { files, question }) {
    const saved = await planner.call(files, "savedFiles", question);
    download("report.html", saved.find(({ path }) => path === "report.html")?.text ?? "", "text/html");
  },
  async "Launch files"(planner, { files, question }) {
    download("inferplan.zip", zip(await planner.call(files, "savedFiles", question)), "application/zip");
  },
};

export function Toolbar({ planner, search, task, onRetry, onError }: Props) {
  const { state, found } = search;
  const stale = found ? " The answer below is to an earlier question." : "";
  const copyLink = async (button: HTMLElement) => {
    if (!(await copy(button, location.href)))
      onError("This browser keeps the clipboard from the page. Copy the address instead.");
  };
  return (
    <div class="toolbar control">
      <div class="status" role="status">
        {state === "searching" && (
          <Searching
            progress={search.progress}
            parts={task === "fleet" ? "services" : "cells"}
            onCancel={() => planner.cancel()}
          />
        )}
        {state === "answered" && <span>Computed in this browser. Nothing was uploaded.</span>}
        {state === "refused" && <span class="refused">This question has an error.{stale}</span>}
        {state === "cancelled" && (
          <>
            <span>The search was cancelled.{stale}</span>
            <button type="button" class="button" onClick={onRetry}>
              Search again
            </button>
          </>
        )}
      </div>
      <div class="actions">
        <button type="button" class="button" onClick={(event) => copyLink(event.currentTarget)}>
          <span>Copy link</span>
        </button>
        {Object.entries(DOWNLOADS).map(([name, save]) => (
          <button
            key={name}
            type="button"
            class="button download"
            aria-label={`Download: ${name}`}
            disabled={state !== "answered"}
            onClick={() => found && save(planner, found).catch(onError)}
          >
            {name}
          </button>
        ))}
      </div>
    </div>
  );
}

/** A sweep or a fleet counts its parts. One search cannot tell how much is left, so it counts the seconds. */
function Searching({ progress, parts, onCancel }: { progress: Progress | undefined; parts: string; onCancel(): void }) {
  const [seconds, setSeconds] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setSeconds((seconds) => seconds + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  const cells = progress && progress.cells > 1 ? progress : undefined;
  return (
    <>
      {cells ? (
        <progress key="cells" aria-label="Searching" value={cells.done} max={cells.cells} />
      ) : (
        <progress key="open" aria-label="Searching" />
      )}
      <span>
        Searching
        <span aria-hidden="true">
          {cells && `, ${cells.done} of ${cells.cells} ${parts}`}
          {seconds > 0 && `, ${seconds} s`}
        </span>
      </span>
      {seconds > 0 && (
        <button type="button" class="button" onClick={onCancel}>
          Cancel
        </button>
      )}
    </>
  );
}
