#!/usr/bin/env python3
"""Plans a seeded grid of ordinary questions, and checks the workers of their top rows.

Each question pins vLLM or SGLang and is saved under OUT/ENGINE-VERSION/ for every described
release that serves its model. A second run plans again only if the binary is newer than the
answers, and checks only workers that have not yet passed. A grid of 200 questions or more draws
further ones for any model or GPU that still has no answer.

The checker is given launch folders as its last arguments. For each worker it must print a line
that starts with the folder, and that ends in ": ok" if the engine accepts the worker.
"""

import argparse
import fnmatch
import hashlib
import itertools
import random
import re
import shlex
import subprocess
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ENGINES = ("sglang", "vllm")
FULL_GRID = 200
BUDGETS = (1, 2, 4, 8, 16, 24, 32, 64, 72)
# Input tokens, output tokens and the TTFT target that suits them.
LENGTHS = (
    (500, 200, "500ms"),
    (1000, 1000, "1s"),
    (2000, 500, "1s"),
    (4000, 1000, "2s"),
    (1000, 4000, "2s"),
    (8000, 1000, "3s"),
    (16000, 500, "5s"),
    (32000, 1000, "10s"),
)
TPOTS = ("15ms", "20ms", "30ms", "50ms", "100ms")
NO_ANSWER = 3

Table = dict[str, Any]


@dataclass(frozen=True)
class Question:
    model: str
    gpu: str
    engine: str
    flags: str

    def arguments(self) -> list[str]:
        return f"--model {self.model} --gpu {self.gpu} --engine {self.engine} {self.flags}".split()

    def name(self) -> str:
        return f"{self.model}_{self.gpu}_{digest(self.flags)[:6]}"


@dataclass(frozen=True)
class Launch:
    """The launch folder of one row."""

    folder: Path
    engine: str
    version: str
    gpu: str

    def workers(self) -> set[str]:
        """A fingerprint of each pool's release, GPU, environment and command."""
        script = (self.folder / "serve.sh").read_text()
        pools = re.findall(
            r"^(?:worker|prefill|decode)\(\) \{\n(.*?)^\}", script, re.MULTILINE | re.DOTALL
        )
        pools = pools or [script.split("\n\n", 1)[1]]
        return {digest(" ".join([self.version, self.gpu, *pool.split()])) for pool in pools}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def read_all(folder: str) -> dict[str, Table]:
    files = sorted((ROOT / folder).glob("*.toml"))
    return {file.stem: tomllib.loads(file.read_text()) for file in files}


def matching(folder: str, patterns: str) -> dict[str, Table]:
    """The files whose names fit any of the comma-separated shell patterns."""
    files, chosen = read_all(folder), set[str]()
    for pattern in patterns.split(","):
        names = fnmatch.filter(files, pattern)
        if not names:
            sys.exit(f"no file in {folder} is named like {pattern}")
        chosen.update(names)
    return {name: file for name, file in files.items() if name in chosen}


def releases(engine: str) -> list[str]:
    """The described versions, oldest first."""
    versions = read_all(f"data/engines/{engine}/releases")
    if not versions:
        sys.exit(f"no release of {engine} is described in data/engines")
    return sorted(versions, key=lambda version: [int(n) for n in re.findall(r"\d+", version)])


def in_turn(names: list[str], dice: random.Random) -> Iterator[str]:
    """Every name once before any comes again."""
    while True:
        yield from dice.sample(names, len(names))


def budgets(model: Table, gpu: Table) -> list[int]:
    """Enough GPUs for FP8 weights and some cache, and at most 16 times that."""
    least = 1.4 * model["published_parameters"] / (gpu["memory_gib"] * 2**30)
    is_rack = gpu["domain"] > gpu["gpus_per_node"]
    enough = [gpus for gpus in BUDGETS if gpus >= least and (gpus < 72 or is_rack)]
    return [gpus for gpus in enough if gpus <= 16 * enough[0]] or [64]


def weight_types(model: Table) -> list[str]:
    """Those of its checkpoints, and FP8 where an engine can quantise BF16 as it loads."""
    quants = {checkpoint.get("quant", "bf16") for checkpoint in model.get("checkpoints", [{}])}
    types = {quant.split("_")[0] for quant in quants}
    return sorted(types | {"fp8"} if "bf16" in types else types)


def questions(seed: int, models: dict[str, Table], gpus: dict[str, Table]) -> Iterator[Question]:
    dice = random.Random(seed)
    turns = (in_turn(list(names), dice) for names in (models, gpus, ENGINES))
    for name, gpu, engine in zip(*turns, strict=False):
        model = models[name]
        lengths = [length for length in LENGTHS if length[0] + length[1] < model["max_context"]]
        prompt, answer, ttft = dice.choice(lengths)
        flags = f"--gpus {dice.choice(budgets(model, gpus[gpu]))} --isl {prompt} --ttft {ttft}"
        # An embedding or a score is one token long.
        flags += (
            " --osl 1" if "endpoint" in model else f" --osl {answer} --tpot {dice.choice(TPOTS)}"
        )
        if model.get("needs_remote_code"):
            flags += " --trust-remote-code"
        if "draft" in model and dice.random() < 0.4:
            flags += " --accept-rate 0.8"
        if dice.random() < 0.2:
            flags += f" --shared-prefix-tokens {prompt // 2}"
        # Left to itself, a search seldom picks the wider types.
        if dice.random() < 0.3:
            flags += f" --weights {dice.choice(weight_types(model))}"
        yield Question(name, gpu, engine, flags)


