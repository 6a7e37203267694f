"""A Stable-Baselines3 model as an actor, and the signs that its wrappers are missing.

The library is optional, so nothing here imports it, and a model has no type that can be named.
"""

import inspect
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import create_empty_array

from portfolio_rl.evaluation.adapters.actor import Actor, Decide, Observations
from portfolio_rl.evaluation.adapters.wrappers import Layers
from portfolio_rl.evaluation.environments import is_unwrapped

_UNBOUNDED = np.finfo(np.float32).max  # in the observation space of a model saved under 0.1.0
_REMEDY = (
    "Pass as_policy(model, env=env), where env is wrapped as it was in training, "
    "with the statistics that it had then: VecNormalize.load(path, venv) restores them."
)


def model_actor(model: Any) -> Actor:
    """The model's deterministic actions. A recurrent model's state is carried along each path."""

    def start() -> Decide:
        memory: dict[str, object] = {}

        def decide(observations: Observations, **masks: np.ndarray) -> np.ndarray:
            actions, state = model.predict(observations, deterministic=True, **memory, **masks)
            if state is not None:
                memory["state"] = state
            return actions

        return decide

    _, state = model.predict(create_empty_array(model.observation_space), deterministic=True)
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters
    return Actor(start, has_memory=state is not None, takes_masks=takes_masks)


def check_nothing_is_missing(model: Any, layers: Layers | None) -> None:
    """Refuse a model that shows it was trained behind other wrappers than these, or than none."""
    fault = _spaces_fault(model, layers) or _normalisation_fault(model, layers)
    if fault:
        raise ValueError(f"this {type(model).__name__} {fault}. {_REMEDY}")


def _spaces_fault(model: Any, layers: Layers | None) -> str | None:
    observations, actions = model.observation_space, model.action_space
    if layers is not None:
        if not _same_space(observations, layers.observation_space):
            return f"observes {observations}, but its env gives {layers.observation_space}"
        if not _same_space(actions, layers.action_space):
            return f"acts in {actions}, but its env takes {layers.action_space}"
    elif not _looks_unwrapped(observations, actions):
        if not is_unwrapped(observations):
            return f"observes {observations}, which is not a TradingEnv's own space"
        if not is_unwrapped(actions):
            return f"acts in {actions}, which is not a TradingEnv's own space"
    return None


def _looks_unwrapped(observations: Space, actions: Space) -> bool:
    """For a model saved under 0.1.0, whose spaces bear no mark. ±1 is RescaleAction's sign."""
    if not (isinstance(observations, spaces.Box) and isinstance(actions, spaces.Box)):
        return False
    if (observations.shape, actions.shape) != ((2,), (1,)) or observations.high[0] != _UNBOUNDED:
        return False
    return actions.low[0] == -actions.high[0] and actions.high[0] not in (1, np.inf)


def _same_space(saved: Space, given: Space) -> bool:
    if isinstance(saved, spaces.Box) and (saved.high == _UNBOUNDED).any():
        return saved.shape == given.shape
    return saved == given


def _normalisation_fault(model: Any, layers: Layers | None) -> str | None:
    """A normaliser may leave the spaces as they are, so other signs of it are looked for."""
    wrappers = [] if layers is None else [*layers.vector, *layers.single]
    # An on-policy model keeps a raw observation only behind VecNormalize; the others always do.
    on_policy = hasattr(model, "rollout_buffer")
    was_normalised = on_policy and getattr(model, "_last_original_obs", None) is not None
    if was_normalised and not any(hasattr(type(each), "normalize_obs") for each in wrappers):
        return "was trained behind VecNormalize, which it no longer has"
    if getattr(model, "num_timesteps", 0) > 0:
        for wrapper in wrappers:
            if _has_blank_statistics(wrapper):
                return f"has been trained, but its {type(wrapper).__name__} has seen no observation"
    return None


def _has_blank_statistics(wrapper: object) -> bool:
    settings = vars(wrapper)
    if "obs_rms" not in settings or not settings.get("norm_obs", True):
        return False
    statistics = settings["obs_rms"]
    parts = statistics.values() if isinstance(statistics, dict) else [statistics]
    return all(np.all(part.mean == 0) and np.all(part.var == 1) for part in parts)
