"""A digest of some of the library's modules, and of all that they import from it."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, partial

from portfolio_rl.runs.code_outline import Outline, outline
from portfolio_rl.runs.sources import SOURCES


def digest(value: object) -> str:
    """The SHA-256 of JSON values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Code:
    """Modules as they stood when a process imported the package."""

    modules: dict[str, str]  # the digest of each one's outline
    digest: str  # of those, and of which imports from which; their names play no part

    def edited(self) -> list[str]:
        """Recheck the modules, and list those of which this process may hold another version."""
        return [module for module in self.modules if not _recheck(module)]

    def note_loaded(self) -> None:
        """Note which modules are loaded and unedited: a harmless edit to those keeps the key."""
        for module in self.modules:
            _recheck(module)


@cache
def code_of(*roots: str) -> Code:
    """The modules `roots`, and all of the library that they import, even within functions."""
    modules = list(dict.fromkeys(roots))  # a module's place in this list stands in for its name
    links = []
    for module in modules:  # a breadth-first search, which lengthens the list as it goes
        imports = _outline(module).imports
        modules += [each for each in dict.fromkeys(imports) if each not in modules]
        links.append([modules.index(each) for each in imports])
    digests = {module: digest(_outline(module).text) for module in modules}
    return Code(digests, digest([list(digests.values()), links]))


@cache
def _outline(module: str) -> Outline:
    if module not in SOURCES:  # a file that is newer than this process, and so counts as edited
        return Outline("", ())
    return outline(SOURCES[module].text, SOURCES[module].package)


def _recheck(module: str) -> bool:
    return module in SOURCES and SOURCES[module].recheck(partial(_means_the_same, module))


def _means_the_same(module: str, text: bytes) -> bool:
    return outline(text, SOURCES[module].package) == _outline(module)
