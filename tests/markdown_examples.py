"""The Python examples of a Markdown page."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def examples(page):
    """Each fenced `python` block. A fragment that cannot run alone is fenced as `py` instead."""
    blocks = re.findall(r"^( *)```python\n(.*?)^\1```", page.read_text("utf-8"), re.M | re.S)
    return [re.sub(f"(?m)^{indent}", "", block) for indent, block in blocks]
