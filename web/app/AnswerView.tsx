/** The report's own HTML and script, with the buttons that only the app has. */

import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { enliven, heldDetail } from "../report/answer.ts";
import { all, element, words } from "../report/dom.ts";
import { linkFlags, type OnAdvice } from "./flags.ts";
import { type Pin, pinId, readPin } from "./pins.ts";
import type { Planner } from "./planner.ts";
import type { Key, Remedy } from "./protocol.ts";
import type { Found } from "./search.ts";

interface Props {
  planner: Planner;
  found: Found;
  pins: Pin[];
  /** Those that the question takes. */
  keys: Key[];
  onAdvice: OnAdvice;
  onPin(pin: Pin): void;
  onRemedy(remedy: Remedy): void;
}

/** The views that the user chose stay open from one answer to the next. */
const choices = new Map<string, string>();

function parse(html: string): HTMLElement {
  const template = Object.assign(document.createElement("template"), { innerHTML: html });
  return document.adoptNode(template.content).firstElementChild as HTMLElement;
}

function remedyButtons(remedies: Remedy[], apply: (remedy: Remedy) => void): HTMLElement {
  const buttons = remedies.map((remedy) => {
    const text = remedy.words.replace("give --explore to search those too", "search those layouts too");
    const button = element("button", "button primary", ...words(text.charAt(0).toUpperCase() + text.slice(1)));
    button.addEventListener("click", () => apply(remedy));
    return button;
  });
  return element("p", "remedies control", ...buttons);
}

function commandLine(command: string): HTMLElement {
  const summary = element("summary", "", "The same question on the command line");
  const details = element("details", "code command-line control", summary, element("pre", "command", command));
  details.open = choices.get("command line") === "open";
  details.addEventListener("toggle", () => choices.set("command line", details.open ? "open" : ""));
  return details;
}

/** Gives each table whose rows have details a first column for their pins. */
function addPinColumn(answer: HTMLElement, button: (detail: string) => HTMLElement): void {
  for (const table of all<HTMLTableElement>(answer, ".listing table:has([data-detail])")) {
    const header = element("th", "control", "pin");
    header.dataset.label = "";
    table.rows[0]?.prepend(header);
    for (const row of all(table, "tbody tr")) {
      const pin = row.dataset.detail === undefined ? [] : [Object.assign(button(row.dataset.detail), { tabIndex: -1 })];
      row.prepend(element("td", "control", ...pin));
    }
  }
}

export function AnswerView(props: Props) {
  const { planner, found, pins } = props;
  const holder = useRef<HTMLDivElement>(null);
  const latest = useRef(props);
  latest.current = props;
  const mark = (button: HTMLElement) => {
    button.ariaPressed = String(latest.current.pins.some((pin) => pin.id === pinId(found, button.dataset.pin)));
  };

  useLayoutEffect(() => {
    const answer = parse(found.html);
    /** The core has in full what the page had no room for. */
    const detail = async (index: number) => {
      const held = heldDetail(answer, index);
      if (held && (planner.isBusy || !held.querySelector(".omitted"))) return held;
      const html = await planner.call(found.files, "detail", found.question, index).catch(() => undefined);
      return html ? parse(html) : held;
    };
    const pinButton = (index: string, className: string, text = "") => {
      const button = element("button", className, text);
      Object.assign(button.dataset, { pin: index });
      button.ariaLabel = button.title = "Pin to compare";
      button.addEventListener("click", async () => {
        const view = await detail(Number(index));
        if (view) latest.current.onPin(readPin(answer, pinId(found, index), index, view));
      });
      mark(button);
      return button;
    };
    addPinColumn(answer, (index) => pinButton(index, "pin"));
    if (found.remedies.length > 0) {
      answer
        .querySelector(".headline")
        ?.after(remedyButtons(found.remedies, (remedy) => latest.current.onRemedy(remedy)));
    }
    linkFlags(answer, props.keys, (key, value) => latest.current.onAdvice(key, value));
    const header = answer.querySelector("header");
    header?.append(commandLine(found.command));
    // Here the chart is watched while the form changes, so it stands first.
    if (["recommend", "fleet"].includes(found.question.task))
      header?.after(...all(answer, "section:has(.chart)").slice(0, 1));
    holder.current?.replaceChildren(answer);
    enliven(answer, {
      choices,
      detail,
      actions: (opener) => [pinButton(opener.dataset.detail ?? "", "button", "Pin")],
    });
  }, [found]);

  useEffect(() => all(document, "[data-pin]").forEach(mark), [pins]);
  return <div ref={holder} />;
}
