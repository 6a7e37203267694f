"""A solution as a small policy. A policy loses only the square of an error in its tables."""

import numpy as np

from portfolio_rl.arrays import Floats, Integers
from portfolio_rl.references.grid.solver import Stage
from portfolio_rl.references.table_policy import TablePolicy

_FEWEST_ROWS = 33
_EDGE = 1.5  # predictors this near the end of the grid feel that it ends, and are dropped
_COST_REACH = 1e3  # the cost's table covers trades this many times the range of holdings


def compact_policy(stage: Stage, tolerance: float) -> TablePolicy:
    """The stage's policy, without the rows and columns that interpolation can stand in for."""
    problem, holdings = stage.bellman.problem, stage.bellman.holdings
    predictors, values = _thin_rows(stage.bellman.quadrature.knots, stage.values, tolerance)
    slack = _slack(predictors, tolerance)

    anchor = stage.bellman.anchor_index
    below = _corners(holdings[anchor::-1], values[:, anchor::-1], slack)
    above = _corners(holdings[anchor:], values[:, anchor:], slack)
    kept = np.union1d(anchor - below, anchor + above)

    span = stage.bellman.span
    with np.errstate(all="ignore"):
        trades, marginal_costs = problem.cost_table(span, _COST_REACH * span, tolerance / 4)
    values = values[:, kept].astype(np.float32)
    return TablePolicy(predictors, holdings[kept], values, trades, marginal_costs, problem.limits)


def _slack(predictors: Floats, tolerance: float) -> Floats:
    """The error allowed in a marginal value [predictor, 1]. Rare predictors are allowed more."""
    return min(5 * tolerance, 0.03) * np.exp(predictors[:, None] ** 2 / 8)


def _thin_rows(predictors: Floats, values: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """Drop every other row, for as long as the mean of its neighbours is close enough to it."""
    inner = np.abs(predictors) <= predictors[-1] - _EDGE
    while len(predictors) > _FEWEST_ROWS:
        misses = np.abs((values[:-2:2] + values[2::2]) / 2 - values[1::2])
        too_far = misses > _slack(predictors[1::2], tolerance)
        if too_far[inner[1::2]].any():
            break
        predictors, values, inner = predictors[::2], values[::2], inner[::2]
    return predictors[inner], values[inner]


def _corners(x: Floats, rows: Floats, slack: Floats) -> Integers:
    """Indices of a few columns, between which every row is a straight line to within `slack`."""
    kept = [0]
    for end in range(2, len(x)):
        start = kept[-1]
        share = (x[start:end] - x[start]) / (x[end] - x[start])
        line = np.outer(rows[:, start], 1 - share) + np.outer(rows[:, end], share)
        if (np.abs(line - rows[:, start:end]) > slack).any():
            kept.append(end - 1)
    return np.array([*kept, len(x) - 1])
