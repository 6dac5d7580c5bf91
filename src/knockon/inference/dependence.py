"""Groups of rows that are close to independent of each other. They make the folds and the variance."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

FEWEST_BLOCKS = 5
MOST_PAIRS = 30_000_000


@dataclass(frozen=True, eq=False)
class Dependence:
    kind: Literal["episodes", "stretches", "units"]
    block: np.ndarray
    """Each row's block."""
    cluster: np.ndarray | None = None
    """A second grouping, across the blocks."""
    ordered: bool = False
    """Whether the blocks follow each other in time, so that each may be like the last."""
    unit: np.ndarray | None = None
    near: sparse.csr_array | None = None
    """Where blocks cut edges: the pairs of `unit`s that are close, but lie in different blocks."""
    drawn_apart: bool = False
    """Whether the actions within each `cluster` were drawn apart from each other."""
    weighed: np.ndarray | None = None
    """Where cells hold many rows: the cell of each row whose weight an `Influence` keeps."""

    @property
    def count(self) -> int:
        return int(self.block.max()) + 1

    def of_weights(self, groups: np.ndarray) -> np.ndarray:
        return groups if self.weighed is None else groups[self.weighed]
