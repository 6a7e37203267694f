"""Train Stable-Baselines3's PPO and SAC on the linear-cost problem, and store their actors.

Runs that are stored already are kept: delete a file in report/peers to train it again.
"""

import argparse
import math
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import stable_baselines3 as sb3
import torch
from gymnasium.wrappers import RescaleAction
from joblib import Parallel, delayed
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import portfolio_rl as prl
from portfolio_rl.report import Peer

from project import Project

NOISES, SEEDS = (0, 10), (0, 1, 2)
STEPS = {"ppo": 6_000_000, "sac": 1_000_000}  # three to five minutes of CPU a run
MAX_TRADE = 2.0
# The paper's DDPG trains with positions clipped at ±10 too. All are scored without the clip.
SHARED = {"max_position": 10, "episode_steps": 500, "widths": [32, 32]}
SETTINGS = {
    "ppo": {
        "envs": 32,
        "learning_rate": 1e-3,
        "n_steps": 250,
        "batch_size": 500,
        "n_epochs": 10,
        "log_std_init": -2,
        "gamma": 0.95,
        "gae_lambda": 0.9,
    },
    "sac": {
        "envs": 32,
        "learning_rate": 5e-3,
        "batch_size": 512,
        "learning_starts": 5000,
        "gamma": 0.95,
        "tau": 0.05,
        "gradient_steps": 2,
        "ent_coef": "auto_0.001",
        "target_entropy": -4,  # the default's noise blurs the kink of a linear cost
    },
}


def build(learner: str, noise: float, seed: int) -> BaseAlgorithm:
    """An untrained model, with actions in ±1, normalised rewards and a rate that decays to 0."""
    settings = dict(SETTINGS[learner])
    problem = replace(prl.LINEAR_COST, noise=noise, max_position=SHARED["max_position"])

    def market() -> RescaleAction:
        env = prl.TradingEnv(
            problem, max_episode_steps=SHARED["episode_steps"], max_trade=MAX_TRADE
        )
        return RescaleAction(env, np.float32(-1), np.float32(1))

    markets = DummyVecEnv([market] * settings.pop("envs"))
    network = {"net_arch": SHARED["widths"], "activation_fn": torch.nn.ReLU}
    if learner == "ppo":
        network["log_std_init"] = settings.pop("log_std_init")
    return getattr(sb3, learner.upper())(
        "MlpPolicy",
        VecNormalize(markets, norm_obs=False, gamma=settings["gamma"]),
        learning_rate=LinearSchedule(settings.pop("learning_rate"), 0, 1),
        policy_kwargs=network,
        seed=1000 * seed,  # market k is given seed + k, and no two runs may share a market
        device="cpu",
        **settings,
    )


def export(model: BaseAlgorithm, **about: object) -> Peer:
    """The model's deterministic actor."""
    policy = model.policy
    tanh = isinstance(model, sb3.SAC)  # PPO clips its actions instead
    if tanh:
        modules = [*policy.actor.latent_pi, policy.actor.mu]
    else:
        modules = [*policy.mlp_extractor.policy_net, policy.action_net]
    linear = [module for module in modules if isinstance(module, torch.nn.Linear)]
    layers = [torch.vstack([each.weight.T, each.bias]).detach().numpy() for each in linear]
    return Peer(layers, {**about, "max_trade": MAX_TRADE, "tanh": tanh})


def train(learner: str, noise: float, seed: int, steps: int) -> Peer:
    torch.set_num_threads(1)
    model = build(learner, noise, seed)
    start = time.process_time()
    model.learn(steps)
    return export(
        model,
        learner=learner,
        noise=noise,
        seed=seed,
        steps=model.num_timesteps,
        cpu_seconds=round(time.process_time() - start, 1),
        settings=SHARED | SETTINGS[learner],
        version=sb3.__version__,
    )


def train_if_missing(directory: Path, learner: str, noise: float, seed: int) -> Path:
    path = directory / f"{learner}-noise_{noise}-seed_{seed}.npz"
    if not path.exists():
        train(learner, noise, seed, STEPS[learner]).save(path)
    elif not is_current(Peer.load(path), learner):
        sys.exit(f"{path} was trained with other settings: delete it to train it again.")
    return path


def is_current(peer: Peer, learner: str) -> bool:
    settings = SETTINGS[learner]
    rollout = settings["envs"] * settings.get("n_steps", 1)  # training ends with a whole one
    steps = rollout * math.ceil(STEPS[learner] / rollout)
    wanted = {"settings": SHARED | settings, "steps": steps, "max_trade": MAX_TRADE}
    return all(peer.about[name] == value for name, value in wanted.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Project().report / "peers")
    parser.add_argument("--workers", type=int, default=-1, help="default: one a core")
    arguments = parser.parse_args()
    output = arguments.output.expanduser()
    output.mkdir(parents=True, exist_ok=True)
    runs = [(learner, noise, seed) for seed in SEEDS for noise in NOISES for learner in STEPS]
    parallel = Parallel(arguments.workers, return_as="generator_unordered", batch_size=1)
    for path in parallel(delayed(train_if_missing)(output, *run) for run in runs):
        print(path, flush=True)


if __name__ == "__main__":
    main()
