"""The log played again under other policies: the fitted dynamics, with the logged residuals added back.

Reusing the residuals keeps every tie between units, columns and steps that the noise has, and pairs each
policy with what really happened. The logged actions give back the log itself.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockon.data.codes import runs
from knockon.data.neighbours import Neighbours
from knockon.data.rows import Rows
from knockon.estimators.rollout.paths import Paths
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.batches import Batch, cut, split
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.dynamics.noise import Ranked, Spread
from knockon.nuisance.dynamics.states import Quantity
from knockon.nuisance.dynamics.transition import Dynamics
from knockon.nuisance.outcome import FITS
from knockon.policies import Policy

GOLDEN = (5**0.5 - 1) / 2
"""The fractional parts of its multiples are spread more evenly than random draws."""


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
    """The logged rows whose residuals were used."""
    features: np.ndarray
    actions: np.ndarray
    outcome: np.ndarray
    gap: np.ndarray | float = 0.0
    """Weighted sums, less the `lenders`' own: of the regression's columns, the innovations, the states, and
    the states' residuals."""
    unseen: str | None = None
    response: np.ndarray | None = None
    """Rollouts × (states, targets): the mean change in each, when one state is nudged."""


class _Scene(NamedTuple):
    """What all the policies meet at one step."""

    fold: int
    stage: Stage
    batches: list[Batch]
    links: Neighbours
    lenders: np.ndarray
    seed: tuple[int, int]


class _Played(NamedTuple):
    features: np.ndarray
    actions: np.ndarray
    unseen: str | None
    predicted: np.ndarray
    sums: np.ndarray


