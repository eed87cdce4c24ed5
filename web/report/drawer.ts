import { addCopyButtons } from "./copy.ts";
import { element } from "./dom.ts";

/** Shows content over the page until it is closed. The browser then gives the focus back. */
export function openDrawer(title: string, content: Element, ...actions: Element[]): void {
  const close = element("button", "button", "Close");
  const heading = element("header", "", element("h2", "", title), ...actions, close);
  const drawer = element("dialog", "drawer", heading, element("div", "", content));
  drawer.ariaLabel = title;
  close.autofocus = true;
  close.addEventListener("click", () => drawer.close());
  // Its children cover the drawer, so a click on the element itself is on the backdrop.
  drawer.addEventListener("click", (event) => event.target === drawer && drawer.close());
  drawer.addEventListener("close", () => drawer.remove());
  addCopyButtons(drawer);
  document.querySelector("dialog.drawer")?.remove();
  document.body.appendChild(drawer).showModal();
}
