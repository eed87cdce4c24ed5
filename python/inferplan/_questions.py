"""One function for each command."""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._answers import Answer, Estimate, Fleet, Ranking, Review
from ._call import Path, Scenario, ask, layered, path, paths, plain_keys
from ._core import BadInput
from ._runs import Runs, as_files
from ._vocabulary import takes_keys

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keys import (
        CalibrateKeys,
        EstimateKeys,
        PlanKeys,
        RecommendKeys,
        ReviewKeys,
        SweepKeys,
        ValidateKeys,
    )


@takes_keys
def recommend(scenario: Scenario = None, **keys: Unpack[RecommendKeys]) -> Ranking:
    """Finds the best deployments within a budget of GPUs.

    One value pins a key, a list narrows it, and leaving it out searches it. The keys override
    `scenario`, which is a scenario file or a dict of keys.
    """
    return ask(Ranking, {"recommend": layered(scenario, keys)})


@takes_keys
def estimate(
    scenario: Scenario = None, *, row: int | None = None, **keys: Unpack[EstimateKeys]
) -> Estimate:
    """Predicts one deployment, with its time by operator and memory by part.

    The keys override `scenario`: a row of an earlier answer, a dict of keys, a scenario file, or a
    saved answer in CSV or JSON. Of a saved answer, `row` picks one, counting from 1.
    """
    return ask(Estimate, {"estimate": layered(scenario, keys, row)})


@takes_keys
def sweep(scenario: Scenario = None, **keys: Unpack[SweepKeys]) -> Answer:
    """Finds the winner of every cell of a grid, such as `vary={"gpu": ["h100", "b200"]}`."""
    return ask(Answer, {"sweep": layered(scenario, keys)})


@takes_keys
def plan(scenario: Scenario = None, **keys: Unpack[PlanKeys]) -> Ranking:
    """Finds the cheapest fleets that carry a `request_rate` or `concurrency`."""
    return ask(Ranking, {"plan": layered(scenario, keys)})


def fleet(
    file: Path | None = None,
    *,
    gpu: Iterable[Mapping[str, Any]] | None = None,
    service: Iterable[Mapping[str, Any]] | None = None,
    growth: float | str | None = None,
    **shared: Any,
) -> Fleet:
    """Places many services on owned and rented GPUs, hour by hour, at the least cost.

    Give a fleet file, or else what one holds: a dict for each `gpu` and each `service`, the monthly
    `growth`, and any scenario keys that all services share.
    """
    keys = _given(plain_keys({**shared, "growth": growth, "gpu": gpu, "service": service}))
    if file is not None and keys:
        raise BadInput("give a fleet file or its keys, not both")
    call = {"keys": keys} if file is None else {"file": path("file", file)}
    try:
        return ask(Fleet, {"fleet": call})
    except BadInput as error:
        # The keys are read as a file, whose lines the caller has not seen.
        line = r"^(the fleet: (?:(?:gpu|service) [^:]*: )?)line \d+: "
        raise BadInput(re.sub(line, r"\1", str(error))) from None


def _given(value: object) -> object:
    """Without the keys that are None, at any depth."""
    if isinstance(value, dict):
        return {name: _given(each) for name, each in value.items() if each is not None}
    return list(map(_given, value)) if isinstance(value, list) else value


@takes_keys
def review(
    scenario: Scenario = None,
    *,
    command: Path | Iterable[Path],
    config: Path | Iterable[Path] | None = None,
    metrics: Path | Iterable[Path] | None = None,
    interval: float | str | datetime.timedelta | None = None,
    **keys: Unpack[ReviewKeys],
) -> Review:
    """Finds what to change in a deployment that is running.

    `command` is a worker's command line or a file that holds it, or a list with a prefill worker's
    too. It is parsed and never run. `config` stands for a YAML file that a command names. `metrics`
    are two saved Prometheus scrapes, taken `interval` apart: a time such as "5m", or seconds.
    """
    given = {"command": command, "config": config, "metrics": metrics}
    running = [(name, each) for name, value in given.items() for each in paths(name, value)]
    if isinstance(interval, datetime.timedelta):
        interval = interval.total_seconds()
    if interval is not None:
        running.append(("interval", str(interval)))
    return ask(Review, {"review": {"keys": layered(scenario, keys), "running": running}})


@takes_keys
def validate(
    runs: Runs | None = None,
    *,
    scenario: Scenario = None,
    parameters: Path | None = None,
    **keys: Unpack[ValidateKeys],
) -> Answer:
    """Puts predictions beside measured runs. `details["summary"]` has the errors.

    `runs` are files of CSV or of a benchmark tool's results, a pandas frame, or a list of dicts.
    Without them, the shipped runs are used. `scenario` and the keys fill what a run leaves blank.
    `parameters` is a file of fitted parameters to try in place of the built-in ones.
    """
    tried = None if parameters is None else path("parameters", parameters)
    call = {"keys": layered(scenario, keys), "parameters": tried}
    shipped = contextlib.nullcontext(list[str]())
    with shipped if runs is None else as_files(runs) as files:
        return ask(Answer, {"validate": {**call, "runs": files}})


@takes_keys
def calibrate(
    runs: Runs,
    *,
    out: Path,
    force: bool = False,
    scenario: Scenario = None,
    **keys: Unpack[CalibrateKeys],
) -> Answer:
    """Learns a correction from your own runs, and writes it to `out`, to give as `calibration`.

    `runs` are as for `validate`. Only with `force` is a file replaced that is not a calibration.
    """
    call = {"keys": layered(scenario, keys), "out": path("out", out), "force": force}
    with as_files(runs) as files:
        return ask(Answer, {"calibrate": {**call, "runs": files}})


def models() -> Answer:
    """Lists the catalogue of models."""
    return ask(Answer, "models")


def gpus(*names: Path) -> Answer:
    """Lists the built-in GPUs, or those of these names and data sheets."""
    return ask(Answer, {"gpus": paths("gpu", names)})
