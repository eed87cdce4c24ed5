#!/usr/bin/env python3
"""Runs each real router, from a generated serve.sh, in front of stand-in workers.

Checks that each deals requests as the simulation does. Some cases then run their bench.sh with
aiperf, and hand its result to `calibrate`.

Needs Linux, nginx, and the packages of requirements.txt in the Python that runs it. Each case has
a network namespace that holds only loopback, so a router can neither download a tokenizer nor be
reached from outside.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import ClientError, ClientResponse, ClientSession, TCPConnector

from launch_grid import releases
from stand_in_worker import HELD_TOKENS

Body = dict[str, Any]

SCRIPT = Path(__file__).resolve()
MODEL = "Qwen/Qwen3-30B-A3B"
FRONT = "http://127.0.0.1:8000"
LAUNCH = Path("plan/launch/rank-1")
PLAIN = "--isl 1000 --osl 100 --concurrency 64"
TALK = "--isl 600 --osl 20 --turns 3 --turn-tokens 100 --think-time 200ms"
TRACE = "talk.csv"
BENCHMARK_REQUESTS = 120
USERS = "--concurrency 6"
ARRIVALS = f"--request-rate 20 --requests {BENCHMARK_REQUESTS}"
CLASSES = (
    "--class 'agent: share=60% priority=2 isl=600 osl=20 turns=3 turn_tokens=100 think_time=200ms' "
    "--class 'batch: share=40% isl=900 osl=30 shared_prefix_tokens=256'"
)


@dataclass(frozen=True)
class Case:
    engine: str
    workers: int
    prefillers: int = 0
    router: str = "round_robin"
    ranks: int = 1
    traffic: str = PLAIN
    benchmarks: bool = False

    def flags(self) -> list[str]:
        flags = f"--model {MODEL} --gpu h200 --engine {self.engine} --router {self.router}"
        flags += f" --workers {self.workers} --dp {self.ranks} --ep {self.ranks} {self.traffic}"
        if self.prefillers:
            flags += f" --prefill-workers {self.prefillers}"
            flags += f" --prefill-dp {self.ranks} --prefill-ep {self.ranks}"
        return shlex.split(flags)


# Two and two shows up pools that share one turn counter. TensorRT-LLM's disaggregated router is
# part of the engine, and cannot run without it.
CASES = (
    *(Case(engine, 3) for engine in ("sglang", "vllm", "trtllm")),
    *(Case(engine, 2, 2) for engine in ("sglang", "vllm")),
    *(
        Case(engine, 2, router=router, ranks=2)
        for engine in ("sglang", "vllm")
        for router in ("least_loaded", "cache_aware")
    ),
    Case("trtllm", 3, router="least_loaded"),
    Case("sglang", 2, 2, "sticky"),
    Case("vllm", 2, 2, "sticky", 2),
    Case("sglang", 2, 0, "sticky", 2, f"{TALK} {USERS}", benchmarks=True),
    Case("sglang", 2, 0, "sticky", 2, f"{CLASSES} {USERS}", benchmarks=True),
    Case("vllm", 2, 0, "sticky", 2, f"{CLASSES} {ARRIVALS}", benchmarks=True),
    Case("trtllm", 3, 0, "sticky", 1, f"{TALK} {ARRIVALS}", benchmarks=True),
    Case("vllm", 2, 0, "sticky", 1, f"--trace {TRACE}", benchmarks=True),
)
USUAL_OPEN_FILES = 1024
HELD_STREAMS = 1200
LONG_PROMPT_BYTES = 4_000_000
CASE_SECONDS = 300
TOOL = {"type": "function", "function": {"name": "time", "parameters": {"type": "object"}}}


class Failure(Exception):
    pass


def request(chat: bool, stream: bool, prompt: str = "Hello") -> Body:
    body: Body = {"model": MODEL, "max_tokens": 9, "ignore_eos": True, "temperature": 0.5}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if not chat:
        return body | {"prompt": prompt}
    body |= {"tools": [TOOL], "chat_template_kwargs": {"enable_thinking": False}}
    return body | {"messages": [{"role": "user", "content": prompt}]}


def holds(received: object, sent: object) -> bool:
    """Whether everything that was sent arrived. A router may add to it."""
    if isinstance(sent, dict) and isinstance(received, dict):
        return all(holds(received.get(key), value) for key, value in sent.items())
    return received == sent


def read_report(answer: str) -> Body:
    first = json.loads(answer.splitlines()[0].removeprefix("data: "))
    report: Body = json.loads(first["system_fingerprint"])
    return report


def path_of(body: Body) -> str:
    return "/v1/chat/completions" if "messages" in body else "/v1/completions"


async def send(session: ClientSession, body: Body, begun: asyncio.Barrier | None = None) -> Body:
    """Returns the worker's report. A stream waits at `begun` after its first chunk."""
    path = path_of(body)
    async with session.post(FRONT + path, json=body) as response:
        if response.status != 200:
            raise Failure(f"{path} answers {response.status}: {await response.text()}")
        first = await response.content.readline() if begun else b""
        if begun:
            await begun.wait()
        text = (first + await response.content.read()).decode()
    if body.get("stream") and not text.rstrip().endswith("data: [DONE]"):
        raise Failure(f"a stream from {path} is cut short")
    report = read_report(text)
    # Chat has two names for the limit.
    arrived = {"max_tokens": report["body"].get("max_completion_tokens")} | report["body"]
    if changed := [key for key in body if not holds(arrived.get(key), body[key])]:
        raise Failure(f"{path} loses or changes {changed}")
    return report


