"""An estimate together with everything that its error is made of. Differences of scores are paired."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np


def _nothing() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True, eq=False)
class Scores:
    value: float
    influence: np.ndarray
    """Each row's part in the error of `value`. The parts sum to zero."""
    doubt: np.ndarray = field(default_factory=_nothing)
    """Independent errors that no row shows, such as what shrinkage may hide. Their squares add up."""
    refits: np.ndarray = field(default_factory=_nothing)
    """The value under each fit that leaves one fold out, where `influence` omits the error of the fit."""
    gap: float = 0.0
    """The distance from the estimate whose error the fields above describe."""

    def __sub__(self, other: Self) -> Self:
        return type(self)(
            self.value - other.value,
            self.influence - other.influence,
            _difference(self.doubt, other.doubt),
            _difference(self.refits, other.refits),
            self.gap - other.gap,
        )

    def moved_to(self, value: float) -> Self:
        """Another method's answer, whose interval must allow that this one is right."""
        return replace(self, value=value, gap=self.gap + value - self.value)

    def rescaled(self, scale: float, shift: float = 0.0) -> Self:
        parts = (self.influence, self.doubt, self.refits)
        influence, doubt, refits = (part * scale for part in parts)
        return type(self)(self.value * scale + shift, influence, doubt, refits, self.gap * scale)


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first if len(first) else np.zeros_like(second)) - (second if len(second) else 0)
