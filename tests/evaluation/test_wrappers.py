"""An agent behind wrappers trades in a score as it does when the wrapped environment is stepped."""

import copy
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker, TimeFeatureWrapper
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

import portfolio_rl as prl
from portfolio_rl.problem.simulation import simulate

PROBLEM, STEPS, SMALL = prl.MAXPOS, 40, {"paths": 4, "steps": 50}
ONE = np.float32(1)


class ThreeTrades(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(3)

    def action(self, action):
        return np.array([(-0.3, 0.0, 0.3)[action]])


class Target(gym.Wrapper):
    """The action is the position to hold."""

    def reset(self, **options):
        self.last, info = self.env.reset(**options)
        return self.last, info

    def step(self, action):
        self.last, *rest = self.env.step(action - self.last[1])
        return self.last, *rest


class Smoothed(gym.ObservationWrapper):
    def reset(self, **options):
        self.mean = np.zeros(2, np.float32)
        return super().reset(**options)

    def observation(self, observation):
        self.mean += 0.3 * (observation - self.mean)
        return self.mean.copy()


class LastReward(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation + np.float32([0.1 * reward, 0]), reward, *rest


class HalfRescale(wrappers.RescaleAction):
    def action(self, action):
        return super().action(action) / 2


def rescaled(env):
    return wrappers.RescaleAction(env, -ONE, ONE)


def tripled(env):
    return wrappers.TransformAction(env, lambda action: 3 * action, spaces.Box(-1, 1))


def as_dict(env):
    part = spaces.Box(-8, 8, (1,))
    space = spaces.Dict({"predictor": part, "position": part})
    return wrappers.TransformObservation(
        env, lambda o: {"predictor": o[:1], "position": o[1:]}, space
    )


def target_by_closure(env):
    env = wrappers.TransformAction(env, lambda a: a - env.unwrapped.position, None)
    return env


def clocked(env, **settings):
    return wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 100), **settings)


def unchanged(env):
    return env


def market(**settings):
    return prl.TradingEnv(PROBLEM, **settings)


def lively(algorithm, env, **settings):
    """A model whose weights are random, and large enough that every observation matters."""
    kind = "MultiInput" if isinstance(env.observation_space, spaces.Dict) else "Mlp"
    kind += "LstmPolicy" if algorithm is RecurrentPPO else "Policy"
    model = algorithm(kind, env, seed=0, **settings)
    with torch.no_grad():
        for weight in model.policy.parameters():
            weight.normal_(0, weight.shape[-1] ** -0.5 if weight.ndim == 2 else 0.05)
    return model


def stepped(model):
    """The first market's predictors and positions [time, 1], once statistics have been gathered."""
    env = model.get_env()
    env.reset()
    for _ in range(30):
        env.step(np.array([env.action_space.sample() for _ in range(env.num_envs)]))
    freeze(env, True)
    observations, state, states = env.reset(), None, []
    for _ in range(STEPS + 1):
        states.append([env.get_attr(name, 0)[0] for name in ("predictor", "position")])
        masks = {}
        if isinstance(model, MaskablePPO):
            masks["action_masks"] = np.array(env.env_method("action_masks"))
        actions, state = model.predict(observations, state, deterministic=True, **masks)
        observations = env.step(actions)[0]
    freeze(env, False)
    predictors, positions = np.array(states).T[..., None]
    assert positions.std() > 0.02
    return predictors[:-1], positions


def freeze(env, frozen):
    env.env_method("set_wrapper_attr", "update_running_mean", not frozen, force=False)
    if (normaliser := vec_env.unwrap_vec_normalize(env)) is not None:
        normaliser.training = not frozen


def assert_trades_as_in(model, policy=None):
    predictors, positions = stepped(model)
    beside_others = np.hstack([-predictors, predictors, 2 * predictors])
    for _ in range(2):  # the first time leaves nothing behind
        held = simulate(PROBLEM, policy() if policy else prl.as_policy(model), beside_others)
        assert held[:, 1] == pytest.approx(positions[:, 0], abs=1e-4)


