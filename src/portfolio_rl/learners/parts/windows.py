"""Replay an actor over short windows of recorded predictors, and carry errors back along them.

A trade does not move the predictor, so any window can be replayed from any position.
"""

import numpy as np
import torch
from torch import Tensor

from portfolio_rl.arrays import Floats, Integers
from portfolio_rl.learners.parts.marginal_actor import Decision, MarginalActor, tensor
from portfolio_rl.problem.random_streams import Generators


class Windows:
    """Batches of `paths` windows for each agent, each `length` steps long.

    Half start at random positions, and half where the last batch ended. A window's last position is
    valued by a network. Were no window to start there, that value would be an extrapolation, which
    can feed on itself where trading is slow.
    """

    def __init__(
        self, actor: MarginalActor, generators: Generators, length: int, paths: int, start: float
    ) -> None:
        self.actor, self.generators, self.length, self.paths = actor, generators, length, paths
        self._ends = np.full((len(generators), paths), start)

    def draw(self, steps: int) -> Integers:
        """The times [agent, time, path] of random windows within the first `steps` steps."""
        choices = steps - self.length + 1
        firsts = np.array([each.integers(choices, size=self.paths) for each in self.generators])
        return firsts[:, None] + np.arange(self.length)[:, None]

    def replay(self, predictors: Floats) -> Decision:
        """The actor's decisions [agent, time·path] along predictors [agent, time, path]."""
        actor, half = self.actor, self.paths // 2
        shocks = np.array([each.standard_normal(half) for each in self.generators])
        starts = np.hstack(
            [actor.units.centre + actor.units.position * shocks, self._ends[:, half:]]
        )
        positions = actor.follow(predictors, starts)
        self._ends = positions[:, -1]
        on_arrival = positions[:, :-1].reshape(len(positions), -1)
        return actor.decide(tensor(predictors).flatten(1), on_arrival)

    def next_step(self, values: Tensor) -> Tensor:
        """x(t + 1) for values x [agent, time·path], with 0 past a window's end."""
        return torch.nn.functional.pad(values[:, self.paths :], (0, self.paths))

    def sum_backwards(self, terms: Tensor, carry: Tensor) -> Tensor:
        """x(t) = terms(t) + carry(t)·x(t + 1), where x is 0 past a window's end.

        All are [agent, time·path].
        """
        shape = len(terms), self.length, self.paths
        sums, carried = terms.numpy().reshape(shape).copy(), carry.numpy().reshape(shape)
        for time in reversed(range(self.length - 1)):
            sums[:, time] += carried[:, time] * sums[:, time + 1]
        return tensor(sums).flatten(1)


def recorded(record: Floats, times: Integers) -> Floats:
    """Each agent's own record [agent, step], at its times [agent, time, path]."""
    return record[np.arange(len(record))[:, None, None], times]
