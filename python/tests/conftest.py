import json
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

import pytest

import inferplan

ROOT = Path(__file__).parents[2]
# A small space, since the module may be built without optimisation.
CHAT: dict[str, Any] = {
    "model": "Qwen/Qwen3-8B",
    "gpu": "h100",
    "engine": "vllm",
    "weights": "bf16",
    "kv": "bf16",
    "input_tokens": 1000,
    "output_tokens": 200,
}
SEARCH: dict[str, Any] = {**CHAT, "serving": "aggregated", "max_batch_tokens": 8192, "tpot": "20ms"}


def run(*words: object, **keys: object) -> subprocess.CompletedProcess[str]:
    """The installed command."""
    program = shutil.which("inferplan", path=sysconfig.get_path("scripts"))
    assert program
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in keys.items()]
    line = [program, *map(str, words), *flags]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False)


def printed_rows(*words: object, **keys: object) -> Any:
    done = run(*words, **keys, format="json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["rows"]


@pytest.fixture(scope="session")
def ranking() -> inferplan.Ranking:
    return inferplan.recommend(SEARCH, gpus=2)
