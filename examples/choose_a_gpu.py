"""Which GPU serves a chat model most cheaply, and what do 2,000 users at once cost?"""

from typing import Any

import inferplan

chat: dict[str, Any] = {
    "model": "Qwen/Qwen3-8B",
    "engine": "vllm",
    "serving": "aggregated",
    "input_tokens": 2000,
    "output_tokens": 300,
    "ttft": "1s",
    "tpot": "20ms",
    "price": {"h100": 2.50, "b200": 5.50},  # USD per GPU-hour: put in your own
}

grid = inferplan.sweep(chat, gpus=1, vary={"gpu": ["h100", "b200"]})
print(grid.to_pandas()[["gpu", "weights", "output_tok_s", "usd_per_million_output_tokens"]])

cheapest = min(grid.rows, key=lambda row: row["usd_per_million_output_tokens"])
fleets = inferplan.plan(chat, gpu=cheapest["gpu"], concurrency=2000, spare=1, top=1)
best = fleets.rows[0]
print(f"{best['gpus_used']} x {best['gpu']} at {best['usd_per_hour']:.2f} USD an hour")
print(best["launch"])

# Any row can be estimated again, here with longer prompts.
shortfall = inferplan.estimate(best, input_tokens=4000).shortfall
print("With prompts twice as long, it", shortfall or "still meets the targets")
