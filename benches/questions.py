"""Seeded ordinary questions for `inferplan recommend`, as a user might type them."""

import random

# The fewest GPUs of 80 GB that a model is served on, and whether it ships a draft layer.
MODELS = {
    "qwen3.5-4b": (1, True),
    "qwen3-8b": (1, False),
    "llama-3.1-8b": (1, False),
    "gpt-oss-20b": (1, False),
    "qwen3.5-27b": (2, True),
    "qwen3-32b": (2, False),
    "qwen3-30b-a3b": (2, False),
    "qwen3.5-35b-a3b": (2, True),
    "llama-3.3-70b": (4, False),
    "gpt-oss-120b": (4, False),
    "qwen3.5-122b-a10b": (4, True),
    "qwen3-235b-a22b": (8, False),
    "minimax-m2.5": (8, False),
    "qwen3.5-397b-a17b": (8, True),
    "deepseek-r1": (16, True),
    "deepseek-v3.2": (16, True),
    "kimi-k2": (16, False),
}
BUDGETS = {
    "h100": [1, 2, 4, 8, 16, 32, 64],
    "h200": [1, 2, 4, 8, 16, 32, 64],
    "b200": [1, 2, 4, 8, 16, 32, 64],
    "gb200": [4, 8, 16, 32, 72],
    "gb300": [4, 8, 16, 32, 72],
}
ENGINES = ["sglang", "vllm", "trtllm"]
# One question in this many has p99 targets, and the rest mean ones.
PERCENTILE_EVERY = 5


def question(draw: random.Random, at_p99: bool) -> list[str]:
    model = draw.choice(list(MODELS))
    fewest, has_draft = MODELS[model]
    gpu = draw.choice(list(BUDGETS))
    prompt = draw.choice([500, 1000, 2000, 4000, 8000, 16000])
    keys: dict[str, object] = {
        "model": model,
        "gpu": gpu,
        "gpus": draw.choice([gpus for gpus in BUDGETS[gpu] if gpus >= fewest]),
        "input-tokens": prompt,
        "output-tokens": draw.choice([16, 64, 150, 300, 500, 1000, 2000]),
        "ttft": draw.choice([300, 500, 1000, 2000, 5000][2 if prompt > 4000 else 0 :]),
        "tpot": draw.choice([15, 20, 30, 50, 100]),
    }
    if draw.random() < 0.8:
        keys["engine"] = draw.choice(ENGINES)
    if draw.random() < 0.3:
        keys["length-floor"] = draw.choice([0.5, 0.8])
    if draw.random() < 0.15 and "length-floor" not in keys:
        keys["shared-prefix-tokens"] = int(prompt * draw.choice([0.5, 0.9]))
    if draw.random() < 0.4 and has_draft:
        keys["accept-rate"] = draw.choice([0.5, 0.7, 0.85])
    if at_p99:
        keys["percentile"] = 99
    return ["recommend", *(f"--{key}={value}" for key, value in keys.items())]


def ordinary_questions(count: int = 300, seed: int = 1) -> list[list[str]]:
    draw = random.Random(seed)
    return [question(draw, place % PERCENTILE_EVERY == 0) for place in range(1, count + 1)]


# Ordinary questions of kinds that are hard to bound or slow to simulate.
HARD_QUESTIONS = [
    f"recommend --model={keys}".split()
    for keys in [
        (
            "qwen3.5-122b-a10b --gpu=gb200 --gpus=16 --engine=sglang --input-tokens=500 "
            "--output-tokens=150 --ttft=300 --tpot=100 --top=1 --accept-rate=0.85"
        ),
        (
            "qwen3.5-397b-a17b --gpu=gb300 --gpus=8 --engine=sglang --input-tokens=4000 "
            "--output-tokens=300 --ttft=300 --tpot=100 --top=3 --accept-rate=0.5"
        ),
        (
            "qwen3-235b-a22b --gpu=b200 --gpus=16 --engine=trtllm --input-tokens=4000 "
            "--output-tokens=64 --tpot=100 --length-floor=0.5 --shared-prefix-tokens=3600 "
            "--top=1 --percentile=99"
        ),
    ]
]
