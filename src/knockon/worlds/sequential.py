"""Worlds in which an action changes what comes next. Every array is episodes × units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from knockon.policies import Policy
from knockon.worlds.base import BATCH_ROWS, TRUTH_LOGS, TRUTH_ROWS, TRUTH_SEED, Columns, Rng, Shape, World

NEGLIGIBLE = 1e-4
"""An infinite horizon stops where the discount has fallen to this."""
BURN_IN, SETTLED = 48, 192
"""A long-run average skips the first steps and averages the next, both whole days of half-hours."""


class Names(NamedTuple):
    """The table's columns. One agent needs no unit column, and one trajectory no episode column."""

    unit: str = "unit"
    episode: str = "episode"
    time: str = "step"
    action: str = "action"
    outcome: str = "outcome"


@dataclass(kw_only=True, eq=False)
class SequentialWorld(World):
    """A state is a dict of arrays. Entries that start with `_` are not logged; `_ended` marks a terminal."""

    units: int = 1
    episodes: int
    steps: int
    start: Callable[[Rng, Shape], Columns]
    logging_policy: Callable[[Rng, Columns, int], np.ndarray]
    advance: Callable[[Rng, Columns, np.ndarray, int], tuple[np.ndarray, Columns]]
    """From a state, actions and the step: the outcome before `noise`, and the entries that change."""
    noise: float = 0.0
    names: Names = Names()  # noqa: RUF009 (a tuple is immutable)
    terminals: bool = False
    cluster: np.ndarray | None = None
    """Each unit's unit of assignment."""

    @cached_property
    def roles(self) -> dict[str, Any]:
        state = self.start(np.random.default_rng(0), (1, self.units))
        roles = self.names._asdict() | {"covariates": list(_logged(state))}
        if self.units == 1:
            del roles["unit"]
        if self.episodes == 1:
            del roles["episode"]
        if self.terminals:
            roles["terminal"] = "terminal"
        if self.cluster is not None:
            roles["cluster"] = "cluster"
        return roles

    def table(self, seed: int = 0) -> Columns:
        rng, shape = np.random.default_rng(seed), (self.episodes, self.units)
        episode, unit = np.indices(shape)
        ids = {self.names.episode: episode, self.names.unit: unit if self.ids is None else self.ids[unit]}
        fixed = {name: values for name, values in ids.items() if name in self.roles.values()}
        if self.cluster is not None:
            fixed["cluster"] = self.cluster[unit]
        steps, running = zip(*self._play(None, repeat(rng), self.episodes, self.steps), strict=True)
        steps = tuple(fixed | step for step in steps)
        kept = np.stack(running, axis=1)
        table = {name: np.stack([step[name] for step in steps], axis=1)[kept] for name in steps[0]}
        table[self.names.outcome] = rng.normal(table[self.names.outcome], self.noise)
        return table

    def _play(
        self, policy: Policy | None, streams: Iterator[Rng], episodes: int, steps: int
    ) -> Iterator[tuple[Columns, np.ndarray]]:
        """Each step's columns, and which episodes are still running.

        `streams` gives each step its generator.
        """
        rng = next(streams)
        shape, choices = (episodes, self.units), rng.spawn(1)[0]
        state, running = self.start(rng, shape), np.ones(shape, bool)
        for step, rng in zip(range(steps), streams, strict=False):
            actions = self.logging_policy(rng, state, step)
            seen = {self.names.time: np.array(step), **_logged(state), self.names.action: actions}
            columns = {name: np.broadcast_to(values, shape) for name, values in seen.items()}
            if policy is not None:
                actions = self._act(policy, columns, choices)
            columns[self.names.outcome], changed = self.advance(rng, state, actions, step)
            state = state | changed
            if self.terminals:
                columns["terminal"] = state["_ended"]
            yield columns, running
            running = running & np.logical_not(state.get("_ended", False))

    def _step_weights(self) -> np.ndarray:
        discount, horizon = self.options.get("discount", 1.0), self.options.get("horizon", self.steps)
        if horizon == "average":
            return np.repeat([0, 1 / SETTLED], [BURN_IN, SETTLED])
        return discount ** np.arange(
            np.log(NEGLIGIBLE) / np.log(discount) if horizon == "inf" else int(horizon)
        )

    def _values(self, policies: list[Policy | None]) -> list[float]:
        weights = self._step_weights()
        logged = self.steps / SETTLED if self.options.get("horizon") == "average" else 1
        rows = TRUTH_ROWS * (5 if self.units == 1 else 1)  # a lone agent's returns vary most
        wanted = max(rows / (self.units * len(weights)), TRUTH_LOGS * self.episodes * logged)
        batches = int(np.ceil(wanted * self.units / BATCH_ROWS))
        return [self._value(policy, weights, batches, int(np.ceil(wanted / batches))) for policy in policies]

    def _value(self, policy: Policy | None, weights: np.ndarray, batches: int, episodes: int) -> float:
        # A Poisson draw uses more or fewer random numbers by its mean. With a new generator at each step, all
        # policies still meet the same weather.
        streams, total = (np.random.default_rng([TRUTH_SEED, step]) for step in count()), 0.0
        for _ in range(batches):
            play = self._play(policy, streams, episodes, len(weights))
            total += weights @ [np.mean(columns[self.names.outcome] * running) for columns, running in play]
        return float(total / batches)


def _logged(state: Columns) -> Columns:
    return {name: values for name, values in state.items() if not name.startswith("_")}
