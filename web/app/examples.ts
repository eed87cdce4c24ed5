/** What the app opens on, and its presets. */

import { strToU8 } from "fflate";
import fleet from "../../configs/fleet.toml";
import demand from "../../configs/fleet-chat.csv";
import type { Files, Keys, Question, Task } from "./protocol.ts";

/** Each replaces the traffic and the targets, but not the load. */
export const PRESETS: Record<string, Keys> = {
  Chat: { input_tokens: "2000", output_tokens: "400", ttft: "1s", tpot: "30ms" },
  Retrieval: { input_tokens: "12000", shared_prefix_tokens: "1000", output_tokens: "300", ttft: "3s", tpot: "40ms" },
  Agents: {
    input_tokens: "12000",
    shared_prefix_tokens: "8000",
    output_tokens: "300",
    turns: "12",
    turn_tokens: "1500",
    think_time: "3s",
    ttft: "2s",
    tpot: "20ms",
  },
  Batch: { input_tokens: "3000", output_tokens: "600", ttft: "60s", tpot: "200ms" },
};

const COMMON: Keys = {
  model: "Qwen/Qwen3.5-35B-A3B",
  gpu: "h200",
  engine: "sglang",
  price: "h100=2.50,h200=3.20,b200=5.50",
  ...PRESETS.Chat,
};

export const EXAMPLES: Record<Task, Question> = {
  recommend: { task: "recommend", keys: { ...COMMON, gpus: "8" }, vary: [], document: "" },
  sweep: {
    task: "sweep",
    keys: { ...COMMON, gpus: "8" },
    vary: ["gpu=h100,h200,b200", "tpot=10..40:10"],
    document: "",
  },
  plan: { task: "plan", keys: { ...COMMON, request_rate: "200", headroom: "20%", spare: "1" }, vary: [], document: "" },
  fleet: { task: "fleet", keys: {}, vary: [], document: fleet },
};

export const EXAMPLE_FILES: Files = new Map([["fleet-chat.csv", strToU8(demand)]]);

export const NEW_SERVICE: Keys = { model: "Qwen/Qwen3-8B", ...PRESETS.Chat, request_rate: "10" };
