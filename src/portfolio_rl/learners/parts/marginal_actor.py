"""The actor of `PostDecision` and `Pathwise`, which learns from marginal values.

One more unit of position, after the trade, has a `worth` and a `price`:

    worth = the expected return + the slope of all later rewards in that position,
    price = cost′(a) + risk′(π′).

The best trade makes the two equal, so the actor moves its output along worth − price. The two
learners differ only in how they estimate the later rewards' share of the worth.

The network's output is a wish, which a proximal step turns into the trade. At a kink or a limit
the price can be anything in a range, and the wish says where in that range it is. So the actor
can stop exactly there, as in a no-trade zone, and still has a gradient to learn from.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from portfolio_rl import checks
from portfolio_rl.arrays import Floats
from portfolio_rl.learners.networks import kernels
from portfolio_rl.learners.networks.network import Adam, Network
from portfolio_rl.learners.networks.proximal_policy import NO_NOISE, ProximalPolicy, follow_paths
from portfolio_rl.learners.networks.proximal_step import SLOPES, proximal_steps, with_walls
from portfolio_rl.learners.parts.scales import RewardParts, Scales
from portfolio_rl.problem.random_streams import Generators

_FIRST_ROUND = 900  # steps of data, at the least
_FEWEST_STEPS = 10_000  # a round with fewer new steps makes as many updates as one with these
_SMALLEST_ZONE = 1e-6  # a dead zone of 0 would leave the price undefined


@dataclass(frozen=True)
class MarginalSettings:
    """The settings that `PostDecision` and `Pathwise` share."""

    width: int = 16
    actor_rate: float = 1e-2
    effort: float = 3.0  # a round makes effort·√(its new steps) updates
    dead_zone: float = 1.0  # the proximal step size: natural trades of wish per natural price
    pull: float = 0.02  # natural prices charged per natural trade that a position limit cuts off

    def __post_init__(self) -> None:
        checks.check_fields(self, width=kernels.WIDTH)
        checks.check_fields(self, actor_rate=checks.POSITIVE, effort=checks.POSITIVE)
        checks.check_fields(self, dead_zone=checks.NON_NEGATIVE, pull=checks.NON_NEGATIVE)

    def rounds(self, steps: int) -> Iterator[tuple[int, Floats]]:
        """The data doubles from round to round. Yields its size, and the updates' rate factors.

        Within each round the learning rates fall from their full size to 0, along a parabola.
        """
        seen = 0
        doublings = max(0, int(math.log2(steps / _FIRST_ROUND)))
        for doublings_left in range(doublings, -1, -1):
            total = steps // 2**doublings_left
            updates = math.ceil(self.effort * math.sqrt(max(total - seen, _FEWEST_STEPS)))
            yield total, np.linspace(1, 0, updates, endpoint=False) ** 2
            seen = total

    def progress(self, total: int, rate_factor: float, steps: int) -> float:
        """The share of all updates that are done, within the round that ends at `total` steps."""
        at_end = math.sqrt(total / steps)
        at_start = at_end / math.sqrt(2)
        return at_end - (at_end - at_start) * math.sqrt(rate_factor)


def tensor(array: Floats) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


class Decision(NamedTuple):
    """What the actor does in a batch of states. Each field is [agent, batch], in natural units."""

    position: Tensor  # before the trade
    wish: Tensor  # the network's output
    next_position: Tensor
    marginal_cost: Tensor
    price: Tensor  # the marginal cost plus the marginal risk
    carry: Tensor  # ∂next_position/∂position
    overshoot: Tensor  # the part of the wish that a position limit cuts off

    def worth_on_arrival(self, worth: Tensor) -> Tensor:
        """What one more unit of position would have been worth before the trade.

        It saves buying a unit. The part that is carried also earns its worth, less its price.
        """
        return self.marginal_cost + self.carry * (worth - self.price)


class MarginalActor:
    """One network for each agent, in that agent's natural units.

    Tensors count in those units. NumPy arrays, and the policies, count in the problem's own.
    """

    def __init__(self, settings: MarginalSettings, generators: Generators, batch: int) -> None:
        self.settings = settings
        self.network = Network(generators, 2, settings.width, batch)
        self.adam = Adam(self.network, max_norm=1.0)
        self._work = kernels.workspace(2, settings.width)

    def adopt(self, scales: Sequence[Scales], parts: Sequence[RewardParts]) -> None:
        """Work from now on in these units and against these penalties, one of each to an agent."""
        self.parts = list(parts)
        self.centre, self.unit, self.trade_unit, self.price_unit = np.transpose(scales)[..., None]
        self.low, self.high, _ = np.transpose([own.box for own in parts])[..., None]
        self._zone = max(self.settings.dead_zone, _SMALLEST_ZONE)
        step_sizes = (self._zone * self.trade_unit / self.price_unit).ravel()
        self._tables = [own.tables(size) for own, size in zip(parts, step_sizes, strict=True)]
        self._walled = [(with_walls(cost), with_walls(risk)) for cost, risk in self._tables]
        self._risk_at_low = np.array([risk[SLOPES, :1] for _, risk in self._tables])
        self._risk_at_high = np.array([risk[SLOPES, -1:] for _, risk in self._tables])

    def _natural(self, positions: Floats) -> Tensor:
        """Positions [agent, n] in natural units."""
        return tensor((positions - self.centre) / self.unit)

    def follow(self, predictors: Floats, starts: Floats) -> Floats:
        """Positions [agent, time + 1, path] from `starts`, along predictors [agent, time, path]."""
        agents, times, paths = predictors.shape
        positions = np.empty((agents, times + 1, paths))
        positions[:, 0] = starts.clip(self.low, self.high)
        for agent, weights in enumerate(self._weights_in_trades()):
            follow_paths(
                (weights, self.network.width, self._work),
                self.centre[agent, 0],
                self.unit[agent, 0],
                *self._walled[agent],
                self.parts[agent].box,
                predictors[agent],
                NO_NOISE,
                positions[agent],
            )
        return positions

    def decide(self, predictor: Tensor, positions: Floats) -> Decision:
        """Trade in states [agent, batch] that `follow` has reached, and price what was done."""
        position = self._natural(positions)
        wish = self.network(predictor, position)
        wishes = self.trade_unit * wish.numpy(force=True)
        steps = [
            proximal_steps(*tables, positions[agent], wishes[agent])
            for agent, tables in enumerate(self._walled)
        ]
        trade, cost_slope, risk_slope, trade_share, cost_share = np.stack(steps, axis=1)

        # Each penalty takes up a part of the wish, in proportion to its slope.
        marginal_cost = cost_slope / (self._zone * self.trade_unit)
        within = risk_slope.clip(self._risk_at_low, self._risk_at_high)
        overshoot = risk_slope - within  # the part that a position limit cuts off
        marginal_risk = (within / self._zone + self.settings.pull * overshoot) / self.trade_unit
        # Differentiating the proximal step's equation in π gives this, with ∂wish/∂π as `response`.
        response = self.network.slope(1, predictor, position) * (self.trade_unit / self.unit)
        carry = np.clip((1 + response) * trade_share + cost_share, 0, 1)
        return Decision(
            position,
            wish,
            self._natural(positions + trade),
            tensor(marginal_cost),
            tensor(marginal_cost + marginal_risk),
            tensor(carry),
            tensor(overshoot / self.trade_unit),
        )

    def improve(self, decision: Decision, worth: Tensor, rate_factor: float) -> None:
        """One step of the actor's weights, towards trades whose price is their `worth`."""
        push = worth - decision.price
        # Pushing further past a limit changes no trade, and would drown out the states that matter.
        outwards = push * decision.overshoot > 0
        push = torch.where(outwards, push / (1 + decision.overshoot**2), push)
        losses = -push * decision.wish
        self.adam.descend(losses, self.settings.actor_rate * rate_factor)

    def policies(self) -> list[ProximalPolicy]:
        return [
            ProximalPolicy(
                *kernels.unpack(weights, 2, self.network.width),
                float(self.centre[agent, 0]),
                float(self.unit[agent, 0]),
                *self._tables[agent],
                self.parts[agent].box,
            )
            for agent, weights in enumerate(self._weights_in_trades())
        ]

    def _weights_in_trades(self) -> Floats:
        """Weights [agent, weight] whose wishes count in the problem's units."""
        weights = self.network.array.copy()
        weights[:, kernels.last_matrix(2, self.network.width) :] *= self.trade_unit
        return weights
