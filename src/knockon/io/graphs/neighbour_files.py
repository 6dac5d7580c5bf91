"""The .gal and .gwt files of spatial statistics. Ids stay text throughout."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from knockon.data import limits
from knockon.data.graph import Links
from knockon.errors import InputError
from knockon.io.graphs.links import plain_links, read_ids, with_attributes
from knockon.io.tables.text_files import open_text
from knockon.io.tables.values import column_of


def read_gal(path: Path) -> Links:
    """After the header, each unit has its id, its number of neighbours, and their ids."""
    stated, lines = _header_and_lines(path)
    words = [word for _, fields in lines for word in fields]
    units, receivers, senders, at = [], [], [], 0
    while at < len(words):
        unit, count = words[at], "".join(words[at + 1 : at + 2])
        if not _is_count(count) or at + 2 + int(count) > len(words):
            raise InputError(
                f"In {path}, unit {unit!r} lacks its number of neighbours or some of them. Export it again."
            )
        units.append(unit)
        receivers += [unit] * int(count)
        senders += words[at + 2 : at + 2 + int(count)]
        at += 2 + int(count)
    if len(units) != stated:
        raise InputError(
            f"The header of {path} promises {stated:,} units, but it has {len(units):,}. Export it again."
        )
    return _named_links(path, units, receivers, senders)


def read_gwt(path: Path, weighted: bool) -> Links:
    """The third field is as often a distance as a weight, so it is used only on request."""
    lines = list(_header_and_lines(path)[1])
    for number, fields in lines:
        if len(fields) != 3:
            raise InputError(f"Line {number} of {path} must hold a unit, a neighbour and a number.")
    receivers, senders, values = ([fields[at] for _, fields in lines] for at in range(3))
    links = _named_links(path, [], receivers, senders)
    if weighted:
        return with_attributes(links, None, column_of("weight", str(path), values))
    note = (
        f"The numbers in {path.name} may be distances, and are ignored. "
        "If they are weights, set `edge_weight` to weight."
    )
    return replace(links, notes=(note,) * (len(set(values)) > 1))


def _is_count(word: str) -> bool:
    return word.isdecimal() and len(word) < 12


def _header_and_lines(path: Path) -> tuple[int, Iterator[tuple[int, list[str]]]]:
    limits.require(path.stat().st_size, limits.GRAPH_FILE_BYTES, f"bytes in {path}", "Use an edge list.")
    with open_text(path) as text:
        lines = iter([(number, line.split()) for number, line in enumerate(text, 1) if line.strip()])
    header = next(lines, (0, [""]))[1]
    if not _is_count(count := header[min(1, len(header) - 1)]):
        raise InputError(
            f"The first line of {path} must give the number of units, as in '49' or '0 49 map id'."
        )
    return int(count), lines


def _named_links(path: Path, units: list[str], receivers: list[str], senders: list[str]) -> Links:
    codes, ids = read_ids(receivers + senders + units, str(path))
    receiver, sender = codes[: 2 * len(senders)].reshape(2, -1)
    return plain_links(ids, receiver, sender, f"{path} ({path.suffix[1:].upper()} neighbour file)")
