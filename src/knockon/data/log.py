"""The immutable record of what was known, what was done and what followed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from knockon.data import transitions
from knockon.data.actions import ActionSpace, Label
from knockon.data.codes import renumber
from knockon.data.encoder import Encoder
from knockon.data.graph import Graph
from knockon.data.neighbours import Neighbours
from knockon.data.placement import GraphSource
from knockon.data.roles import Names, Roles, listed, radii
from knockon.data.rows import Rows
from knockon.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Read-only arrays with one entry a row, in the order of episode, step and unit."""

    roles: Roles
    columns: Mapping[str, np.ndarray]
    """Raw values of what a rule may see: float64 with NaN for numbers, objects with None for text."""
    unit: np.ndarray
    episode: np.ndarray
    step: np.ndarray
    """Counts from 0 in each episode, and skips where a step is missing."""
    frame: np.ndarray
    """Numbers the distinct (episode, step)."""
    unit_ids: np.ndarray
    episode_ids: np.ndarray
    sequential: bool
    space: ActionSpace
    actions: np.ndarray
    outcome: np.ndarray
    scored: np.ndarray
    weight: np.ndarray
    cluster: np.ndarray | None
    propensity: np.ndarray | None
    successor: np.ndarray
    """The row of the same unit at the next step, or -1."""
    terminal: np.ndarray
    start: np.ndarray
    """Rows whose states are starting states."""
    closing: np.ndarray
    """Rows that only carry the state after a cut-off, with a placeholder action and no outcome."""
    graph: Graph | None
    neighbours: Neighbours
    encoder: Encoder
    position: np.ndarray
    """Where each row stood in the user's table, from 0."""
    clock: np.ndarray | None = None
    """The time of day, from 0 to 1, where `time` is a timestamp."""
    withheld: np.ndarray | None = None
    """In one part of a split log: the other part's rows. They act as neighbours, but teach no fit."""
    source: str = "the table"
    """How the table was read, in words."""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *self.columns.values()):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __len__(self) -> int:
        return len(self.outcome)

    def __repr__(self) -> str:
        return f"Log({len(self):,} rows, {len(self.unit_ids):,} units, {len(self.episode_ids):,} episodes)"

    @cached_property
    def features(self) -> np.ndarray:
        features = self.encoder.encode(self.columns)
        features.flags.writeable = False
        return features

    @cached_property
    def outcome_scale(self) -> tuple[float, float]:
        """The mean of the known outcomes, and their spread (1 if they have none)."""
        return float(np.nanmean(self.outcome)), float(np.nanstd(self.outcome)) or 1.0

    @property
    def rows(self) -> Rows:
        return Rows(self.columns, self.frame, self.unit, self.unit_ids, self.neighbours, self.step)

    def take(self, rows: np.ndarray) -> Self:
        """These rows alone (sorted indices), with the same encoder and action space."""
        moved = np.full(len(self) + 1, -1, np.int32)
        moved[:-1][rows] = np.arange(len(rows))
        unit, units = renumber(self.unit[rows])
        episode, episodes = renumber(self.episode[rows])
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in _COPIED if getattr(self, name) is not None},
            columns={name: values[rows] for name, values in self.columns.items()},
            unit=unit,
            episode=episode,
            frame=renumber(self.frame[rows])[0],
            unit_ids=self.unit_ids[units],
            episode_ids=self.episode_ids[episodes],
            weight=self.weight[rows] / self.weight[rows].mean(),
            cluster=None if self.cluster is None else renumber(self.cluster[rows])[0],
            successor=moved[self.successor[rows]],
            neighbours=self.neighbours.take(rows),
        )

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        action: Names,
        outcome: str,
        covariates: Names,
        unit: str | None = None,
        episode: str | None = None,
        time: str | None = None,
        terminal: str | None = None,
        propensity: str | None = None,
        score_where: str | None = None,
        cluster: str | None = None,
        sample_weight: str | None = None,
        graph: Any = None,
        directed: bool | None = None,
        edge_type: str | None = None,
        edge_weight: str | None = None,
        graph_id: str | None = None,
        group: str | None = None,
        coords: Names = (),
        lonlat: Names = (),
        nearest: int | None = None,
        radius: float | Sequence[float] | None = None,
        action_type: str | None = None,
        treated: Label | None = None,
        ends: str | None = None,
        categorical: Names = (),
        episode_length: str | None = None,
        step_length: str | None = None,
        date_order: str | None = None,
        decimal: str | None = None,
    ) -> "Log":
        """Reads one long table: a file, a pandas, polars or Arrow frame, or a dict of columns."""
        from knockon.data.assemble import assemble

        if covariates is None:
            raise InputError("Name the `covariates`: what was known before acting. If nothing was, say none.")
        roles = Roles(
            action=listed(action),
            outcome=outcome,
            covariates=listed(covariates),
            unit=unit,
            episode=episode,
            time=time,
            terminal=terminal,
            propensity=propensity,
            score_where=score_where,
            cluster=cluster,
            sample_weight=sample_weight,
            group=group,
            coords=listed(coords),
            lonlat=listed(lonlat),
            nearest=nearest,
            radius=radii(radius),
            episode_length=episode_length,
            step_length=step_length,
            date_order=date_order,
            decimal=decimal,
            categorical=listed(categorical),
        )
        source = GraphSource(graph, directed, edge_type, edge_weight, graph_id)
        return assemble(table, roles, source, action_type, treated, ends)

    @classmethod
    def from_transitions(
        cls,
        state: Any,
        action: Any,
        reward: Any,
        next_state: Any,
        terminal: Any = None,
        *,
        cutoff: Any = None,
        start: Any = None,
        start_states: Any = None,
        propensity: Any = None,
        names: Sequence[str] | None = None,
        categorical: Names = (),
        action_type: str | None = None,
        treated: Label | None = None,
    ) -> "Log":
        """Arrays with one entry for each transition. Those that lead into each other form episodes.

        `start` marks the transitions that leave a starting state; `start_states` lists such states.
        """
        rewards = transitions.vector("reward", reward).numbers()
        never = np.zeros(len(rewards), bool)
        moves = transitions.Transitions(
            state=transitions.spread(state, names=names),
            action=transitions.action_columns(action),
            reward=rewards,
            next_state=transitions.spread(next_state, names=names),
            terminal=never if terminal is None else transitions.vector("terminal", terminal).flags(),
            cutoff=never if cutoff is None else transitions.vector("cutoff", cutoff).flags(),
            start=None if start is None else transitions.vector("start", start).flags(),
            propensity=None if propensity is None else transitions.vector("propensity", propensity).numbers(),
        )
        given = None if start_states is None else transitions.spread(start_states, names=names)
        return cls._from_moves(moves, given, categorical, action_type, treated)

    @classmethod
    def from_minari(cls, dataset: Any) -> "Log":
        """A Minari data set, or the id of one on this computer."""
        moves, discrete = transitions.read_minari(dataset)
        return cls._from_moves(moves, None, (), "labels" if discrete else "numbers", None)

    @classmethod
    def _from_moves(
        cls,
        moves: transitions.Transitions,
        start_states: dict[str, np.ndarray] | None,
        categorical: Names,
        action_type: str | None,
        treated: Label | None,
    ) -> "Log":
        table, start, notes = transitions.as_table(moves, start_states)
        log = cls.from_table(
            table,
            action=list(moves.action),
            outcome="reward",
            covariates=list(moves.state),
            episode="episode",
            time="step",
            terminal="terminal",
            propensity=None if moves.propensity is None else "propensity",
            categorical=categorical,
            action_type=action_type,
            treated=treated,
        )
        return replace(
            log,
            start=start[log.position],
            source=f"{len(moves.reward):,} transitions",
            notes=(*log.notes, *notes),
        )


_COPIED = (
    "step",
    "actions",
    "outcome",
    "scored",
    "propensity",
    "terminal",
    "start",
    "closing",
    "position",
    "clock",
    "withheld",
)
