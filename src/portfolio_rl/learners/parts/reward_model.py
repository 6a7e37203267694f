"""Split observed rewards into the three parts of eq. 5, by weighted least squares.

    reward ≈ slope·p·π′ − cost(a) − risk(π′)

The cost and the risk are convex splines. Each may have a kink at 0, and gains a kink or a knot
wherever else the data call for one. The regression works in natural units of position and trade.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls

from portfolio_rl.arrays import Floats, Integers
from portfolio_rl.compiled import compiled
from portfolio_rl.learners.parts.breakpoints import KINK, KNOT, find_breakpoints
from portfolio_rl.learners.parts.reward_parts import RewardParts
from portfolio_rl.learners.parts.scales import Scales
from portfolio_rl.learners.parts.spline import EXTENT, MIDDLES, Spline, bend
from portfolio_rl.problem.limits import Limits

_ROUGHNESS = 0.3  # the expected change of curvature from one bend to the next, in typical returns
_ASYMMETRY = 0.1  # the expected gap in curvature between buying and selling, likewise
_CLEAR = 5.0  # standard errors, beyond which the data overrule those expectations
_MISFIT = 0.2  # the splines' own error counts as the return noise of so large a position
_OUTLYING = 6.0  # times the median size of a penalty with its noise; noise seldom gets so far
_NEGLIGIBLE = 5e-4  # a misfit, as a share of a typical gain, that needs no further breakpoint
_SAMPLE = 1500  # the first steps, which range widest, and as many spread over all
_CHUNK = 2048  # steps at a time, so that the design stays in the processor's cache
_FEWEST_STEPS = 50  # about two for each coefficient

# The regression's first columns take either sign. The risk's bends follow, then the cost's.
SLOPE, LEVEL, RISK_TILT, COST_TILT = range(4)
_SIGNED = 4
_HELD, _TRADE = range(2)  # the rows of `Steps.natural`


class Steps(NamedTuple):
    """One agent's steps of experience, each field [step]."""

    predictor: Floats
    trade: Floats  # that took place
    held: Floats  # the position after it
    reward: Floats

    def take(self, which: slice | Integers) -> "Steps":
        return Steps(*(field[which] for field in self))

    def natural(self, scales: Scales) -> Floats:
        """The positions held and the trades [2, step], in natural units."""
        return np.array([(self.held - scales.centre) / scales.position, self.trade / scales.trade])


class RewardModel(NamedTuple):
    """One agent's fit, in the natural units `scales`."""

    scales: Scales
    risk: Spline
    cost: Spline
    coefficients: Floats
    slope_error: float

    def parts(self, box: Limits) -> RewardParts:
        """The fitted reward within `box`, in the problem's units."""
        scales, found, largest = self.scales, self.coefficients, box.largest_trade
        risk_rises, cost_rises = np.split(found[_SIGNED:], [len(self.risk.bends)])
        risk = self.risk.slopes(
            found[RISK_TILT], risk_rises, scales.centre, scales.position, box.low, box.high
        )
        cost = self.cost.slopes(found[COST_TILT], cost_rises, 0.0, scales.trade, -largest, largest)
        slope = found[SLOPE]
        cost, risk = cost.without_tilt().simplified(abs(slope)), risk.simplified(abs(slope))
        return RewardParts(
            slope, self.slope_error, cost, risk, self.slope_error * scales.exposure, box
        )


