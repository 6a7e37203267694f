"""What can be told of a penalty from its values alone: convexity, growth, minimum and slopes."""

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.penalties import Power, Short, Term

STEEPEST = 1e9  # stands for a slope that overflows; no signal of size 1 pays for as much
OVERFLOWING = 1e100  # a penalty that passes this before it is infinite has only overflowed
_PROBES_PER_E_FOLD = 100  # so neighbouring probes are 1% apart
_INSET = 1e-10  # a step in from an edge, as a share of its size, that rounding cannot undo


def probes(term: Term, bound: float) -> Floats:
    """Sizes 1% apart, on every scale up to `bound`. A user's function is spared the extremes."""
    extreme = 1e12 if term.is_custom else 1e40
    largest = min(bound, extreme)
    e_folds = np.log(extreme * max(largest, 1.0))
    return largest * np.exp(np.linspace(-e_folds, 0.0, int(_PROBES_PER_E_FOLD * e_folds)))


def _probe_points(term: Term, low: float, high: float) -> Floats:
    """Points from `low` to `high`, in order, at every scale of distance from the one nearest 0."""
    centre = min(max(0.0, low), high)
    sizes = probes(term, max(centre - low, high - centre))
    return np.unique((centre + np.concatenate([-sizes, [0.0], sizes])).clip(low, high))


def defined_range(term: Term, low: float, high: float) -> tuple[float, float]:
    """`low` and `high`, each moved just inside if the term has no value there, as x·log x at 0."""

    def inset(end: float) -> float:
        if np.isinf(end) or _is_finite_at(term, end):
            return 0.0
        return _INSET * max(abs(end), min(high - low, 1.0))

    return low + inset(low), high - inset(high)


def _is_finite_at(term: Term, x: float) -> bool:
    try:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(term(np.array([x]))[0]))
    except ValueError:  # a Penalty refuses to return NaN
        return False


def finite_reach(term: Term, inside: float, end: float) -> float:
    """How far towards `end` a convex term stays finite, from a point `inside` where it is."""
    if not term.is_custom:
        return end
    points = inside + np.sign(end - inside) * np.append(0.0, probes(term, abs(end - inside)))
    if np.isfinite(term(points)).all():
        return end
    for _ in range(4):  # each pass finds three more digits of the wall's place
        wall = np.isinf(term(points)).argmax()
        points = np.linspace(points[wall - 1], points[wall], 1001)
    return float(points[0] - _INSET * (points[0] - inside))


def check_convex_penalties(problem: Problem) -> None:
    """Raise unless the cost and the risk are convex wherever the limits let a policy go."""
    largest = problem.limits.largest_trade
    check_convex("cost", problem.cost, -largest, largest)
    check_convex("risk", problem.risk, problem.limits.low, problem.limits.high)


def check_convex(name: str, term: Term, low: float, high: float) -> None:
    """Raise unless the cost or risk called `name` is convex from `low` to `high`."""
    if all(map(_is_known_convex, term.terms)):
        return
    with np.errstate(all="ignore"):
        x = _probe_points(term, *defined_range(term, low, high))
        values = term(x)
        share = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
        chords = (1 - share) * values[:-2] + share * values[2:]
        rounding = 1e-10 * np.abs(chords) + _cancellation_noise(term, x[1:-1], values[1:-1])
        bulges = x[1:-1][values[1:-1] > chords + rounding]
    if bulges.size:
        raise ValueError(
            f"this needs a convex {name}, or the best policy found may be only a local optimum: "
            f"{term!r} is not convex near {min(bulges, key=abs):.3g}. Use Linear, Quadratic, "
            "Short, a Power with an exponent of 1 or more, or a convex Penalty. "
            "Of the learners, only DDPG does not assume convexity"
        )
    nearest = np.abs(x).argmin()
    if not np.isfinite(values[nearest]):
        raise ValueError(
            f"this needs a {name} that is finite at {x[nearest]:.3g}, which {term!r} is not: "
            "state limits with min_position, max_position and max_trade"
        )


def _is_known_convex(part: Term) -> bool:
    if isinstance(part, Power):
        return part.exponent >= 1 or part.coefficient == 0
    return isinstance(part, Short)


def _cancellation_noise(term: Term, x: Floats, values: Floats) -> float:
    """The rounding of a function such as cosh(x) − 1, which is that of its parts, not its result.

    It shows in second differences over steps far too short for curvature to show in. A kink or a
    jump shows there too, but only at a few points.
    """
    step = 1e-6 * np.minimum(np.abs(x), 100 * np.minimum(x - x[0], x[-1] - x))
    roughness = np.abs(term(x - step) - 2 * values + term(x + step))
    unexplained = roughness[np.isfinite(roughness) & (roughness > 1e-10 * np.abs(values))]
    if len(unexplained) < 20:
        return 0.0
    # A staircase that can be seen beside the values at ordinary sizes is meant, and is no rounding.
    ordinary = np.isfinite(values) & (np.abs(x) <= np.abs(x).min() + 1)
    return min(20 * np.median(unexplained), 1e-6 * np.abs(values[ordinary]).max(initial=0.0))


