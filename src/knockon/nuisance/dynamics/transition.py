"""One step of the world: each unit's outcome and next state, from its neighbourhood now."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from knockon.data.history import lagged
from knockon.data.log import Log
from knockon.inference.dependence import Dependence
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.batches import Batch
from knockon.nuisance.dynamics.exogenous import Exogenous
from knockon.nuisance.dynamics.features import StepFeatures
from knockon.nuisance.fixed_effects import FixedEffects
from knockon.nuisance.outcome import OutcomeModel

CHECKED_STEPS = 3


@dataclass(frozen=True, eq=False)
class Dynamics:
    """The fitted regression, on one section of the log."""

    layout: StepFeatures
    design: Design
    targets: np.ndarray
    """For each logged row: the outcome, then each state's targets; NaN where unknown."""
    regression: OutcomeModel
    exogenous: tuple[Exogenous, ...] = ()

    def predict(
        self, fold: int, batches: list[Batch], features: np.ndarray, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected targets of the pieces' rows, and the sums of the regression's columns over them."""
        regression = self.regression
        predicted, sums = np.empty((len(features), self.targets.shape[1])), np.zeros(regression.width)
        for batch in batches:
            columns = regression.columns(fold, batch, features[batch.nodes], actions[batch.nodes])
            predicted[batch.rows] = regression.read(fold, batch, columns)
            sums += np.ones(len(columns), np.float32) @ columns
            for drift in self.exogenous:
                predicted[batch.rows, drift.output] = drift.predict(fold, features[batch.rows], columns)
        return predicted, sums

    def seen(self, rows: np.ndarray, residuals: bool) -> np.ndarray:
        """These rows' targets, or without `residuals` gaps. Drifting states are given either way."""
        seen, drifting = self.targets[rows] + (0 if residuals else np.nan), [d.output for d in self.exogenous]
        seen[:, drifting] = np.nan_to_num(self.targets[rows][:, drifting])
        return seen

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

    def forgets(self, dependence: Dependence, effects: FixedEffects) -> bool:
        """Whether actions from before the remembered steps matter."""
        log, history = self.layout.log, self.layout.schema.history
        own = lagged(log, self._centred_actions, history + CHECKED_STEPS)[:, history:].reshape(len(log), -1)
        return self._misses(
            effects.within(np.hstack([own, self.design.neighbours.mean(own).reshape(len(log), -1)])),
            dependence,
        )

    def hears_the_market(self, dependence: Dependence) -> bool:
        """Whether the actions of the whole frame matter, beyond those of a unit and its neighbours."""
        frame, counts = self.layout.log.frame, np.bincount(self.layout.log.frame)
        means = np.column_stack(
            [(np.bincount(frame, each) / counts)[frame] for each in self._centred_actions.T]
        )
        return self._misses(means, dependence)

    @cached_property
    def _centred_actions(self) -> np.ndarray:
        return self.design.actions - self.design.actions.mean(axis=0)

    def _misses(self, causes: np.ndarray, dependence: Dependence) -> bool:
        """Whether any of these columns explains what the fit leaves, clearly and by enough to matter."""
        residual = np.nan_to_num(self.targets - self.expected) / self.regression.scale
        residual[:, 1:] /= 5  # a state's target is its change, which is on a finer scale than the state
        for cause, left in product(causes.T, residual.T):
            sums = np.bincount(dependence.block, cause * left)
            clear = sums.sum() ** 2 > 12 * len(sums) * sums.var()
            if clear and abs(sums.sum()) > 0.01 * np.sqrt(len(cause) * (cause @ cause)):
                return True
        return False


def actions_persist(log: Log) -> bool:
    """Whether a unit's action mostly stays as it was, as in a switchback test."""
    actions, rows = log.space.encode(log.actions), np.flatnonzero(log.successor >= 0)
    return bool(np.mean((actions[log.successor[rows]] - actions[rows]) ** 2) < actions.var(axis=0).mean())
