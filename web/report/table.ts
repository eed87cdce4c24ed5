import { addTabStops, all, moveByKeys } from "./dom.ts";

/** Labels that stay in view take no more of a table's box than this. */
const MOST_STUCK = 0.6;

export const OPENS = "[data-detail], [data-reason]";

export function headers(table: HTMLTableElement): HTMLTableCellElement[] {
  return [...(table.rows[0]?.cells ?? [])];
}

/** Orders two cells, with blanks last in either direction. */
function compare(a: HTMLElement | undefined, b: HTMLElement | undefined, direction: 1 | -1): number {
  if (!a || !b) return 0;
  const blanks = Number(a.matches(".blank")) - Number(b.matches(".blank"));
  const order =
    a.dataset.number && b.dataset.number
      ? Number(a.dataset.number) - Number(b.dataset.number)
      : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  return blanks || order * direction;
}

export function sortOnClick(table: HTMLTableElement): void {
  const rows = all<HTMLTableRowElement>(table, "tbody tr");
  for (const header of headers(table)) {
    header.querySelector("button")?.addEventListener("click", () => {
      const [column, direction] = [header.cellIndex, header.ariaSort === "ascending" ? -1 : 1] as const;
      for (const other of headers(table)) other.ariaSort = null;
      header.ariaSort = direction > 0 ? "ascending" : "descending";
      table.tBodies[0]?.append(...rows.toSorted((a, b) => compare(a.cells[column], b.cells[column], direction)));
      addTabStops(openable(table));
    });
  }
}

/** Keeps the rows that hold every typed word. */
export function filterOnInput(listing: HTMLElement): void {
  const [input, output] = [listing.querySelector("input"), listing.querySelector("output")];
  const rows = all<HTMLTableRowElement>(listing, "tbody tr");
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" "));
  input?.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const kept = texts.map((text) => words.every((word) => text.includes(word)));
    for (const [index, row] of rows.entries()) row.classList.toggle("closed", !kept[index]);
    if (output) output.value = input.value ? `${kept.filter(Boolean).length} of ${rows.length} rows` : "";
    addTabStops(openable(listing));
  });
}

function openable(within: ParentNode): HTMLElement[] {
  return all(within, `:is(${OPENS}):not(.closed)`);
}

export function reachByKeyboard(table: HTMLTableElement): void {
  addTabStops(openable(table));
  moveByKeys(table, () => openable(table), table.closest(".heat") ? headers(table).length - 1 : 1);
}

/** Keeps the columns that name a row in view, side by side, while the rest scroll. */
export function stickLabels(table: HTMLTableElement): void {
  const box = table.parentElement;
  if (!box) return;
  const labels = headers(table).filter((header) => "label" in header.dataset);
  const stick = () => {
    let left = 0;
    const lefts = labels.map(({ offsetWidth }) => {
      if (left > 0 && left + offsetWidth > box.clientWidth * MOST_STUCK) return null;
      left += offsetWidth;
      return left - offsetWidth;
    });
    for (const [index, header] of labels.entries()) {
      for (const row of table.rows) {
        const cell = row.cells[header.cellIndex];
        cell?.classList.toggle("stuck", lefts[index] !== null);
        cell?.style.setProperty("--left", `${lefts[index] ?? 0}px`);
      }
    }
  };
  // A frame later, so that the observer does not answer its own changes.
  new ResizeObserver(() => requestAnimationFrame(stick)).observe(box);
}
