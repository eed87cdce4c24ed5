"""Measured runs, from files or from memory."""

from __future__ import annotations

import contextlib
import csv
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from ._call import Path, paths, without_blanks
from ._core import BadInput


class Frame(Protocol):
    """A pandas DataFrame."""

    @property
    def to_dict(self) -> Any: ...


Runs = Path | Iterable[Path] | Iterable[Mapping[str, Any]] | Frame


@contextlib.contextmanager
def as_files(runs: Runs) -> Iterator[list[str]]:
    """Rows are written to a CSV file, so that they are checked exactly as one is."""
    given: list[Any]
    if hasattr(runs, "to_dict") and hasattr(runs, "columns"):
        given = runs.to_dict("records")
    elif isinstance(runs, Iterable) and not isinstance(runs, str | bytes | Mapping):
        given = list(runs)
    else:
        given = [runs]
    if not given:
        raise BadInput("`runs` is empty")
    if not all(isinstance(run, Mapping) for run in given):
        yield paths("runs", given)
        return
    rows = [without_blanks(run) for run in given]
    with tempfile.TemporaryDirectory() as folder:
        file = os.path.join(folder, "runs.csv")
        with open(file, "w", newline="", encoding="utf-8") as out:
            writer = csv.DictWriter(out, dict.fromkeys(name for row in rows for name in row))
            writer.writeheader()
            writer.writerows(rows)
        try:
            yield [file]
        except BadInput as error:
            raise BadInput(str(error).replace(file, "`runs`, as CSV")) from None
