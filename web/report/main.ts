/** The script of a saved report. `npm run report` bundles it as templates/report.js. */

import { enliven, heldDetail, startPage } from "./answer.ts";
import { all } from "./dom.ts";
import type { Choices } from "./views.ts";

/** Kept in the browser's history, so that Back returns to the same views. */
const choices: Choices = {
  get: (section) => history.state?.[section],
  set: (section, view) => history.replaceState({ ...history.state, [section]: view }, ""),
};

startPage();
for (const answer of all(document, ".answer")) {
  const omitted = () => answer.querySelector(".details .omitted:last-child")?.cloneNode(true) as Element | undefined;
  enliven(answer, { choices, detail: async (index) => heldDetail(answer, index) ?? omitted() });
}
