import { all, element, target } from "./dom.ts";

const SHOWN_MS = 1500;

/** Copies text, and says so on the button. Returns whether the browser allowed it. */
export async function copy(button: HTMLElement, text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Browsers keep the clipboard from pages served over plain HTTP.
    return false;
  }
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, SHOWN_MS);
  return true;
}

export function addCopyButtons(within: ParentNode): void {
  for (const code of all(within, ".code:not(:has(.copy))")) {
    (code.querySelector("summary") ?? code).append(element("button", "copy", element("span", "", "Copy")));
  }
}

/** Handles a click anywhere on the page, so that copies of a block work too. */
export async function copyOnClick(event: Event): Promise<void> {
  const button = target(event, ".code .copy");
  const code = button?.closest(".code")?.querySelector("pre");
  if (!button || !code) return;
  event.preventDefault();
  if (await copy(button, code.textContent ?? "")) return;
  code.closest("details")?.setAttribute("open", "");
  getSelection()?.selectAllChildren(code);
}
