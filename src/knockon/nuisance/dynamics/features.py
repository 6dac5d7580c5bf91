"""What the dynamics see of a step, and what they predict of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.data.assignment.groupings import Groupings
from knockon.data.history import lagged, record
from knockon.data.log import Log
from knockon.nuisance.design.sections import Task
from knockon.nuisance.dynamics.states import State


@dataclass(frozen=True, eq=False)
class Schema:
    """All the parts of a log are laid out by one of these."""

    states: list[State]
    history: int
    whole: bool
    """Whether the remembered steps hold states and outcomes, and not just actions."""
    washout: int
    clock: bool
    step_scale: tuple[float, float] | None
    """The mean and spread of the step. It is a feature only if no question runs past the logged steps."""
    outcome_scale: tuple[float, float]
    groupings: Groupings

    def task(self, log: Log) -> Task:
        layout = StepFeatures(log, self)
        outcome = np.where(log.scored & ~_just_switched(log, self.washout), log.outcome, np.nan)
        features = layout.features(slice(None), {}, layout.past)
        # A row that is not scored still shows how states move.
        return Task(
            features,
            layout.targets(outcome),
            ~log.closing,
            self.history * log.space.width,
            self.groupings.codes(log),
        )


@dataclass(frozen=True, eq=False)
class StepFeatures:
    """A row's features are its covariates', then the time's, then its last `history` records."""

    log: Log
    schema: Schema

    @cached_property
    def states(self) -> list[State]:
        return [state.covering(self.log.columns[state.name]) for state in self.schema.states]

    @cached_property
    def outputs(self) -> list[tuple[State, slice]]:
        """Each state, with its place among the targets."""
        stops = 1 + np.cumsum([state.width for state in self.states], dtype=int)
        return [
            (state, slice(stop - state.width, stop)) for state, stop in zip(self.states, stops, strict=True)
        ]

    @cached_property
    def present(self) -> np.ndarray:
        log, times = self.log, []
        if self.schema.clock:
            angle = 2 * np.pi * (np.zeros(len(log)) if log.clock is None else log.clock)
            times += [wave(peaks * angle) for peaks in (1, 2) for wave in (np.sin, np.cos)]
        if scale := self.schema.step_scale:
            times += [(log.step - scale[0]) / scale[1], log.step == 0]
        return np.hstack([log.features, *(time[:, None] for time in times)], dtype=np.float32)

    @cached_property
    def past(self) -> np.ndarray:
        """Actions before the start count as the usual one. As zeros they would stand in for the step."""
        log, schema = self.log, self.schema
        records = self.record(self.present, log.outcome, log.space.encode(log.actions))
        return lagged(log, records, schema.history, 0.0 if schema.whole else records.mean(axis=0))

    @cached_property
    def _moving(self) -> np.ndarray:
        return np.r_[tuple(self.log.encoder.slices[state.name] for state in self.states) or (slice(0),)]

    def record(self, features: np.ndarray, outcome: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if not self.schema.whole:
            return actions
        return record(features[:, self._moving], outcome, self.schema.outcome_scale, actions)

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


def _just_switched(log: Log, steps: int) -> np.ndarray:
    """Rows whose unit changed action within the last `steps` steps, this one included."""
    actions = np.column_stack([np.ones(len(log)), log.space.encode(log.actions)]).astype(np.float32)
    lags = lagged(log, actions, steps)
    return ((lags != actions[:, None]).any(axis=2) & (lags[:, :, 0] > 0)).any(axis=1)
