import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from portfolio_rl.learners.parts.replay import Prioritised, Uniform
from portfolio_rl.learners.parts.rollout import Transitions


def numbered(start, stop):
    return Transitions(*[np.arange(start, stop, dtype=float)[None] + k / 8 for k in range(6)])


def opened(settings, batch=512):
    return settings.open([np.random.default_rng(0)], 10**9, batch)


def counts(buffer, batches):
    drawn = [buffer.sample()[0].predictor[0].numpy().astype(int) for _ in range(batches)]
    return np.bincount(np.concatenate(drawn), minlength=buffer.size)


@pytest.mark.parametrize("settings", [Uniform(100), Prioritised(100)])
def test_the_oldest_go_first_and_rows_stay_whole(settings):
    buffer = opened(settings)
    buffer.add(numbered(0, 70), priorities=np.ones((1, 70)))
    buffer.add(numbered(70, 140))
    batch, _ = buffer.sample()
    assert all((field == batch.predictor + k / 8).all() for k, field in enumerate(batch))
    seen = counts(buffer, 50)
    assert not seen[:40].any()
    assert chisquare(seen[40:]).pvalue > 0.001


def test_draws_stay_proportional_after_a_million_updates():
    generator, size = np.random.default_rng(1), 3000
    buffer = opened(Prioritised(3 * size))
    buffer.add(numbered(0, size), priorities=np.ones((1, size)))
    priorities = np.ones(size)
    for _ in range(2000):
        buffer.slots = generator.integers(size, size=(1, 500))
        errors = 10 ** generator.uniform(-8, 6, (1, 500))
        buffer.reprioritise(torch.tensor(errors))
        priorities[buffer.slots[0]] = errors[0]

    masses = (priorities + 1e-8) ** 0.6
    assert buffer.tree.highest.item() == pytest.approx(masses.max())
    # Even a mark at the very end of the total mass finds a filled slot.
    assert buffer.tree.find(np.array([[0.0, 1 - 1e-16, 1.0]]), size)[0].max() < size
    seen = counts(buffer, 1000)
    assert len(seen) == size
    expected = seen.sum() * masses / masses.sum()
    rare = expected < 5
    pooled = [np.r_[each[~rare], each[rare].sum()] for each in (seen, expected)]
    assert chisquare(*pooled).pvalue > 0.001


def test_the_tree_finds_what_a_cumulative_sum_finds():
    generator, size = np.random.default_rng(2), 50_000
    buffer, masses = opened(Prioritised(size)), generator.exponential(size=size) ** 4
    buffer.tree.assign(np.arange(size)[None], masses[None])
    shares = np.sort(generator.random(4000))
    expected = np.searchsorted(masses.cumsum(), shares * masses.sum(), side="right")
    assert (buffer.tree.find(shares[None], size)[0][0] == expected).all()


def test_a_new_transition_gets_the_current_highest_priority():
    buffer = opened(Prioritised(10, alpha=1))
    buffer.add(numbered(0, 2), priorities=np.array([[-100.0, 2.0]]))
    buffer.slots = np.array([[0]])
    buffer.reprioritise(torch.tensor([[1.0]]))  # the highest falls from 100 to 2
    buffer.add(numbered(2, 3))
    assert counts(buffer, 20) / (20 * 512) == pytest.approx([0.2, 0.4, 0.4], abs=0.01)


@pytest.mark.parametrize(("progress", "beta"), [(0, 0.4), (0.5, 0.7), (1, 1)])
def test_importance_weights_are_annealed(progress, beta):
    buffer = opened(Prioritised(10))
    buffer.add(numbered(0, 2), priorities=np.array([[1.0, 32.0]]))  # masses 1 and 8
    batch, weights = buffer.sample(progress)
    assert weights.numpy() == pytest.approx(np.where(batch.predictor == 0, 1, 8**-beta))
