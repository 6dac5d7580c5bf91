"""Residuals within their fixed effects, and what lasts of them along each unit's series."""

from typing import NamedTuple, Self

import numpy as np

from knockon.data.codes import combine
from knockon.nuisance.design.sections import Section
from knockon.nuisance.fixed_effects import FixedEffects


class Panel(NamedTuple):
    """Of some targets that are known on the same rows."""

    fixed: FixedEffects
    residuals: np.ndarray
    series: FixedEffects
    share: float
    """Of each series' mean that is taken out, for random effects (Fuller and Battese 1973)."""

    @classmethod
    def of(cls, section: Section, weight: np.ndarray, residuals: np.ndarray) -> Self:
        fixed = FixedEffects(section.groupings, weight)
        series = FixedEffects([combine(section.log.episode, section.log.unit)], weight)
        left = fixed.within(residuals)
        count, rows, within = series.used, np.count_nonzero(weight), weight @ series.within(left) ** 2
        ratio = (weight @ left**2 - within) * (rows - count) / max(count - 1, 1) / (within + 1e-300)
        return cls(fixed, left, series, 1 - max(ratio.max(), 1) ** -0.5 if count > 1 else 0)

    def demeaned(self, values: np.ndarray) -> np.ndarray:
        values = self.fixed.within(values)
        return values + self.share * (self.series.within(values) - values) if self.share else values
