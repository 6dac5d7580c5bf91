"""A log cut into pieces that fit in memory, each with the neighbours that its rows hear."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knockon.data.neighbours import Neighbours
from knockon.nets.patches import Patch, as_patch, pad_alike

BATCH_ROWS = 8192
BATCH_EDGES = 400_000
KEPT_CELLS = 32_000_000
"""Columns of up to this many numbers in all are kept between passes."""


@dataclass(frozen=True, eq=False)
class Batch:
    rows: np.ndarray
    nodes: np.ndarray
    """`rows`, then the other rows that they hear."""
    neighbours: Neighbours
    """Numbered as `nodes` is."""
    size: np.ndarray
    """Nodes × kinds: the log of one plus the degree in the whole graph."""
    unit: np.ndarray
    hops: int
    patch: Patch

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Rows × kinds × columns: neighbour means of values given for every node."""
        return self.neighbours.mean(values)[: len(self.rows)]

    def far_mean(self, values: np.ndarray) -> np.ndarray:
        """Rows × columns: means of means, for each hop after the first."""
        rings = [np.empty((len(self.rows), 0), np.float32)]
        for hop in range(self.hops if self.neighbours.kinds and self.hops > 1 else 0):
            means = self.neighbours.mean(values).mean(axis=1)
            values = np.pad(means, ((0, len(self.nodes) - len(means)), (0, 0)))
            if hop:
                rings.append(means[: len(self.rows)])
        return np.hstack(rings)


def cut(neighbours: Neighbours, unit: np.ndarray, parts: Sequence[np.ndarray], hops: int) -> list[Batch]:
    """One piece for each set of rows, all padded alike."""
    if not parts:
        return []
    around = [neighbours.around(rows, hops) for rows in parts]
    patches = pad_alike(
        [
            as_patch(len(rows), np.arange(len(nodes)), local)
            for rows, (nodes, local) in zip(parts, around, strict=True)
        ]
    )
    return [
        Batch(rows, nodes, local, np.log1p(neighbours.degree[nodes]), unit[nodes], hops, patch)
        for rows, (nodes, local), patch in zip(parts, around, patches, strict=True)
    ]


def split(rows: np.ndarray, neighbours: Neighbours) -> list[np.ndarray]:
    """Runs of `rows` that are small enough for a piece, yet no smaller than the largest group."""
    edges_per_row = max(1, neighbours.members.nnz / len(neighbours.pool))
    largest_group = np.diff(neighbours.members.indptr).max() if neighbours.shared else 1
    size = max(min(BATCH_ROWS, BATCH_EDGES / edges_per_row), largest_group)
    return np.array_split(rows, int(np.ceil(len(rows) / size))) if len(rows) else []
