"""A problem as a Gymnasium environment, alone or as a vector.

The observation is [predictor, position] and the action is [trade], in the problem's own units.
An episode starts flat, with a stationary predictor. It is truncated, and never terminates.
"""

import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from portfolio_rl.checks import COUNT, POSITIVE, checked
from portfolio_rl.problem.definition import (
    LINEAR_COST,
    MAXPOS,
    QUADRATIC_COST,
    Problem,
    check_problem,
)
from portfolio_rl.references.optimum import solve

_REGISTERED = {"QUADRATIC_COST": QUADRATIC_COST, "LINEAR_COST": LINEAR_COST, "MAXPOS": MAXPOS}


def trade_bound(problem: Problem) -> float:
    """A round number above any trade of the optimal policy, for predictors within ±5."""
    try:
        policy = solve(problem).policy
    except ValueError as error:
        error.add_note("Without an optimum to size its actions, an environment needs max_trade=.")
        raise
    predictor = np.array([-5.0, 5.0])
    # Hold each extreme until the position settles; then let the predictor jump to the other.
    position = np.zeros(2)
    for _ in range(1000):
        position = problem.next_position(position, policy(predictor, position))
    trades = np.r_[policy(predictor, position[::-1]), policy(predictor, np.zeros(2))]
    largest = float(np.abs(trades).max()) or 1.0
    decade = 10.0 ** math.floor(math.log10(largest))
    # With a little room, so that an optimum at a round number does not depend on the last bit.
    return min(
        next(k * decade for k in (2, 5, 10, 20) if k * decade > 1.01 * largest), 2 * problem.limit
    )


class _Market:
    """What the two environments share. With `size` None the state is scalar, else [env]."""

    np_random: np.random.Generator

    def _set_up(
        self, problem: Problem, size: int | None, steps: int | None, max_trade: float | None
    ) -> tuple[gym.spaces.Box, gym.spaces.Box]:
        """Check the settings, and return one environment's observation and action spaces."""
        check_problem(problem)
        self.problem, self._size = problem, size
        self.max_episode_steps = (
            math.inf if steps is None else checked("max_episode_steps", steps, COUNT)
        )
        self._steps: int | None = None
        bound = trade_bound(problem) if max_trade is None else max_trade
        bound = checked("max_trade", bound, POSITIVE)
        high = np.minimum([math.inf, problem.limit], np.finfo(np.float32).max).astype(np.float32)
        return gym.spaces.Box(-high, high), gym.spaces.Box(-bound, bound, (1,))

    def _start(self) -> np.ndarray:
        self.predictor: Any = self.np_random.standard_normal(self._size)
        self.position: Any = 0.0 if self._size is None else np.zeros(self._size)
        self._steps = 0
        return self._observe()

    def _observe(self) -> np.ndarray:
        return np.ascontiguousarray(np.array([self.predictor, self.position], np.float32).T)

    def _advance(self, trade: Any) -> tuple[np.ndarray, Any, bool]:
        """Make the trade, and return the observation, the reward and whether time is up."""
        if self._steps is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        problem, shock = self.problem, self.np_random.standard_normal
        next_position = problem.next_position(self.position, trade)
        returns = problem.returns(self.predictor, shock(self._size))
        reward = problem.reward(returns, self.position, next_position)
        self.predictor = problem.signal.step(self.predictor, shock(self._size))
        self.position = next_position
        self._steps += 1
        return self._observe(), reward, self._steps >= self.max_episode_steps


class TradingEnv(_Market, gym.Env):
    """One market.

    The action space is ±`max_trade`, by default wide enough for the optimal policy. It tells an
    agent where to look; a larger trade is still made, as it is when a policy is scored.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        max_episode_steps: int | None = 5000,
        max_trade: float | None = None,
    ) -> None:
        spaces = self._set_up(problem, None, max_episode_steps, max_trade)
        self.observation_space, self.action_space = spaces

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._start(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        trade = np.asarray(action, dtype=float)
        if trade.shape not in ((1,), ()) or not math.isfinite(trade.item()):
            raise ValueError(f"action must be one finite trade, of shape (1,), not {action!r}")
        observation, reward, truncated = self._advance(trade.item())
        return observation, float(reward), False, truncated, {}


class TradingVectorEnv(_Market, gym.vector.VectorEnv):
    """`num_envs` independent markets, stepped as arrays. The step after a truncation resets."""

    def __init__(
        self,
        problem: Problem,
        num_envs: int,
        *,
        max_episode_steps: int | None = 5000,
        max_trade: float | None = None,
    ) -> None:
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.num_envs = checked("num_envs", num_envs, COUNT)
        spaces = self._set_up(problem, self.num_envs, max_episode_steps, max_trade)
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space, self.action_space = (batch_space(s, self.num_envs) for s in spaces)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        if options:
            raise ValueError(f"the markets reset together and take no options, not {options!r}")
        super().reset(seed=seed)
        return self._start(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        size, trades = self.num_envs, np.asarray(actions, dtype=float)
        if trades.shape not in ((size, 1), (size,)):
            raise ValueError(f"actions must have shape ({size}, 1), not {trades.shape}")
        if not np.isfinite(trades).all():
            raise ValueError(f"actions must be finite trades, not {actions!r}")
        if self._steps == self.max_episode_steps:
            observations, rewards, truncated = self._start(), np.zeros(size), False
        else:
            observations, rewards, truncated = self._advance(trades.reshape(size))
        return observations, rewards, np.zeros(size, bool), np.full(size, truncated), {}


def _registered(name: str, noise: float, render_mode: str | None) -> Problem:
    if render_mode is not None:  # on a TypeError, Stable-Baselines3 asks again without one
        raise TypeError(f"render_mode must be None, as nothing is drawn, not {render_mode!r}")
    return replace(_REGISTERED[name], noise=noise)


def make(name: str, noise: float = 0.0, render_mode: None = None, **settings: Any) -> TradingEnv:
    """The entry point of `gymnasium.make`, which adds its own time limit."""
    return TradingEnv(_registered(name, noise, render_mode), max_episode_steps=None, **settings)


def make_vector(
    name: str, noise: float = 0.0, render_mode: None = None, **settings: Any
) -> TradingVectorEnv:
    """The entry point of `gymnasium.make_vec`."""
    return TradingVectorEnv(_registered(name, noise, render_mode), **settings)
