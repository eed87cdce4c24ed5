import inspect
import runpy
from pathlib import Path

import mypy.api

import inferplan
from conftest import ROOT


def test_the_installed_stubs_are_current() -> None:
    current = runpy.run_path(str(ROOT / "python/write_stubs.py"))["stubs"]()
    installed = Path(inferplan.__file__).with_name("_keys.pyi").read_text(encoding="utf-8")
    assert installed == current, "run python/check.sh --write-stubs"


def test_a_type_checker_finds_wrong_keys(tmp_path: Path) -> None:
    lines = [
        "import inferplan",
        "inferplan.plan(gpu=['h100'], tp=[1, 2], tpot='30ms', weights='fp8', price={'h100': 2})",
        "inferplan.recommend(tpott='30ms')",
        "inferplan.recommend(weights='fp9')",
        "inferplan.recommend(spare=1)",
        "inferplan.estimate(input_tokens=[1, 2])",
    ]
    file = tmp_path / "use.py"
    file.write_text("\n".join(lines))
    # The stubs of pandas take most of a minute to read.
    config = tmp_path / "mypy.ini"
    config.write_text("[mypy]\n[mypy-pandas]\nfollow_imports=skip\nfollow_imports_for_stubs=True\n")
    flags = ["--strict", f"--cache-dir={tmp_path}", f"--config-file={config}"]
    report, _, _ = mypy.api.run([*flags, str(file)])
    errors = [line.split(": error")[0] for line in report.splitlines() if ": error" in line]
    assert [place.rpartition(":")[2] for place in errors] == ["3", "4", "5", "6"], report


def test_help_lists_the_keys_of_each_question() -> None:
    assert "spare" in inspect.signature(inferplan.plan).parameters
    assert "spare" not in inspect.signature(inferplan.recommend).parameters
    assert "tpot: Time per output token" in (inferplan.recommend.__doc__ or "")
