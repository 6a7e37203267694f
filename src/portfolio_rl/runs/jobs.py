"""What to train, and the key under which its result may be reused."""

import dataclasses
import json
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from portfolio_rl.checks import COUNT, INDEX, check_memory, checked
from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.problem.penalties import Penalty
from portfolio_rl.runs.code_digest import PACKAGE, digest, module_digests
from portfolio_rl.runs.settings_json import Recorded, classes, record

_RESULT_BYTES = 10_000  # about what one trained agent keeps in memory


def _checked_seeds(seeds: Any) -> tuple[int, ...]:
    if isinstance(seeds, str) or not isinstance(seeds, Iterable):
        seeds = range(checked("seeds", seeds, COUNT))
    if isinstance(seeds, range):
        count = (seeds.stop - seeds.start) // seeds.step  # len() would overflow
        check_memory(count * _RESULT_BYTES, f"the results of {count:,} seeds")
    seeds = tuple(checked("each of seeds", seed, INDEX) for seed in seeds)
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must be a count, or a list of distinct seeds, not {seeds!r:.80}")
    return seeds


def _check_learner(learner: Any) -> None:
    if isinstance(learner, type):
        raise TypeError(f"learner must be an instance: write {learner.__name__}(), with brackets")
    if isinstance(learner, Recorded):
        raise TypeError(f"learner must be built anew: this saved {learner.kind} is only a record")
    if not hasattr(learner, "bytes_per_agent"):
        raise TypeError(f"learner must be a learner, such as PostDecision(), not {learner!r}")


@dataclasses.dataclass(frozen=True)
class Job:
    """One agent to train for each of `seeds` (a count or a list), on `steps` steps of data."""

    problem: Problem
    learner: Any
    seeds: Any = 16  # kept as a tuple
    steps: int = 1_000_000

    def __post_init__(self) -> None:
        check_problem(self.problem)
        _check_learner(self.learner)
        object.__setattr__(self, "seeds", _checked_seeds(self.seeds))
        object.__setattr__(self, "steps", checked("steps", self.steps, COUNT))

    @cached_property
    def code(self) -> dict[str, str]:
        """The digest of each module of the library that trains this job."""
        kinds = classes([self.problem, self.learner])
        roots = {base.__module__ for kind in kinds for base in kind.__mro__}
        return module_digests({f"{PACKAGE}.learners.population", *roots})

    @cached_property
    def key(self) -> str | None:
        """A digest of settings and code. None with a user's own code, whose changes are unseen."""
        for kind in classes([self.problem, self.learner]):
            if kind is Penalty or not kind.__module__.startswith(f"{PACKAGE}."):
                return None
        settings = record([self.problem, self.learner, self.seeds, self.steps])
        return digest(json.dumps([settings, self.code], sort_keys=True))

    @property
    def name(self) -> str:
        """Such as post_decision-5f0c1d2e3a4b: the stem of the stored run's file."""
        learner = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self.learner).__name__).lower()
        return f"{learner}-{self.key[:12]}" if self.key else learner
