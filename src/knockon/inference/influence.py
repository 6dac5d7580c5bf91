"""An estimate with everything that its error is made of. Contrasts, ratios and segments are arithmetic on
these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


class Source(NamedTuple):
    """A cause of error that no row shows, such as shrinkage, with the degrees of freedom of its estimate."""

    name: str
    dof: float = np.inf


BIAS = Source("bias")
"""The imbalance that weights leave, times the misfit that the outcome model leaves."""
METHOD = Source("method")
"""The distance from the estimate that assumes least, for a method that assumes more."""


@dataclass(frozen=True, eq=False)
class Influence:
    """θ̂ − θ ≈ Σᵢ ψᵢ + Σₛ ℓₛ·zₛ, with the influence function ψ (Hampel 1974) and independent standard normals
    z.

    `value` is one number, or has an entry for each outcome. The other arrays then have a last axis of
    outcomes.
    """

    value: Any
    by_cell: np.ndarray
    """ψ, summed over each cell: a row, or a group of rows that the variance cannot tell apart. It sums to
    0."""
    errors: Mapping[Source, np.ndarray] = field(default_factory=dict)
    """The loadings ℓ. Estimates that share a source share its z, so it can cancel from their difference."""
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """For an estimate that is linear in the outcomes: how far one rare event on each row would move it."""

    @classmethod
    def stack(cls, parts: Sequence["Influence"]) -> "Influence":
        """One outcome for each of the `parts`."""
        shapes = {source: loadings for part in parts for source, loadings in part.errors.items()}
        errors = {
            source: np.stack([part.errors.get(source, 0 * like) for part in parts], -1)
            for source, like in shapes.items()
        }
        by_cell, weights = (
            np.stack(each, -1) for each in zip(*((part.by_cell, part.weights) for part in parts), strict=True)
        )
        return cls(np.array([part.value for part in parts]), by_cell, errors, weights)

    def __getitem__(self, outcome: int) -> "Influence":
        errors = {source: loadings[..., outcome] for source, loadings in self.errors.items()}
        return Influence(self.value[outcome], self.by_cell[..., outcome], errors, self.weights[..., outcome])

    def __add__(self, other: "Influence | float") -> "Influence":
        return self._linear(1, other, 1, self.value + _value(other))

    def __sub__(self, other: "Influence | float") -> "Influence":
        return self._linear(1, other, -1, self.value - _value(other))

    def __mul__(self, other: "Influence | float") -> "Influence":
        return self._linear(_value(other), other, self.value, self.value * _value(other))

    def __truediv__(self, other: "Influence | float") -> "Influence":
        """The delta method: d(a/b) = da/b − a·db/b²."""
        ratio = self.value / _value(other)
        return self._linear(1 / _value(other), other, -ratio / _value(other), ratio)

    def with_error(self, source: Source, loadings: Any) -> "Influence":
        return self + Influence(0, 0 * self.by_cell, {source: np.atleast_1d(loadings)})

    def moved_to(self, value: float) -> "Influence":
        """Another method's answer, whose interval must allow that this one is right."""
        return self.with_error(METHOD, value - self.value) + (value - self.value)

    def _linear(self, slope: Any, other: "Influence | float", other_slope: Any, value: Any) -> "Influence":
        by_cell, errors = slope * self.by_cell, {source: slope * each for source, each in self.errors.items()}
        weights = slope * self.weights if len(self.weights) else self.weights
        if isinstance(other, Influence):
            if len(other.weights):
                weights = other_slope * other.weights + (weights if len(weights) else 0)
            by_cell = by_cell + other_slope * other.by_cell
            errors |= {
                source: errors.get(source, 0) + other_slope * each for source, each in other.errors.items()
            }
        return Influence(value, by_cell, errors, weights)


def jackknife(name: str, refits: np.ndarray) -> tuple[Source, np.ndarray]:
    """The error that K fits show, each of which leaves out one fold: (K − 1)/K · Σ (θₖ − θ̄)² (Tukey 1958)."""
    count = len(refits)
    return Source(name, count - 1), (refits - refits.mean(axis=0)) * np.sqrt((count - 1) / count)


def _value(term: Influence | float) -> Any:
    return term.value if isinstance(term, Influence) else term
