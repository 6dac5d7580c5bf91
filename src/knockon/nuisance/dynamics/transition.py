"""One step of the world: each unit's outcome and next state, from its neighbourhood now."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from knockon.inference.dependence import Dependence
from knockon.inference.folds import FOLDS
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.batches import Batch
from knockon.nuisance.dynamics.features import StepFeatures
from knockon.nuisance.dynamics.noise import Spread
from knockon.nuisance.dynamics.states import Quantity
from knockon.nuisance.outcome import OutcomeModel


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The fitted regression, on one section of the log."""

    layout: StepFeatures
    design: Design
    targets: np.ndarray
    """For each logged row: the outcome, then each state's targets; NaN where unknown."""
    regression: OutcomeModel

    def predict(
        self, fold: int, batches: list[Batch], features: np.ndarray, actions: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected targets of the batches' rows, and the weighted sums of the regression's columns."""
        regression = self.regression
        predicted, sums = np.empty((len(features), self.targets.shape[1])), np.zeros(regression.width)
        for batch in batches:
            columns = regression.columns(fold, batch, features[batch.nodes], actions[batch.nodes])
            predicted[batch.rows] = regression.read(fold, batch, columns)
            sums += weight[batch.rows].astype(np.float32) @ columns
        return predicted, sums

    @cached_property
    def expected(self) -> np.ndarray:
        """Each logged row's targets, as predicted by the fit that never saw it."""
        design, regression = self.design, self.regression
        expected = np.full(self.targets.shape, np.nan)

        def fill(fold: int, batch: Batch) -> None:
            shown = design.features[batch.nodes], design.actions[batch.nodes]
            expected[batch.rows] = regression.predict(fold, batch, *shown)

        list(design.each_batch(fill))
        return expected

    def spreads(self) -> list[dict[str, Spread]]:
        """For each state that is a number. Each fold is left out in turn, so that their noise shows too."""
        log, residual = self.layout.log, self.targets - self.expected
        return [
            {
                state.name: Spread.fit(
                    log.columns[state.name] + self.expected[:, at.start],
                    self.design.actions,
                    np.where(self.design.fold == fold, np.nan, residual[:, at.start]),
                )
                for state, at in self.layout.outputs
                if isinstance(state, Quantity)
            }
            for fold in range(FOLDS)
        ]

    def hears_the_market(self, innovations: np.ndarray, dependence: Dependence) -> bool:
        """Whether the whole frame's actions explain what the fit leaves, clearly and by enough to matter."""
        frame, counts = self.layout.log.frame, np.bincount(self.layout.log.frame)
        residual = np.nan_to_num(self.targets - self.expected) / self.regression.scale
        residual[:, 1:] /= 5  # a state's target is its change, which is on a finer scale than the state
        for cause, left in product(
            ((np.bincount(frame, each) / counts)[frame] for each in innovations.T), residual.T
        ):
            sums = np.bincount(dependence.block, cause * left)
            clear = sums.sum() ** 2 > 12 * len(sums) * sums.var()
            if clear and abs(sums.sum()) > 0.01 * np.sqrt(len(cause) * (cause @ cause)):
                return True
        return False
