"""Find where an additive regression needs a kink or a knot, such as the edge of a tiered cost.

A breakpoint at t adds the column max(x − t, 0) for a kink, or its square for a knot, where only the
curvature changes. They are added one at a time where they explain most. All are then moved to their
best places by nonlinear least squares, as in segmented regression.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from portfolio_rl.arrays import Floats

KINK, KNOT = 1, 2  # the powers of their columns

_MOST = 12  # additions
_SIGNIFICANT = 25.0  # the F statistic of a new one: five standard errors, as many places are tried
_PLACES = 15  # tried for each variable: so many quantiles, and as many evenly spaced
_MOVES = 15  # tries at better places, at most
_STALLED = 0.01  # a change in the misfit of under this share counts as none


class Breakpoint(NamedTuple):
    variable: int
    power: int
    place: float


class _Regression:
    """Least squares on fixed columns [column, step], to which breakpoints are added."""

    def __init__(self, fixed: Floats, target: Floats, variables: Floats, weights: Floats) -> None:
        self.fixed, self.variables, self.weights = fixed, variables, weights
        self.projection = _pseudo_inverse(fixed)
        self.target = self._unexplained(target)

    def _unexplained(self, columns: Floats) -> Floats:
        return columns - columns @ self.projection @ self.fixed

    def columns(self, points: list[Breakpoint]) -> Floats:
        """What the fixed columns leave of the breakpoints' [point, step]."""
        columns = np.empty((len(points), len(self.weights)))
        for column, point in zip(columns, points, strict=True):
            past = self.variables[point.variable] - point.place
            column[:] = (past > 0) * past**point.power * self.weights
        return self._unexplained(columns)

    def derivatives(self, points: list[Breakpoint]) -> Floats:
        """The slopes of those columns in the breakpoints' places."""
        powers = np.array([[point.power] for point in points])
        return -powers * self.columns([point._replace(power=point.power - 1) for point in points])

    def residuals(self, points: list[Breakpoint], unexplained: Floats) -> Floats:
        """What the breakpoints leave, in turn, of the target or of other breakpoints' columns."""
        columns = self.columns(points)
        return unexplained - unexplained @ _pseudo_inverse(columns) @ columns

    def misfit(self, points: list[Breakpoint]) -> float:
        return float(np.mean(self.residuals(points, self.target) ** 2))


def _pseudo_inverse(columns: Floats) -> Floats:
    """[step, column], by the normal equations with a trace of ridge."""
    gram = columns @ columns.T
    ridge = 1e-11 * gram.diagonal() + 1e-100
    return columns.T @ np.linalg.inv(gram + np.diag(ridge))


def find_breakpoints(
    fixed: Floats, target: Floats, variables: Floats, weights: Floats, negligible: float
) -> list[Breakpoint]:
    """The breakpoints in `variables` [variable, step] that a convex `target` [step] calls for.

    `fixed` [column, step] and `target` are already multiplied by `weights` [step]. The search ends
    when the residuals' size is `negligible`, or when noise could explain the best new breakpoint.
    """
    regression = _Regression(fixed, target, variables, weights)
    points: list[Breakpoint] = []
    for _ in range(_MOST):
        if regression.misfit(points) <= negligible**2:
            break
        candidates = _best_candidates(regression, points)
        if not candidates:
            break
        options = [_moved(regression, [*points, candidate]) for candidate in candidates]
        points = _pruned(regression, min(options, key=regression.misfit))
    return points


def _best_candidates(regression: _Regression, points: list[Breakpoint]) -> list[Breakpoint]:
    """For each power, the new breakpoint that explains most of the residuals, if significant."""
    shares = np.arange(1, _PLACES + 1) / (_PLACES + 1)
    places = [
        np.r_[np.quantile(x, shares), x.min() + shares * np.ptp(x)] for x in regression.variables
    ]
    residuals = regression.residuals(points, regression.target)
    best = []
    for power in (KINK, KNOT):
        tried = [Breakpoint(i, power, place) for i, own in enumerate(places) for place in own]
        columns = regression.residuals(points, regression.columns(tried))
        squares = np.einsum("cs,cs->c", columns, columns)
        # The floor passes over a candidate that the other columns already span.
        explained = (columns @ residuals) ** 2 / (squares + 1e-9 * squares.max() + 1e-100)
        if explained.max() > _SIGNIFICANT * np.mean(residuals**2):
            best.append(tried[explained.argmax()])
    return best


def _moved(regression: _Regression, points: list[Breakpoint]) -> list[Breakpoint]:
    """The breakpoints at the nearby places that fit best."""

    def at(places: Floats) -> list[Breakpoint]:
        return [point._replace(place=place) for point, place in zip(points, places, strict=True)]

    def residuals(places: Floats) -> Floats:
        return regression.residuals(at(places), regression.target) / size

    def jacobian(places: Floats) -> Floats:
        coefficients = regression.target @ _pseudo_inverse(regression.columns(at(places)))
        derivatives = regression.residuals(at(places), regression.derivatives(at(places)))
        return -derivatives.T * coefficients / size

    size = np.linalg.norm(regression.target)  # so that the tolerances suit any unit of money
    start = [point.place for point in points]
    return at(
        least_squares(
            residuals, start, jacobian, method="lm", x_scale=1.0, ftol=_STALLED, max_nfev=_MOVES
        ).x
    )


def _pruned(regression: _Regression, points: list[Breakpoint]) -> list[Breakpoint]:
    """Without the least useful breakpoint, if the others can move so as to do as well."""
    if len(points) < 2:
        return points
    fewer = [points[:i] + points[i + 1 :] for i in range(len(points) - 1)]
    others = _moved(regression, min(fewer, key=regression.misfit))
    return (
        others
        if (1 - _STALLED) * regression.misfit(others) <= regression.misfit(points)
        else points
    )
