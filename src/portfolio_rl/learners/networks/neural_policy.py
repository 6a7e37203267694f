"""A trained actor as a policy, apart from whatever trained it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from portfolio_rl.compiled import compiled, inlined
from portfolio_rl.learners.networks import kernels
from portfolio_rl.learners.networks.lanes import LANES, at, store
from portfolio_rl.learners.networks.network import pack, unpack
from portfolio_rl.problem.limits import Limits, move

compiled_move = inlined(move)


def shrink(wish: Any, zone: Any) -> Any:
    """The trade that an actor's output asks for: none within ±zone, and the excess beyond it."""
    return wish - np.minimum(np.maximum(wish, -zone), zone)


compiled_shrink = inlined(shrink)


@compiled
def follow_paths(
    weights: np.ndarray,
    width: int,
    work: np.ndarray,
    zone: float,
    limits: Limits,
    predictors: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Fill positions [time + 1, path] from their first row, along predictors [time, path]."""
    inputs, wishes = at(work, 0), np.empty(LANES, np.float32)
    for time in range(len(predictors)):
        for start in range(0, predictors.shape[1], LANES):
            count = min(LANES, predictors.shape[1] - start)
            offset = time * predictors.shape[1] + start
            predictor, before = at(predictors, offset), at(positions, offset)
            after = at(before, predictors.shape[1])
            for i in range(count):
                inputs[i], inputs[LANES + i] = predictor[i], before[i]
            store(at(wishes, 0), kernels.block_forward(at(weights, 0), 2, width, inputs))
            for i in range(count):
                after[i] = compiled_move(before[i], compiled_shrink(wishes[i], zone), limits)


@dataclass(frozen=True, eq=False)
class NeuralPolicy:
    """(predictor, position) → trade, by a ReLU network, in the problem's own units.

    Each matrix is [input, output], with the biases as its last input. The network's output is
    shrunk by `zone`, and the trade is cut so that the position stays within ±`bound`.
    """

    first: np.ndarray
    second: np.ndarray
    third: np.ndarray
    zone: float
    limits: Limits

    def __post_init__(self) -> None:
        object.__setattr__(self, "limits", Limits(*map(float, self.limits)))
        shapes = self.first.shape, self.second.shape, self.third.shape
        width = self.width
        if shapes != ((3, width), (width + 1, width), (width + 1, 1)) or width % 4:
            raise ValueError(f"matrices of shapes {shapes} are not an actor")

    @classmethod
    def from_weights(
        cls,
        weights: np.ndarray,
        width: int,
        position_unit: float,
        trade_unit: float,
        bound: float,
        zone: float = 0.0,
    ) -> "NeuralPolicy":
        """From an actor that reads positions, and writes trades, in the given units."""
        first, second, third = unpack(weights, 2, width)
        first[1] /= position_unit
        third *= trade_unit
        return cls(first, second, third, float(zone * trade_unit), Limits(-bound, bound))

    @property
    def width(self) -> int:
        return self.first.shape[-1]

    @property
    def weights(self) -> np.ndarray:
        return pack([self.first, self.second, self.third])

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.weights).all())

    def __call__(self, predictor: Any, position: Any) -> np.ndarray:
        predictor, position = np.broadcast_arrays(predictor, position)
        wish = kernels.evaluate(self.weights, self.width, predictor, position)
        return move(position, shrink(wish, self.zone), self.limits) - position

    def positions(self, predictors: np.ndarray, limits: Limits) -> np.ndarray:
        """Positions [time + 1, path] along predictors [time, path]."""
        predictors = np.ascontiguousarray(predictors, float)
        positions = np.zeros((len(predictors) + 1, predictors.shape[1]))
        network = self.weights, self.width, kernels.workspace(2, self.width)
        follow_paths(
            *network,
            self.zone,
            Limits(
                max(limits.low, self.limits.low),
                min(limits.high, self.limits.high),
                limits.max_trade,
            ),
            predictors,
            positions,
        )
        return positions

    def __repr__(self) -> str:
        return f"NeuralPolicy(width={self.width}, zone={self.zone:.3g}, limits={self.limits})"
