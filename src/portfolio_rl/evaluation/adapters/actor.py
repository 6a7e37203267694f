"""What every kind of agent is reduced to: a function from observations to actions."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from portfolio_rl.problem.policies import has_memory, reset

Observations: TypeAlias = np.ndarray | dict[str, np.ndarray]  # the first axis is the path
Decide: TypeAlias = Callable[..., np.ndarray]  # observations -> actions [path, ...]


class Actor(NamedTuple):
    """`start()` gives the function that decides, with no memory yet of any path."""

    start: Callable[[], Decide]
    has_memory: bool = False
    takes_masks: bool = False  # it decides among the actions that its environment allows


def actor_of(agent: object, decide: Decide) -> Actor:
    """The actor of a user's own agent, which has a memory if it has a `reset()`."""

    def start() -> Decide:
        reset(agent)
        return decide

    return Actor(start, has_memory(agent))
