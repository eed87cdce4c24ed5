/** The page that `--save` writes, as its readers use it. */

import { copyFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect } from "@playwright/test";
import {
  copied,
  expectNoSidewaysScroll,
  HOSTILE,
  openReport,
  PHONE,
  ROOT,
  scratchFolder,
  section,
  tabTo,
  test,
} from "./support.ts";

const SMALL = "--model qwen3-8b --engine sglang --osl 200 --weights fp8 --kv fp8";
const PINNED = `${SMALL} --gpus 1 --serving aggregated --max-batch-tokens 8192`;
const RECOMMEND = `recommend ${SMALL} --isl 2000 --gpu h100,h200 --gpus 8 --ttft 1s --tpot 15ms --top 12`;
const SWEEP = `sweep ${PINNED} --vary input_tokens=500..16000:x2 --vary tpot=1,10,15,20,30,50 --vary gpu=h100,b200 --price h100=2.5,b200=9`;
const WIDE = `sweep ${PINNED} --gpu h100 --price h100=2.5 --vary input_tokens=500,8000 --vary tpot=1..57:4`;
const PLAN = `plan ${SMALL} --isl 2000 --gpu h100,h200 --serving aggregated --tp 1,2 --concurrency 400 --tpot 20ms --price h100=2.5,h200=3.5`;

test("the menu and what is copied agree after Back", async ({ page }) => {
  const rows = await openReport(page, `${RECOMMEND} --serving aggregated`);
  const details = section(page, "Time, memory and launch");
  await details.getByRole("combobox").selectOption({ index: 2 });
  await page.goto("about:blank");
  await page.goBack();
  await expect(details.getByRole("combobox")).toHaveValue(/^Rank 3/);
  await page.evaluate(() => {
    navigator.clipboard.writeText = async (text) => void Object.assign(window, { text });
  });
  await details.locator(".command + .copy:visible").click();
  expect(await page.evaluate(() => Reflect.get(window, "text"))).toBe(rows[2]?.launch);
});

test("a ranking sorts and filters, and its rows still open their own details", async ({ page }) => {
  const rows = await openReport(page, `${RECOMMEND} --serving aggregated`);
  const ranking = section(page, "Ranking");
  await ranking.getByRole("button", { name: "#" }).click({ clickCount: 2 });
  await ranking.locator("tbody tr").first().click();
  await expect(page.getByRole("dialog")).toHaveAccessibleName(new RegExp(`^Rank ${rows.length}:`));
  expect(await copied(page.locator("dialog .command + .copy"))).toBe(rows.at(-1)?.launch);
  await page.keyboard.press("Escape");
  await ranking.getByRole("searchbox").fill("h200");
  await expect(ranking.locator("tbody tr:visible")).toHaveCount(rows.filter((row) => row.gpu === "h200").length);
});

test("points name their GPU and open their row, and a chart says what it leaves out", async ({ page }) => {
  const rows = await openReport(page, RECOMMEND);
  const chart = section(page, "Throughput against latency").locator(".view:visible");
  const dots = await chart.locator("circle.marked").evaluateAll((dots) => dots.map((dot) => dot.ariaLabel));
  expect(dots.map((dot) => dot?.match(/H[12]00/)?.[0].toLowerCase())).toEqual(rows.slice(0, 10).map((row) => row.gpu));
  await expect(chart.locator(".dot-label").first()).toHaveText(String(rows[0]?.gpu).toUpperCase());
  await expect(chart.locator(".omitted")).toContainText("the first 10 of 12 rows");
  await chart.locator("circle.marked").first().hover({ force: true });
  await expect(chart.locator(".tip")).toContainText(/^1\. 8 H[12]00/);
  await chart.locator("circle.marked").first().click({ force: true });
  await expect(page.getByRole("dialog")).toContainText("Memory of one");
});

test("a disaggregated row shows the command of every role", async ({ page }) => {
  await openReport(page, `recommend ${SMALL} --isl 2000 --gpu h100 --gpus 2 --tpot 15ms --serving disaggregated`);
  const view = page.locator(".details .view:visible");
  await expect(view.locator("h4")).toHaveText([/^Prefill/, /^Decode/, /^Router/]);
  await expect(view.locator(".command")).toHaveText([/mode prefill/, /mode decode/, /--pd-disaggregation/]);
});

test("the trend keeps every line", async ({ page }) => {
  const rows = await openReport(page, SWEEP);
  const trend = section(page, "The trend").locator(".view:visible");
  const feasible = rows.filter((row) => row.why === null);
  await expect(trend.locator("circle")).toHaveCount(feasible.length);
  // Nothing meets the tightest of the six targets.
  await expect(trend.locator(".legend button", { hasText: "b200" })).toHaveCount(5);
  await expect(page.locator("section:not(.details) .omitted")).toHaveCount(0);
});

