/** The app, as a visitor uses it. */

import { expect } from "@playwright/test";
import { after, commandLine, drop, field, openApp, SMALL, settled } from "./app.ts";
import { copied, expectNoSidewaysScroll, HOSTILE, PHONE, section, shell, tabTo, test } from "./support.ts";

const RECOMMEND = `recommend?${SMALL}&gpus=2&tpot=20ms&serving=aggregated`;

test("it opens on an answer, follows the form, and asks only for its own files", async ({ page, site }) => {
  const requests: string[] = [];
  page.context().on("request", (request) => requests.push(`${request.method()} ${request.url()}`));
  await openApp(page, site);
  await expect(page.locator(".headline")).toContainText("on 8 H200");
  await after(page, () => page.getByLabel("Most GPUs").fill("4"));
  await after(page, () => field(page, "model").getByRole("combobox").selectOption("Qwen/Qwen3-8B"));
  await expect(page.locator(".headline")).toContainText("Qwen3-8B on 4 H200");
  const isOwnFile = (request: string) => request.startsWith(`GET ${site}`) && !/[?=]/.test(request);
  expect(requests.filter((request) => !isOwnFile(request))).toEqual([]);
});

test("every preset and every kind of question has an answer", async ({ page, site }) => {
  await openApp(page, site);
  const headlines = new Set<string>();
  for (const name of ["Retrieval", "Agents", "Batch", "Chat", /^Sweep/, /^Plan/]) {
    await after(page, () => page.getByRole("button", { name, exact: true }).click());
    await expect(page.locator(".figures strong").first()).toBeVisible();
    headlines.add(await page.locator(".headline").innerText());
  }
  expect(headlines.size).toBe(6);
});

test("the form has every flag of the command, with its help", async ({ page, site }) => {
  await openApp(page, `${site}#${RECOMMEND}`);
  const keys = JSON.parse(shell("inferplan schema")).properties;
  const flags = [...shell("inferplan recommend --help").matchAll(/^ +--([a-z0-9-]+)/gm)];
  const names = flags
    .map(([, flag = ""]) => flag.replaceAll("-", "_"))
    .filter((name) => name in keys && name !== "format");
  expect(names.length).toBeGreaterThan(40);
  for (const name of names) await expect(field(page, name)).toHaveCount(1);
  await expect(field(page, "tp")).toBeHidden();
  await page.locator("summary", { hasText: "Layout" }).click();
  await expect(field(page, "tp")).toContainText(keys.tp.description);
});

test("a link reproduces the answer", async ({ page, site }) => {
  await openApp(page, `${site}#sweep`);
  await after(page, () => page.getByLabel("Prompt tokens").fill("700"));
  const [link, answer] = [
    await copied(page.getByRole("button", { name: /Copy link|Copied/ })),
    await page.locator(".answer").innerText(),
  ];
  await page.goto("about:blank");
  await openApp(page, link);
  expect(await page.locator(".answer").innerText()).toBe(answer);
});

test("the app's style leaves the report's tables alone", async ({ page, site }) => {
  await openApp(page, `${site}#sweep`);
  const displays = await page
    .locator(".heat td")
    .evaluateAll((cells) => cells.map((cell) => getComputedStyle(cell).display));
  expect(new Set(displays)).toEqual(new Set(["table-cell"]));
});

test("errors stand beside their fields, even folded ones, and go when mended", async ({ page, site }) => {
  await openApp(page, `${site}#${RECOMMEND}&tp=0&ttft=soon&colour=red`, "refused");
  await expect(field(page, "tp").getByRole("alert")).toBeVisible();
  await expect(field(page, "ttft").getByRole("alert")).toContainText("soon");
  await expect(field(page, "colour").getByRole("alert")).toContainText("unknown key");
  await field(page, "colour").getByRole("textbox").clear();
  await field(page, "tp").getByRole("textbox").clear();
  await after(page, () => field(page, "ttft").getByRole("textbox").fill("2s"));
  await expect(page.getByRole("alert")).toHaveCount(0);
  await drop(page, { "broken.toml": "gpus = [" });
  await expect(page.getByRole("alert")).toContainText("broken.toml: line 1");
});

test("one click applies the remedy of an infeasible question", async ({ page, site }) => {
  await openApp(page, `${site}#${RECOMMEND}&tpot=1ms`);
  await expect(page.locator(".headline")).toContainText("Nothing is feasible");
  await after(page, () => page.getByRole("button", { name: /^Raise tpot/ }).click());
  await expect(page.locator(".headline")).toContainText("Serve");
  await expect(page.getByLabel("Each token (TPOT)")).not.toHaveValue("1ms");
});

