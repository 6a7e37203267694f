"""How far the reward can be from the truth, where the equation is not quite met.

The reward is off by the equation's residual, integrated from the anchor to the position held, and
averaged over the states visited. So a cell's residual counts by the chance that the position is in
that cell or beyond it, seen from the anchor. That is the cell's tail probability.
"""

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.references.grid.bellman import Bellman, halfway

_TINY = 1e-300  # keeps 0/0 at 0


def tail_probabilities(bellman: Bellman, values: Floats) -> Floats:
    """For each cell, a generous estimate of how often the position is in it or beyond it."""
    buys, sells = bellman.chances_of_trading(values)
    trades, weights = bellman.respond(values, bellman.holdings).trades, bellman.quadrature.weights
    rho = max(bellman.problem.signal.rho, 0.0)
    long_run_variance = (weights @ trades**2) * (1 + rho) / (1 - rho)
    drift = weights @ trades / (long_run_variance + _TINY)

    anchor = np.searchsorted(bellman.holdings, bellman.problem.anchor)
    down, up = slice(anchor, None, -1), slice(anchor, None)
    below = _one_tail(-bellman.holdings[down], sells[down], buys[down], -drift[down])
    above = _one_tail(bellman.holdings[up], buys[up], sells[up], drift[up])
    return np.append(below[::-1], above)


def _one_tail(nodes: Floats, outward: Floats, inward: Floats, drift: Floats) -> Floats:
    """The lesser of two estimates, for the cells on one side, counted outwards from the anchor.

    Where trades are large, the position is beyond a node about as often as a trade from that node
    is `outward` rather than `inward`. Where they are small, the position diffuses, and its density
    falls at the rate of the `drift` over the variance; twice the variance errs on the safe side.
    """
    outward_share = outward / (outward + inward + _TINY)
    # The far edge of a no-trade zone is seldom met, but users ask `band` where it is.
    in_no_trade_zone = outward[0] ** 2 * np.maximum(1 - inward - 1e-6, 0)
    by_jumps = (outward_share + in_no_trade_zone)[:-1]
    decay = np.minimum(drift[:-1], 0) * np.diff(nodes)
    by_diffusion = np.exp(np.append(0.0, np.cumsum(decay))[:-1])
    return np.minimum(by_jumps, by_diffusion)


def interpolation_errors(bellman: Bellman, values: Floats, tails: Floats) -> Floats:
    """What each cell adds to the reward's error, since the equation is met only at its ends."""
    residuals = np.abs(bellman.backup(bellman.midpoints)(values) - halfway(values))
    weights = bellman.quadrature.knot_weights
    # Which predictors go with the visits is unknown, so take the least of Hölder's three bounds.
    bounds = [
        weights @ residuals,
        np.sqrt(tails * (weights @ residuals**2)),
        tails * residuals.max(axis=0),
    ]
    parabola = 2 / 3  # its mean over the cell, as a share of its height at the midpoint
    return parabola * np.diff(bellman.holdings) * np.min(bounds, axis=0)
