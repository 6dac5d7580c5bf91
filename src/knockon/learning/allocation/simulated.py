"""The search's objective for a fixed list, where all that is known is how to simulate one."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

TRIALS = 37
"""The most lists tried for each other level. With more units than this, each trial changes several."""


class Simulated:
    """Changes units that lie far apart in the same trial, and credits each with the changes nearest to it."""

    def __init__(self, play: Callable[[np.ndarray], np.ndarray], links: sparse.csr_array, count: int) -> None:
        """`play` takes lists × units of levels below `count`, and gives each unit's return under each."""
        self.play, self.count, units = play, count, links.shape[0]
        self.trial = np.argsort(csgraph.reverse_cuthill_mckee(links)) % self.trials(links)
        nearest = [
            csgraph.dijkstra(links, False, np.flatnonzero(self.trial == trial), True, True, min_only=True)[2]
            for trial in range(self.trials(links))
        ]
        self.credit = np.where(np.array(nearest) < 0, units, nearest)
        self.known: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    @staticmethod
    def trials(links: sparse.csr_array) -> int:
        return min(links.shape[0], TRIALS) if links.nnz else 1

    def score(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if levels.tobytes() not in self.known:
            self.known[levels.tobytes()] = self._try(levels)
        return self.known[levels.tobytes()]

    def _try(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units, changed = len(levels), self.trial == np.arange(len(self.credit))[:, None]
        shifts = range(1, self.count)
        returns = self.play(
            np.vstack([levels, *((levels + shift * changed) % self.count for shift in shifts)])
        )
        gains = np.zeros((units, self.count))
        for shift, change in zip(shifts, np.split(returns[1:] - returns[0], len(shifts)), strict=True):
            credited = np.bincount(self.credit.ravel(), change.ravel(), units + 1)
            gains[np.arange(units), (levels + shift) % self.count] = credited[:units]
        return returns[:1].sum(axis=1), gains
