"""A draw from a truncated normal distribution, for compiled loops, which cannot call SciPy."""

import math

from portfolio_rl.compiled import compiled, inlined

_EXPONENTIAL = 30.0  # beyond this the tail would underflow, and is as good as exponential
_LARGEST = 37.0  # the largest x whose tail is still a normal floating-point number
_SMALL_STEP = 1e-3  # after a Newton step this small, the error is about its square


@inlined
def _tail(x: float) -> float:
    return 0.5 * math.erfc(x / math.sqrt(2))


@compiled
def truncated_normal(low: float, high: float, quantile: float) -> float:
    """A standard normal within [low, high], by inverting its tail, however far out that is."""
    sign = 1.0
    if low + high < 0:  # work in the upper tail, which is the accurate one
        sign, low, high = -1.0, -high, -low
    if low > _EXPONENTIAL:
        return sign * min(low - math.log1p(-quantile) / low, high)

    # Newton's method on log tail(x) = goal. It starts above the root, and descends to it.
    goal = math.log((1 - quantile) * _tail(low) + quantile * _tail(high))
    x = min(math.sqrt(-2 * goal), high, _LARGEST)
    for _ in range(50):
        tail = _tail(x)
        step = (math.log(tail) - goal) * tail * math.sqrt(2 * math.pi) * math.exp(x * x / 2)
        x += step
        if not abs(step) > _SMALL_STEP:
            break
    return sign * min(max(x, low), high)
