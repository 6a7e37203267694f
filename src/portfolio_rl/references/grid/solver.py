"""The policy with the best long-run reward per step, by dynamic programming on grids that adapt."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from portfolio_rl.checks import Rule, checked
from portfolio_rl.problem.definition import Problem, check_problem
from portfolio_rl.references.convex import check_supported, probes, safest, slope_table
from portfolio_rl.references.grid.bellman import Bellman, Quadrature, cubic, halfway
from portfolio_rl.references.grid.table_policy import TablePolicy

TOLERANCE = Rule("a number from 1e-6 to 0.1", lambda x: 1e-6 <= x <= 0.1)
COARSEST = 64  # intervals of the first predictor grid
LARGEST = 1_500_000  # states, beyond which a grid is not refined
NEGLIGIBLE = 1e-6  # a reward below this share of what free trading would earn
_THREADS = ThreadpoolController()  # finding the libraries takes as long as a small solution


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best policy and its long-run reward per step, which is within `error` of the truth."""

    policy: TablePolicy = field(repr=False)
    reward: float
    error: float


class Stage(NamedTuple):
    """The solution on one grid, and the error that would be small enough."""

    bellman: Bellman
    values: np.ndarray
    reward: float
    error: float
    target: float


def solve(problem: Problem, *, tolerance: float = 4.5e-4) -> Optimum:
    """Find the optimum of a problem with convex penalties. Return noise does not change it.

    Grids are refined until `.error`, which covers the iteration and the grid, is within
    `tolerance` of the reward. A penalty that is not convex, or a problem with neither a limit nor
    a risk that grows faster than linearly, raises ValueError.
    """
    check_problem(problem)
    tolerance = checked("tolerance", tolerance, TOLERANCE)
    custom = (problem.cost + problem.risk).is_custom  # its body may have changed since last time
    return (_solve.__wrapped__ if custom else _solve)(replace(problem, noise=0), tolerance)


@lru_cache(maxsize=64)
def _solve(problem: Problem, tolerance: float) -> Optimum:
    last = stages(problem, tolerance)[-1]
    if last.error > last.target:
        warnings.warn(
            f"solve reached its largest grid with an error of {last.error:.2g} on a reward of "
            f"{last.reward:.6g}, which is above the tolerance of {tolerance:g}",
            stacklevel=3,
        )
    return Optimum(_policy(last, tolerance), last.reward, last.error)


def stages(problem: Problem, tolerance: float, discount: float = 1.0) -> list[Stage]:
    """Solutions on finer and finer grids. Their rewards are meaningful without a discount."""
    with _THREADS.limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        check_supported(problem)
        return list(_refine(*_first_grid(problem, tolerance, discount), tolerance))


def _free_gains(
    problem: Problem, predictors: np.ndarray, low: float, high: float, home: float = 0.0
) -> np.ndarray:
    """The most that a step could add to the reward of staying at `home`, were trading free."""
    sizes = probes(problem.risk, problem.limit + abs(home))[::-10]
    positions = (home + np.concatenate([-sizes, [0.0], sizes])).clip(low, high)
    risks = problem.risk(positions) - problem.risk(np.array([home]))
    return (np.outer(predictors, positions - home) - risks).max(axis=1)


def _reach(problem: Problem) -> float:
    """A size of predictor beyond which lies next to none of the reward."""
    predictors = np.arange(-20.0, 21.0)
    shares = _free_gains(problem, predictors, -problem.limit, problem.limit) * np.exp(
        -0.5 * predictors**2
    )
    return max(7.0, np.abs(predictors[shares > 1e-9 * shares.max()]).max(initial=0.0) + 1)


