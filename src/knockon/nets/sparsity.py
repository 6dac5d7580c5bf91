"""The class Φ(L, m, S, B): ReLU networks with at most S non-zero weights, none larger than B."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from knockon.nets.mlp import Params

PRUNED_BY = 0.6
"""The share of training after which only S weights are left."""
WIDEST = 256


class Limit(NamedTuple):
    weights: int
    """S. Biases count too."""
    bound: float
    """B."""

    def keep(self, importance: Params, done: jax.Array) -> Params:
        """Marks the weights that stay once this share of training is done. Most of the others go early."""
        flat, unflatten = ravel_pytree(importance)
        spare = jnp.maximum(len(flat) - self.weights, 0) * jnp.maximum(1 - done / PRUNED_BY, 0) ** 3
        rank = jnp.argsort(jnp.argsort(-flat))
        return unflatten((rank < self.weights + jnp.floor(spare)).astype(flat.dtype))

    def impose(self, params: Params, kept: Params) -> Params:
        return jax.tree.map(lambda value, mark: jnp.clip(value, -self.bound, self.bound) * mark, params, kept)


@dataclass(frozen=True)
class Size:
    depth: int
    width: int
    weights: int
    bound: float

    @classmethod
    def by_theory(cls, rows: int, dimension: int, smoothness: float) -> Self:
        """Theorem 5.1 of Nguyen-Tang et al. with p = ∞. It gives the rates; the constants are our choice."""
        beta = 1 / (2 + dimension**2 / (smoothness * (smoothness + dimension)))
        batches = max(rows ** ((0.5 + beta) / (1 + 2 * smoothness / dimension)), 2)
        return cls(
            depth=max(2, round(np.log(batches) / 2)),
            width=int(np.clip(batches * np.log(batches), 16, WIDEST)),
            weights=int(8 * (dimension + 2) * batches),
            bound=float(4 * batches ** (1 / dimension)),
        )
