"""A log as the estimators see it: arrays, folds, and how much of the graph to use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.inference.dependence import Dependence
from knockon.inference.folds import FOLDS, with_checks
from knockon.nuisance.design.batches import Batch, cut, split
from knockon.options import Pooling
from knockon.parallel import run_all

Answer = TypeVar("Answer")
THREADED_ROWS = 50_000
WIDE_FRAME = 300
"""In a frame with more rows, the order of the ids says too little of who is near whom."""
ROWS_PER_LASTING_UNIT = 10
MOST_LASTING_UNITS = 50_000


@dataclass(frozen=True, eq=False)
class Design:
    features: np.ndarray
    actions: np.ndarray
    """Encoded."""
    discrete: bool
    neighbours: Neighbours
    deep: bool
    """Whether neighbours are pooled by a deep set, and not by their means alone."""
    hops: int
    unit: np.ndarray
    units: int
    """How many units are seen often enough to get lasting effects of their own: all or none."""
    weight: np.ndarray
    """Each row's sample weight, or 0 if it only acts as a neighbour."""
    fold: np.ndarray
    check: np.ndarray
    order: np.ndarray
    """The rows with weight, so ordered that neighbours lie close together."""
    repeats: int = 0
    """As `units`, but also where their effects are fixed, and so lie outside the model."""
    carried: int = 0
    """How many of the last features hold earlier actions."""
    degree: np.ndarray | None = None
    """The true one, where `neighbours` are cut short."""

    @classmethod
    def of(
        cls,
        log: Log,
        dependence: Dependence,
        pooling: Pooling,
        hops: int,
        rng: np.random.Generator,
        counted: np.ndarray | None = None,
        folds: int = FOLDS,
    ) -> Self:
        """The rows that are `counted` get weight; by default, the scored ones."""
        neighbours = Neighbours.none(len(log)) if pooling == "none" else log.neighbours
        counted = log.scored if counted is None else counted
        weight = log.weight * counted
        weight *= counted.sum() / (weight.sum() or 1)
        group = neighbours.pool[:, 0] if neighbours.shared else dependence.block
        wide = neighbours.kinds and len(log) > WIDE_FRAME * (log.frame[-1] + 1)
        order = np.lexsort((neighbours.nearness(), group, log.frame) if wide else (group, log.frame))
        return cls(
            log.features,
            log.space.encode(log.actions),
            log.space.discrete,
            neighbours,
            pooling == "deepset",
            hops,
            log.unit,
            0 if dependence.kind == "units" else units_with_effects(len(log.unit_ids), len(log)),
            weight,
            *with_checks(dependence.block, (weight > 0) & np.isfinite(log.outcome), folds, rng),
            order[weight[order] > 0],
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of the parts' rows laid end to end."""
        first = np.cumsum([0, *(len(part.unit) for part in parts)])
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in (*_BY_ROW, "degree")
        }
        order = np.concatenate([part.order + start for part, start in zip(parts, first, strict=False)])
        neighbours = Neighbours.joined([part.neighbours for part in parts])
        return replace(parts[0], **arrays, neighbours=neighbours, order=order)

    def around(self, rows: np.ndarray) -> tuple[np.ndarray, Self]:
        """These rows and then all that they hear; and the design in which only the former have weight."""
        nodes = self.neighbours.around(rows, self.hops)[0]
        arrays: dict[str, Any] = {name: getattr(self, name)[nodes] for name in _BY_ROW}
        arrays["weight"][len(rows) :] = 0
        local, degree = self.neighbours.take(nodes), self.neighbours.degree[nodes]
        return nodes, replace(self, **arrays, neighbours=local, order=np.arange(len(rows)), degree=degree)

    @property
    def unit_weights(self) -> np.ndarray:
        return self.by_unit(self.weight)

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Sums for the units that have lasting effects."""
        return np.bincount(self.unit, values, self.units) if self.units else np.zeros(0)

    @cached_property
    def size(self) -> np.ndarray:
        return np.log1p(self.neighbours.degree if self.degree is None else self.degree)

    @cached_property
    def batches(self) -> list[tuple[int, Batch]]:
        """Every row with weight, in pieces that each lie within one fold."""
        folds = self.fold[self.order]
        parts = [
            part for fold in np.unique(folds) for part in split(self.order[folds == fold], self.neighbours)
        ]
        batches = cut(self.neighbours, self.unit, parts, self.hops)
        return [(int(self.fold[batch.rows[0]]), batch) for batch in batches]

    def each_batch(self, function: Callable[[int, Batch], Answer]) -> Iterator[Answer]:
        return self.side_by_side(lambda pair: function(*pair), self.batches)

    def side_by_side(self, function: Callable[[Any], Answer], items: Iterable[Any]) -> Iterator[Answer]:
        """`map`, on several cores where the design is large enough to gain by that."""
        return map(function, items) if len(self.unit) < THREADED_ROWS else run_all(function, items)


_BY_ROW = ("features", "actions", "unit", "weight", "fold", "check")


def units_with_effects(units: int, rows: float) -> int:
    """How many units are seen often enough to get effects of their own: all or none."""
    return units if 1 < units <= min(rows / ROWS_PER_LASTING_UNIT, MOST_LASTING_UNITS) else 0
