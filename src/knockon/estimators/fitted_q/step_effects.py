"""What a table's value gains from knowing that each step adds an effect of its own to the reward.

With N the weights of cells × steps and D its row sums, least squares on cells and steps gives the steps'
effects δ = S⁺·e, where S = diag(N's column sums) − NᵀD⁻¹N and e sums the table's residuals by step
(Frisch and Waugh 1933). The value moves by δ times the policy's visits to each step less those that the
table's weights make.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from knockon.data.log import Log
from knockon.nuisance.q_function.chain import Chain
from knockon.nuisance.q_function.features import MOST_MARKED_STEPS
from knockon.nuisance.q_function.process import Process, Setting
from knockon.nuisance.q_function.table import Table


class ByStep(NamedTuple):
    """Sums that add across sections."""

    weights: sparse.csr_array
    residuals: np.ndarray

    @classmethod
    def of(cls, table: Table, log: Log, process: Process) -> Self:
        cell, band = table.place(log, process)[1], bands(process, process.step)
        rows, residual = np.flatnonzero(cell >= 0), process.reward - table.reward[cell]
        shape = len(table.state), MOST_MARKED_STEPS + 1
        weights = sparse.csr_array((process.earns[rows], (cell[rows], band[rows])), shape)
        return cls(weights, np.bincount(band[rows], (process.earns * residual)[rows], shape[1]))

    def plus(self, other: Self) -> Self:
        return type(self)(self.weights + other.weights, self.residuals + other.residuals)

    @property
    def shares(self) -> sparse.csr_array:
        """D⁻¹N."""
        return sparse.diags_array(1 / np.maximum(self.weights.sum(axis=1), 1e-300)) @ self.weights

    def solve(self, right: np.ndarray) -> np.ndarray:
        """S⁺ times it."""
        totals = self.weights.sum(axis=0)
        values, vectors = np.linalg.eigh(np.diag(totals) - (self.weights.T @ self.shares).toarray())
        kept = values > 1e-9 * totals.sum()  # the others are steps that the state gives away
        return vectors[:, kept] @ (right @ vectors[:, kept] / values[kept])


class StepEffects(NamedTuple):
    effects: np.ndarray
    balance: np.ndarray
    """What each step's rows are given, so that the weights match the policy's visits to it."""
    shares: sparse.csr_array
    """Cells × steps: D⁻¹N."""
    correction: float

    @classmethod
    def fit(cls, sums: ByStep, chain: Chain) -> Self:
        shares, steps = sums.shares, np.arange(chain.setting.steps or 0)
        present = chain.states_by_step(len(steps)).sum(axis=1) * chain.setting.discount**steps
        gap = (
            np.bincount(bands(chain.setting, steps), present, shares.shape[1]) - shares.T @ chain.visits.cells
        )
        effects = sums.solve(sums.residuals)
        return cls(effects, sums.solve(gap), shares, float(gap @ effects))

    def on_rows(self, process: Process, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of each row's residual that its step explains, and what is added to its weight."""
        band = bands(process, process.step)
        effect, weight = (each[band] - (self.shares @ each)[cell] for each in (self.effects, self.balance))
        return effect, weight * process.earns * (cell >= 0)


def bands(setting: Setting, step: np.ndarray) -> np.ndarray:
    """A long horizon's steps are taken a few at a time, and all those past it as one."""
    steps = setting.steps or 1
    return np.minimum(step, steps) * min(steps, MOST_MARKED_STEPS) // steps
