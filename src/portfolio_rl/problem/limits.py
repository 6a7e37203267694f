"""Limits on positions and trades, and the one rule by which they cut a trade (eq. 6)."""

import math
from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats, Numbers


class Limits(NamedTuple):
    """Positions stay from `low` to `high`, and trades within ±`max_trade`. Infinity is no limit."""

    low: float = -math.inf
    high: float = math.inf
    max_trade: float = math.inf

    @property
    def start(self) -> float:
        """Where trading starts: flat, or as near to flat as the limits allow."""
        return min(max(0.0, self.low), self.high)

    @property
    def largest_position(self) -> float:
        return max(-self.low, self.high)

    @property
    def largest_trade(self) -> float:
        return min(self.max_trade, self.high - self.low)

    def scaled(self, factor: float) -> "Limits":
        return Limits(factor * self.low, factor * self.high, factor * self.max_trade)

    def within(self, outer: "Limits") -> "Limits":
        """These limits, narrowed to `outer`, which prevails where the two do not overlap."""
        low, high = (min(max(end, outer.low), outer.high) for end in (self.low, self.high))
        return Limits(float(low), float(high), float(min(self.max_trade, outer.max_trade)))


def move(position: Numbers, trade: Numbers, limits: Limits) -> Floats:
    """The position after asking for a trade. Compiled loops call this too.

    From outside the position limits, it returns to them as fast as `max_trade` allows.
    """
    after = np.minimum(np.maximum(position + trade, limits.low), limits.high)
    if limits.max_trade == math.inf:
        return after
    lowest, highest = position - limits.max_trade, position + limits.max_trade
    # Where rounding has put an end out of reach, it comes in by one floating-point number.
    lowest = lowest + (position - lowest > limits.max_trade) * np.spacing(np.abs(lowest))
    highest = highest - (highest - position > limits.max_trade) * np.spacing(np.abs(highest))
    return np.minimum(np.maximum(after, lowest), highest)
