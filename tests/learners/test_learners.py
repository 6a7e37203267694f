"""What every learner promises, and what each of the better ones may know."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from plain_torch import Plain, shake

import portfolio_rl as prl
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.parts import marginal_actor as marginal
from portfolio_rl.learners.parts.exploration import ParameterNoise
from portfolio_rl.learners.parts.marginal_actor import MarginalActor, tensor
from portfolio_rl.learners.parts.replay import UniformBuffer
from portfolio_rl.learners.parts.scales import Scales
from portfolio_rl.learners.parts.survey import Survey
from portfolio_rl.learners.pathwise import worth_along_paths
from portfolio_rl.learners.population import train_population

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


@pytest.mark.parametrize("size", [0.003, 100])
def test_ddpg_finds_its_own_unit(size):
    problem = prl.Problem(prl.AR1(0.9), prl.Quadratic(1 / size), prl.Quadratic(0.3 / size))
    assert share(problem, train_population(problem, prl.DDPG(), [100], 50_000).policies) > 0.5


def test_post_decision_learns_from_transitions_alone():
    class Stranger:
        """The paper's linear-cost problem with no library object in it to look into."""

        __slots__ = ("generator", "path")
        limit = np.inf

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


def test_the_reward_model_recovers_the_parts_of_the_reward():
    generators = [np.random.default_rng(0)]
    survey = Survey(
        Market(replace(MIXED, noise=0), [0]), generators, UniformBuffer(generators, 4000, 0)
    )
    survey.probe(4000)
    x = np.linspace(-2.5, 2.5, 11)[None]
    assert survey.model.slope == pytest.approx(1, abs=1e-3)
    assert survey.model.cost(x) == pytest.approx(MIXED.cost(x), abs=0.02)
    assert survey.model.risk(x) == pytest.approx(MIXED.risk(x), abs=0.01)


def test_the_pathwise_gradient_is_autograds():
    window, paths, generator = 12, 32, np.random.default_rng(0)
    actor = MarginalActor(prl.Pathwise(), [generator], window * paths, limit=0.6)
    shake(actor.network, size=0.05)
    first, second, third = np.split(actor.network.array[0, :337], [48, 320])
    first[[0, 16, 32]], second[0], third[0] = (0.8, -0.4, 5), 1, 1  # trade ≈ 0.8·p − 0.4·π
    third[-1] -= actor.network.constant(*torch.zeros(2, 1, window * paths))[0, 0].item()
    actor.adopt(Scales(np.ones(1), np.ones(1)), MIXED.cost, MIXED.risk)
    predictors, returns = generator.normal(size=(2, 1, window, paths)) * 1.5
    held = actor.follow(predictors, np.full((1, paths), 0.1))
    decision = actor.decide(tensor(predictors).flatten(1), held)
    worth = worth_along_paths(decision, tensor(returns).flatten(1), window).view(window, paths)
    assert (decision.carry == 0).any()
    assert (decision.carry == 1).any()

    plain, price = Plain(actor.network, 0), decision.price.view(window, paths)
    position = start = decision.next_position[0, :paths].clone().requires_grad_()
    earned = 0
    for t in range(1, window):
        earned += position * tensor(returns[0, t - 1]) - MIXED.risk(position)
        wish = plain(tensor(predictors[0, t]), position)
        after = (position + torch.nn.functional.softshrink(wish, actor.zone.item())).clamp(
            -0.6, 0.6
        )
        earned -= MIXED.cost(after - position)
        position = after
    (earned + price[-1] * position).sum().backward()
    inside = abs(start) < 0.59  # at the limit the slope is one-sided, which autograd cannot say
    assert inside.sum() > 10
    torch.testing.assert_close(worth[0, inside], start.grad[inside], atol=2e-3, rtol=0)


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


@pytest.mark.parametrize("learner", [*BETTER, prl.DDPG()])
@pytest.mark.parametrize(
    ("risk", "limit", "word"),
    [(1e-9, None, "larger"), (0, 1e8, "larger"), (0, None, "larger"), (1e9, None, "smaller")],
)
def test_positions_beyond_the_search_for_a_scale_are_refused(learner, risk, limit, word):
    problem = prl.Problem(prl.AR1(0.9), prl.Linear(1), prl.Quadratic(risk), limit)
    with pytest.raises(ValueError, match=f"not {word} ones"):
        prl.train(problem, learner)
