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
    """Each row's block. Episodes and stretches are numbered in order of time."""
    cluster: np.ndarray | None = None
    """A second grouping that the variance must respect."""
    unit: np.ndarray | None = None
    near: tuple[sparse.csr_array, ...] = ()
    """Where blocks cut edges: the pairs of `unit`s within one hop and, if there are not too many, two."""

    @property
    def count(self) -> int:
        return int(self.block.max()) + 1
