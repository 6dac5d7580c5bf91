"""Riesz regression: the weights under which the logged neighbourhoods look like a policy's."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.nuisance.basis import Role
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.ridge import Moments, Ridge

UNPROVEN = 0.5
"""The prior strength that intervals still allow a family of features which shows no effect."""


class Representer(NamedTuple):
    """The density ratio w of Z^π to Z, as coefficients on the fit's columns and on the units."""

    slopes: np.ndarray
    by_unit: np.ndarray
    unshrunk: np.ndarray
    """Slopes that balance exposures whether or not they seem to matter: the measure of support."""


@dataclass(frozen=True, eq=False)
class Riesz:
    fit: OutcomeFit

    def solve(self, sums: np.ndarray, unit_sums: np.ndarray) -> Representer:
        """From the sums, of the columns and of the unit indicators, that are to be matched."""
        return Representer(*self._usual.solve(sums, unit_sums), self._plain.solve(sums, np.zeros(0))[0])

    def doubt(self, weighting: Representer) -> np.ndarray:
        """The error that the weights' imbalance leaves, as in `Scores`."""
        fit, ridge = self.fit, self._usual
        left = self._wary.whiten(ridge.penalty * weighting.slopes, ridge.unit_penalty * weighting.by_unit)
        return np.sqrt(fit.prior.noise) * fit.regression.scale[0] * left / fit.sections.census.weight

    def beyond(self, weighting: Representer) -> float:
        """The squared weight that would fall on neighbourhoods of a kind that the log lacks."""
        return float(self._plain.penalty @ weighting.unshrunk**2 / self.fit.sections.census.weight**2)

    def novelty(self, columns: np.ndarray) -> np.ndarray:
        """Each row's leverage: about 1/k for a kind of neighbourhood logged k times; 1 or more for none."""
        return ((columns @ self._whitening) ** 2).sum(axis=1)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return self._plain.whitening().T.astype(np.float32)

    @cached_property
    def _floor(self) -> np.ndarray:
        confounders = self.fit.roles == Role.CONFOUNDER
        # A network that is trusted has fitted noise along every feature, and only balance takes that out.
        return np.maximum(
            confounders * self.fit.moments.rows / max(confounders.sum(), 1), 2 * self.fit.trust**2
        )

    @cached_property
    def _usual(self) -> Ridge:
        return self.fit.prior.ridge(self.fit.moments, self._floor)

    @cached_property
    def _wary(self) -> Ridge:
        unproven = UNPROVEN / np.bincount(self.fit.family)[self.fit.family]
        return self.fit.prior.ridge(self.fit.moments, np.maximum(self._floor, unproven))

    @cached_property
    def _plain(self) -> Ridge:
        """A penalty of one row's worth: a neighbourhood never logged is then as uncertain as one outcome."""
        moments, roles = self.fit.moments, self.fit.roles
        penalty = np.select([roles == Role.DETAIL, np.arange(len(roles)) > 0], [1e9 * moments.rows, 1.0], 0.0)
        return Ridge(Moments(moments.gram, moments.by_unit[:0]), penalty)
