#!/usr/bin/env python3
"""Runs each real router, from a generated serve.sh, in front of stand-in workers.

Needs Linux, nginx, and the packages of requirements.txt in the Python that runs it. Each case has
a network namespace that holds only loopback, so a router can neither download a tokenizer nor be
reached from outside.
"""

import argparse
import asyncio
import itertools
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from aiohttp import ClientError, ClientSession, TCPConnector

from launch_grid import releases

Body = dict[str, Any]

SCRIPT = Path(__file__).resolve()
MODEL = "Qwen/Qwen3-8B"
FRONT = "http://127.0.0.1:8000"
# Engine, workers and prefill workers. Two and two shows up pools that share one turn counter.
# TensorRT-LLM's disaggregated router is part of the engine, and cannot run without it.
CASES = (("sglang", 3, 0), ("sglang", 2, 2), ("vllm", 3, 0), ("vllm", 2, 2), ("trtllm", 3, 0))
USUAL_OPEN_FILES = 1024
HELD_STREAMS = 1200
LONG_PROMPT_BYTES = 4_000_000
CASE_SECONDS = 120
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


async def send(session: ClientSession, body: Body, begun: asyncio.Barrier | None = None) -> Body:
    """Returns the worker's report. A stream waits at `begun` after its first chunk."""
    path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
    async with session.post(FRONT + path, json=body) as response:
        if response.status != 200:
            raise Failure(f"{path} answers {response.status}: {await response.text()}")
        first = await response.content.readline() if begun else b""
        if begun:
            await begun.wait()
        text = (first + await response.content.read()).decode()
    if body.get("stream") and not text.rstrip().endswith("data: [DONE]"):
        raise Failure(f"a stream from {path} is cut short")
    answer = json.loads(text.splitlines()[0].removeprefix("data: "))
    report: Body = json.loads(answer["choices"][0]["text"])
    # Chat has two names for the limit.
    arrived = {"max_tokens": report["body"].get("max_completion_tokens")} | report["body"]
    if changed := [key for key in body if not holds(arrived.get(key), body[key])]:
        raise Failure(f"{path} loses or changes {changed}")
    return report


async def until_all_serve(session: ClientSession, workers: int, prefillers: int) -> None:
    seen: set[int] = set()
    last = "no answer"
    for _ in range(150):
        try:
            report = await send(session, request(chat=False, stream=False))
            seen |= {report["worker"], report["prefiller"]} - {None}
        except (ClientError, Failure) as error:
            last = str(error)
        if len(seen) == workers + prefillers:
            return
        await asyncio.sleep(0.2)
    raise Failure(f"only the workers at {sorted(seen)} ever serve; last error: {last}")


def check_dealt_evenly(reports: list[Body], workers: int, prefillers: int) -> None:
    for role, size in (("worker", workers), ("prefiller", prefillers or 1)):
        counts = Counter(report[role] for report in reports)
        if list(counts.values()) != [len(reports) // size] * size:
            raise Failure(f"requests are not dealt round robin: {role}s got {dict(counts)}")


async def exercise(workers: int, prefillers: int) -> None:
    async with ClientSession(connector=TCPConnector(limit=0)) as session:
        await until_all_serve(session, workers, prefillers)
        for chat, stream in itertools.product((False, True), repeat=2):
            reports = [await send(session, request(chat, stream)) for _ in range(2 * workers)]
            check_dealt_evenly(reports, workers, prefillers)
            await send(session, request(chat, stream, "x" * LONG_PROMPT_BYTES))

        # No stream ends until all have begun, so a router that buffers or queues never finishes.
        begun = asyncio.Barrier(HELD_STREAMS + 1)
        held = request(chat=False, stream=True) | {"user": "held"}
        async with asyncio.TaskGroup() as group:
            streams = [group.create_task(send(session, held, begun)) for _ in range(HELD_STREAMS)]
            await begun.wait()
            for port in {report["worker"] for report in reports}:
                await session.post(f"http://127.0.0.1:{port}/release")
        check_dealt_evenly([stream.result() for stream in streams], workers, prefillers)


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


def run_case(binary: Path, case: int, version: str, folder: Path) -> bool:
    engine, workers, prefillers = CASES[case]
    flags = f"--model {MODEL} --gpu h100 --isl 1000 --osl 100 --concurrency 64 --engine {engine}"
    flags += f" --engine-version {version} --workers {workers}"
    flags += f" --prefill-workers {prefillers}" if prefillers else ""
    plan = [str(binary), "estimate", *flags.split(), "--save", str(folder / "plan")]
    planned = subprocess.run(plan, capture_output=True, text=True, check=False)
    if planned.returncode != 0:
        sys.exit(planned.stderr)
    write_programs(folder)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    name = f"{engine} {version}, {workers} workers, {prefillers} prefill workers"
    with (folder / "log").open("w") as log:
        serve = subprocess.Popen(
            ["bash", "-c", f"ulimit -Sn {USUAL_OPEN_FILES}; exec plan/launch/rank-1/serve.sh"],
            cwd=folder,
            env={"PATH": path, "HOME": str(folder), "TMPDIR": str(folder), "HF_HUB_OFFLINE": "1"},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        asyncio.run(asyncio.wait_for(exercise(workers, prefillers), CASE_SECONDS))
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
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        with tempfile.TemporaryDirectory() as folder:
            case, version = options.inside
            return 0 if run_case(options.binary.resolve(), int(case), version, Path(folder)) else 1

    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    isolated += ["sh", "-c", 'PATH=$PATH:/usr/sbin; ip link set lo up && exec "$@"', "sh"]
    isolated += [sys.executable, str(SCRIPT), str(options.binary), "--inside"]
    runs = [
        [*isolated, str(case), version]
        for case, (engine, _, _) in enumerate(CASES)
        for version in releases(engine)
    ]
    with ThreadPoolExecutor(2) as pool:
        return int(any(list(pool.map(subprocess.call, runs))))


if __name__ == "__main__":
    sys.exit(main())
