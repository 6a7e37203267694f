"""The reward and the transition, against values worked by hand."""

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
        (lambda: prl.Penalty(np.sum)(np.ones(3)), "one value per element"),
        (lambda: prl.Penalty(lambda x: x * np.nan)(np.ones(3)), "NaN"),
        (lambda: prl.DDPG(batch=100), "batch.*multiple of 32"),
        (lambda: prl.DDPG(replay="uniform"), "replay must be Prioritised or Uniform"),
        (lambda: prl.DDPG.from_paper(MIXED), r"use DDPG\(\)"),
        (lambda: prl.PostDecision(discount=2), "discount"),
        (lambda: prl.Pathwise(window=0), "window"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
