"""The compiled network and rollouts against plain torch and NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from plain_torch import Plain, shake
from scipy import stats

import portfolio_rl as prl
from portfolio_rl.learners.market import History, Market
from portfolio_rl.learners.networks.network import Network
from portfolio_rl.learners.networks.neural_policy import NeuralPolicy
from portfolio_rl.learners.parts.exploration import ActionNoise, ParameterNoise
from portfolio_rl.learners.parts.rollout import Episode
from portfolio_rl.learners.parts.truncated_normal import truncated_normal
from portfolio_rl.problem.limits import Limits


def generators(count):
    return [np.random.default_rng(seed) for seed in range(count)]


@pytest.mark.parametrize(("inputs", "width", "batch"), [(2, 16, 64), (3, 4, 32), (3, 40, 96)])
def test_outputs_and_gradients_match_torch(inputs, width, batch):
    network = shake(Network(generators(3), inputs, width, batch))
    upstream, *x = torch.randn(inputs + 1, 3, batch, generator=torch.Generator().manual_seed(1))
    x = [each.requires_grad_() for each in x]
    output = network(*x)
    by_weight, *by_input = torch.autograd.grad(output, [network.weights, *x], upstream)
    for agent in range(3):
        plain, own = Plain(network, agent), [each[agent].detach().requires_grad_() for each in x]
        expected = plain(*own)
        expected.backward(upstream[agent])
        torch.testing.assert_close(output[agent], expected, atol=1e-4, rtol=1e-4)
        assert by_weight[agent].numpy() == pytest.approx(plain.packed(lambda p: p.grad), abs=1e-3)
        for found, each in zip(by_input, own, strict=True):
            torch.testing.assert_close(found[agent], each.grad, atol=1e-4, rtol=1e-4)


def test_a_wrong_shape_never_reaches_the_kernel():
    with pytest.raises(ValueError, match="shape"):
        Network(generators(2), 2, 16, 64)(torch.zeros(2, 32), torch.zeros(2, 32))


def policy_and_actor(width=16):
    actor = shake(Network(generators(1), 2, width, 32))
    policy = NeuralPolicy.from_weights(actor.array[0], width, 3.0, 3.0, Limits(-4, 4))
    return replace(policy, zone=0.6), actor


def test_a_policy_is_its_network_in_the_problems_units():
    policy, actor = policy_and_actor()
    predictor, position = np.random.default_rng(0).normal(size=(2, 5, 7)) * 2
    wish = Plain(actor, 0)(torch.tensor(predictor).float(), torch.tensor(position / 3).float())
    trade = 3 * torch.nn.functional.softshrink(wish, 0.2).detach().numpy()
    expected = np.clip(position + trade, -4, 4) - position
    assert policy(predictor, position) == pytest.approx(expected, abs=1e-5)
    assert policy(predictor[0, 0], position[0, 0]) == pytest.approx(expected[0, 0], abs=1e-5)


def test_compiled_paths_match_calling_the_policy():
    policy, _ = policy_and_actor()
    predictors = np.random.default_rng(0).normal(size=(50, 37))
    positions = policy.positions(predictors, Limits(-0.4, 0.4))
    expected = np.clip(positions[:-1] + policy(predictors, positions[:-1]), -0.4, 0.4)
    assert positions[1:] == pytest.approx(expected, abs=1e-12)
    assert abs(positions).max() == 0.4


def play(noise, width=16):
    _, actor = policy_and_actor(width)
    episode = Episode(Market(prl.MAXPOS, [0]), noise, np.ones(1), [prl.MAXPOS.limits], width)
    return actor, episode.play(actor.array, 10_000)


@pytest.mark.parametrize("width", [4, 16, 40])
def test_a_training_rollout_is_the_actor_plus_autoregressive_noise(width):
    clock = np.arange(200.0)
    noise = ActionNoise(0.5, decay=0.01, reversion=0.1).noise(generators(1), clock, confined=False)
    actor, played = play(noise, width)
    drift = [0.0]
    for shock in noise.shocks[0]:
        drift.append(0.9 * drift[-1] + 0.5 * shock)
    state = [torch.tensor(each[0]).float() for each in played[:2]]
    added = played.trade[0] - Plain(actor, 0)(*state).detach().numpy()
    assert added == pytest.approx((0.001 + 0.999 * np.exp(-0.01 * clock)) * drift[1:], abs=1e-4)
    assert played.next_position == pytest.approx(np.clip(played.position + played.trade, -2, 2))
    cost = 4 * abs(played.next_position - played.position)
    assert played.reward == pytest.approx(played.next_position * played.predictor - cost)


def test_confined_noise_keeps_the_request_within_the_limit():
    _, played = play(ActionNoise().noise(generators(1), np.zeros(2000), confined=True))
    assert 1.9 < abs(played.position + played.trade).max() <= 2 + 1e-9


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (-6, 7), (3, 7), (-24, -20), (40, 44)])
def test_truncated_normal_matches_scipy(low, high):
    quantiles = np.array([0.001, 0.2, 0.5, 0.8, 0.999])
    found = sorted(truncated_normal(float(low), float(high), q) for q in quantiles)
    assert found == pytest.approx(stats.truncnorm(low, high).ppf(quantiles), abs=1e-3)


def test_parameter_noise_settles_at_its_size():
    _, actor = policy_and_actor()
    actors = ParameterNoise(size=0.05, decay=0, reversion=1).actors(generators(1), actor, 50)
    state = np.random.default_rng(5).normal(size=(2, 500))
    trades = [
        NeuralPolicy.from_weights(weights[0], 16, 1, 1, Limits())(*state)
        for weights in [actor.array, *[next(actors) for _ in range(600)][400:]]
    ]
    shifts = np.sqrt(((np.array(trades[1:]) - trades[0]) ** 2).mean(axis=1))
    assert np.median(shifts) == pytest.approx(0.05, rel=0.25)


def test_a_seeds_data_is_its_own_however_it_is_cut():
    problem = prl.Problem(prl.AR1(0.9), noise=10)
    predictors, returns = History(problem, range(16)).record(20_000)
    assert len(set(predictors[:, 1])) == len(set((returns - predictors[:, :-1])[:, 0])) == 16
    assert (returns - predictors[:, :-1]).std() == pytest.approx(10, rel=0.01)
    market = Market(problem, [3])
    market.advance(7)
    assert (market.advance(5)[0] == predictors[3, 7:13]).all()
    assert (market.rewards(1, np.ones((1, 5)))[0] == returns[3, 8:12]).all()
