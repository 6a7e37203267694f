"""DDPG with prioritised replay: the paper's Algorithm 1, whose line numbers the comments give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from portfolio_rl import checks
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks.network import BATCH, WIDTH, Adam, Network
from portfolio_rl.learners.networks.neural_policy import NeuralPolicy
from portfolio_rl.learners.parts.barriers import Barrier, TanhBarrier
from portfolio_rl.learners.parts.exploration import ActionNoise, ParameterNoise, normals
from portfolio_rl.learners.parts.replay import Prioritised, Uniform, UniformBuffer
from portfolio_rl.learners.parts.rollout import Episode, Transitions
from portfolio_rl.learners.parts.survey import PROBE, Survey
from portfolio_rl.learners.population import Checkpoint
from portfolio_rl.problem.definition import LINEAR_COST, MAXPOS, QUADRATIC_COST, Problem
from portfolio_rl.problem.random_streams import Generators


@dataclass(frozen=True)
class DDPG:
    """Deep deterministic policy gradient (Lillicrap et al., 2016). It sees transitions only.

    The paper's settings suit positions of order 1, so positions, trades and rewards count in
    `unit`s. Left as None, the unit is found from the rewards of a short random probe. The probe and
    the `pretraining` steps come on top of a run's steps.
    """

    unit: float | None = None
    clip: float = 10.0  # on the position, unless the problem has a tighter limit
    barrier: Barrier | None = TanhBarrier()  # only where the problem has a limit
    reward_scale: float = 10.0
    exploration: ActionNoise | ParameterNoise = ActionNoise()
    replay: Prioritised | Uniform = Prioritised()
    pretraining: int = 10_000
    episode: int = 5000
    period: int = 50  # steps between updates
    batch: int = 512
    width: int = 16
    discount: float = 0.99
    actor_rate: float = 1e-3
    critic_rate: float = 1e-2
    halving: int = 10_000  # updates between halvings of both rates
    max_norm: float = 0.1
    actor_tracking: float = 0.3  # the soft updates of the target networks
    critic_tracking: float = 0.1
    # TD3's three changes (Fujimoto et al., 2018) are 2, 0.2 and 2 here.
    critics: int = 1
    target_smoothing: float = 0.0
    actor_delay: int = 1

    sees: ClassVar = Market

    def __post_init__(self) -> None:
        for rule, names in [
            (checks.POSITIVE, "clip reward_scale actor_rate critic_rate max_norm"),
            (checks.COUNT, "pretraining episode period halving critics actor_delay"),
            (checks.FRACTION, "discount actor_tracking critic_tracking"),
        ]:
            checks.check_fields(self, **dict.fromkeys(names.split(), rule))
        checks.check_fields(self, batch=BATCH, width=WIDTH, target_smoothing=checks.NON_NEGATIVE)
        checks.check_kinds(self, "barrier", "exploration", "replay")
        if self.unit is not None:
            checks.check_fields(self, unit=checks.POSITIVE)

    @classmethod
    def from_paper(cls, problem: Problem) -> "DDPG":
        """The recipe of the paper and its authors' code for one of its problems, at any noise."""
        plain = replace(problem, noise=0) if isinstance(problem, Problem) else problem
        if plain == LINEAR_COST:
            exploration = ActionNoise(reversion=1, decay=1e-6)
            return cls(unit=1, reward_scale=1, exploration=exploration, pretraining=1000)
        if plain in (QUADRATIC_COST, MAXPOS):
            return cls(unit=1)
        raise ValueError(
            "the paper has a recipe for QUADRATIC_COST, LINEAR_COST and MAXPOS, at any noise; "
            f"use DDPG() for {problem!r}"
        )

    def bytes_per_agent(self, steps: int) -> int:
        return 36 * min(steps + self.pretraining, self.replay.capacity) + 5_000_000

    def learn(
        self, market: Market, steps: int, generators: Generators
    ) -> Iterator[Checkpoint | float]:
        agents = Agents(self, generators)  # lines 2 and 3
        replay = self.replay.open(generators, self.pretraining + steps, self.batch)
        trader = _Trader(self, market, generators)

        trader.begin(np.zeros(self.pretraining))  # lines 4 to 10
        transitions = trader.play(agents.actor.array, self.pretraining)
        replay.add(transitions, priorities=transitions.reward)

        actors = self.exploration.actors(generators, agents.actor, self.period)
        for episode, start in enumerate(range(0, steps, self.episode), 1):  # lines 11 to 28
            stop = min(start + self.episode, steps)
            trader.begin(np.arange(start, stop) + 1.0)
            for step in range(start, stop, self.period):
                replay.add(trader.play(next(actors), self.period))
                batch, weights = replay.sample(progress=step / steps)
                replay.reprioritise(agents.update(batch, weights))
            yield stop / steps
            if episode in (1, 2, 4, 7, 10, 15, 20, 30, 40) or episode % 25 == 0 or stop == steps:
                extras = {"critic": agents.critics[0].array.copy(), "unit": trader.unit}
                yield Checkpoint(stop, trader.policies(agents.actor), extras)


