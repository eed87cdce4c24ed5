#!/usr/bin/env python3
"""Checks that the solver's winners meet their targets when they are simulated.

Asks `recommend` a seeded grid of ordinary questions, and runs each first row through
`estimate --method simulate`. Exits 1 if fewer than 99% are within 5% of their targets.

    scripts/check_winners.py target/release/inferplan --questions 300
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TOLERANCE = 0.05
REQUIRED_SHARE = 0.99
EXIT_INFEASIBLE = 3

# Each model, with the GPU budgets that people would try it on.
MODELS = {
    "qwen3.5-4b": [1, 2, 4],
    "qwen3-8b": [1, 2, 4, 8],
    "llama-3.1-8b": [1, 2, 8],
    "gpt-oss-20b": [1, 2, 4],
    "qwen3.5-27b": [2, 4, 8],
    "qwen3-32b": [2, 4, 8],
    "qwen3-30b-a3b": [1, 4, 8],
    "qwen3.5-35b-a3b": [2, 4, 8],
    "llama-3.3-70b": [4, 8, 16],
    "gpt-oss-120b": [2, 4, 8],
    "qwen3.5-122b-a10b": [4, 8, 16],
    "qwen3-235b-a22b": [8, 16],
    "qwen3.5-397b-a17b": [8, 16],
    "deepseek-r1": [8, 16, 32],
}
DRAFTING_FAMILIES = ("qwen3.5", "deepseek")

Row = dict[str, Any]


def questions(seed: int) -> Iterator[list[str]]:
    """Yields the flags of `recommend`, without end."""
    draw = random.Random(seed)
    while True:
        model = draw.choice(list(MODELS))
        prompt = draw.choice([256, 500, 1000, 2000, 4000, 8000, 16000])
        keys: dict[str, object] = {
            "model": model,
            "gpu": draw.choice(["h100", "h200", "b200", "gb200"]),
            "gpus": draw.choice(MODELS[model]),
            "engine": draw.choice(["sglang", "vllm", "trtllm"]),
            "isl": prompt,
            "osl": draw.choice([4, 16, 64, 150, 300, 500, 1000, 2000]),
            "ttft": draw.choice([200, 300, 500, 1000, 2000, 5000]),
            "tpot": draw.choice([10, 20, 30, 50, 100]),
        }
        if draw.random() < 0.35:
            keys["length-floor"] = draw.choice([0.5, 0.8])
        if draw.random() < 0.2:
            keys["shared-prefix-tokens"] = int(prompt * draw.choice([0.5, 0.9]))
        if draw.random() < 0.4 and model.startswith(DRAFTING_FAMILIES):
            keys["accept-rate"] = draw.choice([0.5, 0.7, 0.85])
        if draw.random() < 0.3 and keys["gpus"] != 1:
            keys["serving"] = draw.choice(["aggregated", "disaggregated"])
        yield [part for key, value in keys.items() for part in (f"--{key}", str(value))]


def ask(binary: Path, *arguments: str) -> str | None:
    """Returns the JSON answer, or None if nothing is feasible or the engine refuses the model."""
    command = [str(binary), *arguments, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return done.stdout
    if arguments[0] == "recommend" and done.returncode in (2, EXIT_INFEASIBLE):
        return None
    sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")


def misses(flags: list[str], winner: Row, simulated: Row) -> list[str]:
    """Describes each target that the simulation exceeds by more than the tolerance."""
    found = []
    for name in ("ttft", "tpot"):
        target = float(flags[flags.index(f"--{name}") + 1])
        solved, got = winner[f"{name}_mean_ms"], simulated[f"{name}_mean_ms"]
        if got > target * (1 + TOLERANCE):
            found.append(f"{name} target {target:g}, solved {solved:.1f}, simulated {got:.1f} ms")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--questions", type=int, default=300, help="how many to ask")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--simulation-seed", type=int, default=99, help="not the search's own, which is 1"
    )
    parser.add_argument("--save", type=Path, help="a folder to keep each answer in")
    parser.add_argument("--solver-only", action="store_true", help="ask with --method steady")
    options = parser.parse_args()
    common = ["--top", "1", *(["--method", "steady"] if options.solver_only else [])]

    answered = held = 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.save or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for number, flags in zip(range(options.questions), questions(options.seed)):
            answer = ask(options.binary, "recommend", *flags, *common)
            if answer is None:
                continue
            path = folder / f"{options.seed}-{number}.json"
            path.write_text(answer)
            simulate = ["--method", "simulate", "--seed", str(options.simulation_seed)]
            again = ask(options.binary, "estimate", str(path), *simulate)
            assert again is not None
            winner, simulated = (json.loads(text)["rows"][0] for text in (answer, again))
            missed = misses(flags, winner, simulated)
            answered += 1
            held += not missed
            if missed:
                print(f"{number}: {' '.join(flags)}\n    {'; '.join(missed)}", flush=True)

    print(f"{held} of {answered} winners hold")
    return 0 if answered > 0 and held >= REQUIRED_SHARE * answered else 1


if __name__ == "__main__":
    sys.exit(main())
