"""Print the CPU seconds per agent-episode of Stable-Baselines3's DDPG.

The problem is the linear-cost one, in plain Python, and replay is uniform and full. The argument
is the number of episodes to time.
"""

import math
import sys
import time

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import NormalActionNoise

EPISODE = 5000


class Market(gym.Env):
    observation_space = gym.spaces.Box(-20, 20, (2,))
    action_space = gym.spaces.Box(-5, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.left = (0.0, 0.0), EPISODE
        return np.array(self.state, np.float32), {}

    def step(self, action):
        predictor, position = self.state
        held = max(-10.0, min(position + action.item(), 10.0))
        reward = held * predictor - 4 * abs(held - position) - 0.3 * held * held
        self.state = 0.9 * predictor + math.sqrt(0.19) * self.np_random.standard_normal(), held
        self.left -= 1
        return np.array(self.state, np.float32), reward, False, self.left == 0, {}


if __name__ == "__main__":
    episodes = int(sys.argv[1])
    torch.set_num_threads(1)
    model = DDPG(
        "MlpPolicy",
        Market(),
        learning_starts=0,
        batch_size=512,
        train_freq=50,
        gradient_steps=1,
        action_noise=NormalActionNoise(np.zeros(1), np.array([0.2])),
        policy_kwargs={"net_arch": [16, 16]},
        seed=0,
        device="cpu",
    )
    replay, generator = model.replay_buffer, np.random.default_rng(0)
    for field in (replay.observations, replay.next_observations, replay.actions, replay.rewards):
        field[:] = generator.uniform(-1, 1, field.shape)
    replay.full = True
    model.learn(1000)
    start = time.process_time()
    model.learn(episodes * EPISODE, reset_num_timesteps=False)
    print((time.process_time() - start) / episodes)
