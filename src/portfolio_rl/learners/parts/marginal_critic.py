"""The critic of `PostDecision`: ∂W/∂π′(p, π′), what one more unit held now will be worth later."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from portfolio_rl.learners.networks.network import Adam, Network
from portfolio_rl.learners.parts.marginal_actor import Decision, Units, tensor
from portfolio_rl.learners.parts.reward_parts import RewardParts
from portfolio_rl.learners.parts.scales import Scales
from portfolio_rl.learners.parts.windows import Windows
from portfolio_rl.problem.random_streams import Generators

_TRACE = 0.9  # the λ of TD(λ)
_ON_KINK = 1e-4  # natural units: a position this near to a kink is on it


class Critic:
    """One network for each agent. Tensors are [agent, time·path], in natural units.

    Its value jumps where the risk has a kink. So besides the predictor and the position, the
    network reads which side of the fitted risk's largest kink the position is on.
    """

    def __init__(self, generators: Generators, width: int, batch: int, discount: float) -> None:
        self.discount = discount
        self.network = Network(generators, 3, width, batch)
        self.adam = Adam(self.network, max_norm=1.0)

    def adopt(self, scales: Sequence[Scales], parts: Sequence[RewardParts]) -> None:
        """Work from now on in these units and on these fitted rewards, one of each to an agent."""
        units = Units(*np.transpose(scales)[..., None])
        point, left, right = np.transpose([own.risk.largest_kink() for own in parts])[..., None]
        self._slope = tensor(np.array([[own.slope] for own in parts]) / units.price)
        self._kink = units.natural(point)
        self._kink_middle = tensor((left + right) / 2 / units.price)
        self._kink_size = tensor(np.minimum((right - left) / units.price, 1))

    def _inputs(self, predictor: Tensor, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """On the kink itself, the side is the one towards which the expected return leans."""
        distance = position - self._kink
        lean = self._slope * predictor - self._kink_middle
        side = torch.where(distance.abs() < _ON_KINK, lean, distance).sign()
        return predictor, position, self._kink_size * side

    def worth(self, predictor: Tensor, next_position: Tensor) -> Tensor:
        """What one more unit held will earn, now and later, before this step's cost and risk."""
        later = self.network.constant(*self._inputs(predictor, next_position))
        return self._slope * predictor + self.discount * later

    def improve(
        self,
        windows: Windows,
        last_predictor: Tensor,
        decision: Decision,
        worth: Tensor,
        rate: float,
    ) -> Tensor:
        """One step of TD(λ), on the errors below. Returns `worth` as the actor should take it.

        error(t) = worth on arrival(t) − critic(p(t − 1), π(t)) + λ·discount·carry(t)·error(t + 1).
        """
        estimate = self.network(*self._inputs(last_predictor, decision.position))
        one_step = decision.worth_on_arrival(worth) - estimate.detach()
        errors = windows.sum_backwards(one_step, _TRACE * self.discount * decision.carry)
        losses = -errors * estimate  # has the semi-gradient of half the squared error
        self.adam.descend(losses, rate)
        # The steps that followed show how far off `worth` was. That is noisy, so it is used only
        # as far as the risk has a kink, beside which the network is too rough to be trusted alone.
        return worth + self._kink_size * self.discount * windows.next_step(errors)
