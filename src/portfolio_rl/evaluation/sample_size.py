"""The paths on which policies are compared: how long, how many, and the reference's positions.

Like a power calculation, a pilot study sizes the sample before any agent is seen. It spoils the
reference a little, and finds how many paths would tell precisely what that costs.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.random_streams import Stream, draw_paths
from portfolio_rl.problem.simulation import PathMeans, Policy, path_means, simulate

SHORTFALL, MARGIN = 0.03, 0.0025  # the 95% interval aimed at, for a policy that falls this short
FEWEST, MOST = 2**21, 2**26  # steps over all paths
_SHORTEST, _LONGEST = 2**11, 2**16  # steps of one path


class Plan(NamedTuple):
    """Paths of `steps` steps, of which the first `warm_up` are run but not counted."""

    steps: int
    warm_up: int = 0
    mirrored: bool = False  # each path is also run with its sign reversed, and the two averaged

    @property
    def width(self) -> int:
        """Paths in a block: enough to amortise a Python loop, and few enough to bound memory."""
        return int(np.clip(2**19 // self.steps, 32, 256)) // (1 + self.mirrored)


class Block(NamedTuple):
    plan: Plan
    predictors: np.ndarray  # [time, path]
    positions: np.ndarray  # the reference's [time + 1, path]

    def measure(self, problem: Problem, positions: np.ndarray) -> np.ndarray:
        """[quantity, independent path]: `PathMeans`, then the gap to the reference's positions."""
        start = self.plan.warm_up
        means = path_means(problem, self.predictors[start:], positions[start:])
        gaps = positions[start + 1 :] - self.positions[start + 1 :]
        measured = np.array([*means, np.abs(gaps, out=gaps).mean(axis=0)])
        return measured.reshape(len(measured), 1 + self.plan.mirrored, -1).mean(axis=1)

    def rewards(self, problem: Problem, positions: np.ndarray) -> np.ndarray:
        return PathMeans(*self.measure(problem, positions)[:-1]).reward


def blocks(
    problem: Problem, reference: Policy, stream: Stream, plan: Plan, paths: int
) -> Iterator[Block]:
    for index, first in enumerate(range(0, paths, plan.width)):
        count = min(plan.width, paths - first)
        predictors = draw_paths(problem.signal, stream, count, plan.steps, seed=index)
        if plan.mirrored:
            predictors = np.hstack([predictors, -predictors])
        positions = simulate(problem, reference, predictors, "reference")
        if not np.isfinite(positions[-1]).all():
            raise ValueError("reference must be a policy that keeps its position finite")
        yield Block(plan, predictors, positions)


def choose_plan(problem: Problem, reference: Policy) -> Plan:
    """Paths over which the predictor and the reference's position forget their past 32 times.

    Where the position is the slower of the two, a small bias in it wins or loses by luck for
    a long time. The mirrored path cancels that luck.
    """
    wanted = 2 ** math.ceil(math.log2(64 / (1 - abs(problem.signal.rho))))
    steps = for_predictor = min(max(wanted, _SHORTEST), _LONGEST)
    while steps < _LONGEST:
        positions = next(blocks(problem, reference, Stream.SELECTION, Plan(steps), 32)).positions
        if 32 * positions.mean(axis=0).var() <= positions.var():  # as for 32 independent values
            break
        steps *= 2
    return Plan(steps, warm_up=steps // 16, mirrored=steps > for_predictor)


def choose_paths(problem: Problem, reference: Policy, plan: Plan) -> int:
    """Enough for the aim, if the policy errs as the reference does on a misread predictor."""
    per_path = plan.steps * (1 + plan.mirrored)
    fewest, most = max(FEWEST // per_path, 64), max(MOST // per_path, 64)
    pilot = []
    for block in blocks(problem, reference, Stream.SELECTION, plan, most):
        misread = (1.2 * block.predictors, block.predictors + 0.2)
        spoilt = [simulate(problem, reference, predictors, "reference") for predictors in misread]
        pilot.append([block.rewards(problem, held) for held in (block.positions, *spoilt)])
        best, *rewards = np.hstack(pilot)
        if not best.mean() > 0:
            return fewest
        shares = np.mean(rewards, axis=1) / best.mean()
        variances = np.var(rewards - np.outer(shares, best), axis=1, ddof=1) / best.mean() ** 2
        # The shortfall and the variance both grow as the square of a small error.
        variance = (variances * SHORTFALL / np.maximum(1 - shares, 0.01)).max()
        needed = int(np.clip(variance * (1.96 / MARGIN) ** 2, fewest, most))
        if len(best) >= max(needed / 8, 64):
            break
    return plan.width * math.ceil(needed / plan.width)
