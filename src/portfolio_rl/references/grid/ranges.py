"""How far a grid must reach, judged from what the problem would be if trading were free.

A free trader holds the position at which the risk's slope equals the expected return. Costs only
keep the optimum nearer to the anchor than that, and make it earn less.
"""

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.references.convex import finite_reach, probes
from portfolio_rl.references.scaled_problem import ScaledProblem

SIDES = (-1, 1)  # below the anchor, and above it
_LEAST_REACH = 7.0  # a predictor is larger than this once in 4e11 steps
_MOST_REACH = 20.0


def room(problem: ScaledProblem) -> Floats:
    """The distances from the anchor down to the lower limit, and up to the upper one."""
    return np.array([problem.anchor - problem.limits.low, problem.limits.high - problem.anchor])


class Ranges:
    """The penalties at every scale of distance from the anchor, and what follows from them."""

    def __init__(self, problem: ScaledProblem) -> None:
        self.problem = problem
        self.distances = [self._distances(limit) for limit in room(problem)]
        self.risks = [
            problem.risk(self._positions(side, distances))
            for side, distances in zip(SIDES, self.distances, strict=True)
        ]

    def _distances(self, limit: float) -> Floats:
        if limit == 0:
            return np.zeros(1)
        sizes = probes(self.problem.cost + self.problem.risk, limit)
        resolved = sizes > min(1e-11 * abs(self.problem.anchor), limit / 2)
        return np.append(0.0, sizes[resolved])

    def _positions(self, side: int, distances: Floats) -> Floats:
        limits = self.problem.limits
        return (self.problem.anchor + side * distances).clip(limits.low, limits.high)

    def free_gains(self, returns: Floats) -> Floats:
        """What a free trader adds in a step to staying at the anchor: the risk's conjugate."""
        gains = np.zeros(len(returns))
        for side, distances, risks in zip(SIDES, self.distances, self.risks, strict=True):
            extra_risks = risks[::-10] - risks[0]  # every tenth probe is within 1% of the best
            finite = np.isfinite(extra_risks)
            profits = np.outer(side * returns, distances[::-10][finite]) - extra_risks[finite]
            gains = np.maximum(gains, profits.max(axis=1, initial=0.0))
        return gains

    def predictor_reach(self) -> float:
        """A size of predictor beyond which lies under a billionth of a free trader's reward."""
        predictors = np.arange(-_MOST_REACH, _MOST_REACH + 1)
        shares = self.free_gains(predictors) * np.exp(-0.5 * predictors**2)
        matter = predictors[shares > 1e-9 * shares.max()]
        return max(_LEAST_REACH, np.abs(matter).max(initial=0.0) + 1)

    def extents(self, slope: float, cost_share: float = 0.0) -> Floats:
        """On each side, the distance at which the risk plus a share of the cost has this slope.

        It is 0 where they are steeper from the start, and stops at a limit.
        """
        return np.array([self._extent(index, slope, cost_share) for index in range(len(SIDES))])

    def _extent(self, index: int, slope: float, cost_share: float) -> float:
        side, distances, penalties = SIDES[index], self.distances[index], self.risks[index]
        if cost_share:
            penalties = penalties + cost_share * self.problem.cost(side * distances)
        rounding = 1e-15 * np.abs(penalties[:-1])
        gentle = np.diff(penalties) - rounding < slope * np.diff(distances)
        name = "max_position" if side > 0 else "min_position"
        if gentle.all():
            if distances[-1] < room(self.problem)[index]:
                raise ValueError(
                    f"the risk grows so slowly that positions may pass {side * distances[-1]:g}: "
                    f"set {name}"
                )
            return distances[-1]
        first_steep = gentle.argmin() + 1
        if np.isinf(self.risks[index][first_steep]):
            beyond = self.problem.anchor + side * distances[first_steep]
            wall = finite_reach(self.problem.risk, self.problem.anchor, beyond)
            raise ValueError(
                f"solve needs a finite risk wherever positions may go, but it is infinite beyond "
                f"{wall:.6g}: use {name}={wall:.6g} in place of the infinity"
            )
        return 0.0 if first_steep == 1 else distances[first_steep]
