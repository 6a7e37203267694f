"""Get to know a market from its rewards: trade, refit the reward model, and adjust the scales."""

from collections.abc import Sequence

import numpy as np

from portfolio_rl.learners.market import Market
from portfolio_rl.learners.networks.neural_policy import NeuralPolicy
from portfolio_rl.learners.parts.exploration import normals
from portfolio_rl.learners.parts.replay import UniformBuffer
from portfolio_rl.learners.parts.reward_model import RewardModel, fit_rewards
from portfolio_rl.learners.parts.rollout import Episode, Noise, Transitions
from portfolio_rl.learners.parts.scales import Scales, natural_scales
from portfolio_rl.problem.limits import Limits
from portfolio_rl.problem.random_streams import Generators

PROBE = 800  # steps
_PROBE_ROUNDS = 8
_ZOOM = 8  # the most that a scale changes at once, which is as far as a spline can be trusted
_IDLE = NeuralPolicy(np.zeros((3, 4)), np.zeros((5, 4)), np.zeros((5, 1)), 0.0, Limits())


class Survey:
    """Each agent's transitions so far, in the problem's units, and what they tell."""

    model: RewardModel

    def __init__(
        self,
        market: Market,
        generators: Generators,
        replay: UniformBuffer,
        memory: int | None = None,
        **fitting: bool,
    ) -> None:
        self.market, self.generators, self.replay = market, generators, replay
        self.memory, self.fitting = memory or 0, fitting
        self.scales = Scales(*np.full((2, len(generators)), min(1.0, market.limit)))

    def probe(self, steps: int = PROBE) -> Scales:
        """Trade at random, zooming in or out until the sizes suit the problem."""
        rounds = max(1, min(_PROBE_ROUNDS, steps * _PROBE_ROUNDS // PROBE))
        for length in np.diff(np.linspace(0, steps, rounds + 1).astype(int)):
            self.trade([_IDLE] * len(self.generators), length, exploration=1.0)
            self.refit()
        return self.scales

    def trade(self, policies: Sequence[NeuralPolicy], steps: int, exploration: float) -> None:
        """Follow the policies for one episode, with independent normal noise on the trades."""
        size = exploration * self.scales.trade
        noise = Noise(normals(self.generators, steps), size, np.ones(steps))
        bound = np.minimum(3 * self.scales.position, self.market.limit)
        zones = np.array([policy.zone for policy in policies])
        episode = Episode(self.market, noise, np.ones_like(bound), bound, zones)
        weights = np.stack([policy.weights for policy in policies])
        self.replay.add(episode.play(weights, policies[0].width, steps))

    def refit(self) -> None:
        rows = self.replay.rows[:, : self.replay.size]
        self.model = model = fit_rewards(rows[:, -self.memory :], self.scales, **self.fitting)
        predictors = Transitions(*rows.T).predictor.T
        # Noise looks like a penalty and would shrink the scales for ever, so hope makes up for it.
        hope = 1 + 3 * model.doubt
        found = natural_scales(predictors, model.cost, model.risk, self.market.limit, hope)
        known = np.array(self.scales)
        self.scales = Scales(*np.clip(found, known / _ZOOM, known * _ZOOM))
