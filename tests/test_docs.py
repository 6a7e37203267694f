import os
import re
import subprocess
import sys

import pytest
from markdown_examples import ROOT, examples

import portfolio_rl
import portfolio_rl.report

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)), "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("package", [portfolio_rl, portfolio_rl.report], ids=["library", "report"])
def test_every_public_name_exists_and_is_in_the_manual(package):
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", pages, re.S))
    assert all(getattr(package, name) is not None for name in package.__all__)
    assert set(package.__all__) - set(re.findall(r"\w+", code)) == set()


def test_the_readme_has_an_example():
    assert "import portfolio_rl" in examples(ROOT / "README.md")[0]
