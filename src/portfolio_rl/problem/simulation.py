"""Run a policy along given predictors, and measure what its positions earn.

`follow` is the loop. `simulate` and `evaluate` are the same for a user, with everything checked.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from portfolio_rl.arrays import Floats
from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.problem.policies import (
    Policy,
    Record,
    check_paths_are_separate,
    has_memory,
    policy_name,
    reset,
    trades,
)

_CHUNK = 65_536  # elements at a time, so that NumPy's temporaries stay in the processor's cache


class PathMeans(NamedTuple):
    """Means per step, each [path], without return noise."""

    reward: Floats
    pnl: Floats  # gain less cost
    cost: Floats
    turnover: Floats  # |trade that took place|
    abs_position: Floats
    squared_pnl: Floats
    squared_position: Floats


def simulate(problem: Problem, policy: Policy, predictors: ArrayLike, name: str = "") -> Floats:
    """The positions [time + 1, path] of a policy that meets `predictors` [time, path].

    Row 0 is where trading starts: flat, or as near to flat as the limits allow. Row t + 1 is held
    after seeing row t of the predictors. They are unweighted, and every limit cuts the trades.

    The policy is a function `(predictor, position) -> trade`; `as_policy` makes one of a model or
    a module. If it has a `reset()`, that is called first. A function that mixes paths up, keeps a
    memory with no reset, or lets its position become NaN or infinite raises a ValueError, which
    calls it `name`. A trained agent whose training failed gives NaN.
    """
    check_problem(problem)
    _check_policy(policy)
    predictors = _checked_predictors(predictors)
    name = name or policy_name(policy)
    positions = follow(problem, policy, predictors, name, check=True)
    if not has_own_loop(policy):
        _check_finite(name, predictors, positions)
    return positions


def evaluate(problem: Problem, policy: Policy, predictors: ArrayLike) -> PathMeans:
    """`simulate` a policy on `predictors` [time, path], and take each path's means per step.

    The fields `reward`, `pnl`, `cost`, `turnover`, `abs_position`, `squared_pnl` and
    `squared_position` are arrays [path]. They count every step, and no return noise.
    """
    positions = simulate(problem, policy, predictors)
    return path_means(problem, np.asarray(predictors, dtype=float), positions)


def has_own_loop(policy: object) -> bool:
    """Whether it has a method `positions(predictors, limits)`, as compiled policies do."""
    return callable(getattr(policy, "positions", None))


def follow(
    problem: Problem, policy: Policy, predictors: Floats, name: str = "", *, check: bool = False
) -> Floats:
    """Positions [time + 1, path] along `predictors` [time, path].

    Once a position is not finite, the policy has failed: it is asked no more, and the rest are
    NaN. With `check`, a policy that does not keep its paths separate is refused.
    """
    if has_own_loop(policy):
        return policy.positions(predictors, problem.limits)  # type: ignore[attr-defined]
    steps, paths = predictors.shape
    positions = np.full((steps + 1, paths), np.nan)
    positions[0] = problem.limits.start
    reset(policy)
    with np.errstate(over="ignore", invalid="ignore"):  # a position may explode
        for step, predictor in enumerate(predictors):
            trade = trades(policy, predictor, positions[step], name)
            positions[step + 1] = problem.next_position(positions[step], trade)
            if not np.isfinite(positions[step + 1]).all():
                break
    if check:
        check_paths_are_separate(Record(problem, policy, name, predictors, positions))
    reset(policy)  # so that it is left with no memory of these paths
    return positions


def path_means(problem: Problem, predictors: Floats, positions: Floats) -> PathMeans:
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


def trades_taken(
    problem: Problem, policy: Policy, predictor: ArrayLike, position: ArrayLike
) -> Floats:
    """The trades that take place, within the limits, in states that broadcast to any shape."""
    if has_memory(policy):
        raise ValueError(
            f"policy {policy_name(policy)!r} has a memory, so a predictor and a position alone "
            "do not decide its trade: follow it along paths, with simulate or score"
        )
    predictor, position = np.broadcast_arrays(predictor, position)
    asked = trades(policy, predictor.ravel(), position.ravel()).reshape(position.shape)
    return problem.next_position(position, asked) - position


def _check_policy(policy: object) -> None:
    is_model = hasattr(policy, "predict") and hasattr(policy, "observation_space")
    is_module = type(policy).__module__.startswith("torch") or hasattr(policy, "named_modules")
    if is_model or is_module:
        raise TypeError(f"policy must be a function: pass as_policy(your {policy_name(policy)})")
    if isinstance(policy, type) or not callable(policy):
        raise TypeError(
            "policy must be a function (predictor, position) -> trade, such as optimum.policy "
            f"or run.policies[0], not {policy!r:.80}"
        )


def _checked_predictors(predictors: ArrayLike) -> Floats:
    array = np.asarray(predictors)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"predictors must be an array of real numbers, not {predictors!r:.80}")
    if array.ndim != 2 or array.size == 0:
        raise ValueError(
            f"predictors must have shape [time, path], with at least one of each, not "
            f"{array.shape}; a single path is predictors[:, None]"
        )
    if not np.isfinite(array).all():
        raise ValueError("predictors must be finite, but some are NaN or infinite")
    return np.ascontiguousarray(array, dtype=float)


def _check_finite(name: str, predictors: Floats, positions: Floats) -> None:
    broken = ~np.isfinite(positions[1:])
    if broken.any():
        step, path = np.argwhere(broken)[0]
        reached = positions[step + 1, path]
        raise ValueError(
            f"policy {name!r} must keep the position finite: at step {step} it returned "
            f"{'NaN' if np.isnan(reached) else reached} for "
            f"predictor {predictors[step, path]:.4g} and position {positions[step, path]:.4g}"
        )
