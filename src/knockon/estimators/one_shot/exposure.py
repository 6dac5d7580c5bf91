"""Targets in which a row's own action and the actions that it hears are set apart."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knockon.data.neighbours import Neighbours
from knockon.nuisance.prediction import Scorer, Target
from knockon.policies import Decision

MOST_EDGES = 4_000_000
"""Groups that would make more edges than this are sampled."""


@dataclass(frozen=True, eq=False)
class Exposure:
    """The fit on two copies of the log. The rows of the first are scored, and listen to the second."""

    twin: Scorer

    @classmethod
    def of(cls, scorer: Scorer) -> Self:
        design, rows = scorer.section.design, len(scorer.section.log)
        receiver, sender, kind, weight, stands_for = design.neighbours.edges(max(MOST_EDGES // rows, 24))
        receiver, sender = np.r_[receiver, receiver + rows], np.tile(sender + rows, 2)
        weight, kind = np.tile(weight * stands_for, 2), np.tile(kind, 2)
        doubled = replace(
            design,
            features=np.tile(design.features, (2, 1)),
            unit=np.tile(design.unit, 2),
            neighbours=Neighbours.from_edges(
                2 * rows, receiver, sender, weight, kind, design.neighbours.kinds
            ),
        )
        return cls(replace(scorer, section=replace(scorer.section, design=doubled)))

    def target(self, own: np.ndarray, heard: Decision, rng: np.random.Generator) -> Target:
        if heard.actions is None:
            both = Decision(sampler=lambda rng: np.concatenate([own, heard.draw(rng)]))
        else:
            both = Decision(np.concatenate([own, heard.actions]))
        target = self.twin.target(both, rng)
        return target._replace(predicted=target.predicted[: len(own)])
