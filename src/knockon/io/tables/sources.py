"""Opening a table, whatever its form."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from knockon.errors import InputError
from knockon.io.files import existing
from knockon.io.tables import statistical
from knockon.io.tables.column import Column
from knockon.io.tables.parts import is_parquet
from knockon.io.tables.table import Table
from knockon.io.tables.values import column_of


@contextmanager
def open_table(source: Any, expected: Sequence[str] = (), decimal: str | None = None) -> Iterator[Table]:
    """`expected` names some columns, which tells the header from a title above it."""
    if decimal not in (None, ".", ","):
        raise InputError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    if not isinstance(source, str | os.PathLike):
        yield _in_memory(source, decimal or ".")
        return
    from knockon.io.tables import delimited, parquet, text_files
    from knockon.policies import sql

    path = existing(source)
    if path.suffix.lower() in statistical.PACKAGES:
        yield statistical.open_statistical(path, expected)
    elif is_parquet(path):
        with parquet.open_parquet(path) as table:
            yield table
    else:
        with sql.reading(path), TemporaryDirectory() as folder, sql.connect(files=True) as db:
            plain = Path(folder) / "plain.csv"
            form = text_files.write_plain(path, plain, expected)
            sheet = path.suffix.lower() in text_files.WORKBOOKS
            yield delimited.open_delimited(db, plain, str(path), form, expected, decimal, sheet)


def with_index(frame: Any) -> Any:
    """A pandas frame's named index is a column, as it is once the frame is saved."""
    if not hasattr(frame, "columns"):
        return frame
    named = [name for name in getattr(getattr(frame, "index", None), "names", ()) if name is not None]
    if not (new := [name for name in named if name not in frame.columns]):
        return frame
    # An edge list goes by its first two columns, so the index comes first only if it must be one of them.
    return frame.reset_index(new)[[*frame.columns, *new] if frame.shape[1] > 1 else [*new, *frame.columns]]


def _in_memory(frame: Any, decimal: str) -> Table:
    frame = with_index(frame)
    keys = (
        frame
        if isinstance(frame, Mapping)
        else getattr(frame, "column_names", getattr(frame, "columns", None))
    )
    if keys is None or not hasattr(frame, "__getitem__") or hasattr(frame, "collect"):
        raise InputError(
            f"Cannot read a table from a {type(frame).__name__}. "
            "Give a path, a pandas, polars or Arrow frame, or a dict of columns."
        )
    keys = list(keys)

    def fetch(wanted: list[int], text: set[int]) -> list[Column]:
        return [
            replace(column_of(str(keys[at]), "the table", frame[keys[at]]), decimal=decimal) for at in wanted
        ]

    return Table("the table", f"a {type(frame).__name__} in memory", [str(key) for key in keys], fetch)
