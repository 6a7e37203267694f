"""The solver's policy: trade until one more unit of position is worth what it costs."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from portfolio_rl.compiled import compiled, inlined
from portfolio_rl.problem.limits import Limits, move

_move = numba.njit(move)


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """Two tables of slopes, each linear between its nodes. The policy trades to where they meet.

    `marginal_values[i, j]` is the worth, now and later, of one more unit held at `holdings[j]`
    when the predictor is `predictors[i]`; beyond its edges the table goes on in straight lines.
    `marginal_costs[k]` is the cost's slope at `trades[k]`. The trade 0 is listed twice, with the
    slope on either side, and a marginal value between those two gives a trade of exactly 0.
    """

    predictors: np.ndarray  # evenly spaced
    holdings: np.ndarray
    marginal_values: np.ndarray
    trades: np.ndarray
    marginal_costs: np.ndarray
    limits: Limits

    def __post_init__(self) -> None:
        object.__setattr__(self, "limits", Limits(*map(float, self.limits)))

    def __call__(self, predictor: Any, position: Any) -> Any:
        predictor, position = np.broadcast_arrays(predictor, position)
        flat = (np.array(values, dtype=float).ravel() for values in (predictor, position))
        return _trades(self._tables, *flat).reshape(predictor.shape)[()]

    def positions(self, predictors: np.ndarray, limits: Limits) -> np.ndarray:
        """Positions [time + 1, path] from 0, along `predictors` [time, path]."""
        return _roll_out(
            self._tables, np.ascontiguousarray(predictors, float), limits, limits.start
        )

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.marginal_values).all())

    def band(self, predictor: Any) -> tuple[Any, Any]:
        """The lowest and the highest position from which the policy does not trade."""
        predictor = np.asarray(predictor, dtype=float)
        far = np.full(predictor.shape, min(self.limits.largest_position, self.trades[-1]))
        lower = _bisect(lambda position: self(predictor, position) > 0, -far, far)
        upper = _bisect(lambda position: self(predictor, position) >= 0, -far, far)
        return np.where(self(predictor, -far) > 0, lower, -far)[()], upper

    def threshold(self, position: Any = 0.0) -> Any:
        """The predictor above which the policy buys from `position`; infinite if it never does."""
        far = np.full(np.shape(position), 2 * self.predictors[-1])
        edge = _bisect(lambda predictor: self(predictor, position) <= 0, -far, far)
        return np.where(self(far, position) > 0, edge, np.inf)[()]

    @property
    def _tables(self) -> tuple[Any, ...]:
        values = self.marginal_values
        return self.predictors, self.holdings, values, self.trades, self.marginal_costs, self.limits


def _bisect(holds: Any, low: np.ndarray, high: np.ndarray) -> Any:
    """The point between `low` and `high` at which `holds` stops being true."""
    for _ in range(64):
        middle = (low + high) / 2
        below = holds(middle)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return low[()]


@inlined
def _cell(nodes: np.ndarray, x: float, first: int, last: int) -> int:
    """The last index from `first` to `last` whose node is at most x, else `first`."""
    while first < last:
        middle = (first + last + 1) >> 1
        first, last = (middle, last) if nodes[middle] <= x else (first, middle - 1)
    return first


@inlined
def _meet(trades: np.ndarray, costs: np.ndarray, value: float, tilt: float) -> tuple[float, float]:
    """The trade at which the marginal cost meets the line value + tilt·trade, and their height."""
    k, size = 0, len(trades) - 1
    while size > 1:
        half = size >> 1
        k += half * (costs[k + half] - tilt * trades[k + half] <= value)
        size -= half
    short = value + tilt * trades[k] - costs[k]
    over = costs[k + 1] - tilt * trades[k + 1] - value
    if short <= 0 or over <= 0:
        end = trades[k] if short <= 0 else trades[k + 1]
        return end, value + tilt * end
    left, right = over / (short + over), short / (short + over)
    return left * trades[k] + right * trades[k + 1], left * costs[k] + right * costs[k + 1]


@inlined
def _best_trade(
    holdings: np.ndarray,
    values: np.ndarray,
    row: int,
    blend: float,
    trades: np.ndarray,
    costs: np.ndarray,
    position: float,
    cell: int,
) -> tuple[float, float, int]:
    """The best trade without a limit, the marginal value where it ends, and that cell.

    Marginal values are `blend` of the way from `row` to the next row. The search starts in `cell`.
    """
    first, last = 0, len(holdings) - 2
    while True:
        left = (1 - blend) * values[row, cell] + blend * values[row + 1, cell]
        right = (1 - blend) * values[row, cell + 1] + blend * values[row + 1, cell + 1]
        tilt = min((right - left) / (holdings[cell + 1] - holdings[cell]), 0.0)
        value = left + tilt * (position - holdings[cell])
        trade, height = _meet(trades, costs, value, tilt)
        if position + trade < holdings[cell] and cell > first:
            last = cell - 1
        elif position + trade > holdings[cell + 1] and cell < last:
            first = cell + 1
        else:
            return trade, height, cell
        cell = _cell(holdings, position + trade, first, last)


@compiled
def respond(
    holdings: np.ndarray, values: np.ndarray, trades: np.ndarray, costs: np.ndarray, at: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `values` and each position in `at`: the best trade, and the value's slope.

    Positions stay within `holdings`. By the envelope theorem, the slope is the marginal value
    where the trade ends, or the marginal cost where an end of `holdings` cuts the trade short.
    """
    zero = np.searchsorted(trades, 0.0)
    buying = np.interp(holdings[-1] - at, trades[zero + 1 :], costs[zero + 1 :])
    selling = np.interp(holdings[0] - at, trades[: zero + 1], costs[: zero + 1])
    low, high = costs[zero], costs[zero + 1]
    linear = trades[(costs >= low - 1e-14 * abs(low)) & (costs <= high + 1e-14 * abs(high))]
    least, most = linear[0], linear[-1]
    cells = np.searchsorted(holdings[1:-1], at)
    shares = (at - holdings[cells]) / np.diff(holdings)[cells]
    best, slopes = np.empty((len(values), len(at))), np.empty((len(values), len(at)))
    for i in range(len(values)):
        row, cell, trade, slope, end = min(i, len(values) - 2), 0, 0.0, 0.0, 0.0
        for j, position in enumerate(at):
            worth = (1 - shares[j]) * values[i, cells[j]] + shares[j] * values[i, cells[j] + 1]
            if low <= worth <= high:
                trade, slope, end, cell = 0.0, worth, position, cells[j]
            # While the cost is linear, a trade ends where its neighbour's did.
            elif not (0 < end - position < trade <= most or least <= end - position < trade < 0):
                trade, slope, cell = _best_trade(
                    holdings, values, row, float(i - row), trades, costs, position, cell
                )
                end = position + trade
            else:
                trade = end - position
            if end > holdings[-1]:
                best[i, j], slopes[i, j] = holdings[-1] - position, buying[j]
            elif end < holdings[0]:
                best[i, j], slopes[i, j] = holdings[0] - position, selling[j]
            else:
                best[i, j], slopes[i, j] = trade, slope
    return best, slopes


@compiled
def _trades(tables: Any, predictors: np.ndarray, positions: np.ndarray) -> np.ndarray:
    rows, holdings, values, trades, costs, limits = tables
    result = np.full(len(predictors), np.nan)
    for i, position in enumerate(positions):
        place = (predictors[i] - rows[0]) / (rows[1] - rows[0])
        if np.isfinite(place + position):
            row = int(min(max(place, 0.0), len(rows) - 2.0))
            cell = _cell(holdings, position, 0, len(holdings) - 2)
            trade = _best_trade(holdings, values, row, place - row, trades, costs, position, cell)[
                0
            ]
            result[i] = min(max(trade, limits.low - position), limits.high - position)
    return result


@compiled
def _roll_out(tables: Any, predictors: np.ndarray, limits: Limits, start: float) -> np.ndarray:
    positions = np.full((len(predictors) + 1, predictors.shape[1]), start)
    for t in range(len(predictors)):
        for path, trade in enumerate(_trades(tables, predictors[t], positions[t])):
            positions[t + 1, path] = _move(positions[t, path], trade, limits)
    return positions
