"""How far the reward can be from the truth, where the equation is not quite met.

The reward is off by the equation's residual, integrated from the anchor to the position held, and
averaged over the states visited. So the residual at a holding counts by the chance that the
position is beyond it, seen from the anchor. That is the holding's tail probability.
"""

from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats, Integers
from portfolio_rl.references.grid.bellman import Bellman, halfway

_TINY = 1e-300  # keeps 0/0 at 0


class Tails(NamedTuple):
    """Generous estimates of tail probabilities."""

    cells: Floats  # of each cell's inner end
    ends: Floats  # of the lowest and the highest holding: how often the grid stops a trade


def tail_probabilities(bellman: Bellman, values: Floats) -> Tails:
    buys, sells = bellman.chances_of_trading(values)
    trades, weights = bellman.respond(values, bellman.holdings).trades, bellman.quadrature.weights
    rho = max(bellman.problem.signal.rho, 0.0)
    long_run_variance = (weights @ trades**2) * (1 + rho) / (1 - rho)
    drift = weights @ trades / (long_run_variance + _TINY)

    down, up = slice(bellman.anchor_index, None, -1), slice(bellman.anchor_index, None)
    below = _one_tail(-bellman.holdings[down], sells[down], buys[down], -drift[down])
    above = _one_tail(bellman.holdings[up], buys[up], sells[up], drift[up])
    return Tails(np.append(below[:-1][::-1], above[:-1]), np.array([below[-1], above[-1]]))


def _one_tail(nodes: Floats, outward: Floats, inward: Floats, drift: Floats) -> Floats:
    """The lesser of two estimates, for the holdings on one side, counted outwards from the anchor.

    Where trades are large, the position is beyond a node about as often as a trade from that node
    is `outward` rather than `inward`. Where they are small, the position diffuses, and its density
    falls at twice the drift over the variance. Half that rate errs on the safe side.
    """
    by_jumps = outward / (outward + inward + _TINY)
    decay = np.minimum(drift[:-1], 0) * np.diff(nodes)
    by_diffusion = np.exp(np.append(0.0, np.cumsum(decay)))
    return np.minimum(by_jumps, by_diffusion)


def far_edge_weights(bellman: Bellman, values: Floats) -> Floats:
    """Extra weight for the cells inside a no-trade zone. It is a heuristic, and bounds nothing.

    The zone's far edge is seldom met, so it hardly moves the reward. But `TablePolicy.band` reports
    it. A predictor that sells from the anchor has its whole zone below the anchor. So a cell below
    counts by the chance of such a predictor, squared to favour the common ones, times the chance
    that the cell is not bought from, which fades beyond the zones. Cells above mirror this.
    """
    buys, sells = bellman.chances_of_trading(values)
    anchor = bellman.anchor_index
    below = sells[anchor] ** 2 * (1 - buys[1 : anchor + 1])
    above = buys[anchor] ** 2 * (1 - sells[anchor:-1])
    return np.append(below, above).clip(0)


def interpolation_errors(bellman: Bellman, values: Floats, tails: Floats) -> Floats:
    """A bound on what each cell adds to the reward's error, as the equation holds only at nodes."""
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


def cells_to_split(bounds: Floats, allowed: float) -> Integers:
    """The worst cells: as many as should bring the sum of `bounds` a little under `allowed`."""
    worst_first = np.argsort(-bounds, kind="stable")
    savings = 0.7 * np.cumsum(bounds[worst_first])  # a split saves 3/4 at best
    enough = np.searchsorted(savings, bounds.sum() - 0.8 * allowed) + 1
    chosen = worst_first[:enough]
    # A cell far below the worst, or below an even share, can wait for the next round.
    least = min(max(allowed / len(bounds), bounds.max() / 30), bounds.max())
    return np.sort(chosen[bounds[chosen] >= least])


def spacing_error(changes: list[float]) -> float:
    """The error left by the predictor's grid, from the reward's change at each halving of it.

    A halving quarters the error, but kinks make that uneven, so no one change is trusted. This is
    the largest of the last three, each divided by 4 for every halving since.
    """
    if len(changes) < 2:
        return np.inf
    return max(abs(change) / 4**age for age, change in enumerate(reversed(changes[-3:])))
