import { ChartView } from "./chart.ts";
import { all, element } from "./dom.ts";
import { headers } from "./table.ts";

/** The text of an upright A4 or Letter page, in pixels, and what a printed letter and a cell's padding take. */
const PAGE = { width: 690, letter: 6.9, padding: 12 };

/** A copy of a table in as many parts as the page's width needs, each with the columns that name a row. */
function inParts(table: HTMLTableElement): HTMLTableElement[] {
  const rows = [...table.rows];
  const widths = headers(table).map(({ cellIndex }) => {
    const lines = rows.flatMap((row) => (row.cells[cellIndex]?.textContent ?? "").split(/\n|(?<=→)(?=\S)/));
    return lines.reduce((most, line) => Math.max(most, line.length), 0) * PAGE.letter + PAGE.padding;
  });
  const width = (columns: number[]) => columns.reduce((sum, column) => sum + (widths[column] ?? 0), 0);
  const labels = headers(table).flatMap((header) => ("label" in header.dataset ? [header.cellIndex] : []));
  const parts: number[][] = [];
  for (const column of [...widths.keys()].filter((column) => !labels.includes(column))) {
    const last = parts.at(-1);
    if (last && width([...last, column]) <= PAGE.width) last.push(column);
    else parts.push([...labels, column]);
  }
  return parts.map((columns) => {
    const part = table.cloneNode(true) as HTMLTableElement;
    for (const row of part.rows) row.replaceChildren(...[...row.cells].filter((_, at) => columns.includes(at)));
    return part;
  });
}

/** Lays out for paper whatever the screen scrolls or hides. */
function prepare(): void {
  for (const old of all(document, ".printed")) old.remove();
  for (const table of all<HTMLTableElement>(document, ".answer .scroll table")) {
    table.parentElement?.after(element("div", "printed", ...inParts(table)));
  }
  for (const figure of all(document, ".chart")) ChartView.of(figure)?.draw(PAGE.width);
  for (const source of all<HTMLDetailsElement>(document, ".source")) source.open = true;
}

function restore(): void {
  for (const old of all(document, ".printed")) old.remove();
  for (const figure of all(document, ".chart")) ChartView.of(figure)?.draw(figure.clientWidth);
}

export function prepareForPrinting(): void {
  addEventListener("beforeprint", prepare);
  addEventListener("afterprint", restore);
  matchMedia("print").addEventListener("change", ({ matches }) => (matches ? prepare() : restore()));
}
