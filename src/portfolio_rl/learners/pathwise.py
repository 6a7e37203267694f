"""Gradients along recorded paths: the paper's proposed future work (as in arXiv 2112.02944)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from portfolio_rl import checks
from portfolio_rl.learners.market import History
from portfolio_rl.learners.networks.network import BATCH
from portfolio_rl.learners.parts.exploration import normals
from portfolio_rl.learners.parts.marginal_actor import (
    Decision,
    MarginalActor,
    MarginalSettings,
    inherited,
    tensor,
)
from portfolio_rl.learners.parts.scales import natural_scales
from portfolio_rl.learners.population import Checkpoint
from portfolio_rl.problem.random_streams import Generators


def worth_along_paths(decision: Decision, returns: Tensor, window: int) -> Tensor:
    """The slope of all later rewards in each position: backpropagation through time, written out.

    Arrays are [agent, time·path]. Past a window's end the actor is taken to be right, so that its
    last position is worth the price paid for it.
    """
    fields = returns - decision.marginal_risk, decision.price, decision.carry
    now, price, carry = (field.unflatten(1, (window, -1)).unbind(1) for field in fields)
    worth = [price[-1]]
    for t in range(window - 1, 0, -1):
        worth.append(now[t - 1] + inherited(worth[-1], price[t], carry[t]))
    return torch.cat(worth[::-1], dim=1)


@dataclass(frozen=True)
class Pathwise(MarginalSettings):
    """Knows the cost and the risk, and has no model of the predictor or of the returns.

    It replays its actor over windows of recorded predictors, from random positions, and climbs the
    gradient of what it would have earned from the recorded, noisy returns.
    """

    effort: float = 6.0
    window: int = 16
    paths: int = 64  # windows per update

    sees: ClassVar = History

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.check_fields(self, window=checks.COUNT, paths=BATCH)

    def bytes_per_agent(self, steps: int) -> int:
        return 16 * steps + 1000 * self.window * self.paths + 5_000_000

    def learn(
        self, history: History, steps: int, generators: Generators
    ) -> Iterator[Checkpoint | float]:
        predictors, returns = history.record(steps)
        window = min(self.window, steps)
        actor = MarginalActor(self, generators, window * self.paths, history.limit)
        rows = np.arange(len(generators))[:, None, None]

        for total, rate_factors in self.rounds(steps):
            penalties = history.cost, history.risk
            scales = natural_scales(predictors[:, : total + 1], *penalties, history.limit)
            actor.adopt(scales, *penalties)
            for factor in rate_factors:
                firsts = [each.integers(total - window + 1, size=self.paths) for each in generators]
                times = np.array(firsts)[:, None] + np.arange(window)[:, None]
                seen = predictors[rows, times]  # [agent, time, path]
                position = actor.follow(seen, normals(generators, self.paths))
                decision = actor.decide(tensor(seen).flatten(1), position)
                worth = worth_along_paths(decision, tensor(returns[rows, times]).flatten(1), window)
                actor.improve(decision, worth, factor)
                yield self.progress(total, factor, steps)
            yield Checkpoint(total, actor.policies())
