"""One look over a large Parquet log, by SQL: its episodes, its units, and a thin sample of all its rows."""

import shutil
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from duckdb import DuckDBPyConnection

from knockon.data.dataset import Catalogue
from knockon.data.roles import Roles
from knockon.io.logs.vocabulary import Reading, Vocabulary
from knockon.io.tables.column import Column
from knockon.io.tables.parquet import Parquet
from knockon.io.tables.table import Table
from knockon.io.times.calendar import Calendar
from knockon.io.times.timeline import read_timeline
from knockon.policies.expression import Expression
from knockon.policies.sql import identifier, literal

MOST_LISTED = 2_000_000
"""Distinct episodes or units."""
THIN_CELLS = 4_000_000
MOST_KINDS = 2_000
"""Where a column has no more distinct values than this, the thin sample gets a row for every one."""
ROW_GROUP = 122_880
WASTE = 4
"""A file is copied in order of episode if reading it by parts would take this many times too long."""


class Scratch:
    """A temporary file that is deleted when nothing refers to it."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="knockon-")
        self.file = Path(folder, "sorted.parquet")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)


class Survey(NamedTuple):
    catalogue: Catalogue
    keys: np.ndarray
    key_episode: np.ndarray
    unit_ids: np.ndarray
    units: int
    """An estimate, where they are too many to list."""
    reading: Reading
    """With the graph read, and the order of dates settled."""
    vocabulary: Vocabulary
    scratch: Scratch | None


def survey(db: DuckDBPyConnection, parquet: Parquet, reading: Reading, rows: int) -> Survey | None:
    """None where the episodes, or the units of a graph, are too many to list."""
    roles, files = reading.roles, parquet.table(db, "files", str(parquet.path))
    cell = _cells(files, roles)
    parquet.require_agreement([files.header[files.find(name)] for name in cell])
    key, unit = cell[_key(roles)], cell.get(roles.unit or "", "0")
    counts = db.sql(f"SELECT approx_count_distinct({key}), approx_count_distinct({unit}) FROM files")
    key_count, units = counts.fetchall()[0]
    if key_count > MOST_LISTED or (units > MOST_LISTED and reading.graph.graph is not None):
        return None

    _thin(db, cell, roles, rows)
    thin = parquet.table(db, "thin", f"a sample of {parquet.path}", "").read(
        roles.names, [*roles.ids, *roles.categorical]
    )
    reading = reading.settled(thin)
    roles = reading.roles
    unit_ids, homes = np.empty(0, object), None
    if roles.unit and units <= MOST_LISTED:
        unit_ids, homes = _units(db, parquet, cell, roles.unit, roles.coords or roles.lonlat)
    calendar = _calendar(db, parquet, cell, roles) if roles.time else None
    reading = replace(reading, graph=reading.graph.settled(roles, unit_ids, homes), calendar=calendar)

    catalogue, keys, key_episode = _catalogue(db, parquet, cell, roles)
    scattered = _scattered(db, key, keys, key_episode, catalogue.parts(reading.part_rows))
    scratch = _sorted_copy(parquet, cell, key) if scattered else None
    units = len(unit_ids) or (units if roles.unit or roles.time else rows)
    return Survey(
        catalogue, keys, key_episode, unit_ids, units, reading, Vocabulary.of(thin, reading), scratch
    )


def keep_episodes(db: DuckDBPyConnection, parquet: Parquet, roles: Roles, keys: np.ndarray) -> None:
    """Makes the table `kept`, of the rows with these keys and the columns that have a role."""
    cell = _cells(parquet.table(db, "files", ""), roles)
    key = cell[_key(roles)]
    _list(db, key, keys, np.zeros(len(keys), int))
    wanted = ", ".join(dict.fromkeys(cell.values()))
    db.sql(f"CREATE TABLE kept AS SELECT {wanted} FROM files WHERE {key} IN (SELECT key FROM listed)")


def distinct(db: DuckDBPyConnection, parquet: Parquet, name: str) -> Column:
    files = parquet.table(db, "files", str(parquet.path))
    db.sql(
        "CREATE OR REPLACE TABLE levels AS SELECT DISTINCT "
        f"{identifier(files.header[files.find(name)])} FROM files"
    )
    return parquet.table(db, "levels", f"the distinct values in {parquet.path}").read([name])[name]


def _calendar(
    db: DuckDBPyConnection, parquet: Parquet, cell: dict[str, str], roles: Roles
) -> Calendar | None:
    """None where the times are too many to list. Each part then has enough of its own."""
    name = str(roles.time)
    if db.sql(f"SELECT approx_count_distinct({cell[name]}) FROM files").fetchall()[0][0] > MOST_LISTED:
        return None
    column = distinct(db, parquet, name)
    return read_timeline({name: column}, replace(roles, episode=None), len(column)).calendar


def _key(roles: Roles) -> str:
    return roles.episode or roles.time or ""


def _cells(table: Table, roles: Roles) -> dict[str, str]:
    """Each column that the log reads, as a query names it."""
    reads = Expression(roles.score_where, table.header).reads if roles.score_where else ()
    return {name: identifier(table.header[table.find(name)]) for name in (*roles.names, *sorted(reads))}


def _list(db: DuckDBPyConnection, key: str, keys: np.ndarray, part: np.ndarray) -> None:
    """Makes the table `listed`, with the keys in their own type, so that row groups can be skipped."""
    db.register("given", {"key": keys, "part": part})
    kind = db.sql(f"SELECT {key} FROM files").types[0]
    db.sql(f"CREATE TABLE listed AS SELECT key::VARCHAR::{kind} AS key, part FROM given")


def _thin(db: DuckDBPyConnection, cell: dict[str, str], roles: Roles, rows: int) -> None:
    """Makes the table `thin`: rows chosen by their content, and one for each level or gap they miss."""
    names = ", ".join(dict.fromkeys(cell[name] for name in roles.names))
    every = max(rows * len(roles.names) // THIN_CELLS, 1)
    db.sql(f"CREATE TABLE some_rows AS SELECT {names} FROM files WHERE hash({names}) % {every} = 0")
    for name in (*roles.action, *roles.covariates):
        column = cell[name]
        few = db.sql(f"SELECT count(DISTINCT {column}) <= {MOST_KINDS} FROM some_rows").fetchall()[0][0]
        gap = f"coalesce(isnan(try_cast({column} AS DOUBLE)), true)"
        kind = f"hash({column if few else gap})"
        db.sql(
            f"INSERT INTO some_rows SELECT DISTINCT ON ({kind}) {names} FROM files "
            f"WHERE {kind} NOT IN (SELECT DISTINCT {kind} FROM some_rows) ORDER BY {names} LIMIT {MOST_KINDS}"
        )
    db.sql("CREATE TABLE thin AS FROM some_rows ORDER BY ALL")


def _units(
    db: DuckDBPyConnection, parquet: Parquet, cell: dict[str, str], unit: str, axes: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Their ids, and their coordinates if they never move."""
    columns = [cell[unit], *(f"min({cell[axis]}) AS {cell[axis]}" for axis in axes)]
    still = " AND ".join(f"min({cell[axis]}) = max({cell[axis]})" for axis in axes) or "false"
    db.sql(
        f"CREATE TABLE units AS SELECT {', '.join(columns)}, {still} AS knockon_still FROM files GROUP BY 1"
    )
    units = parquet.table(db, "units", f"the distinct ids in {parquet.path}", "")
    table = units.read([unit, *axes, "knockon_still"], [unit])
    codes, ids = table[unit].ids()
    if len(ids) < len(codes) or not (table["knockon_still"].numbers() == 1).all():
        return ids, None
    return ids, np.column_stack([table[axis].numbers() for axis in axes])[np.argsort(codes)]


