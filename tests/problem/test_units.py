"""Conversions between a desk's units and a Problem's, against values worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

import portfolio_rl as prl
from portfolio_rl.problem.desk import Desk

# The forecast has a standard deviation of 0.05 × 200 = 10 bp, so a reward of 1 is 1,000 of money.
DESK = Desk(
    half_life=2,
    information_coefficient=0.05,
    volatility_bp=200,
    unit=1e6,
    spread_bp=5,
    impact_bp=20,
    risk_aversion=1e-6,
    max_holding=5e6,
)


def test_the_problem():
    problem = DESK.problem()
    assert problem.signal.rho == pytest.approx(0.707107)
    assert problem.noise == pytest.approx(19.974984)  # √(200² − 10²) / 10
    assert problem.max_position == 5
    assert (DESK.problem(digits=2).signal.rho, DESK.problem(digits=2).noise) == (0.71, 20)
    assert replace(DESK, max_holding=None).problem().max_position is None


def test_a_reward_in_money():
    # Buy 4 million from flat on a forecast of 30 bp. The gain is 12,000; the spread costs 2,000;
    # impact is 20 bp × √4, or 16,000; and risk is 1e-6 / 2 × 80,000², or 3,200.
    assert DESK.money(DESK.problem().reward(3, 0, 4)) == pytest.approx(
        12_000 - 2000 - 16_000 - 3200
    )


def test_a_policy_in_money_keeps_to_the_limit():
    rule = DESK.rule(lambda predictor, position: predictor - 0.5 * position)
    assert rule(20, 1e6) == pytest.approx(1.5e6)
    assert rule([20, 100], 1e6) == pytest.approx([1.5e6, 4e6])


def test_the_choice_of_unit_changes_nothing_in_money():
    other = replace(DESK, unit=4e6, impact_bp=40)
    one, two = prl.solve(DESK.problem()), prl.solve(other.problem())
    assert DESK.money(one.reward) == pytest.approx(other.money(two.reward), rel=1e-3)
    assert DESK.rule(one.policy)(20, 0) == pytest.approx(other.rule(two.policy)(20, 0), rel=0.01)


def test_simulated_returns_have_the_information_coefficient():
    predictors, shocks = np.random.default_rng(0).standard_normal((2, 1_000_000))
    returns = DESK.forecast_bp * DESK.problem().returns(predictors, shocks)
    assert np.corrcoef(predictors, returns)[0, 1] == pytest.approx(0.05, abs=0.003)
    assert returns.std() == pytest.approx(200, rel=0.003)


@pytest.mark.parametrize(
    ("name", "value"),
    [("half_life", 0), ("information_coefficient", 5), ("spread_bp", -1), ("max_holding", np.nan)],
)
def test_bad_values_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        replace(DESK, **{name: value})
