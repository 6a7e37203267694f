"""A digest of the code that trains, blind to comments, docstrings, layout and Python's version.

It describes the code that this process holds, which in a long-lived kernel or worker may be older
than the files. So the package imports this module first, and it notes each source as it is loaded.
"""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = "portfolio_rl"
_sources: dict[str, list[bytes]] = {}  # by module, each version that this process has read


def _read(module: str) -> list[bytes]:
    """Note a module's source as it now stands. A package or a foreign module has none."""
    package, *parts = module.split(".")
    if package != PACKAGE or not parts:
        return []
    path = Path(__file__).parents[1].joinpath(*parts).with_suffix(".py")
    if path.is_file():
        _sources.setdefault(module, []).append(path.read_bytes())
    return _sources.get(module, [])


class _Witness:
    """Sees every import, and leaves the loading to Python."""

    def find_spec(self, module: str, path: Any = None, target: Any = None) -> None:
        _read(module)


sys.meta_path.insert(0, _Witness())


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _outline(node: Any) -> str:
    """Like `ast.dump`, without the empty fields and strings that differ between Pythons."""
    if isinstance(node, list):
        return f"[{','.join(_outline(item) for item in node if not _is_docstring(item))}]"
    if isinstance(node, ast.Constant):
        return f"Constant({node.value!a})"
    if isinstance(node, ast.JoinedStr):
        return "f" + _outline([part for part in node.values if getattr(part, "value", 0) != ""])
    if isinstance(node, ast.AST):
        fields = sorted(field for field in ast.iter_fields(node) if field[1] not in (None, []))
        return f"{type(node).__name__}({','.join(f'{k}={_outline(v)}' for k, v in fields)})"
    return ascii(node)


def _imports(tree: ast.AST, module: str) -> Iterator[str]:
    """Every name that an import statement anywhere in `tree` might mean as a module."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


@cache
def _parse(module: str, source: bytes) -> tuple[str, frozenset[str]]:
    tree = ast.parse(source, module)
    return digest(_outline(tree)), frozenset(_imports(tree, module))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def module_digests(roots: Iterable[str]) -> dict[str, str]:
    """The library's modules among `roots` and all that they import, each with its digest.

    A module that was reloaded after an edit has both digests, as objects of either may be alive.
    """
    digests: dict[str, str] = {}
    waiting = set(roots)
    while waiting:
        module = waiting.pop()
        if parsed := [_parse(module, source) for source in _sources.get(module) or _read(module)]:
            digests[module] = "+".join(dict.fromkeys(code for code, _ in parsed))
            waiting |= {name for _, names in parsed for name in names} - digests.keys()
    return dict(sorted(digests.items()))
