"""What a learner is shown of a problem. No learner is handed the problem itself."""

from collections.abc import Sequence

import numpy as np

from portfolio_rl.problem.definition import Problem
from portfolio_rl.problem.random_streams import Stream, generator


class _Feed:
    """One endless path of predictors and returns per agent.

    A seed's path is the same however it is cut into pieces, so all learners meet the same data.
    """

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        self.limit = problem.limit
        self._problem = problem
        self._generators = [generator(Stream.MARKET, seed) for seed in seeds]
        self._latest = np.array([[each.standard_normal()] for each in self._generators])

    def _draw(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        shocks = np.stack([each.standard_normal((steps, 2)) for each in self._generators])
        path = self._problem.signal.path(np.c_[self._latest, shocks[..., 0]].T)
        predictors = np.ascontiguousarray(path.T)
        self._latest = predictors[:, -1:]
        return predictors, self._problem.returns(predictors[:, :-1], shocks[..., 1])


class Market(_Feed):
    """The view of a reinforcement learner: the position limit, predictors and rewards."""

    def advance(self, steps: int) -> np.ndarray:
        """Open the next `steps` steps, and return their predictors [agent, steps + 1]."""
        predictors, self._returns = self._draw(steps)
        return predictors

    def rewards(self, start: int, positions: np.ndarray) -> np.ndarray:
        """The rewards of passing through positions [agent, n + 1], from the open step `start`."""
        returns = self._returns[:, start : start + positions.shape[1] - 1]
        return self._problem.reward(returns, positions[:, :-1], positions[:, 1:])


class History(_Feed):
    """The view of a quant: the position limit, the cost, the risk and recorded data."""

    def __init__(self, problem: Problem, seeds: Sequence[int]) -> None:
        super().__init__(problem, seeds)
        self.cost, self.risk = problem.cost, problem.risk

    def record(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Predictors [agent, steps + 1] and the noisy returns [agent, steps] that followed."""
        agents = len(self._generators)
        predictors, returns = np.empty((agents, steps + 1)), np.empty((agents, steps))
        for start in range(0, steps, 10_000):  # in pieces, to keep the peak memory low
            stop = min(start + 10_000, steps)
            predictors[:, start : stop + 1], returns[:, start:stop] = self._draw(stop - start)
        return predictors, returns