@dataclass(frozen=True, eq=False)
class Replay:
    dynamics: Dynamics
    behaviour: Behaviour
    spreads: list[dict[str, Spread]]
    """For each fold that is left out."""
    innovations: Innovations
    usual: np.ndarray
    """The mean of each of the regression's columns."""

    def play(
        self,
        policies: Mapping[str, Policy | None],
        paths: Paths,
        fold: int,
        seed: int,
        nudged: "Replay | None" = None,
        free: Mapping[str, np.ndarray] | None = None,
    ) -> Iterator[Step]:
        """Each step of each policy, under one fold's fit. None stands for the logging policy.

        For each state, a policy moves it in the `free` share of the units, and in the rest it stays as
        logged.
        Responses are measured under the fit of the `nudged` replay, if one is given.
        """
        dynamics, design, log = self.dynamics, self.dynamics.design, self.dynamics.layout.log
        carried = dict.fromkeys(policies, self._as_logged(self.stage(paths.frames[:, 0])))
        known = paths.as_logged(log)
        for index, scene in enumerate(self._scenes(paths, fold, seed)):
            stage, lenders = scene.stage, scene.lenders
            logged, seen = (
                self._predict(scene, design.features[stage.rows], log.actions[stage.rows]),
                dynamics.targets[lenders],
            )
            expected, usual = logged.predicted, logged.sums
            if lenders is not stage.rows:  # borrowed from all over the log
                expected = np.where((lenders == stage.rows)[:, None], expected, dynamics.expected[lenders])
                usual = np.pad(self.usual, (0, len(usual) - len(self.usual))) * self.weight[stage.rows].sum()
            ranked = self._ranked(scene, seen, expected)
            for name, policy in policies.items():
                if policy is None and known:
                    outcome = np.where(np.isnan(seen[:, 0]), expected[:, 0], seen[:, 0])
                    yield Step(name, index, stage, lenders, logged.features, logged.actions, outcome)
                    continue
                now = self._arrive(carried[name], stage, free[name] if free else None, seed)
                played = self._follow(policy, scene, now)
                outcome = played.predicted[:, 0] + np.nan_to_num(seen[:, 0] - expected[:, 0])
                rescaled = self._carried(scene, now, played, ranked, seen, expected)
                carried[name] = self._move(scene, now, played, outcome, rescaled, expected)
                moved = self._moved(stage, now) * (lenders is stage.rows)
                drift = self._drift(stage, now, carried[name], played.predicted, seen - expected)
                response = nudged._response(policy, scene, now) if nudged and now.states else None
                yield Step(
                    name,
                    index,
                    stage,
                    lenders,
                    played.features,
                    played.actions,
                    outcome,
                    np.concatenate([played.sums - usual, moved, drift]),
                    played.unseen,
                    response,
                )

    def forecast(self, paths: Paths, fold: int) -> Iterator[tuple[Stage, np.ndarray]]:
        """Each step's outcomes, from the first states and the logged actions alone."""
        layout, carried = self.dynamics.layout, self._as_logged(self.stage(paths.frames[:, 0]))
        for scene in self._scenes(paths, fold, 0):
            rows, now = scene.stage.rows, self._arrive(carried, scene.stage)
            played = self._predict(
                scene, layout.features(rows, now.states, now.past), layout.log.actions[rows]
            )
            carried = self._move(
                scene, now, played, played.predicted[:, 0], played.predicted + np.nan, played.predicted
            )
            yield scene.stage, played.predicted[:, 0]

    @cached_property
    def weight(self) -> np.ndarray:
        """Of each row whose unit is ever scored."""
        log = self.dynamics.layout.log
        return log.weight * (np.bincount(log.unit, log.scored) > 0)[log.unit]

    def _scenes(self, paths: Paths, fold: int, seed: int) -> Iterator[_Scene]:
        log, before, batches = self.dynamics.layout.log, None, []
        for index, (frames, noise) in enumerate(zip(paths.frames.T, paths.noise.T, strict=True)):
            stage = self.stage(frames)
            if (
                before is None
                or self.dynamics.design.neighbours.shared
                or not np.array_equal(stage.key, before.key)
            ):
                batches, links = self.batches(stage), log.neighbours.side_by_side(stage.rows, stage.rollout)
            before = stage
            lenders = stage.rows if (noise == frames).all() else self._lenders(stage, self.stage(noise))
            yield _Scene(fold, stage, batches, links, lenders, (seed, index))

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

    def _arrive(
        self, carried: Carried, stage: Stage, free: np.ndarray | None = None, seed: int = 0
    ) -> Carried:
        """A unit that was not there a step ago, or whose number is unknown, enters as it was logged."""
        logged, (source, stayed) = self._as_logged(stage), _matched(carried.key, stage.key)
        states, lot = {}, (stage.key + seed % 1024) * GOLDEN % 1
        for at, state in enumerate(self.dynamics.layout.states):
            values, known = (
                carried.states[state.name][source],
                stayed if free is None else stayed & (lot < free[at]),
            )
            known = known & ~np.isnan(values) if isinstance(state, Quantity) else known
            states[state.name] = np.where(known, values, logged.states[state.name])
        return Carried(stage.key, states, np.where(stayed[:, None, None], carried.past[source], logged.past))

    def _follow(self, policy: Policy | None, scene: _Scene, now: Carried) -> _Played:
        """The logging policy's draws are noise too, so they come from the `lenders` rows."""
        layout, log, rng = self.dynamics.layout, self.dynamics.layout.log, np.random.default_rng(scene.seed)
        features, usual = layout.features(scene.stage.rows, now.states, now.past), log.actions[scene.lenders]
        if policy is None or policy.reads & set(log.roles.action):
            usual = self.behaviour.follow(features, self.dynamics.design.features[scene.lenders], usual, rng)
        if policy is None:
            return self._predict(scene, features, usual)
        columns = {
            name: log.columns[name][scene.stage.rows] for name in log.columns if name not in now.states
        }
        columns |= {state.name: state.shown(now.states[state.name]) for state in layout.states}
        columns |= dict(zip(log.roles.action, log.space.decode(usual).reshape(len(usual), -1).T, strict=True))
        rows, rollout, _ = scene.stage
        step = np.full(len(rows), scene.seed[1])
        decision = policy.decide(Rows(columns, rollout, log.unit[rows], log.unit_ids, scene.links, step))
        return self._predict(scene, features, decision.draw(rng))._replace(unseen=decision.unseen)

    def _predict(self, scene: _Scene, features: np.ndarray, actions: np.ndarray) -> _Played:
        encoded, weight = self.dynamics.layout.log.space.encode(actions), self.weight[scene.stage.rows]
        predicted, sums = self.dynamics.predict(scene.fold, scene.batches, features, encoded, weight)
        innovations = weight @ self.innovations.of(features, encoded, scene.links)
        return _Played(features, actions, None, predicted, np.append(sums, innovations))

    def _moved(self, stage: Stage, now: Carried) -> np.ndarray:
        log, weight = self.dynamics.layout.log, self.weight[stage.rows]
        changes = (
            each.marks(now.states[each.name]) - each.marks(log.columns[each.name][stage.rows])
            for each in self.dynamics.layout.states
        )
        return np.concatenate([np.zeros(0), *(weight @ np.nan_to_num(each) for each in changes)])

    def _drift(
        self, stage: Stage, now: Carried, then: Carried, predicted: np.ndarray, logged: np.ndarray
    ) -> np.ndarray:
        """What bounds, draws and fresh noise added to the states, beyond their `logged` residuals."""
        added = (
            np.nan_to_num(state.targets(now.states[state.name], then.states[state.name]) - predicted[:, at])
            - np.nan_to_num(logged[:, at])
            for state, at in self.dynamics.layout.outputs
        )
        return np.concatenate([np.zeros(0), *(self.weight[stage.rows] @ each for each in added)])

    def _spread(self, scene: _Scene, name: str) -> Spread | None:
        return self.spreads[FITS[scene.fold][1]].get(name)

    def _ranked(self, scene: _Scene, seen: np.ndarray, expected: np.ndarray) -> dict[str, Ranked]:
        layout, lenders = self.dynamics.layout, scene.lenders
        actions = self.dynamics.design.actions[lenders]
        return {
            state.name: spread.ranked(
                (seen - expected)[:, at.start],
                layout.log.columns[state.name][lenders] + expected[:, at.start],
                actions,
            )
            for state, at in layout.outputs
            if (spread := self._spread(scene, state.name))
        }

    def _carried(
        self,
        scene: _Scene,
        now: Carried,
        played: _Played,
        ranked: Mapping[str, Ranked],
        seen: np.ndarray,
        expected: np.ndarray,
    ) -> np.ndarray:
        """The `seen` targets, with each number's residual as it would be where the policy goes."""
        layout, seen, rng = self.dynamics.layout, seen.copy(), np.random.default_rng([*scene.seed, 3])
        actions = layout.log.space.encode(played.actions)
        for state, at in layout.outputs:
            if spread := self._spread(scene, state.name):
                level = now.states[state.name] + played.predicted[:, at.start]
                seen[:, at.start] = expected[:, at.start] + spread.carried(
                    ranked[state.name], level, actions, rng
                )
        return seen

    def _move(
        self,
        scene: _Scene,
        now: Carried,
        played: _Played,
        outcome: np.ndarray,
        seen: np.ndarray,
        expected: np.ndarray,
    ) -> Carried:
        layout, rng = self.dynamics.layout, np.random.default_rng([*scene.seed, 1])
        states = {
            state.name: state.follow(
                now.states[state.name], played.predicted[:, at], seen[:, at], expected[:, at], rng
            )
            for state, at in layout.outputs
        }
        remembered = layout.record(played.features, outcome, layout.log.space.encode(played.actions))[:, None]
        return Carried(
            now.key, states, np.concatenate([remembered, now.past], axis=1)[:, : now.past.shape[1]]
        )

    def _response(self, policy: Policy | None, scene: _Scene, now: Carried) -> np.ndarray:
        """A whole frame is nudged at once, so that the response includes what passes between neighbours."""
        states, rollout, rng = (
            self.dynamics.layout.states,
            scene.stage.rollout,
            np.random.default_rng([*scene.seed, 2]),
        )
        turn = (rollout + scene.seed[1]) % len(states)
        moved = {
            state.name: np.where(
                turn == at,
                state.nudged(now.states[state.name], self._spread(scene, state.name), rng),
                now.states[state.name],
            )
            for at, state in enumerate(states)
        }
        played, nudged = (self._follow(policy, scene, each) for each in (now, now._replace(states=moved)))
        changes = [state.marks(moved[state.name]) - state.marks(now.states[state.name]) for state in states]
        changes, weight = (
            np.nan_to_num(np.hstack([*changes, nudged.predicted - played.predicted])),
            self.weight[scene.stage.rows],
        )
        by_rollout = sparse.csr_array((weight, (rollout, np.arange(len(rollout)))))
        return by_rollout @ changes / np.maximum(np.bincount(rollout, weight), 1e-300)[:, None]


def _matched(known: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each wanted key is among the known ones, and whether it is there at all."""
    place = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return place, known[place] == wanted
