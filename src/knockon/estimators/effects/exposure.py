"""Targets in which a row's own action and the actions that it hears are set apart."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knockon.data.neighbours import Edges, Neighbours
from knockon.nuisance.design.sections import Section
from knockon.nuisance.prediction import Scorer, Target
from knockon.policies import Decision

MOST_EDGES = 4_000_000
"""Groups that would make more edges than this are sampled."""


def edges_of(section: Section) -> Edges:
    return section.design.neighbours.edges(max(MOST_EDGES // len(section.log), 24))


@dataclass(frozen=True, eq=False)
class Exposure:
    """Copies of the log.

    The rows of the first are scored, and listen to the second or, on some edges, the third.
    """

    section: Section

    @classmethod
    def of(cls, section: Section, picked: np.ndarray | None = None) -> Self:
        """The `picked` edges, among `edges_of`, lead to the third copy."""
        design, rows, copies = section.design, len(section.log), 2 if picked is None else 3
        receiver, sender, kind, weight, stands_for = edges_of(section)
        every = [(receiver + copy * rows, sender + rows, weight * stands_for, kind) for copy in range(copies)]
        if picked is not None:
            every[0] = (
                receiver,
                sender + rows,
                weight * (stands_for - np.isin(np.arange(len(kind)), picked)),
                kind,
            )
            every.append((receiver[picked], sender[picked] + 2 * rows, weight[picked], kind[picked]))
        receiver, sender, weight, kind = map(np.concatenate, zip(*every, strict=True))
        neighbours = Neighbours.from_edges(
            copies * rows, receiver, sender, weight, kind, design.neighbours.kinds
        )
        neighbours.members.eliminate_zeros()
        copied = replace(
            design,
            features=np.tile(design.features, (copies, 1)),
            unit=np.tile(design.unit, copies),
            neighbours=neighbours,
        )
        return cls(replace(section, design=copied))

    def target(
        self,
        own: np.ndarray,
        heard: Decision,
        third: np.ndarray | None,
        rng: np.random.Generator,
        scorer: Scorer,
        among: np.ndarray,
    ) -> Target:
        def joined(actions: np.ndarray) -> np.ndarray:
            return np.concatenate([own, actions] if third is None else [own, actions, third])

        both = (
            Decision(sampler=lambda rng: joined(heard.draw(rng)))
            if heard.actions is None
            else Decision(joined(heard.actions))
        )
        return replace(scorer, section=self.section).target(both, among, rng)
