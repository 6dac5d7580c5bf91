"""Random features of a Gaussian kernel (Rahimi and Recht 2007)."""

from typing import Any, NamedTuple, Self

import numpy as np


class RandomFeatures(NamedTuple):
    """cos(x·ω + b), with ω ~ N(0, 1/ℓ²) and b uniform: their products average to exp(−‖(x − y)/ℓ‖²/2) / 2."""

    frequency: np.ndarray
    phase: np.ndarray

    @classmethod
    def draw(cls, length: np.ndarray, count: int, rng: np.random.Generator) -> Self:
        """`length` is ℓ, with an entry for each input."""
        frequency = rng.normal(size=(len(length), count)) / length[:, None]
        return cls(frequency.astype(np.float32), rng.uniform(0, 2 * np.pi, count).astype(np.float32))

    def __call__(self, values: Any) -> Any:
        """For NumPy and JAX arrays alike."""
        return values.__array_namespace__().cos(values @ self.frequency + self.phase)

    def with_constant(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([np.ones((len(values), 1)), self(values)])
