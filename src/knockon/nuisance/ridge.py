"""Ridge regression from summed moments, with lasting unit effects and penalties learned from the evidence."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import linalg

EVIDENCE_ROUNDS = 10
ARD_THRESHOLD = 3.0
"""A feature is shrunk to its floor unless its squared z-score passes this."""
ARD_POOLING = 0.3
"""How many features' worth of say a family has in the prior variance of each of its members."""
PLAIN = 6.0
"""A member stronger than this stands by itself, and says no more for the rest of its family."""


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted sums over rows of columns whose first is the constant 1."""

    gram: np.ndarray
    by_unit: np.ndarray
    """Units × columns. It has no rows where units have no lasting effects."""
    peak: np.ndarray
    """Each column's largest square: what one row can be worth."""

    @classmethod
    def empty(cls, columns: int, units: int) -> Self:
        return cls(np.zeros((columns, columns)), np.zeros((units, columns), order="F"), np.zeros(columns))

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        grams, by_unit, peaks = zip(*((part.gram, part.by_unit, part.peak) for part in parts), strict=True)
        return cls(reduce(np.add, grams), reduce(np.add, by_unit), reduce(np.maximum, peaks))

    def add(self, columns: np.ndarray, weight: np.ndarray, unit: np.ndarray) -> None:
        root = np.sqrt(weight, dtype=np.float64)
        scaled, unit = columns * root[:, None], unit.astype(np.intp)
        self.gram[:] += scaled.T @ scaled
        self.peak[:] = np.maximum(self.peak, np.maximum(scaled.max(axis=0), -scaled.min(axis=0)) ** 2)
        for sums, column in zip(self.by_unit.T, scaled.T, strict=True) if len(self.by_unit) else ():
            sums += np.bincount(unit, column * root, len(sums))

    def select(self, columns: np.ndarray) -> Self:
        return type(self)(self.gram[np.ix_(columns, columns)], self.by_unit[:, columns], self.peak[columns])

    def without_units(self) -> Self:
        return replace(self, by_unit=self.by_unit[:0])

    def shifted(self, by: np.ndarray) -> Self:
        """With a number added to each column."""
        moved = np.outer(self.gram[0], by)
        gram = self.gram + moved + moved.T + self.gram[0, 0] * np.outer(by, by)
        return replace(self, gram=gram, by_unit=self.by_unit + np.outer(self.by_unit[:, 0], by))

    @property
    def rows(self) -> float:
        return max(float(self.gram[0, 0]), 1e-9)

    @property
    def spread(self) -> np.ndarray:
        """Each column's variance, plus one row's worth so that a column never seen to vary has a scale."""
        return np.maximum(np.diag(self.gram) / self.rows - (self.gram[0] / self.rows) ** 2, 0) + 1 / self.rows


@dataclass(frozen=True, eq=False)
class Ridge:
    """Solves (XᵀWX + Λ)β = s (Hoerl and Kennard 1970), with the units' indicators eliminated (Henderson
    1950)."""

    moments: Moments
    penalty: np.ndarray
    unit_penalty: float = np.inf

    @cached_property
    def _unit_precision(self) -> np.ndarray:
        return self.moments.by_unit[:, 0] + self.unit_penalty

    @cached_property
    def _unit_means(self) -> np.ndarray:
        return self.moments.by_unit / self._unit_precision[:, None]

    @cached_property
    def _factor(self) -> np.ndarray:
        gram = self.moments.gram
        within = gram - self.moments.by_unit.T @ self._unit_means
        return linalg.cholesky(within + np.diag(self.penalty + 1e-10 * np.diag(gram)), lower=True)

    def solve(self, sums: np.ndarray, unit_sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients on the features, and on the units."""
        slopes = linalg.cho_solve((self._factor, True), sums - self._unit_means.T @ unit_sums)
        return slopes, (unit_sums.T / self._unit_precision).T - self._unit_means @ slopes

    def whiten(self, sums: np.ndarray, unit_sums: np.ndarray) -> np.ndarray:
        """A vector whose squared length, times the noise, is the posterior variance of this functional."""
        features = linalg.solve_triangular(self._factor, sums - self._unit_means.T @ unit_sums, lower=True)
        return np.concatenate([features, unit_sums / np.sqrt(self._unit_precision)])

    def whitening(self) -> np.ndarray:
        """The matrix that does to the features' sums what `whiten` does."""
        return linalg.lapack.dtrtri(self._factor, lower=True)[0]

    def posterior_variances(self) -> np.ndarray:
        return (self.whitening() ** 2).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Prior:
    strength: np.ndarray
    """Each coefficient's prior variance, over the variance that it would have if it were fitted alone."""
    unit_penalty: float
    noise: float

    def ridge(self, moments: Moments, floor: np.ndarray | float = 0) -> Ridge:
        penalty = moments.rows * moments.spread / np.maximum(self.strength, floor)
        penalty[0] = 1e-9
        return Ridge(moments, penalty, self.unit_penalty)


def learn_prior(moments: Moments, family: np.ndarray, floor: np.ndarray, absorbed: float) -> Prior:
    """MacKay's (1992) evidence updates for the regression of the last column on the others.

    Each feature has a prior variance of its own, drawn towards that of its family and kept above `floor`.
    Fixed effects have `absorbed` so many degrees of freedom.
    """
    design = moments.select(np.arange(len(family)))
    sums, unit_sums, squares = moments.gram[-1, :-1], moments.by_unit[:, -1], moments.gram[-1, -1]
    information = design.rows * design.spread
    prior = Prior(np.maximum(floor, 10.0), 10.0, 1.0)
    for _ in range(EVIDENCE_ROUNDS):
        ridge = prior.ridge(design)
        slopes, effects = ridge.solve(sums, unit_sums)
        used = np.clip(1 - ridge.penalty * ridge.posterior_variances(), 1e-6, 1)
        units_used = (design.by_unit[:, 0] / (design.by_unit[:, 0] + prior.unit_penalty)).sum()
        unexplained = squares - slopes @ sums - effects @ unit_sums
        unexplained -= ridge.penalty @ slopes**2 + prior.unit_penalty * effects @ effects
        noise = max(unexplained / max(design.rows - used.sum() - units_used - absorbed, 1), 1e-9)
        signal = slopes**2 * information / noise
        shared = (np.bincount(family, signal) / np.maximum(np.bincount(family, used), 1e-6))[family]
        strength = np.maximum(
            (signal + ARD_POOLING * used * np.minimum(shared, PLAIN))
            / (used * (1 + ARD_POOLING) * ARD_THRESHOLD),
            floor,
        )
        unit_penalty = np.clip(noise * units_used / (effects @ effects + 1e-12), 1e-3, 1e6)
        prior = Prior(strength, float(unit_penalty), noise)
    return prior
