/** Steps in the app that its tests and its benchmark share. */

import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect, type Locator, type Page } from "@playwright/test";
import { scratchFolder, shell } from "./support.ts";

export const SMALL = "model=qwen3-8b&gpu=h100&engine=sglang&input_tokens=2000&output_tokens=200";
export const README =
  "recommend?model=Qwen/Qwen3.5-397B-A17B&gpu=b200&gpus=8&engine=sglang&input_tokens=4000&output_tokens=1000&ttft=2s&tpot=30ms";

export async function settled(page: Page, state = "answered"): Promise<void> {
  await expect(page.locator("main")).toHaveAttribute("data-state", state, { timeout: 120_000 });
}

export async function openApp(page: Page, address: string, state = "answered"): Promise<void> {
  await page.goto(address);
  await settled(page, state);
}

/** Makes a change, and waits for the search that it starts. */
export async function after(page: Page, change: () => Promise<unknown>, state = "answered"): Promise<void> {
  const searches = () => page.evaluate(() => performance.getEntriesByName("search").length);
  const before = await searches();
  await change();
  await expect.poll(searches, { timeout: 120_000 }).toBeGreaterThan(before);
  await settled(page, state);
}

export function field(page: Page, name: string): Locator {
  return page.locator(`[data-field="${name}"]`);
}

export async function download(page: Page, name: string): Promise<Buffer> {
  const started = page.waitForEvent("download");
  await page.getByRole("button", { name: `Download: ${name}` }).click();
  return readFileSync(await (await started).path());
}

export async function commandLine(page: Page): Promise<string> {
  return (await page.locator(".command-line pre").textContent()) ?? "";
}

export async function drop(page: Page, files: Record<string, string>): Promise<void> {
  const dataTransfer = await page.evaluateHandle((files) => {
    const transfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
    return transfer;
  }, files);
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

/** Runs the command that the app shows, in a folder that holds the files. */
export async function expectSameRows(page: Page, files: Record<string, string> = {}): Promise<void> {
  for (const [name, text] of Object.entries(files)) writeFileSync(resolve(scratchFolder(), name), text);
  const csv = String(await download(page, "CSV"));
  expect(csv.split("\n").length).toBeGreaterThan(2);
  expect(csv).toBe(shell(`${await commandLine(page)} --format csv`, scratchFolder()));
}
