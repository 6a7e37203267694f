"""A convex penalty over a range, as the learners hold it: a table of its slopes."""

from dataclasses import dataclass

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.compiled import compiled
from portfolio_rl.learners.networks.proximal_step import LARGEST
from portfolio_rl.problem.penalties import Penalty, Term
from portfolio_rl.references.convex import slope_table

_TOLERANCE = 2e-3  # on a tabulated slope; a policy loses about its square


@dataclass(frozen=True)
class Slopes:
    """A penalty's `slopes` at rising `points`, linear in between. A kink is a point given twice."""

    points: Floats
    slopes: Floats

    @classmethod
    def of(cls, penalty: Term, low: float, high: float, price: float) -> "Slopes":
        """Tabulate a known penalty from `low` to `high`, finely beside a typical slope, `price`."""
        origin = 0.0 if low < 0 < high else (low + high) / 2  # a kink at the origin is exact
        span = high - low

        def in_units(x: Floats) -> Floats:
            return penalty(np.clip(origin + span * x, low, high)) / (span * price)

        ends = (low - origin) / span, (high - origin) / span
        points, slopes = slope_table(Penalty(in_units, repr(penalty)), 1.0, *ends, _TOLERANCE)
        inside = (ends[0] <= points) & (points <= ends[1])
        points, slopes = points[inside], slopes[inside]
        inner = np.clip(origin + span * points[1:-1], low, high)
        return cls(np.r_[low, inner, high], price * slopes).simplified(price)

    def values(self, x: Floats) -> Floats:
        """The penalty, counted from its value at the first point."""
        return _integral(self.points, self.slopes, x.ravel()).reshape(x.shape)

    def simplified(self, price: float) -> "Slopes":
        """Without the nodes where the slope hardly bends, as each one slows every decision."""
        points, slopes, kept = self.points, self.slopes, [0]
        for node in range(1, len(points) - 1):
            ends, between = [kept[-1], node + 1], slice(kept[-1] + 1, node + 1)
            line = np.interp(points[between], points[ends], slopes[ends])
            if points[node] == 0 or abs(line - slopes[between]).max() > _TOLERANCE * price:
                kept.append(node)
        kept.append(len(points) - 1)
        return Slopes(points[kept], slopes[kept])

    def first_at(self, slope: float) -> float:
        """The lowest point at which the slope reaches this, or the nearer end if it never does."""
        return float(np.interp(-slope, -self.slopes[::-1], self.points[::-1]))

    def last_at(self, slope: float) -> float:
        """The highest such point. It differs where the slope stays level."""
        return float(np.interp(slope, self.slopes, self.points))

    def largest_kink(self) -> tuple[float, float, float]:
        """Its point, and the slopes left and right of it. With no kink, those two are equal."""
        jumps = np.where(np.diff(self.points) == 0, np.diff(self.slopes), 0.0)
        node = jumps.argmax()
        return self.points[node], self.slopes[node], self.slopes[node] + jumps[node]

    def at_zero(self) -> tuple[float, float]:
        """A cost's slopes just left of 0, and just right."""
        slopes = self.slopes[self.points == 0]
        return slopes[0], slopes[-1]

    def without_tilt(self) -> "Slopes":
        """A cost with slopes at 0 that are equal and opposite.

        That takes away a multiple of the signed trade, which adds up to nothing in the long run.
        """
        return Slopes(self.points, self.slopes - np.mean(self.at_zero()))

    def table(self, step_size: float) -> Floats:
        """What `proximal_step` works on."""
        return np.array([self.points, np.clip(step_size * self.slopes, -LARGEST, LARGEST)])


@compiled
def _integral(points: Floats, slopes: Floats, x: Floats) -> Floats:
    """The area under the slopes, from the first point to each x."""
    widths = np.diff(points)
    areas = widths * (slopes[:-1] + slopes[1:]) / 2
    before = np.cumsum(areas) - areas
    curvatures = np.diff(slopes) / np.where(widths > 0, widths, np.inf)
    inner, integrals = points[1:-1], np.empty(len(x))
    for i in range(len(x)):
        node = np.searchsorted(inner, x[i])
        beyond = x[i] - points[node]
        integrals[i] = before[node] + beyond * (slopes[node] + beyond * curvatures[node] / 2)
    return integrals
