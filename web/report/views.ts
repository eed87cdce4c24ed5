import { all } from "./dom.ts";

/** The name of the view that the reader chose, by its section's title. */
export interface Choices {
  get(section: string): string | undefined;
  set(section: string, view: string): unknown;
}

/** Shows one view of a section at a time. */
export function switchViews(section: HTMLElement, choices: Choices): void {
  const views = all(section, ".view");
  const tabs = all(section, ".tabs button");
  const menu = section.querySelector("select");
  const title = section.querySelector("h2")?.textContent ?? "";
  const names = views.map((view) => view.querySelector(".view-name")?.textContent ?? "");
  const show = (chosen: number) => {
    // A class, and not `hidden`, so that the other views still print.
    for (const [index, view] of views.entries()) view.classList.toggle("closed", index !== chosen);
    for (const [index, tab] of tabs.entries()) tab.ariaPressed = String(index === chosen);
    if (menu) menu.selectedIndex = chosen;
  };
  const choose = (chosen: number) => {
    choices.set(title, names[chosen] ?? "");
    show(chosen);
  };
  for (const [index, tab] of tabs.entries()) tab.addEventListener("click", () => choose(index));
  menu?.addEventListener("change", () => choose(menu.selectedIndex));
  show(Math.max(0, names.indexOf(choices.get(title) ?? "")));
}
