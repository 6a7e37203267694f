"""The paper's heuristics for a linear cost (eq. 14, 15 and 18), tuned on the selection paths."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.random_streams import Stream, draw_paths
from portfolio_rl.references.closed_form import coefficient


@dataclass(frozen=True)
class Band:
    """Eq. 14: trade to the nearest position within `half_width` of `slope`·p."""

    slope: Any
    half_width: Any

    def __call__(self, predictor: Any, position: Any) -> Any:
        gap = self.slope * predictor - position
        return gap - np.minimum(np.maximum(gap, -self.half_width), self.half_width)


@dataclass(frozen=True)
class Threshold:
    """Eq. 18: go to ±`limit` when the predictor passes ±`threshold`, and otherwise hold."""

    threshold: Any
    limit: float

    def __call__(self, predictor: Any, position: Any) -> Any:
        return (abs(predictor) > self.threshold) * (self.limit * np.sign(predictor) - position)


class Search(NamedTuple):
    """The best policy found, and the first grid: a column for each parameter, and `reward`."""

    policy: Any
    landscape: pd.DataFrame


def search_band(problem: Problem) -> Search:
    """The best band of any slope and width, as in the code that the authors published."""
    scale = _markowitz(problem)
    slopes, widths = np.linspace(0, 1.2 * scale, 19), np.linspace(0, 2 * scale, 21)
    return search(problem, Band, slope=slopes, half_width=widths)


def search_markowitz_band(problem: Problem) -> Search:
    """Eq. 15 as printed: the best width for a band about the Markowitz position p/2λ."""
    scale = _markowitz(problem)
    return search(problem, partial(Band, scale), half_width=np.linspace(0, 4 * scale, 41))


def search_threshold(problem: Problem) -> Search:
    """The best threshold of eq. 18."""
    if problem.max_position is None:
        raise ValueError(f"a threshold needs a problem with a max_position, not {problem}")
    return search(problem, partial(Threshold, limit=problem.limit), threshold=np.linspace(0, 4, 41))


def _markowitz(problem: Problem) -> float:
    if not (risk := coefficient(problem.risk, 2)):
        raise ValueError(f"a band needs a problem with a Quadratic risk, not {problem}")
    return 1 / (2 * risk)


def search(problem: Problem, rule: Callable[..., Any], **axes: np.ndarray) -> Search:
    """Try `rule(**parameters)` on a grid of even `axes`, then thrice on a finer one by the best.

    The first grid is tried on 100,000 steps, and the others on 1,000,000.
    """
    predictors = draw_paths(problem.signal, Stream.SELECTION, 200, 5000)
    tried = landscape = try_all(problem, rule, axes, predictors[:, :20])[0]
    for _ in range(3):
        best = tried.iloc[tried["reward"].argmax()]
        axes = {
            name: best[name] + (x[1] - x[0]) * np.linspace(-1, 1, 5) for name, x in axes.items()
        }
        tried = try_all(problem, rule, axes, predictors)[0]
    best = tried.iloc[tried["reward"].argmax()]
    return Search(rule(**{name: max(float(best[name]), 0.0) for name in axes}), landscape)


def try_all(
    problem: Problem, rule: Callable[..., Any], axes: dict[str, np.ndarray], predictors: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """Every candidate on a grid with its mean `reward`, and the rewards [candidate, path]."""
    grid = {name: x.ravel() for name, x in zip(axes, np.meshgrid(*axes.values()), strict=True)}
    frame = pd.DataFrame(grid)
    candidates = rule(**{name: x[:, None] for name, x in grid.items()})
    position, rewards = np.zeros((2, len(frame), predictors.shape[1]))
    for predictor in predictors:
        following = problem.next_position(position, candidates(predictor, position))
        rewards += problem.reward(predictor, position, following) / len(predictors)
        position = following
    return frame.assign(reward=rewards.mean(axis=1)), rewards
