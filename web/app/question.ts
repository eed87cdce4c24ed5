/** Edits to a question. The form keeps values that are out of play, and `asked` leaves them out. */

import { PRESETS } from "./examples.ts";
import { withField } from "./fleet.ts";
import { joinList, splitList, splitPair } from "./lists.ts";
import type { Key, Keys, Question, Remedy, Vocabulary } from "./protocol.ts";

/** These mean something else to each question, so they do not follow the user from one to the next. */
const OWN_TO_TASK = ["gpus", "concurrency", "request_rate", "burstiness", "spare", "headroom", "rank_by", "top"];
const PRESET_GROUPS = ["Traffic", "Targets"];
const KEPT = ["concurrency", "request_rate", "percentile", "confidence"];

export function axisValues(question: Question, key: string): string | undefined {
  return question.vary.map(splitPair).find(([name]) => name === key)?.[1];
}

/** Blank text removes a key. */
export function withKeys(question: Question, changes: Keys): Question {
  const entries = Object.entries({ ...question.keys, ...changes });
  return { ...question, keys: Object.fromEntries(entries.filter(([, text]) => text !== "")) };
}

/** Why a key's own value is not used, if it is not. */
export function overriddenBy(question: Question, key: Key): "axis" | "trace" | undefined {
  if (key.kind !== "price" && axisValues(question, key.name) !== undefined) return "axis";
  return key.replacedByTrace && question.keys.trace ? "trace" : undefined;
}

export function gpusInPlay(question: Question): string[] {
  const named = (key: string) => splitList(axisValues(question, key) ?? question.keys[key]);
  return [...new Set([...named("gpu"), ...named("prefill_gpu")])];
}

/** The prices of the GPUs in play, and any under a name that may stand for one of them. */
export function pricesInPlay(question: Question, vocabulary: Vocabulary): string[] {
  const builtIn = vocabulary.keys.find((key) => key.name === "gpu")?.choices ?? [];
  const gpus = gpusInPlay(question);
  const isPlain = gpus.length > 0 && gpus.every((gpu) => builtIn.includes(gpu));
  const isIdle = ([gpu]: string[]) => isPlain && builtIn.includes(gpu ?? "") && !gpus.includes(gpu ?? "");
  return splitList(question.keys.price).filter((price) => !isIdle(splitPair(price)));
}

/** The question that the core gets, and that the link holds. */
export function asked(question: Question, vocabulary: Vocabulary): Question {
  const idle = vocabulary.keys.filter((key) => overriddenBy(question, key));
  const blanks = Object.fromEntries(idle.map((key) => [key.name, ""]));
  return withKeys(question, { ...blanks, price: joinList(pricesInPlay(question, vocabulary)) });
}

/** The `other` question, about the same model, traffic and targets as the current one. */
export function carryOver(current: Question, other: Question, vocabulary: Vocabulary): Question {
  const follows = (key: Key) =>
    !OWN_TO_TASK.includes(key.name) &&
    key.tasks.includes(current.task) &&
    key.tasks.includes(other.task) &&
    !overriddenBy(current, key);
  const carried = vocabulary.keys.filter(follows).map(({ name }) => [name, current.keys[name] ?? ""]);
  return withKeys(other, Object.fromEntries(carried));
}

/** A preset's keys, and blanks for those that it clears. */
export function presetKeys(name: string, vocabulary: Vocabulary): Keys {
  const keys = vocabulary.keys.filter((key) => PRESET_GROUPS.includes(key.group) && !KEPT.includes(key.name));
  return { ...Object.fromEntries(keys.map((key) => [key.name, ""])), ...PRESETS[name] };
}

/** A key that is swept gains the remedy's value as one more step. */
export function withRemedy(question: Question, remedy: Remedy): Question {
  if (question.task === "fleet") return remedy.keys.reduce((so, key) => withField(so, ...key), question);
  const changes = Object.fromEntries(remedy.keys);
  const vary = question.vary.map((axis) => {
    const [key, values] = splitPair(axis);
    const value = changes[key];
    return value === undefined ? axis : `${key}=${joinList([...splitList(values), value])}`;
  });
  return { ...withKeys(question, changes), vary };
}
