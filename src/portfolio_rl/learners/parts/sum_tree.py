"""Draw slots in proportion to their masses, for each agent.

Node i has the children 8i to 8i + 7, which fill one cache line. The root is node 1, and slot s is
node `leaves` + s. A node is always summed afresh from its children, so no error builds up.
"""

import numpy as np

from portfolio_rl.arrays import Floats, Integers
from portfolio_rl.compiled import compiled
from portfolio_rl.learners.networks.kernels import aligned_zeros
from portfolio_rl.learners.networks.lanes import (
    at,
    max_of_eight,
    pick_of_eight,
    prefetch,
    sum_of_eight,
)

_SWEPT = 512  # nodes in the level that a batch sweeps across: about one for each of its draws


@compiled
def _assign(sums: Floats, peaks: Floats, slots: Integers, masses: Floats) -> None:
    leaves = sums.shape[1] // 2
    nodes = np.empty(slots.shape[1], np.int64)
    for agent in range(len(sums)):
        total, peak = at(sums, agent * sums.shape[1]), at(peaks, agent * peaks.shape[1])
        count, below = len(nodes), total
        for i in range(count):
            nodes[i] = leaves + slots[agent, i]
            total[nodes[i]] = masses[agent, i]
            prefetch(at(peak, nodes[i] >> 3))
        while nodes[0] > 1:
            parents, latest = 0, 0
            for i in range(count):  # slots come in order, so this finds each parent once
                nodes[parents] = node = nodes[i] >> 3
                parents, latest = parents + (node != latest), node
            for i in range(parents):
                node = nodes[i]
                total[node] = sum_of_eight(at(total, 8 * node))
                peak[node] = max_of_eight(at(below, 8 * node))
            count, below = parents, peak


@compiled
def _find(sums: Floats, shares: Floats, size: int, slots: Integers, masses: Floats) -> None:
    leaves, batch = sums.shape[1] // 2, shares.shape[1]
    left, top = np.empty(batch), min(leaves, _SWEPT)
    for agent in range(len(sums)):
        total, nodes = at(sums, agent * sums.shape[1]), at(slots, agent * batch)
        node, passed = top, 0.0
        for i in range(batch):  # the shares rise, so one sweep takes them all to the level `top`
            mark = shares[agent, i] * total[1]
            while passed + total[node] <= mark and node < 2 * top - 1:
                node, passed = node + 1, passed + total[node]
            nodes[i], left[i] = node, mark - passed
        while nodes[0] < leaves:  # a level at a time, so that cache misses overlap
            for i in range(batch):
                nodes[i] = 8 * nodes[i] + pick_of_eight(at(total, 8 * nodes[i]), at(left, i))
                prefetch(at(total, 8 * nodes[i]))
        for i in range(batch):
            nodes[i] = min(nodes[i] - leaves, size - 1)  # rounding must not reach an empty slot
            masses[agent, i] = total[leaves + nodes[i]]


class SumTree:
    def __init__(self, agents: int, capacity: int) -> None:
        leaves = 8
        while leaves < capacity:
            leaves *= 8
        self._sums = aligned_zeros(agents * 2 * leaves, float).reshape(agents, -1)
        self._peaks = aligned_zeros(agents * leaves // 4, float).reshape(agents, -1)

    @property
    def highest(self) -> Floats:
        """Each agent's largest mass, [agent, 1]."""
        return self._peaks[:, 1:2]

    def assign(self, slots: Integers, masses: Floats) -> None:
        """Set the masses of slots [agent, n]."""
        _assign(self._sums, self._peaks, slots, masses)

    def find(self, shares: Floats, size: int) -> tuple[Integers, Floats]:
        """The slots, among the first `size`, at rising `shares` [agent, n] of the total mass.

        Returns their masses too.
        """
        slots, masses = np.empty(shares.shape, np.int64), np.empty(shares.shape, np.float32)
        _find(self._sums, shares, size, slots, masses)
        return slots, masses
