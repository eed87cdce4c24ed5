"""Python's values mean what the flags do, and bad ones are refused by name."""

import datetime
import decimal
import itertools
import pickle
from pathlib import Path
from typing import Any

import numpy
import pytest

import inferplan
from conftest import CHAT, SEARCH


@pytest.mark.parametrize(
    "keys",
    [
        {"tp": [1, 2]},
        {"tp": "1,2"},
        {"tp": range(1, 3)},
        {"tp": {2, 1}},
        {"tp": numpy.array([1, 2]), "gpus": numpy.int64(2)},
        {"tp": None, "gpus": 2.0},
        {"tpot": 20},
        {"tpot": datetime.timedelta(milliseconds=20)},
        {"tpot": numpy.timedelta64(20_000_000, "ns")},
        {"tpot": decimal.Decimal(20)},
        {"isl": 1000, "explore": False},
    ],
    ids=str,
)
def test_ways_to_say_the_same(ranking: inferplan.Ranking, keys: dict[str, Any]) -> None:
    assert inferplan.recommend({**SEARCH, "gpus": 2}, **keys).rows == ranking.rows


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tpott": 1}, "unknown key `tpott`; the nearest is `tpot`"),
        ({"tpott": None}, "unknown key `tpott`"),
        ({"format": "json"}, "unknown key `format`"),
        ({"model": None}, "`model` is missing"),
        ({"gpu": "h1000"}, "the nearest is `h100`"),
        ({"gpus": -1}, "`gpus`: `-1` is negative"),
        ({"gpus": 1.5}, "`gpus`"),
        ({"gpus": True}, "`gpus`"),
        ({"gpus": 10**400}, "`gpus` is above every limit"),
        ({"gpus": [1, 2]}, "`gpus`: takes one value"),
        ({"tpot": float("nan")}, "`tpot`"),
        ({"tp": itertools.count(1)}, "`tp`: has more values than the limit"),
        ({"tp": [[1]]}, "`tp`"),
        ({"tp": object()}, "`tp` cannot be of the type `object`"),
        ({"model": b"x"}, "`model` cannot be of the type `bytes`"),
        ({"model": "\udcff"}, "`model` is not valid Unicode"),
        ({"engine_version": 0.20}, "`engine_version`: must be in quotes"),
        ({"isl": 1, "input_tokens": 1}, "`input_tokens` is given twice"),
        ({"spare": 1}, "`spare` means nothing to `recommend`"),
        ({"vary": "tp=1,2"}, "`vary`: must map each key"),
        ({"trace": Path("no-such.csv")}, "no-such.csv: cannot be read"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_input(keys: dict[str, Any], message: str) -> None:
    with pytest.raises(inferplan.BadInput, match=message):
        inferplan.recommend({**SEARCH, "gpus": 1}, **keys)


def test_bad_input_is_a_value_error_that_can_cross_processes() -> None:
    error = pickle.loads(pickle.dumps(inferplan.BadInput("why")))
    assert isinstance(error, inferplan.BadInput)
    assert isinstance(error, ValueError)


def test_a_whole_answer_is_not_a_row(ranking: inferplan.Ranking) -> None:
    wholes: list[Any] = [ranking, ranking.to_pandas()]
    for whole in wholes:
        with pytest.raises(inferplan.BadInput, match="must be one row"):
            inferplan.estimate(whole)


def test_arguments_that_are_not_keys_are_checked(ranking: inferplan.Ranking) -> None:
    number: Any = 3
    with pytest.raises(inferplan.BadInput, match="the scenario must be a path"):
        inferplan.recommend(number)
    with pytest.raises(inferplan.BadInput, match="`row` counts"):
        inferplan.estimate(CHAT, row=1)
    with pytest.raises(inferplan.BadInput, match="cannot be laid over"):
        inferplan.estimate(CHAT, **ranking.rows[0])
    with pytest.raises(inferplan.BadInput, match="`runs` is empty"):
        inferplan.validate([])
    with pytest.raises(inferplan.BadInput, match="^`runs`, as CSV: line 2"):
        inferplan.validate([{**CHAT, "concurrency": 1, "tpot_mean_ms": "fast"}])


def test_keys_override_a_scenario_file_which_is_read_afresh(tmp_path: Path) -> None:
    file = tmp_path / "scenario.toml"
    for tp in (1, 2):
        keys = {**CHAT, "tp": tp, "concurrency": 4, "tpot": "30ms"}
        file.write_text("".join(f"{name} = {value!r}\n" for name, value in keys.items()))
        [row] = inferplan.estimate(file, request_rate=2, tpot=None).rows
        assert (row["tp"], row["request_rate"], row["concurrency"]) == (tp, 2, None)
        assert inferplan.estimate(file, tpot=None).rows[0]["tpot"] is None


def test_warnings_point_at_the_caller() -> None:
    with pytest.warns(inferplan.InferplanWarning, match="for one user") as caught:
        answer = inferplan.estimate(CHAT)
    assert [str(warning.message) for warning in caught] == answer.warnings
    assert caught[0].filename == __file__
