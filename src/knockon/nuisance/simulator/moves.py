"""A log's transitions as an emulator's inputs and targets, and its draws as the next rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from knockon.data.log import Log
from knockon.nuisance.dynamics.states import FEW_VALUES, MOST_LEVELS, Category
from knockon.nuisance.q_function.process import Process, progress
from knockon.nuisance.simulator.emulator import Targets
from knockon.policies.probing import stride_of

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Moves:
    """The targets are the reward and each number's change; and the end, and each category's next level."""

    log: Log
    process: Process
    numbers: list[str]
    categories: list[Category]

    @classmethod
    def of(cls, log: Log, process: Process) -> Self | None:
        """None unless some number moves, and all that moves can be followed."""
        rows, numbers, categories = np.flatnonzero(log.successor >= 0), [], []
        for name in log.roles.covariates:
            values = log.columns[name]
            if (numeric := values.dtype.kind == "f") and np.isnan(values).any():
                return None
            if (values[rows] == values[log.successor[rows]]).all():
                continue
            levels = np.unique(values) if numeric else np.array(list(dict.fromkeys(values)), object)
            if numeric and len(levels) > FEW_VALUES:
                numbers.append(name)
            elif len(levels) <= MOST_LEVELS:
                categories.append(Category(name, levels))
            else:
                return None
        return cls(log, process, numbers, categories) if numbers else None

    @property
    def levels(self) -> list[int]:
        return [2, *(each.width for each in self.categories)]

    @cached_property
    def ends(self) -> np.ndarray:
        """The rows whose state and action ended an episode."""
        return self.log.terminal & (self.log.step != self.process.deadline)

    @cached_property
    def states(self) -> np.ndarray:
        return self.seen(self.log.columns, self.log.step)

    @cached_property
    def inputs(self) -> np.ndarray:
        return np.hstack([self.states, self.acting(self.log.actions)])

    @cached_property
    def targets(self) -> Targets:
        """The reward of a last step is left out, since it is often of another kind."""
        log, process, moved = self.log, self.process, self.log.successor >= 0
        reward = np.where((process.earns > 0) & ~self.ends, process.reward, np.nan)
        changes = [log.columns[name][log.successor] - log.columns[name] for name in self.numbers]
        levels = [each.marks(log.columns[each.name]).argmax(axis=1) for each in self.categories]
        return Targets(
            np.column_stack([reward, *(np.where(moved, each, np.nan) for each in changes)]),
            np.column_stack(
                [
                    np.where(process.moves > 0, self.ends, -1),
                    *(np.where(moved, each[log.successor], -1) for each in levels),
                ]
            ),
        )

    def seen(self, columns: Columns, step: np.ndarray) -> np.ndarray:
        """The step is part of the state where it may have effects of its own."""
        features, steps = self.log.encoder.encode(columns), self.process.steps
        return np.hstack([features, progress(step, steps)]) if steps and self.process.timed else features

    def acting(self, actions: np.ndarray) -> np.ndarray:
        """Labels are set far apart, so that a row's nearest ones share its label."""
        return self.log.space.encode(actions) * np.float32(2 if self.log.space.discrete else 0.5)

    def after(self, columns: Columns, drawn: Targets) -> dict[str, np.ndarray]:
        """Numbers stay within their logged range, and counts stay whole."""
        following = dict(columns)
        for at, (name, (low, high, whole)) in enumerate(self._limits.items(), 1):
            moved = np.clip(columns[name] + drawn.numbers[:, at], low, high)
            following[name] = moved.round() if whole else moved
        for at, each in enumerate(self.categories, 1):
            following[each.name] = each.levels[drawn.codes[:, at]]
        if self.stride is not None:
            following[self._time] = columns[self._time] + self.stride
        return following

    def follows(self, name: str) -> bool:
        """Whether a policy that reads this column would be shown its right values."""
        log, rows = self.log, np.flatnonzero(self.log.successor >= 0)
        if name in (*log.roles.covariates, *log.roles.action) or (name == self._time and self.stride):
            return True
        return bool((log.columns[name][rows] == log.columns[name][log.successor[rows]]).all())

    @cached_property
    def stride(self) -> float | None:
        return stride_of(self.log)

    @property
    def _time(self) -> str:
        return self.log.roles.time or ""

    @cached_property
    def _limits(self) -> dict[str, tuple[float, float, bool]]:
        columns = {name: self.log.columns[name] for name in self.numbers}
        return {name: (each.min(), each.max(), not (each % 1).any()) for name, each in columns.items()}
