/** Lists and pairs, as flags spell them. */

export function splitList(text = ""): string[] {
  const items = text.split(text.includes(";") ? ";" : ",");
  return items.map((item) => item.trim()).filter(Boolean);
}

export function joinList(items: string[]): string {
  return items.some((item) => item.includes(",")) ? `${items.join(";")};` : items.join(",");
}

/** The two sides of `KEY=A,B,C`, or of `GPU=USD`. */
export function splitPair(pair: string): [name: string, value: string] {
  const [name = "", ...rest] = pair.split("=");
  return [name.trim(), rest.join("=")];
}
