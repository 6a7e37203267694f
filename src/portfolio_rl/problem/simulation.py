"""Run a policy along given predictors, and measure what its positions earn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from portfolio_rl.problem.definition import Problem

Policy = Callable[[np.ndarray, np.ndarray], Any]  # (predictor, position) -> trade

_CHUNK = 65_536  # elements at a time, so that NumPy's temporaries stay in the processor's cache


class PathMeans(NamedTuple):
    """Means per step, each [path], without return noise."""

    reward: np.ndarray
    pnl: np.ndarray
    cost: np.ndarray
    turnover: np.ndarray  # |trade that took place|
    abs_position: np.ndarray
    squared_pnl: np.ndarray
    squared_position: np.ndarray


def policy_name(policy: object) -> str:
    return getattr(policy, "__name__", type(policy).__name__)


def trades(policy: Policy, predictor: np.ndarray, position: np.ndarray, name: str = "") -> Any:
    """Ask a policy for one float64 trade per state, whichever way it chooses to give them."""
    name = name or policy_name(policy)
    try:
        answer = policy(predictor.copy(), position.copy())  # which it is free to overwrite
    except Exception as error:
        error.add_note(f"Policy {name!r} was called as (predictor, position), on NumPy arrays.")
        raise
    if hasattr(answer, "detach"):  # a torch tensor
        answer = answer.detach().cpu().double()
    try:
        trade = np.asarray(answer)
    except ValueError:  # parts of unequal shapes
        trade = np.asarray(None)
    if trade.dtype.kind not in "biuf":
        raise TypeError(f"policy {name!r} must return real numbers, not {answer!r:.80}")
    if trade.shape == (*position.shape, 1):
        trade = trade[..., 0]
    if trade.shape not in (position.shape, ()):
        raise ValueError(
            f"policy {name!r} must return one trade per state, or a scalar: "
            f"it gave shape {trade.shape} for shape {position.shape}"
        )
    return np.broadcast_to(trade.astype(float, copy=False), position.shape)


def trades_taken(problem: Problem, policy: Policy, predictor: Any, position: Any) -> np.ndarray:
    """The trades that take place, within the limit, in states that broadcast to any shape."""
    predictor, position = np.broadcast_arrays(predictor, position)
    asked = trades(policy, predictor.ravel(), position.ravel()).reshape(position.shape)
    return problem.next_position(position, asked) - position


def simulate(
    problem: Problem, policy: Policy, predictors: np.ndarray, name: str = ""
) -> np.ndarray:
    """Positions [time + 1, path], from 0, of a policy that meets `predictors` [time, path].

    A policy that has a method `positions(predictors, limits)` runs the loop itself, and gives NaN if
    its training failed. Any other raises an error as soon as a position is not finite.
    """
    name = name or policy_name(policy)
    predictors = np.ascontiguousarray(predictors, dtype=float)
    if predictors.ndim != 2:
        raise ValueError(f"predictors must have shape [time, path], not {predictors.shape}")
    if callable(own_loop := getattr(policy, "positions", None)):
        return own_loop(predictors, problem.limits)
    positions = np.full((len(predictors) + 1, predictors.shape[1]), problem.limits.start)
    for step, predictor in enumerate(predictors):
        position = positions[step]
        trade = trades(policy, predictor, position, name)
        positions[step + 1] = problem.next_position(position, trade)
        if not (finite := np.isfinite(positions[step + 1])).all():
            path = finite.argmin()
            raise ValueError(
                f"policy {name!r} must keep the position finite: at step {step} it returned "
                f"{'NaN' if np.isnan(trade[path]) else trade[path]} for "
                f"predictor {predictor[path]:.4g} and position {position[path]:.4g}"
            )
    return positions


def path_means(problem: Problem, predictors: np.ndarray, positions: np.ndarray) -> PathMeans:
    """What `positions` [time + 1, path] earn against `predictors` [time, path]."""
    steps, paths = predictors.shape
    rows = max(1, _CHUNK // paths)
    totals = np.zeros((len(PathMeans._fields), paths))
    with np.errstate(over="ignore", invalid="ignore"):  # a failed agent's positions may explode
        for start in range(0, steps, rows):
            returns = problem.returns(predictors[start : start + rows])
            window = positions[start : start + rows + 1]
            before, held = window[:-1], window[1:]
            pnl = problem.pnl(returns, before, held)
            totals += PathMeans(
                reward=pnl.sum(0) - problem.risk(held).sum(0),
                pnl=pnl.sum(0),
                cost=(held * returns - pnl).sum(0),
                turnover=np.abs(held - before).sum(0),
                abs_position=np.abs(held).sum(0),
                squared_pnl=np.einsum("tp,tp->p", pnl, pnl),
                squared_position=np.einsum("tp,tp->p", held, held),
            )
    return PathMeans(*totals / steps)


def evaluate(problem: Problem, policy: Policy, predictors: np.ndarray) -> PathMeans:
    """Simulate a policy on `predictors` [time, path], and take each path's means."""
    return path_means(problem, predictors, simulate(problem, policy, predictors))
