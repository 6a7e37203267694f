"""Compare learners from their scores: frames with the columns of agents.csv go in."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from portfolio_rl.evaluation.statistics import paired_difference, summary


def differences(scores: pd.DataFrame, baseline: str, variants: Iterable[str]) -> pd.DataFrame:
    """Each variant less the baseline, seed by seed, in each setting where it ran. In per cent."""
    rows = []
    for variant in variants:
        for (problem, noise), setting in scores.groupby(["problem", "noise"], sort=False):
            old, new = (setting[setting["learner"] == name] for name in (baseline, variant))
            if len(new):
                found = paired_difference(new, old)
                before, after = summary(old).iloc[0], summary(new).iloc[0]
                numbers = np.array([before["mean"], after["mean"], *found[:3]])
                failures = f"{before['failures']:.0f} → {after['failures']:.0f}"
                rows.append([variant, problem, noise, *100 * numbers, failures, found.verdict])
    names = ["variant", "problem", "noise", "before", "after", "difference", "low", "high"]
    return pd.DataFrame(rows, columns=[*names, "failures", "verdict"])


def tally(verdicts: pd.Series) -> str:
    """Such as "better in 1 and no detectable effect in 5, of 6 settings"."""
    parts = [f"{verdict} in {count}" for verdict, count in sorted(verdicts.value_counts().items())]
    if len(parts) == 1:
        return f"{verdicts.iloc[0]} in {'both' if len(verdicts) == 2 else 'all'} settings"
    return f"{', '.join(parts[:-1])} and {parts[-1]}, of {len(verdicts)} settings"


def crossing(x: ArrayLike, y: ArrayLike, level: float) -> float:
    """The x at which y, followed in the order given, first falls below `level`.

    It is interpolated in log(1 + x); −∞ if y starts below the level, and ∞ if it never gets there.
    """
    logs, y = np.log1p(np.asarray(x, float)), np.asarray(y, float)
    below = np.flatnonzero(y < level)
    if not below.size or below[0] == 0:
        return -np.inf if below.size else np.inf
    pair = [below[0], below[0] - 1]
    return float(np.expm1(np.interp(level, y[pair], logs[pair])))