SINGLE = {
    "none": unchanged,
    "rescaled": rescaled,
    "clipped": lambda env: tripled(wrappers.ClipAction(rescaled(env))),
    "normalised": wrappers.NormalizeObservation,
    "rescaled observations": lambda env: wrappers.RescaleObservation(env, -ONE, ONE),
    "bins of actions": lambda env: wrappers.DiscretizeAction(env, 7),
    "several bins": lambda env: wrappers.DiscretizeAction(rescaled(env), 7, multidiscrete=True),
    "bins of observations": lambda env: wrappers.DiscretizeObservation(env, 9),
    "transformed": lambda env: wrappers.TransformAction(env, lambda a: a[::-1] ** 3, None),
    "swapped": lambda env: wrappers.TransformObservation(env, lambda o: o[::-1], None),
    "stacked": lambda env: wrappers.FrameStackObservation(env, 3),
    "flat stack": lambda env: wrappers.FlattenObservation(
        wrappers.FrameStackObservation(wrappers.NormalizeObservation(env), 3, padding_type="zero")
    ),
    "delayed": lambda env: wrappers.DelayObservation(env, 2),
    "dict": as_dict,
    "clock": lambda env: clocked(env, normalize_time=True),
    "dict clock": lambda env: clocked(env, normalize_time=True, flatten=False),
    "time feature": lambda env: TimeFeatureWrapper(env, 100),
    "rewards": lambda env: Monitor(wrappers.NormalizeReward(wrappers.ClipReward(env, -1, 1))),
    "three trades": ThreeTrades,
    "target": lambda env: wrappers.NormalizeObservation(Target(Monitor(env))),
    "target by closure": target_by_closure,
    "smoothed": Smoothed,
    "last reward": LastReward,
    "subclass": lambda env: HalfRescale(env, -ONE, ONE),
}


@pytest.mark.filterwarnings("ignore:.*unconventional shape")
@pytest.mark.parametrize("name", SINGLE)
def test_behind_gymnasiums_wrappers_or_a_users_own(name):
    assert_trades_as_in(lively(PPO, SINGLE[name](market())))


@pytest.mark.parametrize("inner", [rescaled, as_dict, ThreeTrades])
@pytest.mark.parametrize(
    "outer",
    [
        lambda env: vec_env.VecNormalize(env, clip_obs=1.5),
        lambda env: vec_env.VecNormalize(vec_env.VecFrameStack(vec_env.VecMonitor(env), 3)),
        lambda env: vec_env.VecFrameStack(vec_env.VecNormalize(env), 2, channels_order="first"),
    ],
)
def test_behind_stable_baselines3s_wrappers(inner, outer):
    assert_trades_as_in(lively(PPO, outer(vec_env.DummyVecEnv([lambda: inner(market())] * 2))))


@pytest.mark.parametrize(
    ("algorithm", "wrap", "settings"),
    [
        (DQN, ThreeTrades, {"buffer_size": 10}),
        (SAC, rescaled, {"buffer_size": 10}),
        (RecurrentPPO, rescaled, {"policy_kwargs": {"lstm_hidden_size": 8}}),
        (RecurrentPPO, Target, {"policy_kwargs": {"lstm_hidden_size": 8}}),
        (
            MaskablePPO,
            lambda env: ActionMasker(ThreeTrades(env), lambda e: [e.unwrapped.position > 0, 0, 1]),
            {},
        ),
    ],
)
def test_other_kinds_of_model(algorithm, wrap, settings):
    assert_trades_as_in(lively(algorithm, wrap(market()), **settings))


@pytest.mark.parametrize("wrap", [tripled, Target])
def test_the_environments_own_max_trade_cuts_as_it_did_in_training(wrap):
    assert_trades_as_in(lively(PPO, wrap(market(max_trade=0.05))))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_wrappers_in_another_process_are_fetched_and_their_worker_lives_on(tmp_path):
    def make():
        env = Monitor(rescaled(market()), str(tmp_path / "log"))
        return wrappers.NormalizeObservation(target_by_closure(env))

    def locked():
        env = Target(market())
        env.lock = threading.Lock()
        return env

    env, other = (vec_env.SubprocVecEnv([each], start_method="fork") for each in (make, locked))
    try:
        assert_trades_as_in(lively(PPO, env))
        with pytest.raises(ValueError, match="cannot be copied"):
            prl.as_policy(lively(PPO, other))
        assert other.reset().shape == (1, 2)
    finally:
        env.close()
        other.close()


def test_a_score_leaves_the_users_environment_and_files_as_they_were(tmp_path):
    log = tmp_path / "log.monitor.csv"
    inner = wrappers.NormalizeObservation(Target(Monitor(market(max_episode_steps=45), str(log))))
    model = lively(PPO, vec_env.VecNormalize(vec_env.DummyVecEnv([lambda: inner])))
    stepped(model)

    def state():
        outer, random = model.get_env(), inner.np_random.bit_generator.state
        counts = outer.obs_rms.count, inner.obs_rms.count, inner.unwrapped.position
        return counts, random, outer.training, inner.update_running_mean, log.read_text()

    before = state()
    assert prl.score(PROBLEM, model, **SMALL).equals(prl.score(PROBLEM, model, **SMALL))
    assert state() == before


