"""What allocations earn over time, according to the fitted dynamics."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.data.rows import Rows
from knockon.estimators.rollout.paths import Paths
from knockon.estimators.rollout.replay import Replay, Step
from knockon.inference.folds import FOLDS
from knockon.learning.policy.view import View
from knockon.nuisance.response.distil import Lesson, random_levels, strangeness
from knockon.nuisance.response.imitation import EXAMPLES
from knockon.nuisance.riesz import Riesz
from knockon.policies import Decision, Policy
from knockon.policies.menu import Menu

PLAYED_ROWS = 120_000
"""About this many rows are played to compare some lists or policies."""
FOLLOWED = 0.98
"""Rollouts stop when this share of the horizon's weight has been played."""
LOOK_AHEAD = 8
DRAWS = 3


@dataclass(frozen=True, eq=False)
class Rehearsal:
    log: Log
    view: View
    menu: Menu
    horizon: Horizon
    riesz: Riesz
    replay: Replay
    paths: Paths
    order: np.ndarray
    """Of the rollouts. Every comparison plays the first few, so all meet the same noise."""

    @cached_property
    def steps(self) -> int:
        weights = self.paths.weights
        return int(np.searchsorted(weights.cumsum(), FOLLOWED * weights.sum())) + 1

    @property
    def rows_per_rollout(self) -> float:
        return self.steps * len(self.log) / (self.log.frame[-1] + 1)

    def lists(self, levels: np.ndarray) -> np.ndarray:
        """Lists × units: each unit's return when every unit keeps its level."""
        paths = self._paths(len(levels))
        each = len(paths) // len(levels)

        def listed(rows: Rows) -> np.ndarray:
            return self.menu.actions[levels[rows.frame // each, rows.unit] * self.view.eligibility(rows)]

        return self._returns(Scripted(listed), paths).reshape(len(levels), each, -1).mean(axis=1)

    def value(self, policy: Policy) -> float:
        return float(self._returns(policy, self._paths(1)).mean())

    def lessons(self, familiar: np.ndarray, rng: np.random.Generator) -> Iterator[Lesson]:
        """What one step's random allocation adds to the next few outcomes, the log acting after it."""
        log, design, paths = self.log, self.replay.dynamics.design, self.paths
        length = paths.frames.shape[1]
        weights = self.horizon.discount ** np.arange(min(LOOK_AHEAD, length))
        count = int(np.ceil(EXAMPLES / (DRAWS * FOLDS) / (len(log) / (log.frame[-1] + 1))))
        for fold in range(FOLDS):
            times = (rng.integers(length, size=(count, 1)) + np.arange(len(weights))) % length
            frames = paths.frames[rng.integers(len(paths), size=(count, 1)), times]
            short, start = (
                Paths(frames, frames, frames >= 0, weights),
                self.replay.stage(frames[:, 0]),
            )
            shares = [0 * start.rows, *rng.random((DRAWS, count))[:, start.rollout]]
            drawn = [random_levels(familiar[start.rows], share, rng) for share in shares]
            policies = {str(draw): self._once(levels) for draw, levels in enumerate(drawn)}
            earned = self._play(policies, short, fold, first_only=True)
            neighbours = design.neighbours.side_by_side(start.rows, start.rollout)
            untreated = earned["0"].ravel()[start.key]
            for name, levels in list(zip(policies, drawn, strict=True))[1:]:
                yield Lesson(start.rows, neighbours, levels, earned[name].ravel()[start.key] - untreated)

    def _once(self, levels: np.ndarray) -> Policy:
        first, roles, space = [self.menu.actions[levels]], self.log.roles, self.log.space
        return Scripted(
            lambda rows: (
                first.pop()
                if first
                else space.parse(np.column_stack([rows.columns[name] for name in roles.action]))
            )
        )

    def _paths(self, copies: int) -> Paths:
        few = self.order[: int(PLAYED_ROWS / (copies * self.rows_per_rollout)) + 1]
        some, steps = self.paths.take(np.tile(few, copies)), slice(self.steps)
        return some.take(steps=steps)

    def _returns(self, policy: Policy, paths: Paths) -> np.ndarray:
        return self._play({"": policy}, paths, 0, first_only=False)[""]

    def _play(
        self, policies: Mapping[str, Policy], paths: Paths, fold: int, first_only: bool
    ) -> dict[str, np.ndarray]:
        """Rollouts × units. A strange first step is charged for once if `first_only`, else at every step."""
        log, worth = self.log, self.log.weight * self.log.scored
        returns = {name: np.zeros((len(paths), len(log.unit_ids))) for name in policies}
        for step in self.replay.play(policies, paths, fold, 0):
            rows, rollout, key = step.stage
            earned = step.outcome * paths.weights[step.time] * paths.counts[rollout, step.time]
            if not step.time:
                earned -= self._strangeness(step, fold) * (1 if first_only else paths.weights.sum())
            returns[step.policy].ravel()[key] += earned * worth[rows]
        return returns

    def _strangeness(self, step: Step, fold: int) -> np.ndarray:
        fit, charge = self.riesz.fit, np.zeros(len(step.outcome))
        both = (fit.design.actions[step.stage.rows], self.log.space.encode(step.actions))
        for batch in self.replay.batches(step.stage):
            logged, tried = (
                fit.regression.columns(fold, batch, step.features[batch.nodes], actions[batch.nodes])
                for actions in both
            )
            charge[batch.rows] = strangeness(self.riesz, tried, self.riesz.novelty(logged))
        return charge * fit.regression.scale[0]


@dataclass(frozen=True, eq=False)
class Scripted:
    """A policy that gives whatever `actions` says, already coded."""

    actions: Callable[[Rows], np.ndarray]
    reads: frozenset[str] = field(default_factory=frozenset)

    def decide(self, rows: Rows) -> Decision:
        return Decision(self.actions(rows))
