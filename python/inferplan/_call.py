"""Turns Python's values into a call that src/cli/embedded/call.rs reads."""

from __future__ import annotations

import datetime
import decimal
import itertools
import json
import math
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from . import _core
from ._answers import Answer
from ._core import BadInput

Path = str | os.PathLike[str]
Scenario = Path | Mapping[str, Any] | None
SomeAnswer = TypeVar("SomeAnswer", bound=Answer)

# More than any list may hold, so that the core refuses an endless one.
_MOST_VALUES = 1_000_000
_DEEPEST = 8


class InferplanWarning(UserWarning):
    """What the command would print to standard error."""


def ask(kind: type[SomeAnswer], call: object) -> SomeAnswer:
    answer = kind(_core.ask(json.dumps(call)))
    for warning in answer.warnings:
        warnings.warn(warning, InferplanWarning, stacklevel=3)
    return answer


def layered(scenario: Scenario, keys: Mapping[str, object], row: int | None = None) -> object:
    """The keys over a scenario, which is a file, a row or more keys."""
    is_file = isinstance(scenario, str | os.PathLike)
    if row is not None and not (is_file and isinstance(row, int) and row >= 1):
        raise BadInput("`row` counts the rows of a saved answer from 1, and needs that file")
    if isinstance(scenario, str | os.PathLike):
        return {"file": path("scenario", scenario), "row": row, "layers": [plain_keys(keys)]}
    if scenario is None:
        return {"layers": [plain_keys(keys)]}
    if hasattr(scenario, "rows") or hasattr(scenario, "columns"):
        raise BadInput("the scenario must be one row, such as `answer.rows[0]` or `frame.iloc[0]`")
    if not hasattr(scenario, "keys"):
        raise BadInput(f"the scenario must be a path, a row or a dict, not {_type_of(scenario)}")
    return {"layers": [plain_keys(without_blanks(scenario)), plain_keys(keys)]}


def without_blanks(row: Mapping[str, Any]) -> dict[str, Any]:
    """pandas holds a blank cell as NaN or NA."""
    cells = dict(row).items()
    return {name: None if str(cell) in ("nan", "<NA>") else cell for name, cell in cells}


def plain_keys(keys: Mapping[str, object]) -> dict[str, object]:
    return {name: _plain(name, value) for name, value in keys.items()}


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise BadInput(f"`{name}` must be a path, not {_type_of(value)}")
    return os.fsdecode(value)


def paths(name: str, value: object) -> list[str]:
    """One path, several or none."""
    if value is None:
        return []
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [path(name, each) for each in value]
    return [path(name, value)]


def _plain(name: str, value: object, depth: int = 0) -> object:
    """As JSON holds it."""
    if hasattr(value, "astype") and getattr(getattr(value, "dtype", None), "kind", "") == "m":
        # `tolist` would turn a time in nanoseconds into a bare number, which counts milliseconds.
        value = value.astype("timedelta64[us]")
    if hasattr(value, "tolist"):
        # NumPy's numbers and arrays, and pandas' columns.
        value = value.tolist()
    match value:
        case float() if not math.isfinite(value):
            return str(value)
        case int() if abs(value) >= 2**63:
            raise BadInput(f"`{name}` is above every limit")
        case str() if any("\ud800" <= letter <= "\udfff" for letter in value):
            raise BadInput(f"`{name}` is not valid Unicode")
        case None | int() | float() | str():
            return value
        case os.PathLike():
            return path(name, value)
        case decimal.Decimal():
            return str(value)
        case datetime.timedelta():
            return f"{value / datetime.timedelta(milliseconds=1)}ms"
        case _ if depth == _DEEPEST:
            raise BadInput(f"`{name}` is nested too deeply")
        case Mapping():
            return {str(key): _plain(name, each, depth + 1) for key, each in value.items()}
        case set() | frozenset():
            # The order of a list breaks ties, and must be the same in every process.
            return _plain(name, sorted(value, key=str), depth)
        case Iterable() if not isinstance(value, bytes | bytearray):
            return [_plain(name, each, depth + 1) for each in itertools.islice(value, _MOST_VALUES)]
    raise BadInput(f"`{name}` cannot be {_type_of(value)}")


def _type_of(value: object) -> str:
    return f"of the type `{type(value).__name__}`"