test("a priced sweep says which GPU is best and which is cheapest at each setting", async ({ page }) => {
  const rows = await openReport(page, SWEEP);
  const leaders = (column: string, sign: number) =>
    Array.from({ length: rows.length / 2 }, (_, at) => {
      const pair = rows.slice(2 * at, 2 * at + 2).filter((row) => row.why === null);
      const [leader] = pair.sort((a, b) => sign * (Number(a[column]) - Number(b[column])));
      return String(leader?.gpu ?? "-").toUpperCase();
    });
  const choice = section(page, "Which GPU to choose");
  await expect(choice.locator("td:nth-child(3)")).toHaveText(leaders("output_tok_s", -1));
  await expect(choice.locator("td:nth-child(6)")).toHaveText(leaders("usd_per_million_output_tokens", 1));
  await expect(choice.locator("dt")).toHaveText(["Best", "Cheapest"]);
});

test("a sweep prints whole and readable", async ({ page }) => {
  await openReport(page, WIDE);
  const texts = (selector: string) => page.locator(selector).allTextContents();
  const onScreen = new Set(await texts(".scroll :is(th, td)"));
  await page.setViewportSize({ width: 703, height: 1000 });
  await page.emulateMedia({ media: "print" });
  await expect(page.locator(".printed").first()).toBeVisible();
  expect(new Set(await texts(".printed :is(th, td)"))).toEqual(onScreen);
  await expect(page.locator(".view:not(:visible), .chart:not(:has(circle)), .scroll:visible")).toHaveCount(0);
  await expectNoSidewaysScroll(page);
  const sizes = await page
    .locator("main *:visible")
    .evaluateAll((nodes) => nodes.map((node) => getComputedStyle(node).fontSize));
  expect(Math.min(...new Set(sizes.map(Number.parseFloat)))).toBeGreaterThanOrEqual(11);
});

test("the keyboard reaches a blank cell's reason, a point and a row", async ({ page }) => {
  await openReport(page, WIDE);
  await tabTo(page.locator("td.none").first());
  await page.keyboard.press("Enter");
  await expect(page.getByRole("dialog")).toContainText("tpot 1ms: No deployment");
  await page.keyboard.press("Escape");
  await expect(page.locator("td.none").first()).toBeFocused();

  await tabTo(page.locator("circle").first());
  await page.keyboard.press("ArrowRight");
  const tip = await page.locator(".tip:visible").innerText();
  await page.keyboard.press("Enter");
  await expect(page.getByRole("dialog")).toHaveAccessibleName(new RegExp(`^input_tokens 500, ${tip.split("\n")[1]}`));
  await page.keyboard.press("Escape");

  await tabTo(section(page, "Every cell").locator("tr[data-detail]").first());
  await page.keyboard.press("Space");
  await expect(page.getByRole("dialog")).toContainText("sglang");
});

test.describe("on a phone", () => {
  test.use(PHONE);

  test("a tap opens a reason and a point, and rows keep their labels", async ({ page }) => {
    await openReport(page, WIDE);
    await expectNoSidewaysScroll(page);
    for (const [selector, text] of [
      ["td.none", "No deployment"],
      ["circle", "Time by operator"],
    ] as const) {
      await page.locator(selector).first().tap({ force: true });
      await expect(page.getByRole("dialog")).toContainText(text);
      await page.getByRole("button", { name: "Close" }).tap();
    }
    for (const box of await page.locator(".scroll:visible").all()) {
      await box.scrollIntoViewIfNeeded();
      await box.evaluate((box) => box.scrollTo(box.scrollWidth, 0));
      await expect(box.locator("tbody tr > *").first()).toBeInViewport({ ratio: 0.9 });
    }
  });
});

test("a plan opens on its monthly cost, its runner-up and its risks", async ({ page }) => {
  const [best] = await openReport(page, PLAN);
  const monthly = `$${Math.round(Number(best?.usd_per_hour) * 730).toLocaleString("en")}`;
  await expect(page.locator(".figures strong").first()).toHaveText(monthly);
  await expect(page.locator(".headline")).toContainText(`${monthly} a month`);
  const first = page.locator("section").first();
  await expect(first).toBeInViewport({ ratio: 1 });
  await expect(first).toContainText(/Runner-up.*a month/s);
  await expect(first.locator("dt")).toContainText(["Speed", "Proof"]);
  await expect(first).not.toContainText(/TTFT|TPOT|tp\d|fp8|kernel|--/);
});

test("a long report says where it is cut short", async ({ page }) => {
  await openReport(page, `sweep ${PINNED} --gpu h100 --concurrency 4 --vary input_tokens=100..360 --top 1`);
  await section(page, "Every cell").locator("tbody tr").last().click();
  await expect(page.getByRole("dialog")).toContainText("the first 250 of 261");
});

test("a hostile name is shown and not obeyed", async ({ page }) => {
  const name = `${HOSTILE}.toml`;
  copyFileSync(resolve(ROOT, "models/qwen3-8b.toml"), resolve(scratchFolder(), name));
  const quoted = `'${name.replaceAll("'", "'\\''")}'`;
  await openReport(
    page,
    `sweep --gpu h100 --gpus 1 --engine sglang --isl 500 --osl 100 --vary tpot=1,30 --vary model=qwen3-8b,${quoted}`,
  );
  await expect(page.locator("h1")).toContainText(HOSTILE);
  await page.locator("td.none").nth(1).click();
  await expect(page.getByRole("dialog")).toContainText(HOSTILE);
  await expect(page.locator("img")).toHaveCount(0);
});
