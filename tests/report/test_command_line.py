import stat

import pytest
from markdown_examples import ROOT

from portfolio_rl.report import command_line


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_new_writes_a_project_and_overwrites_nothing(tmp_path, capsys):
    project = tmp_path / "my study"
    command_line.main(["new", str(project)])
    assert contents(project / "report" / "runs") == contents(ROOT / "report" / "runs")
    assert not list(project.rglob("*.ipynb"))
    (project / "Makefile").write_text("mine")
    for taken in (project, project / "Makefile"):
        with pytest.raises(SystemExit):
            command_line.main(["new", str(taken)])
        assert "must be a new or an empty directory" in capsys.readouterr().err
    assert (project / "Makefile").read_text() == "mine"


def test_new_goes_to_the_home_folder_and_through_a_link(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study").symlink_to("elsewhere")
    command_line.main(["new", "~/study"])
    assert (tmp_path / "elsewhere" / "Makefile").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["elsewhere", "study"]


def test_a_read_only_install_gives_a_project_that_can_be_edited(tmp_path, monkeypatch):
    template, project = tmp_path / "template", tmp_path / "project"
    command_line.new(template)
    for path in template.rglob("*"):
        path.chmod(0o555)
    monkeypatch.setattr(command_line, "_template", lambda: template)
    command_line.new(project)
    assert all(path.stat().st_mode & stat.S_IWUSR for path in project.rglob("*"))
