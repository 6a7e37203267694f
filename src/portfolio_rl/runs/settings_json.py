"""Problems and learners as plain JSON values, and back.

An object becomes {"kind", "module", "settings"}. Every class of the library has the module
"portfolio_rl", and is found again by its kind alone, wherever its file has moved. Any other class
keeps its own module's name, which is never imported.
"""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, TypeAlias

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.penalties import Penalty, Term
from portfolio_rl.runs.sources import PACKAGE, find_class, in_library

Json: TypeAlias = Any  # None, a bool, a number, a string, or a list or dict of those
Settings: TypeAlias = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Recorded:
    """A saved object that today's code cannot rebuild exactly. Settings read as attributes."""

    kind: str
    settings: Settings
    module: str

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("settings", ()):  # while unpickling, there are none yet
            raise AttributeError(f"no setting {name!r} was recorded")
        return self.settings[name]


@dataclasses.dataclass(frozen=True)
class _Unsaved:
    """Stands for a user's function in a loaded `Penalty`."""

    name: str

    def __call__(self, x: object) -> Any:
        raise ValueError(
            f"a saved run keeps only the name of Penalty({self.name}), not its function: "
            "build the problem again and pass that, as in score(problem, run)"
        )


def _settings(value: Any) -> Settings:
    """The arguments that make a dataclass. Anything else has none."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(type(value)) else ()
    return {field.name: getattr(value, field.name) for field in fields if field.init}


def classes(value: object) -> Iterator[type]:
    """The class of every object within `value`, plain numbers, strings and tuples aside."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from classes(item)
    elif not isinstance(value, Real | str | None):
        yield type(value)
        if not isinstance(value, Penalty):
            yield from classes(list(_settings(value).values()))


def record(value: object) -> Json:
    """Settings as JSON values. Of anything but a dataclass, only the name is kept."""
    if isinstance(value, bool | str | None):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, tuple | list):
        return [record(item) for item in value]
    described = value if isinstance(value, Recorded) else _described(value)
    settings = {name: record(item) for name, item in described.settings.items()}
    return {"kind": described.kind, "module": described.module, "settings": settings}


def _described(value: object) -> Recorded:
    kind = type(value)
    module = PACKAGE if in_library(kind.__module__) else kind.__module__
    settings = {"name": value.name} if isinstance(value, Penalty) else _settings(value)
    return Recorded(kind.__name__, settings, module)


def _rebuild(value: Json, build: Callable[[str, Settings, str], object]) -> Any:
    """Undo `record`, from the inside out, with `build(kind, settings, module)` for each object."""
    if isinstance(value, list):
        return tuple(_rebuild(item, build) for item in value)
    if isinstance(value, dict):
        settings = {name: _rebuild(item, build) for name, item in value["settings"].items()}
        return build(value["kind"], settings, value["module"])
    return value


def _library_object(room: str, kind: str, settings: Settings, module: str) -> object:
    """A file can have nothing run but the checks of one room's dataclasses."""
    if module != PACKAGE:
        raise LookupError(f"{module}.{kind} is not the library's")
    found = find_class(kind, room)
    if not dataclasses.is_dataclass(found):
        raise LookupError(f"{kind} holds no settings")
    return found(**settings)


def rebuild_problem(recorded: Json) -> Any:
    """The `Problem`, or a `Recorded` if it or its signal was of a user's own class."""

    def build(kind: str, settings: Settings, module: str) -> object:
        if module == PACKAGE and kind != "Penalty":
            with suppress(LookupError):  # a user's own term may hold anything
                return _library_object("problem", kind, settings, module)
        name = settings["name"] if (module, kind) == (PACKAGE, "Penalty") else kind
        return Penalty(_Unsaved(name), name)

    if recorded["module"] != PACKAGE or recorded["settings"]["signal"]["module"] != PACKAGE:
        return _rebuild(recorded, Recorded)
    missing = {field.name for field in dataclasses.fields(Problem)} - recorded["settings"].keys()
    if recorded["kind"] != "Problem" or missing:
        raise ValueError("its problem is not a whole Problem")
    problem = _rebuild(recorded, build)
    if not all(isinstance(term, Term) for term in (problem.cost + problem.risk).terms):
        raise ValueError("its problem adds up things that are not penalties")
    return problem


def rebuild_learner(recorded: Json) -> Any:
    """The learner itself if the library still has it with just these settings, else `Recorded`."""
    if not isinstance(recorded, dict):
        raise ValueError(f"its learner is {recorded!r}")
    with suppress(LookupError, TypeError, ValueError):
        learner = _rebuild(recorded, lambda *parts: _library_object("learners", *parts))
        if record(learner) == recorded and hasattr(learner, "learn"):
            return learner
    return _rebuild(recorded, Recorded)
