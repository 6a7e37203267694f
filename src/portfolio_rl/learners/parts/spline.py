"""A convex spline, as a sum of parts that a regression can weigh.

It is a straight line plus *bends*. Over each bend, from its start to its stop, the spline's slope
rises by a coefficient that may not be negative. There is a bend between each two knots, and a bend
of no width at each kink. Places are in natural units.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.compiled import inlined
from portfolio_rl.learners.parts.slopes import Slopes

EXTENT = 8.0  # the outermost knots
_SIDE = np.array([0.25, 0.5, 1.0, 2.0, EXTENT])
_FIRST_KNOTS = np.r_[-_SIDE[::-1], 0.0, _SIDE]
MIDDLES = (_SIDE + np.r_[0.0, _SIDE[:-1]]) / 2  # of the first bends on one side


@inlined
def bend(x: float, start: float, stop: float) -> float:
    """The function that is flat about 0, and whose slope rises by 1 from `start` to `stop`."""
    if start == stop == 0:
        return abs(x) / 2
    if stop <= 0:
        x, start, stop = -x, -stop, -start
    if start == stop:
        return max(x - start, 0.0)
    along = min(max(x - start, 0.0), stop - start)
    return along * (x - start - along / 2) / (stop - start)


class Spline(NamedTuple):
    """Where a spline may bend. Its coefficients come in the order of `bends`."""

    knots: Floats = _FIRST_KNOTS
    kinks: Floats = np.empty(0)

    def adding(self, knots: Iterable[float] = (), kinks: Iterable[float] = ()) -> "Spline":
        inner = np.clip([*knots], -EXTENT, EXTENT)
        return Spline(np.union1d(self.knots, inner), np.union1d(self.kinks, [*kinks]))

    @property
    def bends(self) -> Floats:
        """Each one's start and stop [bend, 2]."""
        starts, stops = np.r_[self.knots[:-1], self.kinks], np.r_[self.knots[1:], self.kinks]
        return np.column_stack([starts, stops])

    def curvatures(self) -> Floats:
        """The matrix [between knots, bend] that turns coefficients into curvatures."""
        widths = np.diff(self.knots)
        return np.eye(len(widths), len(widths) + len(self.kinks)) / widths[:, None]

    def curvatures_at(self, places: Floats) -> Floats:
        return self.curvatures()[np.searchsorted(self.knots, places) - 1]

    def slopes(
        self, tilt: float, rises: Floats, origin: float, unit: float, low: float, high: float
    ) -> Slopes:
        """The spline with these coefficients, from `low` to `high`, in the problem's units.

        There a natural place x is origin + unit·x.
        """
        bends = self.bends
        risen_at_origin = np.where(bends.any(axis=1), bends[:, 1] <= 0, 0.5)
        lowest = tilt - rises @ risen_at_origin
        starts, stops = (origin + unit * bends).T
        used, is_kink = rises > 0, starts == stops
        points = np.unique(np.r_[low, starts[used], stops[used], 0.0, high].clip(low, high))

        past = points[:, None] - starts  # [point, bend]
        along = np.clip(past / np.where(is_kink, np.inf, stops - starts), 0, 1)
        left = lowest + (along + is_kink * (past > 0)) @ rises
        right = lowest + (along + is_kink * (past >= 0)) @ rises

        # A point is listed with its slope on each side that lies within the range, if they differ.
        listed = np.column_stack([(right > left) | (points == 0), np.ones(len(points), bool)])
        listed[0], listed[-1] = (False, True), (True, False)
        slopes = np.maximum.accumulate(np.column_stack([left, right])[listed])
        return Slopes(np.column_stack([points, points])[listed], slopes)
