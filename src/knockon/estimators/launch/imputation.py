"""Unit and period effects, fitted on rows that are untreated and unexposed, and imputed on the rest.

Borusyak, Jaravel and Spiess (2024); with neighbours, Butts (2023). Unlike a regression with two-way fixed
effects, it stays right when effects differ by cohort and grow with time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from knockon.data.assignment.launch import Launch
from knockon.inference.dependence import FEWEST_BLOCKS
from knockon.inference.influence import Influence, Source
from knockon.inference.residuals import cr2, rare_size
from knockon.nuisance.fixed_effects import FixedEffects

PRIOR_PERIODS = 4
"""A block's own noise is believed once it has been seen in more periods than this."""


class Projection:
    """Weighted least squares on fixed effects and some columns."""

    def __init__(self, groupings: list[np.ndarray], columns: np.ndarray, weight: np.ndarray) -> None:
        self.effects, self.weight = FixedEffects(groupings, weight), weight
        within = self.effects.within(columns.astype(np.float64))
        spreads, directions = (
            linalg.eigh((within.T * weight) @ within) if columns.size else (np.zeros(0), np.zeros((0, 0)))
        )
        kept = spreads > 1e-9 * weight.sum()
        self.basis = within @ (directions[:, kept] / np.sqrt(spreads[kept]))

    def left(self, values: np.ndarray) -> np.ndarray:
        """On every row, with weight or not."""
        return self.effects.within(values) - self.basis @ ((self.weight * values) @ self.basis)

    def adjusted(self, values: np.ndarray, block: np.ndarray) -> np.ndarray:
        """The residuals of the rows with weight, corrected for their leverage."""
        return cr2(
            self.left(values) * (self.weight > 0), self.weight, block, self.basis, self.effects.groupings
        )

    def matching(self, wanted: np.ndarray) -> np.ndarray:
        """Weights on the fitted rows that have the same effects and columns as the `wanted` weights."""
        return self.effects.matching(0 * wanted, wanted) + self.weight * (self.basis @ (wanted @ self.basis))


@dataclass(frozen=True, eq=False)
class Imputation:
    launch: Launch
    outcome: np.ndarray
    """0 where it is unknown."""
    covariates: np.ndarray
    clean: np.ndarray
    """The weight of each row that shows the untreated outcome."""
    block: np.ndarray

    @cached_property
    def projection(self) -> Projection:
        return Projection([self.launch.series, self.launch.period], self.covariates, self.clean)

    @cached_property
    def imputable(self) -> np.ndarray:
        return self.launch.imputable(self.clean > 0)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Each outcome less its imputed untreated value."""
        return self.projection.left(self.outcome)

    def mean_gap(self, weights: np.ndarray, gap_residual: np.ndarray) -> Influence:
        """Σ weights·gap, which is Σ v·Y for weights v that also fall on the clean rows. So ψ = v·residual.

        `gap_residual` is the residual of the rows that have `weights`: their gap less its expected size.
        """
        every, residual = (
            weights - self.projection.matching(weights),
            self._residual + gap_residual * (self.clean == 0),
        )
        blocks, errors = self.block.max() + 1, {}
        every_left = every
        if 0 < len(self._launched) < FEWEST_BLOCKS:
            errors = {Source("placebo", blocks - len(self._launched) - 1): self._placebos(every)}
            every_left = every * ~np.isin(self.block, self._launched)
        by_cell = every_left * residual * np.sqrt(1 - 1 / blocks)  # the residuals already allow for G/(G − 1)
        return Influence(float(weights @ self.gaps), by_cell, errors, every_left * self._rare_size)

    @cached_property
    def _residual(self) -> np.ndarray:
        return self.projection.adjusted(self.outcome, self.block)

    @cached_property
    def _rare_size(self) -> float:
        return rare_size(*(np.average(self._residual**power, weights=self.clean) for power in (2, 4)))

    @cached_property
    def _launched(self) -> np.ndarray:
        """The blocks with a treated row, if others remain to stand in for them."""
        launched = np.unique(self.block[self.launch.treated])
        return launched if self.block.max() + 1 - len(launched) >= FEWEST_BLOCKS else np.zeros(0, int)

    def _placebos(self, weights: np.ndarray) -> np.ndarray:
        """What each launched block's weights would find in each other block (Conley and Taber 2011).

        That is scaled by how noisy the two were before the launch (Ferman and Pinto 2019).
        """

        def by_period(values: np.ndarray) -> np.ndarray:
            return sparse.coo_array((values, (self.block, self.launch.period))).toarray()

        rows = by_period(self.clean)
        residual, others = (
            by_period(self.clean * self._residual) / np.maximum(rows, 1e-300),
            np.ones(len(rows), bool),
        )
        others[self._launched] = False
        loadings = []
        for block, weight in zip(self._launched, by_period(weights)[self._launched], strict=True):
            before = residual[:, rows[block] > 0]
            squares = before.var(axis=1) * before.shape[1]
            noise = np.sqrt(squares + PRIOR_PERIODS * before.var(axis=1).mean()) + 1e-300
            loadings.append((residual @ weight * noise[block] / noise)[others] / np.sqrt(others.sum()))
        return np.concatenate(loadings)
