"""Reading the columns of a Parquet file, or of a folder of them."""

import base64
import glob
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from knockon.data import limits
from knockon.errors import InputError
from knockon.io.tables.arrow import from_arrow, from_frame, ordered
from knockon.io.tables.column import Column
from knockon.io.tables.parts import list_parts
from knockon.io.tables.table import Table
from knockon.policies.sql import connect, identifier, literal, reading


@dataclass(frozen=True, eq=False)
class Parquet:
    path: Path
    parts: dict[Path, dict[str, str | None]]
    """Absolute paths, each with its partitions."""
    fields: dict[str, pa.Field]
    """The columns as they were before they were saved. Parquet itself keeps no zone, duration or category."""
    faults: dict[str, str]
    """For the columns on which the parts disagree: how."""

    @classmethod
    def of(cls, path: Path) -> Self:
        parts, faults = list_parts(path), {}
        fields, owners = dict[str, pa.Field](), dict[str, Path]()
        schemas = {part: {field.name: field for field in _saved_schema(part)} for part in parts}
        for part, schema in schemas.items():
            owners |= dict.fromkeys([*schema, *parts[part]], part)
            fields |= {name: field for name, field in schema.items() if field.type != pa.null()}
        for part, schema in schemas.items():
            lacking = owners.keys() - schema.keys() - parts[part].keys()
            for name in (
                lacking if 2 * len(lacking) >= len(owners) else ()
            ):  # a few were added later, and are gaps
                faults[name] = f"{owners[name]} has the column {name!r}, but {part} lacks it"
            for name, field in schema.items():
                if field.type != pa.null() and _meaning(field.type) != _meaning(fields[name].type):
                    faults[name] = (
                        f"The column {name!r} is {field.type} in {part}, but {fields[name].type} elsewhere"
                    )
        return cls(path, {part.absolute(): keys for part, keys in parts.items()}, fields, faults)

    @property
    def rows(self) -> int:
        return sum(_footer(part).num_rows for part in self.parts)

    @property
    def partitions(self) -> list[str]:
        keys = dict.fromkeys(key for keys in self.parts.values() for key in keys)
        return [key for key in keys if key.lower() not in map(str.lower, self.fields)]

    def among(self, column: str, values: Collection[str]) -> Self:
        """Without the parts whose folders show that they have none of these values."""
        kept = {part: keys for part, keys in self.parts.items() if keys.get(column) in values}
        return replace(self, parts=kept) if kept and column in self.partitions else self

    @contextmanager
    def connected(self, spill: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
        """A database with the views `files` and `places`; the second adds where each row lies."""
        paths = ", ".join(literal(str(part)) for part in self.parts)
        patterns = ", ".join(literal(glob.escape(str(part))) for part in self.parts)
        scan = (
            f"FROM read_parquet([{patterns}], union_by_name = true, hive_partitioning = false, "
            "filename = 'knockon_file')"
        )
        cells = ["* EXCLUDE (knockon_file)"]
        for key in self.partitions:  # DuckDB would also take the folders above the table for partitions
            values = ", ".join(
                "NULL" if keys.get(key) is None else literal(str(keys[key])) for keys in self.parts.values()
            )
            cells.append(
                f"([{values}]::VARCHAR[])[list_position([{paths}], knockon_file)] AS {identifier(key)}"
            )
        with reading(self.path), connect(files=True, spill=spill) as db:
            db.sql(f"CREATE VIEW files AS SELECT {', '.join(cells)} {scan}")
            db.sql(
                f"CREATE VIEW places AS SELECT {', '.join(cells)}, knockon_file, "
                f"file_row_number AS knockon_row {scan}"
            )
            yield db

    def table(self, db: duckdb.DuckDBPyConnection, relation: str, name: str, form: str = "Parquet") -> Table:
        """`relation` holds some of the table's rows, under the names that its columns have."""
        header = db.sql(f"FROM {relation}").columns

        def fetch(wanted: list[int], text: set[int]) -> list[Column]:
            self.require_agreement([header[at] for at in wanted])
            cells = ", ".join(identifier(header[at]) for at in wanted)
            found = db.sql(f"SELECT {cells} FROM {relation}").to_arrow_table()
            return [
                self._restored(header[at], name, array)
                for at, array in zip(wanted, found.columns, strict=True)
            ]

        return Table(name, form, header, fetch)

    def require_agreement(self, names: list[str]) -> None:
        if faults := [self.faults[name] for name in names if name in self.faults]:
            raise InputError(
                f"{faults[0]}. The parts of {self.path} must agree: move out any that is another table."
            )

    def _restored(self, name: str, source: str, array: pa.ChunkedArray) -> Column:
        field = self.fields.get(name, pa.field(name, array.type))
        kind, extension = field.type, field.metadata or {}
        if "pandas.period" in (
            getattr(kind, "extension_name", ""),
            extension.get(b"ARROW:extension:name", b"").decode(),
        ):
            frequency = (
                getattr(kind, "freq", None) or json.loads(extension[b"ARROW:extension:metadata"])["freq"]
            )
            return _periods(name, source, array, frequency)
        if categorical := pa.types.is_dictionary(kind):
            kind = kind.value_type
        if pa.types.is_timestamp(kind) and kind.tz:
            array = array.cast(pa.timestamp(array.type.unit, kind.tz))
        elif pa.types.is_duration(kind) and pa.types.is_integer(array.type):
            array = array.cast(kind)
        column = replace(from_arrow(name, source, array), categorical=categorical)
        if categorical and field.type.ordered and column.levels is not None:
            with pq.ParquetFile(pa.OSFile(str(next(iter(self.parts))))) as file:
                saved = file.read_row_group(0, [name])[name].combine_chunks()
            return ordered(column, saved.dictionary.to_pylist() if pa.types.is_dictionary(saved.type) else ())
        return column


@contextmanager
def open_parquet(path: Path) -> Iterator[Table]:
    parquet = Parquet.of(path)
    way_out = (
        "A larger log is read by episode: it needs `episode` or `episode_length`, outcomes in most "
        "episodes, and actions that were not assigned to units once and for all."
    )
    limits.require(parquet.rows, limits.ROWS, f"rows in {path}", way_out)
    with parquet.connected() as db:
        form = f"{len(parquet.parts):,} Parquet files" if len(parquet.parts) > 1 else "Parquet"
        form += f", partitioned by {', '.join(parquet.partitions)}" * bool(parquet.partitions)
        yield parquet.table(db, "files", str(path), form)


def has_shapes(path: Path) -> bool:
    """Whether this is GeoParquet."""
    return b"geo" in (_footer(next(iter(list_parts(path)))).metadata or {})


def _footer(part: Path) -> pq.FileMetaData:
    try:
        with pq.ParquetFile(pa.OSFile(str(part))) as file:
            return file.metadata
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {part} as Parquet: {error}") from None


def _saved_schema(part: Path) -> pa.Schema:
    footer = _footer(part)
    saved = (footer.metadata or {}).get(b"ARROW:schema")
    return (
        pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved)))
        if saved
        else footer.schema.to_arrow_schema()
    )


def _meaning(kind: pa.DataType) -> str:
    """What parts must share. One may hold whole numbers where another has gaps, and so decimals."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_timestamp(kind):
        return (kind.tz or "").replace("Etc/UTC", "UTC").replace("+00:00", "UTC")
    return str(kind) if pa.types.is_duration(kind) or pa.types.is_float32(kind) else ""


def _periods(name: str, source: str, ordinals: pa.ChunkedArray, frequency: str) -> Column:
    from knockon.extras import extra

    pandas = extra("pandas", "stats")
    periods = pandas.PeriodIndex.from_ordinals(ordinals.fill_null(-(2**63)).to_numpy(), freq=frequency)
    return from_frame(name, source, periods.to_series())
