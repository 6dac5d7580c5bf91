"""The plain ReLU network that saved allocation policies are made of. It runs on NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

LAYERS = ("first", "second", "last")


def forward(weights: Mapping[str, Any], first: Any) -> Any:
    """From the first layer's sums to the outputs, for NumPy and JAX arrays alike."""
    second = first.clip(min=0) @ weights["second.weight"] + weights["second.bias"]
    return second.clip(min=0) @ weights["last.weight"] + weights["last.bias"]


@dataclass(frozen=True, eq=False)
class Network:
    weights: Mapping[str, np.ndarray]
    """Float64, so that rounding seldom decides between two units."""

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return forward(self.weights, inputs @ self.weights["first.weight"] + self.weights["first.bias"])

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return {f"{name}.{key}": values for key, values in self.weights.items()}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self:
        keys = [f"{layer}.{part}" for layer in LAYERS for part in ("weight", "bias")]
        return cls({key: arrays[f"{name}.{key}"].astype(np.float64) for key in keys})
