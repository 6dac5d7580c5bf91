"""One network for each fold, fitted to some targets."""

from dataclasses import dataclass
from typing import Self

import jax
import numpy as np

from knockon.data.neighbours import Neighbours
from knockon.inference.folds import FOLDS
from knockon.nets import deepset
from knockon.nets.deepset import Inputs, Shape
from knockon.nets.mlp import Params
from knockon.nets.patches import bucket, pad, training_batches
from knockon.nets.training import Examples, Regime, regress
from knockon.nuisance.design.arrays import THREADED_ROWS, Design
from knockon.nuisance.design.batches import Batch

MOST_BATCHES = 4096
ROWS_PER_EMBEDDING = 400
"""With fewer rows for each unit, embeddings fit mostly noise."""
_forward = jax.jit(deepset.forward)
_last_layer = jax.jit(deepset.last_layer)


@dataclass(frozen=True, eq=False)
class Networks:
    params: list[Params]
    size_mean: np.ndarray

    @classmethod
    def fit(
        cls, design: Design, targets: np.ndarray, rng: np.random.Generator, whole: int = 0, folds: int = FOLDS
    ) -> Self:
        """`targets` is rows × outputs, standardised, with NaN for gaps. An excerpt is of `whole` rows."""
        observed = np.isfinite(targets)
        rows = design.order[observed[design.order].any(axis=1)]
        regime = Regime.for_rows(whole if design.degree is not None else len(rows))
        size_mean = design.size.mean(axis=0)
        inputs = network_inputs(
            design.features, design.actions, design.size - size_mean, design.unit, design.neighbours
        )
        heard = design.neighbours if design.deep else Neighbours.none(len(targets))
        shape = Shape(
            own=inputs.own.shape[1],
            context=inputs.context.shape[1],
            outputs=targets.shape[1],
            kinds=heard.kinds,
            hops=design.hops,
            units=design.repeats if len(rows) >= ROWS_PER_EMBEDDING * design.repeats else 0,
            width=regime.width,
        )
        batches, count = training_batches(heard, rows, regime.batch, MOST_BATCHES, design.hops, rng)
        weight = observed * design.weight[:, None].astype(np.float32)
        examples = Examples(
            inputs, np.nan_to_num(targets).astype(np.float32), weight, design.fold, design.check
        )
        examples = jax.tree.map(lambda field: pad(field, bucket(len(targets))), examples)
        start = deepset.initialise(shape, folds, rng)
        steps, (examples, batches) = regime.affordable(batches), jax.device_put((examples, batches))

        def train(group: np.ndarray) -> list[Params]:
            some = {name: np.asarray(values)[group] for name, values in start.items()}
            fitted = jax.device_get(regress(some, group, examples, batches, count, steps, regime.decay))
            return [jax.device_put({name: fitted[name][at] for name in fitted}) for at in range(len(group))]

        # Together the folds are cheaper; apart they can use several cores.
        groups = np.arange(folds).reshape((1, -1) if len(rows) < THREADED_ROWS else (-1, 1))
        return cls([params for group in design.side_by_side(train, groups) for params in group], size_mean)

    def predict(self, fold: int, batch: Batch, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Rows × outputs, from the features and encoded actions of the piece's nodes."""
        outputs = _forward(self.params[fold], self._inputs(batch, features, actions), batch.patch)
        return np.asarray(outputs)[: len(batch.rows)]

    def predict_all(self, batch: Batch, features: np.ndarray, actions: np.ndarray) -> list[np.ndarray]:
        """As `predict`, for each fold."""
        arguments = jax.device_put((self._inputs(batch, features, actions), batch.patch))
        return [np.asarray(_forward(params, *arguments))[: len(batch.rows)] for params in self.params]

    def embed(self, fold: int, batch: Batch, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """What ψ reads: a row's own inputs and its pooled neighbours."""
        return self.last_layer(fold, batch, features, actions)[:, len(self.params[fold]["psi0.bias"]) :]

    def last_layer(self, fold: int, batch: Batch, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        layer = _last_layer(self.params[fold], self._inputs(batch, features, actions), batch.patch)
        return np.asarray(layer)[: len(batch.rows)]

    def _inputs(self, batch: Batch, features: np.ndarray, actions: np.ndarray) -> Inputs:
        inputs = network_inputs(features, actions, batch.size - self.size_mean, batch.unit, batch.neighbours)
        return Inputs(*(pad(field, len(batch.patch.nodes)) for field in inputs))


def network_inputs(
    features: np.ndarray, actions: np.ndarray, size: np.ndarray, unit: np.ndarray, neighbours: Neighbours
) -> Inputs:
    """`actions` are encoded, and `size` is centred. The context is the mean field."""
    own = np.hstack([features, size, actions], dtype=np.float32)
    means = neighbours.mean(own)
    return Inputs(own, means.reshape(len(means), -1), unit)
