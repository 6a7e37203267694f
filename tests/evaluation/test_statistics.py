import numpy as np
import pandas as pd
import pytest
from scipy.stats import trim_mean

from portfolio_rl.evaluation import statistics


def frame(scores, **columns):
    scores = np.array(scores, dtype=float)
    defaults = {"seed": range(len(scores)), "score": scores, "failed": ~(scores >= 0.5)}
    return pd.DataFrame(defaults | columns)


def test_failures_count_as_zero_at_worst_and_an_undefined_score_stays_undefined():
    assert statistics.floored(frame([1.01, 0.3, -50, np.nan])).tolist() == [1.01, 0.3, 0, 0]
    mean = statistics.summary(frame([1, 0.2, -np.inf, np.nan]))["mean"].item()
    assert mean == pytest.approx(0.3)
    assert np.isnan(statistics.summary(frame([np.nan, np.nan], failed=False))["mean"].item())


def test_interquartile_mean():
    values = np.random.default_rng(0).standard_normal((3, 16))
    assert statistics.interquartile_mean(values) == pytest.approx(trim_mean(values, 0.25, axis=1))
    assert statistics.interquartile_mean([12, 0, 6]) == pytest.approx(6)
    assert statistics.interquartile_mean([0, 0, 12]) == pytest.approx(2)
    assert statistics.interquartile_mean([0.7]) == pytest.approx(0.7)


def test_the_bootstrap_repeats_and_covers_with_eight_seeds():
    samples = np.random.default_rng(0).standard_normal((400, 8))
    low, high = np.transpose([statistics.bootstrap_interval(sample) for sample in samples])
    assert 0.92 <= np.mean((low < 0) & (high > 0)) <= 0.98
    assert statistics.bootstrap_interval(samples[0][::-1]) == (low[0], high[0])


def test_summary_by_group():
    table = statistics.summary(frame([1, 0.8, 0.9, np.nan], learner=list("bbaa")), "learner")
    assert table.index.tolist() == ["b", "a"]
    assert table.loc["a", ["agents", "mean", "worst", "failures"]].tolist() == [2, 0.45, 0, 1]
    assert table.loc["b", ["low", "iqm", "high"]].tolist() == pytest.approx([0.8, 0.9, 1])
    assert statistics.summary(frame([1, 0.5]))["mean"].item() == 0.75


def test_pairing_by_seed_finds_an_effect_that_the_spread_would_hide():
    scores = np.linspace(0.6, 0.9, 8)
    baseline, wobble = frame(scores), 0.002 * (-1) ** np.arange(8)
    better = frame(scores + 0.01 + wobble).iloc[::-1]
    difference = statistics.paired_difference(better, baseline)
    assert (difference.mean, difference.verdict) == (pytest.approx(0.01), "better")
    assert statistics.paired_difference(baseline, better.iloc[:6])[3:] == (6, "worse")
    assert statistics.paired_difference(frame(scores + wobble), baseline).verdict == (
        "no detectable effect"
    )
    assert statistics.paired_difference(better.iloc[:1], baseline).verdict == "undetermined"
    with pytest.raises(ValueError, match=r"variant must have .* one row for each seed"):
        statistics.paired_difference(pd.concat([better, better]), baseline)
