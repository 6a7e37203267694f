"""How DDPG explores: by noise on its trades, or by noise on its actor's weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from portfolio_rl.checks import FRACTION, NON_NEGATIVE, POSITIVE, check_fields
from portfolio_rl.learners import kernels
from portfolio_rl.learners.network import Network
from portfolio_rl.learners.rollout import Noise

Generators = Sequence[np.random.Generator]


def normals(generators: Generators, size: int) -> np.ndarray:
    """Standard normal draws [agent, size], each agent's from its own generator."""
    return np.stack([generator.standard_normal(size) for generator in generators])


@dataclass(frozen=True)
class _Fading:
    size: float = 1.0
    decay: float = 1e-5

    def __post_init__(self) -> None:
        check_fields(self, size=POSITIVE, decay=NON_NEGATIVE)

    def amplitude(self, step: np.ndarray) -> np.ndarray:
        return 0.001 + 0.999 * np.exp(-self.decay * step)


@dataclass(frozen=True)
class ActionNoise(_Fading):
    """Appendix B: η = (1 − reversion)·η + size·ε. A reversion of 1 makes it independent."""

    reversion: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, reversion=FRACTION)

    def noise(self, generators: Generators, clock: np.ndarray, confined: bool) -> Noise:
        """An episode's noise. `clock` counts the training steps taken before each of its steps."""
        sizes = np.full(len(generators), self.size)
        quantiles = np.stack([each.random(len(clock) * confined) for each in generators])
        shocks = normals(generators, len(clock))
        return Noise(shocks, sizes, self.amplitude(clock), self.reversion, quantiles)

    def actors(self, generators: Generators, actor: Network, period: int) -> Iterator[np.ndarray]:
        """The weights to act with, for each `period` steps of training."""
        while True:
            yield actor.array


@dataclass(frozen=True)
class ParameterNoise(_Fading):
    """Normal noise on the weights, drawn afresh at each update (Plappert et al., 2018).

    Its spread adapts, so that trades move by `size` times the fading amplitude, in root mean square
    over standard normal states. Pre-training, whose actor is still blank, uses `ActionNoise`.
    """

    def noise(self, generators: Generators, clock: np.ndarray, confined: bool) -> Noise:
        noise = ActionNoise(self.size).noise(generators, clock, confined)
        return noise._replace(amplitude=(clock == 0).astype(float))

    def actors(self, generators: Generators, actor: Network, period: int) -> Iterator[np.ndarray]:
        states = tuple(normals(generators, 64).astype(np.float32) for _ in range(2))
        network = actor.width, states, kernels.workspace(2, actor.width)
        spread, step = np.full((len(generators), 1), 0.1), 0
        while True:
            shocks = normals(generators, actor.array.shape[1])
            weights = (actor.array + spread * shocks).astype(np.float32)
            shift = kernels.forward(weights, *network) - kernels.forward(actor.array, *network)
            distance = np.sqrt((shift**2).mean(axis=1, keepdims=True))
            spread *= np.where(
                distance < self.size * self.amplitude(np.array(step)), 1.01, 1 / 1.01
            )
            step += period
            yield weights
