"""DuckDB connections, and quoting so that a user's text stays text in a query."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from knockon.errors import InputError

if TYPE_CHECKING:
    import duckdb


SPILL_PAST = "1GB"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames the file for what goes wrong."""
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"Cannot read {path}: {cause}") from None


def connect(*, files: bool = False, spill: Path | None = None) -> "duckdb.DuckDBPyConnection":
    """An in-memory database that loads no extension and, unless `files` is set, opens no file.

    With a folder to `spill` into, it keeps its memory small.
    """
    import duckdb

    return duckdb.connect(
        config={
            **({"memory_limit": SPILL_PAST, "threads": 2} if spill else {}),
            "enable_external_access": files,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(spill or ""),
            "disabled_optimizers": "in_clause",  # it turns a long IN list into a join, which reorders rows
            "lock_configuration": True,
        }
    )


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
