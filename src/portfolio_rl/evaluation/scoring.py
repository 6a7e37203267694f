"""Score policies as shares of the optimum, on paths that all of them share."""

import itertools
import math
from collections.abc import Iterator, Mapping, ValuesView
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from portfolio_rl.checks import COUNT, Rule, check_memory, checked
from portfolio_rl.evaluation.foreign_agents import as_policy
from portfolio_rl.evaluation.sample_size import Block, Plan, blocks, choose_paths, choose_plan
from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.problem.random_streams import Stream
from portfolio_rl.problem.simulation import PathMeans, Policy, policy_name, simulate
from portfolio_rl.references.optimum import solve

FAILURE = 0.5  # an agent that scores less has failed
_KEPT_STEPS = 2**23  # the largest set of paths that stays in memory between calls: 134 MB
_STEP_BYTES, _PATH_BYTES = 32, 128  # at the least: for a step of a block, and for a path's means
_PATHS = Rule("a whole number, 2 or more", lambda x: 2 <= x < math.inf and x == int(x), int)


class _Agent(NamedTuple):
    name: Any
    seed: int | None
    policy: Policy


class _Sample:
    """Blocks of paths, each with the reference's rewards. Many are drawn anew at each pass."""

    def __init__(
        self, problem: Problem, reference: Policy, stream: Stream, paths: Any, steps: Any
    ) -> None:
        plan = choose_plan(problem, reference) if steps is None else Plan(steps)
        size = plan.steps * min(plan.width, paths or plan.width) * _STEP_BYTES
        check_memory(size + (paths or 0) * _PATH_BYTES, "these paths", "paths or steps")
        paths = paths or choose_paths(problem, reference, plan)
        self.draw = lambda: (
            (block, block.rewards(problem, block.positions))
            for block in blocks(problem, reference, stream, plan, paths)
        )
        few = paths * plan.steps * (1 + plan.mirrored) <= _KEPT_STEPS
        self.kept = list(self.draw()) if few else []

    def __iter__(self) -> Iterator[tuple[Block, np.ndarray]]:
        return iter(self.kept or self.draw())


_kept_sample = lru_cache(maxsize=4)(_Sample)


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
    if reference is None:
        try:
            optimum = solve(problem)
        except ValueError as error:
            error.add_note("Without an optimum, give score a policy of your own as reference=.")
            raise
        earns = optimum.reward > optimum.error
        # The body of a user's own function may have changed since the last call.
        make = _Sample if (problem.cost + problem.risk).is_custom else _kept_sample
        sample = make(replace(problem, noise=0), optimum.policy, stream, paths, steps)
    else:
        earns = True
        sample = _Sample(problem, as_policy(reference), stream, paths, steps)

    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        bests, measured = [], []
        for block, best in sample:
            bests.append(best)
            measured.append(_measure_all(problem, entrants, block, pool))
    yardstick = np.concatenate(bests)
    if not (earns and yardstick.mean() > 2 * _standard_error(yardstick)):
        yardstick[:] = np.nan
    rows = [_row(problem, np.hstack(parts), yardstick) for parts in zip(*measured, strict=True)]
    names = pd.Index([agent.name for agent in entrants], name="policy", tupleize_cols=False)
    frame = pd.DataFrame(rows, names)
    seeds = [agent.seed for agent in entrants]
    if known := [seed for seed in seeds if seed is not None]:
        kind = "Int64" if None in seeds else "int64"  # the first allows gaps
        frame.insert(0, "seed", pd.Series(seeds, names, kind if max(known) < 2**63 else "object"))
    return frame


def _agents(agents: Any, name: Any = None) -> Iterator[_Agent]:
    """Each policy under its key in a dict, else its place in a list or run, else its own name.

    Within a nested dict, the name is "outer/inner".
    """
    if hasattr(agents, "policies") and hasattr(agents, "seeds"):
        for place, (seed, policy) in enumerate(zip(agents.seeds, agents.policies, strict=True)):
            yield _Agent(place if name is None else name, seed, policy)
    elif isinstance(agents, Mapping):
        for key, agent in agents.items():
            yield from _agents(agent, key if name is None else f"{name}/{key}")
    elif isinstance(agents, list | tuple | Iterator | ValuesView):
        for place, agent in enumerate(agents):
            yield from _agents(agent, place if name is None else name)
    else:
        yield _Agent(policy_name(agents) if name is None else name, None, as_policy(agents))


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def _measure_all(
    problem: Problem, agents: list[_Agent], block: Block, pool: ThreadPoolExecutor
) -> list[np.ndarray]:
    def measure(agent: _Agent) -> np.ndarray:
        own_name = policy_name(agent.policy)
        name = f"{own_name} at {agent.name}" if isinstance(agent.name, int) else str(agent.name)
        return block.measure(problem, simulate(problem, agent.policy, block.predictors, name))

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
