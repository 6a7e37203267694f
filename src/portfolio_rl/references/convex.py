"""What the solver needs to know of a penalty, from its values alone: convexity, growth, slopes."""

import numpy as np

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.penalties import Power, Term

STEEPEST = 1e9  # stands for a slope that overflows; no signal pays for as much


def probes(term: Term, bound: float) -> np.ndarray:
    """Sizes 1% apart, on every scale up to `bound`. A user's function is spared the extremes."""
    largest = min(bound, 1e12 if term.is_custom else 1e60)
    span = np.log(1e12 * max(largest, 1.0))
    return largest * np.exp(np.linspace(-span, 0.0, int(100 * span)))


def check_supported(problem: Problem) -> None:
    """Raise unless both penalties are convex and something keeps positions finite."""
    check_convex("cost", problem.cost, -2 * problem.limit, 2 * problem.limit)
    check_convex("risk", problem.risk, -problem.limit, problem.limit)
    if problem.max_position is None and not all(_outgrows_lines(problem.risk, s) for s in (-1, 1)):
        raise ValueError(
            "solve needs a max_position, or a risk that grows faster than linearly on both sides, "
            f"such as Quadratic: with risk={problem.risk!r} the best position may be unbounded"
        )


def check_convex(name: str, term: Term, low: float, high: float) -> None:
    if all(isinstance(part, Power) and part.exponent >= 1 for part in term.terms):
        return
    sizes = probes(term, max(-low, high))
    x = np.unique(np.concatenate([-sizes, [0.0], sizes]).clip(low, high))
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
    if not np.isfinite(values[abs(x).argmin()]):
        raise ValueError(f"solve needs a {name} that is finite at 0, which {term!r} is not")


def _outgrows_lines(term: Term, side: int) -> bool:
    sizes = probes(term, np.inf)
    far = sizes[np.isfinite(term(side * sizes))].max(initial=0.0)
    inner, outer = np.diff(term(side * far * np.array([0.25, 0.5, 1.0])))
    return bool(outer > 0 and outer > 2.001 * inner)


def safest(risk: Term, low: float, high: float) -> float:
    """The position strictly between `low` and `high` with the least risk; 0 if that is as good."""
    best, step = 0.0, (high - low) / 10_000
    choices = np.linspace(low + step, high - step, 9_999)
    for _ in range(5 if risk.is_custom else 0):  # a kink must be found to the last digits
        risks, least = risk(choices), risk(np.array([best]))[0]
        if risks.min() < least - 1e-14 * abs(least):
            best = float(choices[risks.argmin()])
        choices = (best + np.linspace(-step, step, 2001)).clip(choices[0], choices[-1])
        step /= 1000
    return best


def _resolution(term: Term, scale: float) -> float:
    """The smallest size at which a penalty's slope stands clear of rounding."""
    if not term.is_custom:
        return 1e-15 * min(scale, 1e3)
    return min(2e-9 * max(min(scale, 1.0), abs(term(np.zeros(1))[0])), 1e-6 * scale)


def slopes(term: Term, x: np.ndarray, scale: float, low: float, high: float) -> np.ndarray:
    """Exact for powers. Otherwise central differences, far finer than `scale`, `low` to `high`."""
    total = np.zeros_like(x)
    for part in term.terms:
        if isinstance(part, Power):
            total += np.where(x == 0, 0.0, part.exponent * part(x) / x)
        else:
            step = _resolution(part, scale) / 2 + 1e-8 * np.abs(x)
            left, right = np.maximum(x - step, low), np.minimum(x + step, high)
            total += (part(right) - part(left)) / (right - left)
    return np.clip(np.where(np.isnan(total), np.sign(x) * STEEPEST, total), -STEEPEST, STEEPEST)


def slope_table(
    cost: Term, scale: float, low: float, high: float, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Trades from `low` to `high` and the cost's slopes, linear between them to `tolerance`.

    The trade 0 appears twice, with the slope on either side. Any other kink is closed in on.
    """
    sides, finest = [], _resolution(cost, scale)
    for side, bound in (-1, -low), (1, high):
        x = side * np.geomspace(finest, bound, 4)
        slope = slopes(cost, x, scale, low, high)
        for _ in range(60):
            probe = x[:-1] + 0.47 * np.diff(x)  # off centre, where a kink could hide
            exact = slopes(cost, probe, scale, low, high)
            bent = np.abs(exact - slope[:-1] - 0.47 * np.diff(slope)) > tolerance * (1 + abs(exact))
            split = np.flatnonzero(bent & (abs(np.diff(x)) > finest + 1e-6 * abs(probe)))
            if not split.size or len(x) > 50_000:
                break
            x = np.insert(x, split + 1, probe[split])
            slope = np.insert(slope, split + 1, exact[split])
        # Going on past the bound leaves it to the position limit to stop a trade.
        sides.append(np.array([[0.0, *x, 4 * x[-1]], [slope[0], *slope, slope[-1]]])[:, ::side])
    trades, costs = np.concatenate(sides, axis=1)
    return trades, np.maximum.accumulate(costs)
