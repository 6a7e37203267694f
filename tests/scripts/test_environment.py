import tomllib

import pytest
from packaging.requirements import Requirement

import environment

PROJECT = tomllib.loads((environment.ROOT / "pyproject.toml").read_text())["project"]


def test_the_report_pins_every_dependency():
    pinned = {line.split("==")[0] for line in PROJECT["optional-dependencies"]["report"]}
    assert {Requirement(line).name for line in PROJECT["dependencies"]} <= pinned


def test_a_package_must_be_there_at_a_version_that_is_allowed():
    assert environment.is_installed(f"pytest=={pytest.__version__}")
    assert environment.is_installed("pytest>=1")
    assert not environment.is_installed("pytest==1.0")
    assert not environment.is_installed("pytest>=1000")
    assert not environment.is_installed("a-package-that-nobody-has>=1")


def test_a_build_tag_does_not_count(monkeypatch):
    monkeypatch.setattr(environment.metadata, "version", lambda name: "2.13.0+cpu")
    assert environment.is_installed("torch==2.13.0")
