"""Which GPU serves a chat model most cheaply, and what does the fleet for the peak cost?"""

from typing import Any

import inferplan

chat: dict[str, Any] = {
    "model": "Qwen/Qwen3-8B",
    "engine": "vllm",
    "input_tokens": 2000,
    "output_tokens": 300,
    "ttft": "1s",
    "tpot": "20ms",
    "price": {"h100": 2.50, "b200": 5.50},  # USD per GPU-hour: put in your own
}

grid = inferplan.sweep(chat, gpus=1, vary={"gpu": ["h100", "b200"]})
print(grid.to_pandas()[["gpu", "weights", "output_tok_s", "usd_per_million_output_tokens"]])

cheapest = min(grid.rows, key=lambda row: row["usd_per_million_output_tokens"])
fleets = inferplan.plan(chat, gpu=cheapest["gpu"], serving="aggregated", request_rate=100, spare=1)
best = fleets.rows[0]
print(f"{best['gpus_used']} x {best['gpu']} at {best['usd_per_hour']:.2f} USD an hour")
print(best["launch"])

# Any row can be estimated again, here with longer prompts.
print(inferplan.estimate(best, input_tokens=4000).shortfall or "It still meets the targets.")
