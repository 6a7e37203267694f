"""The trading problem of eq. 5 to 8: the reward and the transition, which all simulations use.

At each step the agent sees the `predictor` p and its `position` π, and asks for a `trade` a. It
then holds `next_position` π′ = π + a, as far as the limits allow, and earns

    π′·r − cost(π′ − π) − risk(π′),   where the return is r = weight·p + noise·ε.
"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from portfolio_rl.arrays import Floats, Numbers
from portfolio_rl.checks import FINITE, FLOOR, NON_NEGATIVE, POSITIVE, check_fields
from portfolio_rl.problem.limits import Limits, move
from portfolio_rl.problem.penalties import ZERO, Linear, Quadratic, Term
from portfolio_rl.problem.signals import AR1

_CEILING_ALONE = POSITIVE._replace(allowed=f"{POSITIVE.allowed}, unless min_position is given too")


@dataclass(frozen=True)
class Problem:
    """A signal, a cost of trading, a risk of holding, return noise, and any limits.

    `max_position` alone keeps the position within ± that. With `min_position`, the two are the
    ends of the range, and either may have either sign: `min_position=0` is long only. `max_trade`
    caps the size of each trade. A limit cuts the trade, and only what is traded is charged.
    """

    signal: AR1
    cost: Term = ZERO
    risk: Term = ZERO
    max_position: float | None = None
    noise: float = 0.0
    _: KW_ONLY
    min_position: float | None = None
    max_trade: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.signal, AR1):
            raise TypeError(f"Problem's signal must be an AR1(rho), not {self.signal!r}")
        self._check_penalty("cost")
        self._check_penalty("risk")
        check_fields(self, noise=NON_NEGATIVE)
        self._check_limits()

    def _check_penalty(self, name: str) -> None:
        penalty = getattr(self, name)
        if penalty is None:
            object.__setattr__(self, name, ZERO)
        elif not isinstance(penalty, Term):
            raise TypeError(
                f"Problem's {name} must be Linear, Quadratic, Power, Short, Outside, "
                f"Penalty(function) or a sum of them, not {penalty!r}"
            )

    def _check_limits(self) -> None:
        if self.min_position is not None:
            check_fields(self, min_position=FLOOR)
        if self.max_position is not None:
            check_fields(self, max_position=_CEILING_ALONE if self.min_position is None else FINITE)
        if self.max_trade is not None:
            check_fields(self, max_trade=POSITIVE)
        if self.limits.low >= self.limits.high:
            raise ValueError(
                f"Problem's min_position must be below its max_position, "
                f"but they are {self.min_position:g} and {self.max_position:g}"
            )

    @cached_property
    def limits(self) -> Limits:
        """The limits as three numbers, infinite where there is none."""
        high = math.inf if self.max_position is None else self.max_position
        low = -high if self.min_position is None else self.min_position
        return Limits(low, high, math.inf if self.max_trade is None else self.max_trade)

    @property
    def limit(self) -> float:
        """The largest size that a position may have, long or short. It may be infinite."""
        return self.limits.largest_position

    def next_position(self, position: Numbers, trade: Numbers) -> Floats:
        """The position after asking for a trade (eq. 6)."""
        return move(position, trade, self.limits)

    def returns(self, predictor: Numbers, shock: Numbers = 0.0) -> Numbers:
        """The return that follows a predictor (eq. 8), given a standard normal shock.

        Without a shock, it is the expected return.
        """
        return self.signal.weight * predictor + self.noise * shock

    def pnl(self, returns: Numbers, position: Numbers, next_position: Floats) -> Floats:
        """The gain less the cost of the trade that took place."""
        return next_position * returns - self.cost(next_position - position)

    def reward(self, returns: Numbers, position: Numbers, next_position: Floats) -> Floats:
        """Eq. 5. With the expected return for `returns`, the reward without its noise."""
        return self.pnl(returns, position, next_position) - self.risk(next_position)


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, such as LINEAR_COST, not {problem!r}")


QUADRATIC_COST = Problem(AR1(0.9), cost=Quadratic(1), risk=Quadratic(0.3))
LINEAR_COST = Problem(AR1(0.9), cost=Linear(4), risk=Quadratic(0.3))
MAXPOS = Problem(AR1(0.9), cost=Linear(4), max_position=2)
