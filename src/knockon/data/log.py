"""The immutable record of what was known, what was done and what followed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from knockon.data.actions import ActionSpace, Label
from knockon.data.codes import renumber
from knockon.data.encoder import Encoder
from knockon.data.graph import Graph
from knockon.data.neighbours import Neighbours
from knockon.data.roles import Names, Radius, Roles
from knockon.data.rows import Rows

PART_ROWS = 250_000
MANY_EPISODES = 10
"""Enough for episodes to be the blocks, and for a log to be split by them."""
FEWEST_OUTCOMES = 10
"""That a fit needs."""
LASTING = 0.9
"""An action was assigned by unit, or by episode, if that explains this share of its variance."""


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
    cluster_ids: np.ndarray | None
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
    length: int | None = None
    """The number of steps in an episode, if all have the same by the clock on the wall."""
    strata: np.ndarray | None = None
    strata_ids: np.ndarray | None = None
    withheld: np.ndarray | None = None
    """In one part of a split log: the other part's rows. They act as neighbours, but teach no fit."""
    source: str = "the table"
    """How the table was read, in words."""
    timing: str = ""
    """The same for its times, where there was anything to infer."""
    notes: tuple[str, ...] = ()
    part_rows: int = PART_ROWS
    """A large log is worked on in parts of whole episodes, of about this many rows."""

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *self.columns.values()):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __len__(self) -> int:
        return len(self.outcome)

    def __repr__(self) -> str:
        return "Log({:,} rows, {:,} units, {:,} episodes)".format(*self.extent)

    @property
    def extent(self) -> tuple[int, int, int]:
        """How many rows, units and episodes there are."""
        return len(self), len(self.unit_ids), len(self.episode_ids)

    @property
    def known(self) -> np.ndarray:
        """The rows whose outcome counts and was seen."""
        return self.scored & np.isfinite(self.outcome) & (self.weight > 0)

    @property
    def replayable(self) -> bool:
        """Whether the episodes all end at one step, or never, so that no action can change their length."""
        return not self.terminal.any() or bool((self.terminal == (self.step == self.step.max())).all())

    @cached_property
    def assigned_by_unit(self) -> bool:
        """Then it is units that are independent, and no episode holds one whole."""
        return self.assigned_by(self.unit) and not self.assigned_by(self.episode)

    def assigned_by(self, group: np.ndarray) -> bool:
        """Whether the action hardly varies within these groups, so that they are what was assigned."""
        counts = np.bincount(group)
        if len(counts) == 1 or 2 * len(counts) > len(self):
            return False
        actions = self.space.encode(self.actions).T.astype(np.float64)
        within = sum(
            column @ column - (np.bincount(group, column) ** 2 / np.maximum(counts, 1)).sum()
            for column in actions
        )
        return bool(within / (len(self) - len(counts)) < (1 - LASTING) * actions.var(axis=1).sum())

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

    def restarted(self) -> Self:
        """An episode that was cut in two starts again at the cut."""
        step = self.step - self.step[np.searchsorted(self.episode, self.episode)]
        return replace(self, step=step, start=self.start | (step == 0))

    def take(self, rows: np.ndarray, whole_frames: bool = False) -> Self:
        """These rows alone (sorted indices), with the same encoder and action space."""
        later = self.successor[rows]
        moved = np.searchsorted(rows, later).clip(max=len(rows) - 1).astype(np.int32)
        cluster, clusters = (None, None) if self.cluster is None else renumber(self.cluster[rows])
        frame = renumber(self.frame[rows])[0]
        unit, units = renumber(self.unit[rows])
        episode, episodes = renumber(self.episode[rows])
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in _COPIED if getattr(self, name) is not None},
            columns={name: values[rows] for name, values in self.columns.items()},
            unit=unit,
            episode=episode,
            frame=frame,
            unit_ids=self.unit_ids[units],
            episode_ids=self.episode_ids[episodes],
            weight=self.weight[rows] / (self.weight[rows].mean() or 1),
            cluster=cluster,
            cluster_ids=None if self.cluster_ids is None else self.cluster_ids[clusters],
            successor=np.where(rows[moved] == later, moved, -1),
            neighbours=self.neighbours.side_by_side(rows, frame)
            if whole_frames
            else self.neighbours.take(rows),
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
        randomised: bool = False,
        strata: Names = (),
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
        radius: Radius = None,
        action_type: str | None = None,
        treated: Label | None = None,
        ends: str | None = None,
        categorical: Names = (),
        episode_length: str | None = None,
        step_length: str | None = None,
        date_order: str | None = None,
        time_zone: str | None = None,
        decimal: str | None = None,
        unbalanced: bool = False,
        part_rows: int = PART_ROWS,
    ) -> "Log":
        """Reads one long table: a file, a pandas, polars or Arrow frame, or a dict of columns.

        A large Parquet log stays on disk, and comes back as a `Dataset`, which every verb takes as it takes a
        Log.
        """
        keywords = {name: value for name, value in locals().items() if name != "cls"}
        from knockon.io.opening import read_log

        return cast("Log", read_log(**keywords))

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
        autoreset: bool | None = None,
        names: Sequence[str] | None = None,
        categorical: Names = (),
        action_type: str | None = None,
        treated: Label | None = None,
    ) -> "Log":
        """Arrays with one entry for each transition. Those that lead into each other form episodes.

        `start` marks the transitions that leave a starting state; `start_states` lists such states.
        """
        keywords = {name: value for name, value in locals().items() if name != "cls"}
        from knockon.io.transitions.arrays import read_arrays

        return read_arrays(**keywords)

    @classmethod
    def from_minari(cls, dataset: Any) -> "Log":
        """A Minari data set, or the id of one on this computer."""
        from knockon.io.transitions.minari import read_minari

        return read_minari(dataset)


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
    "strata",
    "withheld",
)
