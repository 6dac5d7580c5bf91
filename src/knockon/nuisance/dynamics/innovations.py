"""The part of each action that the state does not predict, and its windows in the past."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knockon.data.history import HISTORIES, actions_persist, predecessors, series
from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.carry_over import WIDEST, CarryOver, Sums, memories, window_edges, window_means
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.sections import Section
from knockon.nuisance.dynamics.panel import Panel

WINDOWS = 10
"""The log must hold so many independent windows of the longest lag."""


@dataclass(frozen=True, eq=False)
class Innovations:
    behaviour: Behaviour | None
    """None where the chance is taken to be the same for all."""
    mean: np.ndarray
    kinds: int
    far: bool
    """Whether the neighbours' neighbours are followed too. In groups they are the same units."""
    edges: np.ndarray

    @classmethod
    def fit(
        cls, log: Log, design: Design, behaviour: Behaviour, first: int, last: int | None, frames: int
    ) -> Self:
        """For the lags from `first` to `last`, as far as a log with so many `frames` can show them.

        In a switchback the state gives away the action, which was drawn before it. So it predicts nothing.
        """
        reacts = behaviour.slopes[1:].any() and not actions_persist(log)
        actions, rows = design.actions[:, 0], np.bincount(log.frame)
        apart = actions.var() / max((np.bincount(log.frame, actions) / rows).var(), 1e-12)
        ages = series(predecessors(log), log.unit)[1]
        longest = int(min(ages.max(), max(frames / 4, HISTORIES[-1]), frames * max(apart, 1) / WINDOWS))
        edges = window_edges(first, longest if last is None else min(last, longest))
        kinds = design.neighbours.kinds
        far = bool(kinds) and not design.neighbours.shared
        return cls(behaviour if reacts else None, design.actions.mean(axis=0), kinds, far, edges)

    @property
    def families(self) -> int:
        return self.width * (1 + self.kinds + self.far)

    @property
    def width(self) -> int:
        return min(len(self.mean), WIDEST)

    def own(self, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return (actions - (self.behaviour.expected(features) if self.behaviour else self.mean))[:, :WIDEST]

    def of(self, features: np.ndarray, actions: np.ndarray, neighbours: Neighbours) -> np.ndarray:
        """Rows × families: a unit's own, its neighbours' mean, and the mean of theirs."""
        own = self.own(features, actions)
        if not self.kinds:
            return own
        near = neighbours.mean(own)
        far = [neighbours.mean(near.mean(axis=1)).mean(axis=1)] if self.far else []
        return np.hstack([own, near.reshape(len(own), -1), *far])

    def in_windows(self, values: np.ndarray, order: np.ndarray, age: np.ndarray) -> np.ndarray:
        """The model remembers nothing of far units, so their windows begin at the first lag."""
        near, far = np.split(values, [self.width * (1 + self.kinds)], axis=1)
        pairs = (near, self.edges), (far, self.edges - self.edges[0] + 1)
        return np.hstack([window_means(some, order, age, edges) for some, edges in pairs])

    def project(self, sums: Sums) -> CarryOver:
        return CarryOver.fit(sums, self.edges, self.families, self.width, self.far)

    def sums(self, section: Section, columns: np.ndarray, panel: Panel) -> list[Sums]:
        """For the local projection of each residual. The `columns` begin with 1, and end with the windows."""
        log, weight, within = section.log, panel.fixed.weight, panel.demeaned(columns.astype(np.float64))
        within[:, 0] += bool(len(panel.fixed))  # the effects leave nothing of the constant
        found = Sums.of(within, panel.demeaned(panel.residuals), weight, section.block)
        remembered = memories(panel.residuals, weight, *series(predecessors(log), log.unit), self.edges)
        return [each._replace(memory=memory) for each, memory in zip(found, remembered, strict=True)]

    def windows(self, log: Log, design: Design) -> np.ndarray:
        values = self.of(design.features, design.actions, design.neighbours)
        return self.in_windows(values, *series(predecessors(log), log.unit))
