"""The natural units of a problem, so that networks see numbers near 1 whatever the user counts in.

The units are read off the best of a few simple rules, tried on recorded predictors. Each rule is a
one-period optimiser that acts as if it would hold for `horizon` steps, on a `share` of today's
expected return:

    maximise  horizon·[share·slope·p·π′ − risk(π′)] − cost(π′ − π).

The rules serve only to size things up. No learner starts from one or imitates one.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.compiled import compiled
from portfolio_rl.learners.networks.proximal_step import (
    POINTS,
    penalties,
    proximal_step,
    with_walls,
)
from portfolio_rl.learners.parts.slopes import Slopes
from portfolio_rl.problem.limits import Limits
from portfolio_rl.problem.penalties import Term

REACH = 6.0  # positions stay within so many natural units of the centre, even with no limit
ZOOM = 8.0  # the most that a unit changes at once, which is about as far as the tables reach
SAMPLE = 4000  # predictors on which the rules are tried
_HORIZONS = 3.0 ** np.arange(7)
_SHARES = 3.0 ** -np.arange(4)
_NEARBY = 3.0 ** np.array([-0.5, 0, 0.5])
_ACTIVE = 0.01  # a rule must trade in this share of steps to say anything about sizes
_DOUBLINGS = 10  # of the signal, in search of a rule that trades at a profit
_EXACT = 1e6  # a step size, in natural units, at which a proximal step is a plain optimiser
_FARTHEST = 2.5  # natural units to the best rule's farthest position; too small a unit does harm
_MOST_ZOOMS = 24  # enough to go out to a far holding, and in again


class Scales(NamedTuple):
    """One agent's units: positions are about `centre` ± `position`."""

    centre: float
    position: float
    trade: float
    price: float  # a typical marginal cost, and no less than a typical expected return

    @classmethod
    def first_guess(cls, limits: Limits) -> "Scales":
        size = min(1.0, limits.largest_trade / 2)
        return cls(limits.start, size, size, price=1.0)

    def box(self, limits: Limits, reach: float = REACH) -> Limits:
        """The problem's limits, narrowed to `reach` natural units about the centre."""
        extent = reach * self.position
        return Limits(self.centre - extent, self.centre + extent).within(limits)


class RewardParts(NamedTuple):
    """What an agent knows or believes: reward = slope·p·π′ − cost(a) − risk(π′), within `box`."""

    slope: float
    slope_error: float  # a standard error
    cost: Slopes
    risk: Slopes
    box: Limits

    @classmethod
    def known(
        cls, slope: float, slope_error: float, cost: Term, risk: Term, box: Limits, price: float
    ) -> "RewardParts":
        cost_slopes = Slopes.of(cost, -box.largest_trade, box.largest_trade, price).without_tilt()
        return cls(slope, slope_error, cost_slopes, Slopes.of(risk, box.low, box.high, price), box)

    @property
    def hopeful_slope(self) -> float:
        """A slope at the strong end of what the data allow.

        Noise in a fit looks like a penalty, and without this would shrink the units for ever.
        """
        return math.copysign(abs(self.slope) + 2 * self.slope_error, self.slope)

    def safest(self, preferred: float, doubt: float) -> float:
        """The position of least risk that is nearest to `preferred`.

        A slope of the risk within ±`doubt` counts as flat.
        """
        return min(max(preferred, self.risk.where(-doubt)), self.risk.where(doubt))

    def tables(self, step_size: float, horizon: float = 1.0) -> tuple[Floats, Floats]:
        """The cost's table and the risk's, for a proximal step that holds for `horizon` steps."""
        cost = self.cost.table(step_size)
        # A trade from one position limit to the other must be stopped by that limit, not a cap.
        cost[POINTS, [0, -1]] *= 1 + 1e-6
        return cost, self.risk.table(step_size * horizon)

    def gains(self, predictors: Floats, positions: Floats, rest: float) -> Floats:
        """What positions [time + 1, ...] earn at each step, beyond holding `rest` for ever."""
        held, trades = positions[1:], np.diff(positions, axis=0)
        costs = self.cost.values(trades) - self.cost.values(np.zeros(1))
        risks = self.risk.values(held) - self.risk.values(np.array([rest]))
        return self.slope * predictors * (held - rest) - costs - risks


@compiled
def _follow_wishes(
    cost: Floats, risk: Floats, wishes: Floats, positions: Floats, cost_slopes: Floats
) -> None:
    """Fill positions [time + 1, path] and the cost's slopes, for wishes [time, path]."""
    tables = penalties(cost, risk)
    for time in range(len(wishes)):
        for path in range(wishes.shape[1]):
            step = proximal_step(tables, positions[time, path], wishes[time, path])
            positions[time + 1, path] = positions[time, path] + step.trade
            cost_slopes[time, path] = step.cost_slope


