"""Score policies as shares of the optimum, on paths that all of them share."""

import itertools
import math
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from portfolio_rl.checks import COUNT, Rule, checked
from portfolio_rl.policies import as_policy
from portfolio_rl.problem import Problem, check_problem
from portfolio_rl.references.solver import solve
from portfolio_rl.simulation import PathMeans, Policy, path_means, policy_name, simulate
from portfolio_rl.streams import Stream, draw_paths

FAILURE = 0.5  # an agent that scores less has failed

# A policy that falls short by s has a paired interval about √s times as wide as that of the
# optimum's own reward. So knowing that reward to 1.2% scores a policy of 97% within 0.003.
_PRECISION = 0.012
_MOST_STEPS = 2**26  # over all default paths
_SHORTEST, _LONGEST = 2**11, 2**16  # steps of one default path
_PATHS = Rule("a whole number, 2 or more", lambda x: 2 <= x < math.inf and x == int(x), int)


class _Agent(NamedTuple):
    name: Any
    seed: int | None
    policy: Policy


class _Block(NamedTuple):
    """Some of the paths. The first `warm_up` steps of each are run but not counted."""

    predictors: np.ndarray  # [time, path]
    positions: np.ndarray  # the reference's [time + 1, path]
    warm_up: int

    def means(self, problem: Problem, positions: np.ndarray) -> PathMeans:
        return path_means(problem, self.predictors[self.warm_up :], positions[self.warm_up :])


def score(
    problem: Problem,
    agents: Any,
    *,
    reference: Any = None,
    stream: Stream = Stream.TEST,
    paths: int | None = None,
    steps: int | None = None,
) -> pd.DataFrame:
    """Score a policy, a run, or a list or dict of them: one row for each agent.

    A policy is a function `(predictor, position) -> trade` or anything that `as_policy` takes. The
    index holds names, and agents from a run have a `seed`. Means are per step, without noise:

    - `reward`, `pnl` (gain less cost), `cost`, `turnover` (|trade|), `abs_position`;
    - `diff`: the absolute gap between the agent's and the reference's positions;
    - `score`: reward as a share of the reference's on the same paths, within a paired 95% interval
      from `score_low` to `score_high`. It is NaN if the reference earns nothing that can be told
      from zero, by the solver's error or by two standard errors;
    - `sharpe`: mean(pnl) / √(var(pnl) + noise²·mean(position²)), per step and not annualised;
    - `failed`: the score is below 0.5, or the reward is not finite.

    The reference is the optimum unless one is given. The paths depend on the problem and the
    reference, never on the agents. By default they are long beside the problem's slowest time
    scale, leave out a warm-up, and are enough to score a policy of 97% within ±0.003, up to 67
    million steps in all. Given `steps`, each path counts from a flat position, as in the paper.
    """
    check_problem(problem)
    entrants = list(_agents(agents))
    if not entrants:
        raise ValueError("agents must hold at least one policy")
    if not isinstance(stream, Stream):
        raise TypeError(f"stream must be a Stream, such as Stream.SELECTION, not {stream!r}")
    paths = None if paths is None else checked("paths", paths, _PATHS)
    steps = None if steps is None else checked("steps", steps, COUNT)
    earns = True
    if reference is None:
        optimum = solve(problem)
        reference, earns = optimum.policy, optimum.reward > optimum.error

    best: list[float] = []  # the reference's reward on each path
    measured: list[list[np.ndarray]] = []  # [block][agent][quantity, path]
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        for block in _blocks(problem, as_policy(reference), stream, paths, steps):
            best.extend(block.means(problem, block.positions).reward)
            if not np.isfinite(best).all():
                raise ValueError("reference must be a policy whose reward is finite")
            measured.append(_measure_all(problem, entrants, block, pool))
            if paths is None and not (earns and _needs_more(np.array(best), block)):
                break
    earns = earns and float(np.mean(best)) > 2 * _standard_error(np.array(best))
    yardstick = np.array(best) if earns else np.full(len(best), np.nan)
    rows = [_row(problem, np.hstack(parts), yardstick) for parts in zip(*measured, strict=True)]
    frame = pd.DataFrame(rows, pd.Index([agent.name for agent in entrants], name="policy"))
    if any(seeds := [agent.seed is not None for agent in entrants]):
        kind = "int64" if all(seeds) else "Int64"  # which allows gaps
        frame.insert(0, "seed", pd.Series([agent.seed for agent in entrants], frame.index, kind))
    return frame


