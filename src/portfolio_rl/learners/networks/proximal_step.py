"""The proximal step of a convex cost and risk (Parikh and Boyd, "Proximal Algorithms", 2014).

From a position π, given a `wish` w and a step size τ, it finds the trade a that solves

    minimise  ½·(a − w)² + τ·[cost(a) + risk(π + a)]   within the limits,

which is where  a + τ·cost′(a) + τ·risk′(π + a) = w.  The left side rises with a, and it jumps at a
kink or a limit. So a whole range of wishes stops exactly there. Under a spread alone this is soft
thresholding: small wishes trade nothing.

A penalty comes as a table [2, node] of rising points and its slopes there, times τ. Slopes are
linear between nodes, a point listed twice is a kink, and the table's ends are the limits. The
cost's table lists 0 twice, between its ends.
"""

from typing import NamedTuple

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.compiled import compiled, inlined
from portfolio_rl.learners.networks.lanes import Pointer, at

POINTS, SLOPES = 0, 1  # a table's rows
LARGEST = 1e100  # no entry of a table is larger, and a larger wish counts as this
_BESIDE = 1e-5  # of the range of positions: wider than a tabulated kink
_WALL = 1e300  # the slope at a limit, which no wish outweighs


class Step(NamedTuple):
    """The solution, and how its three terms would share a little more of the wish."""

    trade: float
    cost_slope: float  # times τ. At a limit it goes on rising, by the limit's multiplier.
    risk_slope: float  # likewise
    trade_share: float  # ∂trade/∂wish
    cost_share: float  # ∂cost_slope/∂wish


def with_walls(table: Floats) -> Floats:
    """A table as the kernels take it: with a kink at each end that cannot be passed."""
    left, right = [table[POINTS, 0], -_WALL], [table[POINTS, -1], _WALL]
    return np.ascontiguousarray(np.column_stack([left, table, right]), dtype=float)


class _Table(NamedTuple):
    """A table with walls, as pointers, which compiled code passes about far faster than arrays."""

    points: Pointer
    slopes: Pointer
    size: int


class Penalties(NamedTuple):
    """What a proximal step works on."""

    cost: _Table
    risk: _Table
    zero: int  # the first of the cost's two nodes at a trade of 0


@inlined
def penalties(cost: Floats, risk: Floats) -> Penalties:
    """From two tables with walls, which the caller must keep alive."""
    cost_table = _Table(at(cost, 0), at(cost, cost.shape[1]), cost.shape[1])
    risk_table = _Table(at(risk, 0), at(risk, risk.shape[1]), risk.shape[1])
    return Penalties(cost_table, risk_table, _locate(cost_table, 0.0)[0] - 1)


@inlined
def _locate(table: _Table, point: float) -> tuple[int, float]:
    """The node on the left of a point between the walls, and the slope just right of the point."""
    node, count = 1, table.size - 3
    while count > 1:
        half = count // 2
        node += half * (table.points[node + half] <= point)
        count -= half
    width = table.points[node + 1] - table.points[node]
    rise = table.slopes[node + 1] - table.slopes[node]
    return node, table.slopes[node] + rise * _share(point - table.points[node], width)


@inlined
def _share(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0


@inlined
def proximal_step(tables: Penalties, position: float, wish: float) -> Step:
    """Walk from a trade of 0, node by node of either table, until the wish is used up.

    `position` must lie between the risk's walls.
    """
    cost, risk, zero = tables
    risk_node, risk_slope = _locate(risk, position)
    for_cost = wish - risk_slope
    if cost.slopes[zero] <= for_cost <= cost.slopes[zero + 1]:  # the no-trade zone
        return Step(0.0, for_cost, risk_slope, 0.0, 1.0)
    buys = for_cost > cost.slopes[zero + 1]
    way = 2 * buys - 1
    trade, cost_slope = 0.0, cost.slopes[zero + buys]
    cost_node, risk_node = zero + buys + way, risk_node + buys  # each is the next node on the way
    remaining = min(abs(for_cost - cost_slope), LARGEST)

    while True:
        to_cost_node = max(way * (cost.points[cost_node] - trade), 0.0)
        to_risk_node = max(way * (risk.points[risk_node] - position - trade), 0.0)
        cost_rise = way * (cost.slopes[cost_node] - cost_slope)
        risk_rise = way * (risk.slopes[risk_node] - risk_slope)
        if to_cost_node <= to_risk_node:
            distance = to_cost_node
            risk_rise *= _share(distance, to_risk_node)
            cost_node += way
        else:
            distance = to_risk_node
            cost_rise *= distance / to_cost_node
            risk_node += way

        rise = distance + cost_rise + risk_rise
        passes = rise <= remaining  # false for NaN, so that the walk always ends
        part = way * (1.0 if passes else remaining / rise)
        trade += part * distance
        cost_slope += part * cost_rise
        risk_slope += part * risk_rise
        if not passes:
            return Step(trade, cost_slope, risk_slope, distance / rise, cost_rise / rise)
        remaining -= rise


@inlined
def _one_sided(tables: Penalties, position: float, wish: float, step: Step) -> Step:
    """At rest on a kink of the risk, the two slopes can share the wish in many ways.

    Take the way of a position just beside the kink, on the side towards which the wish leans. That
    is the one that tells whether leaving the kink would pay.
    """
    cost, risk, zero = tables
    low, high = risk.points[0], risk.points[risk.size - 1]
    beside = _BESIDE * (high - low)
    if not (abs(step.trade) < beside and low + beside < position < high - beside):
        return step
    left, right = _locate(risk, position - beside)[1], _locate(risk, position + beside)[1]
    for_cost = wish - (right if wish > (left + right) / 2 else left)
    cost_slope = min(max(for_cost, cost.slopes[zero]), cost.slopes[zero + 1])
    cost_share = 1.0 if cost_slope == for_cost else 0.0
    return Step(step.trade, cost_slope, wish - step.trade - cost_slope, 0.0, cost_share)


@compiled
def proximal_steps(cost: Floats, risk: Floats, positions: Floats, wishes: Floats) -> Floats:
    """The fields of `Step` [field, state], for positions and wishes [state]."""
    tables = penalties(cost, risk)
    fields = np.empty((5, len(positions)))
    for state in range(len(positions)):
        step = proximal_step(tables, positions[state], wishes[state])
        step = _one_sided(tables, positions[state], wishes[state], step)
        for field in range(5):
            fields[field, state] = step[field]
    return fields
