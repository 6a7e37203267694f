"""The reward found so far, and an estimate of its error, part by part.

    error = iteration + holdings + predictor's spacing + predictors off the grid + cost's table

The excess reward is the reward above that of idling at the anchor. Errors are compared with the
`scale`: the reward, or the excess reward if that is smaller.
"""

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.references.grid.bellman import Bellman
from portfolio_rl.references.grid.errors import spacing_error
from portfolio_rl.references.grid.first_grid import COST_TABLE_FINENESS
from portfolio_rl.references.grid.ranges import Ranges

_LEAST_CALIBRATION, _MOST_CALIBRATION = 0.1, 10.0  # a few measurements prove no more than this
_MARGIN_TO_SHRINK, _MARGIN_TO_GROW = 3, 1.5  # on a measured share of the bound; see `calibration`
# An error in the cost's slopes is a share of the costs paid, which may exceed the reward. They are
# taken to be this many times the scale: an allowance, and not a bound.
_COSTS_PER_SCALE = 5


class ErrorBudget:
    """What has been measured on the grids so far. Money is in the scaled problem's units."""

    def __init__(self, bellman: Bellman, values: Floats, ranges: Ranges, tolerance: float) -> None:
        self._tolerance = tolerance
        self._idle_reward = bellman.problem.idle_reward
        self._negligible = ranges.negligible_excess(bellman.span)

        grid, reach = bellman.quadrature, ranges.predictor_reach
        free = ranges.free_excess(grid.points, within=bellman.span).clip(0)
        # Costs can only lower what a free trader earns. The 2 allows for measuring that roughly.
        self._most_excess = 2 * float(grid.weights @ free)
        # What a free trader would earn from the predictors beyond the grid.
        self._off_grid = (free[0] + free[-1]) * np.exp(-0.5 * reach**2) / reach

        self.measure_reward(bellman, values)
        self.iteration_error = np.inf
        self.cell_bounds = np.full(len(bellman.midpoints), np.inf)
        self.spacing_changes: list[float] = []  # in the reward, at each halving
        self._real_shares: list[float] = []  # how much of the cells' bound proved to be real

    def measure_reward(self, bellman: Bellman, values: Floats) -> None:
        self.excess_reward = min(bellman.excess_reward(values), self._most_excess)

    def calibrate(self, excess_before: float, bound_before: float) -> None:
        """After cells were split, compare the reward's move with the fall in their bound."""
        fall = bound_before - self.cell_bounds.sum()
        if fall > bound_before / 3:  # a smaller fall would measure mostly noise
            self._real_shares.append(abs(self.excess_reward - excess_before) / fall)

    @property
    def reward(self) -> float:
        return self.excess_reward + self._idle_reward

    @property
    def scale(self) -> float:
        return max(min(abs(self.reward), self.excess_reward), self._negligible)

    @property
    def calibration(self) -> float:
        """The factor that turns the cells' bound into an estimate of their error.

        The bound lets no residuals cancel, and is often a hundred times too large. Splitting cells
        shows by how much: the reward moves by only a share of what the bound falls by. The factor
        is the larger of the last two such shares, with a wide margin, up to 1. It goes above 1 only
        if the reward moved by about the whole bound, as when its tail probabilities are too small.
        """
        share = max(self._real_shares[-2:], default=0.0)
        least = 1.0
        if len(self._real_shares) >= 2:
            least = np.clip(_MARGIN_TO_SHRINK * share, _LEAST_CALIBRATION, 1)
        return float(np.clip(_MARGIN_TO_GROW * share, least, _MOST_CALIBRATION))

    @property
    def error(self) -> float:
        holdings = self.calibration * self.cell_bounds.sum()
        predictors = spacing_error(self.spacing_changes)
        cost_table = self._tolerance * self.scale / (COST_TABLE_FINENESS / _COSTS_PER_SCALE)
        # Interpolating across a kink in the risk can show a reward that is impossible.
        impossible = self.excess_reward if self.excess_reward == self._most_excess else 0.0
        parts = self.iteration_error, holdings, predictors, self._off_grid, cost_table, impossible
        return float(sum(parts))
