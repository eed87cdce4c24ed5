"""Each function answers as its command does."""

import csv
import runpy
from pathlib import Path
from typing import Any

import pandas
import pytest

import inferplan
from conftest import CHAT, ROOT, SEARCH, printed_rows, run


def test_recommend(ranking: inferplan.Ranking) -> None:
    assert ranking.rows == printed_rows("recommend", **SEARCH, gpus=2)
    assert ranking.rows[0]["tpot_mean_ms"] <= 20
    assert (ranking.why, ranking.explored) == (None, None)
    assert str(ranking) == run("recommend", **SEARCH, gpus=2).stdout.rstrip()


def test_estimate() -> None:
    answer = inferplan.estimate(CHAT, concurrency=8, tpot="1ms")
    assert answer.rows == printed_rows("estimate", **CHAT, concurrency=8, tpot="1ms")
    assert answer.details["time_by_operator"]
    assert answer.shortfall and "TPOT" in answer.shortfall
    assert inferplan.estimate(CHAT, concurrency=8, tpot="1s").shortfall is None


def test_sweep() -> None:
    answer = inferplan.sweep(SEARCH, gpus=1, vary={"tpot": ["15ms", None], "osl": "100..200:100"})
    keys = {name: value for name, value in SEARCH.items() if name not in ("tpot", "output_tokens")}
    axes = ["--vary=tpot=15ms,none", "--vary=osl=100,200"]
    assert answer.rows == printed_rows("sweep", *axes, **keys, gpus=1)
    assert len(answer.rows) == 4


def test_plan() -> None:
    answer = inferplan.plan(SEARCH, tp=1, concurrency=200, price={"h100": 2.5})
    assert answer.rows == printed_rows("plan", **SEARCH, tp=1, concurrency=200, price="h100=2.5")
    assert answer.rows[0]["usd_per_hour"] == 2.5 * answer.rows[0]["gpus_used"]


@pytest.mark.filterwarnings("ignore::inferplan.InferplanWarning")
def test_review() -> None:
    keys: dict[str, Any] = {"gpu": "h100", "isl": 1000, "osl": 200, "concurrency": 16}
    command = "vllm serve Qwen/Qwen3-8B --max-num-seqs 4"
    answer = inferplan.review(keys, command=command)
    assert answer.rows == printed_rows("review", **keys, command=command)
    assert answer.current and answer.current["max_running"] == 4
    assert answer.rows[0]["gain"] > 0


def test_classes() -> None:
    classes = [
        {"name": "chat", "share": 0.7, "ttft": "1s"},
        {"name": "long", "share": "30%", "input_tokens": 4000},
    ]
    keys: dict[str, Any] = {**CHAT, "concurrency": 4, "requests": 40}
    [row] = inferplan.estimate(keys, classes=classes).rows
    flags = ["--class=chat: share=0.7 ttft=1s", "--class=long: share=0.3 isl=4000"]
    assert [row] == printed_rows("estimate", *flags, **keys)
    assert row["long.ttft_mean_ms"] > row["chat.ttft_mean_ms"]
    assert inferplan.estimate(row).rows == [row]


def test_fleet(tmp_path: Path) -> None:
    shared = {name: value for name, value in SEARCH.items() if name != "gpu"}
    gpu = [{"name": "h100", "owned": 1, "price": 2.5, "reserved_price": None}]
    service = [{"name": "chat", "request_rate": 50, "tp": 1}]
    answer = inferplan.fleet(gpu=gpu, service=service, **shared)
    [row] = answer.rows
    assert answer.usd_per_month == (row["gpus_used"] - 1) * 2.5 * 730 > 0
    answer.save(tmp_path)
    assert answer.rows == printed_rows("fleet", tmp_path / "fleet.toml")
    assert answer.rows == inferplan.fleet(tmp_path / "fleet.toml").rows
    with pytest.raises(inferplan.BadInput, match="^the fleet: gpu `h100`: `owned`: `-1` is"):
        inferplan.fleet(gpu=[{"name": "h100", "owned": -1}], service=service, **shared)
    with pytest.raises(inferplan.BadInput, match="not both"):
        inferplan.fleet(tmp_path / "fleet.toml", growth="10%")


def test_nothing_feasible_is_an_answer() -> None:
    answer = inferplan.recommend(SEARCH, gpus=1, tpot="1ms")
    assert answer.rows == []
    assert answer.why and "TPOT" in answer.why
    assert "tpot_mean_ms" in answer.to_pandas().columns


def test_a_row_is_estimated_again_in_any_form(ranking: inferplan.Ranking, tmp_path: Path) -> None:
    row = ranking.rows[1]
    ranking.save(tmp_path)
    series: Any = ranking.to_pandas().iloc[1]
    for answer in [
        inferplan.estimate(row),
        inferplan.estimate(**row),
        inferplan.estimate(series),
        inferplan.estimate(tmp_path / "ranked.csv", row=2),
    ]:
        assert answer.rows[0]["output_tok_s"] == row["output_tok_s"]
    assert inferplan.estimate(row, concurrency=2).rows[0]["tpot_mean_ms"] < row["tpot_mean_ms"]


@pytest.fixture(scope="module")
def slow_runs() -> list[dict[str, Any]]:
    """From a machine that decodes a fifth slower than predicted."""
    runs = []
    for users in (4, 16, 64):
        [row] = inferplan.estimate(CHAT, concurrency=users).rows
        measured = {"tpot_mean_ms": round(1.2 * row["tpot_mean_ms"], 3), "ttft_mean_ms": None}
        runs.append({**CHAT, "id": f"c{users}", "concurrency": users, **measured})
    return runs


def test_validate_takes_files_rows_and_frames(
    slow_runs: list[dict[str, Any]], tmp_path: Path
) -> None:
    file = tmp_path / "runs.csv"
    with file.open("w", newline="") as out:
        writer = csv.DictWriter(out, slow_runs[0])
        writer.writeheader()
        writer.writerows(slow_runs)
    rows = printed_rows("validate", file)
    assert inferplan.validate(file).rows == rows
    assert inferplan.validate(slow_runs).rows == rows
    answer = inferplan.validate(pandas.read_csv(file))
    assert answer.rows == rows
    assert answer.details["summary"]
    answer.save(tmp_path / "saved")
    assert (tmp_path / "saved/rows.csv").read_text() == answer.to_csv()


@pytest.mark.filterwarnings("ignore::inferplan.InferplanWarning")
def test_calibrate(slow_runs: list[dict[str, Any]], tmp_path: Path) -> None:
    out = tmp_path / "calibration.toml"
    out.write_text("my notes")
    with pytest.raises(inferplan.BadInput, match="is not a calibration"):
        inferplan.calibrate(slow_runs, out=out)
    assert out.read_text() == "my notes"
    assert inferplan.calibrate(slow_runs, out=out, force=True).rows
    [row] = inferplan.estimate(CHAT, concurrency=16, calibration=out).rows
    assert row["tpot_mean_ms"] == pytest.approx(slow_runs[1]["tpot_mean_ms"], rel=0.08)


def test_lists_of_models_and_gpus() -> None:
    assert inferplan.models().rows == printed_rows("models")
    assert inferplan.gpus("h100", "b200").rows == printed_rows("gpus", "h100", "b200")


def test_the_example(capsys: pytest.CaptureFixture[str]) -> None:
    runpy.run_path(str(ROOT / "examples/choose_a_gpu.py"))
    assert "vllm serve" in capsys.readouterr().out
