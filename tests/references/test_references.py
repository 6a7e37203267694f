"""The paper's references: eq. 12, the band and the threshold."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import portfolio_rl as prl
from portfolio_rl import AR1, Linear, Problem, Quadratic
from portfolio_rl.problem.random_streams import Stream, draw_paths
from portfolio_rl.problem.simulation import evaluate
from portfolio_rl.references.closed_form import LinearRule, closed_form, linear_reward
from portfolio_rl.references.paper_rules import paper_reference
from portfolio_rl.references.simple_rules import (
    Band,
    Threshold,
    search_band,
    search_markowitz_band,
    search_threshold,
)


@pytest.mark.parametrize(("rho", "cost", "risk"), [(0.9, 1, 0.3), (-0.5, 20, 0.1), (0.99, 0.1, 5)])
def test_eq_12_solves_the_riccati_equation(rho, cost, risk):
    # The state is (p, π), and the loss of a step is λ(π + a)² + Γa² − p(π + a).
    a, b = np.diag([rho, 1.0]), np.array([[0.0], [1.0]])
    q, r = np.array([[0, -0.5], [-0.5, risk]]), np.array([[cost + risk]])
    cross = np.array([[-0.5], [risk]])
    value = solve_discrete_are(a, b, q, r, s=cross)
    gains = -np.linalg.solve(r + b.T @ value @ b, b.T @ value @ a + cross.T)[0]
    problem = Problem(AR1(rho), Quadratic(cost), Quadratic(risk))
    rule = closed_form(problem)
    assert [rule(1, 0), rule(0, 1)] == pytest.approx(gains)
    assert linear_reward(problem, rule) == pytest.approx(-(1 - rho**2) * value[0, 0])


def test_the_papers_quadratic_problem():
    rule = paper_reference(replace(prl.QUADRATIC_COST, noise=10))
    assert (rule.speed, rule(1, 0)) == pytest.approx((0.417891, 0.611329), abs=1e-6)
    assert linear_reward(prl.QUADRATIC_COST, rule) == pytest.approx(0.642015, abs=1e-6)


def test_the_reward_of_any_linear_rule_matches_simulation():
    problem, rule = prl.QUADRATIC_COST, LinearRule(speed=0.8, aim=1)
    rewards = evaluate(problem, rule, draw_paths(problem.signal, Stream.TEST, 400, 2000)).reward
    assert rewards.mean() == pytest.approx(linear_reward(problem, rule), abs=3 * rewards.std() / 20)


def test_the_heuristics_trade_as_worked_by_hand():
    assert Band(2, 0.5)(1, np.array([0, 1.5, 2.2, 4])).tolist() == [1.5, 0, 0, -1.5]
    assert Threshold(1, 2)(np.array([-1.1, -1, 0.5, 3]), 0.5).tolist() == [-2.5, 0, 0, 1.5]


def test_the_searches_find_the_known_best():
    band = paper_reference(prl.LINEAR_COST)
    assert (band.slope, band.half_width) == pytest.approx((1.077, 0.993), abs=0.03)
    assert paper_reference(prl.MAXPOS).threshold == pytest.approx(0.904, abs=0.04)


def test_the_band_of_eq_15_gives_up_a_quarter():
    policy, landscape = search_markowitz_band(prl.LINEAR_COST)
    assert policy.slope == pytest.approx(1 / 0.6)
    assert list(landscape) == ["half_width", "reward"]
    assert prl.score(prl.LINEAR_COST, policy)["score"].item() == pytest.approx(0.74, abs=0.015)


@pytest.mark.parametrize(
    ("function", "problem", "needs"),
    [
        (closed_form, prl.LINEAR_COST, "Quadratic cost"),
        (closed_form, replace(prl.QUADRATIC_COST, max_position=1), "no limit"),
        (search_band, prl.MAXPOS, "Quadratic risk"),
        (search_threshold, prl.LINEAR_COST, "max_position"),
        (paper_reference, replace(prl.LINEAR_COST, cost=Linear(1) + Quadratic(1)), "use solve"),
        (paper_reference, replace(prl.LINEAR_COST, max_position=1), "use solve"),
    ],
)
def test_other_problems_are_refused(function, problem, needs):
    with pytest.raises(ValueError, match=needs):
        function(problem)


@pytest.mark.parametrize("weight", [0, 0.01, -30])
def test_solve_returns_the_closed_form_for_any_weight(weight):
    problem = Problem(weight * AR1(0), Quadratic(1), Quadratic(1e-6))
    optimum, rule = prl.solve(problem), closed_form(problem)
    unweighted = replace(problem, signal=AR1(0))
    assert optimum.reward == pytest.approx(
        weight**2 * linear_reward(unweighted, closed_form(unweighted)), rel=1e-12
    )
    assert optimum.error <= 1e-11 * optimum.reward
    predictor, position = np.meshgrid([-20.0, 0.3, 1.0], [-1e9, 0.1, 5.0])
    assert rule(1, 0) == pytest.approx(weight * closed_form(unweighted)(1, 0))
    assert optimum.policy(predictor, position) == pytest.approx(rule(predictor, position))


def test_the_searches_follow_the_weight():
    signal = -100 * AR1(0.9)
    band = paper_reference(Problem(signal, Linear(400), Quadratic(30)))
    assert (band.slope, band.half_width) == pytest.approx((-1.077, 0.993), abs=0.03)
    rule = paper_reference(Problem(signal, Linear(400), max_position=2))
    assert (rule.threshold, rule.limit) == pytest.approx((0.904, -2), abs=0.04)


@pytest.mark.parametrize("problem", [prl.QUADRATIC_COST, prl.LINEAR_COST, prl.MAXPOS])
@pytest.mark.parametrize("change", [{"min_position": 0}, {"max_trade": 1}, {"risk": prl.Short(1)}])
def test_the_paper_has_no_reference_for_other_limits_or_fees(problem, change):
    with pytest.raises(ValueError, match="use solve"):
        paper_reference(replace(problem, **change))
