"""Solve Bellman's equation on finer and finer grids, until the reward is known well enough.

Each stage halves the predictor's spacing, then splits the cells of holdings in which the equation
is least well met. Errors are compared with the `scale`: the reward, or its part that comes from
trading if that is smaller.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from portfolio_rl.arrays import Floats
from portfolio_rl.problem.definition import Problem
from portfolio_rl.references.grid import errors
from portfolio_rl.references.grid.bellman import Bellman, halfway
from portfolio_rl.references.grid.first_grid import first_grid
from portfolio_rl.references.grid.iteration import converge
from portfolio_rl.references.grid.quadrature import Quadrature, cubic
from portfolio_rl.references.grid.ranges import Ranges
from portfolio_rl.references.scaled_problem import ScaledProblem, scaled

MOST_STATES = 3_000_000  # predictors times holdings, in one grid
MOST_PREDICTORS = 2**15 + 1  # beyond this, the matrix of expectations needs gigabytes
MOST_UPDATES = 500_000_000  # of states, in all iterations together

_FIRST_ACCURACY = 0.02  # asked of the holdings; each stage asks for a quarter of the last
_LEAST_TIGHTNESS, _MOST_TIGHTNESS = 0.1, 10.0  # a few measurements prove no more than this
_ITERATION_SHARE = 1 / 8  # of the error allowed to the holdings, so that it does not blur theirs
_MOST_SPLITTINGS = 40  # in one stage
_THREADS = ThreadpoolController()  # finding the libraries takes as long as a small solution


class Stage(NamedTuple):
    """The solution on one grid. `reward` and `error` are in the user's money; `values` are not."""

    bellman: Bellman
    values: Floats
    reward: float
    error: float


def stages(problem: Problem, tolerance: float, discount: float = 1.0) -> list[Stage]:
    """Solutions on finer and finer grids, of which the last is within `tolerance`.

    Their rewards are meaningful without a discount.
    """
    return refine(scaled(problem), tolerance, discount)


def refine(problem: ScaledProblem, tolerance: float, discount: float = 1.0) -> list[Stage]:
    """`stages`, for a problem that is already scaled."""
    # One thread makes results repeat. Penalties are probed at sizes that overflow.
    with _THREADS.limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        solution = _Solution(problem, tolerance, discount)
        found: list[Stage] = []
        while True:
            solution.refine_holdings(accuracy=_FIRST_ACCURACY / 4 ** len(found))
            found.append(solution.stage())
            if solution.error <= tolerance * solution.scale:
                return found
            solution.halve_spacing()


