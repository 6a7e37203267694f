"""Bellman's equation on one grid, for the marginal value of a position.

With V the relative value of a state, the worth of one more unit held is

    m(p, π′) = weight·p − risk′(π′) + discount·E[∂V/∂π(p′, π′) | p].

The best trade brings m level with the cost's slope, and ∂V/∂π is m where that trade ends. So m
solves an equation of its own, in which the long-run reward does not appear.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.compiled import compiled
from portfolio_rl.references.best_trade import respond_on_grid
from portfolio_rl.references.convex import slopes
from portfolio_rl.references.grid.quadrature import Quadrature
from portfolio_rl.references.scaled_problem import ScaledProblem


class Response(NamedTuple):
    """What is best, given some marginal values. Both are [predictor, position]."""

    trades: Floats
    value_slopes: Floats  # ∂V/∂π


@dataclass(frozen=True, eq=False)
class Bellman:
    """The equation on a grid. Marginal `values` are [knot, holding], and linear between holdings.

    The problem's anchor is one of the `holdings`. The interval between two of them is a cell.
    """

    problem: ScaledProblem
    quadrature: Quadrature
    holdings: Floats
    cost_table: tuple[Floats, Floats]  # trades, and the marginal cost at each
    discount: float

    @cached_property
    def midpoints(self) -> Floats:
        return halfway(self.holdings)

    @cached_property
    def span(self) -> float:
        return float(self.holdings[-1] - self.holdings[0])

    @cached_property
    def anchor_index(self) -> int:
        return int(np.searchsorted(self.holdings, self.problem.anchor))

    @cached_property
    def no_trade_values(self) -> Floats:
        """The two marginal values between which no trade pays: the cost's slopes at 0."""
        trades, marginal_costs = self.cost_table
        return marginal_costs[trades == 0]

    def respond(self, values: Floats, positions: Floats) -> Response:
        """The response at every point of the predictor's grid."""
        return self.respond_to_rows(self.quadrature.to_points @ values, positions)

    def respond_to_rows(self, rows: Floats, positions: Floats) -> Response:
        """The response to each of the given rows of marginal values."""
        response = Response(*np.empty((2, len(rows), len(positions))))
        respond_on_grid(self.holdings, rows, *self.cost_table, positions, *response)
        return response

    def backup(self, positions: Floats) -> Callable[[Floats], Floats]:
        """The equation's right side at `positions`, as a function of the marginal values."""
        returns = self.problem.signal.weight * self.quadrature.knots
        immediate = returns[:, None] - self._risk_slopes(positions)

        def right_side(values: Floats) -> Floats:
            later = self.respond(values, positions).value_slopes
            return immediate + self.discount * (self.quadrature.expect @ later)

        return right_side

    def _risk_slopes(self, positions: Floats) -> Floats:
        problem, limits = self.problem, self.problem.limits
        exact = slopes(problem.risk, positions, self.span, limits.low, limits.high)
        # The largest predictor earns at most reach/(1 − |ρ|) before it fades. A slope well above
        # that bars the way just as a steeper one does, and blurs the place of a kink less.
        steepest = 8 * self.quadrature.points[-1] / (1 - abs(problem.signal.rho))
        return exact.clip(-steepest, steepest)

    def trade_surpluses(self, values: Floats) -> Floats:
        """At each point, the value that the best trade from the anchor adds, net of its cost."""
        problem = self.problem
        trades = self.respond(values, np.array([problem.anchor])).trades[:, 0]
        rows = self.quadrature.to_points @ values
        added = self.value_from_anchor(rows, problem.anchor + trades)
        return added - (problem.cost(trades) - problem.idle_cost)

    def excess_reward(self, values: Floats) -> float:
        """What the optimum earns per step, over and above idling at the anchor.

        Being at the anchor is worth as much on average now as a step later. So this is the mean of
        what the best trade from there adds.
        """
        return float(self.quadrature.weights @ self.trade_surpluses(values))

    def value_from_anchor(self, rows: Floats, ends: Floats) -> Floats:
        """Each row of marginal values [row, holding], integrated from the anchor to its own end."""
        totals = np.zeros(len(rows))
        _integrate(self.holdings, rows, self.problem.anchor, ends, totals)
        return totals

    def chances_of_trading(self, values: Floats) -> tuple[Floats, Floats]:
        """At each holding, the chances that the predictor calls for buying, and for selling."""
        rows, weights = self.quadrature.to_points @ values, self.quadrature.weights
        bid, ask = self.no_trade_values
        return weights @ (rows > ask), weights @ (rows < bid)


@compiled
def _integrate(nodes: Floats, rows: Floats, start: float, ends: Floats, totals: Floats) -> None:
    for i, end in enumerate(ends):
        low, high = min(start, end), max(start, end)
        for j in range(np.searchsorted(nodes[1:], low), np.searchsorted(nodes[:-1], high)):
            left, right = max(low, nodes[j]), min(high, nodes[j + 1])
            share = ((left + right) / 2 - nodes[j]) / (nodes[j + 1] - nodes[j])
            height = rows[i, j] + share * (rows[i, j + 1] - rows[i, j])
            totals[i] += np.sign(end - start) * height * (right - left)


def halfway(x: Floats) -> Floats:
    """The means of neighbours along the last axis."""
    return (x[..., :-1] + x[..., 1:]) / 2