def outgrows_lines(term: Term, start: float, side: int) -> bool:
    """Whether a convex term's slope still rises far above (`side` 1) or below (−1) `start`."""
    if not term.is_custom:
        powers = [part for part in term.terms if isinstance(part, Power)]
        return any(part.coefficient > 0 and part.exponent > 1 for part in powers)
    sizes = probes(term, np.inf)
    far = sizes[np.isfinite(term(start + side * sizes))].max(initial=0.0)
    inner, outer = np.diff(term(start + side * far * np.array([0.25, 0.5, 1.0])))
    return bool(outer > 0 and outer > 2.001 * inner)  # a straight line gives exactly 2


def minimiser(term: Term, low: float, high: float) -> float:
    """Where a convex term is least, from `low` to `high`; of equal places, the one nearest 0."""
    best = min(max(0.0, low), high)
    if not term.is_custom:
        return best
    points = _probe_points(term, low, high)
    for _ in range(6):  # each pass finds three more digits, and a kink needs them all
        values = term(points)
        ties = np.flatnonzero(values == values.min())
        index = ties[np.abs(points[ties]).argmin()]
        so_far = term(np.array([best]))[0]
        if values[index] < so_far - 1e-14 * abs(so_far):
            best = float(points[index])
        points = np.linspace(points[max(index - 1, 0)], points[: index + 2][-1], 2001)
    return best


def _resolution(term: Term, scale: float, low: float, high: float) -> float:
    """The smallest step over which a penalty's slope stands clear of rounding."""
    if not term.is_custom:
        return 1e-15 * min(scale, 1e3)
    height = abs(term(np.clip([0.0], low, high))[0])
    return min(2e-9 * max(min(scale, 1.0), height), 1e-6 * scale)


def slopes(term: Term, x: Floats, scale: float, low: float, high: float) -> Floats:
    """A term's slopes at `x`, looking only from `low` to `high`.

    They are exact for the built-in terms. For a user's function they are central differences, over
    steps far finer than `scale`.
    """
    tiny = np.finfo(float).tiny
    x = x.clip(low + tiny, high - tiny)  # where the range ends at a kink at 0, take the inner side
    total = np.zeros_like(x)
    for part in term.terms:
        if isinstance(part, Power):
            size = part.coefficient * part.exponent * np.abs(x) ** max(part.exponent - 1, 0)
            total += np.sign(x) * size
        elif isinstance(part, Short):
            total -= part.coefficient * (x < 0)
        else:
            step = _resolution(part, scale, low, high) / 2 + 1e-8 * np.abs(x)
            left, right = np.maximum(x - step, low), np.minimum(x + step, high)
            total += (part(right) - part(left)) / (right - left)
    overflowed = np.isnan(total)
    return np.where(overflowed, np.sign(x) * STEEPEST, total).clip(-STEEPEST, STEEPEST)


def slope_table(
    cost: Term, scale: float, low: float, high: float, tolerance: float
) -> tuple[Floats, Floats]:
    """Trades from `low` to `high` and the cost's slopes, linear between them to `tolerance`.

    The trade 0 appears twice, with the slope on either side. Any other kink is closed in on. The
    table goes on level to four times each bound, which leaves it to a limit to stop a trade.
    """
    sales, sale_slopes = _one_side(cost, low, scale, low, high, tolerance)
    purchases, purchase_slopes = _one_side(cost, high, scale, low, high, tolerance)
    trades = np.concatenate([sales[::-1], purchases])
    marginal_costs = np.concatenate([sale_slopes[::-1], purchase_slopes])
    return trades, np.maximum.accumulate(marginal_costs)  # rounding must not make a slope fall


def _one_side(
    cost: Term, bound: float, scale: float, low: float, high: float, tolerance: float
) -> tuple[Floats, Floats]:
    """The part of a `slope_table` from 0 outwards to `bound`. Intervals that bend are split."""
    split_at = 0.47  # off centre, since a kink at the centre would look straight
    most_passes, most_nodes = 60, 50_000  # only rounding noise would ask for more
    finest = _resolution(cost, min(scale, 1e3 * abs(bound)), low, high)
    x = np.sign(bound) * np.geomspace(finest, abs(bound), 4)
    slope = slopes(cost, x, scale, low, high)
    for _ in range(most_passes):
        between = x[:-1] + split_at * np.diff(x)
        exact = slopes(cost, between, scale, low, high)
        straight = slope[:-1] + split_at * np.diff(slope)
        bent = np.abs(exact - straight) > tolerance * (1 + np.abs(exact))
        wide = np.abs(np.diff(x)) > finest + 1e-6 * np.abs(between)
        split = np.flatnonzero(bent & wide)
        if not split.size or len(x) > most_nodes:
            break
        x = np.insert(x, split + 1, between[split])
        slope = np.insert(slope, split + 1, exact[split])
    return np.concatenate([[0.0], x, 4 * x[-1:]]), np.concatenate([slope[:1], slope, slope[-1:]])
