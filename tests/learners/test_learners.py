"""What every learner promises, and what each of the better ones may know."""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from plain_torch import shake

import portfolio_rl as prl
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.parts import marginal_actor as marginal
from portfolio_rl.learners.parts.exploration import ParameterNoise
from portfolio_rl.learners.parts.marginal_actor import MarginalActor, tensor
from portfolio_rl.learners.parts.reward_parts import RewardParts
from portfolio_rl.learners.parts.scales import Scales
from portfolio_rl.learners.parts.windows import Windows
from portfolio_rl.learners.pathwise import worth_along_paths
from portfolio_rl.learners.population import Checkpoint, train_population
from portfolio_rl.problem.limits import Limits
from portfolio_rl.problem.random_streams import Stream, draw_paths
from portfolio_rl.problem.simulation import simulate

MIXED = prl.Problem(prl.AR1(0.9), prl.Linear(1) + prl.Power(0.5, 1.5), prl.Quadratic(0.1), 3, 1)
NEURAL = [
    prl.DDPG(pretraining=500),
    prl.DDPG(pretraining=500, critics=2, target_smoothing=0.2, exploration=ParameterNoise()),
    prl.PostDecision(effort=0.3),
    prl.Pathwise(effort=0.3),
]
BETTER = [prl.PostDecision(), prl.Pathwise()]


def share(problem, policies):
    return prl.score(problem, policies, paths=64, steps=2000).score.min()


@pytest.mark.parametrize("learner", NEURAL)
def test_an_agents_bits_depend_on_its_seed_alone(learner):
    together = train_population(MIXED, learner, range(16), 2000)
    np.random.seed(1)  # noqa: NPY002
    torch.manual_seed(1)
    alone = train_population(MIXED, learner, [3], 2000)
    assert (alone.policies[0].weights == together.policies[3].weights).all()
    assert (alone.rewards[0] == together.rewards[3]).all()
    assert len({policy.weights.tobytes() for policy in together.policies}) == 16
    assert np.random.random() == np.random.RandomState(1).random()  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), torch.Generator().manual_seed(1).get_state())


@pytest.mark.parametrize("learner", [*NEURAL, prl.FitThenSolve()])
@pytest.mark.parametrize("steps", [1, 77])
def test_very_short_runs_give_a_policy(learner, steps):
    population = train_population(MIXED, learner, [0], steps)
    assert population.checkpoints[-1] == steps
    assert np.isfinite(population.rewards).all()


@pytest.mark.parametrize("learner", [*BETTER, prl.FitThenSolve()])
@pytest.mark.parametrize(
    "problem",
    [
        prl.MAXPOS,
        MIXED,
        replace(prl.LINEAR_COST, risk=prl.Quadratic(100)),
        prl.Problem(prl.AR1(-0.5), prl.Quadratic(0.01), prl.Quadratic(0.01)),
        prl.Problem(prl.AR1(0.8), prl.Linear(1), prl.Penalty(lambda x: np.expm1(x) + x * x / 4)),
    ],
)
def test_better_learners_come_close_at_any_scale(learner, problem):
    assert share(problem, train_population(problem, learner, [100], 14_000).policies) > 0.95


@pytest.mark.parametrize(
    ("size", "money", "limits"),
    [(0.003, 1, {}), (100, -1e-3, {}), (1, 100, {"min_position": 0}), (1, 1, {"max_trade": 0.2})],
)
def test_ddpg_finds_its_own_units(size, money, limits):
    cost, risk = (prl.Quadratic(abs(money) * k / size) for k in (1, 0.3))
    problem = prl.Problem(money * prl.AR1(0.9), cost, risk, **limits)
    policies = train_population(problem, prl.DDPG(), range(100, 105), 50_000).policies
    assert prl.score(problem, policies, paths=64, steps=2000).score.median() > 0.5  # seeds vary


def test_post_decision_learns_from_transitions_alone():
    class Stranger:
        """The paper's linear-cost problem with no library object in it to look into."""

        __slots__ = ("generator", "path")
        limits = Limits()

        def advance(self, steps):
            self.path = self.path[-1:]
            for shock in self.generator.normal(size=steps):
                self.path.append(0.9 * self.path[-1] + 0.19**0.5 * shock)
            return np.array([self.path])

        def rewards(self, start, positions):
            held = positions[:, 1:]
            gain = held * self.path[start : start + held.shape[1]]
            return gain - 4 * abs(np.diff(positions)) - 0.3 * held**2

    market = Stranger()
    market.generator, market.path = np.random.default_rng(0), [0.0]
    *_, last = prl.PostDecision().learn(market, 30_000, [np.random.default_rng(0)])
    assert share(prl.LINEAR_COST, last.policies) > 0.98


