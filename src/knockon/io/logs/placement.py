"""Giving each row its neighbours, among the rows of the same episode and step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knockon.data.codes import as_text, combine, look_up, renumber
from knockon.data.graph import Graph, repeat_edges
from knockon.data.matching import join_ids
from knockon.data.neighbours import Neighbours
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.io.graphs import maps
from knockon.io.graphs.links import as_graph, plain_links
from knockon.io.graphs.map_ids import IdHint
from knockon.io.graphs.points import link_points
from knockon.io.logs.layout import Layout
from knockon.io.tables.column import Column


@dataclass(frozen=True)
class GraphSource:
    """A graph as the user gave it, and how to read it."""

    graph: Any = None
    directed: bool | None = None
    edge_type: str | None = None
    edge_weight: str | None = None
    graph_id: str | None = None
    known: Graph | None = None
    """Already joined to the units of a whole log, of which a part may hold any few."""

    def settled(self, roles: Roles, unit_ids: np.ndarray, homes: np.ndarray | None) -> "GraphSource":
        """Read once, for all the parts of a log. `homes` are the units' coordinates, if they never move."""
        if self.graph is None:
            return self if homes is None else replace(self, known=_of_points(unit_ids, homes, roles))
        graph, notes = _joined(self.read(roles, unit_ids), unit_ids)
        return replace(self, known=replace(graph, notes=tuple(notes)))

    def read(self, roles: Roles, unit_ids: np.ndarray) -> Graph:
        """Where the units have value labels, the graph may name them by their codes."""
        graph = self._read(roles, unit_ids)
        label = {as_text(code): text for text, code in roles.value_labels.get(roles.unit or "", {}).items()}
        if not label or (look_up(unit_ids, graph.ids) >= 0).any():
            return graph
        return replace(graph, ids=np.array([label.get(name, name) for name in graph.ids], object))

    def _read(self, roles: Roles, unit_ids: np.ndarray) -> Graph:
        graph, library = self.graph, type(self.graph).__module__.partition(".")[0]
        if not roles.unit:
            raise InputError("A graph is joined to the table by id. Name the column of ids as `unit`.")
        if maps.is_map(graph):
            found = maps.read_map(
                graph, self.graph_id, roles.nearest, roles.radius, IdHint(roles.unit, unit_ids)
            )
            return as_graph(found, False) if self.directed is False else found
        if isinstance(graph, Graph):
            return graph
        if isinstance(graph, str) and graph == "h3":
            return Graph.from_h3(unit_ids)
        if library == "networkx":
            return Graph.from_networkx(graph, edge_type=self.edge_type, edge_weight=self.edge_weight)
        if library == "libpysal":
            return Graph.from_libpysal(graph)
        if library == "scipy":
            raise InputError("A matrix has no ids to join on. Use Graph.from_scipy(matrix, units).")
        return Graph.from_edges(
            graph, directed=self.directed, edge_type=self.edge_type, edge_weight=self.edge_weight
        )


@dataclass(frozen=True)
class Placed:
    graph: Graph | None
    """Under the table's spelling of the ids. Where units move or change group, it shows their last place."""
    neighbours: Neighbours
    notes: list[str]


def place(table: Mapping[str, Column], roles: Roles, layout: Layout, source: GraphSource) -> Placed:
    coordinates, by_distance = roles.coords or roles.lonlat, roles.nearest is not None or bool(roles.radius)
    points = (
        np.column_stack([table[name].numbers()[layout.position] for name in coordinates])
        if coordinates
        else None
    )
    if source.graph is not None:
        if roles.group or (by_distance and not maps.is_map(source.graph)):
            raise InputError("Give only one of `graph`, `group`, and coordinates with `nearest` or `radius`.")
        if source.known is not None:
            return _by_graph(source.known, list(source.known.notes), roles, layout, points)
        return _by_graph(
            *_joined(source.read(roles, layout.unit_ids), layout.unit_ids), roles, layout, points
        )
    if source.edge_type or source.edge_weight or (by_distance and points is None):
        raise InputError(
            "`edge_type` and `edge_weight` need a `graph`; `nearest` and `radius` need `coords` or `lonlat`."
        )
    if roles.group:
        return _by_group(table[roles.group], layout)
    if source.known is not None:
        return _by_graph(source.known, [], roles, layout, None)
    if points is not None:
        return _by_distance(points, roles, layout)
    return Placed(None, Neighbours.none(len(layout.unit)), [])


def _last_rows(layout: Layout) -> np.ndarray:
    last = np.zeros(len(layout.unit_ids), np.intp)
    np.maximum.at(last, layout.unit, np.arange(len(layout.unit)))
    return last


def _joined(graph: Graph, unit_ids: np.ndarray) -> tuple[Graph, list[str]]:
    """The graph under the table's spelling of the ids, and the notes on it."""
    node, notes = join_ids(unit_ids, graph.ids, graph.source, named=graph.points is not None)
    ids = graph.ids.astype(object)
    ids[node[node >= 0]] = unit_ids[node >= 0]
    return replace(graph, ids=ids), [*graph.notes, *notes]


def _by_graph(
    graph: Graph, notes: list[str], roles: Roles, layout: Layout, points: np.ndarray | None
) -> Placed:
    if points is not None:
        node, located = look_up(layout.unit_ids, graph.ids), np.full((len(graph.ids), 2), np.nan)
        located[node[node >= 0]] = points[_last_rows(layout)[node >= 0]]
        graph = replace(graph, points=located, outlines=None, lonlat=bool(roles.lonlat))
    return Placed(graph, graph.among(layout.unit_ids, layout.unit, layout.frame), notes)


def _by_group(column: Column, layout: Layout) -> Placed:
    codes, names = column.ids(gaps=True)
    codes = codes[layout.position]
    group = np.where(codes < 0, len(names) + layout.unit, codes)
    graph = as_graph(plain_links(layout.unit_ids, codes[:0], codes[:0], f"groups in {column.name!r}"))
    notes = [f"{(codes < 0).sum():,} row(s) have no {column.name!r}, and so no neighbours."] * bool(
        (codes < 0).any()
    )
    graph = replace(graph, group=renumber(group[_last_rows(layout)])[0])
    return Placed(graph, Neighbours.from_groups(combine(layout.frame, group)), notes)


def _of_points(
    unit_ids: np.ndarray, homes: np.ndarray, roles: Roles, frame: np.ndarray | None = None
) -> Graph:
    return link_points(unit_ids, homes, roles.nearest, roles.radius, bool(roles.lonlat), frame)


def _by_distance(points: np.ndarray, roles: Roles, layout: Layout) -> Placed:
    lonlat, homes = bool(roles.lonlat), points[_last_rows(layout)]
    still = (points == homes[layout.unit]).all()
    apart = layout.frame[_last_rows(layout)] if layout.frame[-1] and not (roles.unit and still) else None
    graph = _of_points(layout.unit_ids, homes, roles, apart)
    if still:
        return Placed(graph, repeat_edges(graph, np.arange(len(homes)), layout.unit, layout.frame), [])
    rows = np.arange(len(points))
    moving = link_points(
        layout.unit_ids[layout.unit], points, roles.nearest, roles.radius, lonlat, layout.frame
    )
    return Placed(
        graph,
        repeat_edges(moving, rows, rows, layout.frame),
        ["Units move, so their neighbours are found anew in each episode and step."],
    )
