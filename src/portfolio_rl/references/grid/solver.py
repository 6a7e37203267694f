"""Solve Bellman's equation on finer and finer grids, until the reward is known well enough.

Each stage halves the predictor's spacing, then splits the cells of holdings in which the equation
is least well met. An accuracy, like the tolerance, is a share of the `ErrorBudget`'s scale.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from portfolio_rl.arrays import Floats
from portfolio_rl.problem.definition import Problem
from portfolio_rl.references.grid import errors
from portfolio_rl.references.grid.bellman import Bellman, halfway
from portfolio_rl.references.grid.error_budget import ErrorBudget
from portfolio_rl.references.grid.first_grid import first_grid
from portfolio_rl.references.grid.iteration import converge
from portfolio_rl.references.grid.quadrature import Quadrature, cubic
from portfolio_rl.references.grid.ranges import Ranges
from portfolio_rl.references.scaled_problem import ScaledProblem, scaled

MOST_STATES = 3_000_000  # predictors times holdings, in one grid
MOST_PREDICTORS = 2**15 + 1  # beyond this, the matrix of expectations needs gigabytes
MOST_UPDATES = 500_000_000  # of states, in all iterations together

_FIRST_ACCURACY = 0.02  # asked of the holdings; each stage asks for a quarter of the last
_NEARLY_FINAL = 1.5  # a stage that would stop within this factor of the last accuracy goes to it
_ITERATION_SHARE = 1 / 8  # of the error allowed to the holdings, so that it does not blur theirs
_MOST_SPLITTINGS = 40  # in one stage
_TAIL_MARGIN = 3  # on a cell's tail probability, which moves as the iteration changes the policy
_UNVISITED_WEIGHT = 3e-4  # of a cell that is never visited, so that the policy is sound there too
_FAR_TO_GO = 8  # tolerances; a stage divides the error by about 4, so this needs two more stages
_THREADS = ThreadpoolController()  # finding the libraries takes as long as a small solution


class Stage(NamedTuple):
    """The marginal `values` on one grid. Only `reward` and `error` are in the user's money."""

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
            if solution.budget.error <= tolerance * solution.budget.scale:
                return found
            solution.halve_spacing()


class _Solution:
    """The current grid and its marginal values, and the two ways of refining them."""

    def __init__(self, problem: ScaledProblem, tolerance: float, discount: float) -> None:
        self.problem, self.tolerance = problem, tolerance
        self.ranges = Ranges(problem)
        self.bellman, self.marginal_values = first_grid(problem, self.ranges, tolerance, discount)
        self.cell_weights = self.ranges.nearness(self.bellman.midpoints)  # in the iteration's error
        self.budget = ErrorBudget(self.bellman, self.marginal_values, self.ranges, tolerance)
        self.coarser_excess: float | None = None  # the excess reward before the latest halving
        self.updates = 0
        self.least_relative_error = np.inf  # of any stage, for the advice in a refusal

    def stage(self) -> Stage:
        budget, money = self.budget, self.problem.money
        self.least_relative_error = min(self.least_relative_error, budget.error / budget.scale)
        reward, error = money * budget.reward, money * budget.error
        return Stage(self.bellman, self.marginal_values, reward, error)

    def refine_holdings(self, accuracy: float) -> None:
        """Split cells until their bound is within `accuracy` of the scale, or small enough."""
        budget, calibration = self.budget, self.budget.calibration
        accuracy /= max(calibration, 1)
        final = self.tolerance / 2 / calibration  # the holdings get half of the tolerance
        if accuracy < _NEARLY_FINAL * final:  # splitting is cheaper now than on a finer grid
            accuracy = final
        iteration_accuracy = _ITERATION_SHARE * accuracy * calibration
        self._solve(iteration_accuracy)
        if self.coarser_excess is not None:
            budget.spacing_changes.append(budget.excess_reward - self.coarser_excess)
        excess_before, bound_before = budget.excess_reward, budget.cell_bounds.sum()

        for _ in range(_MOST_SPLITTINGS):
            allowed = accuracy * budget.scale
            from_iteration = 2 * budget.iteration_error / max(calibration, 1)  # no split helps
            if budget.cell_bounds.sum() <= allowed + from_iteration:
                break
            self._split_cells(allowed)
            self._solve(iteration_accuracy)
        budget.calibrate(excess_before, bound_before)

    def _solve(self, accuracy: float) -> None:
        """Iterate on the current grid, then measure the reward and the cells' errors."""
        bellman, budget = self.bellman, self.budget
        goal = accuracy * budget.scale
        self._check_size(len(bellman.quadrature.points))
        values, error, backups = converge(bellman, self.marginal_values, goal, self.cell_weights)
        self.marginal_values = values
        self.updates += backups * len(bellman.quadrature.points) * len(bellman.holdings)

        nearness = self.ranges.nearness(bellman.midpoints)
        tails = errors.tail_probabilities(bellman, values).cells
        tails = np.minimum(tails + nearness * errors.far_edge_weights(bellman, values), 1)
        budget.measure_reward(bellman, values)
        budget.iteration_error = error
        budget.cell_bounds = errors.interpolation_errors(bellman, values, tails)

        if error <= goal:  # only a policy that has settled shows where positions go
            self.cell_weights = np.clip(_TAIL_MARGIN * tails, _UNVISITED_WEIGHT * nearness, 1)
        if accuracy * budget.scale < goal / 2:  # the goal came from a reward far too large
            self._solve(accuracy)

    def _split_cells(self, allowed: float) -> None:
        bellman, values, weights = self.bellman, self.marginal_values, self.cell_weights
        split = errors.cells_to_split(self.budget.cell_bounds, allowed)
        holdings = np.insert(bellman.holdings, split + 1, bellman.midpoints[split])
        self.bellman = replace(bellman, holdings=holdings)
        self.marginal_values = np.insert(values, split + 1, halfway(values)[:, split], axis=1)
        self.cell_weights = np.insert(weights, split + 1, weights[split])

    def halve_spacing(self) -> None:
        budget, coarse = self.budget, self.bellman.quadrature
        intervals = 2 * (len(coarse.points) - 1)
        if len(budget.spacing_changes) >= 2 and budget.iteration_error > budget.scale:
            raise self._refusal()  # three stages have not settled, and finer ones are only harder
        # Refuse now, rather than after the next stage, if even that would leave far to go.
        settled = len(budget.spacing_changes) > 3  # the first, rough stages no longer count
        far_to_go = settled and budget.error > _FAR_TO_GO * self.tolerance * budget.scale
        self._check_size((2 if far_to_go else 1) * intervals + 1)
        fine = Quadrature(self.problem.signal, self.ranges.predictor_reach, intervals)
        self.marginal_values = cubic(coarse.knots, fine.knots) @ self.marginal_values
        self.bellman = replace(self.bellman, quadrature=fine)
        self.coarser_excess = budget.excess_reward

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