def _catalogue(
    db: DuckDBPyConnection, parquet: Parquet, cell: dict[str, str], roles: Roles
) -> tuple[Catalogue, np.ndarray, np.ndarray]:
    name, action = _key(roles), cell[roles.action[0]]
    steps = f"count(DISTINCT {cell[roles.time]})" if roles.time else "1"
    db.sql(
        f"CREATE TABLE keys AS SELECT {cell[name]}, count(*) AS knockon_size, {steps} AS knockon_steps, "
        f"sum(hash({action}) % 1024)::DOUBLE AS knockon_treatment, "
        f"count({cell[roles.outcome]}) AS knockon_outcomes "
        "FROM files GROUP BY 1 ORDER BY 1"
    )
    column = parquet.table(db, "keys", f"the distinct values in {parquet.path}", "").read([name], [name])[
        name
    ]
    cut = replace(roles, time=None) if roles.episode else roles
    line = read_timeline({name: column}, cut, len(column))
    found = db.sql(
        f"SELECT {cell[name]}::VARCHAR AS key, COLUMNS('^knockon_(.*)') AS '\\1' FROM keys"
    ).fetchnumpy()
    rows, treatment, outcomes = (
        np.bincount(line.episode, found[field]) for field in ("size", "treatment", "outcomes")
    )
    place, steps_each = np.unique(line.episode, return_index=True)[1], np.zeros(len(rows), int)
    np.maximum.at(steps_each, line.episode, line.step + found["steps"])
    catalogue = Catalogue(
        line.episode_ids, rows.astype(int), steps_each, treatment / rows, outcomes > 0, place
    )
    return catalogue, np.asarray(found["key"]), line.episode


def _scattered(
    db: DuckDBPyConnection, key: str, keys: np.ndarray, key_episode: np.ndarray, parts: list[np.ndarray]
) -> bool:
    part = np.empty(key_episode.max() + 1, int)
    part[np.concatenate(parts)] = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    _list(db, key, keys, part[key_episode])
    touched = (
        f"SELECT DISTINCT listed.part, knockon_file AS file, knockon_row // {ROW_GROUP} AS block "
        f"FROM places JOIN listed ON places.{key} = listed.key"
    )
    read, groups = db.sql(f"SELECT count(*), count(DISTINCT (file, block)) FROM ({touched})").fetchall()[0]
    return bool(read > WASTE * (groups + len(parts)))


def _sorted_copy(parquet: Parquet, cell: dict[str, str], key: str) -> Scratch:
    scratch = Scratch()
    with parquet.connected(spill=scratch.file.parent) as db:
        rows = f"SELECT {', '.join(dict.fromkeys(cell.values()))} FROM files ORDER BY {key}"
        db.sql(f"COPY ({rows}) TO {literal(str(scratch.file))} (FORMAT parquet)")
    return scratch
