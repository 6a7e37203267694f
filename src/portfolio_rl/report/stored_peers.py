"""Stable-Baselines3's agents as plain arrays, to be scored where it is not installed."""

import json
import zipfile
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from portfolio_rl.archive import PathLike, user_path, write_atomically
from portfolio_rl.arrays import Floats


@dataclass(frozen=True, eq=False)
class Peer:
    """A deterministic actor: ReLU layers, then a squash into ±1, times `max_trade`."""

    layers: list[Floats]  # each [input + 1, output]; the last row is the bias
    about: dict[str, Any]  # learner, noise, seed, steps, cpu_seconds, max_trade, tanh, settings

    def __call__(self, predictor: Floats, position: Floats) -> Floats:
        *hidden_layers, last = self.layers
        activity = np.stack([predictor, position], axis=-1)
        for layer in hidden_layers:
            activity = np.maximum(activity @ layer[:-1] + layer[-1], 0)
        output = activity @ last[:-1, 0] + last[-1, 0]
        squashed = np.tanh(output) if self.about["tanh"] else np.clip(output, -1, 1)
        return self.about["max_trade"] * squashed

    def save(self, path: PathLike) -> None:
        content = BytesIO()
        np.savez(content, *self.layers, about=json.dumps(self.about))
        write_atomically(path, content.getvalue())

    @classmethod
    def load(cls, path: PathLike) -> "Peer":
        try:
            with np.load(user_path(path), allow_pickle=False) as arrays:
                about = json.loads(arrays["about"].item())
                layers = [arrays[f"arr_{k}"].astype(float) for k in range(len(arrays) - 1)]
        except (KeyError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is not an agent that `make peers` saved: {error}") from error
        return cls(layers, about)