class Agents:
    """The networks of a population, and their update."""

    def __init__(self, settings: DDPG, generators: Generators) -> None:
        def network(inputs: int) -> Network:
            return Network(generators, inputs, settings.width, settings.batch)

        self.settings, self.generators, self.updates = settings, generators, 0
        # As in the authors' code, the targets are drawn separately, not copied.
        self.actor, self.target_actor = network(2), network(2)
        self.critics = [network(3) for _ in range(settings.critics)]
        self.target_critics = [network(3) for _ in self.critics]
        self.actor_adam = Adam(self.actor, settings.max_norm)
        self.critic_adams = [Adam(critic, settings.max_norm) for critic in self.critics]

    def target(self, batch: Transitions) -> Tensor:
        """Line 21. An episode's end is only a time limit, so every transition bootstraps."""
        state = batch.next_predictor, batch.next_position
        trade = self.target_actor.constant(*state)
        if self.settings.target_smoothing:
            shocks = normals(self.generators, self.settings.batch).clip(-2.5, 2.5)
            trade += torch.from_numpy(self.settings.target_smoothing * shocks).float()
        values = [critic.constant(*state, trade) for critic in self.target_critics]
        return batch.reward.add(reduce(torch.minimum, values), alpha=self.settings.discount)

    def update(self, batch: Transitions, weights: Tensor | None) -> Tensor:
        """Lines 21 to 28. Returns the temporal-difference errors, which become the priorities."""
        settings, state = self.settings, (batch.predictor, batch.position)
        slowdown = 0.5 ** (self.updates // settings.halving)
        self.updates += 1

        target = self.target(batch)
        for critic, adam in zip(self.critics, self.critic_adams, strict=True):
            value = critic(*state, batch.trade)
            losses = mse_loss(value, target, reduction="none") / 2  # the half is Appendix B's
            adam.descend(losses, settings.critic_rate * slowdown, weights)

        if self.updates % settings.actor_delay == 0:
            losses = -self.critics[0].frozen(*state, self.actor(*state))
            self.actor_adam.descend(losses, settings.actor_rate * slowdown)
            self.target_actor.follow(self.actor, settings.actor_tracking)
            for critic, target_critic in zip(self.critics, self.target_critics, strict=True):
                target_critic.follow(critic, settings.critic_tracking)
        return value.detach() - target


class _Trader:
    """The market as DDPG meets it: in its units, with its clip, barrier and reward scale."""

    def __init__(self, settings: DDPG, market: Market, generators: Generators) -> None:
        self.settings, self.market, self.generators = settings, market, generators
        if settings.unit is None:
            self.unit = (
                Survey(market, generators, UniformBuffer(generators, PROBE, 0)).probe().position / 2
            )
        else:
            self.unit = np.full(len(generators), settings.unit)
        self.limited = math.isfinite(market.limit)
        self.bound = np.minimum(market.limit / self.unit, settings.clip)

    def begin(self, clock: np.ndarray) -> None:
        noise = self.settings.exploration.noise(self.generators, clock, confined=self.limited)
        self.episode = Episode(self.market, noise, self.unit, self.bound, 0 * self.unit)

    def play(self, actors: np.ndarray, steps: int) -> Transitions:
        played = self.episode.play(actors, self.settings.width, steps)
        reward = played.reward
        if self.limited and self.settings.barrier is not None:
            reward -= self.settings.barrier(played.position + played.trade, self.bound[:, None])
        reward /= self.settings.reward_scale
        return played

    def policies(self, actor: Network) -> list[NeuralPolicy]:
        return [
            NeuralPolicy.from_weights(weights, actor.width, unit, unit, bound * unit)
            for weights, unit, bound in zip(actor.array, self.unit, self.bound, strict=True)
        ]
