"""The reward and the transition, against values worked by hand."""

import math

import numpy as np
import pytest
import torch

import portfolio_rl as prl
from portfolio_rl.problem.random_streams import Stream, draw_paths

MIXED = prl.Problem(prl.AR1(0.9), prl.Linear(1) + prl.Power(0.5, 1.5), prl.Quadratic(0.1), 3)


@pytest.mark.parametrize(
    ("problem", "predictor", "position", "trade", "after", "pnl", "reward"),
    [
        (prl.QUADRATIC_COST, 2.0, 1.0, -3.0, -2.0, -4 - 9, -4 - 9 - 1.2),
        (prl.LINEAR_COST, 0.5, 1.0, 0.5, 1.5, 0.75 - 2, 0.75 - 2 - 0.675),
        (prl.LINEAR_COST, 1.0, 0.0, 50.0, 50.0, 50 - 200, 50 - 200 - 750),  # no clip at 10
        (prl.MAXPOS, 0.0, 1.5, 3.0, 2.0, -2.0, -2.0),  # only the half that was traded is charged
        (prl.MAXPOS, 1.0, 2.0, 1.0, 2.0, 2.0, 2.0),
        (MIXED, -1.0, 1.0, -7.0, -3.0, 3 - 4 - 4, 3 - 4 - 4 - 0.9),
    ],
)
def test_one_step(problem, predictor, position, trade, after, pnl, reward):
    assert problem.next_position(position, trade) == after
    assert problem.pnl(predictor, position, after) == pytest.approx(pnl)
    assert problem.reward(predictor, position, after) == pytest.approx(reward)


def test_built_in_penalties_take_torch_tensors():
    trade = torch.tensor([-4.0], requires_grad=True)
    MIXED.cost(trade).backward()
    assert trade.grad.item() == pytest.approx(-1 - 0.75 * 2)


def test_a_users_penalty_gets_the_sign_and_cannot_change_its_argument():
    def dearer_to_sell(trade):
        trade[trade < 0] *= -3
        return trade

    trades = np.array([-1.0, 2.0])
    assert (prl.Penalty(dearer_to_sell) + prl.Linear(1))(trades).tolist() == [4, 4]
    assert trades.tolist() == [-1, 2]


@pytest.mark.parametrize("rho", [0.9, 0.0, -0.5])
def test_the_predictor_has_unit_variance_from_its_first_step(rho):
    paths = draw_paths(prl.AR1(rho), Stream.TEST, 20_000, 30)
    assert paths.var(axis=1) == pytest.approx(1, abs=0.04)
    assert (paths[1:] * paths[:-1]).mean() == pytest.approx(rho, abs=0.02)


def test_a_path_is_made_of_steps():
    signal, shocks = prl.AR1(0.7), np.array([1.0, -2.0, 0.5])
    path = signal.path(shocks)
    assert path[1:] == pytest.approx(signal.step(path[:-1], shocks[1:]))


