import copy
import subprocess
import sys
import warnings
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker as sb3_checker
from stable_baselines3.common.env_util import make_vec_env

import portfolio_rl as prl

IDS = {"QuadraticCost": prl.QUADRATIC_COST, "LinearCost": prl.LINEAR_COST, "Maxpos": prl.MAXPOS}
NOISY = replace(prl.MAXPOS, noise=4)


def play(env, steps):
    return np.array([np.r_[env.step([0.3 - 0.2 * (k % 4)])[:2]] for k in range(steps)])


@pytest.mark.parametrize("name", IDS)
def test_registered_environments_pass_both_checkers(name):
    env = gym.make(f"portfolio_rl/{name}-v0", noise=3)
    assert env.unwrapped.problem == replace(IDS[name], noise=3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # Both advise actions within ±1, but ours are trades in the problem's own units.
        warnings.filterwarnings("ignore", ".*symmetric and normalized")
        warnings.filterwarnings("ignore", ".*infinity")  # a position without limits has no bound
        check_env(env.unwrapped)
        sb3_checker.check_env(env)


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_scripts_that_pass_a_render_mode_get_an_environment():
    name = "portfolio_rl/Maxpos-v0"
    assert gym.make(name, render_mode=None).reset()[0].shape == (2,)
    assert gym.make_vec(name, 3, render_mode=None).reset()[0].shape == (3, 2)
    assert make_vec_env(name, 3).reset().shape == (3, 2)  # which first asks for "rgb_array"


def test_a_plain_import_registers_the_ids_and_loads_nothing_heavy():
    code = (
        "import sys, gymnasium, portfolio_rl; gymnasium.spec('portfolio_rl/Maxpos-v0');"
        "print({'torch', 'numba', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda: prl.TradingEnv(NOISY), 5000),
        (lambda: prl.TradingEnv(NOISY, max_episode_steps=3), 3),
        (lambda: gym.make("portfolio_rl/Maxpos-v0"), 5000),
        (lambda: gym.make("portfolio_rl/Maxpos-v0", max_episode_steps=5001), 5001),
    ],
)
def test_an_episode_is_truncated_and_never_terminates(make, length):
    env = make()
    env.reset(seed=0)
    ends = [env.step(np.zeros(1, np.float32))[2:4] for _ in range(length)]
    assert ends == [(False, False)] * (length - 1) + [(False, True)]


def test_only_the_trade_that_happens_is_charged():
    env = prl.TradingEnv(prl.MAXPOS)
    env.reset(seed=0)
    (predictor, position), *_ = env.step([1.5])
    assert position == 1.5
    (_, position), reward, *_ = env.step([3.0])
    assert position == 2
    assert reward == pytest.approx(2 * predictor - 2, abs=1e-6)


def test_a_seed_repeats_and_a_copy_continues_identically():
    env = prl.TradingEnv(NOISY)
    episodes = []
    for seed in (1, 1, 2):
        env.reset(seed=seed)
        episodes.append(play(env, 20))
    assert np.array_equal(episodes[0], episodes[1])
    assert not np.array_equal(episodes[0], episodes[2])
    twin = copy.deepcopy(env)
    assert np.array_equal(play(env, 20), play(twin, 20))


def test_a_vector_of_one_is_the_single_environment():
    single, vector = prl.TradingEnv(NOISY), prl.TradingVectorEnv(NOISY, 1)
    assert np.array_equal(single.reset(seed=5)[0], vector.reset(seed=5)[0][0])
    for trade in np.linspace(-1, 2, 20):
        one, many = single.step([trade]), vector.step([[trade]])
        assert [*one[0], one[1]] == [*many[0][0], many[1][0]]


def test_the_markets_have_the_problems_statistics_and_their_own_shocks():
    envs = prl.TradingVectorEnv(NOISY, 20_000)
    before, _ = envs.reset(seed=0)
    after, rewards, *_ = envs.step(np.full((20_000, 1), 0.5))
    assert after[:, 0].std() == pytest.approx(1, abs=0.02)
    assert np.corrcoef(before[:, 0], after[:, 0])[0, 1] == pytest.approx(0.9, abs=0.005)
    noise = rewards - (0.5 * before[:, 0] - 4 * 0.5)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.5 * 4), abs=0.05)
    assert abs(np.corrcoef(noise, after[:, 0])[0, 1]) < 0.025


def test_the_native_vector_resets_on_the_step_after_a_truncation():
    envs = gym.make_vec("portfolio_rl/Maxpos-v0", 3, noise=1, max_episode_steps=2)
    assert isinstance(envs, prl.TradingVectorEnv)
    envs.reset(seed=0)
    steps = [envs.step(np.full((3, 1), 0.5)) for _ in range(5)]
    assert all(step[0] in envs.observation_space for step in steps)
    assert [step[0][0, 1] for step in steps] == [0.5, 1, 0, 0.5, 1]
    assert [step[3].all() for step in steps] == [False, True, False, False, True]
    assert not steps[2][1].any()
    assert not any(step[2].any() for step in steps)


