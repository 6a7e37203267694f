"""The reward as one agent knows or believes it: a slope, and tables of the cost and the risk."""

import math
from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.learners.networks.proximal_step import POINTS
from portfolio_rl.learners.parts.slopes import Slopes
from portfolio_rl.problem.limits import Limits
from portfolio_rl.problem.penalties import Term

_ROUNDING = 1e-6  # the relative error of a table, even without noise


class RewardParts(NamedTuple):
    """reward = slope·p·π′ − cost(a) − risk(π′), within `box`, in the problem's units."""

    slope: float
    slope_error: float  # a standard error
    cost: Slopes
    risk: Slopes
    risk_error: float  # about the standard error of the risk's slopes; 0 if they are known
    box: Limits

    @classmethod
    def known(
        cls, slope: float, slope_error: float, cost: Term, risk: Term, box: Limits, price: float
    ) -> "RewardParts":
        """From the true cost and risk, tabulated finely beside a typical slope, `price`."""
        cost_slopes = Slopes.of(cost, -box.largest_trade, box.largest_trade, price).without_tilt()
        risk_slopes = Slopes.of(risk, box.low, box.high, price)
        return cls(slope, slope_error, cost_slopes, risk_slopes, 0.0, box)

    @property
    def strongest_slope(self) -> float:
        """The slope, made two standard errors stronger."""
        return math.copysign(abs(self.slope) + 2 * self.slope_error, self.slope)

    def safest(self, preferred: float) -> float:
        """`preferred` if its risk cannot be told from the least, else the nearest of least risk."""
        _, spread = self.cost.at_zero()
        flat = _ROUNDING * max(abs(self.slope), spread)
        uncertain = flat + 2 * self.risk_error
        if self.risk.first_at(-uncertain) <= preferred <= self.risk.last_at(uncertain):
            return preferred
        return min(max(preferred, self.risk.first_at(-flat)), self.risk.last_at(flat))

    def tables(self, step_size: float, horizon: float = 1.0) -> tuple[Floats, Floats]:
        """The cost's table and the risk's, for a proximal step that holds for `horizon` steps."""
        cost = self.cost.table(step_size)
        # A trade from one position limit to the other must be stopped by that limit, not a cap.
        cost[POINTS, [0, -1]] *= 1 + _ROUNDING
        return cost, self.risk.table(step_size * horizon)

    def excess_rewards(self, predictors: Floats, positions: Floats, rest: float) -> Floats:
        """What positions [time + 1, ...] earn at each step, beyond holding `rest` for ever."""
        held, trades = positions[1:], np.diff(positions, axis=0)
        costs = self.cost.values(trades) - self.cost.values(np.zeros(1))
        risks = self.risk.values(held) - self.risk.values(np.array([rest]))
        return self.slope * predictors * (held - rest) - costs - risks