def _follow_rule(
    parts: RewardParts, scales: Scales, horizon: float, predictors: Floats, start: float
) -> tuple[Floats, Floats]:
    """The one-period optimiser's positions and marginal costs, along predictors [time, path]."""
    step_size = _EXACT * scales.position / abs(parts.slope)
    cost, risk = map(with_walls, parts.tables(step_size, horizon))
    wishes = step_size * horizon * parts.slope * predictors
    positions = np.full((len(wishes) + 1, wishes.shape[1]), float(start))
    cost_slopes = np.empty(wishes.shape)
    _follow_wishes(cost, risk, wishes, positions, cost_slopes)
    return positions, cost_slopes / step_size


def _best_rule(
    parts: RewardParts, scales: Scales, predictors: Floats, rest: float
) -> tuple[float, float] | None:
    """The horizon and share that earn most, or None if no rule trades at a profit.

    They are sought on a coarse grid, and then on a finer one about the best.
    """
    horizon = share = 1.0
    for horizon_factors, share_factors in (_HORIZONS, _SHARES), (_NEARBY, _NEARBY):
        horizons, shares = horizon * horizon_factors, share * share_factors
        shared = np.outer(predictors, shares)
        tried = [_follow_rule(parts, scales, each, shared, rest)[0] for each in horizons]
        positions = np.hstack(tried)  # [time + 1, rule]
        gains = parts.gains(predictors[:, None], positions, rest).mean(axis=0)
        best = gains.argmax()
        horizon, share = list(product(horizons, shares))[best]
    is_active = (np.diff(positions[:, best]) != 0).mean() >= _ACTIVE
    return (horizon, share) if gains[best] > 0 and is_active else None


def rescale(scales: Scales, parts: RewardParts, predictors: Floats, limits: Limits) -> Scales:
    """Units that suit `parts` better than `scales`, the units in which they were tabulated."""
    parts = parts._replace(slope=parts.hopeful_slope)
    rest = parts.safest(scales.centre, doubt=max(2 * parts.slope_error, 1e-9 * scales.price))
    if rest in (parts.box.low, parts.box.high) and limits.low < rest < limits.high:
        # The risk still falls at the edge of what is known: go there, and look further.
        return scales._replace(
            centre=rest, position=ZOOM * scales.position, trade=ZOOM * scales.trade
        )

    predictors = predictors[:SAMPLE] - predictors[:SAMPLE].mean()
    for _ in range(_DOUBLINGS if parts.slope else 0):
        if rule := _best_rule(parts, scales, predictors, rest):
            horizon, share = rule
            mirrored = np.outer(predictors, [share, -share])  # so that luck favours neither side
            positions, prices = _follow_rule(parts, scales, horizon, mirrored, rest)
            price = _typical_price(parts, np.outer(predictors, [1, -1]), positions, prices)
            return _measured(scales, parts, positions, price)
        # Trades are rare. Take the sizes that a stronger signal would call for.
        parts = parts._replace(slope=2 * parts.slope)
    return scales._replace(centre=rest)


def _typical_price(
    parts: RewardParts, predictors: Floats, positions: Floats, prices: Floats
) -> float:
    """The size of a rule's marginal costs, and at least that of the expected return.

    Under a cap a rule's own prices can be far too high, but not what it gains for each unit traded.
    """
    gain = np.mean(parts.slope * predictors * (positions[1:] - positions.mean()))
    gain_per_unit = gain / np.mean(abs(np.diff(positions, axis=0)))
    return max(abs(parts.slope), min(math.sqrt(np.mean(prices**2)), float(gain_per_unit)))


def _measured(old: Scales, parts: RewardParts, positions: Floats, price: float) -> Scales:
    """The units of a rule's path, each within `ZOOM` of its old value."""
    centre = float(positions.mean())
    # The farthest position sets the unit, as rare, large ones may earn much of the reward.
    size = max(positions.std(), abs(positions - centre).max() / _FARTHEST)
    position = float(np.clip(size, old.position / ZOOM, old.position * ZOOM))
    # A natural trade is one over which the marginal cost rises by a typical price.
    left, right = parts.cost.at_zero()
    sale = min(-parts.cost.where(left - price), position)
    purchase = min(parts.cost.where(right + price), position)
    trade = max(math.sqrt(sale * purchase), min(old.trade / ZOOM, position))
    return Scales(centre, position, trade, price)


def settled_scales(
    scales: Scales,
    slope: float,
    slope_error: float,
    cost: Term,
    risk: Term,
    limits: Limits,
    predictors: Floats,
) -> tuple[Scales, RewardParts]:
    """For a known cost and risk: `rescale` until the units settle, and tabulate in those."""
    settled = False
    for _ in range(_MOST_ZOOMS):
        price = abs(slope) + slope_error or scales.price
        parts = RewardParts.known(slope, slope_error, cost, risk, scales.box(limits), price)
        if settled:
            break
        old, scales = scales, rescale(scales, parts, predictors, limits)
        changes = [scales.position / old.position, scales.trade / old.trade]
        settled = all(0.5 < change < 2 for change in changes)
    return scales, parts
