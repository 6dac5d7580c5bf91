"""What the networks are trained on: some rows of every episode, each with all that it hears."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from knockon.inference.folds import FOLDS, with_checks
from knockon.nuisance.design.arrays import Design

RUN = 1024
"""Rows that are sampled side by side, so that they share neighbours."""


class TrainingSet(NamedTuple):
    design: Design
    targets: np.ndarray
    actions: np.ndarray
    """Not encoded."""
    episode: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self], folds: int, rng: np.random.Generator) -> Self:
        """As one, with its episodes dealt into folds."""
        designs, *arrays = zip(*parts, strict=True)
        design, (targets, actions, episode) = Design.joined(designs), map(np.concatenate, arrays)
        fold, check = with_checks(episode, (design.weight > 0) & np.isfinite(targets[:, 0]), folds, rng)
        return cls(replace(design, fold=fold, check=check), targets, actions, episode)

    def thinned(self, share: float, rng: np.random.Generator) -> Self | None:
        order = self.design.order
        runs = rng.random(len(order) // RUN + 1) < share
        if not len(rows := order[np.repeat(runs, RUN)[: len(order)]]):
            return None
        nodes, design = self.design.around(rows)
        return type(self)(design, self.targets[nodes], self.actions[nodes], self.episode[nodes])

    def folds(self, episodes: int) -> np.ndarray:
        """Each episode's. One that has no row here was seen by no network, so any fold will do."""
        fold = (np.arange(episodes) % FOLDS).astype(np.int8)
        fold[self.episode] = self.design.fold
        return fold
