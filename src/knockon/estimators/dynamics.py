"""One step of the world: each unit's outcome and next state, from its neighbourhood now."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from knockon.data.history import lagged, record, time_features
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.design import Design, Pooling
from knockon.estimators.pieces import Piece
from knockon.estimators.regression import Fit
from knockon.estimators.states import State
from knockon.inference.blocks import Blocks

CHECKED_STEPS = 3
LEAST_STRENGTH = 0.3
"""Rollouts have no weights to undo shrinkage, so no feature is shrunk all the way."""


@dataclass(frozen=True, eq=False)
class Layout:
    """A row's features are its covariates', then the time's, then its last `history` records."""

    log: Log
    states: list[State]
    history: int
    whole: bool
    """Whether the records hold states and outcomes, and not just actions."""
    by_step: bool

    @cached_property
    def present(self) -> np.ndarray:
        return np.hstack([self.log.features, time_features(self.log, self.by_step)])

    @cached_property
    def past(self) -> np.ndarray:
        log = self.log
        return lagged(
            log, self.record(self.present, log.outcome, log.space.encode(log.actions)), self.history
        )

    @cached_property
    def _moving(self) -> np.ndarray:
        return np.r_[tuple(self.log.encoder.slices[state.name] for state in self.states) or (slice(0),)]

    def record(self, features: np.ndarray, outcome: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if not self.whole:
            return actions
        return record(self.log, features[:, self._moving], outcome, actions)

    def features(
        self, rows: np.ndarray | slice, states: Mapping[str, np.ndarray], past: np.ndarray
    ) -> np.ndarray:
        """The features of logged rows, but with these raw states and this past. Past actions come last."""
        present, encoder, width = self.present[rows], self.log.encoder, self.log.space.width
        older = (part.reshape(len(past), -1) for part in (past[:, :, :-width], past[:, :, -width:]))
        features = np.hstack([present, *older])
        for name, values in states.items():
            encoder.parts[name].write(values, features[:, encoder.slices[name]])
        return features

    def targets(self, outcome: np.ndarray) -> np.ndarray:
        log = self.log
        moves = [
            state.targets(log.columns[state.name], log.columns[state.name][log.successor])
            for state in self.states
        ]
        targets = np.column_stack([outcome, *moves])
        targets[log.successor < 0, 1:] = np.nan
        if log.withheld is not None:
            targets[log.withheld] = np.nan
        return targets


@dataclass(frozen=True, eq=False)
class Dynamics:
    layout: Layout
    targets: np.ndarray
    """For each logged row: the outcome, then each state's targets; NaN where unknown."""
    fit: Fit

    @classmethod
    def of(
        cls,
        layout: Layout,
        blocks: Blocks,
        pooling: Pooling,
        hops: int,
        washout: int,
        rng: np.random.Generator,
    ) -> Self:
        log = layout.log
        # A row that is not scored still shows how states move.
        design = Design.of(replace(log, scored=~log.closing), blocks, pooling, hops, rng)
        features = layout.features(slice(None), {}, layout.past)
        design = replace(design, features=features, carried=layout.history * log.space.width)
        targets = layout.targets(np.where(log.scored & ~_just_switched(log, washout), log.outcome, np.nan))
        if np.isnan(targets[:, 0]).all():
            raise InputError(
                f"A washout of {washout} steps leaves no outcome. Make it shorter than a window."
            )
        return cls(layout, targets, Fit.of(design, targets, rng, LEAST_STRENGTH))

    def predict(
        self, fold: int, pieces: list[Piece], features: np.ndarray, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected targets of the pieces' rows, and the sums of the regression's columns over them."""
        regression = self.fit.regression
        predicted, sums = np.empty((len(features), self.targets.shape[1])), np.zeros(len(self.fit.roles))
        for piece in pieces:
            columns = regression.columns(fold, piece, features[piece.nodes], actions[piece.nodes])
            predicted[piece.rows] = regression.read(fold, piece, columns)
            sums += np.ones(len(columns), np.float32) @ columns
        return predicted, sums

    @cached_property
    def expected(self) -> np.ndarray:
        """Each logged row's targets, as predicted by the fit that never saw it."""
        design, regression = self.fit.design, self.fit.regression
        expected = np.full(self.targets.shape, np.nan)
        for fold, piece in design.pieces:
            nodes = piece.nodes
            expected[piece.rows] = regression.predict(
                fold, piece, design.features[nodes], design.actions[nodes]
            )
        return expected

    def forgets(self, blocks: Blocks) -> bool:
        """Whether actions from before the remembered steps matter."""
        log, history = self.layout.log, self.layout.history
        own = lagged(log, self._centred_actions, history + CHECKED_STEPS)[:, history:].reshape(len(log), -1)
        return self._misses(
            np.hstack([own, self.fit.design.neighbours.mean(own).reshape(len(log), -1)]), blocks
        )

    def hears_the_market(self, blocks: Blocks) -> bool:
        """Whether the actions of the whole frame matter, beyond those of a unit and its neighbours."""
        frame, counts = self.layout.log.frame, np.bincount(self.layout.log.frame)
        means = np.column_stack(
            [(np.bincount(frame, each) / counts)[frame] for each in self._centred_actions.T]
        )
        return self._misses(means, blocks)

    @cached_property
    def _centred_actions(self) -> np.ndarray:
        return self.fit.design.actions - self.fit.design.actions.mean(axis=0)

    def _misses(self, causes: np.ndarray, blocks: Blocks) -> bool:
        """Whether any of these columns explains what the fit leaves, clearly and by enough to matter."""
        residual = np.nan_to_num(self.targets - self.expected) / self.fit.regression.scale
        residual[:, 1:] /= 5  # a state's target is its change, which is on a finer scale than the state
        for cause, left in product(causes.T, residual.T):
            sums = np.bincount(blocks.block, cause * left)
            clear = sums.sum() ** 2 > 12 * len(sums) * sums.var()
            if clear and abs(sums.sum()) > 0.01 * np.sqrt(len(cause) * (cause @ cause)):
                return True
        return False


def _just_switched(log: Log, steps: int) -> np.ndarray:
    """Rows whose unit changed action within the last `steps` steps, this one included."""
    actions = np.column_stack([np.ones(len(log)), log.space.encode(log.actions)]).astype(np.float32)
    lags = lagged(log, actions, steps)
    return ((lags != actions[:, None]).any(axis=2) & (lags[:, :, 0] > 0)).any(axis=1)


def actions_persist(log: Log) -> bool:
    """Whether a unit's action mostly stays as it was, as in a switchback test."""
    actions, rows = log.space.encode(log.actions), np.flatnonzero(log.successor >= 0)
    return bool(np.mean((actions[log.successor[rows]] - actions[rows]) ** 2) < actions.var(axis=0).mean())
