"""The predictor's dynamics (eq. 7), and its weight in the expected return."""

import math
from dataclasses import dataclass, replace

import numpy as np

from portfolio_rl.arrays import Floats, Numbers
from portfolio_rl.checks import FINITE, Rule, check_fields, checked

_STATIONARY = Rule("a number with |rho| < 1", lambda rho: abs(rho) < 1)


@dataclass(frozen=True)
class AR1:
    """A predictor of unit variance: p′ = ρ·p + √(1 − ρ²)·ε, with ε standard normal.

    The expected return is `weight`·p. Write `0.01 * AR1(0.9)` to give it a weight. A policy sees
    p itself, whatever the weight.
    """

    rho: float
    weight: float = 1.0

    def __post_init__(self) -> None:
        check_fields(self, rho=_STATIONARY, weight=FINITE)

    def __mul__(self, weight: float) -> "AR1":
        return replace(self, weight=self.weight * checked("a signal's weight", weight, FINITE))

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that NumPy leaves `weight * signal` to __rmul__

    @property
    def shock_size(self) -> float:
        """The standard deviation of the next predictor, given this one."""
        return math.sqrt(1 - self.rho**2)

    def step(self, predictor: Numbers, shock: Numbers) -> Numbers:
        """The next predictor, given a standard normal shock."""
        return self.rho * predictor + self.shock_size * shock

    def path(self, shocks: Floats) -> Floats:
        """`step` along the first axis of standard normal `shocks`, from a stationary start."""
        from scipy.signal import lfilter  # slow to import, and many programs draw no path

        start = shocks[:1]
        rest, _ = lfilter([self.shock_size], [1, -self.rho], shocks[1:], 0, self.rho * start)
        return np.concatenate([start, rest])
