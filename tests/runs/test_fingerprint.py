import ast
import json
import shutil
import subprocess
import sys

import pytest

from portfolio_rl.runs import code_digest as fingerprint

SAMPLE = '''
"""A docstring."""
from . import helper

class Learner(Base, frozen=True):
    rate: float = 1e-3

    def step(self, x, /, *rest, scale=None, name):
        "Another."
        label = f"{x!r:>{scale}} ρ" "tail" f"{x:{name}.2f}{x=}" + u"old"
        match x:
            case [None, False, 0, *_]:
                return {**rest, 0: lambda: ..., 1: b"", 2: x[1:, ::2]}
        return [y async for y in x if not y], [y for y in x]
'''
# The digest of SAMPLE under Python 3.11, 3.12 and 3.13 alike.
SAMPLE_DIGEST = "9c0986028aababb6"


def digest(source):
    return fingerprint.digest(fingerprint._outline(ast.parse(source)))[:16]


def test_the_digest_is_the_same_on_every_python():
    assert digest(SAMPLE) == SAMPLE_DIGEST


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("A docstring.", "Reworded.\n\nAt length."),
        ('"Another."', "# a comment"),
        ("1e-3", "(\n0.001\n)"),
        ('"tail"', "'tail'"),
        ("\n", "\r\n"),
    ],
)
def test_comments_docstrings_and_layout_do_not_count(old, new):
    assert old in SAMPLE
    assert digest(SAMPLE.replace(old, new)) == digest(SAMPLE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("1e-3", "1e-4"),
        ("0: lambda", "0.0: lambda"),
        ("[None, False", "[False, False"),
        ("scale=None, name", "scale, name=None"),
        ("x[1:,", "x[:1,"),
        ("tail", "tale"),
        ("        return [y", "    return [y"),
    ],
)
def test_any_change_of_meaning_counts(old, new):
    assert digest(SAMPLE.replace(old, new)) != digest(SAMPLE)


@pytest.fixture
def python(tmp_path):
    """Run a script beside a small package that has the real fingerprint module."""
    package = tmp_path / "portfolio_rl"
    (package / "learners").mkdir(parents=True)
    shutil.copy(fingerprint.__file__, package)
    for name, source in {
        "__init__": "from portfolio_rl import fingerprint",
        "learners/__init__": "",
        "learners/one": "import math\nfrom . import shared\nRATE = 1",
        "learners/two": "from portfolio_rl.learners.shared import late",
        "learners/shared": "def late():\n    import portfolio_rl.deep",
        "deep": "from portfolio_rl.learners import shared",
        "figure": "import portfolio_rl.learners.one",
    }.items():
        (package / f"{name}.py").write_text(source)

    def run(script):
        prelude = (
            "import importlib, json, pathlib\n"
            "from portfolio_rl.runs.code_digest import module_digests\n"
            "def edit(): pathlib.Path('portfolio_rl/learners/one.py').write_text('RATE = 2')\n"
            "def code(name): return module_digests([f'portfolio_rl.learners.{name}'])\n"
        )
        report = "\nprint(json.dumps([code('one'), code('two')]))"
        command = [sys.executable, "-B", "-c", prelude + script + report]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    return run


def test_a_learner_is_keyed_on_what_it_imports_and_on_nothing_else(python):
    one, two = python("")
    assert [name.rpartition(".")[2] for name in one] == ["deep", "one", "shared"]
    edited_one, edited_two = python("edit()")
    assert (edited_one != one, edited_two == two) == (True, True)


def test_a_process_is_keyed_on_the_code_that_it_loaded_not_on_the_files(python):
    before = python("")
    assert python("import portfolio_rl.learners.one; edit()") == before
    assert python("") != before


def test_a_reloaded_module_matches_neither_version(python):
    before = python("")
    mixed = python("from portfolio_rl.learners import one; edit(); importlib.reload(one)")
    assert mixed not in (before, python(""))
