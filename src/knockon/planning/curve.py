"""A learning curve: how a standard error falls as the log grows, and where it reaches a target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

USUAL_SLOPE = -0.5
SLOPE_SPREAD = 0.1
"""How far the slope beyond a log usually lies from −1/2."""
NOISE = 0.2
"""How far, on a log scale, a small fit's standard error strays from the curve that larger logs follow."""
RANGE = float(special.ndtri(0.9))
"""Ranges are meant to hold four times in five."""
MOST_GROWTH = 1e6


@dataclass(frozen=True)
class Curve:
    """Sizes are multiples of the log at hand."""

    std_error: float
    dof: float
    level: float
    slope: float
    slope_error: float
    fixed_blocks: bool = False
    """Whether a longer log has longer blocks and no more of them."""

    @classmethod
    def through(
        cls, errors: Mapping[float, float], half_width: float, level: float, fixed_blocks: bool = False
    ) -> Self:
        """`errors` maps sizes, 1 among them, to standard errors. `half_width` is that of the whole log."""
        x, y = np.log(list(errors)), np.log(list(errors.values()))
        evidence = (np.ptp(x) / NOISE) ** 2
        measured = np.clip(np.polyfit(x, y, 1)[0], -1, 0) if evidence else USUAL_SLOPE
        certainty = evidence + SLOPE_SPREAD**-2
        slope = USUAL_SLOPE + (measured - USUAL_SLOPE) * evidence / certainty
        dof = _dof(half_width / errors[1], level)
        return cls(errors[1], dof, level, float(slope), float(certainty**-0.5), fixed_blocks)

    def half_width(self, size: np.ndarray) -> np.ndarray:
        dof = self.dof * (1 if self.fixed_blocks else size)
        return special.stdtrit(dof, (1 + self.level) / 2) * self.std_error * size**self.slope

    def size_for(self, precision: float) -> tuple[float, float, float]:
        """The size for this half-width, then the ends of its range: from 1, and inf if out of reach."""
        size = np.geomspace(1, MOST_GROWTH, 2000)
        doubt = RANGE * np.sqrt(1 / (2 * max(self.dof, 1)) + (self.slope_error * np.log(size)) ** 2)
        gap = np.log(precision) - np.log(self.half_width(size))
        best, low, high = (float(np.interp(0, gap + side * doubt, size, right=np.inf)) for side in (0, 1, -1))
        return best, low, high


def _dof(quantile: float, level: float) -> float:
    """The degrees of freedom behind an interval that is this many standard errors each way."""
    candidates = np.geomspace(1e6, 1, 600)
    return float(np.interp(quantile, special.stdtrit(candidates, (1 + level) / 2), candidates))
