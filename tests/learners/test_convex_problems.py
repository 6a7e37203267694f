"""The better learners learn every convex problem that they accept, and refuse the rest."""

from dataclasses import replace

import numpy as np
import pytest

import portfolio_rl as prl
from portfolio_rl import AR1, Linear, Outside, Penalty, Power, Problem, Quadratic, Short
from portfolio_rl.learners.suitability import check_learnable

SIGNAL = AR1(0.9)
BETTER = [prl.PostDecision(), prl.Pathwise(effort=2)]
KINDS = {
    "long only": Problem(SIGNAL, Linear(1), Quadratic(0.3), min_position=0),
    "a range far from 0": Problem(SIGNAL, Linear(1), max_position=-100, min_position=-103),
    "capped trades": Problem(SIGNAL, Linear(0.5), Quadratic(0.1), max_trade=0.5),
    "a tight cap": Problem(SIGNAL, Linear(0.5), Quadratic(0.3), max_trade=0.05),
    "a short fee": Problem(SIGNAL, Linear(1), Quadratic(0.3) + Short(1)),
    "tiers": Problem(SIGNAL, Linear(0.2) + Outside(50, 1, -0.3, 0.3), Quadratic(0.1)),
    "dearer to sell": Problem(
        SIGNAL, Penalty(lambda a: np.where(a > 0, 0.1, 5) * a * a), Quadratic(0.3)
    ),
    "a benchmark": Problem(SIGNAL, Linear(1), Penalty(lambda x: 0.3 * (x - 2000) ** 2)),
    "small money": Problem(-1e-6 * SIGNAL, Linear(4e-6), Quadratic(3e-7)),
    "large money": Problem(1e4 * SIGNAL, Linear(4e4), Quadratic(0.3)),
}


def trained(problem, learner, steps):
    return prl.train(problem, learner, [100], steps, progress=False)


@pytest.mark.parametrize("learner", BETTER, ids=["PostDecision", "Pathwise"])
@pytest.mark.parametrize("problem", KINDS.values(), ids=KINDS)
def test_each_kind_is_learnt(problem, learner):
    assert prl.score(problem, trained(problem, learner, 28_000))["score"].item() > 0.97


@pytest.mark.parametrize("learner", BETTER, ids=["PostDecision", "Pathwise"])
@pytest.mark.parametrize(
    "change",
    [{"cost": Linear(15)}, {"cost": Linear(30)}, {"cost": Linear(500)}, {"signal": 0 * SIGNAL}],
)
def test_rare_trades_never_lose_money(change, learner):
    problem = replace(prl.LINEAR_COST, **change)
    assert prl.score(problem, trained(problem, learner, 14_000))["reward"].item() >= -1e-12


def wall(inside):
    return Penalty(lambda x: np.where(inside(x), 0.0, np.inf))


@pytest.mark.parametrize("learner", [*BETTER, prl.DDPG()], ids=lambda each: type(each).__name__)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"cost": Linear(1) + wall(lambda a: abs(a) <= 0.5)}, "finite cost.*max_trade"),
        ({"risk": Quadratic(1) + wall(lambda x: x >= 0)}, "finite risk.*min_position"),
        ({"risk": Quadratic(1) + wall(lambda x: x < 300)}, "finite risk.*max_position"),
        ({"risk": Quadratic(1) + Short(1e6)}, "like a wall.*min_position"),
        ({"cost": Outside(1e6, 1, -0.5, 0.5)}, "like a wall.*max_trade"),
        ({"risk": Quadratic(1e-9)}, "not larger ones"),
        ({"risk": None, "max_position": 1e8}, "not larger ones"),
        ({"risk": None}, "not larger ones"),
        ({"risk": Quadratic(1e9)}, "not smaller ones"),
        ({"risk": Outside(1, 2, 1e7, 1e7)}, "count positions from"),
    ],
)
def test_what_cannot_be_learnt_is_refused_with_a_remedy(change, words, learner):
    with pytest.raises(ValueError, match=words):
        prl.train(replace(prl.LINEAR_COST, **change), learner)


@pytest.mark.parametrize(
    "learner", [*BETTER, prl.FitThenSolve()], ids=lambda each: type(each).__name__
)
@pytest.mark.parametrize(
    "change", [{"cost": Power(1, 0.5)}, {"risk": Penalty(lambda x: (x * x - 1) ** 2)}]
)
def test_a_penalty_that_is_not_convex_is_refused_by_all_but_ddpg(change, learner):
    problem = replace(prl.LINEAR_COST, **change)
    check_learnable(problem, prl.DDPG())
    with pytest.raises(ValueError, match=r"convex.*DDPG"):
        prl.train(problem, learner)


@pytest.mark.parametrize("learner", BETTER, ids=["PostDecision", "Pathwise"])
def test_a_nearly_linear_risk_needs_a_limit(learner):
    problem = replace(prl.LINEAR_COST, cost=Linear(1), risk=Power(1, 1.1))
    check_learnable(replace(problem, max_position=5), learner)
    with pytest.raises(ValueError, match=r"rare, huge positions.*max_position"):
        prl.train(problem, learner)


@pytest.mark.parametrize("learner", [prl.DDPG(), prl.DDPG(unit=1)])
def test_ddpg_refuses_positions_far_from_zero(learner):
    with pytest.raises(ValueError, match=r"swing about 0.*PostDecision"):
        prl.train(KINDS["a range far from 0"], learner)


def test_a_penalty_that_only_overflows_is_no_wall():
    problem = Problem(SIGNAL, Penalty(lambda a: np.cosh(a) - 1), Penalty(lambda x: np.cosh(x) - 1))
    assert prl.score(problem, trained(problem, BETTER[0], 4000))["score"].item() > 0.97


@pytest.mark.parametrize("learner", BETTER, ids=["PostDecision", "Pathwise"])
def test_with_no_risk_an_agent_that_cannot_profit_stays_flat(learner):
    problem = Problem(SIGNAL, Linear(60), max_position=2, noise=1)
    (policy,) = trained(problem, learner, 5000).policies
    assert not policy(np.linspace(-4, 4, 9), 0.0).any()


def test_too_few_steps_to_fit_a_reward_give_an_agent_that_stays_flat():
    (policy,) = trained(prl.LINEAR_COST, prl.PostDecision(), 40).policies
    assert not policy(np.linspace(-4, 4, 9), 0.0).any()


@pytest.mark.parametrize("learner", BETTER, ids=["PostDecision", "Pathwise"])
def test_a_kink_in_the_risk_at_which_the_optimum_mostly_rests_is_learnt(learner):
    problem = Problem(SIGNAL, Linear(1), Linear(1.5) + Quadratic(0.05))
    assert prl.score(problem, trained(problem, learner, 115_000))["score"].item() > 0.95


def test_post_decision_learns_a_noisy_benchmark_or_says_that_it_is_too_noisy():
    problem = Problem(SIGNAL, Linear(1), Outside(0.3, 2, 20, 20), noise=3)
    assert prl.score(problem, trained(problem, BETTER[0], 115_000))["score"].item() > 0.9
    with pytest.raises(ValueError, match=r"noise.*Pathwise"):
        prl.train(replace(problem, noise=100), BETTER[0])
