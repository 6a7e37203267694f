"""Simple rules, tried on recorded predictors to see how large positions and trades should be.

Each is a one-period optimiser that acts as if it would hold for `horizon` steps, on a `share` of
today's expected return:

    maximise  horizon·[share·slope·p·π′ − risk(π′)] − cost(π′ − π).

The rules serve only to size things up. No learner starts from one or imitates one.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.compiled import compiled
from portfolio_rl.learners.networks.proximal_step import penalties, proximal_step, with_walls
from portfolio_rl.learners.parts.reward_parts import RewardParts

_HORIZONS = 3.0 ** np.arange(7)
_SHARES = 3.0 ** -np.arange(4)
_NEARBY = 3.0 ** np.array([-0.5, 0, 0.5])  # factors on the best of those
_ACTIVE = 0.01  # a rule must trade in this share of steps to say anything about sizes
_EXACT = 1e5  # a step size, in box widths, at which a proximal step is a plain optimiser


class Trial(NamedTuple):
    """What the best rule did, on the predictors and on their mirror image."""

    positions: Floats  # [time + 1, 2]
    price: float  # a typical marginal cost, and no less than a typical expected return


def try_rules(parts: RewardParts, predictors: Floats, rest: float) -> Trial | None:
    """Follow the best rule along predictors [time] from `rest`. None if none trades at a profit."""
    horizon = share = 1.0
    for horizon_factors, share_factors in (_HORIZONS, _SHARES), (_NEARBY, _NEARBY):
        horizons, shares = horizon * horizon_factors, share * share_factors
        shared = np.outer(predictors, shares)
        positions = np.hstack([_follow(parts, each, shared, rest)[0] for each in horizons])
        rewards = parts.excess_rewards(predictors[:, None], positions, rest).mean(axis=0)
        best = rewards.argmax()
        horizon, share = list(product(horizons, shares))[best]
    activity = np.mean(np.diff(positions[:, best]) != 0)
    if not (rewards[best] > 0 and activity >= _ACTIVE):
        return None

    mirrored = np.outer(predictors, [1, -1])  # so that luck favours neither side
    positions, marginal_costs = _follow(parts, horizon, share * mirrored, rest)
    # Under a cap a rule's own marginal costs can be far too high, but not its gain per unit traded.
    gain = np.mean(parts.slope * mirrored * (positions[1:] - positions.mean()))
    gain_per_unit = float(gain / np.mean(abs(np.diff(positions, axis=0))))
    price = min(math.sqrt(np.mean(marginal_costs**2)), gain_per_unit)
    return Trial(positions, max(price, abs(parts.slope)))


def _follow(
    parts: RewardParts, horizon: float, predictors: Floats, start: float
) -> tuple[Floats, Floats]:
    """One rule's positions and marginal costs, along predictors [time, path]."""
    step_size = _EXACT * (parts.box.high - parts.box.low) / abs(parts.slope)
    cost, risk = map(with_walls, parts.tables(step_size, horizon))
    wishes = step_size * horizon * parts.slope * predictors
    positions = np.full((len(wishes) + 1, wishes.shape[1]), float(start))
    cost_slopes = np.empty(wishes.shape)
    _follow_wishes(cost, risk, wishes, positions, cost_slopes)
    return positions, cost_slopes / step_size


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
