/** The app's budgets: what a first visit transfers, and its speed beside the command on one thread. */

import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { expect, type Page } from "@playwright/test";
import { after, commandLine, openApp, README } from "./app.ts";
import { ROOT, test } from "./support.ts";

const MOST_MEGABYTES = 12;
const MOST_TIMES_NATIVE = 3;
const RUNS = 7;

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
const lastSearchMs = (page: Page) =>
  page.evaluate(() => performance.getEntriesByName("search").at(-1)?.duration ?? Number.NaN);

function nativeMs(command: string): number {
  const program = process.env.INFERPLAN ?? resolve(ROOT, "target/release/inferplan");
  const start = performance.now();
  execFileSync(program, command.split(" ").slice(1), { env: { RAYON_NUM_THREADS: "1" } });
  return performance.now() - start;
}

test("a first visit is small, from a server that compresses nothing", async ({ page, site }) => {
  const sizes: Promise<number>[] = [];
  page.on("response", (response) => sizes.push(response.headerValue("content-length").then(Number)));
  await openApp(page, site);
  const megabytes = (await Promise.all(sizes)).reduce((a, b) => a + b) / 1e6;
  console.log(`Transferred: ${megabytes.toFixed(2)} MB in ${sizes.length} files (budget: ${MOST_MEGABYTES})`);
  expect(megabytes).toBeLessThanOrEqual(MOST_MEGABYTES);
});

test("the README's question is nearly as quick as on the command line", async ({ browser, site }) => {
  const times: Record<"native" | "first" | "later", number[]> = { native: [], first: [], later: [] };
  for (let run = 0; run < RUNS; run++) {
    // A page of its own has compiled and loaded nothing yet, like a new process.
    const page = await browser.newPage();
    await openApp(page, `${site}#${README}`);
    times.first.push(await lastSearchMs(page));
    const command = await commandLine(page);
    await after(page, () => page.getByLabel("Most GPUs").fill("4"));
    await after(page, () => page.getByLabel("Most GPUs").fill("8"));
    times.later.push(await lastSearchMs(page));
    await page.close();
    times.native.push(nativeMs(command));
  }
  const native = median(times.native);
  console.log(`Command line, one thread: ${native.toFixed(0)} ms`);
  for (const [name, ms] of [
    ["first on a new page", median(times.first)],
    ["after another", median(times.later)],
  ] as const) {
    console.log(`App, ${name}: ${ms.toFixed(0)} ms, ${(ms / native).toFixed(2)} times (budget: ${MOST_TIMES_NATIVE})`);
    expect.soft(ms / native).toBeLessThanOrEqual(MOST_TIMES_NATIVE);
  }
});
