"""Penalties that DDPG pays for asking for a position past the limit. Scores leave them out."""

from dataclasses import dataclass

import numpy as np

from portfolio_rl.arrays import Floats, Numbers
from portfolio_rl.checks import NON_NEGATIVE, POSITIVE, check_fields


@dataclass(frozen=True)
class TanhBarrier:
    """The paper's: height·(tanh(steepness·(|π + a| − (1 + margin)·M)) + 1)."""

    height: float = 10.0
    steepness: float = 10.0
    margin: float = 0.25

    def __post_init__(self) -> None:
        check_fields(self, height=NON_NEGATIVE, steepness=POSITIVE, margin=NON_NEGATIVE)

    def __call__(self, wanted: Floats, limit: Numbers) -> Floats:
        beyond = abs(wanted) - (1 + self.margin) * limit
        return self.height * (np.tanh(self.steepness * beyond) + 1)


@dataclass(frozen=True)
class ConstantBarrier:
    """`height` for any overshoot."""

    height: float = 20.0

    def __post_init__(self) -> None:
        check_fields(self, height=NON_NEGATIVE)

    def __call__(self, wanted: Floats, limit: Numbers) -> Floats:
        return self.height * (abs(wanted) > limit)


@dataclass(frozen=True)
class ExponentialBarrier:
    """exp(steepness·overshoot) − 1, up to `height`."""

    height: float = 20.0
    steepness: float = 5.0

    def __post_init__(self) -> None:
        check_fields(self, height=NON_NEGATIVE, steepness=POSITIVE)

    def __call__(self, wanted: Floats, limit: Numbers) -> Floats:
        exponent = np.clip(self.steepness * (abs(wanted) - limit), 0, np.log1p(self.height))
        return np.expm1(exponent)


Barrier = TanhBarrier | ConstantBarrier | ExponentialBarrier
