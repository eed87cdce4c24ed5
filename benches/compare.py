#!/usr/bin/env python3
"""Times whole processes of inferplan beside AIConfigurator's, and checks how inferplan scales.

    cargo build --release
    python3 -m venv /tmp/peer && /tmp/peer/bin/pip install aiconfigurator==0.12.0
    python3 benches/compare.py --peer /tmp/peer/bin/aiconfigurator

Without --peer, only inferplan is timed and nothing is compared with it. Prints Markdown tables, and
exits 1 if a check fails. Needs Linux and GNU time, which measures the peak memory.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

INPUT_TOKENS = 4000
OUTPUT_TOKENS = 1000
TPOT_MS = 30


@dataclass(frozen=True)
class Scenario:
    model: str
    gpu: str
    gpus: int
    ttft_ms: int

    def __str__(self) -> str:
        return f"{self.model}, {self.gpus} {self.gpu.upper()}"

    def ours(self, gpus: int | None = None) -> list[str]:
        return (
            f"recommend --model {self.model} --gpu {self.gpu} --gpus {gpus or self.gpus} "
            f"--engine sglang --input-tokens {INPUT_TOKENS} --output-tokens {OUTPUT_TOKENS} "
            f"--ttft {self.ttft_ms} --tpot {TPOT_MS}"
        ).split()

    def peers(self) -> list[str]:
        return (
            f"cli default --model {self.model} --total-gpus {self.gpus} --system {self.gpu}_sxm "
            f"--backend sglang --isl {INPUT_TOKENS} --osl {OUTPUT_TOKENS} "
            f"--ttft {self.ttft_ms} --tpot {TPOT_MS}"
        ).split()

    def sweep(self, tpots: int) -> list[str]:
        """A grid of ten prompt lengths, ten answer lengths and `tpots` targets from 15 to 60 ms."""
        axes = {
            "input_tokens": [1000 * step for step in range(1, 11)],
            "output_tokens": [200 * step for step in range(1, 11)],
            "tpot": [round(15 + 45 * step / (tpots - 1), 2) for step in range(tpots)],
        }
        fixed = (
            f"sweep --model {self.model} --gpu {self.gpu} --gpus {self.gpus} --engine sglang "
            f"--ttft {self.ttft_ms} --format csv"
        )
        varied = [f"--vary={key}={','.join(map(str, values))}" for key, values in axes.items()]
        return fixed.split() + varied


SCENARIOS = [
    Scenario("Qwen/Qwen3.5-27B", "h100", 8, 1000),
    Scenario("Qwen/Qwen3.5-397B-A17B", "b200", 8, 2000),
    Scenario("deepseek-ai/DeepSeek-V3", "b200", 32, 2000),
]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        took = f"{self.seconds:.2f} s" if self.seconds >= 1 else f"{self.seconds * 1e3:.0f} ms"
        return f"{took}, {self.megabytes:.0f} MB"


def run_once(command: Sequence[str], threads: int | None) -> Cost:
    """A child's own count of its peak memory would include this interpreter's, from before exec."""
    environment = os.environ | ({"RAYON_NUM_THREADS": str(threads)} if threads else {})
    with tempfile.TemporaryDirectory() as folder:
        peak = Path(folder, "peak")
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "--format=%M", f"--output={peak}", *command],
            cwd=folder,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stderr[-2000:]}")
        return Cost(seconds, int(peak.read_text()) * 1024 / 1e6)


@dataclass(frozen=True)
class Program:
    path: Path
    runs: int

    def cost(self, arguments: Sequence[str], threads: int | None = None, runs: int = 0) -> Cost:
        """The median time and the highest peak memory."""
        command = [str(self.path.absolute()), *arguments]
        costs = [run_once(command, threads) for _ in range(runs or self.runs)]
        seconds = statistics.median(cost.seconds for cost in costs)
        return Cost(seconds, max(cost.megabytes for cost in costs))


@dataclass
class Checks:
    rows: list[tuple[str, str, str, str]] = field(default_factory=list)
    failed: bool = False

    def add(self, what: str, value: float, unit: str, goal: str, holds: bool) -> None:
        self.rows.append((what, f"{value:,.1f}{unit}", goal + unit, "yes" if holds else "NO"))
        self.failed |= not holds

    def at_least(self, what: str, value: float, least: float, unit: str = "x") -> None:
        self.add(what, value, unit, f"at least {least:g}", value >= least)

    def at_most(self, what: str, value: float, most: float, unit: str = "x") -> None:
        self.add(what, value, unit, f"at most {most:g}", value <= most)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def compare(ours: Program, peer: Program | None, checks: Checks) -> list[Cost]:
    """Returns the peer's costs, if there is one."""
    rows: list[list[object]] = []
    theirs: list[Cost] = []
    leads: list[float] = []
    for scenario in SCENARIOS:
        means = ours.cost(scenario.ours())
        tails = ours.cost([*scenario.ours(), "--percentile", "99"], runs=3)
        checks.at_most(f"Peak memory: {scenario}", means.megabytes, 100, " MB")
        if peer:
            theirs.append(peer.cost(scenario.peers()))
            leads.append(theirs[-1].seconds / means.seconds)
            checks.at_least(f"Lead: {scenario}", leads[-1], 100)
            checks.at_least(f"Lead at p99: {scenario}", theirs[-1].seconds / tails.seconds, 10)
        rows.append([scenario, means, tails, theirs[-1] if peer else "not run"])
    if leads:
        checks.at_least("Lead: geometric mean", statistics.geometric_mean(leads), 300)
    print_table(["Scenario", "inferplan", "inferplan at p99", "AIConfigurator"], rows)
    return theirs


