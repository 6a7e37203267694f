"""What the solver needs to know of a penalty, from its values alone: convexity, growth, slopes."""

import numpy as np

from portfolio_rl.penalties import Penalty, Term
from portfolio_rl.problem import Problem

STEEPEST = 1e9  # stands for a slope that overflows; no signal pays for as much


def is_custom(term: Term) -> bool:
    return any(isinstance(part, Penalty) for part in term.terms)


def probes(term: Term, bound: float) -> np.ndarray:
    """Sizes 1% apart, on every scale up to `bound`. A user's function is spared the extremes."""
    largest = min(bound, 1e12 if is_custom(term) else 1e60)
    smallest = 1e-12 * min(largest, 1.0)
    return np.geomspace(smallest, largest, int(100 * np.log(largest / smallest)))


def check_supported(problem: Problem) -> None:
    """Raise unless both penalties are convex and something keeps positions finite."""
    _check_convex("cost", problem.cost, 2 * problem.limit)
    _check_convex("risk", problem.risk, problem.limit)
    if problem.max_position is None and not all(_outgrows_lines(problem.risk, s) for s in (-1, 1)):
        raise ValueError(
            "solve needs a max_position, or a risk that grows faster than linearly on both sides, "
            f"such as Quadratic: with risk={problem.risk!r} the best position may be unbounded"
        )


def _check_convex(name: str, term: Term, bound: float) -> None:
    sizes = probes(term, bound)
    x = np.concatenate([-sizes[::-1], [0.0], sizes])
    values = term(x)
    share = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    chords = (1 - share) * values[:-2] + share * values[2:]
    # A function such as cosh(x) − 1 rounds by the size of its parts, not of its result.
    parts = np.abs(values[np.isfinite(values) & (np.abs(x) <= 1)]).max(initial=0.0)
    rounding = 1e-10 * np.abs(chords) + 1e-13 * min(max(parts, 1.0), 1e4)
    bulges = values[1:-1] > chords + rounding
    if bulges.any():
        raise ValueError(
            f"solve needs a convex {name}, or its optimum may be only local: "
            f"{term!r} is not convex near {min(x[1:-1][bulges], key=abs):.3g}"
        )
    if not np.isfinite(values[len(sizes)]):
        raise ValueError(f"solve needs a {name} that is finite at 0, which {term!r} is not")


def _outgrows_lines(term: Term, side: int) -> bool:
    sizes = probes(term, np.inf)
    far = sizes[np.isfinite(term(side * sizes))].max(initial=0.0)
    inner, outer = np.diff(term(side * far * np.array([0.25, 0.5, 1.0])))
    return bool(outer > 0 and outer > 2.001 * inner)


def slopes(term: Term, x: np.ndarray, scale: float, bound: float) -> np.ndarray:
    """Central differences, over a step far below `scale`, that never look beyond ±`bound`."""
    step = 1e-9 * scale + 1e-6 * np.abs(x)
    left, right = np.maximum(x - step, -bound), np.minimum(x + step, bound)
    result = (term(right) - term(left)) / (right - left)
    return np.clip(np.where(np.isnan(result), np.sign(x) * STEEPEST, result), -STEEPEST, STEEPEST)


def slope_table(
    cost: Term, scale: float, bound: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Trades up to ±`bound` and the cost's slopes, which are linear between them to `tolerance`.

    The trade 0 appears twice, with the slope on either side. Any other kink is closed in on.
    """
    sides = []
    for side in (-1, 1):
        x = side * np.geomspace(2e-9 * scale, bound, 4)
        slope = slopes(cost, x, scale, bound)
        for _ in range(60):
            probe = x[:-1] + 0.47 * np.diff(x)  # off centre, where a kink could hide
            exact = slopes(cost, probe, scale, bound)
            bent = np.abs(exact - slope[:-1] - 0.47 * np.diff(slope)) > tolerance * (1 + abs(exact))
            split = np.flatnonzero(bent & (abs(np.diff(x)) > 1e-9 * scale + 1e-6 * abs(probe)))
            if not split.size or len(x) > 50_000:
                break
            x = np.insert(x, split + 1, probe[split])
            slope = np.insert(slope, split + 1, exact[split])
        sides.append((np.append(0.0, x)[::side], np.append(slope[0], slope)[::side]))
    trades, costs = np.concatenate(sides, axis=1)
    return trades, np.maximum.accumulate(costs)
