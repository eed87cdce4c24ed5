"""Finds the best way to serve a large language model, from measured GPU kernel latencies.

Each command of `inferplan` is a function here, and its flags are keyword arguments:

    answer = inferplan.recommend(
        model="Qwen/Qwen3-8B", gpu="h100", gpus=2, input_tokens=2000, output_tokens=500, tpot="30ms"
    )
    print(answer.rows[0]["launch"])
"""

from . import _core
from ._answers import Answer, Estimate, Fleet, Ranking, Review, Row
from ._call import InferplanWarning
from ._core import BadInput, Failed
from ._questions import (
    calibrate,
    estimate,
    fleet,
    gpus,
    models,
    plan,
    recommend,
    review,
    sweep,
    validate,
)

__version__: str = _core.VERSION

__all__ = [
    "Answer",
    "BadInput",
    "Estimate",
    "Failed",
    "Fleet",
    "InferplanWarning",
    "Ranking",
    "Review",
    "Row",
    "calibrate",
    "estimate",
    "fleet",
    "gpus",
    "models",
    "plan",
    "recommend",
    "review",
    "sweep",
    "validate",
]