def words() -> str:
    return "".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=400))


def session_header() -> str | None:
    """The header that the plan tells clients to send."""
    duties = json.loads(Path("plan/result.json").read_text())["clients"]
    return next((duty.split("`")[1] for duty in duties if "header" in duty), None)


class Client:
    """Keeps streams open, so that the router sees their load."""

    def __init__(self, session: ClientSession, header: str | None) -> None:
        self.session, self.header = session, header
        self.open: list[tuple[int, ClientResponse]] = []

    async def begin(self, chat: bool, turns: list[str], conversation: str) -> Body:
        body = request(chat, stream=True, prompt="".join(turns)) | {"max_tokens": HELD_TOKENS}
        if chat:
            roles = itertools.cycle(("user", "assistant"))
            body["messages"] = [{"role": next(roles), "content": text} for text in turns]
        headers = {self.header: conversation[:16]} if self.header else {}
        response = await self.session.post(FRONT + path_of(body), json=body, headers=headers)
        if response.status != 200:
            raise Failure(f"{path_of(body)} answers {response.status}: {await response.text()}")
        report = read_report((await response.content.readline()).decode())
        self.open.append((report["worker"], response))
        return report

    async def finish(self, ports: set[int]) -> None:
        for port in ports:
            await self.session.post(f"http://127.0.0.1:{port}/release")
        for _, response in (each for each in self.open if each[0] in ports):
            await response.read()
        self.open = [each for each in self.open if each[0] not in ports]
        # The router notices a moment after the client does.
        await asyncio.sleep(0.2)


async def until_all_serve(session: ClientSession, case: Case) -> set[int]:
    """Returns the workers' ports. Streams are held, since a policy may leave idle workers unused."""
    seen: set[int] = set()
    last = "no answer"
    client = Client(session, header=session_header())
    for _ in range(300):
        try:
            report = await client.begin(False, [words()], words())
            seen |= {report["worker"], report["prefiller"]} - {None}
        except (ClientError, Failure) as error:
            last = str(error)
        if len(seen) == case.workers + case.prefillers:
            await client.finish(seen)
            return seen
        await asyncio.sleep(0.2)
    raise Failure(f"only the workers at {sorted(seen)} ever serve; last error: {last}")