def test_streams_do_not_share_paths():
    firsts = {draw_paths(prl.AR1(0.9), stream, 1, 1).item() for stream in Stream}
    assert len(firsts) == len(Stream)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: prl.AR1(1), r"rho.*< 1"),
        (lambda: prl.AR1(float("nan")), "rho"),
        (lambda: prl.Linear(-1), "coefficient.*0 or more"),
        (lambda: prl.Quadratic(float("nan")), "coefficient"),
        (lambda: prl.Power(1, 0), "exponent"),
        (lambda: prl.Linear("4"), "coefficient"),
        (lambda: prl.Linear(1) + abs, "Penalty"),
        (lambda: prl.Problem(0.9), "signal"),
        (lambda: prl.Problem(prl.AR1(0.9), cost=4), "cost"),
        (lambda: prl.Problem(prl.AR1(0.9), max_position=0), "max_position"),
        (lambda: prl.Problem(prl.AR1(0.9), noise=-1), "noise"),
        (lambda: limited(min_position=2, max_position=1), "min_position must be below"),
        (lambda: limited(min_position=np.nan), "min_position"),
        (lambda: limited(max_position=-1), "unless min_position"),
        (lambda: limited(max_trade=0), "max_trade"),
        (lambda: np.nan * prl.AR1(0.9), "weight"),
        (lambda: prl.Short(-1), "coefficient"),
        (lambda: prl.Outside(1, 1, 2, 1), "high must be a number no less than its low"),
        (lambda: prl.Penalty(lambda x: x if x > 0 else -x, "fee")(np.ones(3)), r"fee.*np\.where"),
        (lambda: prl.Penalty(math.sqrt)(np.ones(3)), r"Penalty\(sqrt\) failed on an array"),
        (lambda: prl.Penalty(np.sum)(np.ones(3)), "one value per element"),
        (lambda: prl.Penalty(lambda x: x * np.nan)(np.ones(3)), "NaN"),
        (lambda: prl.DDPG(batch=100), "batch.*multiple of 32"),
        (lambda: prl.DDPG(replay="uniform"), "replay must be Prioritised or Uniform"),
        (lambda: prl.DDPG.from_paper(MIXED), r"use DDPG\(\)"),
        (lambda: prl.PostDecision(discount=2), "discount"),
        (lambda: prl.Pathwise(window=1), "window.*2 or more"),
        (lambda: prl.PostDecision(reward_memory=49), "reward_memory"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def limited(**limits):
    return prl.Problem(prl.AR1(0.9), prl.Linear(2), prl.Short(0.5), **limits)


@pytest.mark.parametrize(
    ("problem", "position", "trade", "after", "reward"),
    [
        (limited(), 1.0, -3.0, -2.0, -2 - 6 - 1),
        (limited(min_position=0), 1.0, -3.0, 0.0, -2),
        (limited(min_position=0), 1.0, 99.0, 100.0, 100 - 198),
        (limited(min_position=-3, max_position=-1), -2.0, 5.0, -1.0, -1 - 2 - 0.5),
        (limited(min_position=-np.inf, max_position=0), 0.0, -9.0, -9.0, -9 - 18 - 4.5),
        (limited(max_trade=0.5), 1.0, np.inf, 1.5, 1.5 - 1),
        (limited(max_trade=0.5, max_position=1), 3.0, 9.0, 2.5, 2.5 - 1),  # back as fast as allowed
    ],
)
def test_a_limit_cuts_the_trade_and_only_the_rest_is_charged(
    problem, position, trade, after, reward
):
    assert problem.next_position(position, trade) == after
    assert problem.reward(1.0, position, after) == pytest.approx(reward)


def test_rounding_never_carries_a_trade_past_its_cap():
    positions, trades = np.random.default_rng(0).normal(0, 50, (2, 100_000))
    taken = limited(max_trade=0.1).next_position(positions, trades) - positions
    assert abs(taken).max() <= 0.1
    assert taken == pytest.approx(trades.clip(-0.1, 0.1), abs=1e-12)


def test_a_weight_scales_the_expected_return_and_not_the_predictor():
    signal = np.float64(-0.5) * prl.AR1(0.9) * 4
    assert signal == prl.AR1(0.9, weight=-2)
    assert prl.Problem(signal, noise=10).returns(3.0, 0.1) == -6 + 1
    paths = [draw_paths(each, Stream.TEST, 2, 9) for each in (signal, prl.AR1(0.9))]
    assert np.array_equal(*paths)


def test_outside_charges_the_distance_from_its_range():
    x = np.array([-2.0, -0.5, 0.0, 1.0, 3.0])
    assert prl.Outside(2, 1, -0.5, 1)(x).tolist() == [3, 0, 0, 0, 4]
    assert prl.Outside(2, 2, 0, np.inf)(x).tolist() == [8, 0.5, 0, 0, 0]
    assert prl.Outside(1, 2, 1, 1)(x).tolist() == [9, 2.25, 1, 0, 4]