def test_a_clock_starts_again_with_each_episode_and_the_position_goes_on():
    env = wrappers.TimeAwareObservation(wrappers.TimeLimit(market(), 3))
    policy = prl.as_policy(lambda observations: observations[:, 2] / 10, env)
    held = simulate(PROBLEM, policy, np.zeros((7, 1)))
    assert np.diff(held[:, 0]) == pytest.approx([0, 0.1, 0.2, 0, 0.1, 0.2, 0])


def test_a_repeated_action_takes_several_steps_of_the_path():
    policy = prl.as_policy(lambda o: o[:, 0], wrappers.RepeatAction(market(), 2))
    held = simulate(PROBLEM, policy, np.array([[0.1], [9], [0.2], [9], [-0.5]]))
    assert held[:, 0] == pytest.approx([0, 0.1, 0.2, 0.4, 0.6, 0.1])


def test_a_policy_without_memory_answers_in_any_state_and_one_with_memory_is_not_drawn():
    policy = prl.as_policy(lambda o: o[:, 0], target_by_closure(market()))
    predictors = np.linspace(-1, 1, 150).reshape(3, 50)
    assert policy(predictors, 0.25) == pytest.approx(predictors - 0.25, abs=1e-6)
    for name in ("smoothed", "stacked", "clock"):
        with pytest.raises(ValueError, match="a memory"):
            prl.plot_policy(PROBLEM, lively(PPO, SINGLE[name](market())))


def test_a_recurrent_policy_can_be_stepped_by_hand_and_be_the_reference():
    model = lively(RecurrentPPO, market(), policy_kwargs={"lstm_hidden_size": 8})
    policy = prl.as_policy(model)
    first, second = policy(1.0, 0.0), policy(1.0, 0.0)
    with pytest.raises(ValueError, match=r"reset\(\)"):
        policy(np.ones(3), 0.0)
    policy.reset()
    assert policy(1.0, 0.0) == first != second
    assert prl.score(PROBLEM, model, reference=model, **SMALL)["diff"].item() == 0


def reloaded(model, tmp_path, **settings):
    model.save(tmp_path / "model.zip")
    return type(model).load(tmp_path / "model.zip", **settings)


@pytest.mark.parametrize(
    "name", ["rescaled", "clipped", "normalised", "rescaled observations", "three trades", "dict"]
)
def test_a_loaded_model_is_refused_until_it_is_given_its_wrappers(name, tmp_path):
    model = lively(PPO, SINGLE[name](market()))
    loaded = reloaded(model, tmp_path)
    for agent, env in [(loaded, None), (loaded.policy, None), (loaded, market())]:
        with pytest.raises(ValueError, match=r"as_policy\(model, env=env\)"):
            prl.as_policy(agent, env)
    assert_trades_as_in(model, lambda: prl.as_policy(loaded, env=model.get_env()))


def test_a_loaded_model_that_had_no_wrappers_needs_nothing_even_with_actions_within_one(tmp_path):
    model = lively(PPO, market(max_trade=1))
    assert_trades_as_in(model, lambda: prl.as_policy(reloaded(model, tmp_path)))


def test_a_model_saved_with_unbounded_observations_is_judged_by_its_actions(tmp_path):
    model, largest = lively(PPO, market()), np.finfo(np.float32).max
    saved = {"observation_space": spaces.Box(-largest, largest, (2,))}
    plain = reloaded(model, tmp_path, custom_objects=saved | {"action_space": spaces.Box(-4, 4)})
    assert_trades_as_in(model, lambda: prl.as_policy(plain))
    scaled = reloaded(model, tmp_path, custom_objects=saved | {"action_space": spaces.Box(-1, 1)})
    with pytest.raises(ValueError, match="env=env"):
        prl.as_policy(scaled)


