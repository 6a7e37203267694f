"""The actor of `PostDecision` and `Pathwise`, which learns from marginal values.

Call `worth` the slope, in the position after the trade, of this step's gain less risk and of all
later rewards. Call `price` the slope of the cost in the trade. The best trade makes them equal, so
the actor moves its output along worth − price. The two learners differ only in how they estimate
the later rewards' share of the worth.

A proportional cost has a kink at 0, where the price is anything from −Γ to Γ. The actor's output
therefore has a dead zone, in which it trades exactly nothing and stands for that range of prices.
That keeps a gradient alive inside the no-trade zone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from portfolio_rl import checks
from portfolio_rl.learners.networks.kernels import workspace
from portfolio_rl.learners.networks.network import WIDTH, Adam, Network
from portfolio_rl.learners.networks.neural_policy import NeuralPolicy, follow_paths, shrink
from portfolio_rl.learners.parts.scales import Curve, Scales
from portfolio_rl.problem.limits import Limits, move
from portfolio_rl.problem.random_streams import Generators

BOX = 6.0  # positions stay within so many natural units, even where the problem has no limit


@dataclass(frozen=True)
class MarginalSettings:
    width: int = 16
    actor_rate: float = 1e-2
    effort: float = 3.0  # a round makes effort·√(its new steps, or 10,000) updates
    dead_zone: float = 1.0  # its half-width, in natural trades, under a purely proportional cost
    pull: float = 0.02  # on an output that overshoots the limit

    def __post_init__(self) -> None:
        checks.check_fields(self, width=WIDTH, actor_rate=checks.POSITIVE, effort=checks.POSITIVE)
        checks.check_fields(self, dead_zone=checks.NON_NEGATIVE, pull=checks.NON_NEGATIVE)

    def rounds(self, steps: int) -> Iterator[tuple[int, np.ndarray]]:
        """The data doubles from round to round. Yields its size, and the updates' rate factors."""
        seen = 0
        for halvings in range(max(0, int(math.log2(steps / 900))), -1, -1):
            total = steps >> halvings
            updates = math.ceil(self.effort * math.sqrt(max(total - seen, 10_000)))
            yield total, np.linspace(1, 0, updates, endpoint=False)
            seen = total

    def progress(self, total: int, rate_factor: float, steps: int) -> float:
        """The share of all updates that are done, within the round that ends at `total` steps."""
        return math.sqrt(total / steps) * (1 - (1 - 0.5**0.5) * rate_factor)


def tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))


def slope(curve: Curve, x: np.ndarray, step: np.ndarray) -> np.ndarray:
    """A central difference, since a user's penalty is NumPy code that torch cannot follow."""
    return (curve(x + step) - curve(x - step)) / (2 * step)


class Decision(NamedTuple):
    """What the actor does in a batch of states, each field [agent, batch]."""

    wish: Tensor  # the network's output
    next_position: Tensor  # in natural units, like the position
    overshoot: Tensor  # the part of the trade that the limit cut off
    carry: Tensor  # ∂next_position/∂position
    price: Tensor
    marginal_risk: Tensor


def inherited(worth: Tensor, price: Tensor, carry: Tensor) -> Tensor:
    """What one more unit of position was worth on arrival: part is carried, the rest traded."""
    return torch.lerp(price, worth, carry)


class MarginalActor:
    def __init__(
        self,
        settings: MarginalSettings,
        generators: Generators,
        batch: int,
        limit: float,
    ) -> None:
        self.settings, self.limit = settings, limit
        self.network = Network(generators, 2, settings.width, batch)
        self.adam = Adam(self.network, max_norm=1.0)

    def adopt(self, scales: Scales, cost: Curve, risk: Curve) -> None:
        """Work from now on in these units, against this cost and risk."""
        self.cost, self.risk = cost, risk
        self.position_unit, self.trade_unit = scales.position[:, None], scales.trade[:, None]
        self.bound = np.minimum(BOX * self.position_unit, self.limit)
        tiny, unit = 1e-6 * self.trade_unit, self.trade_unit
        self.kink = np.maximum(cost(tiny) + cost(-tiny) - 2 * cost(0 * tiny), 0) / (2 * tiny)
        typical = (slope(cost, unit, tiny) - slope(cost, -unit, tiny)) / 2
        self.price_unit = tensor(np.maximum(typical, 1.0))
        self.zone = self.settings.dead_zone * self.kink / self.price_unit.numpy()
        ones = self._policies(np.ones_like(self.network.array))
        self._unit_factors = np.stack([policy.weights for policy in ones])

    def follow(self, predictors: np.ndarray, starts: np.ndarray) -> Tensor:
        """The positions held on arrival at predictors [agent, time, path], from `starts`.

        Both are in natural units, and the result is [agent, time·path].
        """
        agents, times, paths = predictors.shape
        positions = np.empty((agents, times + 1, paths))
        positions[:, 0] = move(0.0, self.position_unit * starts, Limits(-self.bound, self.bound))
        weights, zones = self.network.array * self._unit_factors, self.zone * self.trade_unit
        width, work = self.network.width, workspace(2, self.network.width)
        for i in range(agents):
            limits = zones[i, 0], Limits(-self.bound[i, 0], self.bound[i, 0])
            follow_paths(weights[i], width, work, *limits, predictors[i], positions[i])
        return tensor(positions[:, :-1].reshape(agents, -1) / self.position_unit)

    def decide(self, predictor: Tensor, position: Tensor) -> Decision:
        """`position` is in natural units."""
        wish = self.network(predictor, position)
        output, before = wish.numpy(force=True), self.position_unit * position.numpy()
        asked = self.trade_unit * shrink(output, self.zone)
        after = move(before, asked, Limits(-self.bound, self.bound))

        def smooth_cost(trade: np.ndarray) -> np.ndarray:
            return self.cost(trade) - self.kink * abs(trade)

        price = slope(smooth_cost, after - before, 1e-4 * self.trade_unit)
        price += self.kink * np.clip(output / (self.zone + 1e-12), -1, 1)
        marginal_risk = slope(self.risk, after, 1e-4 * self.position_unit)
        response = self.network.slope(1, predictor, position) * self.trade_unit / self.position_unit
        carry = np.clip(1 + response * (asked != 0), 0, 1) * (before + asked == after)
        overshoot = (before + asked - after) / self.trade_unit
        fields = after / self.position_unit, overshoot, carry, price, marginal_risk
        return Decision(wish, *map(tensor, fields))

    def improve(self, decision: Decision, worth: Tensor, rate_factor: float) -> None:
        push = (worth - decision.price) / self.price_unit - self.settings.pull * decision.overshoot
        self.adam.descend(-push * decision.wish, self.settings.actor_rate * rate_factor)

    def policies(self) -> list[NeuralPolicy]:
        return self._policies(self.network.array)

    def _policies(self, population: np.ndarray) -> list[NeuralPolicy]:
        units = np.c_[self.position_unit, self.trade_unit, self.bound, self.zone]
        return [
            NeuralPolicy.from_weights(weights, self.network.width, *own)
            for weights, own in zip(population, units, strict=True)
        ]
