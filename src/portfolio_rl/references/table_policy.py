"""The solver's policy: trade until one more unit of position is worth what it costs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from portfolio_rl.arrays import Floats, Numbers
from portfolio_rl.problem.limits import Limits
from portfolio_rl.references.best_trade import Tables, roll_out, trade_in_states

UNLIMITED_TRADES = 1e100 * np.array([-1.0, 0.0, 0.0, 1.0])  # nodes for a cost with no other kink
_BISECTIONS = 100  # enough to narrow a range 10¹⁴ times the answer down to its last digit


@dataclass(frozen=True, eq=False)
class TablePolicy:
    """Two tables of slopes, each linear between its nodes. The policy trades to where they meet.

    `marginal_values[i, j]` is the worth, now and later, of one more unit held at `holdings[j]`
    when the predictor is `predictors[i]`; beyond its edges the table goes on in straight lines.
    `marginal_costs[k]` is the cost's slope at `trades[k]`. The trade 0 is listed twice, with the
    slope on either side, and a marginal value between those two gives a trade of exactly 0.
    Only the ratio of the two tables matters, so they may be in any unit of money.
    """

    predictors: Floats  # evenly spaced
    holdings: Floats
    marginal_values: Floats
    trades: Floats
    marginal_costs: Floats
    limits: Limits

    def __post_init__(self) -> None:
        """Check everything that the compiled loops rely on, since they check no bounds."""
        for name in ("predictors", "holdings", "trades", "marginal_costs"):
            object.__setattr__(self, name, _table(name, getattr(self, name), axes=1))
            nodes = getattr(self, name)
            _require(np.isfinite(nodes).all(), f"{name} must be finite")
            _require((np.diff(nodes) >= 0).all(), f"{name} must be in rising order")
        values = _table("marginal_values", self.marginal_values, axes=2)
        object.__setattr__(self, "marginal_values", values)

        shape = len(self.predictors), len(self.holdings)
        _require(values.shape == shape, f"marginal_values must have shape {shape}")
        _require(len(self.trades) == len(self.marginal_costs), "trades must have a cost each")
        _require((np.diff(self.holdings) > 0).all(), "holdings must all differ")
        spacings = np.diff(self.predictors)
        _require(np.ptp(spacings) < 1e-6 * spacings[0], "predictors must be evenly spaced")

        _require(np.shape(self.limits) == (3,), "limits must be (low, high, max_trade)")
        limits = Limits(*map(float, self.limits))
        _require(limits.low < limits.high and limits.max_trade > 0, "limits must allow a trade")
        object.__setattr__(self, "limits", limits)

    def __call__(self, predictor: ArrayLike, position: ArrayLike) -> Numbers:
        predictors, positions = np.broadcast_arrays(predictor, position)
        trades = np.empty(predictors.shape)
        trade_in_states(
            self._tables,
            np.array(predictors, dtype=float).ravel(),
            np.array(positions, dtype=float).ravel(),
            trades.reshape(-1),
        )
        return trades[()]

    def positions(self, predictors: Floats, limits: Limits) -> Floats:
        """Positions [time + 1, path] from `limits.start`, along `predictors` [time, path]."""
        steps, paths = predictors.shape
        positions = np.full((steps + 1, paths), float(limits.start))
        roll_out(self._tables, np.ascontiguousarray(predictors, float), limits, positions)
        return positions

    def band(self, predictor: ArrayLike) -> tuple[Numbers, Numbers]:
        """The lowest and the highest position from which the policy does not trade."""
        far = 1e4 * np.abs(self.holdings).max()  # stands in for a limit that is infinite
        lowest = np.full(np.shape(predictor), max(self.limits.low, -far))
        highest = np.full(np.shape(predictor), min(self.limits.high, far))
        _, lower = _bisect(lambda position: self(predictor, position) > 0, lowest, highest)
        upper, _ = _bisect(lambda position: self(predictor, position) >= 0, lowest, highest)
        lower = np.where(self(predictor, lowest) > 0, lower, lowest)
        upper = np.where(self(predictor, highest) < 0, upper, highest)
        # Without a spread the band is one point, and rounding may cross its edges.
        return np.minimum(lower, upper)[()], upper[()]

    def threshold(self, position: ArrayLike = 0.0) -> Numbers:
        """The predictor above which the policy buys from `position`.

        It is infinite if the policy never buys, and −infinite if it always does. With a negative
        weight on the signal, the policy buys below the threshold, and those two signs swap.
        """
        falls = self.marginal_values[-1].sum() < self.marginal_values[0].sum()
        sign = -1.0 if falls else 1.0
        far = np.full(np.shape(position), 2 * self.predictors[-1])

        # A kink in the risk is spread over a cell that is a hair wide. Start beyond any such cell.
        hair = min(1e-6 * np.ptp(self.holdings), 10 * np.diff(self.holdings).min())
        just_above = np.add(position, hair)

        def buys(forecast: Floats) -> NDArray[np.bool_]:
            return np.greater(self(sign * forecast, just_above), 0)

        edge, _ = _bisect(lambda forecast: ~buys(forecast), -far, far)
        return sign * np.select([~buys(far), buys(-far)], [np.inf, -np.inf], edge)[()]

    @property
    def _tables(self) -> Tables:
        values = self.marginal_values
        return self.predictors, self.holdings, values, self.trades, self.marginal_costs, self.limits


def _require(holds: bool | np.bool_, rule: str) -> None:
    if not holds:
        raise ValueError(f"TablePolicy's {rule}")


def _table(name: str, entries: ArrayLike, axes: int) -> Floats:
    """A read-only copy, since every caller of `solve` shares its cached solution."""
    table = np.array(entries, order="C")
    _require(table.dtype in (np.float32, np.float64), f"{name} must be float32 or float64")
    _require(table.ndim == axes, f"{name} must be {axes}-dimensional")
    _require(min(table.shape) >= 2, f"{name} must have at least two entries along each axis")
    table.setflags(write=False)
    return table


def _bisect(
    holds: Callable[[Floats], ArrayLike], low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """The points just before and just after `holds` stops being true, from `low` to `high`."""
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        before = holds(middle)
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return low, high
