from dataclasses import replace

import numpy as np
import pytest
import torch
from plain_torch import Plain, shake

import portfolio_rl as prl
from portfolio_rl.learners.ddpg import Agents
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks import kernels
from portfolio_rl.learners.parts import barriers
from portfolio_rl.learners.parts.replay import Uniform, UniformBuffer
from portfolio_rl.learners.parts.rollout import Transitions


class PlainDDPG:
    """Algorithm 1's update for one agent, with `torch.nn` and `torch.optim`."""

    def __init__(self, agents, agent):
        self.actor, self.target_actor = (
            Plain(agents.actor, agent),
            Plain(agents.target_actor, agent),
        )
        self.critic = Plain(agents.critics[0], agent)
        self.target_critic = Plain(agents.target_critics[0], agent)
        self.optimisers = {
            self.actor: torch.optim.Adam(self.actor.parameters(), 1e-3),
            self.critic: torch.optim.Adam(self.critic.parameters(), 1e-2),
        }
        self.schedules = [
            torch.optim.lr_scheduler.StepLR(o, 2, 0.5) for o in self.optimisers.values()
        ]

    def descend(self, network, loss):
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
        self.optimisers[network].step()

    def update(self, predictor, position, trade, reward, *next_state, weights):
        with torch.no_grad():
            target = reward + 0.99 * self.target_critic(*next_state, self.target_actor(*next_state))
        errors = self.critic(predictor, position, trade) - target
        self.descend(self.critic, (weights * errors**2).mean() / 2)
        value = self.critic(predictor, position, self.actor(predictor, position))
        self.descend(self.actor, -value.mean())
        for schedule in self.schedules:
            schedule.step()
        pairs = (self.target_actor, self.actor, 0.3), (self.target_critic, self.critic, 0.1)
        for follower, leader, rate in pairs:
            for slow, fast in zip(follower.parameters(), leader.parameters(), strict=True):
                slow.data = rate * fast.data + (1 - rate) * slow.data
        return errors.detach()


def shaken_agents(**settings):
    agents = Agents(prl.DDPG(**settings), [np.random.default_rng(seed) for seed in range(3)])
    networks = [agents.actor, agents.target_actor, *agents.critics, *agents.target_critics]
    return agents, [shake(network, seed, size=0.1) for seed, network in enumerate(networks)]


def random_batch(seed):
    *fields, weights = torch.randn(7, 3, 512, generator=torch.Generator().manual_seed(seed))
    return Transitions(*fields), weights.sigmoid()


def test_population_updates_match_plain_torch():
    agents, networks = shaken_agents(halving=2)
    plains = [PlainDDPG(agents, agent) for agent in range(3)]
    for seed in range(5):
        batch, weights = random_batch(seed)
        errors = agents.update(batch, weights)
        for agent, plain in enumerate(plains):
            expected = plain.update(*[field[agent] for field in batch], weights=weights[agent])
            torch.testing.assert_close(errors[agent], expected, atol=1e-4, rtol=0)
            twins = plain.actor, plain.target_actor, plain.critic, plain.target_critic
            for network, twin in zip(networks, twins, strict=True):
                assert network.array[agent] == pytest.approx(twin.packed(), abs=2e-5)


def test_priorities_do_not_depend_on_importance_weights():
    batch, weights = random_batch(0)
    weighted, unweighted = (shaken_agents()[0].update(batch, each) for each in (weights, None))
    assert torch.equal(weighted, unweighted)


def test_td3_takes_the_lower_critic_and_delays_the_actor():
    agents, _ = shaken_agents(critics=2, actor_delay=2)
    batch, _ = random_batch(0)
    state = batch.next_predictor[1], batch.next_position[1]
    trade = Plain(agents.target_actor, 1)(*state)
    lower = torch.minimum(*[Plain(critic, 1)(*state, trade) for critic in agents.target_critics])
    torch.testing.assert_close(agents.target(batch)[1], batch.reward[1] + 0.99 * lower)
    for moves in (False, True):
        before = agents.actor.array.copy()
        agents.update(batch, None)
        assert (agents.actor.array != before).any() == moves


def test_one_agent_going_to_nan_leaves_the_others_alone():
    (healthy, _), (struck, _) = shaken_agents(), shaken_agents()
    struck.critics[0].array[1, 0] = np.nan
    for seed in range(3):
        for agents in (healthy, struck):
            agents.update(*random_batch(seed))
    assert np.isnan(struck.actor.array[1]).any()
    assert (struck.actor.array[[0, 2]] == healthy.actor.array[[0, 2]]).all()


def test_a_time_limit_is_not_the_end_of_the_task():
    class Constant(Market):
        def rewards(self, start, positions):
            return np.ones_like(positions[:, 1:])

    learner = prl.DDPG(
        unit=1, clip=1, reward_scale=1, discount=0.9, episode=5, period=5, halving=500,
        pretraining=100, batch=64, replay=Uniform(),
    )  # fmt: skip
    *_, last = learner.learn(Constant(prl.LINEAR_COST, [0]), 20_000, [np.random.default_rng(0)])
    states = np.random.default_rng(0).uniform(-1, 1, (3, 100))
    assert kernels.evaluate(last.extras["critic"][0], 16, *states) == pytest.approx(10, abs=0.3)


def stored(learner, problem, steps, monkeypatch):
    buffer = UniformBuffer([np.random.default_rng(0)], steps + learner.pretraining, learner.batch)
    monkeypatch.setattr(Uniform, "open", lambda *_: buffer)
    learner = replace(learner, replay=Uniform())
    list(learner.learn(Market(problem, [0]), steps, [np.random.default_rng(0)]))
    return Transitions(*buffer.rows[0].T)


def test_no_transition_crosses_a_reset(monkeypatch):
    learner = prl.DDPG(unit=1, episode=3, pretraining=3, batch=32)
    kept = stored(learner, prl.LINEAR_COST, 30, monkeypatch)
    assert not kept.position[::3].any()
    assert kept.next_position == pytest.approx(kept.position + kept.trade, abs=1e-5)


def test_the_barrier_is_charged_before_the_clip_and_the_cost_after(monkeypatch):
    learner = replace(prl.DDPG.from_paper(prl.MAXPOS), pretraining=10)
    monkeypatch.setattr(type(learner.exploration), "amplitude", lambda _, clock: 0 * clock + 3)
    kept = stored(learner, prl.MAXPOS, 200, monkeypatch)
    wanted = abs(kept.position + kept.trade)
    assert (wanted > 2.5).any()
    pnl = kept.next_position * kept.predictor - 4 * abs(kept.next_position - kept.position)
    barrier = 10 * (np.tanh(10 * (wanted - 2.5)) + 1)
    assert kept.reward == pytest.approx((pnl - barrier) / 10, abs=1e-4)


@pytest.mark.parametrize(
    ("barrier", "expected"),
    [
        (barriers.TanhBarrier(), [0, 0.00091, 0.04945, 10, 20]),
        (barriers.ConstantBarrier(), [0, 0, 20, 20, 20]),
        (barriers.ExponentialBarrier(), [0, 0, 1.71828, 11.18249, 20]),
    ],
)
def test_barriers(barrier, expected):
    assert barrier(np.array([0, 2, -2.2, 2.5, -900]), 2.0) == pytest.approx(expected, abs=1e-5)
