"""A last check on a trained policy: if trading does not pay on the data, it holds still."""

import math
from dataclasses import replace

import numpy as np

from portfolio_rl.arrays import Floats
from portfolio_rl.learners.networks.proximal_policy import ProximalPolicy
from portfolio_rl.learners.parts.scales import RewardParts
from portfolio_rl.problem.limits import Limits

_PATH = 10_000  # steps, so that being left with a position at the end hardly flatters a policy
_MOST_PATHS = 32
_BATCHES = 20  # for the standard error of a mean of dependent steps
_EVIDENCE = 1.0  # standard errors by which trading must beat holding still


def unless_losing(
    policy: ProximalPolicy, parts: RewardParts, predictors: Floats, rest: float
) -> ProximalPolicy:
    """`policy` if, by `parts`, it earns more along predictors [step] than holding `rest` would.

    Otherwise the policy that goes to `rest` and stays there. An uncertain slope gets the benefit of
    the doubt.
    """
    paths = int(np.clip(len(predictors) // _PATH, 1, _MOST_PATHS))
    length = min(len(predictors) // paths, 2 * _PATH)
    cut = predictors[-paths * length :].reshape(paths, length).T
    hopeful = parts._replace(slope=parts.hopeful_slope)
    gains = hopeful.gains(cut, policy.follow(cut, rest, policy.limits), rest).T.ravel()

    batches = np.array_split(gains, min(_BATCHES, len(gains)))
    error = np.std([batch.mean() for batch in batches]) / math.sqrt(len(batches))
    if gains.mean() > _EVIDENCE * error:
        return policy
    return replace(policy, limits=Limits(rest, rest, policy.limits.max_trade))
