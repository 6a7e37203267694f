"""Split observed rewards into the three parts of eq. 5, by weighted least squares.

    reward ≈ slope·p·π′ − cost(|a|) − risk(π′)

The cost and the risk are convex splines, free to take any such shape: a kink at 0, and a curvature
of their own between each two knots. The risk may differ between long and short positions.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls

from portfolio_rl.compiled import compiled, inlined
from portfolio_rl.learners.parts.scales import Scales

KNOTS = (0.0, 0.25, 0.5, 1.0, 2.0, np.inf)  # in natural units
PIECES = len(KNOTS) - 1
REACH = 8.0  # steps that are farther out, in natural units, say little about the ones that matter
ROUGHNESS = 0.3  # the expected change of curvature from one piece to the next

# The columns of the regression. The first four take either sign; the others are never negative.
GAIN, LEVEL, RISK_TILT, COST_TILT, RISK_KINK, COST_KINK = range(6)
SHORT, LONG, COST = (6 + PIECES * i + np.arange(PIECES) for i in range(3))
COLUMNS = 6 + 3 * PIECES


@inlined
def _piece(x: float, k: int) -> float:
    """The function of x ≥ 0 that starts flat and has curvature 1 between knots k and k + 1."""
    slope = min(max(x - KNOTS[k], 0.0), KNOTS[k + 1] - KNOTS[k])
    return slope * (x - KNOTS[k] - slope / 2)


@compiled
def _spline(x: np.ndarray, unit: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray) -> Any:
    values = np.empty(x.shape)
    for agent in range(len(x)):
        tilt, kink, size = slopes[agent, 0], slopes[agent, 1], unit[agent]
        for i in range(x.shape[1]):
            side, distance, bend = int(x[agent, i] > 0), abs(x[agent, i]), 0.0
            for k in range(PIECES):
                bend += curvatures[agent, side * PIECES + k] * _piece(distance / size, k)
            values[agent, i] = tilt * x[agent, i] + kink * distance + size * bend
    return values


@dataclass(frozen=True)
class Spline:
    """Each agent's fitted cost or risk, called on arrays [agent, n] in the problem's units."""

    unit: np.ndarray  # [agent]
    slopes: np.ndarray  # [agent, 2], of x and of |x|
    curvatures: np.ndarray  # [agent, 2·PIECES], below 0 and above

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return _spline(x, self.unit, self.slopes, self.curvatures)


class RewardModel(NamedTuple):
    slope: np.ndarray  # [agent, 1]: the expected return per unit of predictor
    cost: Spline
    risk: Spline
    doubt: np.ndarray  # [agent, 1]: the standard error of a mean return


@compiled
def _design(
    rows: np.ndarray, position_unit: float, trade_unit: float, weighted: bool
) -> np.ndarray:
    """For one agent's replay rows: the weighted columns, the weighted reward, and 1."""
    design = np.zeros((len(rows), COLUMNS + 2))
    for i in range(len(rows)):
        predictor, position, _, reward, _, next_position = rows[i]
        held = np.float64(next_position) / position_unit
        trade = (np.float64(next_position) - position) / trade_unit
        if not (abs(held) < REACH and abs(trade) < REACH and np.isfinite(reward)):
            continue
        # The reward's noise grows with the position. The 0.2 allows for the splines' misfit.
        weight = 1 / np.sqrt(0.2**2 + held**2) if weighted else 1.0
        per_trade, row = weight * trade_unit / position_unit, design[i]
        row[GAIN], row[LEVEL] = weight * predictor * held, weight
        row[RISK_TILT], row[RISK_KINK] = -weight * held, -weight * abs(held)
        row[COST_TILT], row[COST_KINK] = -per_trade * trade, -per_trade * abs(trade)
        for k in range(PIECES):
            row[LONG[k] if held > 0 else SHORT[k]] = -weight * _piece(abs(held), k)
            row[COST[k]] = -per_trade * _piece(abs(trade), k)
        row[COLUMNS], row[COLUMNS + 1] = weight * reward / position_unit, 1.0
    return design


def _solve(gram: np.ndarray, kinked: bool) -> tuple[np.ndarray, float]:
    """The coefficients, and the standard error of a mean return, from the design's Gram matrix."""
    if not np.isfinite(gram).all() or gram[-1, -1] < 2 * COLUMNS:
        return np.zeros(COLUMNS), 0.0  # too few steps to tell anything
    square, moment, count = gram[:COLUMNS, :COLUMNS], gram[:COLUMNS, -2], gram[-1, -1]
    square = square + np.diag(1e-10 * square.diagonal() + 1e-12)
    variance = max(gram[-2, -2] - moment @ np.linalg.solve(square, moment), 0) / (count - COLUMNS)
    # Where the data are noisy or absent, neighbouring pieces are taken to curve alike.
    changes = np.diff(np.eye(COLUMNS)[np.r_[SHORT[::-1], LONG]], axis=0)
    changes = np.r_[changes, np.diff(np.eye(COLUMNS)[COST], axis=0)]
    root = cholesky(square + (variance / ROUGHNESS**2 + 1e-6) * changes.T @ changes)
    # Non-negative least squares, in which a coefficient of either sign is the difference of two.
    signs = block_diag(np.c_[np.eye(4), -np.eye(4)], kinked * np.eye(2), np.eye(3 * PIECES))
    parts, _ = nnls(root @ signs, solve_triangular(root, moment, trans="T"), maxiter=1000)
    return signs @ parts, np.sqrt(variance / count)


def fit_rewards(
    rows: np.ndarray, scales: Scales, weighted: bool = True, kinked: bool = True
) -> RewardModel:
    """Fit each agent's model to its replay rows [agent, step, field]."""
    fits = []
    for own, position_unit, trade_unit in zip(rows, *scales, strict=True):
        gram = np.zeros((COLUMNS + 2, COLUMNS + 2))
        for start in range(0, len(own), 2048):
            design = _design(own[start : start + 2048], position_unit, trade_unit, weighted)
            gram += design.T @ design
        fits.append(_solve(gram, kinked))
    found, doubt = map(np.array, zip(*fits, strict=True))
    # The cost's tilt, a multiple of the signed trade, adds up to nothing in the long run.
    cost = Spline(scales.trade, found[:, [COST_TILT, COST_KINK]] * [0, 1], found[:, [*COST, *COST]])
    risk = Spline(scales.position, found[:, [RISK_TILT, RISK_KINK]], found[:, [*SHORT, *LONG]])
    return RewardModel(found[:, [GAIN]], cost, risk, doubt[:, None])