def fit_rewards(
    steps: Steps, scales: Scales, last_slope: float, weighted: bool = True, kinked: bool = True
) -> RewardModel:
    """Fit one agent's steps. With too few in the splines' range to tell anything, every part is 0.

    `last_slope` is that of the fit before, which serves to judge what is a large penalty.
    """
    usable = (abs(steps.natural(scales)) <= EXTENT).all(axis=0) & np.isfinite(steps.reward)
    steps = steps.take(np.flatnonzero(usable))
    count = len(steps.reward)
    risk = cost = Spline()
    if count < _FEWEST_STEPS:
        return RewardModel(scales, risk, cost, np.zeros(_SIGNED + 2 * len(risk.bends)), 0.0)

    # The reward's noise is the return's, times the position.
    weights = 1 / np.hypot(_MISFIT, steps.held / scales.position) if weighted else np.ones(count)
    sample = np.union1d(
        np.arange(min(count, _SAMPLE)), np.linspace(0, count - 1, _SAMPLE, dtype=int)
    )
    weights *= _outlier_weights(steps, weights, sample, last_slope)
    if kinked:
        risk, cost = _splines(steps.take(sample), weights[sample], scales, abs(last_slope))

    gram, bends = np.zeros(()), (risk.bends, cost.bends)
    for start in range(0, count, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        design = _design(steps.take(chunk), weights[chunk], scales, *bends)
        gram = gram + design @ design.T
    return RewardModel(
        scales, risk, cost, *_regress(gram, count, _priors(risk, cost), scales.exposure)
    )


def _outlier_weights(steps: Steps, weights: Floats, sample: Integers, last_slope: float) -> Floats:
    """1 for an ordinary step, and less for one that is deep in a steep penalty.

    There a spline need only be right to within some per cent, which must not spoil it elsewhere.
    """
    penalties = last_slope * steps.predictor * steps.held - steps.reward
    least = np.quantile(penalties[sample], 0.25)  # about that of the best steps, despite the noise
    penalties = weights * (penalties - least)
    ordinary = _OUTLYING * np.median(abs(penalties[sample]))
    return ordinary / np.maximum(penalties, ordinary) if ordinary > 0 else np.ones(len(weights))


def _splines(
    steps: Steps, weights: Floats, scales: Scales, typical_return: float
) -> tuple[Spline, Spline]:
    """The risk's spline and the cost's: with kinks at 0, and the breakpoints that `steps` show."""
    risk, cost = Spline(), Spline().adding(kinks=[0.0])
    if steps.held.min() < 0 < steps.held.max():
        risk = risk.adding(kinks=[-scales.centre / scales.position])

    design = _design(steps, weights, scales, risk.bends, cost.bends)
    negligible = _NEGLIGIBLE * typical_return * float(np.median(weights))
    found = find_breakpoints(design[:-1], -design[-1], steps.natural(scales), weights, negligible)

    def places(variable: int, power: int) -> list[float]:
        return [
            point.place for point in found if (point.variable, point.power) == (variable, power)
        ]

    return risk.adding(places(_HELD, KNOT), places(_HELD, KINK)), cost.adding(
        places(_TRADE, KNOT), places(_TRADE, KINK)
    )


@compiled
def _design(
    steps: Steps, weights: Floats, scales: Scales, risk_bends: Floats, cost_bends: Floats
) -> Floats:
    """The weighted regression [column, step], per natural position. Its last row is the reward."""
    held = (steps.held - scales.centre) / scales.position
    trade = steps.trade / scales.trade
    trade_weights = weights * (scales.trade / scales.position)

    design = np.empty((_SIGNED + len(risk_bends) + len(cost_bends) + 1, len(held)))
    design[SLOPE] = weights * steps.predictor * steps.held / scales.position
    design[LEVEL] = weights
    design[RISK_TILT] = -weights * held
    design[COST_TILT] = -trade_weights * trade
    column = _SIGNED
    for bends, x, factors in ((risk_bends, held, weights), (cost_bends, trade, trade_weights)):
        for start, stop in bends:
            for step in range(len(x)):
                design[column, step] = -factors[step] * bend(x[step], start, stop)
            column += 1
    design[column] = weights * steps.reward / scales.position
    return design


def _priors(risk: Spline, cost: Spline) -> Floats:
    """Mixes of coefficients [prior, column], each expected to be no larger than a typical return.

    The risk has little tilt, neighbouring bends curve alike, and buying costs much as selling does.
    """
    tilt = np.eye(_SIGNED)[RISK_TILT]
    risk_changes = np.diff(risk.curvatures(), axis=0) / _ROUGHNESS
    cost_changes = np.diff(cost.curvatures(), axis=0) / _ROUGHNESS
    asymmetries = (cost.curvatures_at(MIDDLES) - cost.curvatures_at(-MIDDLES)) / _ASYMMETRY
    return block_diag(tilt, risk_changes, np.vstack([cost_changes, asymmetries]))


def _regress(gram: Floats, count: int, priors: Floats, exposure: float) -> tuple[Floats, float]:
    """The coefficients, and the slope's standard error, from the design's Gram matrix."""
    square, moment, total = gram[:-1, :-1], gram[:-1, -1], gram[-1, -1]
    # A trace of ridge, for columns that the data do not reach or that others span.
    square = square + np.diag(1e-12 * square.diagonal() + 1e-14 * square[LEVEL, LEVEL])

    # Ordinary least squares first, to learn the size of the noise and of the returns.
    plain = np.linalg.solve(square, moment)
    variance = max(total - moment @ plain, 0) / max(count - len(plain), 1)
    covariance = variance * np.linalg.inv(square)
    slope_error = math.sqrt(abs(covariance[SLOPE, SLOPE]))
    typical_return = math.hypot(plain[SLOPE], exposure * slope_error) or 1.0

    # Each prior is as wide as a typical return, or as far as the data clearly depart from it.
    errors = np.sqrt(abs(np.einsum("pc,cd,pd->p", priors, covariance, priors)))
    widths = np.maximum(typical_return, abs(priors @ plain) - _CLEAR * errors)
    # The priors weigh as much as the noise does, and a little even where there is none.
    noise = math.sqrt(variance + 1e-8 * typical_return**2)
    priors = priors * (noise / widths)[:, None]
    return _convex_least_squares(square + priors.T @ priors, moment), slope_error


def _convex_least_squares(square: Floats, moment: Floats) -> Floats:
    """Solve the normal equations as nearly as can be, with no bend's coefficient below 0."""
    root = cholesky(square + np.diag(1e-12 * square.diagonal()))  # rounding must leave it positive
    target = solve_triangular(root, moment, trans="T")
    size = np.linalg.norm(target) or 1.0  # so that the tolerance suits any unit of money
    # A coefficient of either sign is the difference of two that are not negative.
    signs = np.c_[np.eye(len(moment)), -np.eye(len(moment), _SIGNED)]
    parts, _ = nnls(root @ signs, target / size, maxiter=2000)
    return size * signs @ parts
