"""Joining a log's ids to a graph's."""

import re
from collections import Counter

import numpy as np

from knockon.data.codes import examples, look_up
from knockon.errors import InputError

LEAST_SHARE = 0.75
"""Of the smaller side. A log may cover part of a map, and an edge list need not name islands."""


def match_ids(units: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's position in `nodes`, or -1; and the units that match only when spelling is set aside."""
    node = look_up(units, nodes)
    lost = np.flatnonzero(node < 0)
    free = np.delete(np.arange(len(nodes)), node[node >= 0]) if len(lost) else lost
    if len(free):
        ours, theirs = [_loose(name) for name in units[lost]], [_loose(name) for name in nodes[free]]
        counts = Counter(ours + theirs)
        found = look_up([key if counts[key] == 2 else None for key in ours], theirs)
        node[lost] = np.where(found >= 0, free[found], -1)
    return node, lost[node[lost] >= 0]


def _are_positions(units: np.ndarray, nodes: np.ndarray, any_lost: bool) -> bool:
    """Whether the nodes count the table's units from 0 or 1, or are its ids shifted by one."""
    if not all(map(str.isdecimal, nodes)) or len(nodes[-1]) > 12 or (first := int(nodes[0])) > 1:
        return False
    last, ours = int(nodes[-1]), {_loose(name) for name in units}
    if first == 0 and "0" not in ours and ("1" in ours or str(last + 1) in ours):
        return True
    return any_lost and (
        last - first + 1 == len(units) or (first == 1 and "0" in ours and str(last) not in ours)
    )


def _loose(name: str) -> str:
    """Spreadsheets drop leading zeros and add .0."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", name).casefold()


def join_ids(units: np.ndarray, nodes: np.ndarray, source: str, named: bool) -> tuple[np.ndarray, list[str]]:
    """As `match_ids`, but refuses a graph that is about other units, and notes what is left over.

    Unless the nodes are `named`, by a map's property, they may be mere row numbers.
    """
    node, loose = match_ids(units, nodes)
    matched, lost = int((node >= 0).sum()), units[node < 0]
    spare = np.delete(nodes, node[node >= 0])
    if matched < LEAST_SHARE * min(len(units), len(nodes)):
        raise InputError(
            f"Only {matched:,} of the table's {len(units):,} units match the {len(nodes):,} ids in {source}. "
            f"The table has {examples(lost)}; the graph has {examples(spare)}. Use the same ids in both."
        )
    if len(spare) and not named and _are_positions(units, nodes, bool(len(lost))):
        raise InputError(
            f"The ids in {source} run from {nodes[0]} to {nodes[-1]}, like row numbers, and the table lacks "
            f"{examples(spare, 3)}. Build the graph with the table's ids. If they are "
            "the same ids, take the ones "
            "that the table lacks out of the graph."
        )
    notes = []
    if len(loose):
        pair = f"{units[loose[0]]!r} with {nodes[node[loose[0]]]!r}"
        notes.append(f"{len(loose):,} id(s) are spelled differently in the graph, and were matched: {pair}.")
    if len(lost) and len(nodes):
        notes.append(
            f"{len(lost):,} of {len(units):,} units are not in the graph, so have no neighbours: "
            f"{examples(lost, 3)}."
        )
    if len(spare):
        notes.append(
            f"{len(spare):,} of {len(nodes):,} ids in the graph are not in the table, and are left out: "
            f"{examples(spare, 3)}."
        )
    return node, notes