def test_a_loaded_model_shows_that_its_statistics_are_missing(tmp_path):
    env = vec_env.VecNormalize(vec_env.DummyVecEnv([market]))
    model = lively(PPO, env, n_steps=64, n_epochs=1).learn(64)
    with pytest.raises(ValueError, match="trained behind VecNormalize"):
        prl.score(PROBLEM, reloaded(model, tmp_path))
    with pytest.raises(ValueError, match="trained behind VecNormalize"):
        prl.score(PROBLEM, reloaded(model, tmp_path, env=market()))
    with pytest.raises(ValueError, match="has seen no observation"):
        prl.as_policy(
            reloaded(model, tmp_path), vec_env.VecNormalize(vec_env.DummyVecEnv([market]))
        )
    env.save(tmp_path / "statistics.pkl")
    restored = vec_env.VecNormalize.load(tmp_path / "statistics.pkl", vec_env.DummyVecEnv([market]))
    scores = prl.score(
        PROBLEM, [model, prl.as_policy(reloaded(model, tmp_path), restored)], **SMALL
    )
    assert scores.reward[0] == scores.reward[1]


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_a_module_behind_gymnasiums_vector_wrappers(mode):
    envs = gym.make_vec("portfolio_rl/Maxpos-v0", 2, vectorization_mode=mode)
    envs = wrappers.vector.RescaleAction(wrappers.vector.NormalizeObservation(envs), -ONE, ONE)
    envs = wrappers.vector.TransformObservation(envs, np.tanh)
    module = torch.nn.Linear(2, 1, bias=False)
    module.weight.data = torch.tensor([[0.1, -0.05]])
    envs.reset(seed=0)
    for _ in range(10):
        envs.step(np.full((2, 1), 0.01, np.float32))
    envs.env.env.update_running_mean = False
    observations, states = envs.reset(seed=1)[0], []
    first = envs.unwrapped.envs[0].unwrapped if mode == "sync" else envs.unwrapped
    for _ in range(STEPS):
        states.append([np.ravel(first.predictor)[0], np.ravel(first.position)[0]])
        observations = envs.step(module(torch.tensor(observations)).detach().numpy())[0]
    predictors, positions = np.array(states).T[..., None]
    held = simulate(PROBLEM, prl.as_policy(module, envs), predictors)
    assert held[:-1] == pytest.approx(positions, abs=1e-4)


def test_a_function_behind_clip_action_and_one_past_the_environments_max_trade():
    def agent(observations):
        return observations[:, 0]

    clipped = prl.as_policy(agent, wrappers.ClipAction(rescaled(market())))
    assert clipped([-3, 0.5], 0) == pytest.approx([-4, 2])
    assert prl.as_policy(agent, market(max_trade=1))([-3, 0.5], 0) == pytest.approx([-1, 0.5])


@pytest.mark.parametrize("wrap", [rescaled, Target])
def test_an_agent_that_mixes_paths_or_hides_a_memory_is_refused_behind_any_wrapper(wrap):
    seen = []

    def delayed(observations):
        seen.append(observations[:, 0])
        return seen[max(len(seen) - 2, 0)]

    for agent in (lambda o: o[:, 0] - o[:, 0].mean(), delayed):
        with pytest.raises(ValueError, match=r"mixes paths|keeps a memory"):
            prl.as_policy(agent, wrap(market()))


def test_a_module_may_give_a_value_for_each_discrete_action():
    values = torch.nn.Linear(2, 3, bias=False)
    values.weight.data = torch.tensor([[-1.0, 0], [0, 0], [1, 0]])
    assert prl.as_policy(values, ThreeTrades(market()))([-2, 2], 0) == pytest.approx([-0.3, 0.3])


def test_what_cannot_be_followed_is_refused():
    class Doubled(vec_env.VecEnvWrapper):
        def reset(self):
            return 2 * self.venv.reset()

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return 2 * observations, *rest

    class HalfTrades(prl.TradingEnv):
        def step(self, action):
            return super().step(action / 2)

    class RandomStart(gym.Wrapper):
        def reset(self, **options):
            start = self.env.reset(**options)
            self.unwrapped.position = 1.0
            return start

    for env, words in [
        (Doubled(vec_env.DummyVecEnv([market])), "Doubled wraps a whole vector"),
        (HalfTrades(PROBLEM), "HalfTrades, must observe"),
        (gym.make("Pendulum-v1"), "PendulumEnv, must observe"),
        (RandomStart(market()), "sets the market's position"),
    ]:
        with pytest.raises(ValueError, match=words):
            prl.score(PROBLEM, lively(PPO, env), **SMALL)
    with pytest.raises(TypeError, match="env must be"):
        prl.as_policy(torch.nn.Linear(2, 1), env=PROBLEM)


def test_a_users_own_environment_is_taken_if_it_speaks_as_ours_does():
    class Preset(prl.TradingEnv):
        def __init__(self):
            super().__init__(PROBLEM)

    assert_trades_as_in(lively(PPO, rescaled(Preset())))


def test_a_model_whose_weights_are_nan_fails_alone():
    good = lively(PPO, ThreeTrades(market()))
    bad = copy.copy(good)
    bad.policy = copy.deepcopy(good.policy)
    bad.policy.action_net.weight.data.fill_(np.nan)
    assert prl.score(PROBLEM, [bad, good], **SMALL).reward.isna().tolist() == [True, False]


@pytest.mark.filterwarnings("error")
def test_a_model_whose_wrapper_makes_its_position_explode_fails_alone():
    env = prl.TradingEnv(prl.LINEAR_COST)
    doubling = wrappers.TransformAction(env, lambda action: action + 9 * env.position, None)
    scores = prl.score(prl.LINEAR_COST, [lively(PPO, doubling), lively(PPO, env)], **SMALL)
    assert scores.reward.isna().tolist() == [True, False]
