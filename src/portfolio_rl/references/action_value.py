"""The optimal action value Q(p, π, a): what a perfect critic would learn."""

from collections.abc import Callable
from typing import Any

import numpy as np

from portfolio_rl.checks import FRACTION, checked
from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.references.grid.bellman import cubic, integral
from portfolio_rl.references.grid.solver import stages


def action_value(problem: Problem, discount: float = 1.0) -> Callable[[Any, Any, Any], Any]:
    """Q(predictor, position, trade) up to one constant, for rewards discounted by `discount`.

    Its arguments broadcast. It is NaN beyond the solver's grid, where the optimum never goes.
    """
    check_problem(problem)
    discount = checked("discount", discount, FRACTION)
    bellman, values, *_ = stages(problem, 1e-3, discount)[-1]
    grid = bellman.quadrature

    # The marginal values leave out what holding `home` is worth, which is a sum of future gains.
    gains = bellman.gains(values) + bellman.home * grid.points
    onward = min(discount, 1 - 1e-9) * (grid.expect @ (grid.spread @ np.eye(len(grid.knots))))
    later = np.linalg.solve(
        np.eye(len(onward)) - onward, grid.expect @ (gains - grid.weights @ gains)
    )
    at_home = bellman.home * grid.knots + discount * (later - grid.knot_weights @ later)

    def worth(predictor: np.ndarray, held: np.ndarray) -> np.ndarray:
        spread = cubic(grid.knots, predictor)
        known = (abs(predictor) <= grid.knots[-1]) & (held == held.clip(*bellman.holdings[[0, -1]]))
        away = integral(bellman.holdings, spread @ values, bellman.home, held)
        return np.where(known, spread @ at_home + away, np.nan)

    def value(predictor: Any, position: Any, trade: Any) -> Any:
        predictor, held = np.broadcast_arrays(predictor, problem.next_position(position, trade))
        states = np.array([predictor.ravel(), held.ravel()], dtype=float)
        parts = [worth(*part) for part in np.array_split(states, held.size // 1000 + 1, axis=1)]
        return np.concatenate(parts).reshape(held.shape) - problem.cost(held - position)

    return value
