"""The solver under limits, fees for being short, and weighted signals."""

from dataclasses import replace

import numpy as np
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse
from scipy.stats import norm

import portfolio_rl as prl
from portfolio_rl import AR1, Linear, Penalty, Power, Problem, Quadratic, Short
from portfolio_rl.problem.random_streams import Stream, draw_paths
from portfolio_rl.problem.simulation import simulate
from portfolio_rl.references.action_value import action_value

BASE = Problem(AR1(0.9), Linear(1), Quadratic(0.3), max_position=2)
LIMITED = {
    "long only": replace(BASE, min_position=0),
    "above 0": replace(BASE, min_position=0.5, max_position=2.5),
    "below 0": replace(BASE, min_position=-3, max_position=-0.5),
    "capped": replace(BASE, max_trade=0.5),
    "capped and free": Problem(AR1(0.9), max_position=1, max_trade=0.25),
    "short fee": replace(BASE, risk=Quadratic(0.3) + Short(0.4)),
    "dear to sell": replace(BASE, cost=Short(2) + Quadratic(0.2)),
    "all at once": Problem(
        -0.5 * AR1(0.8),
        Linear(0.2) + Power(0.1, 1.5),
        Linear(0.05) + Short(0.1),
        min_position=-1,
        max_position=3,
        max_trade=1,
    ),
}
ONE_SIDED = {
    "no ceiling": replace(BASE, min_position=0, max_position=None),
    "no floor": replace(BASE, min_position=-np.inf, max_position=-0.7),
    "only a cap": replace(BASE, max_position=None, max_trade=0.1),
}


def discrete_reward(problem):
    """QuantEcon's long-run reward on a grid of positions, whose spacing divides any cap."""
    limits, signal, discount = problem.limits, problem.signal, 1 - 1e-7
    p, x = np.linspace(-4.5, 4.5, 41), np.linspace(limits.low, limits.high, 33)
    chain = norm.pdf(p, signal.rho * p[:, None], signal.shock_size)
    chain /= chain.sum(axis=1, keepdims=True)
    rewards = problem.reward(problem.returns(p)[:, None, None], x[:, None], x)
    allowed = np.broadcast_to(abs(x - x[:, None]) <= limits.max_trade + 1e-12, rewards.shape)
    predictor, before, after = np.nonzero(allowed)
    moves = sparse.kron(chain, sparse.identity(len(x)), format="csr")[predictor * len(x) + after]
    program = DiscreteDP(rewards[allowed], moves, discount, predictor * len(x) + before, after)
    return (1 - discount) * np.median(program.solve().v)


@pytest.mark.parametrize("problem", LIMITED.values(), ids=LIMITED)
def test_quantecon_agrees(problem):
    assert prl.solve(problem).reward == pytest.approx(discrete_reward(problem), abs=0.003)


@pytest.mark.parametrize("problem", (LIMITED | ONE_SIDED).values(), ids=LIMITED | ONE_SIDED)
def test_the_policy_keeps_the_limits_and_earns_the_reward(problem):
    optimum, limits = prl.solve(problem), problem.limits
    predictors = draw_paths(problem.signal, Stream.TEST, 200, 2500)
    held = simulate(problem, optimum.policy, predictors)
    trades = optimum.policy(predictors, held[:-1])
    assert np.abs(trades).max() <= limits.max_trade
    assert limits.low <= (held[:-1] + trades).min() <= (held[:-1] + trades).max() <= limits.high
    rewards = problem.reward(problem.returns(predictors), held[:-1], held[1:])[500:].mean(axis=0)
    assert rewards.mean() == pytest.approx(optimum.reward, abs=3 * rewards.std() / np.sqrt(200))
    assert optimum.error <= 4.5e-4 * abs(optimum.reward)


@pytest.mark.parametrize("custom", [False, True])
@pytest.mark.parametrize("weight", [1e-12, 1e-3, -1, 100, -1e12])
def test_the_unit_of_money_and_the_sign_of_the_weight_change_nothing(weight, custom):
    money = abs(weight)
    cost, risk = Linear(money), Quadratic(0.3 * money) + Short(0.4 * money)
    if custom:
        cost, risk = Penalty(cost), Penalty(risk)
    found = prl.solve(Problem(weight * AR1(0.9), cost, risk, 2))
    plain = prl.solve(LIMITED["short fee"])
    assert found.reward / money == pytest.approx(plain.reward, abs=plain.error)
    assert found.error <= 4.5e-4 * found.reward
    sign, predictors = np.sign(weight), np.linspace(-3, 3, 13)
    assert found.policy(sign * predictors, 1) == pytest.approx(
        plain.policy(predictors, 1), abs=0.01
    )
    assert sign * found.policy.threshold() == pytest.approx(plain.policy.threshold(), abs=0.01)


@pytest.mark.parametrize("weight", [0, 1e-9, -1e-3])
@pytest.mark.parametrize(
    ("changes", "rest"),
    [
        ({}, 0),
        ({"risk": None}, 0),
        ({"min_position": 0.5}, 0.5),
        ({"risk": Penalty(lambda x: (x - 1.5) ** 2 + 1), "max_trade": 0.25}, 1.5),
    ],
)
def test_without_a_useful_signal_the_position_rests_where_risk_is_least(weight, changes, rest):
    problem = replace(BASE, signal=weight * AR1(0.9), **changes)
    optimum = prl.solve(problem)
    assert optimum.reward == pytest.approx(-problem.risk(np.array([rest]))[0], abs=1e-8)
    held = simulate(problem, optimum.policy, draw_paths(problem.signal, Stream.TEST, 5, 100))
    assert held[-1] == pytest.approx(rest, abs=0.01)


@pytest.mark.parametrize("name", ["long only", "above 0", "below 0", "capped", "no floor"])
def test_the_band_is_where_the_policy_does_not_trade(name):
    problem, predictors = (LIMITED | ONE_SIDED)[name], np.linspace(-4, 4, 33)
    policy, (low, high, _) = prl.solve(problem).policy, problem.limits
    lower, upper = policy.band(predictors)
    assert ((low <= lower) & (lower <= upper) & (upper <= high)).all()
    assert not policy(predictors, (lower + upper) / 2).any()
    assert (policy(predictors, lower - 1e-6) > 0).all()
    assert (policy(predictors, upper + 1e-6) < 0).all()


def test_a_policy_that_seldom_trades_still_reaches_the_least_risk():
    problem = Problem(AR1(-0.5), Linear(6.6), Penalty(lambda x: 0.23 * (x - 0.26) ** 2))
    predictors = draw_paths(problem.signal, Stream.TEST, 10, 3000)
    held = simulate(problem, prl.solve(problem).policy, predictors)
    assert held[-1] == pytest.approx(0.26, abs=0.02)


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("name", ["above 0", "capped", "all at once"])
def test_the_action_value_satisfies_bellmans_equation(name, discount):
    problem, trades, shocks = LIMITED[name], np.linspace(-4, 4, 161), np.linspace(-4, 4, 41)
    q, chances = action_value(problem, discount), norm.pdf(shocks) / norm.pdf(shocks).sum()
    gaps = []
    for p, x, a in [(0, 1, 0), (1.5, 0.5, 1), (-1, 1, -2), (0.5, 2, 0.2)]:
        held = problem.next_position(x, a)
        later = q(problem.signal.step(p, shocks)[:, None], held, trades).max(axis=1)
        reward = problem.reward(problem.returns(p), x, held)
        gaps.append(reward + discount * chances @ later - q(p, x, a))
    assert np.ptp(gaps) < 0.005  # one constant, in every state
