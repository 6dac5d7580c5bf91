"""How a learned policy sees rows: the log's columns, scaling, graph, clock and condition of eligibility."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from knockon.data.codes import as_text, examples, renumber, widened
from knockon.data.dataset import Dataset
from knockon.data.encoder import Encoder
from knockon.data.graph import Graph
from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.data.roles import Roles
from knockon.data.rows import Rows
from knockon.errors import InputError
from knockon.io.archive import section
from knockon.io.logs.upcoming import Upcoming, read_upcoming
from knockon.io.transitions.spaces import spread_one
from knockon.learning.policy.scene import Arrays, Scene
from knockon.policies.expression import Expression, quoted


@dataclass(frozen=True, eq=False)
class View:
    roles: Roles
    encoder: Encoder
    graph: Graph | None
    times: np.ndarray
    """The time of each step, where that is the same number in every episode; otherwise empty."""
    eligible: str | None = None

    @classmethod
    def of(cls, data: Dataset, linked: bool, eligible: str | None) -> Self:
        log = data.at_hand
        view = cls(log.roles, log.encoder, log.graph if linked else None, _times(log), eligible)
        if view._condition:
            view._condition.require_known(log.columns, data.everywhere)
        if not view.eligibility(log.rows).any():
            raise InputError(f"No row meets the condition {quoted(str(eligible))}. Widen `eligible`.")
        return view

    @cached_property
    def _condition(self) -> Expression | None:
        if self.eligible is None:
            return None
        roles = self.roles
        names = [name for name in (*roles.covariates, roles.unit, roles.episode, roles.time) if name]
        return Expression(
            str(self.eligible), names, "Add a column to `covariates` if it is known before acting.", roles
        )

    @property
    def reads(self) -> frozenset[str]:
        """The columns that rows must have."""
        return frozenset(self.encoder.parts) | (self._condition.reads if self._condition else frozenset())

    def read(self, table: Any, graph: Any) -> Upcoming:
        """Tomorrow's table. `graph`, or else its own groups or coordinates, replace the stored graph."""
        if graph is not None and self.graph is None:
            raise InputError("This policy was learned with no graph, so it cannot use one. Leave it out.")
        if isinstance(graph, Graph):
            self.require_same_edges(graph)
        roles = self.roles
        if graph is not None or self.graph is None:
            roles = replace(roles, group=None, coords=(), lonlat=(), nearest=None, radius=())
        return read_upcoming(table, roles, self.encoder, self.graph if graph is None else graph)

    def require(self, columns: Mapping[str, Any]) -> None:
        if missing := self.reads - set(columns):
            raise InputError(f"The learned policy reads {examples(sorted(missing))}, which the input lacks.")

    def require_same_edges(self, graph: Graph) -> None:
        known = self.graph.kinds if self.graph else graph.kinds
        if graph.kinds != known and max(len(known), len(graph.kinds)) > 1:
            raise InputError(
                f"The policy was learned on edges of type {examples(known)}, but this graph has "
                f"{examples(graph.kinds)}. Give a graph with the same types."
            )

    def observe(self, observation: Any, step: int) -> Scene:
        """One row on its own: values in the order of the covariates, or by name."""
        names = self.roles.covariates
        if isinstance(observation, Mapping):
            given = spread_one(observation)
        else:
            values = list(spread_one(observation).values())
            if len(values) != len(names):
                raise InputError(
                    f"An observation has {len(names)} value(s), {examples(names)}, not {len(values)}. "
                    "For several rows, give a table with named columns."
                )
            given = dict(zip(names, values, strict=True))
        self.require(given)
        wanted = self.reads | {self.roles.unit, self.roles.time if len(self.times) else None}
        columns = {name: self._cell(name, cell) for name, cell in given.items() if name in wanted}
        unit = columns[self.roles.unit][0] if self.roles.unit in columns else None
        ids, first = np.array([unit or ""], object), np.zeros(1, np.int32)
        rows = Rows(columns, first, first, ids, step=np.array([step]))
        return Scene(
            rows, self._features(rows), self._steps(rows), Neighbours.none(1), self.eligibility(rows)
        )

    def blank(self) -> Scene:
        """One row with every value missing."""
        scene = self.observe(dict.fromkeys(self.reads), 0)
        return scene._replace(neighbours=self._neighbours(replace(scene.rows, neighbours=scene.neighbours)))

    def _cell(self, name: str, value: Any) -> np.ndarray:
        if name in self.encoder.texts or name in self.roles.ids:
            gap = value is None or (isinstance(value, float) and np.isnan(value))
            labels = {code: label for label, code in self.roles.value_labels.get(name, {}).items()}
            text: Any = None if gap else labels.get(value, as_text(value))
            return np.array([text], object)
        try:
            duration = isinstance(value, timedelta | np.timedelta64)
            return (
                np.array([np.timedelta64(value) / np.timedelta64(1, "s")])
                if duration
                else widened(np.array([value]))
            )
        except (TypeError, ValueError):
            raise InputError(
                f"The observation has {str(value)!r} for {name!r}, which must be a number."
            ) from None

    def scene(self, rows: Rows) -> Scene:
        """`rows` are in order of frame and unit."""
        rows = replace(rows, frame=renumber(rows.frame)[0])
        return Scene(
            rows, self._features(rows), self._steps(rows), self._neighbours(rows), self.eligibility(rows)
        )

    def eligibility(self, rows: Rows) -> np.ndarray:
        """As in SQL's WHERE, a row for which the condition is NULL fails it."""
        if self._condition is None:
            return np.ones(len(rows), bool)
        met = self._condition.evaluate(rows.columns if self._condition.reads else {"unit": rows.unit})
        if met.dtype == object or met.ndim > 1 or not (np.isin(met, (0, 1)) | (met != met)).all():
            raise InputError(
                f"eligible is {quoted(str(self.eligible))}. Give a condition, such as age >= 18."
            )
        return met == 1

    def _features(self, rows: Rows) -> np.ndarray:
        return self.encoder.encode(rows.columns).reshape(len(rows), self.encoder.width)

    def _neighbours(self, rows: Rows) -> Neighbours:
        if self.graph is None:
            return Neighbours.none(len(rows))
        found = rows.neighbours or self.graph.among(rows.unit_ids, rows.unit, rows.frame)
        if found.kinds:
            return found
        nobody = np.zeros(0, np.int32)
        return Neighbours.from_edges(len(rows), nobody, nobody, nobody, nobody, len(self.graph.kinds))

    def _steps(self, rows: Rows) -> np.ndarray:
        time = rows.columns.get(self.roles.time or "")
        if len(self.times) and time is not None and time.dtype != object:
            return np.searchsorted(self.times, time).astype(np.int32)
        return np.zeros(len(rows), np.int32) if rows.step is None else rows.step

    def arrays(self) -> dict[str, np.ndarray]:
        graph = self.graph.to_arrays()[0] if self.graph else {}
        return {"times": self.times} | {f"graph.{name}": values for name, values in graph.items()}

    def settings(self) -> dict[str, Any]:
        graph, encoder = self.graph and self.graph.to_arrays()[1], self.encoder.to_dict()
        return {"roles": self.roles.to_dict(), "encoder": encoder, "graph": graph, "eligible": self.eligible}

    @classmethod
    def restore(cls, arrays: Arrays, settings: dict[str, Any]) -> Self:
        roles, encoder = Roles.from_dict(settings["roles"]), Encoder.from_dict(settings["encoder"])
        if list(roles.covariates) != list(encoder.parts) or not all(
            isinstance(name, str) for name in roles.names
        ):
            raise ValueError("The roles do not fit the encoder.")
        graph = (
            None
            if settings["graph"] is None
            else Graph.from_arrays(section(arrays, "graph"), settings["graph"])
        )
        return cls(roles, encoder, graph, arrays["times"], settings["eligible"])


def _times(log: Log) -> np.ndarray:
    time = log.columns.get(log.roles.time or "")
    if time is None or time.dtype == object:
        return np.zeros(0)
    times = np.unique(time)
    return times if (np.searchsorted(times, time) == log.step).all() else np.zeros(0)
