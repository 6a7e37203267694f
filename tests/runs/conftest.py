import time

import numpy as np
import pytest

from portfolio_rl.learners import population
from portfolio_rl.learners.networks.neural_policy import NeuralPolicy
from portfolio_rl.problem.limits import Limits


class Trainer:
    """Stands in for training: each result is a function of its seed, and calls are noted."""

    def __init__(self):
        self.calls, self.interrupt_at, self.pause = [], None, 0

    def __call__(self, problem, learner, seeds, steps, on_progress):
        if len(self.calls) == self.interrupt_at:
            raise KeyboardInterrupt
        self.calls.append(seeds)
        on_progress(0.4)
        time.sleep(self.pause)
        shapes = (3, 4), (5, 4), (5, 1)
        weights = [[np.full(shape, seed, np.float32) for shape in shapes] for seed in seeds]
        policies = [NeuralPolicy(*matrices, 0.0, Limits()) for matrices in weights]
        curves = np.add.outer(seeds, [0.25, 0.5])
        checkpoints = np.array([steps // 2, steps])
        return population.Population(policies, checkpoints, curves, -curves, {"x": 2 * curves})


@pytest.fixture
def trainer(monkeypatch):
    monkeypatch.setattr(population, "train_population", trainer := Trainer())
    return trainer
