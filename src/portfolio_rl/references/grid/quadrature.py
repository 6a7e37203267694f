"""Expectations over the predictor, and interpolation along it, as matrices."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from portfolio_rl.arrays import Floats, Integers
from portfolio_rl.problem.signals import AR1

Matrix: TypeAlias = Floats | sparse.csr_array

_SHOCK_REACH = 7  # standard deviations, beyond which a shock's chance is under 3e-12
_NARROWEST_BELL = 0.8  # in spacings; samples of a wider bell have its moments to 1e-4
_SPARSE_BELOW = 1 / 12  # the share of entries filled, below which a sparse product is the faster


class Quadrature:
    """Expectations over the next predictor, as sums over evenly spaced `points` within ±reach.

    What is averaged has kinks and needs many points. The average is smooth, so it is kept only at
    every few of them, the `knots`. `expect` maps values at points to their expectations from each
    knot, and `to_points` interpolates back. `weights` and `knot_weights` are the stationary law.
    """

    def __init__(self, signal: AR1, reach: float, intervals: int) -> None:
        self.points = np.linspace(-reach, reach, intervals + 1)
        spacing = 2 * reach / intervals
        shock = signal.shock_size / spacing
        # The error at kinks goes as the square of the points' spacing, and that of the cubic as
        # the fourth power of the knots'. So the knots' spacing need fall only as the root.
        stride = 2 ** max(int(np.log2(2.5 * shock) / 2), 0)
        self.knots = self.points[::stride]
        self.weights = _normal_weights(self.points)
        self.knot_weights = _normal_weights(self.knots)
        self.to_points = cubic(self.knots, self.points)
        means = (signal.rho * self.knots + reach) / spacing
        self.expect = _transitions(means[:, None], shock, len(self.points))


def _normal_weights(x: Floats) -> Floats:
    density = np.exp(-0.5 * x**2)
    return density / density.sum()


def _transitions(means: Floats, shock: float, points: int) -> Matrix:
    """The chances [knot, point] of a normal step, whose `means` and `shock` are in spacings."""
    nearest = np.rint(means).astype(int)
    if shock > _NARROWEST_BELL:
        width = int(_SHOCK_REACH * shock) + 1
        columns = nearest + np.arange(-width, width + 1)
        chances = np.exp(-0.5 * ((columns - means) / shock) ** 2)
    else:  # match the mean and the variance on three points
        columns = nearest + np.arange(-1, 2)
        drift = means - nearest
        square = shock**2 + drift**2
        chances = np.hstack([square - drift, 2 - 2 * square, square + drift])
    chances /= chances.sum(axis=1, keepdims=True)
    return _matrix(chances, columns.clip(0, points - 1), points)


def cubic(knots: Floats, points: Floats) -> Matrix:
    """The matrix that interpolates from evenly spaced knots, through the nearest four."""
    place = (points[:, None] - knots[0]) / (knots[1] - knots[0])
    first = (np.floor(place).astype(int) - 1).clip(0, len(knots) - 4)
    a, b, c, d = (place - first - k for k in range(4))
    lagrange = np.hstack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
    return _matrix(lagrange, first + np.arange(4), len(knots))


def _matrix(entries: Floats, columns: Integers, width: int) -> Matrix:
    """Each row's entries, added into their columns."""
    height, filled = columns.shape
    if filled >= _SPARSE_BELOW * width:
        places = columns + width * np.arange(height)[:, None]
        sums = np.bincount(places.ravel(), entries.ravel(), height * width)
        return np.asarray(sums, dtype=float).reshape(height, width)
    starts = filled * np.arange(height + 1)
    return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (height, width))
