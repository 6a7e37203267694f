"""Solve Bellman's equation on finer and finer grids, until the reward is known well enough."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from portfolio_rl.arrays import Floats
from portfolio_rl.problem.definition import Problem
from portfolio_rl.references.convex import slopes
from portfolio_rl.references.grid.bellman import Bellman, halfway
from portfolio_rl.references.grid.errors import interpolation_errors, tail_probabilities
from portfolio_rl.references.grid.iteration import converge
from portfolio_rl.references.grid.quadrature import Quadrature, cubic
from portfolio_rl.references.grid.ranges import Ranges, room
from portfolio_rl.references.scaled_problem import ScaledProblem, scaled

COARSEST = 64  # intervals of the first predictor grid
LARGEST = 1_500_000  # states, beyond which a grid is not refined
NEGLIGIBLE = 1e-6  # a reward below this share of what free trading would earn
_THREADS = ThreadpoolController()  # finding the libraries takes as long as a small solution


class Stage(NamedTuple):
    """The solution on one grid. `reward` and `error` are in the user's money; `values` are not."""

    bellman: Bellman
    values: Floats
    reward: float
    error: float


def stages(problem: Problem, tolerance: float, discount: float = 1.0) -> list[Stage]:
    """Solutions on finer and finer grids. Their rewards are meaningful without a discount."""
    with np.errstate(all="ignore"):
        return refine(scaled(problem), tolerance, discount)


def refine(model: ScaledProblem, tolerance: float, discount: float = 1.0) -> list[Stage]:
    with _THREADS.limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        ranges = Ranges(model)
        return list(_refine(*_first_grid(model, ranges, tolerance, discount), ranges, tolerance))


def _first_grid(
    problem: ScaledProblem, ranges: Ranges, tolerance: float, discount: float
) -> tuple[Bellman, Floats]:
    reach, anchor, limits = ranges.predictor_reach(), problem.anchor, problem.limits
    quadrature = Quadrature(problem.signal, reach, COARSEST)
    widest = ranges.extents(reach)
    widest = np.minimum(np.maximum(widest, widest.max() / 100 or 1.0), room(problem))
    first = ranges.extents(reach, (1 - abs(problem.signal.rho)) / 4).max()
    ends = np.minimum(first or np.inf, widest)
    shape = np.append(8.0 ** np.arange(-3, 0) / 2, np.linspace(0, 1, 7)[1:])
    holdings = np.zeros(1)
    values: Floats = problem.signal.weight * quadrature.knots[:, None]
    free = float(quadrature.weights @ ranges.free_gains(quadrature.points))
    while True:
        previous = holdings
        holdings = anchor + np.concatenate([-ends[0] * shape, [0.0], ends[1] * shape])
        holdings = np.concatenate([holdings, [limits.start], _kinks(problem, ends.sum())])
        holdings = np.unique(holdings.clip(limits.low, limits.high))
        span = float(np.ptp(holdings))
        table = problem.cost_table(span, span, tolerance / 100)
        bellman = Bellman(problem, quadrature, holdings, table, discount)
        values = np.array([np.interp(holdings, previous, row) for row in values])
        for _ in range(2):  # the goal depends on the gain, which the first pass finds
            gain = float(quadrature.weights @ bellman.gains(values))
            floor = NEGLIGIBLE * (free + min(span, 1.0) + abs(problem.idle_reward))
            values, _ = converge(bellman, values, 0.01 * max(gain, floor))
        buys, sells = bellman.chances_of_trading(values)
        cramped = (np.array([sells[0], buys[-1]]) > 1e-8) & (ends < widest)
        if not cramped.any():
            return bellman, values
        ends = np.where(cramped, np.minimum(3 * ends, widest), ends)


def _kinks(problem: ScaledProblem, span: float) -> Floats:
    """Nodes a hair to either side of the anchor, if the risk's slope jumps there."""
    low, high, _ = problem.limits
    hair = 2e-7 * max(span, abs(problem.anchor))
    nodes = problem.anchor + hair * np.array([-1.0, 1.0])
    jump = np.ptp(slopes(problem.risk, nodes, span, low, high))
    return nodes if jump > 1e-3 else np.empty(0)


def _refine(bellman: Bellman, values: Floats, ranges: Ranges, tolerance: float) -> Iterator[Stage]:
    problem, grid = bellman.problem, bellman.quadrature
    reach = grid.points[-1]
    free = ranges.free_gains(grid.points)
    floor = NEGLIGIBLE * (
        grid.weights @ free + min(float(np.ptp(bellman.holdings)), 1.0) + abs(problem.idle_reward)
    )
    ceiling = 2 * float(grid.weights @ free)
    tail = (free[0] + free[-1]) * np.exp(-0.5 * reach**2) / reach
    idle = problem.idle_reward

    def measure(values: Floats) -> tuple[float, float]:
        gain = min(float(bellman.quadrature.weights @ bellman.gains(values)), ceiling)
        return gain + idle, max(min(abs(gain + idle), gain), float(floor))

    rewards: list[float] = []
    care, size = np.ones(len(bellman.midpoints)), measure(values)[1]
    while True:
        accuracy = max(tolerance / 2, 0.02 / 4 ** len(rewards))
        for _ in range(60):
            goal = accuracy * size / 8
            values, iteration = converge(bellman, values, goal, care)
            reward, size = measure(values)
            tails = tail_probabilities(bellman, values)
            if iteration <= goal:
                care = np.clip(10 * tails, 1e-3, 1)
            cells = interpolation_errors(bellman, values, tails)
            states = len(grid.points) * len(bellman.holdings)
            if cells.sum() <= accuracy * size + 2 * iteration or states > LARGEST:
                break
            split = np.flatnonzero(cells > max(accuracy * size / len(cells), cells.max() / 30))
            holdings = np.insert(bellman.holdings, split + 1, bellman.midpoints[split])
            values = np.insert(values, split + 1, halfway(values)[:, split], axis=1)
            care = np.insert(care, split + 1, care[split])
            bellman = replace(bellman, holdings=holdings)

        rewards.append(reward)
        changes = np.abs(np.diff(rewards[-4:]))[::-1]
        spacing = (changes / 4 ** np.arange(len(changes))).max() if len(changes) > 1 else np.inf
        error = float(spacing + cells.sum() + iteration + tail + tolerance * size / 20)
        if reward >= ceiling + idle:
            error += ceiling
        yield Stage(bellman, values, problem.money * reward, problem.money * error)
        if error <= tolerance * size:
            return
        if states > LARGEST and len(rewards) > 2:
            raise ValueError(f"solve cannot reach a tolerance of {tolerance:g} on this problem")
        finer = Quadrature(problem.signal, reach, 2 * (len(grid.points) - 1))
        values = cubic(grid.knots, finer.knots) @ values
        bellman, grid = replace(bellman, quadrature=finer), finer
