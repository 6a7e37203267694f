"""Solve Bellman's equation on one grid."""

import numpy as np

from portfolio_rl.arrays import Floats, Numbers
from portfolio_rl.references.grid.bellman import Bellman, halfway

MEMORY = 25  # iterates that Anderson's method combines before it starts afresh


def converge(
    bellman: Bellman, values: Floats, goal: float, tails: Numbers = 1.0
) -> tuple[Floats, float]:
    """Iterate from `values` until the reward is within `goal`. Return them, and that error."""
    weights, widths = bellman.quadrature.knot_weights, np.diff(bellman.holdings) * tails
    importance = np.sqrt(np.outer(weights + 1e-9, np.convolve(widths, [1, 1])))
    best, least, backup = values, np.inf, bellman.backup(bellman.holdings)
    stride = 0.5 + 0.1 * np.ptp(bellman.no_trade_values)
    states = len(bellman.quadrature.points) * len(bellman.holdings)
    for _ in range(np.clip(10_000_000 // states, 4, 40)):
        # Where the policy seldom trades, an error common to all predictors fades slowly.
        idle = bellman.discount * (1 - np.add(*bellman.chances_of_trading(values)))
        wait = idle / (1 + 1e-6 - idle)
        iterates, steps = np.empty((2, MEMORY, values.size))
        products = np.zeros((MEMORY, MEMORY))
        for k in range(MEMORY):
            residuals = backup(values) - values
            error = float(halfway(weights @ np.maximum(np.abs(residuals) - 1e-13, 0)) @ widths)
            if error < least:
                best, least = values, error
            if error <= goal:
                return values, error
            step = residuals + np.clip(wait * (weights @ residuals), -stride, stride)
            iterates[k], steps[k] = (values + step).ravel(), (importance * step).ravel()
            products[k, : k + 1] = products[: k + 1, k] = steps[: k + 1] @ steps[k]
            gram = products[: k + 1, : k + 1]
            mix = np.linalg.solve(gram + 1e-11 * np.diag(gram.diagonal()), np.ones(k + 1))
            values = (mix / mix.sum() @ iterates[: k + 1]).reshape(values.shape)
    return best, least
