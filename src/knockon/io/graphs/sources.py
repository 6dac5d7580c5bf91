"""What each of the `Graph.from_…` constructors does."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from knockon.data.graph import Graph
from knockon.data.roles import Radius, radii
from knockon.errors import InputError
from knockon.io.files import existing
from knockon.io.graphs import maps, neighbour_files
from knockon.io.graphs.edge_lists import read_edge_list
from knockon.io.graphs.links import as_graph, distinct_ids, plain_links, with_attributes
from knockon.io.graphs.points import link_points
from knockon.io.tables.values import column_of


def from_edges(edges: Any, directed: bool | None, edge_type: str | None, edge_weight: str | None) -> Graph:
    suffix = Path(edges).suffix.lower() if isinstance(edges, str | os.PathLike) else ""
    if suffix not in (".gal", ".gwt") and not maps.is_map(edges):
        return as_graph(read_edge_list(edges, edge_type, edge_weight), directed)
    if edge_type or (edge_weight and suffix != ".gwt"):
        raise InputError(f"`edge_type` and `edge_weight` name columns of an edge list, and {edges} has none.")
    if suffix not in (".gal", ".gwt"):
        return maps.read_map(edges, None, None, ())
    path = existing(edges)
    try:
        links = (
            neighbour_files.read_gal(path)
            if suffix == ".gal"
            else neighbour_files.read_gwt(path, bool(edge_weight))
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return as_graph(links, directed is not False)


def from_groups(units: Any, groups: Any) -> Graph:
    if groups is None and hasattr(units, "items"):
        units, groups = ([pair[at] for pair in units.items()] for at in (0, 1))
    codes, ids = distinct_ids(units, "the groups")
    group, names = column_of("group", "the groups", groups).ids(gaps=True)
    if len(group) != len(codes):
        raise InputError(f"There are {len(codes):,} units but {len(group):,} groups. Give one for each unit.")
    group = group[np.argsort(codes)]
    group[group < 0] = len(names) + np.arange((group < 0).sum())
    return replace(as_graph(plain_links(ids, codes[:0], codes[:0], "groups")), group=group)


def from_points(
    units: Iterable[Any], points: Any, nearest: int | None, radius: Radius, lonlat: bool
) -> Graph:
    codes, ids = distinct_ids(units, "the points")
    points = np.asarray(points)
    if points.dtype.kind not in "iuf" or points.shape != (len(codes), 2) or not len(codes):
        raise InputError(
            f"`points` must hold two numbers for each of the {len(codes):,} units; "
            f"its shape is {points.shape}."
        )
    return link_points(ids, points[np.argsort(codes)].astype(np.float64), nearest, radii(radius), lonlat)


def from_scipy(matrix: Any, units: Iterable[Any], directed: bool | None) -> Graph:
    codes, ids = distinct_ids(units, "the matrix")
    if np.shape(matrix) != (len(ids), len(ids)):
        raise InputError(f"The matrix has shape {np.shape(matrix)}, but there are {len(ids):,} units.")
    entries = sparse.coo_array(matrix)
    links = plain_links(ids, codes[entries.row], codes[entries.col], "the matrix")
    return as_graph(with_attributes(links, None, column_of("weight", "the matrix", entries.data)), directed)


def from_libpysal(weights: Any) -> Graph:
    return from_scipy(
        weights.sparse, weights.id_order if hasattr(weights, "id_order") else weights.unique_ids, True
    )


def from_networkx(network: Any, edge_type: str | None, edge_weight: str | None) -> Graph:
    source = "the NetworkX graph"
    codes, ids = distinct_ids(network.nodes, source)
    code, edges = dict(zip(network.nodes, codes.tolist(), strict=True)), list(network.edges(data=True))
    sender, receiver = (np.array([code[edge[at]] for edge in edges], np.int32) for at in (0, 1))
    kind, weight = (
        column_of(name, source, [edge[2].get(name) for edge in edges]) if name else None
        for name in (edge_type, edge_weight)
    )
    return as_graph(
        with_attributes(plain_links(ids, receiver, sender, source), kind, weight), network.is_directed()
    )
