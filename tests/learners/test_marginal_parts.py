"""The proximal step against brute force, and the reward model against the true reward."""

import numpy as np
import pytest

import portfolio_rl as prl
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks.kernels import matrix_shapes
from portfolio_rl.learners.networks.proximal_policy import ProximalPolicy
from portfolio_rl.learners.networks.proximal_step import proximal_steps, with_walls
from portfolio_rl.learners.parts.slopes import Slopes
from portfolio_rl.learners.parts.survey import Survey
from portfolio_rl.problem.limits import Limits

COST = prl.Linear(0.5) + prl.Power(0.5, 1.5) + prl.Outside(2, 1, -0.7, 0.3)
RISK = prl.Quadratic(0.2) + prl.Short(0.4) + prl.Outside(3, 2, -np.inf, 1.2)
LIMITS = Limits(-1.0, 2.0, 1.5)


def tables(step_size):
    return Slopes.of(COST, -1.5, 1.5, 1).table(step_size), Slopes.of(RISK, -1, 2, 1).table(
        step_size
    )


def random_policy(**changes):
    generator = np.random.default_rng(0)
    matrices = [generator.normal(size=shape).astype(np.float32) for shape in matrix_shapes(2, 8)]
    fields = dict(zip(("cost", "risk"), tables(1), strict=True)) | changes
    return ProximalPolicy(*matrices, centre=0.5, unit=2.0, limits=LIMITS, **fields)


@pytest.mark.parametrize("step_size", [0.3, 2])
def test_the_proximal_step_is_the_minimum(step_size):
    generator = np.random.default_rng(0)
    positions = np.r_[generator.uniform(-1, 2, 300), np.repeat([-1, 0, 2], 50)]
    wishes = generator.normal(0, 5 * step_size, len(positions))
    steps = proximal_steps(*map(with_walls, tables(step_size)), positions, wishes)

    options = (positions + np.linspace(-1.5, 1.5, 3001)[:, None]).clip(-1, 2)
    trades = options - positions
    losses = (trades - wishes) ** 2 / 2 + step_size * (COST(trades) + RISK(options))
    assert steps[0] == pytest.approx(trades[losses.argmin(axis=0), range(len(wishes))], abs=5e-3)
    assert steps[:3].sum(axis=0) == pytest.approx(wishes)
    assert (steps[0] == 0).sum() > 20  # exactly, in the no-trade zone


def test_a_wish_that_is_not_finite_stays_within_the_tables():
    wishes = np.array([np.inf, -np.inf, np.nan])
    trades = proximal_steps(*map(with_walls, tables(1)), np.zeros(3), wishes)[0]
    np.testing.assert_array_equal(trades, [1.5, -1, np.nan])


def test_compiled_paths_match_calling_the_policy():
    policy, predictors = random_policy(), np.random.default_rng(1).normal(size=(50, 37))
    held = policy.positions(predictors, Limits(-5.0, 1.0, 0.4))
    asked = policy(predictors, held[:-1])
    assert held[1:] == pytest.approx((held[:-1] + asked.clip(-0.4, 0.4)).clip(max=1), abs=1e-12)
    assert policy(0.0, 9.0) == -1.5  # from outside its range, back as fast as it may


@pytest.mark.parametrize(
    "risk",
    [np.zeros((2, 1)), np.zeros(4), np.array([[1.0, 0], [0, 1]]), np.array([[0, 1], [0, np.inf]])],
)
def test_a_table_that_a_kernel_could_run_off_is_refused(risk):
    with pytest.raises(ValueError, match="table"):
        random_policy(risk=risk)


def test_the_reward_model_recovers_the_parts_of_the_reward():
    problem = prl.Problem(-3 * prl.AR1(0.9), COST, RISK, 2, min_position=-1, max_trade=1.5)
    survey = Survey(Market(problem, [0]), [np.random.default_rng(0)], 2000)
    survey.probe(2000)
    (parts,) = survey.parts
    assert parts.slope == pytest.approx(-3, abs=1e-3)
    for fitted, true, x in [
        (parts.cost, COST, np.linspace(-1.5, 1.5, 31)),
        (parts.risk, RISK, np.linspace(-1, 2, 31)),
    ]:
        assert fitted.values(x) - fitted.values(np.zeros(1)) == pytest.approx(true(x), abs=0.02)
