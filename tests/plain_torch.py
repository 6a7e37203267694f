"""One agent's network as ordinary `torch.nn`, for the compiled one to be checked against."""

import torch
from torch import nn

from portfolio_rl.learners.networks.kernels import pack, unpack


class Plain(nn.Module):
    def __init__(self, network, agent):
        super().__init__()
        self.layers = nn.ModuleList()
        for matrix in unpack(network.array[agent], network.inputs, network.width):
            layer = nn.Linear(len(matrix) - 1, matrix.shape[1])
            layer.weight.data = torch.tensor(matrix[:-1].T.copy())
            layer.bias.data = torch.tensor(matrix[-1])
            self.layers.append(layer)

    def forward(self, *inputs):
        first, second, third = self.layers
        return third(second(first(torch.stack(inputs, -1)).relu()).relu())[..., 0]

    def packed(self, part=lambda parameter: parameter.detach()):
        pairs = [(part(layer.weight).T, part(layer.bias)[None]) for layer in self.layers]
        return pack([torch.cat(pair).numpy() for pair in pairs])


def shake(network, seed=0, size=0.3):
    """Move the weights off their tiny initial last layer, so that comparisons have some bite."""
    noise = torch.randn(network.values.shape, generator=torch.Generator().manual_seed(seed))
    for agent, flat in enumerate((network.values + size * noise).numpy()):
        network.array[agent] = pack(unpack(flat, network.inputs, network.width))
    return network
