"""How DDPG explores: by noise on its trades, or by noise on its actor's weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from portfolio_rl.arrays import Floats, Numbers
from portfolio_rl.checks import NON_NEGATIVE, POSITIVE, Rule, check_fields
from portfolio_rl.learners.networks import kernels
from portfolio_rl.learners.networks.network import Network
from portfolio_rl.learners.parts.rollout import Noise
from portfolio_rl.problem.random_streams import Generators

_STATES = 64  # in which parameter noise is measured
_FIRST_SCALE = 0.1  # of parameter noise, before it adapts
_ADAPTATION = 1.01  # the factor by which it adapts at each update, as in Plappert et al.


def normals(generators: Generators, size: int) -> Floats:
    """Standard normal draws [agent, size], each agent's from its own generator."""
    return np.stack([generator.standard_normal(size) for generator in generators])


@dataclass(frozen=True)
class ActionNoise:
    """Appendix B: η = (1 − reversion)·η + size·ε, fading as exp(−decay·step) to a thousandth.

    A reversion of 1 makes the noise independent from step to step.
    """

    size: float = 1.0
    decay: float = 1e-5
    reversion: float = 0.1

    def __post_init__(self) -> None:
        reversion = Rule("a number above 0, up to 1", lambda x: 0 < x <= 1)
        check_fields(self, size=POSITIVE, decay=NON_NEGATIVE, reversion=reversion)

    @property
    def spread(self) -> float:
        """The long-run standard deviation of η."""
        return self.size / math.sqrt(self.reversion * (2 - self.reversion))

    def amplitude(self, step: Numbers) -> Floats:
        return 0.001 + 0.999 * np.exp(-self.decay * step)

    def noise(self, generators: Generators, clock: Floats, confined: bool) -> Noise:
        """An episode's noise, which keeps the limits if it is `confined`.

        `clock` counts the training steps taken before each of the episode's steps.
        """
        quantiles = np.stack([each.random(len(clock) if confined else 0) for each in generators])
        shocks = normals(generators, len(clock))
        return Noise(shocks, self.size, self.amplitude(clock), self.reversion, quantiles)

    def actors(self, generators: Generators, actor: Network, period: int) -> Iterator[Floats]:
        """The weights to act with, for each `period` steps of training."""
        while True:
            yield actor.array


@dataclass(frozen=True)
class ParameterNoise(ActionNoise):
    """Normal noise on the weights, drawn afresh at each update (Plappert et al., 2018).

    Its scale adapts until trades move as much as under the same `ActionNoise`, in root mean square
    over standard normal states. Pre-training, whose actor is still blank, uses that action noise.
    """

    def noise(self, generators: Generators, clock: Floats, confined: bool) -> Noise:
        noise = super().noise(generators, clock, confined)
        return noise._replace(amplitude=np.where(clock == 0, 1.0, 0.0))  # 0 is pre-training

    def actors(self, generators: Generators, actor: Network, period: int) -> Iterator[Floats]:
        states = tuple(normals(generators, _STATES).astype(np.float32) for _ in range(2))
        network = actor.width, states, kernels.workspace(2, actor.width)
        scale = np.full((len(generators), 1), _FIRST_SCALE)
        for step in count(0, period):
            shocks = normals(generators, actor.array.shape[1])
            weights = (actor.array + scale * shocks).astype(np.float32)
            shift = kernels.forward(weights, *network) - kernels.forward(actor.array, *network)
            distance = np.sqrt((shift**2).mean(axis=1, keepdims=True))
            too_small = distance < self.spread * self.amplitude(step)
            scale *= np.where(too_small, _ADAPTATION, 1 / _ADAPTATION)
            yield weights
