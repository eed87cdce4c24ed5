/** A fleet in the app. */

import { expect } from "@playwright/test";
import { after, drop, expectSameRows, field, openApp, settled } from "./app.ts";
import { expectNoSidewaysScroll, HOSTILE, PHONE, section, test } from "./support.ts";

const DEMAND = `hour,request_rate\n${Array.from({ length: 24 }, (_, hour) => `${hour},${5 + 2 * hour}`).join("\n")}\n`;

function fleet(gpu: string, demand = "request_rate = 40"): string {
  return `engine = "sglang"
serving = "aggregated"
weights = "fp8"
kv = "fp8"
tp = 1

[[gpu]]
name = "h100"
${gpu}

[[service]]
name = "chat"
model = "qwen3-8b"
input_tokens = 4000
output_tokens = 50
tpot = "30ms"
${demand}
`;
}

const link = (document: string) => `#fleet?${new URLSearchParams({ document })}`;

test("a dropped fleet with its demand has the command's rows, and the link holds both", async ({ page, site }) => {
  const document = fleet("owned = 2\nprice = 3.0\nreserved_price = 2.0", 'demand = "day.csv"');
  const files = { "day.csv": DEMAND, "fleet.toml": document };
  await openApp(page, site);
  await after(page, () => drop(page, files));
  await page.reload();
  await settled(page);
  await expectSameRows(page, files);
  await expect(section(page, "GPUs over time").locator(".view:visible .area")).toHaveCount(1);
  await section(page, "What runs").locator("tbody tr").first().click();
  await expect(page.getByRole("dialog")).toContainText(/Time by operator.*sglang/s);
});

test("the fields edit the file, and an error stands beside its own", async ({ page, site }) => {
  await openApp(page, site + link(fleet("price = 3")));
  const monthly = async () => Number((await page.locator(".figures strong").first().innerText()).replace(/\D/g, ""));
  const before = await monthly();
  await field(page, "gpu.0").locator("summary").click();
  await field(page, "gpu.0.price").getByRole("textbox").clear();
  await after(page, () => field(page, "gpu.0.price").getByRole("textbox").pressSequentially("6.00"));
  expect(await monthly()).toBe(2 * before);

  for (const [name, wrong] of [
    ["gpu.0.owned", "some"],
    ["service.0.tpot", "soon"],
    ["service.0.output_tokens", ""],
  ] as const) {
    const input = field(page, name).getByRole("textbox");
    const right = await input.inputValue();
    await after(page, () => input.fill(wrong), "refused");
    await expect(field(page, name).getByRole("alert")).toContainText(wrong);
    await after(page, () => input.fill(right));
  }

  await after(page, () => page.getByRole("button", { name: "Add a service" }).click());
  await after(page, () => field(page, "service.1.name").getByRole("textbox").fill(HOSTILE));
  await after(page, () => field(page, "service.1").getByRole("button", { name: "Daily volume" }).click());
  await expect(section(page, "Services").last().locator("tbody tr")).toContainText(["chat", HOSTILE]);
  await after(page, () => field(page, "service.1").getByRole("button", { name: "Remove" }).click());
  expect(await monthly()).toBe(2 * before);
});

test("one click adds the GPUs that a fleet lacks", async ({ page, site }) => {
  await openApp(page, site + link(fleet("owned = 1")));
  await after(page, () => page.getByRole("button", { name: /^Add \d+ H100/ }).click());
  await expect(page.locator(".headline")).toContainText("The fleet fits on what you own");
});

test.describe("on a phone", () => {
  test.use(PHONE);

  test("the example has an answer, and its form fits", async ({ page, site }) => {
    await openApp(page, `${site}#fleet`);
    await expect(page.locator(".headline")).toContainText("The fleet");
    await page.getByRole("button", { name: "Change the question" }).tap();
    await expect(field(page, "service.0.demand").getByRole("textbox")).toHaveValue(/\.csv$/);
    await expectNoSidewaysScroll(page);
  });
});
