"""Replay buffers: `Uniform` and `Prioritised` are settings, which open one buffer per agent."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from portfolio_rl.arrays import Floats, Integers
from portfolio_rl.checks import COUNT, FRACTION, POSITIVE, check_fields
from portfolio_rl.compiled import compiled
from portfolio_rl.learners.networks.lanes import at, prefetch
from portfolio_rl.learners.parts.rollout import Transitions
from portfolio_rl.learners.parts.sum_tree import SumTree
from portfolio_rl.problem.random_streams import Generators

FIELDS = len(Transitions._fields)


@compiled
def _write(rows: Floats, added: int, fields: Floats) -> Integers:
    slots = np.empty((len(rows), fields.shape[2]), np.int64)
    for agent in range(len(rows)):
        for i in range(slots.shape[1]):
            slots[agent, i] = slot = (added + i) % rows.shape[1]
            for k in range(FIELDS):
                rows[agent, slot, k] = fields[k, agent, i]
    return slots


@compiled
def _read(rows: Floats, slots: Integers) -> Floats:
    agents, batch = slots.shape
    fields = np.empty((FIELDS, agents, batch), np.float32)
    for agent in range(agents):
        own, chosen = at(rows, agent * rows.shape[1] * FIELDS), at(slots, agent * batch)
        for i in range(batch):  # nearly every row is a cache miss, so ask for all of them first
            prefetch(at(own, chosen[i] * FIELDS))
            prefetch(at(own, chosen[i] * FIELDS + FIELDS - 1))
        for i in range(batch):
            for k in range(FIELDS):
                fields[k, agent, i] = own[chosen[i] * FIELDS + k]
    return fields


def _uniforms(generators: Generators, batch: int) -> Iterator[Floats]:
    """An endless supply of [agent, batch], drawn several at a time."""
    fast = [np.random.Generator(np.random.SFC64(each.integers(2**63))) for each in generators]
    while True:
        draws = np.empty((len(generators), 8, batch))
        for generator, own in zip(fast, draws, strict=True):
            generator.random(out=own)
        yield from draws.swapaxes(0, 1)


class UniformBuffer:
    """The latest `capacity` transitions of each agent, all equally likely to be drawn."""

    def __init__(self, generators: Generators, capacity: int, batch: int) -> None:
        self.rows = np.zeros((len(generators), capacity, FIELDS), np.float32)
        self.added, self._draws = 0, _uniforms(generators, batch)

    @property
    def size(self) -> int:
        return min(self.added, self.rows.shape[1])

    def add(self, transitions: Transitions[Floats], priorities: Floats | None = None) -> Integers:
        """Keep new transitions in place of the oldest, and return their slots."""
        slots = _write(self.rows, self.added, np.array(transitions))
        self.added += slots.shape[1]
        return slots

    def sample(self, progress: float = 1.0) -> tuple[Transitions[Tensor], Tensor | None]:
        """A batch of tensors and its importance weights."""
        return self._batch((next(self._draws) * self.size).astype(np.int64)), None

    def reprioritise(self, errors: Tensor) -> None:
        """Take note of the latest batch's temporal-difference errors."""

    def _batch(self, slots: Integers) -> Transitions[Tensor]:
        return Transitions(*map(torch.from_numpy, _read(self.rows, slots)))


class PrioritisedBuffer(UniformBuffer):
    """Transition i is drawn with probability ∝ priorityᵢ^α (Schaul et al., 2016)."""

    def __init__(
        self, generators: Generators, capacity: int, batch: int, settings: "Prioritised"
    ) -> None:
        super().__init__(generators, capacity, batch)
        self.settings, self.tree = settings, SumTree(len(generators), capacity)
        self._strata = np.arange(batch, dtype=float)

    def add(self, transitions: Transitions[Floats], priorities: Floats | None = None) -> Integers:
        """Without `priorities`, new transitions get the highest one in the buffer."""
        slots = super().add(transitions)
        if priorities is None:
            self.tree.assign(slots, self.tree.highest.repeat(slots.shape[1], axis=1))
        else:
            self.tree.assign(slots, self._masses(priorities))
        return slots

    def sample(self, progress: float = 1.0) -> tuple[Transitions[Tensor], Tensor | None]:
        # One draw from each equal slice of the total mass: still exactly proportional.
        shares = (self._strata + next(self._draws)) / len(self._strata)
        self.slots, masses = self.tree.find(shares, self.size)
        beta = self.settings.beta + (1 - self.settings.beta) * progress
        weights = (masses.min(axis=1, keepdims=True) / masses) ** beta  # (N·P)^−β over its largest
        return self._batch(self.slots), torch.from_numpy(weights)

    def reprioritise(self, errors: Tensor) -> None:
        self.tree.assign(self.slots, self._masses(errors.numpy()))

    def _masses(self, priorities: Floats) -> Floats:
        return (abs(priorities) + self.settings.epsilon) ** self.settings.alpha


@dataclass(frozen=True)
class Uniform:
    capacity: int = 1_000_000

    def __post_init__(self) -> None:
        check_fields(self, capacity=COUNT)

    def open(self, generators: Generators, steps: int, batch: int) -> UniformBuffer:
        return UniformBuffer(generators, min(steps, self.capacity), batch)


@dataclass(frozen=True)
class Prioritised:
    """Priority |error| + epsilon; the weights' exponent rises from `beta` to 1 over the run."""

    capacity: int = 1_000_000
    alpha: float = 0.6
    beta: float = 0.4
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        check_fields(self, capacity=COUNT, alpha=FRACTION, beta=FRACTION, epsilon=POSITIVE)

    def open(self, generators: Generators, steps: int, batch: int) -> PrioritisedBuffer:
        return PrioritisedBuffer(generators, min(steps, self.capacity), batch, self)