def _agents(agents: Any, name: Any = None) -> Iterator[_Agent]:
    """Each policy under its key in a dict, else its place in a list or run, else its own name."""
    if hasattr(agents, "policies") and hasattr(agents, "seeds"):
        for place, (seed, policy) in enumerate(zip(agents.seeds, agents.policies, strict=True)):
            yield _Agent(place if name is None else name, seed, policy)
    elif isinstance(agents, Mapping):
        for key, agent in agents.items():
            yield from _agents(agent, key)
    elif isinstance(agents, list | tuple | Iterator):
        for place, agent in enumerate(agents):
            yield from _agents(agent, place if name is None else name)
    else:
        yield _Agent(policy_name(agents) if name is None else name, None, as_policy(agents))


def _blocks(
    problem: Problem, reference: Policy, stream: Stream, paths: int | None, steps: int | None
) -> Iterator[_Block]:
    """The paths, few enough at a time to bound the memory; endless if `paths` is None."""
    warm_up = 0
    if steps is None:
        steps = _path_length(problem, reference)
        warm_up = steps // 16
    width = int(np.clip(2**19 // steps, 32, 256))
    for index in itertools.count() if paths is None else range(math.ceil(paths / width)):
        count = width if paths is None else min(width, paths - index * width)
        predictors = draw_paths(problem.signal, stream, count, steps, seed=index)
        yield _Block(predictors, simulate(problem, reference, predictors, "reference"), warm_up)


def _path_length(problem: Problem, reference: Policy) -> int:
    """Steps enough for the predictor and the reference's position to forget their past 32 times."""
    steps = _SHORTEST
    while steps < _LONGEST:
        predictors = draw_paths(problem.signal, Stream.SELECTION, 16, steps)
        positions = simulate(problem, reference, predictors, "reference")
        # The mean of n independent values has 1/n of their variance.
        forgetful = 32 * positions.mean(axis=0).var() <= positions.var()
        if forgetful and steps * (1 - abs(problem.signal.rho)) >= 64:
            break
        steps *= 2
    return steps


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def _needs_more(best: np.ndarray, block: _Block) -> bool:
    imprecise = 2 * _standard_error(best) > _PRECISION * abs(best.mean())
    return imprecise and len(best) * len(block.predictors) < _MOST_STEPS


def _measure_all(
    problem: Problem, agents: list[_Agent], block: _Block, pool: ThreadPoolExecutor
) -> list[np.ndarray]:
    def measure(agent: _Agent) -> np.ndarray:
        own_name = policy_name(agent.policy)
        name = f"{own_name} at {agent.name}" if isinstance(agent.name, int) else str(agent.name)
        positions = simulate(problem, agent.policy, block.predictors, name)
        means = block.means(problem, positions)
        start = block.warm_up + 1
        gaps = positions[start:] - block.positions[start:]
        return np.array([*means, np.abs(gaps, out=gaps).mean(axis=0)])

    # Compiled rollouts run side by side. A user's function may keep state, so it stays here.
    compiled = [hasattr(agent.policy, "positions") for agent in agents]
    results = pool.map(measure, itertools.compress(agents, compiled))
    return [next(results) if c else measure(a) for a, c in zip(agents, compiled, strict=True)]


def _row(problem: Problem, measured: np.ndarray, best: np.ndarray) -> dict[str, Any]:
    rewards = PathMeans(*measured[:-1]).reward
    with np.errstate(all="ignore"):  # a failed agent gives NaN, and so does the Sharpe ratio 0/0
        *averages, diff = measured.mean(axis=1)
        mean = PathMeans(*averages)
        share = mean.reward / best.mean()
        # The delta method for a ratio of means, with Student's t over independent paths.
        error = _standard_error(rewards - share * best) / best.mean()
        margin = stdtrit(len(best) - 1, 0.975) * error
        variance = mean.squared_pnl - mean.pnl**2 + problem.noise**2 * mean.squared_position
        sharpe = mean.pnl / np.sqrt(variance)
    return {
        "reward": mean.reward,
        "pnl": mean.pnl,
        "diff": diff,
        "score": share,
        "score_low": share - margin,
        "score_high": share + margin,
        "turnover": mean.turnover,
        "cost": mean.cost,
        "sharpe": sharpe,
        "abs_position": mean.abs_position,
        "failed": bool(share < FAILURE or not np.isfinite(mean.reward)),
    }
