import os
import re
import subprocess
import sys

import pytest
from markdown_examples import ROOT, examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(examples(page)), "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True)


def test_imports_point_down_the_table_of_modules_which_lists_them_all():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/extending.md").read_text("utf-8"), re.M)
    depth = {name: i for i, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    package = ROOT / "src" / "portfolio_rl"
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = depth[path.relative_to(package).parts[0].removesuffix(".py")]
        imports = re.findall(r"from portfolio_rl(?:\.| import )([a-z]\w*)", path.read_text("utf-8"))
        assert not [name for name in imports if depth[name] < own], path


def test_the_readme_has_an_example():
    assert "import portfolio_rl" in examples(ROOT / "README.md")[0]