def _extent(problem: Problem, side: int, reach: float, cost_share: float) -> float:
    """The size at which the risk, plus a share of the cost, grows steeper than any predictor."""
    sizes = probes(problem.cost + problem.risk, problem.limit)
    penalties = problem.risk(side * sizes)
    if cost_share:
        penalties = penalties + cost_share * problem.cost(side * sizes)
    steep = ~(np.diff(penalties) < reach * np.diff(sizes))
    extent = sizes[1:][steep].min(initial=sizes[-1])
    if extent < problem.limit and not steep.any():
        raise ValueError(
            f"with risk={problem.risk!r}, positions may exceed {extent:g}: set max_position"
        )
    if extent < problem.limit and np.isinf(problem.risk(np.array([side * extent]))).any():
        raise ValueError(
            f"solve needs a finite risk, but {problem.risk!r} is infinite at {side * extent:.3g}: "
            "use max_position, or a steep finite penalty"
        )
    return extent


def _first_grid(problem: Problem, tolerance: float, discount: float) -> tuple[Bellman, np.ndarray]:
    """A coarse solution, on a range of positions widened until the policy keeps within it."""
    reach = _reach(problem)
    quadrature = Quadrature(problem.signal, reach, COARSEST)
    share = (1 - abs(problem.signal.rho)) / 4
    # Trading for free would never take positions beyond `widest`, and nor does the optimum.
    widest = np.array([_extent(problem, side, reach, 0.0) for side in (-1, 1)])
    widest = np.maximum(widest, widest.max() / 100 if widest.max() > 1e-11 else 1.0)
    widest = np.minimum(widest, problem.limit)
    first = max(_extent(problem, side, reach, share) for side in (-1, 1))
    ends = np.minimum(first if first > 1e-11 else np.inf, widest)
    # Nodes crowd towards 0, where a risk may have a kink.
    shape = np.append(8.0 ** np.arange(-3, 0) / 2, np.linspace(0, 1, 7)[1:])
    holdings, values = np.zeros(1), quadrature.knots[:, None]
    while True:
        home, previous = safest(problem.risk, -ends[0], ends[1]), holdings
        holdings = np.unique([*-ends[0] * shape, 0.0, home, *ends[1] * shape])
        table = slope_table(problem.cost, ends.sum(), -ends.sum(), ends.sum(), tolerance / 100)
        bellman = Bellman(problem, quadrature, holdings, table, discount, home)
        values = np.array([np.interp(holdings, previous, row) for row in values])
        free = quadrature.weights @ _free_gains(problem, quadrature.points, -ends[0], ends[1], home)
        for _ in range(2):  # the goal depends on the gain, which the first pass finds
            gain = quadrature.weights @ bellman.gains(values) + problem.cost(np.zeros(1))[0]
            floor = NEGLIGIBLE * (free + min(ends.sum(), 1.0))
            values, _ = bellman.converge(values, 0.01 * max(gain, floor))
        buys, sells = bellman.odds(values)
        cramped = (np.array([sells[0], buys[-1]]) > 1e-8) & (ends < widest)
        if not cramped.any():
            return bellman, values
        ends = np.where(cramped, np.minimum(3 * ends, widest), ends)


