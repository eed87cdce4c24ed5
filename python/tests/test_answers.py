import html.parser
import json
import sys
from pathlib import Path

import pytest

import inferplan
from conftest import CHAT, SEARCH, printed_rows, run


def test_a_frame_has_the_rows(ranking: inferplan.Ranking) -> None:
    frame = ranking.to_pandas()
    assert list(frame.columns) == list(ranking.rows[0])
    assert list(frame["output_tok_s"]) == [row["output_tok_s"] for row in ranking.rows]


def test_pandas_is_optional(ranking: inferplan.Ranking, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        ranking.to_pandas()


def test_save_writes_the_files_of_the_command(ranking: inferplan.Ranking, tmp_path: Path) -> None:
    def files(folder: Path) -> dict[Path, bytes]:
        found = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder): path.read_bytes() for path in found}

    ranking.save(tmp_path / "ours")
    run("recommend", **SEARCH, gpus=2, save=tmp_path / "theirs")
    assert files(tmp_path / "ours") == files(tmp_path / "theirs")
    assert json.loads((tmp_path / "ours/result.json").read_bytes())["rows"] == ranking.rows


def test_save_replaces_no_other_file(ranking: inferplan.Ranking, tmp_path: Path) -> None:
    (tmp_path / "ranked.csv").write_text("mine")
    with pytest.raises(inferplan.BadInput, match="was not written by inferplan"):
        ranking.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_scenario_saved_from_another_folder_finds_its_files(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    assert run("models", "import", CHAT["model"], out="mine.toml").returncode == 0
    answer = inferplan.estimate(CHAT, model=Path("mine.toml"), concurrency=4)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    answer.save("saved")
    assert printed_rows("estimate", "saved/scenario.toml") == answer.rows


class Tags(html.parser.HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.found: list[tuple[str, dict[str, str | None]]] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.found.append((tag, dict(attrs)))


def test_a_notebook_shows_the_report_in_a_frame(ranking: inferplan.Ranking) -> None:
    outer = dict(Tags(ranking._repr_html_()).found)
    assert list(outer) == ["iframe", "details", "summary", "pre"]
    assert outer["iframe"]["sandbox"] == "allow-scripts"
    inner = Tags(outer["iframe"]["srcdoc"] or "").found
    assert any(tag == "table" for tag, _ in inner)
    assert any("data-chart" in attributes for _, attributes in inner)


@pytest.mark.skipif(sys.platform == "win32", reason="no file may have this name")
def test_a_name_stays_text_in_a_notebook(tmp_path: Path) -> None:
    file = tmp_path / '"><marquee>.toml'
    run("models", "import", CHAT["model"], out=file)
    outer = dict(Tags(inferplan.estimate(CHAT, model=file, concurrency=1)._repr_html_()).found)
    page = outer["iframe"]["srcdoc"] or ""
    assert "marquee" in page
    assert "marquee" not in {**outer, **dict(Tags(page).found)}
