"""Least squares on the indicators of some groupings of rows, such as periods and units."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from knockon.data.codes import renumber

Rows = np.ndarray | slice
ALL = slice(None)


class FixedEffects:
    """With D the indicators and W the weights, this solves DᵀWD·γ = s. With no groupings it absorbs nothing.

    The grouping with most levels is eliminated first, since its block is diagonal (Frisch and Waugh 1933).
    """

    def __init__(self, groupings: Sequence[np.ndarray], weight: np.ndarray) -> None:
        self.groupings, self.weight = sorted(groupings, key=lambda codes: -codes.max()), weight
        self._first = np.cumsum([0, *(codes.max() + 1 for codes in self.groupings)])
        self._levels = [codes + first for codes, first in zip(self.groupings, self._first, strict=False)]
        self._totals = self.sums(weight)

    def __len__(self) -> int:
        return int(self._first[-1])

    @property
    def used(self) -> int:
        """The degrees of freedom that the effects take."""
        return int(np.count_nonzero(self._totals)) - max(len(self.groupings) - 1, 0)

    @cached_property
    def leverage(self) -> np.ndarray:
        return self.weight * self.at(1 / np.maximum(self._totals, 1e-300))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Dᵀ·values."""
        sums = np.zeros((len(self), *values.shape[1:]))
        self.add(sums, ALL, values)
        return sums

    def add(self, sums: np.ndarray, rows: Rows, values: np.ndarray) -> None:
        """Adds to `sums` the share of some rows."""
        for levels in self._levels:
            if values.ndim == 1:
                sums += np.bincount(levels[rows], values, len(self))
            else:
                codes, present = renumber(levels[rows])
                sums[present] += (
                    sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ values
                )

    def at(self, effects: np.ndarray, rows: Rows = ALL) -> Any:
        """D·effects."""
        return sum(effects[levels[rows]] for levels in self._levels)

    def solve(self, sums: np.ndarray) -> np.ndarray:
        """A level with no weight gets no effect."""
        if len(self.groupings) < 2:
            return (sums.T * self._inverse).T
        (first, rest), (cross, factor) = np.split(sums, self._first[1:2]), self._schur
        others = factor.solve(
            ((rest - cross.T @ (first.T * self._inverse).T).T * (self._totals[len(first) :] > 0)).T
        )
        return np.concatenate([((first - cross @ others).T * self._inverse).T, others])

    def within(self, values: np.ndarray) -> np.ndarray:
        """What the effects leave of `values`, on the rows with no weight too."""
        return values - self.at(self.solve(self.sums((values.T * self.weight).T)))

    def matching(self, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The least change to `weights` that gives each level the `wanted` sum, as far as it has rows to bear
        it."""
        possible = self.at(self._totals == 0) == 0
        return weights + self.weight * self.at(self.solve(self.sums(wanted * possible - weights)))

    @cached_property
    def _inverse(self) -> np.ndarray:
        totals = self._totals[: self._first[min(1, len(self.groupings))]]
        return np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)

    @cached_property
    def _schur(self) -> tuple[Any, Any]:
        rows, first = np.arange(len(self.weight)), self._first[1]
        shape = len(rows), len(self) - first
        rest: Any = sum(
            sparse.csr_array((np.ones(len(rows)), (rows, each - first)), shape) for each in self._levels[1:]
        )
        cross = sparse.csr_array((self.weight, (self._levels[0], rows))) @ rest
        cross = cross.toarray() if cross.nnz > np.prod(cross.shape) / 10 else cross
        schur = (rest.T * self.weight) @ rest - sparse.csr_array((cross.T * self._inverse) @ cross)
        # Each further grouping repeats the constant, so the system is singular without this.
        totals = self._totals[first:]
        return cross, linalg.splu(
            sparse.csc_array(schur + sparse.diags_array(1e-10 * totals + (totals == 0)))
        )