@pytest.mark.parametrize(
    "problem",
    [
        *IDS.values(),
        prl.Problem(prl.AR1(-0.5), prl.Linear(0.1), prl.Quadratic(0.01)),
        prl.Problem(prl.AR1(0.9), prl.Quadratic(100), prl.Quadratic(100)),
        prl.Problem(prl.AR1(0.9), prl.Quadratic(1), max_position=30),
    ],
)
def test_the_action_bounds_fit_the_optimal_policy(problem):
    envs, policy = prl.TradingVectorEnv(problem, 200), prl.solve(problem).policy
    observations, largest = envs.reset(seed=0)[0], 0
    for _ in range(300):
        trades = policy(*observations.T)
        observations, largest = envs.step(trades)[0], max(largest, np.abs(trades).max())
    assert largest <= envs.single_action_space.high[0] * (1 + 1e-6) <= 20 * largest


def test_a_problem_in_which_nobody_trades_still_has_room_to_act():
    problem = prl.Problem(prl.AR1(0), prl.Linear(8), prl.Quadratic(0.3))
    assert prl.TradingEnv(problem).action_space.high[0] > 0.1


def test_a_problem_without_an_optimum_needs_a_max_trade():
    problem = prl.Problem(prl.AR1(0.9), prl.Power(1, 0.5), prl.Quadratic(0.3))
    with pytest.raises(ValueError, match=r"(?s)convex.*max_trade="):
        prl.TradingEnv(problem)
    assert prl.TradingEnv(problem, max_trade=3).action_space.high[0] == 3


@pytest.mark.parametrize("action", [[np.nan], [np.inf], [1, 2], [[1.0]], None])
def test_a_bad_action_is_refused(action):
    env = prl.TradingEnv(prl.MAXPOS)
    env.reset()
    with pytest.raises(ValueError, match="action must be one finite trade"):
        env.step(action)


@pytest.mark.parametrize("actions", [[[0], [np.nan]], np.zeros((3, 1)), np.zeros((2, 2)), 0.0])
def test_bad_vector_actions_are_refused(actions):
    envs = prl.TradingVectorEnv(prl.MAXPOS, 2)
    envs.reset()
    with pytest.raises(ValueError, match="actions must"):
        envs.step(actions)


def test_bad_settings_are_named():
    with pytest.raises(TypeError, match="problem must be"):
        prl.TradingEnv("maxpos")
    with pytest.raises(ValueError, match="max_episode_steps"):
        prl.TradingEnv(prl.MAXPOS, max_episode_steps=0)
    with pytest.raises(ValueError, match="num_envs"):
        prl.TradingVectorEnv(prl.MAXPOS, 0)
    with pytest.raises(ValueError, match="noise"):
        gym.make("portfolio_rl/Maxpos-v0", noise=-1)
    with pytest.raises(gym.error.ResetNeeded):
        prl.TradingEnv(prl.MAXPOS).step([0.0])


LIMITED = [
    prl.Problem(
        -2 * prl.AR1(0.9), prl.Linear(1), prl.Short(0.3), 1, min_position=-3, max_trade=0.3
    ),
    prl.Problem(prl.AR1(0.9), prl.Linear(1), prl.Quadratic(0.3), min_position=0.7),
    prl.Problem(prl.AR1(0.9), prl.Quadratic(1), min_position=-5, max_position=-2),
]


@pytest.mark.parametrize("problem", LIMITED)
@pytest.mark.parametrize("make", [prl.TradingEnv, lambda problem: prl.TradingVectorEnv(problem, 1)])
def test_an_episode_under_limits_and_a_weight_is_the_simulators_path(problem, make):
    env = make(problem)
    observation, _ = env.reset(seed=0)
    predictors, positions, rewards = [], [env.position], []
    for _ in range(200):
        assert observation in env.observation_space
        predictors.append(env.predictor)
        observation, reward, *_ = env.step(np.reshape(3 * env.predictor, 1))
        positions.append(env.position)
        rewards.append(reward)
    predictors = np.reshape(predictors, (-1, 1))
    held = prl.simulate(problem, lambda p, x: 3 * p, predictors)
    assert np.array_equal(np.ravel(positions), held[:, 0])
    assert np.mean(rewards) == pytest.approx(
        prl.evaluate(problem, lambda p, x: 3 * p, predictors).reward
    )
    assert env.action_space.high.item() <= np.float32(problem.limits.largest_trade)


def test_the_environments_own_max_trade_cuts_a_trade_and_its_cost():
    env, envs = (
        prl.TradingEnv(prl.MAXPOS, max_trade=0.05),
        prl.TradingVectorEnv(NOISY, 2, max_trade=1),
    )
    (predictor, _), _ = env.reset(seed=0)
    reward = env.step([5.0])[1]
    assert (env.position, reward) == (0.05, pytest.approx(0.05 * (predictor - 4)))
    envs.reset()
    assert envs.step([5.0, -5.0])[0][:, 1].tolist() == [1, -1]
    assert prl.TradingEnv(LIMITED[0], max_trade=5).action_space.high == np.float32(0.3)


def test_rescaled_observations_are_usable_or_refused():
    env = gym.wrappers.RescaleObservation(prl.TradingEnv(prl.MAXPOS), np.float32(-1), np.float32(1))
    env.reset(seed=0)
    assert env.step([1.0])[0] == pytest.approx([env.unwrapped.predictor / 8, 0.5])
    with pytest.raises((ValueError, AssertionError)):  # which one depends on Gymnasium's version
        gym.wrappers.RescaleObservation(prl.TradingEnv(prl.LINEAR_COST), -1, 1)


def test_the_long_id_works_in_a_process_that_has_not_imported_the_library():
    code = (
        "import gymnasium; print(gymnasium.make('portfolio_rl:portfolio_rl/Maxpos-v0').spec.name)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Maxpos\n"
