"""Acting with exploration noise, one step after another: the sequential part of training."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from portfolio_rl.compiled import compiled, inlined
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks import kernels
from portfolio_rl.learners.networks.lanes import at
from portfolio_rl.learners.networks.neural_policy import compiled_move, compiled_shrink
from portfolio_rl.problem.limits import Limits


class Transitions(NamedTuple):
    """Steps of experience, each field [agent, step]. `trade` is as asked for, before any limit."""

    predictor: Any
    position: Any
    trade: Any
    reward: Any
    next_predictor: Any
    next_position: Any


class Noise(NamedTuple):
    """η = (1 − reversion)·η + size·shock; amplitude·η is added to the trade.

    With `quantiles`, the shock is truncated so that position + trade + η lies within the bound.
    """

    shocks: np.ndarray  # [agent, step], standard normal
    size: np.ndarray  # [agent]
    amplitude: np.ndarray  # [step]
    reversion: float = 1.0
    quantiles: np.ndarray = np.empty((0, 0))  # [agent, step], uniform


@inlined
def _tail(x: float) -> float:
    return 0.5 * math.erfc(x / math.sqrt(2))


@compiled
def truncated_normal(low: float, high: float, quantile: float) -> float:
    """A standard normal within [low, high], by inverting its tail, however far out that is."""
    sign = 1.0
    if low + high < 0:
        sign, low, high = -1.0, -high, -low
    if low > 30:  # the tail would underflow, and is as good as exponential
        return sign * min(low - math.log1p(-quantile) / low, high)
    goal = math.log((1 - quantile) * _tail(low) + quantile * _tail(high))
    x = min(math.sqrt(-2 * goal), high, 37.0)  # above the root, from where Newton's steps descend
    for _ in range(50):
        tail = _tail(x)
        step = (math.log(tail) - goal) * tail * math.sqrt(2 * math.pi) * math.exp(x * x / 2)
        x += step
        if not abs(step) > 1e-3:  # what is left is about its square
            break
    return sign * min(max(x, low), high)


@compiled
def _act(actors: Any, state: Any, noise: Any, start: int, stop: int) -> None:
    weights, width, work, zone, bound = actors
    predictors, positions, trades, drift = state
    shocks, size, amplitude, reversion, quantiles = noise
    inputs = at(work, 0)
    for step in range(start, stop):
        for agent in range(len(weights)):  # innermost, so that the CPU overlaps the agents
            position, own = positions[agent, step], at(weights, agent * weights.shape[1])
            inputs[0], inputs[1] = predictors[agent, step], position
            trade = compiled_shrink(kernels.single_forward(own, 2, width, inputs), zone[agent])
            kept, shock = (1 - reversion) * drift[agent], shocks[agent, step]
            centre = position + trade + kept
            if quantiles.size and abs(centre + size[agent] * shock) > bound[agent]:
                low, high = -bound[agent] - centre, bound[agent] - centre
                quantile = quantiles[agent, step]
                shock = truncated_normal(low / size[agent], high / size[agent], quantile)
            drift[agent] = kept + size[agent] * shock
            trades[agent, step] = trade + amplitude[step] * drift[agent]
            positions[agent, step + 1] = compiled_move(
                position, trades[agent, step], Limits(-bound[agent], bound[agent], np.inf)
            )


@dataclass
class Episode:
    """The market's next steps, from position 0. Positions, trades and rewards count in `unit`s."""

    market: Market
    noise: Noise
    unit: np.ndarray  # [agent]
    bound: np.ndarray  # [agent]: positions stay within it
    zone: np.ndarray  # [agent]: the actors' dead zone

    def __post_init__(self) -> None:
        agents, steps = self.noise.shocks.shape
        self.predictors = self.market.advance(steps)
        self.positions, self.trades = np.zeros((agents, steps + 1)), np.zeros((agents, steps))
        self._state = self.predictors, self.positions, self.trades, np.zeros(agents)
        self._work, self._time = np.empty(0, np.float32), 0

    def play(self, weights: np.ndarray, width: int, steps: int) -> Transitions:
        """Go on for `steps` steps, or to the episode's end, with actors [agent, weight]."""
        start, stop = self._time, min(self._time + steps, self.trades.shape[1])
        if start == 0:
            self._work = kernels.workspace(2, width)
        actors = weights, width, self._work, self.zone, self.bound
        _act(actors, self._state, tuple(self.noise), start, stop)
        self._time = stop
        predictors, held = self.predictors[:, start : stop + 1], self.positions[:, start : stop + 1]
        rewards = self.market.rewards(start, held * self.unit[:, None]) / self.unit[:, None]
        trades = self.trades[:, start:stop]
        return Transitions(
            predictors[:, :-1], held[:, :-1], trades, rewards, predictors[:, 1:], held[:, 1:]
        )
