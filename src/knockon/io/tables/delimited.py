"""Reading the columns of plain separated text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.data import limits, spelling
from knockon.data.codes import LONGEST_EXACT
from knockon.errors import InputError
from knockon.io.tables.arrow import as_levels, with_gaps
from knockon.io.tables.column import Column
from knockon.io.tables.dialect import SEPARATORS, Dialect, find_dialect
from knockon.io.tables.table import Table
from knockon.policies.sql import literal

_MOST_REJECTS = 10_000
_GAP = f"(?i)^({'|'.join(map(re.escape, spelling.MISSING))})$"


def open_delimited(
    db: duckdb.DuckDBPyConnection,
    plain: Path,
    name: str,
    form: str,
    expected: Sequence[str],
    decimal: str | None,
    sheet: bool,
) -> Table:
    dialect = find_dialect(db, plain, name, expected)
    dialect = replace(dialect, decimal=decimal or dialect.decimal)
    form += f" text separated by {SEPARATORS[dialect.separator]}" * (not sheet)
    form += ", decimal commas" * (dialect.decimal == ",")
    form += f", header in row {dialect.skip}" * (dialect.skip > 1) + ", no header" * (
        dialect.header[0] == "column 1"
    )
    return Table(name, form, dialect.header, _Reader(db, plain, name, dialect, sheet).fetch)


@dataclass(frozen=True)
class _Reader:
    db: duckdb.DuckDBPyConnection
    plain: Path
    name: str
    dialect: Dialect
    sheet: bool
    """A workbook's numbers arrive with decimal points, whatever its text cells use."""

    def fetch(self, wanted: list[int], text: set[int]) -> list[Column]:
        cells = ", ".join(f"c{at}" for at in wanted)
        total = (
            f"coalesce(length(c0) < 16 AND regexp_full_match(c0, {literal(spelling.TOTAL)}), false)::INTEGER"
        )
        totals, *arrays = self.db.sql(f"SELECT {total}, {cells} FROM {self._rows()}").to_arrow_table().columns
        self._refuse_broken_lines()
        if (is_total := with_gaps(totals))[-1:].any() and is_total.mean() <= 0.25:
            raise InputError(
                f'Data row {len(is_total)} of {self.name} is a row of totals ("Total"). Delete it.'
            )
        return [self._column(self.dialect.header[at], arrays.pop(0), at in text) for at in wanted]

    def _rows(self) -> str:
        names = [f"c{at}" for at in range(len(self.dialect.header))]
        return f"""read_csv({literal(str(self.plain))}, auto_detect = false, header = false,
            store_rejects = true, rejects_limit = {_MOST_REJECTS},
            columns = {{{", ".join(f"{name}: 'VARCHAR'" for name in names)}}}, skip = {self.dialect.skip},
            delim = {literal(self.dialect.separator)}, quote = '"', escape = '"', new_line = '\\n',
            max_line_size = {limits.LINE_BYTES})
            WHERE CASE WHEN c0 > '!' THEN true ELSE trim(concat({", ".join(names)})) <> '' END"""

    def _column(self, name: str, cells: pa.ChunkedArray, as_typed: bool) -> Column:
        numbers = None if as_typed else self._plain_numbers(cells)
        if numbers is None:
            return replace(as_levels(name, self.name, cells), decimal=self.dialect.decimal)
        return Column(name, self.name, numbers)

    def _plain_numbers(self, cells: pa.ChunkedArray) -> np.ndarray | None:
        """None where any cell needs a closer look, as a long id or a code with leading zeros does."""
        if self.dialect.decimal != "." and not self.sheet:
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".") if self.dialect.decimal else cells
        try:
            numbers = with_gaps(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), _GAP, "nan")
            try:
                numbers = with_gaps(cells.cast(pa.float64()))
            except pa.ArrowInvalid:
                return None
        if (numbers[:1000] > np.floor(numbers[:1000])).any():
            return numbers
        coded = (abs(numbers) > LONGEST_EXACT).any() or pc.any(
            pc.match_substring_regex(cells, r"^0\d")
        ).as_py()
        return None if coded else numbers

    def _refuse_broken_lines(self) -> None:
        rejects = self.db.sql("SELECT line, csv_line, error_type FROM reject_errors ORDER BY line").fetchall()
        for line, text, fault in rejects:
            if not re.fullmatch(r"[\s,;|]*|\s*```\s*", text or "") or len(rejects) >= _MOST_REJECTS:
                raise InputError(
                    f"Line {line} of {self.name} does not fit the header's {len(self.dialect.header)} "
                    "columns "
                    f"({fault.lower()}): {(text or '').strip()[:80]!r}. "
                    "Correct or delete it; text that holds "
                    f"{SEPARATORS[self.dialect.separator]} goes in double quotes."
                )
