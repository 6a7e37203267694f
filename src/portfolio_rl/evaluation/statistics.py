"""Averages over agents, each with an interval (after Agarwal et al. 2021, arXiv 2108.13264).

A `scores` frame is what `score` returns: it has a row for each agent, with `score` and `failed`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtrit

from portfolio_rl.arrays import Numbers

RESAMPLES = 10_000


def floored(scores: pd.DataFrame) -> pd.Series:
    """Scores as they enter averages: at least 0, and 0 for a failed agent that has none."""
    return scores["score"].mask(scores["failed"] & scores["score"].isna(), 0.0).clip(lower=0.0)


def interquartile_mean(values: ArrayLike, axis: int = -1) -> Numbers:
    """The mean of the middle half. A value astride a quartile counts in part."""
    ordered = np.moveaxis(np.sort(values, axis), axis, -1)
    edges = np.linspace(0, 1, ordered.shape[-1] + 1).clip(0.25, 0.75)
    return ordered @ (2 * np.diff(edges))


def bootstrap_interval(
    values: ArrayLike, statistic: Callable[..., Numbers] = np.mean, seed: int = 0
) -> tuple[float, float]:
    """A 95% interval for `statistic(values, axis=-1)`; NaN with fewer than two values.

    The plain percentile interval is too narrow for the few seeds of a study, so it is widened as
    Student's t widens a normal interval (Hesterberg's expanded percentile interval).
    """
    values = np.sort(np.asarray(values, dtype=float))  # so that the order of rows is immaterial
    n = len(values)
    if n < 2:
        return np.nan, np.nan
    resamples = np.random.default_rng(seed).choice(values, (RESAMPLES, n))
    tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
    low, high = np.quantile(statistic(resamples, axis=-1), [tail, 1 - tail])
    return float(low), float(high)


def summary(scores: pd.DataFrame, by: str | Sequence[str] = ()) -> pd.DataFrame:
    """For each group, in order of appearance: `agents`, the floored scores' `mean` with its
    interval from `low` to `high`, their `iqm` and `worst`, and the number of `failures`.
    """

    def describe(group: pd.DataFrame) -> dict[str, float]:
        values = floored(group).to_numpy(float)
        low, high = bootstrap_interval(values)
        return {
            "agents": len(values),
            "mean": values.mean(),
            "iqm": interquartile_mean(values),
            "low": low,
            "high": high,
            "worst": values.min(),
            "failures": int(group["failed"].sum()),
        }

    if scores.empty:
        raise ValueError("scores must have at least one row")
    names = [by] if isinstance(by, str) else list(by)
    if not names:
        return pd.DataFrame([describe(scores)], ["all"])
    groups = scores.groupby(names, sort=False, dropna=False, observed=True)
    rows = [dict(zip(names, key, strict=True)) | describe(group) for key, group in groups]
    return pd.DataFrame(rows).set_index(names)


class Difference(NamedTuple):
    """A mean difference in floored score, its 95% interval, and what that says."""

    mean: float
    low: float
    high: float
    pairs: int
    verdict: str  # "better", "worse", "no detectable effect" or "undetermined"


def paired_difference(variant: pd.DataFrame, baseline: pd.DataFrame) -> Difference:
    """Variant less baseline, seed by seed, over the seeds that both have."""
    for name, scores in (("variant", variant), ("baseline", baseline)):
        if "seed" not in scores or not scores["seed"].is_unique:
            raise ValueError(f"{name} must have a seed column, and one row for each seed")
    first, second = (floored(scores.set_index("seed")) for scores in (variant, baseline))
    first, second = first.align(second, join="inner")
    if first.empty:
        raise ValueError("variant and baseline must have seeds in common")
    differences = (first - second).to_numpy(float)
    low, high = bootstrap_interval(differences)
    if np.isnan(low):  # one pair, or an undefined score
        verdict = "undetermined"
    elif low > 0:
        verdict = "better"
    elif high < 0:
        verdict = "worse"
    else:
        verdict = "no detectable effect"
    return Difference(float(differences.mean()), low, high, len(differences), verdict)
