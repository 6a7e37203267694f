"""The coarsest grid: a range of holdings that is widened until the policy keeps within it."""

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.references.convex import slopes
from portfolio_rl.references.grid.bellman import Bellman
from portfolio_rl.references.grid.errors import tail_probabilities
from portfolio_rl.references.grid.iteration import converge
from portfolio_rl.references.grid.quadrature import Quadrature
from portfolio_rl.references.grid.ranges import Ranges
from portfolio_rl.references.scaled_problem import ScaledProblem

COST_TABLE_FINENESS = 100  # the cost's slopes are cheap to tabulate, so they get tolerance/100

_INTERVALS = 64  # of the predictor
_WIDENING = 3  # the factor by which a range that is too narrow grows
_SELDOM = 1e-8  # the share of steps in which the end of the range may stop a trade
_APPROACH_NODES = 10  # from where trading starts towards the anchor, each half as far as the last
_ACCURACY = 0.01  # as a share of the excess reward: enough to tell where positions go


def first_grid(
    problem: ScaledProblem, ranges: Ranges, tolerance: float, discount: float
) -> tuple[Bellman, Floats]:
    """The equation on the coarsest grid, and rough marginal values that solve it."""
    quadrature = Quadrature(problem.signal, ranges.predictor_reach, _INTERVALS)
    needed = ranges.extents(ranges.predictor_reach)
    # A side on which a steep risk bars the way still gets a sliver, to show that it does.
    widest = np.maximum(needed, needed.max() / 100 or 1.0).clip(max=ranges.room)
    guess = _guess_distance(problem, ranges)
    ends = widest.clip(max=guess)

    holdings = np.array([problem.anchor])
    values: Floats = problem.signal.weight * quadrature.knots[:, None]
    while True:
        ranges.check_holdable(np.minimum(ends, needed))
        previous, holdings = holdings, _holdings(problem, ends, min(guess, ranges.usual_distance))
        values = np.array([np.interp(holdings, previous, row) for row in values])
        span = float(np.ptp(holdings))
        cost_table = problem.cost_table(span, span, tolerance / COST_TABLE_FINENESS)
        bellman = Bellman(problem, quadrature, holdings, cost_table, discount)

        values, excess = _solve_roughly(bellman, values, ranges)

        stopped = tail_probabilities(bellman, values).ends
        # A stopped trade loses about its size, so a rare but huge one can still use up a
        # thousandth of the tolerance.
        matters = (stopped > _SELDOM) | (stopped * ends > tolerance * excess / 1000)
        too_narrow = matters & (ends < widest)
        if not too_narrow.any():
            return bellman, values
        ends = np.where(too_narrow, _WIDENING * ends, ends).clip(max=widest)


def _solve_roughly(bellman: Bellman, values: Floats, ranges: Ranges) -> tuple[Floats, float]:
    """Marginal values and their excess reward. The goal is a share of that, and falls with it."""
    nearness = ranges.nearness(bellman.midpoints)
    negligible = ranges.negligible_excess(bellman.span)
    excess = max(bellman.excess_reward(values), negligible)
    while True:
        values = converge(bellman, values, _ACCURACY * excess, nearness).values
        assumed, excess = excess, max(bellman.excess_reward(values), negligible)
        if not excess < assumed / 2:
            return values, excess


def _guess_distance(problem: ScaledProblem, ranges: Ranges) -> float:
    """How far from the anchor the optimum may go, given what it costs to get there."""
    steps = 4 / (1 - abs(problem.signal.rho))  # in which a large predictor fades
    largest_trade = max(-problem.trade_range[0], problem.trade_range[1])
    if np.isfinite(largest_trade):
        return min(
            ranges.extents(ranges.predictor_reach).max() or np.inf, 2 * steps * largest_trade
        )
    return ranges.extents(ranges.predictor_reach, cost_share=1 / steps).max() or np.inf


def _holdings(problem: ScaledProblem, ends: Floats, usual: float) -> Floats:
    """Nodes out to the distances `ends` from the anchor, and back to where trading starts."""
    low, high, _ = problem.limits
    below, above = (_distances(end, usual) for end in ends)
    offsets = np.concatenate([-below, [0.0], above, _kink_offsets(problem, min(usual, ends.sum()))])
    # The way from the start is taken once, so no error shows it. Too coarse, it would end short.
    approach = (problem.limits.start - problem.anchor) / 2.0 ** np.arange(_APPROACH_NODES)
    return np.unique((problem.anchor + np.append(offsets, approach)).clip(low, high))


def _distances(end: float, usual: float) -> Floats:
    """Six even steps to `end`, and below those a node at every scale down to the `usual` one."""
    even = end * np.linspace(0, 1, 7)[1:]
    halvings = int(np.log2(max(end / usual, 1))) + 1
    return np.append(even, even[0] / 2.0 ** np.arange(1, halvings + 1))


def _kink_offsets(problem: ScaledProblem, scale: float) -> Floats:
    """Nodes a hair to either side of the anchor, if the risk's slope jumps there."""
    low, high, _ = problem.limits
    offsets = 2e-7 * max(scale, abs(problem.anchor)) * np.array([-1.0, 1.0])
    jump = np.ptp(slopes(problem.risk, problem.anchor + offsets, scale, low, high))
    return offsets if jump > 1e-3 else np.empty(0)
