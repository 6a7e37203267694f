"""The optimum where the signal cannot pay for a trade: go to where risk is least, and stay."""

import numpy as np

from portfolio_rl.references.convex import probes
from portfolio_rl.references.scaled_problem import ScaledProblem
from portfolio_rl.references.table_policy import UNLIMITED_TRADES, TablePolicy

_IMPOSSIBLE_PREDICTOR = 100.0  # its chance is below the smallest floating-point number


def never_pays(problem: ScaledProblem) -> bool:
    """Whether the spread is more than any predictor could earn, summed over all later steps."""
    if problem.signal.weight == 0:
        return True
    sale, purchase = problem.trade_range
    hair = 1e-9 * min(1.0, -sale, purchase, problem.limits.largest_trade)
    near, far = _round_trip(problem, hair), _round_trip(problem, 2 * hair)
    is_spread = far < (1 + 1e-5) * near  # a steep but smooth cost would still allow small trades
    return is_spread and near / 2 > _IMPOSSIBLE_PREDICTOR / (1 - abs(problem.signal.rho))


def _round_trip(problem: ScaledProblem, size: float) -> float:
    """What it costs to buy and to sell `size`, per unit."""
    costs = problem.cost(np.array([-size, size])) - problem.idle_cost
    return float(costs.sum() / size)


def resting_policy(problem: ScaledProblem) -> TablePolicy:
    """Trade as fast as is allowed to the nearest of the positions of least risk."""
    low = _edge_of_least_risk(problem, problem.limits.low)
    high = _edge_of_least_risk(problem, problem.limits.high)
    holdings = np.unique([low - 1 - abs(low), low, high, high + 1 + abs(high)])
    values = holdings.clip(low, high) - holdings
    trades = np.clip(UNLIMITED_TRADES, *problem.trade_range)
    predictors = np.array([-1.0, 1.0])
    return TablePolicy(
        predictors, holdings, np.array([values, values]), trades, np.zeros(4), problem.limits
    )


def _edge_of_least_risk(problem: ScaledProblem, limit: float) -> float:
    """How far from the anchor towards `limit` the risk stays at its least."""
    anchor, limits = problem.anchor, problem.limits
    if limit == anchor:
        return anchor
    distances = np.append(0.0, probes(problem.risk, abs(limit - anchor)))
    positions = (anchor + np.sign(limit - anchor) * distances).clip(limits.low, limits.high)
    risks = problem.risk(positions)
    return float(positions[risks <= risks[0]][-1])
