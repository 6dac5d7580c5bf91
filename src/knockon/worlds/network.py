"""The worlds' own graphs. They share no code with the estimators', so a fault there cannot cancel out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree


@dataclass(frozen=True, eq=False)
class Network:
    """Values passed to its methods are days × units."""

    links: sparse.csr_array
    """Units × units: how much the column affects the row."""

    @classmethod
    def from_pairs(cls, units: int, first: np.ndarray, second: np.ndarray, directed: bool = False) -> Self:
        """`second` affects `first`. Loops and repeats are dropped."""
        apart = first != second
        links = sparse.csr_array((np.ones(apart.sum()), (first[apart], second[apart])), shape=(units, units))
        return cls(((links if directed else links + links.T) > 0).astype(float))

    @classmethod
    def within(cls, points: np.ndarray, radius: float) -> Self:
        first, second = KDTree(points).query_pairs(radius, output_type="ndarray").T
        return cls.from_pairs(len(points), first, second)

    @classmethod
    def grid(cls, side: int) -> Self:
        """Cells numbered row by row, each touching up to eight others."""
        return cls.within(np.indices((side, side)).reshape(2, -1).T, 1.5)

    @classmethod
    def scattered(cls, units: int, degree: float = 4.5) -> Self:
        """Random points joined to those nearby, `degree` of them on average."""
        points = np.random.default_rng(units).random((units, 2))
        return cls.within(points, np.sqrt(degree / (np.pi * units)))

    @classmethod
    def at_random(cls, units: int, degree: float) -> Self:
        """Any two units are as likely to be joined, so no part of the graph keeps to itself."""
        return cls.from_pairs(
            units, *np.random.default_rng(units).integers(units, size=(2, int(units * degree / 2)))
        )

    @classmethod
    def with_hubs(cls, units: int) -> Self:
        """Power-law degrees, with the last tenth of the units left as islands."""
        rng = np.random.default_rng(units)
        joined = units - units // 10
        fame = np.arange(1, joined + 1) ** -0.9
        followers = rng.integers(joined, size=2 * joined)
        return cls.from_pairs(units, followers, rng.choice(joined, 2 * joined, p=fame / fame.sum()))

    @classmethod
    def from_groups(cls, group: np.ndarray) -> Self:
        member = sparse.csr_array((np.ones(len(group)), (np.arange(len(group)), group)))
        return cls.from_pairs(len(group), *(member @ member.T).nonzero())

    @cached_property
    def degree(self) -> np.ndarray:
        return np.diff(self.links.indptr)

    def weighted(self, weights: np.ndarray) -> Self:
        """One weight for each of `edges`."""
        return type(self)(sparse.csr_array((weights, self.links.nonzero()), shape=self.links.shape))

    def edges(self, ids: np.ndarray | None = None) -> dict[str, np.ndarray]:
        unit, neighbour = (end if ids is None else ids[end] for end in self.links.nonzero())
        return {"unit": unit, "neighbour": neighbour}

    def total(self, values: np.ndarray) -> np.ndarray:
        return (self.links @ values.T).T

    def mean(self, values: np.ndarray) -> np.ndarray:
        """0 for an island."""
        return self.total(values) / np.maximum(self.degree, 1)

    def max(self, values: np.ndarray) -> np.ndarray:
        """0 for an island."""
        largest, joined = np.zeros(values.shape), self.degree > 0
        starts = self.links.indptr[:-1][joined]
        largest[:, joined] = np.maximum.reduceat(values[:, self.links.indices], starts, axis=1)
        return largest
