"""The report's builder, the set-up and the command line."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import jupytext
import pytest

import portfolio_rl as prl
from portfolio_rl.report import command_line, studies
from portfolio_rl.runs.training import Job

import environment
import execution
import report

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOK = """# %% tags=["parameters"]
quick = False
output = "../report"

# %%
import sys
from pathlib import Path

print("a progress bar", file=sys.stderr)
Path(output, "tables").mkdir(exist_ok=True)
Path(output, "tables", "new.csv").write_text("1")
6 * 7
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    """The one notebook of a project that has no studies."""
    root = tmp_path / "a project"
    monkeypatch.setattr(report, "ROOT", root)
    for name in ("notebooks", "report", "build"):
        (root / name).mkdir(parents=True)
        monkeypatch.setattr(report, name.upper(), root / name)
    monkeypatch.setattr(studies, "entries", lambda quick=False: [])
    monkeypatch.setattr(report, "site", lambda: None)
    (source := root / "notebooks" / "01_toy.py").write_text(NOTEBOOK)
    return source


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_build_repeats_and_its_checks_can_fail(source):
    (report.REPORT / "tables").mkdir()
    (report.REPORT / "tables" / "old.csv").touch()
    report.build()
    built = contents(report.REPORT)
    assert sorted(built) == ["01_toy.ipynb", "new.csv"]
    executed = report.REPORT / "notebooks" / "01_toy.ipynb"
    assert [out.data["text/plain"] for out in jupytext.read(executed).cells[-1].outputs] == ["42"]
    report.build()
    report.current()
    report.verify()
    assert contents(report.REPORT) == built

    source.write_text(NOTEBOOK + "1 / 0\n")
    with pytest.raises(SystemExit, match=r"01_toy\.py has changed"):
        report.current()
    with pytest.raises(SystemExit, match="Failed: 01_toy"):
        report.build()
    assert contents(report.REPORT) == built

    executed.write_text(executed.read_text().replace("6 * 7", "6 * 8"))
    with pytest.raises(SystemExit, match="no longer give the outputs"):
        report.verify()


def test_a_stale_run_is_named(source, monkeypatch):
    entry = studies.Entry("paper", "maxpos", "ddpg", Job(prl.MAXPOS, prl.DDPG(), 1, 100))
    monkeypatch.setattr(studies, "entries", lambda quick=False: [entry])
    with pytest.raises(SystemExit, match="stale run: study paper, maxpos, ddpg"):
        report.current()


@pytest.mark.parametrize(("age", "expected"), [(-10, "6 * 7"), (10, "6 * 9")])
def test_the_newer_of_a_pair_wins(source, age, expected):
    shutil.copy(ROOT / "notebooks" / "jupytext.toml", source.parent)
    execution.pair_up(source)
    pair = source.with_suffix(".ipynb")
    pair.write_text(pair.read_text().replace("6 * 7", "6 * 9"))
    os.utime(pair, (source.stat().st_mtime + age,) * 2)
    execution.sync(source)
    assert source.read_text() == NOTEBOOK.replace("6 * 7", expected)


def test_a_notebook_without_the_parameters_is_refused(source, tmp_path):
    source.write_text(NOTEBOOK.replace("quick =", "quik ="))
    with pytest.raises(ValueError, match="must set quick"):
        execution.execute(source, tmp_path, quick=True)


def test_the_report_pins_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pinned = {line.split("==")[0] for line in project["optional-dependencies"]["report"]}
    assert {re.split("[<>=]", line)[0] for line in project["dependencies"]} <= pinned


def test_a_pin_must_match_and_a_range_need_only_be_present():
    assert environment.is_installed(f"pytest=={pytest.__version__}")
    assert environment.is_installed("pytest>=1")
    assert not environment.is_installed("pytest==1.0")
    assert not environment.is_installed("a-package-that-nobody-has>=1")


def test_every_public_name_exists():
    assert all(getattr(prl, name) is not None for name in prl.__all__)


def test_new_writes_a_project_and_overwrites_nothing(tmp_path, capsys):
    command_line.main(["new", str(project := tmp_path / "my study")])
    assert contents(project / "report" / "runs") == contents(ROOT / "report" / "runs")
    assert not list(project.rglob("*.ipynb"))
    (project / "Makefile").write_text("mine")
    for taken in (project, project / "Makefile"):
        with pytest.raises(SystemExit):
            command_line.main(["new", str(taken)])
        assert "must be a new or an empty directory" in capsys.readouterr().err
    assert (project / "Makefile").read_text() == "mine"