def check_dealt_evenly(reports: list[Body], workers: int, prefillers: int) -> None:
    for role, size in (("worker", workers), ("prefiller", prefillers or 1)):
        counts = Counter(report[role] for report in reports)
        if list(counts.values()) != [len(reports) // size] * size:
            raise Failure(f"requests are not dealt round robin: {role}s got {dict(counts)}")


async def check_round_robin(session: ClientSession, case: Case, ports: set[int]) -> None:
    for chat, stream in itertools.product((False, True), repeat=2):
        reports = [await send(session, request(chat, stream)) for _ in range(2 * case.workers)]
        check_dealt_evenly(reports, case.workers, case.prefillers)
        await send(session, request(chat, stream, "x" * LONG_PROMPT_BYTES))

    # No stream ends until all have begun, so a router that buffers or queues never finishes.
    begun = asyncio.Barrier(HELD_STREAMS + 1)
    held = request(chat=False, stream=True) | {"max_tokens": HELD_TOKENS}
    async with asyncio.TaskGroup() as group:
        streams = [group.create_task(send(session, held, begun)) for _ in range(HELD_STREAMS)]
        await begun.wait()
        await Client(session, None).finish(ports)
    check_dealt_evenly([stream.result() for stream in streams], case.workers, case.prefillers)


async def take_served(session: ClientSession, ports: set[int]) -> list[Body]:
    """What the workers that prefill have been sent since this was last called."""
    lists = [await (await session.post(f"http://127.0.0.1:{port}/served")).json() for port in ports]
    return [each for served in lists for each in served if each["role"] != "decode"]


def check_kept_together(served: list[Body], caches: int) -> None:
    """Each conversation must stay with one cache, and each cache must have some."""
    homes = defaultdict(set)
    for each in served:
        homes[each["opening"]].add((each["worker"], each["rank"]))
    if moved := [own for own in homes.values() if len(own) > 1]:
        raise Failure(f"{len(moved)} of {len(homes)} conversations change their cache: {moved[0]}")
    if len(used := set().union(*homes.values())) != caches:
        raise Failure(f"of {caches} caches, conversations use {used}")


async def check_affinity(session: ClientSession, case: Case, ports: set[int]) -> None:
    caches = (case.prefillers or case.workers) * case.ranks
    client = Client(session, session_header())
    for chat in (False, True):
        await take_served(session, ports)
        openings = [words() for _ in range(10 * caches + 1)]
        for opening in openings:
            await client.begin(chat, [opening], opening)
        for opening in random.sample(openings, len(openings)):
            # A completion's prompt is known by its end, so it ends as it began.
            await client.begin(chat, [opening, "Yes.", opening[-200:]], opening)
        check_kept_together(await take_served(session, ports), caches)
        await client.finish(ports)


async def check_least_loaded(session: ClientSession, case: Case, ports: set[int]) -> None:
    client, prompt, each = Client(session, None), words(), 3 * case.ranks
    for chat in (False, True):
        reports = [await client.begin(chat, [prompt], "") for _ in range(each * case.workers)]
        counts = Counter((report["worker"], report["rank"]) for report in reports)
        if set(counts.values()) != {3}:
            raise Failure(f"equal prompts are not spread evenly: {dict(counts)}")
        await client.finish({max(ports)})
        reports = [await client.begin(chat, [prompt], "") for _ in range(each)]
        if {report["worker"] for report in reports} != {max(ports)}:
            raise Failure("the idle worker does not get the next requests")
        await client.finish(ports)


def write_tokenizer(cache: Path) -> None:
    """Puts one in the model's place in a Hub cache. As for the stand-ins, a byte is a token."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    repository, revision = cache / "hub" / f"models--{MODEL.replace('/', '--')}", "0" * 40
    folder = repository / "snapshots" / revision
    folder.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')


async def run(command: list[str], environment: dict[str, str]) -> str:
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=LAUNCH,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output = (await process.communicate())[0].decode()
    except asyncio.CancelledError:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    if process.returncode != 0:
        raise Failure(f"{command[0]} fails:\n{output[-3000:]}")
    return output


async def check_benchmark(
    session: ClientSession, case: Case, ports: set[int], binary: Path, environment: dict[str, str]
) -> None:
    write_tokenizer(cache := Path("cache").resolve())
    await take_served(session, ports)
    quiet = "--no-gpu-telemetry --no-server-metrics --ui none --workers-max 1 --record-processors 1"
    settings = {"URL": FRONT, "REQUESTS": str(BENCHMARK_REQUESTS), "HF_HOME": str(cache)}
    await run(["./bench.sh", *quiet.split()], environment | settings)
    served = await take_served(session, ports)
    if len(served) != BENCHMARK_REQUESTS or max(each["messages"] for each in served) < 5:
        raise Failure(f"the benchmark sends {len(served)} requests, or no history with them")
    check_kept_together(served, case.workers * case.ranks)
    priorities = {each["priority"] for each in served}
    urgent = {"sglang": 2, "vllm": -2}.get(case.engine)
    if priorities != ({0, urgent} if "priority" in case.traffic else {None}):
        raise Failure(f"the workers get the priorities {priorities}")

    [result] = LAUNCH.resolve().glob("results/*/profile_export_aiperf.json")
    calibrate = [str(binary), "calibrate", str(result), "--scenario", "planned.toml"]
    output = await run([*calibrate, "--out", "calibration.toml"], environment)
    if "mean prompt had" in output:
        raise Failure(f"the benchmark does not send the planned traffic:\n{output}")


async def exercise(case: Case, binary: Path, environment: dict[str, str]) -> None:
    async with ClientSession(connector=TCPConnector(limit=0)) as session:
        ports = await until_all_serve(session, case)
        checks = {"round_robin": check_round_robin, "least_loaded": check_least_loaded}
        await checks.get(case.router, check_affinity)(session, case, ports)
        if case.benchmarks:
            await check_benchmark(session, case, ports, binary, environment)


def write_programs(folder: Path) -> None:
    """Puts stand-ins under the names that start each engine."""
    python = shlex.quote(sys.executable)
    stand_in = f"exec {python} {shlex.quote(str(SCRIPT.with_name('stand_in_worker.py')))}"
    programs = {
        "python": f'[ "$2" = sglang.launch_server ] || exec {python} "$@"\n{stand_in} sglang "$@"',
        "sglang": f'{stand_in} sglang "$@"',
        "vllm": f'{stand_in} vllm "$@"',
        "trtllm-serve": f'{stand_in} trtllm "$@"',
    }
    for name, text in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)


def write_trace() -> None:
    """Conversations of three turns, half a second apart."""
    turns = itertools.product(range(BENCHMARK_REQUESTS // 3), range(3))
    rows = [f"{talk / 8 + turn / 2},{600 + 200 * turn},20,{talk}\n" for talk, turn in turns]
    Path(TRACE).write_text("arrival_s,input_tokens,output_tokens,conversation\n" + "".join(rows))


def run_case(binary: Path, case: Case, version: str, folder: Path) -> bool:
    os.chdir(folder)
    write_trace()
    plan = [str(binary), "estimate", *case.flags(), "--engine-version", version, "--save", "plan"]
    planned = subprocess.run(plan, capture_output=True, text=True, check=False)
    if planned.returncode != 0:
        sys.exit(planned.stderr)
    write_programs(folder)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {"PATH": path, "HOME": str(folder), "TMPDIR": str(folder)}
    environment |= {"HF_HUB_OFFLINE": "1", "ENGINE_VERSION": version}
    name = f"{case.engine} {version}, {case.router}, {case.workers} workers of {case.ranks} ranks"
    name += f", {case.prefillers} prefill workers" * bool(case.prefillers)
    name += ", priorities" * ("priority" in case.traffic) + ", bench.sh" * case.benchmarks
    with (folder / "log").open("w") as log:
        serve = subprocess.Popen(
            ["bash", "-c", f"ulimit -Sn {USUAL_OPEN_FILES}; exec {LAUNCH}/serve.sh"],
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        asyncio.run(asyncio.wait_for(exercise(case, binary, environment), CASE_SECONDS))
    except (Failure, ClientError, TimeoutError, ExceptionGroup) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        print(f"{(folder / 'log').read_text()[-3000:]}\n{name}: FAILED: {cause!r}")
        return False
    finally:
        os.killpg(serve.pid, signal.SIGKILL)
    print(f"{name}: ok")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of inferplan")
    parser.add_argument("--case", type=int, nargs="+", help="run only these, counted from 0")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        with tempfile.TemporaryDirectory() as folder:
            case, version = CASES[int(options.inside[0])], options.inside[1]
            return 0 if run_case(options.binary.resolve(), case, version, Path(folder)) else 1

    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    isolated += ["sh", "-c", 'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"', "sh"]
    isolated += [sys.executable, str(SCRIPT), str(options.binary), "--inside"]
    runs = [
        [*isolated, str(place), version]
        for place in options.case or range(len(CASES))
        for version in releases(CASES[place].engine)
    ]
    with ThreadPoolExecutor(2) as pool:
        return int(any(list(pool.map(subprocess.call, runs))))


if __name__ == "__main__":
    sys.exit(main())
