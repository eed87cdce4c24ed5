/** Makes an element. Strings among its children become text, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Appends an SVG element. */
export function shape(
  parent: Element,
  tag: string,
  attributes: Record<string, string | number>,
  text = "",
): SVGElement {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.textContent = text;
  return parent.appendChild(node);
}

export function all<Found extends Element = HTMLElement>(within: ParentNode, selector: string): Found[] {
  return [...within.querySelectorAll<Found>(selector)];
}

/** The nearest match at or above an event's target. */
export function target(event: Event, selector: string): HTMLElement | null {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/** Text in which what stands between backticks is set as code. */
export function words(text: string): (Node | string)[] {
  const pieces = text.split("`");
  if (pieces.length % 2 === 0) return [text];
  return pieces.map((piece, index) => (index % 2 ? element("code", "", piece) : piece));
}

/** With more items than this, Tab stops at the first, and the arrow keys reach the rest. */
const MOST_TAB_STOPS = 80;

export function addTabStops(items: (HTMLElement | SVGElement)[]): void {
  items.forEach((item, index) => {
    item.tabIndex = index === 0 || items.length <= MOST_TAB_STOPS ? 0 : -1;
  });
}

/** Lets the arrow keys move among items that stand in rows of `across`, and Enter or Space click one. */
export function moveByKeys(within: Element, items: () => (HTMLElement | SVGElement)[], across = 1): void {
  const steps: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across };
  within.addEventListener("keydown", (event) => {
    const { key } = event as KeyboardEvent;
    const list = items();
    const at = list.indexOf(event.target as HTMLElement);
    const step = steps[key];
    if (at < 0) return;
    if (step) list[at + step]?.focus();
    else if (key === "Enter" || key === " ") list[at]?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    else return;
    event.preventDefault();
  });
}
