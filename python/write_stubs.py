"""Writes inferplan/_keys.pyi from the vocabulary of the installed module.

Run it as `python/check.sh --write-stubs`.
"""

import json
import textwrap
from pathlib import Path

from inferplan._vocabulary import KEYS, Key

STUBS = Path(__file__).parent / "inferplan" / "_keys.pyi"

HEAD = """\
# Written by python/write_stubs.py from the vocabulary; do not edit.

from collections.abc import Iterable, Mapping
from datetime import timedelta
from os import PathLike
from typing import Any, Literal, TypedDict
"""

# Text stands for a unit, a percentage, a range or a comma list.
TYPES = {
    "whole": "int | str",
    "budget": "int | str",
    "number": "float | str",
    "duration": "float | str | timedelta",
    "name": "str",
    "path": "str | PathLike[str]",
    "price": "str",
    "switch": "bool",
}
TABLES = {"price": "Mapping[str, float]", "budget": "Mapping[str, int]"}


def annotation(key: Key) -> str:
    one = f"Literal{json.dumps(key.words)}" if key.words else TYPES[key.kind]
    forms = [one, f"Iterable[{one}]" if key.is_list else None, TABLES.get(key.kind), "None"]
    return " | ".join(form for form in forms if form)


def field(name: str, annotation: str, doc: str) -> str:
    quoted = '"""' + doc.replace("\\", "\\\\").replace('"', "'") + '"""'
    lines = textwrap.fill(quoted, 100, initial_indent="    ", subsequent_indent="    ")
    return f"    {name}: {annotation}\n{lines}\n"


def fields(key: Key) -> str:
    if key.kind == "axes":
        return field(key.name, "Mapping[str, Any] | None", key.help)
    if key.kind == "classes":
        return field(key.name, "Iterable[Mapping[str, Any]] | None", key.help)
    aliases = (field(alias, annotation(key), f"The same as {key.name}") for alias in key.aliases)
    return field(key.name, annotation(key), key.help) + "".join(aliases)


def stubs() -> str:
    """Keys that the same questions take share a base class."""
    bases: dict[frozenset[str], list[Key]] = {}
    for key in KEYS:
        bases.setdefault(frozenset(key.questions), []).append(key)
    names = {
        takers: "_Like" + keys[0].name.title().replace("_", "") for takers, keys in bases.items()
    }
    parts = [HEAD]
    for takers, keys in bases.items():
        body = "".join(map(fields, keys))
        parts.append(f"class {names[takers]}(TypedDict, total=False):\n{body}")
    for question in sorted(frozenset[str]().union(*bases)):
        own = ", ".join(name for takers, name in names.items() if question in takers)
        parts.append(f"class {question.title()}Keys({own}): ...\n")
    return "\n".join(parts)


if __name__ == "__main__":
    STUBS.write_text(stubs(), encoding="utf-8")