def _refine(bellman: Bellman, values: np.ndarray, tolerance: float) -> Iterator[Stage]:
    """Halve the predictor's spacing, and split the cells of holdings that need it, in turn."""
    problem, grid = bellman.problem, bellman.quadrature
    reach, (low, high) = grid.points[-1], bellman.holdings[[0, -1]]
    free = _free_gains(problem, grid.points, low, high, bellman.home)
    floor = NEGLIGIBLE * (grid.weights @ free + min(high - low, 1.0))
    ceiling = 2 * float(grid.weights @ free)
    tail = (free[0] + free[-1]) * np.exp(-0.5 * reach**2) / reach
    idle_cost = float(problem.cost(np.zeros(1))[0])
    idle_risk = float(problem.risk(np.array([bellman.home]))[0])

    def measure(values: np.ndarray) -> tuple[float, float]:
        """The reward, and the size to which its error is compared."""
        gain = min(float(bellman.quadrature.weights @ bellman.gains(values)), ceiling - idle_cost)
        return gain - idle_risk, max(min(abs(gain - idle_risk), gain + idle_cost), floor)

    rewards: list[float] = []
    care, size = np.ones(len(bellman.middles)), measure(values)[1]
    while True:
        accuracy = max(tolerance / 2, 0.02 / 4 ** len(rewards))
        for _ in range(60):
            goal = accuracy * size / 8
            values, iteration = bellman.converge(values, goal, care)
            reward, size = measure(values)
            exposure = bellman.exposure(values)
            if iteration <= goal:  # only a policy that has settled shows where positions go
                care = np.clip(10 * exposure, 1e-3, 1)
            between = bellman.back_up(bellman.middles)(values)
            cells = bellman.cell_errors(between - halfway(values), exposure) * 2 / 3
            states = len(grid.points) * len(bellman.holdings)
            if cells.sum() <= accuracy * size + 2 * iteration or states > LARGEST:
                break
            split = np.flatnonzero(cells > max(accuracy * size / len(cells), cells.max() / 30))
            holdings = np.insert(bellman.holdings, split + 1, bellman.middles[split])
            values = np.insert(values, split + 1, halfway(values)[:, split], axis=1)
            care = np.insert(care, split + 1, care[split])
            bellman = replace(bellman, holdings=holdings)

        # Halving the spacing quarters the error, but kinks make that uneven: trust no one change.
        rewards.append(reward)
        changes = np.abs(np.diff(rewards[-4:]))[::-1]
        spacing = (changes / 4 ** np.arange(len(changes))).max() if len(changes) > 1 else np.inf
        # `tail` is for predictors off the grid, and the last part for the table of cost slopes.
        error = float(spacing + cells.sum() + iteration + tail + tolerance * size / 20)
        if reward >= ceiling - idle_cost - idle_risk:  # only a blurred kink seems to gain so much
            error += ceiling
        yield Stage(bellman, values, reward, error, tolerance * size)
        if error <= tolerance * size or (states > LARGEST and len(rewards) > 2):
            return
        finer = Quadrature(problem.signal, reach, 2 * (len(grid.points) - 1))
        values = cubic(grid.knots, finer.knots) @ values
        bellman, grid = replace(bellman, quadrature=finer), finer


def _policy(stage: Stage, tolerance: float) -> TablePolicy:
    """The solution in smaller tables, since a policy loses only the square of an error in them."""
    problem, holdings = stage.bellman.problem, stage.bellman.holdings
    predictors, values = stage.bellman.quadrature.knots, stage.values
    slack = min(5 * tolerance, 0.03) * np.exp(predictors[:, None] ** 2 / 8)
    inner = np.abs(predictors) <= predictors[-1] - 1.5  # the outer rows feel the end of the grid
    while len(predictors) > 33:
        if (abs(halfway(values[::2].T).T - values[1::2]) > slack[1::2])[inner[1::2]].any():
            break
        predictors, values, slack, inner = (x[::2] for x in (predictors, values, slack, inner))
    predictors, values, slack = predictors[inner], values[inner], slack[inner]

    zero = np.searchsorted(holdings, 0.0)
    short = _corners(holdings[zero::-1], values[:, zero::-1], slack)
    long = _corners(holdings[zero:], values[:, zero:], slack)
    kept = np.union1d(zero - short, zero + long)

    span = np.ptp(holdings)
    with np.errstate(all="ignore"):
        largest = min(1e3 * span, 2 * problem.limit)
        table = slope_table(problem.cost, span, -largest, largest, tolerance / 4)
    arrays = (predictors, holdings[kept], values[:, kept].astype(np.float32, order="C"), *table)
    for array in arrays:
        array.setflags(write=False)  # every caller shares the cached solution
    return TablePolicy(*arrays, limits=problem.limits)


def _corners(x: np.ndarray, rows: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """Indices of a few columns, between which every row is a straight line to within `slack`."""
    kept = [0]
    for end in range(2, len(x)):
        start = kept[-1]
        share = (x[start:end] - x[start]) / (x[end] - x[start])
        line = np.outer(rows[:, start], 1 - share) + np.outer(rows[:, end], share)
        if (np.abs(line - rows[:, start:end]) > slack).any():
            kept.append(end - 1)
    return np.array([*kept, len(x) - 1])