def test_the_pathwise_gradient_is_that_of_the_simulated_reward():
    window, paths, generator = 12, 32, np.random.default_rng(0)
    problem = replace(MIXED, risk=MIXED.risk + prl.Short(0.3), max_position=0.8, max_trade=0.7)
    scales = Scales(0.0, 1.0, 1.0, 1.0)
    parts = RewardParts.known(1, 0, problem.cost, problem.risk, problem.limits, price=1)
    actor = MarginalActor(prl.Pathwise(), [generator], window * paths)
    shake(actor.network, size=0.05)
    first, second, third = np.split(actor.network.array[0, :337], [48, 320])
    first[[0, 16, 32]], second[0], third[0] = (1.5, -0.4, 9), 1, 1  # wish ≈ 1.5·p − 0.4·π
    third[-1] -= actor.network.constant(*torch.zeros(2, 1, window * paths))[0, 0].item()
    actor.adopt([scales], [parts])
    predictors, returns = generator.normal(size=(2, 1, window, paths)) * 1.5
    windows = Windows(actor, [generator], window, paths, start=0.0)
    decision = windows.replay(predictors)
    worth = worth_along_paths(windows, decision, tensor(returns).flatten(1))[0, :paths].numpy()
    assert {0, 1} < set(decision.carry.flatten().tolist())

    (policy,), last_price = actor.policies(), decision.price[0, -paths:].numpy()

    def earned(position):
        total = returns[0, 0] * position
        for time in range(1, window):
            before, position = position, position + policy(predictors[0, time], position)
            if time < window - 1:
                total += problem.reward(returns[0, time], before, position)
        last_cost = problem.cost(position - before) + problem.risk(position)
        return total + last_price * position - last_cost

    start = decision.next_position[0, :paths].double().numpy()
    left, right = ((earned(start + step) - earned(start)) / step for step in (-1e-3, 1e-3))
    smooth = (abs(left - right) < 0.02) & (abs(start) < 0.79)  # elsewhere there is no one slope
    assert smooth.sum() > 10
    assert worth[smooth] == pytest.approx((left + right)[smooth] / 2, abs=0.02)


@pytest.mark.parametrize("learner", BETTER)
def test_an_actor_stuck_beyond_the_limit_recovers(learner, monkeypatch):
    class Stuck(marginal.Network):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.array[:, 336] = 11  # the output's bias: 10 limits past the dead zone

    monkeypatch.setattr(marginal, "Network", Stuck)
    assert share(prl.MAXPOS, train_population(prl.MAXPOS, learner, [100], 30_000).policies) > 0.95


def test_fit_then_solve_estimates_the_model():
    extras = train_population(MIXED, prl.FitThenSolve(), [0, 1], 100_000).extras
    assert extras["rho"] == pytest.approx(0.9, abs=0.005)
    assert extras["slope"] == pytest.approx(1, abs=0.01)
    assert extras["slope"][0] != extras["slope"][1]


@pytest.mark.parametrize("learner", [*NEURAL, prl.FitThenSolve()])
@pytest.mark.parametrize(("low", "high"), [(0, 1.7), (0.3, 2.1), (-1.9, -0.1), (-0.1, None)])
def test_every_learner_keeps_the_limits_exactly(learner, low, high, monkeypatch):
    problem = replace(
        MIXED, signal=-0.7 * MIXED.signal, min_position=low, max_position=high, max_trade=0.3
    )
    rewards, traded = Market.rewards, []

    def recorded(market, start, positions):
        traded.append(positions.T)
        return rewards(market, start, positions)

    monkeypatch.setattr(Market, "rewards", recorded)
    (policy,) = train_population(problem, learner, [0], 2000).policies
    # In a problem with no limits, only the policy itself can keep them.
    free, paths = prl.Problem(MIXED.signal), 3 * draw_paths(MIXED.signal, Stream.TEST, 4, 300)
    held = simulate(free, lambda p, x: policy(p, x), paths)[5:]
    for positions in [held, *traded]:
        assert low - 1e-12 <= positions.min() <= positions.max() <= (high or np.inf) + 1e-12
        assert abs(np.diff(positions, axis=0)).max() <= 0.3 + 1e-12


@pytest.mark.parametrize("learner", [prl.DDPG(pretraining=100), *BETTER])
def test_training_ignores_and_restores_the_callers_settings(learner):
    def weights():
        return train_population(MIXED, replace(learner), [0], 300).policies[0].weights

    plain = weights()
    assert sys.float_info.min / 2 > 0
    torch.set_flush_denormal(True)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.device("meta"):
            assert (weights() == plain).all()
        assert sys.float_info.min / 2 == 0
    finally:
        torch.set_flush_denormal(False)
        torch.set_default_dtype(torch.float32)


@dataclass(frozen=True)
class Yielding:
    news: tuple
    sees = Market

    def learn(self, market, steps, generators):
        yield from self.news

    def bytes_per_agent(self, steps):
        return 0


def test_a_users_learner_may_give_plain_functions():
    learner = Yielding((Checkpoint(10, [lambda p, x: 0.611 * p - 0.418 * x]),))
    run = prl.train(prl.QUADRATIC_COST, learner, 1, 10, progress=False)
    assert run.rewards.item() == pytest.approx(0.642, abs=0.05)
    assert share(prl.QUADRATIC_COST, run) > 0.999


@pytest.mark.parametrize(
    ("news", "words"),
    [
        ((0.5,), "must yield a Checkpoint"),
        ((np.add,), "must yield a Checkpoint"),
        ((Checkpoint(10, np.add),), "a list of 2 policies"),
        ((Checkpoint(10, [np.add]),), "a list of 2 policies"),
        ((Checkpoint(10, [1, 2]),), "a list of 2 policies"),
    ],
)
def test_a_users_learner_is_told_what_it_must_yield(news, words):
    with pytest.raises(TypeError, match=words):
        train_population(MIXED, Yielding(news), [0, 1], 10)
