"""How far a grid must reach, judged from what the problem would be if trading were free.

A free trader holds the position at which the risk's slope equals the expected return. Costs only
keep the optimum nearer to the anchor than that, and make it earn less. Pairs are (below, above).
"""

from functools import cached_property

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.references.convex import finite_reach, probes
from portfolio_rl.references.scaled_problem import ScaledProblem

_LEAST_REACH = 7.0  # a predictor is larger than this once in 4e11 steps
_MOST_REACH = 20.0
_NEGLIGIBLE = 1e-6


class _Side:
    """The risk on one side of the anchor, at every scale of distance from it."""

    def __init__(self, problem: ScaledProblem, sign: int) -> None:
        self.problem, self.sign = problem, sign
        self.limit_name = "max_position" if sign > 0 else "min_position"
        low, high, _ = problem.limits
        self.room = high - problem.anchor if sign > 0 else problem.anchor - low
        sizes = probes(problem.risk, self.room) if self.room else np.empty(0)
        clear_of_rounding = sizes > min(1e-11 * abs(problem.anchor), self.room / 2)
        self.distances = np.append(0.0, sizes[clear_of_rounding])
        self.risks = problem.risk((problem.anchor + sign * self.distances).clip(low, high))
        self.risk_slopes = self._chord_slopes(self.risks)

    def _chord_slopes(self, penalties: Floats) -> Floats:
        """The slopes between neighbours, in rising order and never overstated by rounding."""
        rises = np.diff(penalties) - 1e-15 * np.abs(penalties[:-1])
        slopes = rises / np.diff(self.distances[: len(penalties)])
        return np.maximum.accumulate(np.nan_to_num(slopes, nan=np.inf, posinf=np.inf))

    def free_excess(self, returns: Floats, within: float) -> Floats:
        farthest = np.searchsorted(self.distances, within).clip(max=len(self.distances) - 1)
        best = np.searchsorted(self.risk_slopes, self.sign * returns).clip(max=farthest)
        return self.sign * returns * self.distances[best] - (self.risks[best] - self.risks[0])

    def extent(self, slope: float, cost_share: float) -> float:
        slopes = self.risk_slopes
        if cost_share:
            asked = self.distances[self.distances <= probes(self.problem.cost, np.inf)[-1]]
            costs = cost_share * self.problem.cost(self.sign * asked)
            slopes = self._chord_slopes(self.risks[: len(asked)] + costs)
        gentle = int(np.searchsorted(slopes, slope))
        return float(self.distances[min(gentle + 1, len(slopes))]) if gentle else 0.0

    def check_holdable(self, distance: float) -> None:
        anchor = self.problem.anchor
        end = anchor + self.sign * distance
        if self.distances[-1] <= distance < self.room:
            raise ValueError(
                f"the risk grows so slowly that positions may pass {end:.3g}: "
                f"set {self.limit_name}, or add a Quadratic risk"
            )
        if np.isinf(self.risks[self.distances <= max(distance, self.distances[:2][-1])]).any():
            beyond = anchor + self.sign * self.distances[np.isinf(self.risks).argmax()]
            wall = finite_reach(self.problem.risk, anchor, beyond)
            raise ValueError(
                "solve needs a finite risk wherever positions may go, but it is infinite beyond "
                f"{wall:.6g}: use {self.limit_name}={wall:.6g} in place of the infinity"
            )


class Ranges:
    """What follows from the risk alone, on both sides of the anchor."""

    def __init__(self, problem: ScaledProblem) -> None:
        self._problem = problem
        self._sides = _Side(problem, -1), _Side(problem, 1)
        self.room = np.array([side.room for side in self._sides])  # from the anchor to the limits

    def free_excess(self, returns: Floats, within: float = np.inf) -> Floats:
        """What a free trader adds in a step to staying at the anchor, `within` a distance of it."""
        below, above = (side.free_excess(returns, within) for side in self._sides)
        return np.maximum(below, above)

    def extents(self, slope: float, cost_share: float = 0.0) -> Floats:
        """The distances at which the risk, plus a share of the cost, grows steeper than `slope`.

        They are 0 where it is steeper from the start, and stop at a limit.
        """
        return np.array([side.extent(slope, cost_share) for side in self._sides])

    def check_holdable(self, distances: Floats) -> None:
        """Raise if positions this far from the anchor meet an infinite risk, or have no bound."""
        for side, distance in zip(self._sides, distances, strict=True):
            side.check_holdable(distance)

    @cached_property
    def predictor_reach(self) -> float:
        """A size of predictor beyond which lies under a billionth of a free trader's reward."""
        predictors = np.arange(-_MOST_REACH, _MOST_REACH + 1)
        shares = self.free_excess(predictors) * np.exp(-0.5 * predictors**2)
        # Where rare predictors earn the most, costs can take that away. So compare with usual ones.
        usual = shares[np.abs(predictors) <= 2].max() or shares.max()
        matter = predictors[shares > 1e-9 * usual]
        return max(_LEAST_REACH, np.abs(matter).max(initial=0.0) + 1)

    @cached_property
    def usual_distance(self) -> float:
        """How far a free trader goes for the smallest whole predictor that moves it; else 1."""
        distances = (self.extents(slope).max() for slope in range(1, int(_LEAST_REACH) + 1))
        return next(filter(None, distances), 1.0)

    def nearness(self, positions: Floats) -> Floats:
        """1 within ten usual distances of the anchor, and falling with the square beyond."""
        distances = np.abs(positions - self._problem.anchor)
        return np.minimum(10 * self.usual_distance / distances, 1) ** 2

    def negligible_excess(self, span: float) -> float:
        """An excess reward too small to find to a tolerance, on holdings of this `span`.

        It is a millionth of three things: what a predictor of 1 earns a free trader, what it earns
        on a position of 1, and the reward of standing still, whose rounding hides anything less.
        """
        free = self.free_excess(np.array([-1.0, 1.0]), within=span).mean()
        return _NEGLIGIBLE * float(free + min(span, 1.0) + abs(self._problem.idle_reward))
