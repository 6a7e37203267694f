"""Bellman's equation on one grid, for the marginal value of a position.

With V the relative value of a state, m(p, π′) = p − risk′(π′) + E[∂V/∂π(p′, π′) | p] is the worth
of one more unit held. The best trade brings m level with the cost's slope, and ∂V/∂π is m where
that trade ends. So m solves an equation of its own, in which the long-run reward does not appear.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from portfolio_rl.compiled import compiled
from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.signals import AR1
from portfolio_rl.references.convex import slopes
from portfolio_rl.references.grid.table_policy import respond

MEMORY = 25  # iterates that Anderson's method combines before it starts afresh


class Quadrature:
    """Expectations over the next predictor, as sums over evenly spaced `points` within ±reach.

    What is averaged has kinks and needs many points. The average is smooth, so it is kept only at
    the `knots`: `expect` maps values at points to knots, and `spread` interpolates them back.
    """

    def __init__(self, signal: AR1, reach: float, intervals: int) -> None:
        self.points = np.linspace(-reach, reach, intervals + 1)
        spacing = 2 * reach / intervals
        shock = signal.shock_size / spacing
        self.knots = self.points[:: 2 ** max(int(np.log2(2.5 * shock) / 2), 0)]
        self.weights, self.knot_weights = _normal(self.points), _normal(self.knots)
        self.spread = cubic(self.knots, self.points)

        means = (signal.rho * self.knots[:, None] + reach) / spacing
        width = int(7 * shock) + 1 if shock > 0.8 else 1
        columns = np.rint(means).astype(int) + np.arange(-width, width + 1)
        if width > 1:
            chances = np.exp(-0.5 * ((columns - means) / shock) ** 2)
        else:  # too narrow a bell to sample: match its mean and variance on three points
            drift = means - np.rint(means)
            square = shock**2 + drift**2
            chances = np.hstack([square - drift, 2 - 2 * square, square + drift])
        chances /= chances.sum(axis=1, keepdims=True)
        self.expect = _matrix(chances, columns.clip(0, intervals), intervals + 1)


def _normal(x: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * x**2) / np.exp(-0.5 * x**2).sum()


def _matrix(entries: np.ndarray, columns: np.ndarray, width: int) -> Any:
    """Each row's entries, added into their columns. Dense is faster unless most are zero."""
    height, filled = columns.shape
    if width <= 12 * filled:
        places = columns + width * np.arange(height)[:, None]
        return np.bincount(places.ravel(), entries.ravel(), height * width).reshape(height, width)
    starts = filled * np.arange(height + 1)
    return sparse.csr_array((entries.ravel(), columns.ravel(), starts), (height, width))


def cubic(knots: np.ndarray, points: np.ndarray) -> Any:
    """The matrix that interpolates from evenly spaced knots, through the nearest four."""
    place = (points[:, None] - knots[0]) / (knots[1] - knots[0])
    first = (np.floor(place).astype(int) - 1).clip(0, len(knots) - 4)
    a, b, c, d = (place - first - k for k in range(4))
    entries = np.hstack([-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6])
    return _matrix(entries, first + np.arange(4), len(knots))


@compiled
def integral(nodes: np.ndarray, rows: np.ndarray, start: float, ends: np.ndarray) -> np.ndarray:
    """Each row, which is linear between `nodes`, integrated from `start` to its own end."""
    totals = np.zeros(len(rows))
    for i, end in enumerate(ends):
        low, high = min(start, end), max(start, end)
        for j in range(np.searchsorted(nodes[1:], low), np.searchsorted(nodes[:-1], high)):
            left, right = max(low, nodes[j]), min(high, nodes[j + 1])
            share = ((left + right) / 2 - nodes[j]) / (nodes[j + 1] - nodes[j])
            totals[i] += (rows[i, j] + share * (rows[i, j + 1] - rows[i, j])) * (right - left)
    return np.sign(ends - start) * totals


