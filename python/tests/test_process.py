"""Threads, signals and forks."""

import concurrent.futures
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from typing import Any

import pytest

import inferplan
from conftest import CHAT, SEARCH, run

# Many minutes of work.
ENDLESS: dict[str, Any] = {"gpus": 64, "vary": {"isl": "1000..50000:1"}}
ENDLESS.update(model="Qwen/Qwen3-32B", gpu="h100", osl=500, tpot="30ms", percentile=99)

on_unix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")


def is_busy() -> bool:
    before = time.process_time()
    time.sleep(0.2)
    return time.process_time() - before > 0.01


def test_ctrl_c_stops_a_search_that_lets_other_threads_run(ranking: inferplan.Ranking) -> None:
    def interrupt() -> None:
        # This thread gets no turn unless the search has released the GIL.
        start = time.process_time()
        while time.process_time() < start + 1:
            time.sleep(0.05)
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        inferplan.sweep(ENDLESS)
    signal.signal(signal.SIGINT, previous)
    assert not all(is_busy() for _ in range(100))
    assert inferplan.recommend(SEARCH, gpus=2).rows == ranking.rows


def tpot(users: int) -> Any:
    return inferplan.estimate(CHAT, concurrency=users).rows[0]["tpot_mean_ms"]


def test_threads_ask_at_once() -> None:
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tpot, [1, 8, 32, 64])) == list(map(tpot, [1, 8, 32, 64]))


@on_unix
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_asks_too(ranking: inferplan.Ranking) -> None:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(tpot, [8]).get(timeout=120) == tpot(8)


def test_the_command_has_the_exit_statuses() -> None:
    assert run("--version").stdout == f"inferplan {inferplan.__version__}\n"
    assert run("recommend", **SEARCH).returncode == 2
    assert run("recommend", **{**SEARCH, "tpot": "1ms"}, gpus=1).returncode == 3


@on_unix
def test_ctrl_c_ends_the_command_quietly() -> None:
    flags = [f"--{name}={value}" for name, value in ENDLESS.items() if name != "vary"]
    # It warns of the version before it searches.
    flags += ["--vary=isl=1000..2000:1", "--engine=vllm", "--engine-version=0.1.0"]
    line = [sys.executable, "-m", "inferplan", "sweep", *flags]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as command:
        assert command.stderr and command.stderr.readline().startswith("warning")
        command.send_signal(signal.SIGINT)
        assert "Traceback" not in command.stderr.read()
    assert command.returncode == 130
