"""The natural sizes of a problem's positions and trades, so that networks see numbers near 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Curve = Callable[[np.ndarray], np.ndarray]  # a cost or a risk, on arrays [agent, n]

_SIZES = 2.0 ** np.arange(-24, 24, 0.125)
_SPEEDS = 0.5 ** np.arange(10)


class Scales(NamedTuple):
    """A typical position and a typical trade, each [agent]."""

    position: np.ndarray
    trade: np.ndarray


def _bend(penalty: Curve, x: np.ndarray) -> np.ndarray:
    """The part of a penalty that grows faster than linearly: all of c·x², none of c·|x|."""
    even = penalty(2 * x) + penalty(-2 * x) - 2 * (penalty(x) + penalty(-x)) + 2 * penalty(0 * x)
    return np.nan_to_num(even / 4, nan=np.inf, posinf=np.inf, neginf=np.inf)


def _averaging(predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain and the turnover [agent, speed] of holding a moving average of size 1."""
    from scipy.signal import lfilter

    recent = predictors[:, None, -20_000:].astype(float)
    held = np.concatenate([lfilter([1], [1, speed - 1], recent) for speed in _SPEEDS], axis=1)
    held /= np.sqrt((held**2).mean(axis=2, keepdims=True))
    return (held * recent).mean(axis=2), np.sqrt((np.diff(held, prepend=0) ** 2).mean(axis=2))


def natural_scales(
    predictors: np.ndarray, cost: Curve, risk: Curve, limit: float, hope: np.ndarray | float = 1.0
) -> Scales:
    """The sizes of the best rule that holds a moving average of predictors [agent, step].

    Proportional costs are left out, since they favour no size. `hope` multiplies the gain.
    """
    agents = np.arange(len(predictors))
    gain, turnover = _averaging(predictors)
    sizes = np.tile(np.minimum(_SIZES, limit), (len(agents), 1))
    trades = turnover[:, :, None] * sizes[:, None]  # [agent, speed, size]
    costs = _bend(cost, trades.reshape(len(agents), -1)).reshape(trades.shape)
    rewards = (hope * gain)[:, :, None] * sizes[:, None] - costs - _bend(risk, sizes)[:, None]
    speed, size = np.divmod(rewards.reshape(len(agents), -1).argmax(axis=1), len(_SIZES))
    position = sizes[agents, size]
    # Where large trades cost no more per unit than small ones, the best policy makes large ones.
    cheap = np.where(_bend(cost, sizes) <= 0.5 * sizes, sizes, 0).max(axis=1)
    return Scales(position, np.maximum(trades[agents, speed, size], np.minimum(cheap, position)))
