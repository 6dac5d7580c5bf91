"""The log played again under other policies: the fitted dynamics, with the logged surprises added back.

Reusing the surprises keeps every tie between units, columns and steps that the noise has, and pairs each
policy with what really happened. The logged actions give back the log itself.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.data.codes import runs
from knockon.data.rows import Rows
from knockon.estimators.rollout.paths import Paths
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.batches import Batch, cut, split
from knockon.nuisance.dynamics.states import Quantity
from knockon.nuisance.dynamics.transition import Dynamics
from knockon.policies import Policy


class Stage(NamedTuple):
    """One step of all the rollouts."""

    rows: np.ndarray
    """The logged rows that are played."""
    rollout: np.ndarray
    key: np.ndarray
    """Names the pair of rollout and unit, in rising order."""


class Carried(NamedTuple):
    """What a step hands to the next."""

    key: np.ndarray
    states: dict[str, np.ndarray]
    past: np.ndarray


class Step(NamedTuple):
    policy: str
    time: int
    stage: Stage
    lenders: np.ndarray
    """The logged rows whose surprises were used."""
    features: np.ndarray
    actions: np.ndarray
    outcome: np.ndarray
    sums: np.ndarray
    """Of the regression's columns, for the check on support."""
    unseen: str | None


@dataclass(frozen=True, eq=False)
class Replay:
    dynamics: Dynamics
    behaviour: Behaviour

    def play(
        self,
        policies: Mapping[str, Policy | None],
        paths: Paths,
        fold: int,
        seed: int,
        residuals: bool = True,
    ) -> Iterator[Step]:
        """Each step of each policy, under one fold's fit. None stands for the logging policy."""
        dynamics, design = self.dynamics, self.dynamics.design
        carried = dict.fromkeys(policies, self._as_logged(self.stage(paths.frames[:, 0])))
        known = residuals and paths.as_logged(dynamics.layout.log)
        log, before, batches = dynamics.layout.log, None, []
        for index, (frames, noise) in enumerate(zip(paths.frames.T, paths.noise.T, strict=True)):
            stage = self.stage(frames)
            if before is None or design.neighbours.shared or not np.array_equal(stage.key, before.key):
                batches, links = self.batches(stage), log.neighbours.side_by_side(stage.rows, stage.rollout)
            before, logged = stage, (design.features[stage.rows], design.actions[stage.rows])
            lenders = stage.rows if (noise == frames).all() else self._lenders(stage, self.stage(noise))
            seen = dynamics.seen(lenders, residuals)
            expected, logged_sums = dynamics.predict(fold, batches, *logged)
            if lenders is not stage.rows:
                expected = np.where((lenders == stage.rows)[:, None], expected, dynamics.expected[lenders])
            step = np.full(len(stage.rows), index)
            place = Rows({}, stage.rollout, log.unit[stage.rows], log.unit_ids, links, step)
            for name, policy in policies.items():
                if policy is None and known:
                    outcome = np.where(np.isnan(seen[:, 0]), expected[:, 0], seen[:, 0])
                    actions = dynamics.layout.log.actions[stage.rows]
                    yield Step(name, index, stage, lenders, logged[0], actions, outcome, logged_sums, None)
                    continue
                rng = np.random.default_rng([seed, index])
                now = self._arrive(carried[name], stage)
                features = dynamics.layout.features(stage.rows, now.states, now.past)
                actions, unseen = log.actions[stage.rows], None
                if residuals:
                    actions, unseen = self._act(policy, stage, place, lenders, now, features, rng)
                encoded = dynamics.layout.log.space.encode(actions)
                predicted, sums = dynamics.predict(fold, batches, features, encoded)
                outcome = predicted[:, 0] + np.nan_to_num(seen[:, 0] - expected[:, 0])
                remembered = dynamics.layout.record(features, outcome, encoded)[:, None]
                past = np.concatenate([remembered, now.past], axis=1)[:, : now.past.shape[1]]
                carried[name] = Carried(
                    stage.key, self._move(now.states, predicted, seen, expected, rng), past
                )
                yield Step(name, index, stage, lenders, features, actions, outcome, sums, unseen)

    @cached_property
    def _frame_bounds(self) -> np.ndarray:
        frame = self.dynamics.layout.log.frame
        return np.searchsorted(frame, np.arange(frame[-1] + 2))

    def stage(self, frames: np.ndarray) -> Stage:
        log, first = self.dynamics.layout.log, self._frame_bounds[frames]
        rows, rollout = runs(first, self._frame_bounds[frames + 1] - first)
        return Stage(rows, rollout, rollout * len(log.unit_ids) + log.unit[rows])

    def batches(self, stage: Stage) -> list[Batch]:
        design = self.dynamics.design
        neighbours = design.neighbours.side_by_side(stage.rows, stage.rollout)
        parts = split(np.arange(len(stage.rows)), neighbours)
        return cut(neighbours, design.unit[stage.rows], parts, design.hops)

    def _as_logged(self, stage: Stage) -> Carried:
        layout = self.dynamics.layout
        states = {state.name: layout.log.columns[state.name][stage.rows] for state in layout.states}
        return Carried(stage.key, states, layout.past[stage.rows])

    def _lenders(self, stage: Stage, noise: Stage) -> np.ndarray:
        source, found = _matched(noise.key, stage.key)
        return np.where(found, noise.rows[source], stage.rows)

    def _arrive(self, carried: Carried, stage: Stage) -> Carried:
        """A unit that was not there a step ago, or whose number is unknown, enters as it was logged."""
        logged, (source, stayed) = self._as_logged(stage), _matched(carried.key, stage.key)
        states = {}
        for state in self.dynamics.layout.states:
            values = carried.states[state.name][source]
            known = stayed & ~np.isnan(values) if isinstance(state, Quantity) else stayed
            states[state.name] = np.where(known, values, logged.states[state.name])
        return Carried(stage.key, states, np.where(stayed[:, None, None], carried.past[source], logged.past))

    def _act(
        self,
        policy: Policy | None,
        stage: Stage,
        place: Rows,
        lenders: np.ndarray,
        now: Carried,
        features: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, str | None]:
        """The logging policy's draws are luck too, so they come from the `lenders` rows."""
        layout, log = self.dynamics.layout, self.dynamics.layout.log
        usual = log.actions[lenders]
        if policy is None or policy.reads & set(log.roles.action):
            usual = self.behaviour.follow(features, self.dynamics.design.features[lenders], usual, rng)
        if policy is None:
            return usual, None
        columns = {name: log.columns[name][stage.rows] for name in log.columns if name not in now.states}
        columns |= {state.name: state.shown(now.states[state.name]) for state in layout.states}
        columns |= dict(zip(log.roles.action, log.space.decode(usual).reshape(len(usual), -1).T, strict=True))
        decision = policy.decide(replace(place, columns=columns))
        return decision.draw(rng), decision.unseen

    def _move(
        self,
        now: dict[str, np.ndarray],
        predicted: np.ndarray,
        seen: np.ndarray,
        expected: np.ndarray,
        rng: np.random.Generator,
    ) -> dict[str, np.ndarray]:
        states, first = {}, 1
        for state in self.dynamics.layout.states:
            part = slice(first, first := first + state.width)
            states[state.name] = state.follow(
                now[state.name], predicted[:, part], seen[:, part], expected[:, part], rng
            )
        return states


def _matched(known: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each wanted key is among the known ones, and whether it is there at all."""
    place = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return place, known[place] == wanted
