"""Edges as they come from a file or a library, and the one routine that tidies them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.data import limits
from knockon.data.graph import Graph, Links
from knockon.errors import InputError
from knockon.io.tables.column import Column
from knockon.io.tables.values import column_of


def read_ids(units: Iterable[Any], source: str) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's position among the ids in natural order, and those ids."""
    return column_of(
        "unit", source, units if hasattr(units, "__array__") else np.fromiter(units, object)
    ).ids()


def distinct_ids(units: Iterable[Any], source: str) -> tuple[np.ndarray, np.ndarray]:
    codes, ids = read_ids(units, source)
    if len(ids) < len(codes):
        raise InputError(
            f"Unit {ids[np.bincount(codes).argmax()]!r} is listed twice in {source}. List each once."
        )
    return codes, ids


def plain_links(ids: np.ndarray, receiver: np.ndarray, sender: np.ndarray, source: str) -> Links:
    return Links(ids, receiver, sender, np.ones(len(sender)), np.zeros(len(sender), np.int32), source=source)


def with_attributes(links: Links, edge_type: Column | None, edge_weight: Column | None) -> Links:
    if edge_weight is not None:
        links = replace(links, weight=edge_weight.numbers())
        edge_weight.refuse(
            ~((links.weight >= 0) & (links.weight < 1e30)),
            "an edge weight must be 0 or more, and below 1e30.",
        )
    if edge_type is not None and len(edge_type):
        kind, kinds = edge_type.ids()
        links = replace(links, kind=kind, kinds=tuple(kinds))
    return links


def as_graph(links: Links, directed: bool | None = True) -> Graph:
    """Sorted edges with no self-loops or repeats; undirected ones run both ways."""
    limits.require(len(links.sender), limits.EDGES, "edges", "Keep each unit's closest neighbours.")
    limits.require(len(links.kinds), limits.EDGE_TYPES, "edge types", "Merge some, or use `edge_weight`.")
    size, kinds = len(links.ids), len(links.kinds)
    real = (links.receiver != links.sender) & (links.weight > 0)

    def keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first[real].astype(np.int64) * size + second[real]) * kinds + links.kind[real]

    key, weight = keys(links.receiver, links.sender), links.weight[real]
    if directed is False:
        key, weight = np.concatenate([key, keys(links.sender, links.receiver)]), np.tile(weight, 2)
    key, weight, averaged = _merge(key, weight)
    pair, kind = np.divmod(key, kinds)
    receiver, sender = (ends.astype(np.int32) for ends in np.divmod(pair, max(size, 1)))
    if directed is None:
        reverse, reverse_weight, _ = _merge(keys(links.sender, links.receiver), links.weight[real])
        at = np.searchsorted(reverse, key).clip(max=len(key) - 1)
        if (lone := (reverse[at] != key) | ~np.isclose(reverse_weight[at], weight)).any():
            first, second = links.ids[receiver[lone][0]], links.ids[sender[lone][0]]
            raise InputError(
                f"In {links.source}, {lone.sum():,} of {len(key):,} edges have no equal edge the other way, "
                "such as "
                f"({first}, {second}). Say --directed (directed=True) if the second unit affects the first, "
                "or "
                "--undirected (directed=False) if each affects the other."
            )
    notes = links.notes + ("Some edges are listed with several weights, which are averaged.",) * averaged
    tidied: dict[str, Any] = {
        "receiver": receiver,
        "sender": sender,
        "weight": weight,
        "kind": kind.astype(np.int32),
    }
    return replace(Graph(**vars(links)), **tidied, notes=notes)


def _merge(key: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    if (weight == 1).all():  # the usual case needs only a sort
        key = np.sort(key)
        key = key[np.diff(key, prepend=-1) > 0]
        return key, np.ones(len(key)), False
    key, merged = np.unique(key, return_inverse=True)
    mean = np.bincount(merged, weight) / np.bincount(merged)
    return key, mean, not np.allclose(mean[merged], weight)