def scale_budget(ours: Program, checks: Checks) -> None:
    rows: list[list[object]] = []
    for scenario in SCENARIOS:
        small, large = (ours.cost(scenario.ours(gpus)) for gpus in (32, 1024))
        checks.at_most(f"1,024 GPUs over 32: {scenario.model}", large.seconds / small.seconds, 5)
        rows.append([scenario.model, small, large])
    print_table(["Model", "32 GPUs", "1,024 GPUs"], rows)


def scale_threads(ours: Program, checks: Checks) -> None:
    searches = {
        f"{SCENARIOS[-1]}, at p99": [*SCENARIOS[-1].ours(), "--percentile", "99"],
        "A sweep of 1,000 cells": SCENARIOS[0].sweep(10),
    }
    rows: list[list[object]] = []
    for name, arguments in searches.items():
        one, two = (ours.cost(arguments, threads, runs=3) for threads in (1, 2))
        checks.at_least(f"Two threads over one: {name}", one.seconds / two.seconds, 1.6)
        rows.append([name, one, two])
    print_table(["Search", "One thread", "Two threads"], rows)


def scale_sweep(ours: Program, peers_cell: Cost | None, checks: Checks) -> None:
    noise = 1.1
    small = ours.cost(SCENARIOS[0].sweep(10), runs=3)
    large = ours.cost(SCENARIOS[0].sweep(100), runs=1)
    if peers_cell:
        checks.at_most("1,000 cells over the peer's one", small.seconds / peers_cell.seconds, 1)
    checks.at_most("10,000 cells over 1,000", large.seconds / small.seconds, 10 * noise)
    checks.at_most("Peak memory: 10,000 cells", large.megabytes, 300, " MB")
    print_table(["Sweep", "1,000 cells", "10,000 cells"], [[SCENARIOS[0], small, large]])


def main() -> int:
    built = Path(__file__).parent.parent / "target/release/inferplan"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=built, help="inferplan's executable")
    parser.add_argument("--peer", type=Path, help="AIConfigurator 0.12.0's executable")
    parser.add_argument("--runs", type=int, default=11, help="runs of each short search")
    parser.add_argument("--peer-runs", type=int, default=1, help="runs of each of the peer's")
    arguments = parser.parse_args()
    ours = Program(arguments.binary, arguments.runs)
    peer = Program(arguments.peer, arguments.peer_runs) if arguments.peer else None

    print(f"{len(os.sched_getaffinity(0))} cores; median wall time and peak memory.\n")
    checks = Checks()
    theirs = compare(ours, peer, checks)
    scale_budget(ours, checks)
    scale_threads(ours, checks)
    scale_sweep(ours, theirs[0] if theirs else None, checks)
    print_table(["Check", "Measured", "Goal", "Met"], checks.rows)
    return int(checks.failed)


if __name__ == "__main__":
    sys.exit(main())
