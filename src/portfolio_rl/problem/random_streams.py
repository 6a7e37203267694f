"""Separate random streams, so that nothing is tuned or picked on the paths that report it."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.problem.signals import AR1

Generators = Sequence[np.random.Generator]  # one for each agent of a population


class Stream(IntEnum):
    """What random numbers are for. No two streams share any."""

    MARKET = 0  # an agent's training predictors and return noise
    LEARNER = 1  # its initial weights, exploration and batches
    CURVE = 2  # the paths behind learning curves
    SELECTION = 3  # grid searches, and picking the best agent
    TEST = 4  # every reported score


def generator(stream: Stream, seed: int = 0) -> np.random.Generator:
    return np.random.default_rng([int(stream), seed])


def draw_paths(signal: AR1, stream: Stream, paths: int, steps: int, seed: int = 0) -> Floats:
    """Predictors [time, path]. For given `steps`, fewer paths are the first of more."""
    shocks = generator(stream, seed).standard_normal((paths, steps))
    return np.ascontiguousarray(signal.path(shocks.T))


def curve_paths(signal: AR1) -> Floats:
    """The paths on which learning curves are measured: 10 of 5,000 steps, as in the paper."""
    return draw_paths(signal, Stream.CURVE, 10, 5000)
