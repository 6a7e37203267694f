"""Problems and learners as plain JSON values, and back."""

import dataclasses
import importlib
import re
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.penalties import Linear, Penalty, Power, Quadratic, Short, Sum
from portfolio_rl.problem.signals import AR1

_PROBLEM_PARTS = {
    kind.__name__: kind for kind in (Problem, AR1, Power, Linear, Quadratic, Short, Sum)
}


@dataclasses.dataclass(frozen=True)
class Recorded:
    """A saved learner that today's code cannot rebuild exactly. Settings read as attributes."""

    kind: str
    settings: dict[str, Any]
    module: str

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("settings", ()):
            raise AttributeError(f"no setting {name!r} was recorded")
        return self.settings[name]


@dataclasses.dataclass(frozen=True)
class _Unsaved:
    """Stands for a user's function in a loaded `Penalty`."""

    name: str

    def __call__(self, x: Any) -> Any:
        raise ValueError(
            f"a saved run keeps only the name of Penalty({self.name}), not its function: "
            "build the problem again and pass that, as in score(problem, run)"
        )


def _settings(value: Any) -> dict[str, Any]:
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(type(value)) else ()
    return {field.name: getattr(value, field.name) for field in fields if field.init}


def classes(value: Any) -> Iterator[type]:
    """The class of every object within `value`, plain numbers, strings and tuples aside."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from classes(item)
    elif not isinstance(value, Real | str | None):
        yield type(value)
        yield from classes(list(_settings(value).values()))


def record(value: Any) -> Any:
    """Settings as JSON values. Of anything but a dataclass, only the name is kept."""
    if isinstance(value, bool | str | None):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, tuple | list):
        return [record(item) for item in value]
    kind, module, settings = type(value).__name__, type(value).__module__, _settings(value)
    if isinstance(value, Penalty):
        settings = {"name": value.name}
    elif isinstance(value, Recorded):
        kind, module, settings = value.kind, value.module, value.settings
    return {"kind": kind, "module": module, "settings": {k: record(v) for k, v in settings.items()}}


def _rebuild(value: Any, build: Callable[..., Any]) -> Any:
    if isinstance(value, list):
        return tuple(_rebuild(item, build) for item in value)
    if isinstance(value, dict):
        settings = {name: _rebuild(item, build) for name, item in value["settings"].items()}
        return build(value["kind"], settings, value["module"])
    return value


def rebuild_problem(recorded: dict[str, Any]) -> Problem:
    def build(kind: str, settings: dict[str, Any], module: str) -> Any:
        if kind in _PROBLEM_PARTS:
            return _PROBLEM_PARTS[kind](**settings)
        name = settings["name"] if kind == "Penalty" else kind
        return Penalty(_Unsaved(name), name)

    return _rebuild(recorded, build)


def rebuild_learner(recorded: dict[str, Any]) -> Any:
    """The learner itself if the library still has it with just these settings, else `Recorded`."""

    def build(kind: str, settings: dict[str, Any], module: str) -> Any:
        # A file names nothing that runs, but for the dataclasses of the library's own learners.
        if not re.fullmatch(r"portfolio_rl\.learners\.[\w.]+", module):
            raise ImportError(module)
        found: Any = getattr(importlib.import_module(module), kind)
        if not (isinstance(found, type) and dataclasses.is_dataclass(found)):
            raise TypeError(kind)
        return found(**settings)

    try:
        if record(learner := _rebuild(recorded, build)) == recorded:
            return learner
    except (ImportError, AttributeError, TypeError, ValueError):
        pass
    return _rebuild(recorded, Recorded)
