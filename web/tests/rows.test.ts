/** The app's rows are the command line's, to the last digit. */

import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect } from "@playwright/test";
import { strFromU8, unzipSync } from "fflate";
import { after, commandLine, download, drop, expectSameRows, field, openApp, README, SMALL, settled } from "./app.ts";
import { ROOT, scratchFolder, shell, test } from "./support.ts";

const read = (path: string) => readFileSync(resolve(ROOT, path), "utf8");

const QUESTIONS = {
  "the README's question": README,
  "a simulated percentile": `recommend?${SMALL}&gpus=2&ttft=1s&tpot=20ms&percentile=99&top=3`,
  "a sweep with a blank cell": `sweep?${SMALL}&gpus=2&vary=gpu=h100,b200&vary=tpot=1,20&price=h100=2.5,b200=5.5`,
  conversations: `recommend?${SMALL}&gpus=2&tpot=20ms&turns=4&turn_tokens=300&think_time=2s&tp=1&serving=aggregated&top=2`,
  "a plan": `plan?${SMALL}&request_rate=40&tpot=20ms&headroom=20%25&spare=1&price=h100=2.5&top=3`,
};

for (const [name, question] of Object.entries(QUESTIONS)) {
  test(name, async ({ page, site }) => {
    await openApp(page, `${site}#${question}`);
    await expectSameRows(page);
  });
}

test("a dropped config.json, which the link then holds", async ({ page, site }) => {
  const files = { "config.json": read("tests/fixtures/models/qwen3-30b-a3b-w4a16.json") };
  await openApp(page, `${site}#recommend?${SMALL}&gpus=2&tpot=30ms&engine=vllm`);
  await after(page, () => drop(page, files));
  await expect(page.locator("h1")).toHaveText("config.json");
  const csv = String(await download(page, "CSV"));
  await page.reload();
  await settled(page);
  expect(String(await download(page, "CSV"))).toBe(csv);
  // The command line launches the folder that holds the config, which a browser does not know.
  writeFileSync(resolve(scratchFolder(), "config.json"), files["config.json"]);
  expect(shell(`${await commandLine(page)} --format csv`, scratchFolder()).replaceAll(scratchFolder(), ".")).toBe(csv);
});

test("a second config.json is not read with the quantisation of the first", async ({ page, site }) => {
  const quantised = JSON.parse(read("tests/fixtures/models/qwen3-30b-a3b-w4a16.json"));
  const config = { "config.json": JSON.stringify({ ...quantised, quantization_config: undefined }) };
  await openApp(page, `${site}#recommend?${SMALL}&gpus=1&tpot=30ms&engine=vllm`);
  await drop(page, { ...config, "hf_quant_config.json": "{" });
  await expect(page.getByRole("alert")).toContainText("hf_quant_config.json");
  await after(page, () => drop(page, config));
  expect(page.url()).not.toContain("hf_quant_config");
});

test("a dropped trace takes the place of the lengths", async ({ page, site }) => {
  const lines = Array.from({ length: 300 }, (_, at) => `${at / 4},${200 + ((at * 37) % 900)},${20 + (at % 50)}`);
  const files = { "day.csv": `\uFEFFtimestamp,input_tokens,output_tokens\r\n${lines.join("\r\n")}` };
  await openApp(page, `${site}#recommend?${SMALL}&gpus=1&tpot=30ms&top=2`);
  await after(page, () => drop(page, files));
  await expect(field(page, "input_tokens").locator("input")).toBeDisabled();
  await expectSameRows(page, files);
});

test("a dropped scenario fills the form, and the downloads are what --save writes", async ({ page, site }) => {
  await openApp(page, site);
  await after(page, () => drop(page, { "plan.toml": read("configs/plan.toml") }));
  await expect(page.getByLabel("Requests a second", { exact: true })).toHaveValue("40");
  shell(`inferplan plan ${resolve(ROOT, "configs/plan.toml")} --save saved`, scratchFolder());
  const saved = (path: string) => read(resolve(scratchFolder(), "saved", path));
  const zipped = unzipSync(await download(page, "Launch files"));
  expect(Object.keys(zipped)).toContain("launch/rank-1/serve.sh");
  for (const [path, bytes] of Object.entries(zipped).filter(([path]) => path !== "report.html")) {
    expect(strFromU8(bytes), path).toBe(saved(path));
  }
  // A chart holds unrounded numbers, whose last bit depends on the platform's logarithms.
  const withoutCharts = (html: string) => html.replace(/data-(chart|number)="[^"]*"/g, "");
  expect(withoutCharts(String(await download(page, "Report")))).toBe(withoutCharts(saved("report.html")));
});
