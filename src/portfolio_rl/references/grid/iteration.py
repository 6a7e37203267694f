"""Solve Bellman's equation on one grid.

Plain iteration, m ← right side(m), needs about as many steps as a position is held for, which can
be millions. Two things speed it up. The part of the residual that is common to all predictors fades
the slowest, and is removed by solving a diffusion equation along the holdings. Then Anderson's
method combines the latest iterates so as to cancel their residuals.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgtsv

from portfolio_rl.arrays import Floats
from portfolio_rl.references.grid.bellman import Bellman

_MEMORY = 25  # iterates that Anderson's method combines before it starts afresh
_UPDATES = 100_000_000  # of states in one call, which sets the number of restarts
_STALLED = 0.7  # the share of the error left after a restart, above which little is being gained
_ROUNDING = 1e-13  # a residual this small, beside the marginal value, is as good as 0
_LONGEST_HOLD = 1e6  # steps, for a position from which the policy so far never trades
# The parts of `_longest_steps`. They steer the iteration, and play no part in its test of an error.
_LEAST_CAP = 0.5  # half of a typical predictor's return, so that values near 0 can move
_CAP_PER_SPREAD = 0.1  # so that a wide no-trade zone is crossed in about ten steps
_CAP_PER_LEVEL = 0.3  # so that large values, as under a steep risk, can move geometrically


class Iterate(NamedTuple):
    values: Floats
    error: float  # what its residuals can do to the reward
    backups: int  # the work done to find it


def converge(bellman: Bellman, values: Floats, goal: float, cell_weights: Floats) -> Iterate:
    """Iterate from `values` until the error is within `goal`, or else return the best iterate.

    The residuals in each cell count by its weight, from 0 to 1. With 1, the error is a bound.
    """
    weights = _state_weights(bellman, cell_weights)
    root_weights = np.sqrt(weights)
    rounding = _ROUNDING * np.vdot(weights, 1 + np.abs(values))
    backup = bellman.backup(bellman.holdings)
    best, least_error = values, np.inf
    backups = 0
    states = len(bellman.quadrature.points) * len(bellman.holdings)
    for _ in range(np.clip(_UPDATES // (_MEMORY * states), 4, 40)):
        anderson = _Anderson(values.size)
        error_at_restart = least_error
        slow_part = None  # made once in each restart, and only if a step is needed
        for _ in range(_MEMORY):
            residuals = backup(values) - values
            error = max(float(np.vdot(weights, np.abs(residuals)) - rounding), 0.0)
            backups += 1
            if error <= goal:
                return Iterate(values, error, backups)
            if error < least_error:
                best, least_error = values, error
            if slow_part is None:
                slow_part, longest = _slow_part(bellman, values), _longest_steps(bellman, values)
            shift = slow_part(residuals)
            step = residuals + shift.clip(-longest, longest)
            values = anderson.combine(values + step, root_weights * step)
        if least_error > _STALLED * error_at_restart and (np.abs(shift) > longest).any():
            values = _damped_newton(bellman, values)
            backups += 3 * _MEMORY  # a step is one backup, and two responses for its slow part
    return Iterate(best, least_error, backups)


def _longest_steps(bellman: Bellman, values: Floats) -> Floats:
    """A cap for each holding, since the equation is linear only until trading starts or stops."""
    level = np.abs(bellman.quadrature.knot_weights @ values)
    spread = np.ptp(bellman.no_trade_values)
    return _LEAST_CAP + _CAP_PER_SPREAD * spread + _CAP_PER_LEVEL * level


def _damped_newton(bellman: Bellman, values: Floats) -> Floats:
    """Bring the values near a solution, where Anderson's method has stalled.

    It stalls where nothing trades, since the residual then stays the same however far the values
    move. These are Newton's steps, with a cap that halves whenever a step overshoots.
    """
    backup, longest = bellman.backup(bellman.holdings), _longest_steps(bellman, values)
    previous: Floats = np.zeros(len(bellman.holdings))
    for _ in range(_MEMORY):
        residuals = backup(values) - values
        shift = _slow_part(bellman, values)(residuals)
        longest = np.where(shift * previous < 0, longest / 2, longest)
        values = values + residuals + shift.clip(-longest, longest)
        previous = shift
    return values


def _state_weights(bellman: Bellman, cell_weights: Floats) -> Floats:
    """How much each residual [knot, holding] counts: its chance, times the width it stands for."""
    knots = bellman.quadrature.knot_weights[:, None]
    cells = np.minimum(knots, cell_weights * knots.max()) * np.diff(bellman.holdings)
    weights = np.zeros((len(knots), len(bellman.holdings)))
    weights[:, :-1] += cells / 2
    weights[:, 1:] += cells / 2
    return weights


def _slow_part(bellman: Bellman, values: Floats) -> Callable[[Floats], Floats]:
    """A map from residuals to the sum of what later iterations would add, for all predictors alike.

    A change u(π) in the marginal values comes back a step later as θ·u(π + a). The share θ is 1
    where the trade cannot respond, being 0 or capped, and 0 where a linear cost lets it absorb the
    change. To second order in the trade a, the sum solves

        (1 − E[θ])·u − E[θ·a]·u′ − ½·variance·u″ = E[θ]·mean residual,

    where the variance is that of the position's wandering in the long run, per step.
    """
    holdings, weights = bellman.holdings, bellman.quadrature.knot_weights
    nudge = 1e-6 * (1 + np.abs(bellman.no_trade_values).max())
    trades, slopes = bellman.respond_to_rows(values, holdings)
    nudged = bellman.respond_to_rows(values + nudge, holdings).value_slopes
    shares = bellman.discount * ((nudged - slopes) / nudge).clip(0, 1)
    carried = weights @ shares
    moves = shares * trades
    upward, downward = weights @ moves.clip(min=0), -weights @ moves.clip(max=0)

    # Trades follow the predictor, so they run on in one direction for about 1/(1 − ρ) steps.
    persistence = max(bellman.problem.signal.rho, 0.0) * carried
    variance = np.maximum(weights @ (moves * trades) - (upward - downward) ** 2, 0)
    variance *= (1 + persistence) / (1 - persistence)

    widths = np.diff(holdings)
    spans = np.convolve(widths, [1, 1])
    drift = upward - downward
    to_above = np.maximum(upward[:-1], (variance / spans + drift.clip(min=0))[:-1]) / widths
    to_below = np.maximum(downward[1:], (variance / spans - drift.clip(max=0))[1:]) / widths
    diagonal = 1 + 1 / _LONGEST_HOLD - carried + np.append(to_above, 0) + np.append(0, to_below)

    def solve(residuals: Floats) -> Floats:
        mean = weights @ residuals
        _, _, _, sums, _ = dgtsv(-to_below, diagonal, -to_above, carried * mean)
        return sums

    return solve


class _Anderson:
    """Combines iterates, with weights that add up to 1 and make the combined step the smallest."""

    def __init__(self, size: int) -> None:
        self.iterates, self.steps = np.empty((2, _MEMORY, size))
        self.products = np.zeros((_MEMORY, _MEMORY))
        self.count = 0

    def combine(self, iterate: Floats, step: Floats) -> Floats:
        new, count = self.count, self.count + 1
        self.iterates[new], self.steps[new], self.count = iterate.ravel(), step.ravel(), count
        self.products[new, :count] = self.steps[:count] @ self.steps[new]
        self.products[:count, new] = self.products[new, :count]
        gram = self.products[:count, :count]
        ridge = 1e-11 * np.diag(gram.diagonal())  # steps may be all but parallel
        mix = np.linalg.solve(gram + ridge, np.ones(count))
        return (mix / mix.sum() @ self.iterates[:count]).reshape(iterate.shape)
