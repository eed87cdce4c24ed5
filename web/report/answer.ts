/** Brings to life the HTML that the core writes for an answer, in a saved report and in the app alike. */

import { ChartView } from "./chart.ts";
import { addCopyButtons, copyOnClick } from "./copy.ts";
import { all, element, target, words } from "./dom.ts";
import { openDrawer } from "./drawer.ts";
import { prepareForPrinting } from "./print.ts";
import { filterOnInput, OPENS, reachByKeyboard, sortOnClick, stickLabels } from "./table.ts";
import { type Choices, switchViews } from "./views.ts";

/** What the report and the app do differently. */
export interface Host {
  choices: Choices;
  /** The details of a row, as a `.view` that is not on the page. */
  detail(index: number): Promise<Element | undefined>;
  /** Buttons to show beside the details that a row, a tile or a point has opened. */
  actions?(opener: HTMLElement): Element[];
}

/** Call it once for a page. */
export function startPage(): void {
  document.body.classList.add("live");
  document.addEventListener("click", copyOnClick);
  prepareForPrinting();
}

export function enliven(answer: HTMLElement, host: Host): void {
  for (const section of all(answer, "section")) switchViews(section, host.choices);
  for (const figure of all(answer, ".chart")) new ChartView(figure).draw(figure.clientWidth);
  for (const listing of all(answer, ".listing")) filterOnInput(listing);
  for (const table of all<HTMLTableElement>(answer, "table")) {
    sortOnClick(table);
    reachByKeyboard(table);
    stickLabels(table);
  }
  addCopyButtons(answer);
  answer.addEventListener("click", (event) => {
    const opener = target(event, OPENS);
    const isSelecting = event.detail > 0 && getSelection()?.isCollapsed === false && opener?.matches("tr");
    if (opener && !isSelecting && !target(event, "button")) open(opener, host);
  });
}

/** A copy of one of the views that the answer holds in its section of details. */
export function heldDetail(answer: HTMLElement, index: number): Element | undefined {
  const view = all(answer, ".details .view")[index]?.cloneNode(true) as Element | undefined;
  view?.classList.remove("closed");
  return view;
}

async function open(opener: HTMLElement, host: Host): Promise<void> {
  const { reason, detail } = opener.dataset;
  if (reason !== undefined) return openDrawer("Why nothing is feasible here", element("p", "", ...words(reason)));
  const view = await host.detail(Number(detail));
  if (view)
    openDrawer(view.querySelector(".view-name")?.textContent ?? "Details", view, ...(host.actions?.(opener) ?? []));
}
