"""A conditional distribution to draw from: a network's prediction, plus the residual of a nearby row.

That is matching with a regression adjustment (Abadie and Imbens 2011). The residual brings the local noise,
and undoes the network's local error. Categories are drawn from the network's chances.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial import KDTree

from knockon.nets import mlp
from knockon.nets.mlp import Activation, Params
from knockon.nets.patches import bucket, pad
from knockon.nets.training import RATE, Descent, cosine, descend

WIDTH, BATCH = 64, 128
STEPS = 25
"""Gradient steps, over the root of the number of rows."""
DECAY = 150
"""Weight decay, times the rows."""
SHARP = 10
"""The scale of the log odds, so that a hard edge can be learned in few steps."""
EXACT = 0.01
"""A loss below this counts as none."""
NEAREST = 4


class Targets(NamedTuple):
    numbers: np.ndarray
    """Rows × numbers. NaN is unknown."""
    codes: np.ndarray
    """Rows × categories. −1 is unknown."""

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.numbers[rows], self.codes[rows])


@dataclass(frozen=True, eq=False)
class Emulator:
    params: Params
    activation: Activation
    centre: np.ndarray
    scale: np.ndarray
    levels: list[int]
    """How many each category has."""
    tree: KDTree
    residuals: np.ndarray

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        targets: Targets,
        levels: list[int],
        activation: Activation,
        rng: np.random.Generator,
    ) -> Self:
        numbers, known = np.nan_to_num(targets.numbers), np.isfinite(targets.numbers)
        count = np.maximum(known.sum(axis=0), 1)
        centre = numbers.sum(axis=0) / count
        scale = np.sqrt((known * (numbers - centre) ** 2).sum(axis=0) / count)
        standard = known * (numbers - centre) / np.where(scale > 0, scale, 1)
        category = np.repeat(np.arange(len(levels)), levels)
        marks = targets.codes[:, category] == np.arange(len(category)) - np.searchsorted(category, category)
        size = bucket(len(inputs))
        examples = [pad(each.astype(np.float32), size) for each in (inputs, standard, known, marks)]
        start = mlp.initialise([inputs.shape[1], WIDTH, WIDTH, len(centre) + len(category)], 1, 1.0, rng)
        params = jax.device_get(
            _train(
                mlp.first(start),
                examples,
                np.eye(len(levels), dtype=np.float32)[category],
                np.resize(rng.permutation(len(inputs)).astype(np.int32), (size // BATCH + 1, BATCH)),
                int(STEPS * len(inputs) ** 0.5),
                min(1.0, DECAY / len(inputs)),
                activation,
            )
        )
        lenders = known.any(axis=1) | (not known.any())
        residuals = known * (standard - mlp.forward(params, inputs, activation)[:, : len(centre)])
        return cls(params, activation, centre, scale, levels, KDTree(inputs[lenders]), residuals[lenders])

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The numbers, and each category's log odds."""
        numbers, *odds = np.split(
            mlp.forward(self.params, inputs, self.activation),
            np.cumsum([len(self.centre), *self.levels])[:-1],
            axis=1,
        )
        return self.centre + self.scale * numbers, [SHARP * each for each in odds]

    def draw(self, inputs: np.ndarray, luck: np.ndarray) -> Targets:
        """`luck` is uniform: a column for the residual, and one for each category."""
        (numbers, odds), codes = self.predict(inputs), np.empty((len(inputs), len(self.levels)), int)
        for at, each in enumerate(odds):
            chances = np.exp(each - each.max(axis=1, keepdims=True)).cumsum(axis=1)
            codes[:, at] = (chances[:, :-1] < luck[:, [at + 1]] * chances[:, -1:]).sum(axis=1)
        if numbers.size:
            nearest = min(NEAREST, self.tree.n)
            near = self.tree.query(inputs, range(1, nearest + 1), eps=2)[1]
            lender = near[np.arange(len(near)), (luck[:, 0] * nearest).astype(int)]
            numbers += self.scale * self.residuals[lender]
        return Targets(numbers, codes)


@partial(jax.jit, static_argnames="activation")
def _train(
    params: Params,
    examples: list[jax.Array],
    category: jax.Array,
    batches: jax.Array,
    steps: int,
    decay: float,
    activation: Activation,
) -> Params:
    """Minimises Σ log(mean loss) over the targets, so that the noise of one cannot drown another's detail.

    For a number that is Laplace's likelihood, under which rare jolts leave the smooth part alone.
    """

    def loss(params: Params, step: jax.Array) -> jax.Array:
        inputs, numbers, known, marks = (each[batches[step % len(batches)]] for each in examples)
        predicted, odds = jnp.split(mlp.forward(params, inputs, activation), [numbers.shape[1]], axis=1)
        misses = known * jnp.sqrt((predicted - numbers) ** 2 + EXACT**2)
        totals = jax.nn.logsumexp(SHARP * odds[:, :, None], axis=1, where=category > 0) if odds.size else 0
        surprise = (marks @ category) * totals - (SHARP * odds * marks) @ category
        return jnp.log(jnp.concatenate([misses, surprise], axis=1).mean(axis=0) + EXACT).sum()

    return descend(Descent.start(params), loss, (0, steps), cosine(RATE, steps), decay).params
