"""One small network per agent, held in one tensor and trained as one. Agents never interact."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from portfolio_rl.checks import Rule
from portfolio_rl.learners.networks import kernels
from portfolio_rl.problem.random_streams import Generators

BATCH = Rule("a multiple of 32, above 0", lambda n: n > 0 and n % 32 == 0, int)
WIDTH = Rule("a multiple of 4, from 4 to 256", lambda n: 0 < n <= 256 and n % 4 == 0, int)


def pack(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """One agent's weights as the kernels read them.

    The zeros at the end are room for whole vectors. They also keep torch off its scalar code, which
    rounds differently and would make an agent's bits depend on its place in the population.
    """
    flat = np.concatenate([matrix.ravel() for matrix in matrices], dtype=np.float32)
    return np.pad(flat, (0, 32 + -flat.size % 32))


def unpack(flat: np.ndarray, inputs: int, width: int) -> list[np.ndarray]:
    """One agent's three matrices, each [input, output] with the biases as its last input."""
    shapes = [(inputs + 1, width), (width + 1, width), (width + 1, 1)]
    pieces = np.split(flat.copy(), np.cumsum([math.prod(shape) for shape in shapes]))
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=False)]


def _initial(generator: np.random.Generator, inputs: int, width: int) -> np.ndarray:
    layers = [(inputs, width, inputs**-0.5), (width, width, width**-0.5), (width, 1, 3e-4)]
    return pack(
        [np.r_[generator.uniform(-size, size, (m, n)), np.zeros((1, n))] for m, n, size in layers]
    )


class _Pass(torch.autograd.Function):
    """The compiled network as one step of autograd."""

    @staticmethod
    def forward(ctx: Any, network: "Network", weights: Tensor, *inputs: Tensor) -> Tensor:
        ctx.operands = network.operands(inputs)
        return torch.from_numpy(kernels.forward(*ctx.operands))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad[1:]
        by_weight, by_input = kernels.backward(*ctx.operands, upstream.contiguous().numpy(), wanted)
        slopes = zip(wanted, (by_weight, *by_input), strict=True)
        return None, *[torch.from_numpy(slope) if needed else None for needed, slope in slopes]


class Network:
    """inputs → width → width → 1 with ReLU, for each agent, on tensors [agent, batch].

    Initial weights are the paper's: U(±1/√fan-in), U(±0.0003) in the last layer, biases 0.
    """

    def __init__(self, generators: Generators, inputs: int, width: int, batch: int) -> None:
        self.inputs, self.width, self.shape = inputs, width, (len(generators), batch)
        self.array = np.stack([_initial(generator, inputs, width) for generator in generators])
        self.values = torch.from_numpy(self.array)  # three views of the same memory
        self.weights = self.values.detach().requires_grad_()
        self._work = kernels.workspace(inputs, width, batch)

    def __call__(self, *inputs: Tensor) -> Tensor:
        """The outputs, differentiable in the weights and the inputs."""
        return _Pass.apply(self, self.weights, *inputs)

    def frozen(self, *inputs: Tensor) -> Tensor:
        """The outputs, differentiable in the inputs alone."""
        return _Pass.apply(self, self.values, *inputs)

    def constant(self, *inputs: Tensor) -> Tensor:
        """The outputs, outside autograd."""
        return torch.from_numpy(kernels.forward(*self.operands(inputs)))

    def slope(self, index: int, *inputs: Tensor) -> np.ndarray:
        """The outputs' slopes in one of the inputs."""
        wanted = (False, *[i == index for i in range(self.inputs)])
        ones = np.ones(self.shape, np.float32)
        return kernels.backward(*self.operands(inputs), ones, wanted)[1][index]

    def operands(self, inputs: Sequence[Tensor]) -> tuple[Any, ...]:
        arrays = tuple([np.ascontiguousarray(x.numpy(), np.float32) for x in inputs])
        if [array.shape for array in arrays] != [self.shape] * self.inputs:
            raise ValueError(f"this network takes {self.inputs} tensors of shape {self.shape}")
        return self.array, self.width, arrays, self._work

    def follow(self, leader: "Network", rate: float) -> None:
        """The soft update of a target network."""
        self.values.lerp_(leader.values, rate)


class Adam:
    """Adam (Kingma and Ba, 2015), with each agent's gradient clipped to `max_norm` alone."""

    def __init__(self, network: Network, max_norm: float) -> None:
        self.network, self.max_norm, self.steps = network, max_norm, 0
        self.mean, self.square = torch.zeros(2, *network.values.shape, dtype=torch.float32)
        self._average = torch.full(network.shape, 1 / network.shape[1], dtype=torch.float32)

    def descend(self, losses: Tensor, rate: float, importance: Tensor | None = None) -> None:
        """One step down each agent's mean of importance × losses, both [agent, batch]."""
        shares = self._average if importance is None else self._average * importance
        (gradient,) = torch.autograd.grad(losses, self.network.weights, shares)
        norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        gradient /= norm.clamp_min_(self.max_norm) / self.max_norm
        self.steps += 1
        self.mean.lerp_(gradient, 0.1)
        self.square.lerp_(gradient.square_(), 0.001)
        debias = math.sqrt(1 - 0.999**self.steps)
        spread = (self.square + 1e-30).sqrt_().add_(1e-8 * debias)  # the root of 0 is slow
        step = rate * debias / (1 - 0.9**self.steps)
        self.network.values.addcdiv_(self.mean, spread, value=-step)
