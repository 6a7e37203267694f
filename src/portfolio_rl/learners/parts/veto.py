"""A last check on trained policies: one that does not pay on its own data gives up trading."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.learners.networks.proximal_policy import ProximalPolicy
from portfolio_rl.learners.parts.reward_parts import RewardParts
from portfolio_rl.problem.limits import Limits

_PATH = 10_000  # steps, so that being left with a position at the end hardly flatters a policy
_MOST_PATHS = 32
_BATCHES = 20  # for the standard error of a mean of dependent steps


def vetted(
    policies: Sequence[ProximalPolicy],
    parts: Sequence[RewardParts],
    predictors: Floats,
    start: float,
) -> list[ProximalPolicy]:
    """Each agent's policy if it pays, and else the one that goes to the safest position and stays.

    It pays if, along the agent's predictors [agent, step], it beats that by a standard error.
    """
    kept = []
    for policy, own, seen in zip(policies, parts, predictors, strict=True):
        rest = own.safest(start)
        resting = replace(policy, limits=Limits(rest, rest, policy.limits.max_trade))
        kept.append(policy if _pays(policy, own, seen, rest) else resting)
    return kept


def _pays(policy: ProximalPolicy, parts: RewardParts, predictors: Floats, rest: float) -> bool:
    paths = int(np.clip(len(predictors) // _PATH, 1, _MOST_PATHS))
    length = min(len(predictors) // paths, 2 * _PATH)
    cut = predictors[-paths * length :].reshape(paths, length).T
    positions = policy.follow(cut, rest, policy.limits)
    # An uncertain slope gets the benefit of the doubt.
    rewards = parts._replace(slope=parts.strongest_slope).excess_rewards(cut, positions, rest)

    batches = np.array_split(rewards.T.ravel(), min(_BATCHES, rewards.size))
    error = np.std([batch.mean() for batch in batches]) / math.sqrt(len(batches))
    return bool(rewards.mean() > error)
