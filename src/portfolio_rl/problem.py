"""The trading problem of eq. 5 to 8: the only place that knows the reward and the transition.

At each step the agent sees the `predictor` p and its `position` π, and asks for a `trade` a. It
then holds `next_position` π′ = π + a, within the limit, and earns

    π′·r − cost(π′ − π) − risk(π′),   where the return is r = p + noise·ε.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from portfolio_rl.checks import NON_NEGATIVE, POSITIVE, check_fields
from portfolio_rl.penalties import ZERO, Linear, Quadratic, Term
from portfolio_rl.signals import AR1


def move(position: Any, trade: Any, limit: Any) -> Any:
    """The position after a trade (eq. 6), within ±limit. Compiled rollouts call this too."""
    return np.minimum(np.maximum(position + trade, -limit), limit)


@dataclass(frozen=True)
class Problem:
    """A predictor, a cost of trading, a risk of holding, a position limit and return noise."""

    signal: AR1
    cost: Term = ZERO
    risk: Term = ZERO
    max_position: float | None = None
    noise: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.signal, AR1):
            raise TypeError(f"Problem's signal must be an AR1(rho), not {self.signal!r}")
        for name in ("cost", "risk"):
            penalty = getattr(self, name)
            if penalty is None:
                object.__setattr__(self, name, ZERO)
            elif not isinstance(penalty, Term):
                raise TypeError(
                    f"Problem's {name} must be Linear, Quadratic, Power, Penalty(function) "
                    f"or a sum of them, not {penalty!r}"
                )
        check_fields(self, noise=NON_NEGATIVE)
        if self.max_position is not None:
            check_fields(self, max_position=POSITIVE)

    @property
    def limit(self) -> float:
        """The position limit, infinite where there is none."""
        return math.inf if self.max_position is None else self.max_position

    def next_position(self, position: Any, trade: Any) -> Any:
        return move(position, trade, self.limit)

    def returns(self, predictor: Any, shock: Any) -> Any:
        """The return that follows a predictor (eq. 8), given a standard normal shock."""
        return predictor + self.noise * shock

    def pnl(self, returns: Any, position: Any, next_position: Any) -> Any:
        """The gain less the cost of the trade that took place."""
        return next_position * returns - self.cost(next_position - position)

    def reward(self, returns: Any, position: Any, next_position: Any) -> Any:
        """Eq. 5. With the predictor for `returns`, the reward without its noise."""
        return self.pnl(returns, position, next_position) - self.risk(next_position)


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, such as LINEAR_COST, not {problem!r}")


QUADRATIC_COST = Problem(AR1(0.9), cost=Quadratic(1), risk=Quadratic(0.3))
LINEAR_COST = Problem(AR1(0.9), cost=Linear(4), risk=Quadratic(0.3))
MAXPOS = Problem(AR1(0.9), cost=Linear(4), max_position=2)
