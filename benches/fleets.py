#!/usr/bin/env python3
"""Seeded fleets over a week, on four types of GPU: `python3 benches/fleets.py SERVICES FOLDER`."""

import math
import random
import sys
from pathlib import Path

HOURS = 168
# A name, the GPUs owned for every ten services, and the prices on demand and reserved.
GPUS = [
    ("h100", 64, 2.9, 1.9),
    ("h200", 32, 3.6, 2.3),
    ("b200", 0, 6.0, 4.0),
    ("l40s", 16, 1.1, 0.7),
]
# A model, and a usual peak in requests a second.
MODELS = [
    ("Qwen/Qwen3.5-35B-A3B", 400),
    ("Qwen/Qwen3-8B", 600),
    ("Qwen/Qwen3-32B", 100),
    ("gpt-oss-120b", 150),
    ("llama-3.3-70b", 40),
    ("Qwen/Qwen3.5-397B-A17B", 40),
    ("Qwen/Qwen3.5-27B", 60),
    ("gpt-oss-20b", 300),
    ("deepseek-v3", 20),
    ("llama-3.1-8b", 200),
]


def demand(rng: random.Random, peak: float) -> str:
    """A daily swing with a quiet weekend and some noise."""
    busiest, depth, weekend = rng.uniform(10, 22), rng.uniform(0.4, 0.8), rng.uniform(0.5, 1)
    rows = ["hour,request_rate"]
    for hour in range(HOURS):
        daily = 1 - depth * (1 - math.cos((hour - busiest) / 24 * math.tau)) / 2
        rate = peak * daily * (weekend if hour >= 120 else 1) * rng.uniform(0.92, 1.08)
        rows.append(f"{hour},{rate:.2f}")
    return "\n".join(rows) + "\n"


def write_fleet(services: int, folder: Path) -> Path:
    """One service in ten is a batch, and one in five has p99 targets. No engine is pinned."""
    rng = random.Random(1)
    lines = ['growth = "10%"', 'headroom = "10%"']
    for name, owned, price, reserved in GPUS:
        lines += ["[[gpu]]", f'name = "{name}"', f"owned = {owned * math.ceil(services / 10)}"]
        lines += [f"price = {price}", f"reserved_price = {reserved}"]
    for place in range(services):
        model, usual = MODELS[place % len(MODELS)]
        peak = usual * rng.uniform(0.5, 1.5)
        lines += ["[[service]]", f'name = "s{place}"', f'model = "{model}"']
        lines += [f"input_tokens = {rng.randrange(1000, 4001, 100)}"]
        lines += [f"output_tokens = {rng.randrange(200, 801, 50)}"]
        if place % 10 == 9:
            lines += [f"requests_per_day = {round(peak * 30_000)}", "deadline = 12"]
            continue
        (folder / f"s{place}.csv").write_text(demand(rng, peak))
        lines += [f'demand = "s{place}.csv"', 'ttft = "2s"', f"tpot = {rng.choice([30, 40, 50])}"]
        lines += ["percentile = 99"] * (place % 5 == 2) + ["spare = 1"] * (place % 3 == 0)
    (folder / "fleet.toml").write_text("\n".join(lines) + "\n")
    return folder / "fleet.toml"


if __name__ == "__main__":
    print(write_fleet(int(sys.argv[1]), Path(sys.argv[2])))
