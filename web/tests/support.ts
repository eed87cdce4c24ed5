import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { test as base, expect, type Locator, type Page } from "@playwright/test";
import sirv from "sirv";

export const ROOT = resolve(import.meta.dirname, "../..");
export const PHONE = { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true };
/** A name that a page or a shell might obey. */
export const HOSTILE = `a"b'$(true)<img src=x onerror="window.obeyed=1">`;

export type Row = Record<string, string | number | boolean | null>;

/** Runs a shell line in which `inferplan` is the command: `$INFERPLAN`, or else the debug build. */
export function shell(line: string, cwd = ROOT): string {
  const env = { INFERPLAN: resolve(ROOT, "target/debug/inferplan"), ...process.env };
  const script = `inferplan() { "$INFERPLAN" "$@"; }; ${line}`;
  return execFileSync("bash", ["-c", script], { cwd, env, encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 });
}

export function scratchFolder(): string {
  const folder = base.info().outputPath();
  mkdirSync(folder, { recursive: true });
  return folder;
}

const saved = new Map<string, string>();

/** Opens the report of a question, and gives its rows. Each question is asked once. */
export async function openReport(page: Page, question: string): Promise<Row[]> {
  const folder = saved.get(question) ?? resolve(scratchFolder(), "saved");
  if (!saved.has(question)) shell(`inferplan ${question} --save saved`, scratchFolder());
  saved.set(question, folder);
  await page.goto(pathToFileURL(resolve(folder, "report.html")).href);
  return JSON.parse(readFileSync(resolve(folder, "result.json"), "utf8")).rows;
}

export function section(page: Page, title: string): Locator {
  return page.locator("section", { has: page.getByRole("heading", { name: title, exact: true }) });
}

export async function copied(button: Locator): Promise<string> {
  await button.click();
  await expect(button).toHaveAttribute("data-copied");
  return button.page().evaluate(() => navigator.clipboard.readText());
}

export async function expectNoSidewaysScroll(page: Page): Promise<void> {
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  expect(width).toBeLessThanOrEqual(page.viewportSize()?.width ?? 0);
}

/** Presses Tab until the element has the focus. */
export async function tabTo(element: Locator): Promise<void> {
  for (let presses = 0; presses < 150; presses++) {
    await element.page().keyboard.press("Tab");
    if (await element.evaluate((node) => node === document.activeElement)) return;
  }
  throw new Error("Tab does not reach the element");
}

/** `site` serves web/dist from a subfolder, as GitHub Pages does. Any error on a page fails its test. */
export const test = base.extend<{ strict: undefined }, { site: string }>({
  site: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from this pattern
    async ({}, use) => {
      const server = createServer(sirv(resolve(ROOT, "web"), { dev: true }));
      await new Promise<void>((listening) => server.listen(0, "127.0.0.1", listening));
      await use(`http://127.0.0.1:${(server.address() as AddressInfo).port}/dist/`);
      server.close();
    },
    { scope: "worker" },
  ],
  strict: [
    async ({ page }, use) => {
      const errors: string[] = [];
      page.on("pageerror", (error) => errors.push(error.message));
      page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
      await use(undefined);
      expect(errors).toEqual([]);
      expect(await page.evaluate(() => "obeyed" in window)).toBe(false);
    },
    { auto: true },
  ],
});
