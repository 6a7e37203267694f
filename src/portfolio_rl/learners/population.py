"""Train the seeds of one learner together, in this process, and measure their learning curves."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.random_streams import Generators, Stream, curve_paths, generator


@dataclass(frozen=True)
class Checkpoint:
    """Each agent's policy after `steps` steps of data, and arrays [agent, ...] worth keeping."""

    steps: int
    policies: list[Any]
    extras: dict[str, np.ndarray] = field(default_factory=dict)


class Learner(Protocol):
    """A frozen dataclass of settings that knows how to train a population."""

    sees: ClassVar[Any]  # Market or History: all that it is told about the problem

    def learn(self, view: Any, steps: int, generators: Generators) -> Iterator[Checkpoint | float]:
        """Yield the fraction done now and then, and checkpoints; the last one is the result."""

    def bytes_per_agent(self, steps: int) -> int:
        """About how much memory one agent needs."""


@dataclass(frozen=True)
class Population:
    policies: list[Any]
    checkpoints: np.ndarray  # steps of data, [checkpoint]
    rewards: np.ndarray  # [agent, checkpoint], per step on the curve paths
    pnls: np.ndarray
    extras: dict[str, np.ndarray]


@contextmanager
def _one_quiet_thread() -> Iterator[None]:
    """One thread is fastest at this size, and repeats bit for bit. Divergence is only recorded."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the moments of dead units decay into this slow range
    try:
        with threadpool_limits(1), np.errstate(all="ignore"), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(False)


def _earnings(problem: Problem, policy: Any, predictors: np.ndarray) -> tuple[float, float]:
    positions = policy.positions(predictors, problem.limits)
    steps = problem.returns(predictors), positions[:-1], positions[1:]
    return problem.reward(*steps).mean(), problem.pnl(*steps).mean()


def train_population(
    problem: Problem,
    learner: Learner,
    seeds: Sequence[int],
    steps: int,
    on_progress: Callable[[float], None] | None = None,
) -> Population:
    """An agent's result depends on its seed alone, not on the others that train with it."""
    generators = [generator(Stream.LEARNER, seed) for seed in seeds]
    paths, checkpoints, curves = curve_paths(problem.signal), [], []
    with _one_quiet_thread():
        for news in learner.learn(learner.sees(problem, seeds), steps, generators):
            if isinstance(news, Checkpoint):
                last = news
                checkpoints.append(news.steps)
                curves.append([_earnings(problem, policy, paths) for policy in news.policies])
            elif on_progress is not None:
                on_progress(news)
    rewards, pnls = np.transpose(curves)
    return Population(last.policies, np.array(checkpoints), rewards, pnls, last.extras)
