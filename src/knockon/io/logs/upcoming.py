"""Rows that are yet to be acted on, and so have no action or outcome."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knockon.data.codes import as_text, examples
from knockon.data.encoder import Encoder
from knockon.data.neighbours import Neighbours
from knockon.data.roles import Roles
from knockon.data.rows import Rows
from knockon.errors import InputError
from knockon.io.logs.layout import lay_out
from knockon.io.logs.placement import GraphSource, place
from knockon.io.tables.column import Column
from knockon.io.tables.sources import open_table
from knockon.io.tables.table import Table
from knockon.io.times.timeline import read_timeline


@dataclass(frozen=True)
class Upcoming:
    rows: Rows
    """In canonical order, as are the other fields."""
    neighbours: Neighbours
    step: np.ndarray
    clock: np.ndarray | None
    position: np.ndarray
    """Where each row stands in the table."""
    notes: tuple[str, ...]

    def in_table_order(self, values: np.ndarray) -> np.ndarray:
        return values[np.argsort(self.position)]


def read_upcoming(
    source: Any,
    roles: Roles,
    encoder: Encoder,
    graph: Any = None,
    *,
    directed: bool | None = None,
    also: tuple[str, ...] = (),
) -> Upcoming:
    """Reads a table as the log with these `roles` was read, along with the columns in `also`.

    The episode and time may be left out. The table's own groups or coordinates come before `graph`.
    """
    with open_table(source, roles.names, roles.decimal) as table:
        roles, graph = _present(roles, table, graph)
        names = [
            *roles.ids,
            *roles.covariates,
            *roles.coords,
            *roles.lonlat,
            *filter(None, [roles.time]),
            *also,
        ]
        found = table.read(names or table.header[:1], text=[*roles.ids, *encoder.texts])
    if not (size := len(next(iter(found.values()), ()))):
        raise InputError(f"{table.name} has no rows.")
    raw = {name: found[name].raw() for name in also if name not in roles.names}
    for name in roles.covariates:
        if name not in (roles.unit, roles.episode, roles.time):
            raw[name] = (
                _labelled(found[name], roles).text() if name in encoder.texts else found[name].numbers()
            )
    layout = lay_out(found, roles, read_timeline(found, roles, size), raw.values())
    placed = place(found, roles, layout, GraphSource(graph, directed))
    columns = {name: values[layout.position] for name, values in raw.items()} | layout.columns
    rows = Rows(columns, layout.frame, layout.unit, layout.unit_ids)
    notes = (*placed.notes, *_unseen_levels(rows, encoder))
    return Upcoming(rows, placed.neighbours, layout.step, layout.clock, layout.position, notes)


def _labelled(column: Column, roles: Roles) -> Column:
    """A table may give the numbers behind the log's value labels."""
    if not (codes_of := roles.value_labels.get(column.name)):
        return column
    label = {as_text(code): text for text, code in codes_of.items()}
    codes, levels = column.as_levels()
    return Column.coded(column.name, column.source, codes, [label.get(text, text) for text in levels])


def _present(roles: Roles, table: Table, graph: Any) -> tuple[Roles, Any]:
    def kept(name: str | None) -> str | None:
        return name if name and (name in roles.covariates or table.has(name)) else None

    roles = replace(roles, episode=kept(roles.episode), time=kept(roles.time), cluster=None)
    by_distance = roles.nearest is not None or bool(roles.radius)
    own = (roles.group,) if roles.group else (roles.coords or roles.lonlat) if by_distance else ()
    if own and (graph is None or not roles.unit or all(map(table.has, own))):
        return roles, None
    unit = roles.unit if graph is not None else kept(roles.unit)
    return replace(roles, unit=unit, group=None, coords=(), lonlat=(), nearest=None, radius=()), graph


def _unseen_levels(rows: Rows, encoder: Encoder) -> list[str]:
    unseen = {
        name: set(rows.columns[name].tolist()) - {None, *levels} for name, levels in encoder.levels.items()
    }
    return [
        f"The covariate {name!r} has categories that were rare or absent in the log: "
        f"{examples(sorted(new), 3)}."
        for name, new in unseen.items()
        if new
    ]
