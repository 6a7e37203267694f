"""The optimum where the signal cannot pay for a trade: go to where risk is least, and stay."""

import numpy as np

from portfolio_rl.references.convex import probes, slopes
from portfolio_rl.references.scaled_problem import ScaledProblem
from portfolio_rl.references.table_policy import TablePolicy

_IMPOSSIBLE_PREDICTOR = 100.0  # its chance is below the smallest floating-point number
_BEYOND_ANY_TRADE = 1e100


def never_pays(problem: ScaledProblem) -> bool:
    """Whether the spread is more than any predictor could earn, summed over all later steps."""
    if problem.signal.weight == 0:
        return True
    hair = 1e-9 * min(1.0, -problem.trade_range[0], problem.trade_range[1])
    bid, ask = slopes(problem.cost, np.array([-hair, hair]), hair, *problem.trade_range)
    steeper = np.ptp(
        slopes(problem.cost, np.array([-2 * hair, 2 * hair]), hair, *problem.trade_range)
    )
    is_kink = steeper < (1 + 1e-5) * (ask - bid)
    return is_kink and (ask - bid) / 2 > _IMPOSSIBLE_PREDICTOR / (1 - abs(problem.signal.rho))


def resting_policy(problem: ScaledProblem) -> TablePolicy:
    """Trade as fast as is allowed to the nearest of the positions of least risk."""
    low = _edge_of_least_risk(problem, problem.limits.low)
    high = _edge_of_least_risk(problem, problem.limits.high)
    holdings = np.unique([low - 1 - abs(low), low, high, high + 1 + abs(high)])
    values = holdings.clip(low, high) - holdings
    trades = np.clip(_BEYOND_ANY_TRADE * np.array([-1, 0, 0, 1]), *problem.trade_range)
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
