"""The predictor's dynamics (eq. 7)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from portfolio_rl.checks import Rule, check_fields


@dataclass(frozen=True)
class AR1:
    """A predictor of unit variance: p′ = ρ·p + √(1 − ρ²)·ε, with ε standard normal."""

    rho: float

    def __post_init__(self) -> None:
        check_fields(self, rho=Rule("a number with |rho| < 1", lambda rho: abs(rho) < 1))

    @property
    def shock_size(self) -> float:
        """The standard deviation of the next predictor, given this one."""
        return math.sqrt(1 - self.rho**2)

    def step(self, predictor: Any, shock: Any) -> Any:
        """The next predictor, given a standard normal shock."""
        return self.rho * predictor + self.shock_size * shock

    def path(self, shocks: np.ndarray) -> np.ndarray:
        """`step` along the first axis of standard normal `shocks`, from a stationary start."""
        from scipy.signal import lfilter  # slow to import, and many programs draw no path

        start = shocks[:1]
        rest, _ = lfilter([self.shock_size], [1, -self.rho], shocks[1:], 0, self.rho * start)
        return np.concatenate([start, rest])
