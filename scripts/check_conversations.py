#!/usr/bin/env python3
"""Compares predictions of routing, offload and agents with published measurements.

Nothing is fitted to them. docs/accuracy.md credits their authors and lists the assumptions. Prints
Markdown tables, and exits 1 if a figure is outside its tolerance.

    scripts/check_conversations.py target/release/inferplan --mooncake conversation_trace.jsonl
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

THROUGHPUT_TOLERANCE = 0.25
TPOT_TOLERANCE = 0.2
HIT_RATE_TOLERANCE = 0.02
# Long enough for any stage to drain before the next, and the caches keep their contents.
STAGE_SPACING_S = 1000

Row = dict[str, Any]


@dataclass(frozen=True)
class Benchmark:
    """inference-perf's shared prefixes: the prompts are shuffled once, and each stage cycles them."""

    prefixes: int
    prefix_tokens: int
    questions: int
    question_tokens: int
    answer_tokens: int
    # Divides both lengths.
    block_tokens: int
    is_poisson: bool
    # Requests a second, and seconds.
    stages: list[tuple[int, int]]

    def trace(self) -> Iterator[str]:
        draw = random.Random(1)
        shared, own = (n // self.block_tokens for n in (self.prefix_tokens, self.question_tokens))
        prompts = [
            [f"p{prefix}-{block}" for block in range(shared)]
            + [f"q{prefix}-{question}-{block}" for block in range(own)]
            for prefix in range(self.prefixes)
            for question in range(self.questions)
        ]
        draw.shuffle(prompts)
        hashes: dict[str, int] = {}
        for stage, (rate, seconds) in enumerate(self.stages):
            count = rate * seconds
            times = [
                draw.uniform(0, seconds) if self.is_poisson else n / rate for n in range(count)
            ]
            for place, time in enumerate(sorted([0, *times[1:]])):
                blocks = prompts[place % len(prompts)]
                request = {
                    "timestamp": round((stage * STAGE_SPACING_S + time) * 1000),
                    "input_length": self.prefix_tokens + self.question_tokens,
                    "output_length": self.answer_tokens,
                    "hash_ids": [hashes.setdefault(block, len(hashes)) for block in blocks],
                }
                yield json.dumps(request) + "\n"


@dataclass(frozen=True)
class Stage:
    output_tok_s: float
    ttft_ms: float
    tpot_ms: float


@dataclass(frozen=True)
class Experiment:
    name: str
    benchmark: Benchmark
    flags: str
    cache_tokens: int
    # From the worse to the better: their flags, and the range of measured peaks in output tokens/s.
    arms: dict[str, tuple[float, float]]


def offload_peak(all_tokens_per_s: float) -> tuple[float, float]:
    """These were published in prompt and output tokens together."""
    peak = all_tokens_per_s * 256 / (16_256 + 256)
    return peak, peak


LLAMA = "--model llama-3.1-70b-instruct --gpu h100 --weights bf16 --kv bf16 --tp 4 --workers 4"
QWEN = "--model qwen3-32b --gpu h100 --weights bf16 --kv bf16 --tp 2 --workers 8"
VLLM = "--engine vllm --engine-version 0.24.0"
LLAMA_STAGES = [(9, 30), (3, 210), (4, 180), (6, 120), (10, 70), (20, 50)]
QWEN_STAGES = [(15, 50), (3, 20), (10, 20), (15, 20), (20, 38), (30, 25), (60, 25)]
TIERED = Benchmark(250, 16_000, 5, 256, 256, 128, True, [(5, 60), (10, 60), (20, 60), (40, 60)])
EXPERIMENTS = [
    Experiment(
        "Routing, Llama-3.1-70B",
        Benchmark(83, 8_000, 3, 1_000, 1_000, 1_000, False, LLAMA_STAGES),
        f"{LLAMA} {VLLM} --offload-gib 0",
        461_376,
        {
            "--router round_robin": (3_120, 3_120),
            "--router least_loaded": (3_206, 3_206),
            "--router cache_aware": (6_748, 6_748),
        },
    ),
    Experiment(
        "Routing, Qwen3-32B",
        Benchmark(150, 6_000, 5, 1_200, 1_000, 1_200, True, QWEN_STAGES),
        f"{QWEN} {VLLM} --offload-gib 0",
        307_328,
        {"--router round_robin": (4_970, 7_049), "--router cache_aware": (10_497, 17_064)},
    ),
    Experiment(
        "Offload, vLLM",
        TIERED,
        f"{QWEN} {VLLM} --router cache_aware",
        298_000,
        {"--offload-gib 0": offload_peak(122_388), "--offload-gib 100": offload_peak(331_213)},
    ),
    Experiment(
        "Offload, SGLang",
        TIERED,
        f"{QWEN} --engine sglang --engine-version 0.5.14 --router cache_aware",
        321_856,
        {"--offload-gib 0": offload_peak(117_452), "--offload-gib 186": offload_peak(308_780)},
    ),
]

AGENT = (
    "--model gpt-oss-120b --gpu h200 --engine vllm --engine-version 0.22.0 --memory-fraction 0.92 "
    "--max-running 256 --max-batch-tokens 8192 --max-context 131072 --offload-gib 0 --turns 10"
)
# Of a conversation of ten requests on the mean, those that came before one.
EARLIER_TURNS = 4.95
# Requests in flight, prompt, answer, hit rate, and TPOT in ms: all are means.
AGENT_RUNS = {
    "airline": (47, 5_591, 290, 0.914, 26.8),
    "retail": (56, 5_066, 172, 0.921, 30.3),
    "telecom": (49, 6_379, 120, 0.973, 28.3),
    "banking": (4, 13_023, 146, 0.926, 7.6),
}
MOONCAKE_HIT_RATES = {1e6: 0.054, 3e6: 0.139, 10e6: 0.291, 50e6: 0.371, 1e9: 0.374}


@dataclass(frozen=True)
class Program:
    path: Path

    def estimate(self, flags: str, *more: object) -> Row:
        command = [str(self.path), "estimate", *flags.split(), *map(str, more), "--format=json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stderr}")
        row: Row = json.loads(done.stdout)["rows"][0]
        return row

    def with_cache(self, flags: str, tokens: float, key: str, near: float) -> str:
        """Sets `key` to the value that leaves this cache, so that no error in memory is added."""
        flags += " --max-running 256 --max-batch-tokens 8192"
        idle = f"{flags} --input-tokens 2000 --shared-prefix-tokens 1000 --output-tokens 2"
        low, high = (
            self.estimate(idle, "--concurrency", 1, key, near * share)["cache_tokens"]
            for share in (0.95, 1)
        )
        return f"{flags} {key} {near * (1 + 0.05 * (tokens - high) / (high - low)):.4f}"

    def stages(self, flags: str, benchmark: Benchmark) -> Iterator[Stage]:
        """A stage is the difference between the replays that end before and after it."""
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder, "stages.jsonl")
            trace.write_text("".join(benchmark.trace()))
            flags += f" --trace-block-tokens {benchmark.block_tokens} --trace-time-unit ms"
            requests, before = 0, [0.0, 0.0]
            for stage, (rate, seconds) in enumerate(benchmark.stages):
                count = rate * seconds
                requests += count
                row = self.estimate(flags, "--trace", trace, "--requests", requests)
                took = requests / row["requests_per_s"] - stage * STAGE_SPACING_S
                sums = [row[name] * requests for name in ("ttft_mean_ms", "tpot_mean_ms")]
                ttft, tpot = ((now - then) / count for now, then in zip(sums, before, strict=True))
                yield Stage(count * benchmark.answer_tokens / took, ttft, tpot)
                before = sums


