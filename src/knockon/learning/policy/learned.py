"""A learned policy: it acts on tables and observations, and is saved as one file."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from knockon.data.actions import ActionSpace, Labels, space_from_dict
from knockon.data.codes import examples
from knockon.data.graph import Graph
from knockon.data.log import Log
from knockon.data.rows import Rows
from knockon.errors import InputError
from knockon.io import archive
from knockon.io.logs.upcoming import Upcoming
from knockon.io.transitions.spaces import is_single
from knockon.learning.policy.allocators import Allocator, FixedList, places
from knockon.learning.policy.scene import Chooser
from knockon.learning.policy.view import View
from knockon.policies import Decision, Policy
from knockon.policies.choices import Choices

_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, InputError)


@dataclass(frozen=True, eq=False, repr=False)
class LearnedPolicy:
    chooser: Chooser
    view: View
    space: ActionSpace

    def __repr__(self) -> str:
        return f"LearnedPolicy({self.kind}: {', '.join(self.view.roles.action)})"

    @property
    def kind(self) -> str:
        """`rule` or `list` for an allocation, and `q` or `table` for a policy over states."""
        return self.chooser.kind

    @property
    def units(self) -> dict[str, Any] | None:
        """For a fixed list: the action of each treated unit, by id."""
        if not isinstance(self.chooser, FixedList):
            return None
        actions = self.labelled(self.chooser.menu.actions[self.chooser.levels])
        return dict(zip(self.chooser.ids, actions.tolist(), strict=True))

    @property
    def reads(self) -> frozenset[str]:
        roles = self.view.roles
        return self.view.reads | {name for name in (roles.unit, roles.time) if name}

    def act(self, table: Any, graph: Graph | None = None, *, step: int = 0) -> Any:
        """One action for each row of a table, in its order and under the log's labels.

        `graph` replaces the stored one. Given one observation, as an array in the order of the covariates or
        as a dict of single values, it returns one action. `step` says how far into its episode the
        observation is, or the table begins; a time that the log's episodes shared says so too.
        """
        if not isinstance(step, Integral) or step < 0:
            raise InputError(f"step is {step!r}. Give a whole number from 0.")
        if not _is_observation(table, self.view.reads):
            return self._act(self.view.read(table, graph), step)
        if self._needs_all_units:
            raise InputError(
                "This policy allocates among units. Give it a table of them all, with named columns."
            )
        scene = self.view.observe(table, step)
        self._require_ids(self.view.roles.unit in scene.rows.columns)
        actions = self.chooser.choose(scene)
        single = self.space.discrete and self.space.columns == 1
        return self.labelled(actions).tolist()[0] if single else self.labelled(actions).reshape(-1)

    def actions_table(
        self, table: Any, graph: Graph | None = None, progress: Callable[[str], None] | None = None
    ) -> dict[str, np.ndarray]:
        """As `act`, but as columns: the table's episode, time and unit, then the action."""
        upcoming, roles = self.view.read(table, graph), self.view.roles
        for note in (*upcoming.notes, *self._absentees(upcoming.rows)):
            if progress:
                progress(f"Note: {note}")
        columns = upcoming.rows.columns
        keys = [name for name in (roles.episode, roles.time, roles.unit) if name and name in columns]
        actions = self._act(upcoming).reshape(len(upcoming.rows), -1).T
        known = {name: upcoming.in_table_order(columns[name]) for name in keys}
        return known | dict(zip(roles.action, actions, strict=True))

    def decide(self, rows: Rows) -> Decision:
        return Decision(self.chooser.choose(self.view.scene(rows)), searched=True)

    def for_log(self, log: Log) -> Policy:
        """The same policy on another log, whose labels may have other codes and whose units may be new."""
        view = self.view
        for name in view.encoder.parts:
            texts = name in log.encoder.texts, name in view.encoder.texts
            digits = texts == (True, False) and all(map(str.isdecimal, filter(None, log.columns[name])))
            if name not in log.encoder.parts or (texts[0] != texts[1] and not digits):
                raise InputError(
                    f"The learned policy reads {name!r}. Name it in `covariates`, with the same type."
                )
        view.require(log.columns)
        self._require_ids(bool(log.roles.unit))
        if log.graph is not None:
            view.require_same_edges(log.graph)
        return _Recoded(self, Choices("The learned policy", log.space), linked=log.graph is not None)

    def save(self, path: str | os.PathLike[str]) -> None:
        chooser, view = self.chooser, self.view
        description = {"kind": self.kind, "space": self.space.to_dict(), **view.settings()}
        arrays = {f"chooser.{name}": values for name, values in chooser.arrays().items()}
        archive.write(path, description | {"chooser": chooser.settings()}, view.arrays() | arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        description, arrays = archive.read(path)
        own = archive.section(arrays, "chooser")
        try:
            space = space_from_dict(description["space"])
            chooser = _chooser_class(description["kind"]).restore(own, description["chooser"], space)
            policy = cls(chooser, View.restore(arrays, description), space)
            # Acting once shows that the parts fit each other.
            sound = all(
                np.isfinite(values).all() for name, values in arrays.items() if name != "graph.points"
            )
            sound = sound and policy.labelled(chooser.choose(policy.view.blank())).size == len(
                policy.view.roles.action
            )
        except _MALFORMED:
            sound = False
        if not sound:
            raise archive.damaged(path)
        return policy

    @property
    def _needs_all_units(self) -> bool:
        """Whether one unit's action depends on the others, as neighbours or as rivals for a budget."""
        chooser, roles = self.chooser, self.view.roles
        limited = isinstance(chooser, Allocator) and np.isfinite(chooser.menu.limit)
        one_agent = bool(roles.time) and not roles.unit
        return self.view.graph is not None or self.kind == "list" or (limited and not one_agent)

    def _require_ids(self, given: bool) -> None:
        """Rows with no ids are numbered, and those numbers must not pass for the log's units."""
        chooser, unit = self.chooser, self.view.roles.unit
        tells_apart = self.kind == "list" or (isinstance(chooser, Allocator) and chooser.extras.any())
        if tells_apart and unit and not given:
            raise InputError(f"This policy tells units apart by id, so it needs the unit column, {unit!r}.")

    def _absentees(self, rows: Rows) -> list[str]:
        listed = list(self.units or ())
        absent = np.setdiff1d(np.arange(len(listed)), places(rows, listed))
        names = examples((listed[place] for place in absent), 3)
        note = f"{len(absent):,} of the {len(listed):,} listed units are not in the table: {names}."
        return [note] if len(absent) else []

    def _act(self, upcoming: Upcoming, step: int = 0) -> np.ndarray:
        rows = replace(upcoming.rows, neighbours=upcoming.neighbours, step=upcoming.step + step)
        self._require_ids(self.view.roles.unit in rows.columns)
        self.view.require(rows.columns)
        return upcoming.in_table_order(self.labelled(self.chooser.choose(self.view.scene(rows))))

    def labelled(self, actions: np.ndarray) -> np.ndarray:
        """Actions as the log spelled them."""
        whole = isinstance(self.space, Labels) and np.array(self.space.labels).dtype.kind == "i"
        return self.space.decode(actions).astype(np.int64) if whole else self.space.decode(actions)


@dataclass(frozen=True, eq=False)
class _Recoded:
    policy: LearnedPolicy
    choices: Choices
    linked: bool
    """Whether the log has a graph, to use in place of the stored one."""

    @property
    def reads(self) -> frozenset[str]:
        return self.policy.reads

    def decide(self, rows: Rows) -> Decision:
        actions = self.policy.decide(rows if self.linked else replace(rows, neighbours=None)).actions
        assert actions is not None
        return replace(self.choices.fixed(self.policy.space.decode(actions), rows), searched=True)


def load_policy(path: str | os.PathLike[str]) -> LearnedPolicy:
    """Reads a file that `policy.save` or `knockon learn` wrote. Loading runs no code from it."""
    return LearnedPolicy.load(path)


def _is_observation(given: Any, names: frozenset[str]) -> bool:
    """A table has named columns of equal length, or is a file."""
    if isinstance(given, Mapping):
        if all(map(is_single, given.values())):
            return True
        # Otherwise the names must be those of the entries of its arrays, as goal_0 and goal_1 are.
        stems = ("state_", *(f"{key}_" for key in given))
        return not given.keys() >= names and all(name in given or name.startswith(stems) for name in names)
    return isinstance(given, np.ndarray | np.generic | list | tuple | int | float)


def _chooser_class(kind: str) -> type[Chooser]:
    if kind == "q":
        from knockon.learning.policy.q_chooser import QChooser

        return QChooser
    if kind == "table":
        from knockon.learning.policy.table_chooser import TableChooser

        return TableChooser
    return {"rule": Allocator, "list": FixedList}[kind]
