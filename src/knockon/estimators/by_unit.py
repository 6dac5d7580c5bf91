"""Means by unit, gathered section by section."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.data.dataset import Part
from knockon.data.log import Log


@dataclass(frozen=True, eq=False)
class UnitSums:
    units: np.ndarray
    values: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, part: Part, weighted: np.ndarray, weight: np.ndarray) -> "UnitSums":
        return cls(part.units, np.bincount(part.log.unit, weighted), np.bincount(part.log.unit, weight))


class UnitMeans(Mapping[str, float]):
    """By id. The dictionary is built on first use, since a million units make a large one."""

    def __init__(self, ids: np.ndarray) -> None:
        self._ids, (self._values, self._weight) = ids, np.zeros((2, len(ids)))

    def add(self, sums: UnitSums, scale: float = 1.0) -> None:
        if len(self._ids):
            self._values[sums.units] += scale * sums.values
            self._weight[sums.units] += scale * sums.weight

    def shifted(self, scale: float, shift: float) -> "UnitMeans":
        self._values = scale * self._values + shift * self._weight
        return self

    @cached_property
    def _means(self) -> dict[str, float]:
        seen = self._weight > 0
        return dict(
            zip(self._ids[seen].tolist(), (self._values[seen] / self._weight[seen]).tolist(), strict=True)
        )

    def __getitem__(self, unit: str) -> float:
        return self._means[unit]

    def __iter__(self) -> Iterator[str]:
        return iter(self._means)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._weight > 0))

    def __repr__(self) -> str:
        return repr(self._means)


def unit_means(log: Log, values: np.ndarray, weight: np.ndarray) -> UnitMeans:
    means = UnitMeans(log.unit_ids)
    means.add(UnitSums.of(Part.whole(log), weight * values, weight))
    return means
