"""An actor-critic on post-decision states (Powell, Approximate Dynamic Programming, 2011)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from portfolio_rl import checks
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks.kernels import BATCH
from portfolio_rl.learners.networks.network import Adam, Network
from portfolio_rl.learners.parts.marginal_actor import MarginalActor, MarginalSettings, tensor
from portfolio_rl.learners.parts.survey import PROBE, Survey
from portfolio_rl.learners.parts.veto import unless_losing
from portfolio_rl.learners.parts.windows import Windows, recorded
from portfolio_rl.learners.population import Checkpoint
from portfolio_rl.problem.random_streams import Generators

_WINDOW = 8  # steps
_TRACE = 0.9  # the λ of TD(λ)


@dataclass(frozen=True)
class PostDecision(MarginalSettings):
    """Learns from rewards alone: it never sees the cost, the risk, the signal's law or the optimum.

    It is told the limits, and assumes the form of eq. 5: a trade moves the position and not the
    predictor; and the reward is position × return, less a convex cost of the trade and a convex
    risk of the position, with an expected return in proportion to the predictor. So the action
    value splits, for π′ = π + a, into

        Q(p, π, a) = slope·p·π′ − risk(π′) − cost(a) + W(p, π′).

    The first three parts are regressed on the rewards. The critic learns ∂W/∂π′ by TD(λ), as the
    actor is replayed over recorded predictors on the fitted reward. So the returns' noise never
    enters the bootstrap. Unlike W, that slope is finite without discounting, so the aim is the
    long-run reward itself.

    Its first 1,600 steps are random trades, from which it finds the problem's units. It starts each
    episode at the middle of the positions that it has found to matter, free of charge. If at the
    end its policy does not beat holding still, by the fitted reward, it holds still.
    """

    batch: int = 256
    critic_rate: float = 1e-2
    exploration: float = 1.0  # the noise on each trade, in natural trades
    discount: float = 1.0
    noise_weights: bool = True  # trust the rewards of small positions more
    kink: bool = True  # let the fitted cost and risk have corners
    reward_memory: int | None = None  # fit the reward to so many of the latest steps, not to all

    sees: ClassVar = Market

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_fields(self, critic_rate=checks.POSITIVE, exploration=checks.POSITIVE)
        checks.check_fields(self, batch=BATCH, discount=checks.FRACTION)
        checks.check_kinds(self, "noise_weights", "kink")
        if self.reward_memory is not None:
            checks.check_fields(self, reward_memory=checks.COUNT)

    def bytes_per_agent(self, steps: int) -> int:
        return 40 * steps + 10_000_000

    def learn(
        self, market: Market, steps: int, generators: Generators
    ) -> Iterator[Checkpoint | float]:
        survey = Survey(
            market,
            generators,
            steps,
            memory=self.reward_memory,
            weighted=self.noise_weights,
            kinked=self.kink,
        )
        actor = MarginalActor(self, generators, self.batch)
        critic_adam = Adam(Network(generators, 2, self.width, self.batch), max_norm=1.0)
        length = _WINDOW if steps >= _WINDOW else 1
        windows = Windows(actor, generators, length, self.batch // length, market.limits.start)

        survey.probe(min(PROBE, steps))
        actor.adopt(survey.scales, survey.parts)
        for total, rate_factors in self.rounds(steps):
            if survey.size < total:
                survey.trade(actor.policies(), total, self.exploration)
                survey.refit()
                actor.adopt(survey.scales, survey.parts)
            for factor in rate_factors:
                self._update(survey, windows, critic_adam, factor)
                yield self.progress(total, factor, steps)
            if survey.size < steps:
                yield Checkpoint(survey.size, actor.policies())

        policies = []
        for policy, parts, seen in zip(
            actor.policies(), survey.parts, survey.predictors, strict=True
        ):
            rest = parts.safest(market.limits.start, doubt=2 * parts.slope_error)
            policies.append(unless_losing(policy, parts, seen, rest))
        yield Checkpoint(steps, policies)

    def _update(
        self, survey: Survey, windows: Windows, critic_adam: Adam, rate_factor: float
    ) -> None:
        """One batch for the critic and the actor, in natural units."""
        actor, critic = windows.actor, critic_adam.network
        times = windows.draw(survey.size)
        last_predictor = tensor(recorded(survey.predictors, times)).flatten(1)
        predictors = recorded(survey.predictors, times + 1)
        predictor = tensor(predictors).flatten(1)
        slope = tensor(np.array([[parts.slope] for parts in survey.parts]) / actor.price_unit)

        decision = windows.replay(predictors)
        later = critic.constant(predictor, decision.next_position)
        worth = slope * predictor + self.discount * later

        # A step earlier, the critic estimated what the position would be worth on arrival here.
        estimate = critic(last_predictor, decision.position)
        errors = decision.worth_on_arrival(worth) - estimate.detach()
        # TD(λ): a later step's error counts too, for the part of a position that is carried there.
        errors = windows.sum_backwards(errors, _TRACE * self.discount * decision.carry)
        critic_adam.descend(-errors * estimate, self.critic_rate * rate_factor)
        actor.improve(decision, worth, rate_factor)
