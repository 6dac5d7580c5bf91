"""Riesz regression: the weights under which the logged neighbourhoods look like a policy's.

α = α₀ + b(Z)·γ minimises the Riesz loss E α(Z)² − 2 E α(Z^π) (Chernozhukov, Newey and Singh 2022). It reads
no outcome. The plain effects of actions and covariates are balanced exactly. Each further family of columns
is balanced by the share that its held-out loss calls for.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.inference.folds import FOLDS
from knockon.nuisance.basis import Role, unbalanced
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.ridge import Moments, Ridge

MISFIT = 1.0
"""The square of the outcome model's error along a curve in the actions, over that curve's own sampling
variance.

A fit that is sized by the data leaves errors of the order of its noise, so this is 1.
"""


class Representer(NamedTuple):
    slopes: np.ndarray
    """γ, on the regression's columns."""
    left: np.ndarray
    """The imbalance that remains in each column."""
    refit: tuple[np.ndarray, np.ndarray]
    """The weights by which the outcome ridge itself makes up for that, on the columns and the random
    effects."""
    beyond: float
    """The squared weight that would fall on neighbourhoods of a kind that the log lacks."""


@dataclass(frozen=True, eq=False)
class Riesz:
    fit: OutcomeFit

    def solve(self, gaps: np.ndarray, unit_gaps: np.ndarray) -> Representer:
        """`gaps` is folds × columns: the sums under the policy, less those under the starting weights α₀.
        `unit_gaps` are the same for the units with random effects.

        In whitened columns a family's gap z is its slope, and held-out loss is least where that is shrunk by
        (1 − noise/‖z‖²)₊, with the noise measured between folds (Stein 1956). Balancing a share c of a curve
        in the actions adds the variance c²‖z‖² and leaves the squared bias MISFIT·(1 − c)²‖z‖². Their sum is
        least at c = MISFIT/(1 + MISFIT) (Hirshberg and Wager 2021).
        """
        columns, whitening, grams = self._columns, self._whitening, self._whitened_folds
        by_fold = gaps[:, columns] @ whitening.T
        gap, family = by_fold.sum(axis=0), self.fit.family[columns]
        noise = (by_fold - grams @ (gap * (self.fit.roles[columns] != Role.CONFOUNDER))).var(
            axis=0, ddof=1
        ) * len(gaps)
        share = 1 - np.bincount(family, noise) / np.maximum(np.bincount(family, gap**2), 1e-300)
        share = np.maximum(share, 0)[family] * np.where(self._exposures, MISFIT / (1 + MISFIT), 1)
        share = np.where(self.fit.exact[columns], 1, share)
        slopes, total = np.zeros(gaps.shape[1]), gaps.sum(axis=0)
        slopes[columns] = (share * gap) @ whitening
        unshrunk = self._support.solve(total, np.zeros(0))[0]
        beyond = float(self._support.penalty @ (unshrunk * self._supporting) ** 2)
        moments = self.fit.moments
        left, units = total - moments.gram @ slopes, np.zeros(len(moments.by_unit))
        units = unit_gaps - moments.by_unit @ slopes if len(unit_gaps) else units
        return Representer(slopes, left, self._posterior.solve(left, units), beyond)

    def exact_part(self, gap: np.ndarray) -> np.ndarray:
        """The slopes of the weights that balance the exact columns alone."""
        whitening, slopes = self._whitening[: self.fit.exact.sum()], np.zeros(len(gap))
        slopes[self._columns] = whitening @ gap[self._columns] @ whitening
        return slopes

    def bias(self, weighting: Representer) -> np.ndarray:
        """Loadings whose length bounds the bias: the imbalance left, times the misfit left.

        That misfit is what the ridge's prior shrinks away, `MISFIT` along the curves that are balanced in
        part, and the networks' relative error.
        """
        fit, left, (slopes, effects) = self.fit, weighting.left, weighting.refit
        lasting = effects[: fit.design.units] * np.sqrt(self._posterior.unit_penalty)
        ridge = np.r_[slopes * np.sqrt(self._posterior.penalty), lasting]
        curves = np.sqrt(MISFIT) * (self._whitening @ left[self._columns])[self._exposures]
        own = fit.output - len(fit.priors)
        network = fit.discord * left[own] * fit.regression.slopes[:, own, fit.output].mean()
        return (
            fit.regression.scale[fit.output] * np.r_[np.sqrt(fit.prior.noise) * np.r_[ridge, curves], network]
        )

    @cached_property
    def plain_effects(self) -> np.ndarray:
        """Of the own and the neighbours' actions, in standard errors."""
        fit, main = self.fit, np.flatnonzero(self.fit.roles == Role.MAIN)[1:]
        errors = np.sqrt(fit.prior.noise * self._posterior.posterior_variances()[main])
        return fit.regression.slopes[:FOLDS, main, fit.output].mean(axis=0) / errors

    def novelty(self, columns: np.ndarray) -> np.ndarray:
        """Each row's leverage: about 1/k for a kind of neighbourhood logged k times; 1 or more for none."""
        return ((columns @ self._leverage) ** 2).sum(axis=1)

    @cached_property
    def _columns(self) -> np.ndarray:
        """In the order in which they are balanced.

        At random, covariates differ between arms only by chance, unless earlier actions moved them.
        """
        fit, log = self.fit, self.fit.sections.sample.log
        drawn = log.roles.randomised and not log.sequential
        kinds = (
            [Role.EXPOSURE]
            + [Role.COVARIATE, Role.CONFOUNDER] * (not drawn)
            + [Role.MODIFIER] * log.sequential
        )
        return np.concatenate(
            [np.flatnonzero(fit.exact), *(np.flatnonzero((fit.roles == role) & ~fit.exact) for role in kinds)]
        )

    @cached_property
    def _whitening(self) -> np.ndarray:
        """A penalty of one row's worth keeps a column that few rows have from giving them all the weight."""
        moments = self.fit.moments.select(self._columns)
        penalty = np.where(moments.peak > 1e-8, moments.peak, 1) * np.where(
            self.fit.exact[self._columns], 1e-5, 1
        )
        return Ridge(moments.without_units(), penalty).whitening()

    @cached_property
    def _whitened_folds(self) -> np.ndarray:
        return np.array(
            [self._whitening @ each.select(self._columns).gram @ self._whitening.T for each in self.fit.folds]
        )

    @cached_property
    def _posterior(self) -> Ridge:
        return self.fit.prior.ridge(self.fit.moments)

    @cached_property
    def _exposures(self) -> np.ndarray:
        return self.fit.roles[self._columns] == Role.EXPOSURE

    @cached_property
    def _supporting(self) -> np.ndarray:
        return self.fit.exact | (self.fit.roles == Role.EXPOSURE)

    @cached_property
    def _support(self) -> Ridge:
        moments = self.fit.moments
        penalty = np.where(
            self._supporting, np.maximum(moments.peak, 1), 1e9 * moments.rows * (1 + moments.peak)
        )
        return Ridge(moments.without_units(), penalty * (np.arange(len(penalty)) > 0))

    @cached_property
    def _leverage(self) -> np.ndarray:
        moments: Moments = self.fit.moments
        penalty = np.where(unbalanced(self.fit.roles), 1e9 * moments.rows, np.arange(len(moments.gram)) > 0)
        return Ridge(moments.without_units(), penalty).whitening().T.astype(np.float32)
