"""Edge lists, and tables with a column for each friend. Ids stay text throughout."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.data.codes import examples, look_up
from knockon.data.graph import Links
from knockon.data.matching import LEAST_SHARE
from knockon.data.spelling import fold
from knockon.errors import InputError
from knockon.io.graphs.links import plain_links, read_ids, with_attributes
from knockon.io.tables.column import Column
from knockon.io.tables.sources import open_table
from knockon.io.tables.table import Table

_LAYOUT = (
    "An edge list has one edge a row, with the ids of the unit and of its neighbour in its first two columns."
)
_ORDINAL = re.compile(r"\d+(st|nd|rd|th)?|first|second|third|fourth|fifth|(?<![a-z])[a-j]$")
_MOST_OTHERS = 20


def read_edge_list(edges: Any, edge_type: str | None, edge_weight: str | None) -> Links:
    with open_table(_as_table(edges)) as table:
        kind, weight = (table.find(name) if name else -1 for name in (edge_type, edge_weight))
        row_numbers = [0] * (table.header[:1] in ([""], ["Unnamed: 0"]))
        free = [at for at in range(len(table.header)) if at not in (kind, weight, *row_numbers)]
        if len(free) < 2:
            raise InputError(f"{table.name} has fewer than two columns of ids. {_LAYOUT}")
        stems = [_ORDINAL.sub("", fold(table.header[at])).strip(" _-.") for at in free]
        alike = [at for at, stem in zip(free[1:], stems[1:], strict=True) if stem == stems[1] != stems[0]]
        ends = [free[0], *(alike if stems[1] and alike else free[1:2])]
        others = [at for at in free if at not in ends][:_MOST_OTHERS]
        wanted = sorted({*ends, *others[:2], kind, weight} - {-1})
        columns = dict(zip(wanted, table.columns(wanted, {*ends, kind}), strict=True))
    unit, *friends = (columns[at] for at in ends)
    links = _links(unit, friends, f"{table.name} ({table.form})")
    _refuse_other_layouts(table, unit, links, [columns[at] for at in others[:2]])
    if len(friends) > 1 and (edge_type or edge_weight):
        raise InputError(
            f"{table.name} has a column for each neighbour, so no edge has a type or weight. {_LAYOUT}"
        )
    named = f", neighbours in {examples(column.name for column in friends)}" * (
        len(friends) > 1 or bool(others)
    )
    links = replace(links, source=f"{table.name} ({table.form}{named})")
    return with_attributes(links, columns.get(kind), columns.get(weight))


def _links(unit: Column, friends: list[Column], source: str) -> Links:
    """Where there are several columns of friends, a gap is no friend."""
    if all(column.levels is None and column.values.dtype.kind == "i" for column in (unit, *friends)):
        codes, ids = read_ids(np.concatenate([column.values for column in (unit, *friends)]), unit.source)
    else:
        try:
            found = [unit.ids(), *(column.ids(gaps=len(friends) > 1) for column in friends)]
        except InputError as error:
            raise InputError(f"{error} {_LAYOUT}") from None
        merged, ids = read_ids(np.concatenate([names for _, names in found]), unit.source)
        firsts = np.cumsum([0, *(len(names) for _, names in found)])
        codes = np.concatenate(
            [
                np.append(merged, -1)[np.where(own < 0, -1, first + own)]
                for (own, _), first in zip(found, firsts, strict=False)
            ]
        )
    receiver, sender = np.tile(codes[: len(unit)], len(friends)), codes[len(unit) :]
    return plain_links(ids, receiver[sender >= 0], sender[sender >= 0], source)


def _refuse_other_layouts(table: Table, unit: Column, links: Links, others: list[Column]) -> None:
    """A table with a row for each unit may be a matrix, or hide more neighbours than its second column."""
    listed = np.bincount(links.receiver, minlength=len(links.ids))
    square = len(table.header) > 3 and len(table.header) - 1 in (len(unit), len(unit) - 1)
    if square and listed.max() == 1 and len(np.unique(links.sender)) <= len(unit) / 2 + 1:
        raise InputError(f"{table.name} looks like a matrix. Use Graph.from_scipy(matrix, units). {_LAYOUT}")
    known = set(links.ids[listed > 0].tolist())
    for name in links.ids[listed == 0][:1000].tolist():
        if len(pieces := re.split(r"[\s,;|]+", name.strip("[](){} "))) > 1 and known >= {
            each.strip("'\"") for each in pieces
        }:
            raise InputError(f"In {table.name}, the cell {name[:60]!r} lists several neighbours. {_LAYOUT}")
    if listed.max(initial=0) > 1:
        return
    for column in others:
        levels = column.as_levels()[1]
        given = np.array([text not in ("", "nan") for text in levels], bool)
        among = look_up(levels, links.ids)[given] >= 0
        if len(among) > max(len(np.unique(links.sender)) / 2, 2) and among.mean() >= LEAST_SHARE:
            raise InputError(
                f"In {table.name}, column {column.name!r} also seems to hold ids. "
                "If it holds more neighbours, "
                f"name their columns alike, as friend1, friend2. If not, leave it out. {_LAYOUT}"
            )


def _as_table(edges: Any) -> Any:
    """Pairs of ids become two columns."""
    if not isinstance(edges, list | tuple | np.ndarray):
        return edges
    pairs = edges if isinstance(edges, np.ndarray) else np.array(edges, object)
    if len(pairs) and pairs.shape[1:] != (2,):
        raise InputError(
            "A list of edges must hold pairs of ids. For types or weights, give a dict of columns."
        )
    return dict(zip(("unit", "neighbour"), pairs.reshape(-1, 2).T, strict=True))
