"""Other libraries' agents as policies: callables `(predictor, position) -> trade`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from portfolio_rl.problem.simulation import Policy, policy_name


def as_policy(agent: Any) -> Policy:
    """Wrap a Stable-Baselines3 model or a torch module. A policy is returned as it is.

    Both get observations [state, 2], each [predictor, position] as in `TradingEnv`, and give one
    trade for each. A module whose `forward` needs two arguments gets them as two tensors [state].
    """
    act: Callable[[Any, np.ndarray], np.ndarray]
    if isinstance(agent, type):
        raise TypeError(f"a policy must be a function or an instance, not the class {agent!r}")
    if hasattr(agent, "predict") and hasattr(agent, "observation_space"):
        act = _predict
    elif hasattr(agent, "forward") and hasattr(agent, "modules"):
        act = _forward
    elif callable(agent):
        return agent
    elif hasattr(agent, "policies"):
        raise TypeError("one policy is needed here, not a run: pass one such as run.policies[0]")
    elif hasattr(agent, "policy"):
        raise TypeError(f"a policy is needed here: pass the .policy of {agent!r:.80}")
    else:
        raise TypeError(
            "a policy must be a function (predictor, position) -> trade, a Stable-Baselines3 "
            f"model or a torch module, not {agent!r:.80}"
        )

    def policy(predictor: Any, position: Any) -> Any:
        states = np.stack(np.broadcast_arrays(predictor, position), axis=-1)
        trades = act(agent, states.reshape(-1, 2))
        one_each = trades.size == states.size // 2
        return trades.reshape(states.shape[:-1]) if one_each else trades  # which is then refused

    policy.__name__ = policy_name(agent)
    return policy


def _predict(model: Any, observations: np.ndarray) -> np.ndarray:
    return model.predict(observations.astype(np.float32), deterministic=True)[0].astype(float)


def _forward(module: Any, observations: np.ndarray) -> np.ndarray:
    import torch  # loaded already, by whoever built the module

    inputs = torch.from_numpy(observations).to(next(module.parameters(), torch.empty(0)))
    arguments = inspect.signature(module.forward).parameters.values()
    needed = sum(a.default is a.empty and a.kind is a.POSITIONAL_OR_KEYWORD for a in arguments)
    modes = {part: part.training for part in module.modules()}
    module.eval()  # no dropout, and no batch statistics shared between paths
    try:
        with torch.no_grad():
            trades = module(*inputs.T) if needed == 2 else module(inputs)
    finally:
        for part, mode in modes.items():
            part.training = mode
    if not isinstance(trades, torch.Tensor):
        raise TypeError(f"a torch module must return a tensor of trades, not {trades!r:.80}")
    return trades.cpu().double().numpy()
