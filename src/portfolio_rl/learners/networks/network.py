"""One small network per agent, held in one tensor and trained as one. Agents never interact."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from portfolio_rl.arrays import Floats
from portfolio_rl.learners.networks import kernels
from portfolio_rl.problem.random_streams import Generators

Operands = tuple[Floats, int, tuple[Floats, ...], Floats]  # weights, width, inputs, workspace

_LAST_LAYER = 3e-4  # the size of its first weights, so that a new network's output is about 0
_MEAN_RATE, _SQUARE_RATE, _EPSILON = 0.1, 0.001, 1e-8  # Adam's usual 1 − β₁, 1 − β₂ and ε


def _initial(generator: np.random.Generator, inputs: int, width: int) -> Floats:
    matrices = []
    sizes = inputs**-0.5, width**-0.5, _LAST_LAYER
    for (rows, columns), size in zip(kernels.matrix_shapes(inputs, width), sizes, strict=True):
        weights, biases = generator.uniform(-size, size, (rows - 1, columns)), np.zeros(columns)
        matrices.append(np.vstack([weights, biases]))
    return kernels.pack(matrices)


class _Pass(torch.autograd.Function):
    """The compiled network as one step of autograd."""

    @staticmethod
    def forward(ctx: Any, network: "Network", weights: Tensor, *inputs: Tensor) -> Tensor:
        ctx.operands = network.operands(inputs)
        return torch.from_numpy(kernels.forward(*ctx.operands))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        operands: Operands = ctx.operands
        wanted = ctx.needs_input_grad[1:]
        by_weight, by_input = kernels.backward(*operands, upstream.contiguous().numpy(), wanted)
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

    def slope(self, index: int, *inputs: Tensor) -> Floats:
        """The outputs' slopes in one of the inputs."""
        wanted = (False, *[i == index for i in range(self.inputs)])
        ones = np.ones(self.shape, np.float32)
        return kernels.backward(*self.operands(inputs), ones, wanted)[1][index]

    def operands(self, inputs: Sequence[Tensor]) -> Operands:
        """The arguments that the kernels take first."""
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
        self.mean, self.square = torch.zeros_like(network.values), torch.zeros_like(network.values)
        self._average = network.values.new_full(network.shape, 1 / network.shape[1])

    def descend(self, losses: Tensor, rate: float, importance: Tensor | None = None) -> None:
        """One step down each agent's mean of importance × losses, both [agent, batch]."""
        shares = self._average if importance is None else self._average * importance
        (gradient,) = torch.autograd.grad(losses, self.network.weights, shares)
        norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
        gradient /= norm.clamp_min_(self.max_norm) / self.max_norm
        self.steps += 1
        self.mean.lerp_(gradient, _MEAN_RATE)
        self.square.lerp_(gradient.square_(), _SQUARE_RATE)
        debias = math.sqrt(1 - (1 - _SQUARE_RATE) ** self.steps)
        spread = (self.square + 1e-30).sqrt_().add_(_EPSILON * debias)  # the root of 0 is slow
        step = rate * debias / (1 - (1 - _MEAN_RATE) ** self.steps)
        self.network.values.addcdiv_(self.mean, spread, value=-step)
