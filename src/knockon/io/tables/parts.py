"""Which files of a folder are the parts of a Parquet table, and what their folders say of their rows."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from knockon.errors import InputError

_SUFFIXES = (".parquet", ".pq")
_LEFT_OVER = re.compile(r"(?i)\.(tmp|temp|bak|old|orig|inprogress|partial|part|_copying_)\b[^/]*$|~$")
_NULL = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_MANAGED = {
    "_delta_log": ("a Delta table", "deltalake"),
    "metadata/*.metadata.json": ("an Iceberg table", "pyiceberg"),
    ".hoodie": ("a Hudi table", "hudi"),
    "_spark_metadata": ("the output of a Spark stream", "pyspark"),
}


def is_parquet(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() in _SUFFIXES:
        return True
    try:
        with path.open("rb") as file:
            return path.is_file() and file.read(4) == b"PAR1" and file.read(1) < b" "
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def list_parts(path: Path) -> dict[Path, dict[str, str | None]]:
    """Each part, with the `key=value` folders from `path` down to it."""
    if not path.is_dir():
        return {path: {}}
    inner = path.resolve()
    while "=" in inner.name or inner.name == "data":  # a partition of a managed table is no more reliable
        _refuse_managed(inner := inner.parent)
    parts: dict[Path, dict[str, str | None]] = {}
    for root, folders, names in os.walk(path, followlinks=True):
        _refuse_managed(folder := Path(root))
        folders[:] = sorted(name for name in folders if name[0] != "." and (name[0] != "_" or "=" in name))
        pairs = (name.split("=", 1) for name in (path.name, *folder.relative_to(path).parts) if "=" in name)
        keys = {unquote(key): None if value in _NULL else unquote(value) for key, value in pairs}
        files = (folder / name for name in sorted(names) if name[0] not in "._")
        parts |= {file: keys for file in files if is_parquet(file)}
    if not parts:
        raise InputError(f"The folder {path} holds no Parquet file. Name the table itself.")
    if odd := [
        file for file in parts if file.suffix.lower() not in _SUFFIXES and _LEFT_OVER.search(file.name)
    ]:
        raise InputError(
            f"{odd[0]} looks like a copy, or an unfinished part. Move it out of {path}, or rename it."
        )
    return parts


def _refuse_managed(folder: Path) -> None:
    for mark, (kind, library) in _MANAGED.items():
        if any(folder.glob(mark)):
            raise InputError(
                f"{folder} is {kind}, whose files may hold rows that were deleted or replaced. Load it with "
                f"{library} and pass the frame, or export it as plain Parquet."
            )
