"""Reading the columns of a Parquet file, or of a folder of them."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from knockon.data import limits
from knockon.data.column import Column
from knockon.data.sql import connect, fetch_levels, identifier, literal, reading
from knockon.data.table import Table
from knockon.errors import InputError

SUFFIXES = (".parquet", ".pq")


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


@contextmanager
def connected(path: Path, spill: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database with the views `files` and `places`; the second adds where each row lies."""
    files = _parts(path) if path.is_dir() else [path]
    listed = ", ".join(literal(glob.escape(str(file.resolve()))) for file in files)
    scan = (
        f"FROM read_parquet([{listed}], union_by_name = true, "
        f"hive_partitioning = {path.is_dir()}, hive_types_autocast = false)"
    )
    with reading(path), connect(files=True, spill=spill) as db:
        db.sql(f"CREATE VIEW files AS {scan}")
        place = "file_index AS knockon_file, file_row_number AS knockon_row"
        db.sql(f"CREATE VIEW places AS SELECT *, {place} {scan}")
        yield db


@contextmanager
def open_parquet(path: Path) -> Iterator[Table]:
    with connected(path) as db:
        way_out = (
            "A larger log is read by episode: it needs `episode` or `episode_length`, outcomes in most "
            "episodes, and actions that were not assigned to units once and for all."
        )
        limits.require(count_rows(db), limits.ROWS, f"rows in {path}", way_out)
        count = len(_parts(path)) if path.is_dir() else 1
        yield table_of(db, "files", str(path), f"{count} Parquet files" if count > 1 else "Parquet")


def count_rows(db: duckdb.DuckDBPyConnection) -> int:
    return db.sql("SELECT count(*) FROM files").fetchall()[0][0]


def table_of(db: duckdb.DuckDBPyConnection, relation: str, name: str, form: str) -> Table:
    view = db.sql(f"FROM {relation}")
    header, types = view.columns, [str(kind) for kind in view.types]

    def fetch(wanted: list[int], text: set[int]) -> list[Column]:
        return [_column(db, relation, name, header[at], types[at], at in text) for at in wanted]

    return Table(name, form, header, fetch)


def _parts(folder: Path) -> list[Path]:
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    )
    if not files:
        raise InputError(f"The folder {folder} holds no .parquet file. Name the table itself.")
    return files


def _column(
    db: duckdb.DuckDBPyConnection, relation: str, source: str, name: str, kind: str, as_typed: bool
) -> Column:
    cell = identifier(name)
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        raise InputError(f"Column {name!r} of {source} holds nested values. Give each its own column.")
    if kind.startswith(("DATE", "TIMESTAMP")):
        moments = db.sql(f"SELECT make_timestamp(epoch_us({cell})) AS v FROM {relation}").fetchnumpy()["v"]
        return Column(name, source, np.ma.filled(moments, np.datetime64("NaT")))
    if kind.endswith(("INT", "INTEGER")) and "HUGE" not in kind:
        whole = db.sql(f"SELECT {cell} AS v FROM {relation}").fetchnumpy()["v"]
        if not np.ma.is_masked(whole):
            return Column(name, source, np.asarray(whole))
    exact = kind.endswith(("INT", "INTEGER", "BOOLEAN")) or kind.startswith("DECIMAL")
    if kind in ("FLOAT", "DOUBLE") or (exact and not as_typed):
        query = f"SELECT coalesce({cell}::DOUBLE, 'nan'::DOUBLE) AS v FROM {relation}"
        return Column(name, source, np.asarray(db.sql(query).fetchnumpy()["v"]))
    return Column.coded(name, source, *fetch_levels(db, relation, cell))
