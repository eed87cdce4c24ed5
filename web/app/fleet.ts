/** A fleet file as the form edits it. The question holds the file's text, and each edit writes it anew. */

import { parse, stringify, type TomlTable, type TomlValue } from "smol-toml";
import { joinList } from "./lists.ts";
import type { Fault, Keys, Question } from "./protocol.ts";

export type Table = "gpu" | "service";
/** One `[[gpu]]` or `[[service]]`, or else the top of the file. */
export type Place = [table: Table, index: number] | [];
export type Fleet = TomlTable & Record<Table, TomlTable[]>;

const isTable = (value: TomlValue): value is TomlTable =>
  typeof value === "object" && !Array.isArray(value) && !(value instanceof Date);

/** Nothing for text that is not laid out as a fleet. The core says what is wrong with it. */
export function readFleet(document: string): Fleet | undefined {
  try {
    const { gpu = [], service = [], ...top } = parse(document);
    const areTables = (all: TomlValue): all is TomlTable[] => Array.isArray(all) && all.every(isTable);
    return areTables(gpu) && areTables(service) ? { ...top, gpu, service } : undefined;
  } catch {
    return undefined;
  }
}

/** The keys that fit in a field. Others, such as a service's classes, are edited in the file's text. */
export function keysOf(entry: TomlTable): Keys {
  const lists = Object.entries(entry).map(([key, value]) => [key, [value].flat()] as const);
  const plain = lists.filter(([, values]) => values.length > 0 && !values.some(isTable));
  const spell = (values: TomlValue[]) => (values.length > 1 ? joinList(values.map(String)) : String(values[0]));
  return Object.fromEntries(plain.map(([key, values]) => [key, spell(values)]));
}

/** The core reads a quoted number too, so `2.50` can stay as it was typed. */
function typed(key: string, text: string): TomlValue {
  const isName = ["name", "demand", "engine_version"].includes(key);
  return !isName && /^\d{1,15}(\.\d+)?$/.test(text) && String(Number(text)) === text ? Number(text) : text;
}

function edited(question: Question, edit: (fleet: Fleet) => void): Question {
  const fleet = readFleet(question.document);
  if (!fleet) throw new Error("Mend the fleet file first.");
  edit(fleet);
  return { ...question, document: stringify(fleet) };
}

/** Blank text removes a key. */
export function withEntryKeys(question: Question, place: Place, changes: Keys): Question {
  return edited(question, (fleet) => {
    const entry = place.length ? (fleet[place[0]][place[1]] ?? {}) : fleet;
    for (const [key, text] of Object.entries(changes)) {
      if (text === "") delete entry[key];
      else entry[key] = typed(key, text);
    }
  });
}

export function withoutEntry(question: Question, table: Table, index: number): Question {
  return edited(question, (fleet) => fleet[table].splice(index, 1));
}

/** A name that is taken gains a number. */
export function withEntry(question: Question, table: Table, name: string, keys: Keys): Question {
  return edited(question, (fleet) => {
    let own = name;
    for (let number = 2; fleet[table].some((entry) => entry.name === own); number++) own = `${name}-${number}`;
    const values = Object.entries(keys).filter(([, text]) => text !== "");
    fleet[table].push({ name: own, ...Object.fromEntries(values.map(([key, text]) => [key, typed(key, text)])) });
  });
}

/** `gpu.0.owned`, `service.2`, or `growth`: how fields, faults and remedies name their place. */
export function fieldName(place: Place, key?: string): string {
  return [...place, ...(key === undefined ? [] : [key])].join(".");
}

export function withField(question: Question, field: string, text: string): Question {
  const [table, index, key = ""] = field.split(".");
  return withEntryKeys(question, [table as Table, Number(index)], { [key]: text });
}

/**
 * Moves a fault of the file to the entry that it names, and there to the first key or value that it
 * starts with or quotes. Messages read as in "fleet.toml: service `chat`: line 12: `tpot`: ...".
 */
export function placed(fault: Fault, fleet: Fleet, fields: (place: Place) => string[]): Fault {
  const [, table, name, message = ""] =
    fault.message.match(/^(?:fleet\.toml: )?(?:(gpu|service) `(.*?)`: )?(?:line \d+: )?(.*)$/s) ?? [];
  const entries = (["service", "gpu"] as const).flatMap((table) =>
    fleet[table].map((entry, index) => ({ place: [table, index] as Place, keys: keysOf(entry) })),
  );
  const named = entries.find(({ place, keys }) => place[0] === table && keys.name === name);
  const top = { place: [] as Place, keys: keysOf(fleet) };
  const words = [message.split(": ")[0] ?? "", ...message.split("`").filter((_, at) => at % 2)];
  for (const word of words) {
    for (const { place, keys } of named ? [named, top] : [top, ...entries]) {
      const isKey = word in keys || (place === named?.place && !(word in top.keys) && fields(place).includes(word));
      const key = isKey ? word : Object.keys(keys).find((key) => keys[key] === word);
      if (key !== undefined) return { field: fieldName(place, key), message: message.replace(`\`${key}\`: `, "") };
    }
  }
  return named ? { field: fieldName(named.place), message } : fault;
}
