"""What the questions return."""

from __future__ import annotations

import html
import json
import os
from typing import TYPE_CHECKING, Any

from . import _core

if TYPE_CHECKING:
    # pandas is optional, and so are its stubs.
    import pandas  # type: ignore[import-not-found, import-untyped, unused-ignore]

Row = dict[str, Any]

_NOTEBOOK_HEIGHT_PX = 900


class Answer:
    """Rows in the vocabulary's names. Printing it gives the command line's text."""

    rows: list[Row]
    """The rows of the JSON output, best first."""
    why: str | None
    """If nothing is feasible, the limit that binds and what would lift it."""
    details: dict[str, Any]
    """Whatever else the JSON output has, such as the winner's `time_by_operator`."""
    warnings: list[str]
    """What the command would print to standard error."""

    def __init__(self, reply: _core.Reply) -> None:
        self._reply = reply
        self.details = json.loads(self.to_json())
        self.rows = self.details.pop("rows")
        self.why = self.details.pop("why", None)
        self.warnings = reply.warnings()

    def to_pandas(self) -> pandas.DataFrame:
        """The rows as a frame. This alone needs pandas."""
        try:
            import pandas
        except ImportError as cause:
            raise ImportError("to_pandas needs pandas: pip install pandas") from cause
        # With no rows, the header of the CSV still names the columns.
        header = self.to_csv().strip() if not self.rows else ""
        return pandas.DataFrame(self.rows, columns=header.split(",") if header else None)

    def to_json(self) -> str:
        """As `--format json` prints it."""
        return self._reply.render("json")

    def to_csv(self) -> str:
        """As `--format csv` prints it."""
        return self._reply.render("csv")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes what `--save` does, and like it replaces no file that inferplan did not write."""
        self._reply.save(folder)

    def __repr__(self) -> str:
        return self._reply.render("table").rstrip()

    def _repr_html_(self) -> str:
        text = f"<pre>{html.escape(repr(self))}</pre>"
        page = self._reply.page()
        if page is None:
            return text
        # The frame keeps the report's script and style apart from the notebook's. A viewer that
        # removes frames, as GitHub does, still has the text.
        return (
            f'<iframe title="inferplan report" srcdoc="{html.escape(page)}" '
            'sandbox="allow-scripts" allow="clipboard-write" '
            f'style="width:100%;height:{_NOTEBOOK_HEIGHT_PX}px;border:0;resize:vertical"></iframe>'
            f"<details><summary>As text</summary>{text}</details>"
        )


class Estimate(Answer):
    """One row, or none if the deployment cannot run."""

    @property
    def shortfall(self) -> str | None:
        """What `estimate --check` would fail for, or None if the deployment meets its targets."""
        return self._reply.shortfall() or self.why


class Ranking(Answer):
    """The best deployments or fleets."""

    @property
    def explored(self) -> Row | None:
        """The best row that `explore=True` would add, if it leads."""
        return self.details.get("explored")


class Review(Answer):
    """Changes to a running deployment, each a full row with its `change` and `gain`."""

    @property
    def current(self) -> Row | None:
        """The deployment as it runs today."""
        return self.details.get("current")


class Fleet(Answer):
    """A row for each service, hour and type of GPU."""

    @property
    def usd_per_month(self) -> float | None:
        """The bill for 730 hours, unless nothing is feasible."""
        return self.details.get("usd_per_month")

    @property
    def optimality_gap(self) -> float | None:
        """The most that any placement could save, as a share."""
        return self.details.get("optimality_gap")

    @property
    def runs_out_month(self) -> int | None:
        """When `growth` takes the demand past the inventory."""
        return self.details.get("runs_out_month")
