/** An answer's advice names flags of the command line. In the app, each becomes a button for its key. */

import { all, element } from "../report/dom.ts";
import type { Key } from "./protocol.ts";

/** Hears a key, and the value that the advice gives it, if any. */
export type OnAdvice = (key: string, value: string | undefined) => void;

const FLAG = /(?<=^|[ (])(--[a-z][a-z-]*(?: (?:typical|\d+(?:\.\d+)?)(?=[ )]))?)/;

export function linkFlags(answer: HTMLElement, keys: Key[], onAdvice: OnAdvice): void {
  const linked = (piece: string) => {
    const [flag = "", value] = piece.split(" ");
    const key = FLAG.test(flag) && keys.find(({ name }) => `--${name.replaceAll("_", "-")}` === flag);
    if (!key) return piece;
    const button = element("button", "advice", [key.name, value].join(" ").trim());
    button.addEventListener("click", () => onAdvice(key.name, key.kind === "switch" ? "true" : value));
    return button;
  };
  for (const text of all(answer, "section:not(.details) :is(dd, p)").flatMap((block) => [...block.childNodes])) {
    if (text instanceof Text) text.replaceWith(...text.data.split(FLAG).map(linked));
  }
}
