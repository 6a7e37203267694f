"""An actor-critic on post-decision states (Powell, Approximate Dynamic Programming, 2011)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from torch.nn.functional import mse_loss

from portfolio_rl import checks
from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks.network import BATCH, Adam, Network
from portfolio_rl.learners.parts.marginal_actor import (
    MarginalActor,
    MarginalSettings,
    inherited,
    tensor,
)
from portfolio_rl.learners.parts.replay import UniformBuffer
from portfolio_rl.learners.parts.survey import PROBE, Survey
from portfolio_rl.learners.population import Checkpoint
from portfolio_rl.problem.random_streams import Generators

EPISODE = 5000


@dataclass(frozen=True)
class PostDecision(MarginalSettings):
    """Learns from transitions alone: it never sees the cost, the risk, ρ or the optimum.

    It knows the form of eq. 5: a trade moves the position, within the limit, and not the predictor;
    and the reward is position × return, less a convex cost of |trade| and a convex risk of the
    position. So the action value splits, for π′ = π + a, into

        Q(p, π, a) = slope·p·π′ − risk(π′) − cost(|a|) + W(p, π′).

    The first three parts are regressed on the rewards. The critic learns ∂W/∂π′ by temporal
    differences on the fitted reward, so the returns' noise never enters the bootstrap. Unlike W,
    that slope is finite without discounting, so the aim is the long-run reward itself.
    """

    batch: int = 256
    critic_rate: float = 1e-2
    exploration: float = 1.0  # the noise on each trade, in natural trades
    discount: float = 1.0
    noise_weights: bool = True  # trust the rewards of small positions more
    kink: bool = True  # let the fitted cost and risk have a corner at 0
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
        return 24 * steps + 5_000_000

    def learn(
        self, market: Market, steps: int, generators: Generators
    ) -> Iterator[Checkpoint | float]:
        replay = UniformBuffer(generators, steps, self.batch)
        fitting = {"weighted": self.noise_weights, "kinked": self.kink}
        survey = Survey(market, generators, replay, self.reward_memory, **fitting)
        actor = MarginalActor(self, generators, self.batch, market.limit)
        critic = Network(generators, 2, self.width, self.batch)
        adam = Adam(critic, max_norm=1.0)

        survey.probe(min(PROBE, steps))
        actor.adopt(survey.scales, survey.model.cost, survey.model.risk)
        for total, rate_factors in self.rounds(steps):
            policies = actor.policies()
            while replay.size < total:
                survey.trade(policies, min(EPISODE, total - replay.size), self.exploration)
            survey.refit()
            actor.adopt(survey.scales, survey.model.cost, survey.model.risk)
            slope, unit = tensor(survey.model.slope), tensor(actor.position_unit)
            reach = tensor(actor.bound / actor.position_unit)

            for factor in rate_factors:
                batch, _ = replay.sample()
                # The actor decides at the next step, holding the position that this step left.
                held = (batch.next_position / unit).clamp(-reach, reach)
                predictor = batch.next_predictor
                decision = actor.decide(predictor, held)
                later = actor.price_unit * critic.constant(predictor, decision.next_position)
                worth = slope * predictor - decision.marginal_risk + self.discount * later

                target = inherited(worth, decision.price, decision.carry) / actor.price_unit
                losses = mse_loss(critic(batch.predictor, held), target, reduction="none")
                adam.descend(losses, self.critic_rate * factor)
                actor.improve(decision, worth, factor)
                yield self.progress(total, factor, steps)
            yield Checkpoint(total, actor.policies())