def plan(binary: Path, question: Question, version: str, out: Path, top: int) -> list[Launch]:
    """The top rows, or none if nothing is feasible."""
    saved = out / f"{question.engine}-{version}" / question.name()
    result = saved / "result.json"
    if not result.exists() or result.stat().st_mtime < binary.stat().st_mtime:
        command = [str(binary), "recommend", *question.arguments(), "--engine-version", version]
        command += ["--top", str(top), "--save", str(saved)]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode != 0:
            cause = "nothing is feasible" if run.returncode == NO_ANSWER else run.stderr.strip()
            print(f"exit {run.returncode}: {shlex.join(command[1:-4])}: {cause}", file=sys.stderr)
            if run.returncode not in (2, NO_ANSWER):
                sys.exit(1)
            result.unlink(missing_ok=True)
            return []
        result.touch()
    folders = sorted(script.parent for script in saved.glob("launch/*/serve.sh"))
    return [Launch(folder, question.engine, version, question.gpu) for folder in folders]


def check(checker: str, launches: list[Launch], record: Path) -> None:
    """Checks launches of one release, and adds the workers of those that pass to the record."""
    engine, version = launches[0].engine, launches[0].version
    age = "current" if version == releases(engine)[-1] else "older"
    command = shlex.split(checker.format(engine=engine, version=version, age=age))
    command += [str(launch.folder) for launch in launches]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    for launch in launches:
        lines = re.findall(rf"^{re.escape(str(launch.folder))}\b.*", output, re.MULTILINE)
        failures = [line for line in lines if not line.endswith(": ok")]
        workers = launch.workers()
        if len(lines) < len(workers):
            failures.append(f"{launch.folder}: a worker has no verdict")
        if failures:
            print("\n".join(failures), flush=True)
        else:
            with record.open("a") as file:
                file.writelines(f"{worker}\n" for worker in workers)


def check_all(checker: str, launches: list[Launch], record: Path, jobs: int) -> None:
    """Checks each launch that has a worker which neither the record nor an earlier launch has."""
    taken = set(record.read_text().split())
    batches: defaultdict[tuple[str, str, str], list[Launch]] = defaultdict(list)
    for launch in launches:
        if not launch.workers() <= taken:
            taken |= launch.workers()
            batches[launch.engine, launch.version, launch.gpu].append(launch)
    print(f"checking {sum(map(len, batches.values()))} launch folders", file=sys.stderr)
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda batch: check(checker, batch, record), batches.values()))


def print_counts(launches: list[Launch], passed: set[str]) -> None:
    print("| Release | Questions answered | Rows | Distinct workers | Rows that pass |")
    print("|---|---|---|---|---|")
    for engine in ENGINES:
        for version in releases(engine):
            rows = [row for row in launches if (row.engine, row.version) == (engine, version)]
            answered = len({row.folder.parent for row in rows})
            workers = len({worker for row in rows for worker in row.workers()})
            passing = sum(row.workers() <= passed for row in rows)
            print(f"| {engine} {version} | {answered} | {len(rows)} | {workers} | {passing} |")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=Path, help="the path of inferplan")
    parser.add_argument("out", type=Path, help="the folder for the answers")
    parser.add_argument(
        "--questions", type=int, default=FULL_GRID, help="how many must have an answer"
    )
    parser.add_argument("--models", default="*", help="patterns of names, as in 'glm-*,kimi-k3'")
    parser.add_argument("--gpus", default="*", help="the same for GPUs")
    parser.add_argument("--top", type=int, default=3, help="the rows of each answer to check")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--check",
        metavar="COMMAND",
        help="the checker; {engine}, {version} and {age} (current or older) name the release",
    )
    parser.add_argument("--jobs", type=int, default=1, help="checkers to run at once")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"{options.binary} is not a file")
    binary, out = options.binary.resolve(), options.out.resolve()
    models, gpus = matching("models", options.models), matching("data/gpus", options.gpus)

    launches: list[Launch] = []
    answered: list[Question] = []
    uncovered = {*models, *gpus}
    for question in itertools.islice(questions(options.seed, models, gpus), 10 * options.questions):
        if len(answered) >= options.questions:
            if options.questions < FULL_GRID or not uncovered:
                break
            if uncovered.isdisjoint((question.model, question.gpu)):
                continue
        answers = [
            plan(binary, question, version, out, options.top)
            for version in releases(question.engine)
        ]
        launches += itertools.chain(*answers)
        # An older release may lack the model.
        if answers[-1]:
            answered.append(question)
            uncovered -= {question.model, question.gpu}

    out.mkdir(parents=True, exist_ok=True)
    record = out / "passed.txt"
    record.touch()
    if options.check:
        check_all(options.check, launches, record, options.jobs)
    passed = set(record.read_text().split())
    print_counts(launches, passed)
    seen_models, seen_gpus = {each.model for each in answered}, {each.gpu for each in answered}
    print(
        f"\nThe newest releases answer {len(answered)} questions (seed {options.seed}), on "
        f"{len(seen_models)} of {len(models)} models and {len(seen_gpus)} of {len(gpus)} GPUs."
    )
    if uncovered and options.questions >= FULL_GRID:
        print(f"Not covered: {', '.join(sorted(uncovered))}")
        return 1
    failed = options.check and any(not launch.workers() <= passed for launch in launches)
    return 1 if failed or len(answered) < options.questions else 0


if __name__ == "__main__":
    sys.exit(main())