class _Solution:
    """The marginal values on the current grid, and what is known of their error."""

    def __init__(self, problem: ScaledProblem, tolerance: float, discount: float) -> None:
        self.problem, self.tolerance = problem, tolerance
        self.ranges = Ranges(problem)
        self.bellman, self.values = first_grid(problem, self.ranges, tolerance, discount)

        grid, reach = self.bellman.quadrature, self.ranges.predictor_reach
        free_gains = self.ranges.free_gains(grid.points, within=self.bellman.span).clip(0)
        self.negligible_gain = self.ranges.negligible_gain(self.bellman.span)
        # Costs can only lower a free trader's gain. The factor allows for measuring that roughly.
        self.most_gain = 2 * float(grid.weights @ free_gains)
        # What a free trader would earn from the predictors beyond the grid.
        self.off_grid = (free_gains[0] + free_gains[-1]) * np.exp(-0.5 * reach**2) / reach

        self.gain = min(self.bellman.mean_gain(self.values), self.most_gain)
        self.iteration_error = np.inf
        self.iteration_weights = self.ranges.nearness(self.bellman.midpoints)  # for each cell
        self.cell_bounds = np.full(len(self.bellman.midpoints), np.inf)
        self.tightnesses: list[float] = []  # how much of the cells' bound proved to be real
        self.spacing_changes: list[float] = []  # in the gain, at each halving
        self.coarser_gain: float | None = None
        self.updates = 0
        self.least_relative_error = np.inf

    @property
    def scale(self) -> float:
        reward = self.gain + self.problem.idle_reward
        return max(min(abs(reward), self.gain), self.negligible_gain)

    @property
    def tightness(self) -> float:
        """The share of the cells' bound that counts as error.

        The bound lets no residuals cancel, and is often a hundred times too large. Splitting cells
        shows by how much: the reward moves by only a share of what the bound falls by. To be safe,
        this is three times the larger of the last two such shares, up to 1. It goes above 1 only if
        the reward moved by about the whole bound, as when its tail probabilities are too small.
        """
        share = max(self.tightnesses[-2:], default=0.0)
        cautious = np.clip(3 * share, _LEAST_TIGHTNESS, 1) if len(self.tightnesses) >= 2 else 1
        return float(np.clip(1.5 * share, cautious, _MOST_TIGHTNESS))

    @property
    def error(self) -> float:
        holdings = self.tightness * self.cell_bounds.sum()
        predictors = errors.spacing_error(self.spacing_changes)
        cost_table = self.tolerance * self.scale / 20  # its slopes are within tolerance/100
        # Interpolating across a kink in the risk can show a gain that is impossible.
        impossible = self.gain if self.gain == self.most_gain else 0.0
        parts = self.iteration_error, holdings, predictors, self.off_grid, cost_table, impossible
        return float(sum(parts))

    def stage(self) -> Stage:
        money, reward = self.problem.money, self.gain + self.problem.idle_reward
        self.least_relative_error = min(self.least_relative_error, self.error / self.scale)
        return Stage(self.bellman, self.values, money * reward, money * self.error)

    def refine_holdings(self, accuracy: float) -> None:
        """Split cells until their bound is within `accuracy` of the scale, or small enough."""
        accuracy /= max(self.tightness, 1)
        enough = self.tolerance / 2 / self.tightness  # the holdings get half of the tolerance
        if accuracy < 1.5 * enough:  # splitting is cheaper now than on the next, finer grid
            accuracy = enough
        iteration_accuracy = _ITERATION_SHARE * accuracy * self.tightness
        self._solve(iteration_accuracy)
        if self.coarser_gain is not None:
            self.spacing_changes.append(self.gain - self.coarser_gain)
        gain_before, bound_before = self.gain, self.cell_bounds.sum()

        for _ in range(_MOST_SPLITTINGS):
            allowed = accuracy * self.scale
            from_iteration = 2 * self.iteration_error / max(self.tightness, 1)  # no split helps
            if self.cell_bounds.sum() <= allowed + from_iteration:
                break
            self._split_cells(allowed)
            self._solve(iteration_accuracy)

        fall = bound_before - self.cell_bounds.sum()
        if fall > bound_before / 3:  # a smaller fall would measure mostly noise
            self.tightnesses.append(abs(self.gain - gain_before) / fall)

    def _solve(self, accuracy: float) -> None:
        """Iterate on the current grid, then measure the gain and the cells' errors."""
        bellman, goal = self.bellman, accuracy * self.scale
        self._check_size(len(bellman.quadrature.points))
        self.values, self.iteration_error, backups = converge(
            bellman, self.values, goal, self.iteration_weights
        )
        self.updates += backups * len(bellman.quadrature.points) * len(bellman.holdings)
        self.gain = min(bellman.mean_gain(self.values), self.most_gain)

        nearness = self.ranges.nearness(bellman.midpoints)
        tails = errors.tail_probabilities(bellman, self.values).cells
        tails = np.minimum(tails + nearness * errors.far_edge_weights(bellman, self.values), 1)
        self.cell_bounds = errors.interpolation_errors(bellman, self.values, tails)
        if self.iteration_error <= goal:  # only a policy that has settled shows where positions go
            # Cells that are never visited keep a little weight, so that the policy is sound there.
            self.iteration_weights = np.clip(3 * tails, 3e-4 * nearness, 1)
        if accuracy * self.scale < goal / 2:  # the goal was set by a gain that was far too large
            self._solve(accuracy)

    def _split_cells(self, allowed: float) -> None:
        bellman, split = self.bellman, errors.cells_to_split(self.cell_bounds, allowed)
        holdings = np.insert(bellman.holdings, split + 1, bellman.midpoints[split])
        self.bellman = replace(bellman, holdings=holdings)
        self.values = np.insert(self.values, split + 1, halfway(self.values)[:, split], axis=1)
        weights = self.iteration_weights
        self.iteration_weights = np.insert(weights, split + 1, weights[split])

    def halve_spacing(self) -> None:
        coarse = self.bellman.quadrature
        intervals = 2 * (len(coarse.points) - 1)
        if len(self.spacing_changes) >= 2 and self.iteration_error > self.scale:
            raise self._refusal()  # three stages have not settled, and finer ones are only harder
        # Refuse now, rather than after the next stage, if even that would leave far to go.
        settled = len(self.spacing_changes) > 3  # the first, rough stages no longer count
        far_to_go = settled and self.error > 8 * self.tolerance * self.scale
        self._check_size((2 if far_to_go else 1) * intervals + 1)
        fine = Quadrature(self.problem.signal, self.ranges.predictor_reach, intervals)
        self.values = cubic(coarse.knots, fine.knots) @ self.values
        self.bellman = replace(self.bellman, quadrature=fine)
        self.coarser_gain = self.gain

    def _check_size(self, predictors: int) -> None:
        states = predictors * len(self.bellman.holdings)
        if predictors > MOST_PREDICTORS or states > MOST_STATES or self.updates > MOST_UPDATES:
            raise self._refusal()

    def _refusal(self) -> ValueError:
        remedy = "Trades are too small beside the range of positions: narrow it with max_position"
        if self.least_relative_error < 0.05:
            remedy = f"Ask for tolerance={2 * self.least_relative_error:.2g} or more"
        return ValueError(
            f"solve cannot reach a tolerance of {self.tolerance:g} on this problem, within its "
            f"limits on the grid's size and on work. {remedy}"
        )
