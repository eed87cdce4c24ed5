/** Rows that the user keeps to compare, from this question or an earlier one. */

import { all } from "../report/dom.ts";
import { headers } from "../report/table.ts";
import type { Found } from "./search.ts";

export interface Pin {
  id: string;
  /** The question, and then the row's cells, each under its column's name. */
  cells: Map<string, string>;
  /** The row's details. */
  view: Element;
}

export function pinId(found: Found, detail: string | undefined): string {
  return JSON.stringify([found.question, detail]);
}

/** Reads a row from the answer as it is shown, so that any table's rows can be compared. */
export function readPin(answer: HTMLElement, id: string, detail: string, view: Element): Pin {
  const rows = all<HTMLTableRowElement>(answer, `.scroll tr[data-detail="${Number(detail)}"]`);
  const [row] = rows.sort((a, b) => b.cells.length - a.cells.length);
  const table = row?.closest("table");
  const cells = new Map([
    ["model", answer.querySelector("h1")?.textContent ?? ""],
    [
      "question",
      all(answer, ".question li")
        .map((part) => part.textContent)
        .join(", "),
    ],
  ]);
  for (const header of table ? headers(table) : []) {
    const name = header.textContent.replace(/_\n/g, "_").replace("\n/", "/").replace("\n", " ");
    if (!header.matches(".control")) cells.set(name, row?.cells[header.cellIndex]?.textContent.trim() ?? "");
  }
  return { id, cells, view };
}
