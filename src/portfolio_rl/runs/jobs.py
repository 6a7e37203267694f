"""What to train, and the key under which its result may be reused."""

import dataclasses
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from portfolio_rl.checks import COUNT, INDEX, check_memory, checked
from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.problem.penalties import Penalty
from portfolio_rl.runs.code_digest import Code, code_of, digest
from portfolio_rl.runs.settings_json import Recorded, classes, record
from portfolio_rl.runs.sources import PACKAGE, in_library

_RESULT_BYTES = 10_000  # about what one trained agent keeps in memory
_KEY_DIGITS = 12  # in a file's name: a million jobs collide with a chance of 1 in 500
_TRAINING_LOOP = f"{PACKAGE}.learners.population"
_LEARNER_MEMBERS = ("sees", "learn", "bytes_per_agent")  # of the protocol `population.Learner`


def checked_seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        seeds = range(checked("seeds", seeds, COUNT))
    if isinstance(seeds, range):
        count = (seeds.stop - seeds.start) // seeds.step  # len() would overflow
        check_memory(count * _RESULT_BYTES, f"the results of {count:,} seeds")
    seeds = tuple(checked("each of seeds", seed, INDEX) for seed in seeds)
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be a count, or a list of distinct seeds, not {seeds!r:.80}")
    return seeds


def _check_learner(learner: object) -> None:
    if isinstance(learner, type):
        raise TypeError(f"learner must be an instance: write {learner.__name__}(), with brackets")
    if isinstance(learner, Recorded):
        raise TypeError(f"learner must be built anew: this saved {learner.kind} is only a record")
    missing = [name for name in _LEARNER_MEMBERS if not hasattr(learner, name)]
    if missing:
        raise TypeError(
            f"learner must be a learner, such as PostDecision(), but {learner!r:.80} "
            f"lacks {', '.join(missing)}"
        )


@dataclasses.dataclass(frozen=True)
class Job:
    """One agent to train for each of `seeds` (a count or a list), on `steps` steps of data."""

    problem: Problem
    learner: Any  # a `learners.population.Learner`, whose settings its user may read
    seeds: Any = 16  # given as a count or any iterable, and kept as a tuple
    steps: int = 1_000_000

    def __post_init__(self) -> None:
        check_problem(self.problem)
        _check_learner(self.learner)
        object.__setattr__(self, "seeds", checked_seeds(self.seeds))
        object.__setattr__(self, "steps", checked("steps", self.steps, COUNT))

    @cached_property
    def _classes(self) -> list[type]:
        return list(dict.fromkeys(classes([self.problem, self.learner])))

    @cached_property
    def _settings_digest(self) -> str:
        return digest(record([self.problem, self.learner, self.seeds, self.steps]))

    @property
    def library_code(self) -> Code:
        """All of the library that trains this job, as the process that asks has it."""
        modules = [base.__module__ for kind in self._classes for base in kind.__mro__]
        return code_of(_TRAINING_LOOP, *filter(in_library, modules))

    @property
    def code(self) -> dict[str, str]:
        """The digest of each module of the library that trains this job."""
        return dict(self.library_code.modules)

    @property
    def own_code(self) -> list[str]:
        """The names of the classes in this job that are, or that wrap, a user's own code."""
        own = [kind for kind in self._classes if kind is Penalty or not in_library(kind.__module__)]
        return [kind.__name__ for kind in own]

    @property
    def key(self) -> str | None:
        """A digest of settings and code, or None where the code is not known for certain.

        That is so with a user's own code, and after an edit to the library under this process.
        """
        if self.own_code or self.library_code.edited():
            return None
        return digest([self._settings_digest, self.library_code.digest])

    @property
    def name(self) -> str:
        """Such as post_decision-5f0c1d2e3a4b: the stem of the stored run's file."""
        learner = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self.learner).__name__).lower()
        key = self.key
        return f"{learner}-{key[:_KEY_DIGITS]}" if key else learner


def checked_jobs(jobs: Iterable[Job]) -> list[Job]:
    """An argument `jobs` as a list. A lone job is taken for a list of one."""
    jobs = list(jobs) if isinstance(jobs, Iterable) else [jobs]
    for job in jobs:
        if not isinstance(job, Job):
            raise TypeError(f"jobs must be a list of Job(problem, learner, ...), not {job!r}")
    return jobs
