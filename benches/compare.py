#!/usr/bin/env python3
"""Times whole processes of inferplan beside AIConfigurator's, and checks how inferplan scales.

    cargo build --release
    python3 -m venv peer && peer/bin/pip install aiconfigurator==0.12.0
    python3 benches/compare.py --peer peer/bin/aiconfigurator --peer-timings peer.json

Without --peer, only inferplan is timed and nothing is compared with it. Prints Markdown tables, and
exits 1 if a check fails. Needs Linux and GNU time, which measures the CPU time and peak memory.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import zip_longest
from pathlib import Path

from fleets import write_fleet
from questions import HARD_QUESTIONS, ordinary_questions

INPUT_TOKENS = 4000
OUTPUT_TOKENS = 1000
TPOT_MS = 30
INFEASIBLE = 3
PLAN = (
    "plan --model qwen3-8b --gpu h100 --engine vllm --input-tokens 1000 --output-tokens 200 "
    "--ttft 1s --tpot 30 --request-rate"
)
AGENTS = (
    "plan --model minimax-m2.5 --gpu h200 --input-tokens 20000 --output-tokens 400 --turns 20 "
    "--turn-tokens 3000 --think-time 30s --offload-gib 0,150 --ttft 5s --tpot 40ms --percentile 90 "
    "--concurrency"
)
REPLAY = (
    "estimate --model llama-3.3-70b --gpu h200 --engine vllm --tp 4 --workers 8 "
    "--router cache_aware --offload-gib 150"
)
REPLAYED_REQUESTS = 200_000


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
        axes: dict[str, Sequence[float]] = {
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
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        took = f"{self.seconds:.2f} s" if self.seconds >= 1 else f"{self.seconds * 1e3:.0f} ms"
        return f"{took}, {self.megabytes:.0f} MB"


def run_once(command: Sequence[str], threads: int | None, may_be_infeasible: bool) -> Cost:
    """A child's own count of its peak memory would include this interpreter's, from before exec."""
    environment = os.environ | ({"RAYON_NUM_THREADS": str(threads)} if threads else {})
    with tempfile.TemporaryDirectory() as folder:
        usage = Path(folder, "usage")
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "--quiet", "--format=%U %S %M", f"--output={usage}", *command],
            cwd=folder,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0 and not (may_be_infeasible and done.returncode == INFEASIBLE):
            sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stderr[-2000:]}")
        user, system, kibibytes = map(float, usage.read_text().split())
        return Cost(seconds, user + system, kibibytes * 1024 / 1e6)


@dataclass(frozen=True)
class Program:
    path: Path
    runs: int

    def cost(
        self,
        arguments: Sequence[str],
        threads: int | None = None,
        runs: int = 0,
        may_be_infeasible: bool = False,
    ) -> Cost:
        """The median times and the highest peak memory."""
        command = [str(self.path.absolute()), *arguments]
        costs = [run_once(command, threads, may_be_infeasible) for _ in range(runs or self.runs)]
        return Cost(
            statistics.median(cost.seconds for cost in costs),
            statistics.median(cost.cpu_seconds for cost in costs),
            max(cost.megabytes for cost in costs),
        )


@dataclass
class Checks:
    rows: list[tuple[str, str, str, str]] = field(default_factory=list)
    failed: bool = False

    def add(self, what: str, value: float, unit: str, goal: str, holds: bool) -> None:
        self.rows.append(
            (
                what,
                f"{value:,.{0 if value >= 100 else 2}f}{unit}",
                goal + unit,
                "yes" if holds else "NO",
            )
        )
        self.failed |= not holds

    def at_least(self, what: str, value: float, least: float, unit: str = "x") -> None:
        self.add(what, value, unit, f"at least {least:g}", value >= least)

    def at_most(self, what: str, value: float, most: float, unit: str = "x") -> None:
        self.add(what, value, unit, f"at most {most:g}", value <= most)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def time_peer(peer: Program, saved: Path | None) -> list[Cost]:
    """The first scenario is the unit, and always runs. Saved ones are scaled by its change."""
    unit = peer.cost(SCENARIOS[0].peers())
    if saved and saved.exists():
        then = [Cost(**cost) for cost in json.loads(saved.read_text())]
        print(f"The peer's other scenarios are CPU times from {saved}, scaled by the unit.\n")
        scales = [(cost.cpu_seconds / then[0].cpu_seconds, cost.megabytes) for cost in then[1:]]
        return [unit] + [Cost(unit.seconds * by, unit.cpu_seconds * by, mb) for by, mb in scales]
    costs = [unit] + [peer.cost(scenario.peers()) for scenario in SCENARIOS[1:]]
    if saved:
        saved.write_text(json.dumps([asdict(cost) for cost in costs]))
    return costs


def compare(ours: Program, theirs: Sequence[Cost], checks: Checks) -> None:
    rows: list[list[object]] = []
    leads: list[float] = []
    for scenario, peer in zip_longest(SCENARIOS, theirs):
        means = ours.cost(scenario.ours())
        tails = ours.cost([*scenario.ours(), "--percentile", "99"], runs=3)
        checks.at_most(f"Peak memory: {scenario}", means.megabytes, 100, " MB")
        if peer:
            leads.append(peer.seconds / means.seconds)
            checks.at_least(f"Lead: {scenario}", leads[-1], 300)
            checks.at_least(f"Lead at p99: {scenario}", peer.seconds / tails.seconds, 10)
        rows.append([scenario, means, tails, peer or "not run"])
    if leads:
        checks.at_least("Lead: geometric mean", statistics.geometric_mean(leads), 1000)
    print_table(["Scenario", "inferplan", "inferplan at p99", "AIConfigurator"], rows)


def ordinary(ours: Program, unit: Cost | None, checks: Checks) -> None:
    """Each question runs once on one thread, with as many at a time as there are cores."""
    questions = ordinary_questions() + HARD_QUESTIONS
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        time_one = partial(ours.cost, threads=1, runs=1, may_be_infeasible=True)
        timed = list(zip(questions, pool.map(time_one, questions), strict=True))
    timed.sort(key=lambda pair: pair[1].cpu_seconds)
    rows: list[list[object]] = []
    for name, at_p99, most in [("Mean", False, 0.1), ("p99", True, 0.4)]:
        kind = [pair for pair in timed if ("--percentile=99" in pair[0]) == at_p99]
        quantiles = [kind[int(share * (len(kind) - 1))][1].cpu_seconds for share in (0.5, 0.9, 1)]
        if unit:
            slowest = quantiles[-1] / unit.cpu_seconds
            checks.at_most(f"Slowest question: {name} targets", slowest, most, " unit")
        seconds = [f"{seconds:.2f} s" for seconds in quantiles]
        rows.append([name, len(kind), *seconds, " ".join(kind[-1][0])])
    peak = max(cost.megabytes for _, cost in timed)
    checks.at_most("Peak memory: ordinary questions", peak, 100, " MB")
    print_table(["Targets", "Questions", "Median CPU", "90%", "Slowest", "Which"], rows)


def scale_demand(ours: Program, checks: Checks) -> None:
    small, large = (ours.cost([*PLAN.split(), rate], runs=3) for rate in ("100", "10000"))
    checks.at_most("plan at 10,000 requests/s over 100", large.cpu_seconds / small.cpu_seconds, 2)
    seconds = [f"{cost.cpu_seconds:.2f} s" for cost in (small, large)]
    print_table(["CPU time", "100 requests/s", "10,000 requests/s"], [["plan", *seconds]])


def scale_conversations(ours: Program, checks: Checks) -> None:
    users = [500, 5_000, 500_000]
    costs = [ours.cost([*AGENTS.split(), str(count)], threads=2, runs=3) for count in users]
    checks.at_most("plan for 500 agents, on two threads", costs[0].seconds, 5, " s")
    checks.at_most("Peak memory: agents", max(cost.megabytes for cost in costs), 200, " MB")
    growth = costs[2].cpu_seconds / costs[1].cpu_seconds
    checks.at_most("plan for 500,000 agents over 5,000", growth, 1.25)
    print_table(["Conversations", *(f"{count:,}" for count in users)], [["plan", *costs]])


def replay(ours: Program, trace: Path, checks: Checks) -> None:
    """The process also replays it under round robin and without offload, and that is charged too."""
    command = [*REPLAY.split(), f"--trace={trace.absolute()}", f"--requests={REPLAYED_REQUESTS}"]
    rate = REPLAYED_REQUESTS / ours.cost(command, threads=1, runs=3).cpu_seconds
    checks.at_least("Replay with routing and offload", rate, 70_000, " requests a CPU second")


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


def scale_fleet(ours: Program, checks: Checks) -> None:
    rows: list[list[object]] = []
    for services in (10, 100):
        with tempfile.TemporaryDirectory() as folder:
            saved = Path(folder, "saved")
            file = write_fleet(services, Path(folder))
            cost = ours.cost(["fleet", str(file), "--save", str(saved)], threads=2, runs=1)
            gap = 100 * json.loads((saved / "result.json").read_text())["optimality_gap"]
        if services == 10:
            checks.at_most("A fleet of 10 services on two threads", cost.seconds, 20, " s")
        checks.at_most(f"Gap to the bound: {services} services", gap, 2, "%")
        rows.append([services, cost, f"{cost.cpu_seconds:.1f} s", f"{gap:.2f}%"])
    print_table(["Services", "Two threads", "CPU time", "Gap"], rows)


def main() -> int:
    built = Path(__file__).parent.parent / "target/release/inferplan"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=built, help="inferplan's executable")
    parser.add_argument("--peer", type=Path, help="AIConfigurator 0.12.0's executable")
    parser.add_argument("--runs", type=int, default=11, help="runs of each short search")
    parser.add_argument("--peer-runs", type=int, default=1, help="runs of each of the peer's")
    parser.add_argument(
        "--peer-timings",
        type=Path,
        help="a JSON file that saves the peer's times; if it exists, the two slow ones are reused",
    )
    parser.add_argument("--mooncake", type=Path, help="Mooncake's conversation trace, to replay")
    arguments = parser.parse_args()
    ours = Program(arguments.binary, arguments.runs)
    peer = Program(arguments.peer, arguments.peer_runs) if arguments.peer else None

    print(f"{len(os.sched_getaffinity(0))} cores; median wall time and peak memory.\n")
    checks = Checks()
    theirs = time_peer(peer, arguments.peer_timings) if peer else []
    unit = theirs[0] if theirs else None
    compare(ours, theirs, checks)
    ordinary(ours, unit, checks)
    scale_demand(ours, checks)
    scale_conversations(ours, checks)
    if arguments.mooncake:
        replay(ours, arguments.mooncake, checks)
    scale_budget(ours, checks)
    scale_threads(ours, checks)
    scale_sweep(ours, unit, checks)
    scale_fleet(ours, checks)
    print_table(["Check", "Measured", "Goal", "Met"], checks.rows)
    return int(checks.failed)


if __name__ == "__main__":
    sys.exit(main())
