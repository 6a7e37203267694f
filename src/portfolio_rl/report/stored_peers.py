"""Stable-Baselines3's agents as plain arrays, to be scored where it is not installed."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Peer:
    """A deterministic actor: ReLU layers, then a squash into ±1, times `max_trade`."""

    layers: list[np.ndarray]  # each [input + 1, output]; the last row is the bias
    about: dict[str, Any]  # learner, noise, seed, steps, cpu_seconds, max_trade, tanh, settings

    def __call__(self, predictor: np.ndarray, position: np.ndarray) -> np.ndarray:
        x = np.stack([predictor, position], axis=-1)
        for layer in self.layers[:-1]:
            x = np.maximum(x @ layer[:-1] + layer[-1], 0)
        output = x @ self.layers[-1][:-1, 0] + self.layers[-1][-1, 0]
        squashed = np.tanh(output) if self.about["tanh"] else np.clip(output, -1, 1)
        return self.about["max_trade"] * squashed

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, *self.layers, about=json.dumps(self.about))
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Peer":
        with np.load(path, allow_pickle=False) as arrays:
            layers = [arrays[f"arr_{k}"].astype(float) for k in range(len(arrays) - 1)]
            return cls(layers, json.loads(arrays["about"].item()))
