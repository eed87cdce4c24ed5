"""The keys, as the core declares them."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _core

Function = TypeVar("Function", bound=Callable[..., Any])


class Key(NamedTuple):
    name: str
    help: str
    questions: list[str]
    kind: str
    aliases: Sequence[str] = ()
    is_list: bool = False
    words: Sequence[str] = ()


KEYS = [Key(**key) for key in json.loads(_core.vocabulary())]


def takes_keys(question: Function) -> Function:
    """Spells out `**keys` for `help` and for a notebook's completion."""
    keys = [key for key in KEYS if question.__name__ in key.questions]
    signature = inspect.signature(question)
    *own, _ = signature.parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    spelled = [inspect.Parameter(key.name, keyword, default=None) for key in keys]
    vars(question)["__signature__"] = signature.replace(parameters=[*own, *spelled])
    lines = "".join(f"\n    {key.name}: {key.help}" for key in keys)
    question.__doc__ = f"{inspect.getdoc(question)}\n\nKeys:{lines}"
    return question
