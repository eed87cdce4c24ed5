/** Plain words for the keys that most users need. Any other key goes by its own name. */

type Label = [label: string, blankMeans?: string];

export const LABELS: Record<string, Label> = {
  model: ["Model"],
  gpu: ["GPU types"],
  gpus: ["Most GPUs"],
  engine: ["Engines"],
  input_tokens: ["Prompt tokens"],
  output_tokens: ["Answer tokens"],
  shared_prefix_tokens: ["Shared prefix tokens", "None"],
  turns: ["Conversation turns", "1"],
  turn_tokens: ["New tokens a turn"],
  think_time: ["Pause between turns", "None"],
  request_rate: ["Requests a second"],
  concurrency: ["Concurrent users"],
  ttft: ["First token (TTFT)", "No limit"],
  tpot: ["Each token (TPOT)", "No limit"],
  percentile: ["Percentile", "Mean"],
  confidence: ["Confidence", "Such as 90%"],
  headroom: ["Headroom", "None"],
  spare: ["Spare replicas", "None"],
  price: ["Dollars for a GPU-hour"],
};

/** The keys of a fleet file that are not a scenario's. */
export const FLEET_KEYS: Record<string, { label: Label; help: string }> = {
  name: { label: ["Name"], help: "What the answer calls it" },
  owned: { label: ["Owned", "None"], help: "GPUs that are already paid for" },
  price: { label: ["On demand, $/hour", "Not for rent"], help: "Dollars for each GPU-hour in use" },
  reserved_price: {
    label: ["Reserved, $/hour", "Not for rent"],
    help: "Dollars for a GPU-hour, billed for every hour",
  },
  growth: { label: ["Growth a month", "None"], help: "Such as 15%" },
  demand: { label: ["Demand file"], help: "A CSV with `hour` or `timestamp`, and `requests` or `request_rate`" },
  requests_per_day: { label: ["Requests a day"], help: "A volume that may run in any hours before its deadline" },
  start: { label: ["Ready at", "00:00"], help: "The hour of the day at which the work arrives" },
  deadline: { label: ["Done by", "A day later"], help: "The hour of the day by which the work is done" },
  api_input_price: { label: ["API, $/million input"], help: "An API's price to compare with" },
  api_output_price: { label: ["API, $/million output"], help: "An API's price to compare with" },
};
