"""A problem as a Gymnasium environment, alone or as a vector.

The observation is [predictor, position] and the action is [trade], in the problem's own units.
An episode starts with a stationary predictor, and as near to flat as the limits allow. It is
truncated, and never terminates.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from portfolio_rl.arrays import Floats
from portfolio_rl.checks import COUNT, POSITIVE, checked
from portfolio_rl.problem.definition import (
    LINEAR_COST,
    MAXPOS,
    QUADRATIC_COST,
    Problem,
    check_problem,
)
from portfolio_rl.problem.limits import Limits, move
from portfolio_rl.references.optimum import solve

_REGISTERED = {"QUADRATIC_COST": QUADRATIC_COST, "LINEAR_COST": LINEAR_COST, "MAXPOS": MAXPOS}
_PREDICTOR_BOUND = 8.0  # a standard normal exceeds this once in 10¹⁵ draws
_EXTREME_PREDICTOR = 5.0  # and this once in two million: the action space is sized for it
_SETTLING_STEPS = 1000
_ROOM = 1.01  # so that a largest trade at a round number does not depend on its last bit
# An attribute of the environments' own spaces. It is saved with a model, and a wrapper that makes
# a new space drops it. So a loaded model shows whether its actions within ±1 are trades.
_MARK = "in_problem_units"


def is_unwrapped(space: gym.Space) -> bool:
    """Whether this is an environment's own space, or a copy of it."""
    return getattr(space, _MARK, False)


def trade_bound(problem: Problem) -> float:
    """The problem's `max_trade`, or else a round number above the optimal policy's trades."""
    if problem.max_trade is not None:
        return problem.limits.largest_trade
    largest = _largest_optimal_trade(problem) or 1.0
    decade = 10.0 ** math.floor(math.log10(largest))
    round_numbers = [multiple * decade for multiple in (2, 5, 10, 20)]
    bound = min(number for number in round_numbers if number > _ROOM * largest)
    return min(bound, problem.limits.largest_trade)


def _largest_optimal_trade(problem: Problem) -> float:
    """At either extreme predictor: from the start, or from where the other extreme leads."""
    try:
        policy = solve(problem).policy
    except ValueError as error:
        error.add_note("Without an optimum to size its actions, an environment needs max_trade=.")
        raise
    extremes = np.array([-_EXTREME_PREDICTOR, _EXTREME_PREDICTOR])
    start = np.full(2, problem.limits.start)
    settled = start
    for _ in range(_SETTLING_STEPS):
        settled = problem.next_position(settled, policy(extremes, settled))
    trades = np.array([policy(extremes, start), policy(extremes, settled[::-1])])
    return float(np.abs(trades).max())


def _own_space(low: list[float], high: list[float]) -> gym.spaces.Box:
    space = gym.spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
    setattr(space, _MARK, True)
    return space


class _Market:
    """What the two environments share. With `size` None the state is scalar, else [env]."""

    np_random: np.random.Generator
    predictor: Any
    position: Any

    def _set_up(
        self, problem: Problem, size: int | None, steps: int | None, max_trade: float | None
    ) -> tuple[gym.spaces.Box, gym.spaces.Box]:
        """Check the settings, and return one environment's observation and action spaces."""
        check_problem(problem)
        self.problem, self._size = problem, size
        self.max_episode_steps = (
            math.inf if steps is None else checked("max_episode_steps", steps, COUNT)
        )
        self._steps: int | None = None  # until the first reset
        if max_trade is None:
            self.max_trade, bound = math.inf, trade_bound(problem)
        else:
            self.max_trade = checked("max_trade", max_trade, POSITIVE)
            bound = min(self.max_trade, problem.limits.max_trade)
        self.limits = self._within_max_trade(problem.limits)
        low, high = self.limits.low, self.limits.high
        observations = _own_space([-_PREDICTOR_BOUND, low], [_PREDICTOR_BOUND, high])
        return observations, _own_space([-bound], [bound])

    def _within_max_trade(self, limits: Limits) -> Limits:
        return limits._replace(max_trade=min(limits.max_trade, self.max_trade))

    def _start(self) -> Floats:
        start = self.limits.start
        self.predictor = self.np_random.standard_normal(self._size)
        self.position = start if self._size is None else np.full(self._size, start)
        self._steps = 0
        return self._observe()

    def _observe(self) -> Floats:
        return np.ascontiguousarray(np.array([self.predictor, self.position], np.float32).T)

    def _advance(self, trade: Any) -> tuple[Floats, Any, bool]:
        """Make the trade, and return the observation, the reward and whether time is up."""
        if self._steps is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        problem, shock = self.problem, self.np_random.standard_normal
        next_position = move(self.position, trade, self.limits)
        returns = problem.returns(self.predictor, shock(self._size))
        reward = problem.reward(returns, self.position, next_position)
        self.predictor = problem.signal.step(self.predictor, shock(self._size))
        self.position = next_position
        self._steps += 1
        return self._observe(), reward, self._steps >= self.max_episode_steps


class TradingEnv(_Market, gym.Env):
    """One market.

    The problem's limits cut every trade, and so does `max_trade`. The action space is ± the
    smaller of the two largest trades. With neither, it is wide enough for the optimal policy, and
    only tells an agent where to look: a larger trade is still made, as it is in a score.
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

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Floats, dict]:
        super().reset(seed=seed)
        return self._start(), {}

    def step(self, action: ArrayLike) -> tuple[Floats, float, bool, bool, dict]:
        trade = np.asarray(action, dtype=float)
        if trade.shape not in ((1,), ()) or not math.isfinite(trade.item()):
            raise ValueError(f"action must be one finite trade, of shape (1,), not {action!r}")
        observation, reward, truncated = self._advance(trade.item())
        return observation, float(reward), False, truncated, {}

    def apply(self, function: Callable[..., object], *arguments: object) -> object:
        """Call `function(self, *arguments)`. So `as_policy` reaches into a worker process."""
        return function(self, *arguments)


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

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Floats, dict]:
        if options:
            raise ValueError(f"the markets reset together and take no options, not {options!r}")
        super().reset(seed=seed)
        return self._start(), {}

    def step(self, actions: ArrayLike) -> tuple[Floats, Floats, np.ndarray, np.ndarray, dict]:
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