@dataclass(frozen=True, eq=False)
class Bellman:
    """The equation on a grid. Marginal `values` are [knot, holding].

    Value is counted from `home`, one of the inner `holdings`, at which the risk is least.
    """

    problem: Problem
    quadrature: Quadrature
    holdings: np.ndarray
    cost_table: tuple[np.ndarray, np.ndarray]
    discount: float
    home: float = 0.0

    def respond(self, values: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Best trades and ∂V/∂π, [point, position], from the positions `at`."""
        return respond(self.holdings, self.quadrature.spread @ values, *self.cost_table, at)

    def back_up(self, at: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The map from the next step's marginal values to this step's, at the positions `at`."""
        risk = slopes(self.problem.risk, at, np.ptp(self.holdings), *self.problem.limits[:2])
        # No gain outweighs a slope this steep, and steeper ones would only blur a kink's place.
        steepest = 8 * self.quadrature.points[-1] / (1 - abs(self.problem.signal.rho))
        risk = np.where(risk * (at - self.home) >= 0, risk.clip(-steepest, steepest), risk)
        now, expect = self.quadrature.knots[:, None] - risk, self.quadrature.expect
        return lambda values: now + self.discount * (expect @ self.respond(values, at)[1])

    def gains(self, values: np.ndarray) -> np.ndarray:
        """At each point, what the best trade from home adds in value, less its cost.

        Being at home is worth as much on average now as a step later, so the mean of these gains,
        less the risk there, is the long-run reward per step.
        """
        rows = self.quadrature.spread @ values
        trades = respond(self.holdings, rows, *self.cost_table, np.array([self.home]))[0][:, 0]
        return integral(self.holdings, rows, self.home, self.home + trades) - self.problem.cost(
            trades
        )

    def odds(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each holding, the chances that the predictor calls for buying, and for selling."""
        rows, weights = self.quadrature.spread @ values, self.quadrature.weights
        return weights @ (rows > self.free_slopes[1]), weights @ (rows < self.free_slopes[0])

    def exposure(self, values: np.ndarray) -> np.ndarray:
        """For each cell of holdings, roughly how often the position is in it or further from home.

        It is the lesser of two generous estimates: the odds of trading outwards, which suit large
        trades, and the tail of a diffusion with twice the trades' variance, which suits small ones.
        """
        buys, sells = self.odds(values)
        trades, weights = self.respond(values, self.holdings)[0], self.quadrature.weights
        rho = max(self.problem.signal.rho, 0.0)
        pull = weights @ trades / ((weights @ trades**2) * (1 + rho) / (1 - rho) + 1e-300)
        home, widths = np.searchsorted(self.holdings, self.home), np.diff(self.holdings)

        def side(outward: Any, inward: Any, pull: Any, widths: Any) -> np.ndarray:
            tail = np.exp(np.append(0.0, np.cumsum(np.minimum(pull[:-2], 0) * widths[:-1])))
            # This keeps a no-trade zone's far edge accurate, though it is seldom met.
            far_edge = outward[0] ** 2 * np.maximum(1 - inward - 1e-6, 0)
            return np.minimum((outward / (outward + inward + 1e-300) + far_edge)[:-1], tail)

        short = side(sells[home::-1], buys[home::-1], -pull[home::-1], widths[home - 1 :: -1])
        long = side(buys[home:], sells[home:], pull[home:], widths[home:])
        return np.append(short[::-1], long)

    def cell_errors(self, residuals: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """What residuals [knot, cell] of the equation can do to the reward, cell by cell.

        The reward is off by the residual, integrated from home to the position held and averaged
        over the states visited. The predictor's law and `exposure` each cap those visits.
        """
        sizes, weights = np.abs(residuals), self.quadrature.knot_weights
        bounds = weights @ sizes, np.sqrt(exposure * (weights @ sizes**2)), exposure * sizes.max(0)
        return np.diff(self.holdings) * np.min(bounds, axis=0)

    @cached_property
    def free_slopes(self) -> np.ndarray:
        """The marginal values between which no trade pays: the cost's slopes at 0."""
        trades, costs = self.cost_table
        return costs[trades == 0]

    @cached_property
    def middles(self) -> np.ndarray:
        return halfway(self.holdings)

    def converge(
        self, values: np.ndarray, goal: float, exposure: Any = 1.0
    ) -> tuple[np.ndarray, float]:
        """Iterate from `values` until the reward is within `goal`. Return them, and that error.

        Each cell's residual counts by its `exposure`; with 1, the error is a strict bound.
        Anderson's method combines the latest iterates so as to cancel their residuals, which
        matters where positions are held for thousands of steps.
        """
        weights, widths = self.quadrature.knot_weights, np.diff(self.holdings) * exposure
        importance = np.sqrt(np.outer(weights + 1e-9, np.convolve(widths, [1, 1])))
        best, least, back_up = values, np.inf, self.back_up(self.holdings)
        stride = 0.5 + 0.1 * np.ptp(self.free_slopes)
        states = len(self.quadrature.points) * len(self.holdings)
        for _ in range(np.clip(10_000_000 // states, 4, 40)):
            # Where the policy seldom trades, an error common to all predictors fades slowly.
            idle = self.discount * (1 - np.add(*self.odds(values)))
            patience = idle / (1 + 1e-6 - idle)
            iterates, steps = np.empty((2, MEMORY, values.size))
            products = np.zeros((MEMORY, MEMORY))
            for k in range(MEMORY):
                residuals = back_up(values) - values
                error = halfway(weights @ np.maximum(np.abs(residuals) - 1e-13, 0)) @ widths
                if error < least:
                    best, least = values, error
                if error <= goal:
                    return values, error
                step = residuals + np.clip(patience * (weights @ residuals), -stride, stride)
                iterates[k], steps[k] = (values + step).ravel(), (importance * step).ravel()
                products[k, : k + 1] = products[: k + 1, k] = steps[: k + 1] @ steps[k]
                gram = products[: k + 1, : k + 1]
                mix = np.linalg.solve(gram + 1e-11 * np.diag(gram.diagonal()), np.ones(k + 1))
                values = (mix / mix.sum() @ iterates[: k + 1]).reshape(values.shape)
        return best, least


def halfway(x: np.ndarray) -> np.ndarray:
    """The means of neighbours along the last axis."""
    return (x[..., :-1] + x[..., 1:]) / 2
