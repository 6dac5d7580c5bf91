"""Finding the header among the first lines of a file, and how the lines below it are written."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import duckdb

from knockon.data import limits
from knockon.data.spelling import as_number, decimal_mark, fold, tidy
from knockon.errors import InputError
from knockon.policies.sql import literal

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SAMPLE_ROWS, _TITLE_ROWS = 200, 50

Sample = list[list[str]]


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: list[str]
    skip: int
    """Rows before the data."""
    decimal: str | None


def find_dialect(db: duckdb.DuckDBPyConnection, plain: Path, name: str, expected: Sequence[str]) -> Dialect:
    """With no `expected` names the table is an edge list, which may lack a header."""
    with plain.open(encoding="utf-8") as text:
        head = text.read(limits.LINE_BYTES)
    if not head.strip():
        raise InputError(f"{name} is empty. Export it again.")
    wanted = set(map(fold, expected))
    separator = _sniff(db, plain.with_name("sample.csv"), head, wanted)
    try:
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        rows = list(islice(reader, _SAMPLE_ROWS))
    except csv.Error as error:
        raise InputError(f"Cannot read {name} as a table: {error}. Is a quotation mark left open?") from None
    limits.require(
        max(map(len, rows)), limits.COLUMNS, f"columns in {name}", "Export only those that you use."
    )
    named = [len(wanted.intersection(map(fold, row))) for row in rows[:_TITLE_ROWS]]
    at = named.index(max(named)) if any(named) else _first_full_row(rows)
    has_header = bool(expected) or _looks_like_header(rows, at)
    header = list(map(tidy, rows[at])) if has_header else [f"column {k + 1}" for k in range(len(rows[at]))]
    below = [row for row in rows[at + has_header :] if any(row)]
    if below and not any(
        row[-1].strip() for row in below
    ):  # rows that end in a separator, as the header may not
        header += [""] * (len(below[0]) - len(header))
    cells = {cell.strip() for row in below for cell in row[:50]}
    decimal = decimal_mark(cells)
    if decimal is None and separator != ";" and not any("," in cell and as_number(cell) for cell in cells):
        decimal = "."
    return Dialect(separator, header, at + has_header, decimal)


def _sniff(db: duckdb.DuckDBPyConnection, sample: Path, head: str, wanted: set[str]) -> str:
    """DuckDB's choice, from lines below any title. It does not try spaces."""
    head = re.sub(r'"[^"]*"', lambda quoted: quoted[0].replace("\n", " "), head)
    lines = [line for line in head.split("\n")[:_SAMPLE_ROWS] if re.search(r"\w", line)]
    named = [len(wanted.intersection(map(fold, re.split(r'[\t;|,"]', line)))) for line in lines[:_TITLE_ROWS]]
    first = named.index(max(named)) if any(named) else len(lines) // 2
    sample.write_text("\n".join(lines[first : first + 5]) + "\n", encoding="utf-8")
    options = (
        "quote = '\"', escape = '\"', ignore_errors = true, all_varchar = true, max_line_size = "
        f"{4 * limits.LINE_BYTES}"
    )
    try:
        found = db.sql(f"SELECT Delimiter, len(Columns) FROM sniff_csv({literal(str(sample))}, {options})")
        separator, columns = found.fetchall()[0]
    except duckdb.InvalidInputException:  # none of its separators fits the quotation marks
        return " "
    if not wanted and separator == ",":  # with no header to go by, commas may lie within the ids
        separator = next((mark for mark in "\t;|" if all(mark in line for line in lines[first:])), separator)
    return separator if columns > 1 or fold("".join(lines[first : first + 1]).strip('"')) in wanted else " "


def _first_full_row(rows: Sample) -> int:
    """Skips titles and comments, and also a block of export details that a blank row ends."""
    filled = [sum(map(bool, row)) if row and not row[0].startswith("#") else 0 for row in rows]
    widths = sorted(len(row) - (not row[-1]) for row in rows if any(row)) or [0]
    full = [
        at
        for at, row in enumerate(rows)
        if filled[at] >= 2 and row[1] and len(row) >= widths[len(widths) // 2]
    ]
    for at in full:
        fresh = at <= _TITLE_ROWS and _looks_like_header(rows, at)
        if (
            fresh
            and at + 1 in full
            and not _looks_like_header(rows, at + 1)
            and (at == full[0] or not filled[at - 1])
        ):
            return at
    return full[0] if full else next((at for at, row in enumerate(rows) if any(row)), 0)


def _looks_like_header(rows: Sample, at: int) -> bool:
    """Column names are not numbers, do not come back as ids, and differ from them in pattern."""
    names = list(map(tidy, rows[at][:2]))
    others = {tidy(cell) for k, row in enumerate(rows) if k != at for cell in row[:2]}
    stems = {cell.rstrip("0123456789") for cell in others if cell[-1:].isdigit()}
    return not any(
        name in others or name[:1].isdigit() or name.rstrip("0123456789") in stems - {name} for name in names
    )
