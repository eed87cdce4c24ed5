/** A question as the fragment of a link, which a browser sends to no server. */

import { deflateSync, inflateSync, strFromU8, strToU8 } from "fflate";
import { type Files, type Question, TASKS } from "./protocol.ts";

const FILE = "file:";
/** A file goes into the link if it is this small, before and after it is packed. */
const MOST = { bytes: 1 << 20, letters: 16_000 };

function pack(bytes: Uint8Array): string | undefined {
  if (bytes.length > MOST.bytes) return undefined;
  const base64 = btoa(strFromU8(deflateSync(bytes), true));
  const letters = base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return letters.length <= MOST.letters ? letters : undefined;
}

function unpack(letters: string): Uint8Array | undefined {
  if (letters.length > MOST.letters) return undefined;
  try {
    return inflateSync(strToU8(atob(letters.replaceAll("-", "+").replaceAll("_", "/")), true));
  } catch {
    // A link that was cut short. The core then asks for the file, beside its field.
    return undefined;
  }
}

/** Also gives the names of the files that are too large for a link. */
export function toLink(question: Question, files: Files): { fragment: string; leftOut: string[] } {
  const query = new URLSearchParams(question.keys);
  for (const axis of question.vary) query.append("vary", axis);
  if (question.document) query.set("document", question.document);
  const leftOut = [];
  for (const [name, bytes] of files) {
    const packed = pack(bytes);
    if (packed === undefined) leftOut.push(name);
    else query.set(FILE + name, packed);
  }
  // These need no escaping in a value, and the link reads better without.
  const readable = String(query).replace(/%2F|%2C|%3A/g, decodeURIComponent);
  return { fragment: `#${question.task}?${readable}`, leftOut };
}

/** Nothing if the fragment names no question. */
export function fromLink(fragment: string): { question: Question; files: Files } | undefined {
  const [name, ...rest] = fragment.slice(1).split("?");
  const task = TASKS.find((task) => task === name);
  if (!task) return undefined;
  const query = new URLSearchParams(rest.join("?"));
  const isKey = ([name]: [string, string]) => !["vary", "document"].includes(name) && !name.startsWith(FILE);
  const files = [...query].flatMap(([name, letters]) => {
    const bytes = name.startsWith(FILE) && unpack(letters);
    return bytes ? [[name.slice(FILE.length), bytes] as const] : [];
  });
  const keys = Object.fromEntries([...query].filter(isKey));
  const question = { task, keys, vary: query.getAll("vary"), document: query.get("document") ?? "" };
  return { question, files: new Map(files) };
}