test("advice that names a flag is a button", async ({ page, site }) => {
  await openApp(page, `${site}#recommend?${SMALL}&gpus=1&input_tokens=30000&output_tokens=5&concurrency=20`);
  await page.getByRole("button", { name: "ttft", exact: true }).click();
  await expect(page.getByLabel("First token (TTFT)")).toBeFocused();
  await after(page, () => page.goto(`${site}#sweep?${SMALL}&gpus=1&vary=tpot=10,20`));
  await after(page, () => page.getByRole("button", { name: "confidence 0.9" }).click());
  await expect(page.getByLabel("Confidence")).toHaveValue("0.9");
});

test("a long search shows its progress, leaves the page free, and can be cancelled", async ({ page, site }) => {
  await openApp(page, `${site}#sweep?${SMALL}&gpus=8&tpot=20ms&vary=input_tokens=100..20000`, "searching");
  await expect(page.getByRole("status").first()).toContainText(/\d+ of 19901 cells/);
  await page.getByRole("button", { name: "Cancel" }).click();
  await settled(page, "cancelled");
  await after(page, () => field(page, "vary.0").getByRole("textbox").fill("100,200"));
  await expect(page.locator(".headline")).toContainText("In 2 cells");
});

test("every row opens its details, even past the report's limit", async ({ page, site }) => {
  await openApp(page, `${site}#sweep?${SMALL}&gpus=1&concurrency=4&weights=fp8&vary=input_tokens=100..360`);
  await section(page, "Every cell").locator("tbody tr").last().click();
  await expect(page.getByRole("dialog")).toHaveAccessibleName(/^input_tokens 360/);
  await expect(page.getByRole("dialog")).toContainText(/Time by operator.*Memory of one GPU.*serve\.sh/s);
});

test("pinned rows of two questions stand side by side", async ({ page, site }) => {
  await openApp(page, `${site}#${RECOMMEND}`);
  await section(page, "Ranking").getByRole("button", { name: "Pin to compare" }).nth(1).click();
  await after(page, () => page.getByLabel("Most GPUs").fill("4"));
  await page.locator("circle.marked").first().click({ force: true });
  await page.getByRole("dialog").getByRole("button", { name: "Pin to compare" }).click();
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Compare", exact: true }).click();
  const comparison = page.getByRole("dialog");
  await expect(comparison.locator("thead th")).toContainText(["Rank 2", "Rank 1"]);
  await expect(comparison.getByRole("row", { name: /^GPUs used/ }).locator("td")).toHaveText(["2", "4"]);
  await expect(comparison.locator(".command")).toHaveCount(2);
});

test("the keyboard alone changes the question and opens a row", async ({ page, site }) => {
  await openApp(page, `${site}#${RECOMMEND}`);
  await tabTo(page.getByRole("button", { name: "Batch" }));
  await after(page, () => page.keyboard.press("Enter"));
  await tabTo(section(page, "Ranking").locator("tbody tr").first());
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("dialog")).toHaveAccessibleName(/^Rank 2/);
});

test("text from a link or a file stays text", async ({ page, site }) => {
  const text = encodeURIComponent(HOSTILE);
  await openApp(page, `${site}#${RECOMMEND}&model=${text}&gpu=${text}&${text}=1&vary=${text}&__proto__=1`, "refused");
  await expect(field(page, "model").getByRole("alert")).toContainText(HOSTILE);
  await after(page, () => page.goto(`${site}#${RECOMMEND}`));
  await after(page, () => drop(page, { [`${HOSTILE}.toml`]: shell("cat models/qwen3-8b.toml") }));
  await expect(page.locator("h1")).toContainText(HOSTILE);
  expect(shell(`printf '%s\\n' ${await commandLine(page)}`)).toContain(`\n${HOSTILE}.toml\n`);
  await section(page, "Ranking").getByRole("button", { name: "Pin to compare" }).first().click();
  await page.getByRole("button", { name: "Compare", exact: true }).click();
  await expect(page.getByRole("dialog")).toContainText(HOSTILE);
  await expect(page.locator("img:not(.brand img)")).toHaveCount(0);
});

test.describe("on a phone in dark mode", () => {
  test.use({ ...PHONE, colorScheme: "dark" });

  test("the answer comes first, and the form is one tap away", async ({ page, site }) => {
    await openApp(page, site);
    await expect(page.locator(".headline")).toBeInViewport();
    await expect(page.locator("body")).toHaveCSS("background-color", "rgb(17, 22, 29)");
    await page.getByRole("button", { name: "Change the question" }).tap();
    await after(page, () => page.getByRole("button", { name: /^Sweep/ }).tap());
    await expect(page.getByLabel("Prompt tokens")).toBeVisible();
    await expectNoSidewaysScroll(page);
  });
});