def print_row(*cells: object, holds: bool) -> bool:
    print("| " + " | ".join(map(str, [*cells, "yes" if holds else "NO"])) + " |", flush=True)
    return holds


def print_header(*names: str) -> None:
    print("\n| " + " | ".join([*names, "Holds"]) + " |\n" + "|---" * (len(names) + 1) + "|")


def check_peaks(program: Program) -> Iterator[bool]:
    print_header("Experiment", "Arm", "Measured peak", "Predicted", "Error")
    for experiment in EXPERIMENTS:
        flags = program.with_cache(
            experiment.flags, experiment.cache_tokens, "--memory-fraction", 0.9
        )
        peaks: list[float] = []
        for arm, (low, high) in experiment.arms.items():
            stages = program.stages(f"{flags} {arm}", experiment.benchmark)
            peaks.append(max(stage.output_tok_s for stage in stages))
            error = peaks[-1] / min(max(peaks[-1], low), high) - 1
            measured = f"{low:,.0f}" + (f" to {high:,.0f}" if high > low else "")
            is_ordered = len(peaks) < len(experiment.arms) or peaks[-1] == max(peaks)
            cells = experiment.name, arm, measured, f"{peaks[-1]:,.0f}", f"{error:+.0%}"
            yield print_row(*cells, holds=is_ordered and abs(error) <= THROUGHPUT_TOLERANCE)


def agent(program: Program, name: str) -> Row:
    """Each turn adds what a mean request computed, and a shared prefix makes up the mean prompt."""
    users, prompt, answer, hit_rate, _ = AGENT_RUNS[name]
    new = round(prompt * (1 - hit_rate))
    first = round(prompt - EARLIER_TURNS * (new + answer))
    return program.estimate(
        f"{AGENT} --input-tokens {first} --shared-prefix-tokens {first - new} --turn-tokens {new} "
        f"--output-tokens {answer} --concurrency {users}"
    )


def check_agents(program: Program) -> Iterator[bool]:
    print_header("Agent", "Measured TPOT", "Predicted", "Error")
    for name, (*_, measured) in AGENT_RUNS.items():
        tpot = agent(program, name)["tpot_mean_ms"]
        error = tpot / measured - 1
        cells = name, f"{measured} ms", f"{tpot:.1f} ms", f"{error:+.0%}"
        yield print_row(*cells, holds=abs(error) <= TPOT_TOLERANCE)


def check_hit_rates(program: Program, trace: Path) -> Iterator[bool]:
    """One worker, with so few arrivals that each request ends before the next."""
    print_header("Cache tokens", "Derived hit rate", "Predicted")
    requests = len(trace.read_text().splitlines())
    for tokens, derived in MOONCAKE_HIT_RATES.items():
        worker = f"--model llama-3.1-8b-instruct --gpu h100 {VLLM} --tp 8 --offload-gib 0"
        replay = "--trace", trace, "--requests", requests, "--request-rate", 0.01
        sized = program.with_cache(worker, tokens, "--gpu-memory-gib", 80)
        rate = program.estimate(sized, *replay)["prefix_hit_rate"]
        cells = f"{tokens:,.0f}", f"{derived:.1%}", f"{rate:.1%}"
        yield print_row(*cells, holds=abs(rate - derived) <= HIT_RATE_TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path, help="inferplan's executable")
    parser.add_argument("--mooncake", type=Path, help="Mooncake's conversation trace, of FAST'25")
    arguments = parser.parse_args()
    program = Program(arguments.binary.absolute())
    verdicts = [*check_peaks(program), *check_agents(program)]
    if arguments.mooncake:
        verdicts += check_hit_rates(program, arguments.mooncake)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
