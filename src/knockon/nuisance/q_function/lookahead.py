"""Columns that let a unit's Q see past its neighbours: the rewards that a one-step network foresees.

A local Q takes the far units to act as they did in the log, however the policy moves them. The k-th of these
columns is (P^π)ᵏ r, which hears k + 1 hops: a Krylov basis for Q (Petrik 2007; Parr et al. 2008).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knockon.nuisance.design.arrays import Design
from knockon.nuisance.networks import Networks
from knockon.nuisance.q_function.process import Process

STEPS = 8


@dataclass(frozen=True, eq=False)
class Lookahead:
    networks: Networks
    """For the even folds and for the odd ones. They give the reward, and the change in what is `moving`."""
    moving: np.ndarray
    scale: np.ndarray
    limits: np.ndarray
    """The least and the greatest logged value of each moving feature."""

    @classmethod
    def fit(cls, design: Design, process: Process, rng: np.random.Generator) -> Self:
        features, moved = design.features, process.successor >= 0
        change = features[process.successor] - features
        scale = np.sqrt((change[moved] ** 2).sum(axis=0) / max(moved.sum(), 1))
        moving = np.flatnonzero(scale > 1e-6)
        targets = np.column_stack(
            [
                np.where(process.earns > 0, process.reward, np.nan),
                np.where(moved[:, None], change[:, moving] / scale[moving], np.nan),
            ]
        )
        networks = Networks.fit(replace(design, fold=design.fold % 2), targets, rng, folds=2)
        return cls(networks, moving, scale[moving], np.percentile(features[:, moving], [0, 100], axis=0))

    def rewards(self, design: Design, first: list[np.ndarray], then: np.ndarray) -> list[np.ndarray]:
        """Rows × steps, for each way to act `first`. The later actions are held at `then`."""
        everyone = replace(design, order=np.r_[design.order, np.flatnonzero(design.weight <= 0)])

        def foreseen(actions: np.ndarray) -> np.ndarray:
            features, found = design.features.copy(), np.empty((len(actions), STEPS), np.float32)
            predicted = np.empty((len(actions), 1 + len(self.moving)), np.float32)
            for step in range(STEPS):
                for fold, batch in everyone.batches:
                    shown = features[batch.nodes], (then if step else actions)[batch.nodes]
                    predicted[batch.rows] = self.networks.predict(fold % 2, batch, *shown)
                found[:, step] = predicted[:, 0]
                moved = features[:, self.moving] + predicted[:, 1:] * self.scale
                features[:, self.moving] = moved.clip(*self.limits)
            return found

        return list(design.side_by_side(foreseen, first))
