"""A policy that looks each state up."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.spatial import KDTree

from knockon.data.actions import ActionSpace, Labels
from knockon.data.codes import state_keys
from knockon.learning.policy.scene import Scene


@dataclass(frozen=True, eq=False)
class TableChooser:
    """In a state that the log lacks, it acts as in the nearest that the log has."""

    covariates: list[str]
    keys: np.ndarray
    """In order."""
    features: np.ndarray
    labels: np.ndarray
    """For each state; or steps × states, of which the last holds from then on."""
    kind: ClassVar[str] = "table"

    def choose(self, scene: Scene) -> np.ndarray:
        keys = state_keys(scene.rows.columns, self.covariates, len(scene.features))
        state = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        if (new := self.keys[state] != keys).any():
            state[new] = self._tree.query(scene.features[new])[1]
        by_step = np.atleast_2d(self.labels)
        return by_step[np.minimum(scene.step, len(by_step) - 1), state]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.features)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"keys": self.keys, "features": self.features, "labels": self.labels}

    def settings(self) -> dict[str, Any]:
        return {"covariates": self.covariates}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], settings: dict[str, Any], space: ActionSpace) -> Self:
        keys, features, labels = (arrays[name] for name in ("keys", "features", "labels"))
        known = isinstance(space, Labels) and np.isin(labels, np.arange(len(space.labels))).all()
        if not (
            known
            and labels.size
            and labels.ndim <= 2
            and keys.shape == labels.shape[-1:] == features.shape[:1]
        ):
            raise ValueError("The table does not fit the labels.")
        return cls(list(settings["covariates"]), keys, features, labels)
