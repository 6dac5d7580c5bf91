"""Compressed files, other encodings and workbooks, all turned into plain UTF-8 text."""

import bz2
import csv
import gzip
import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from knockon.data import limits
from knockon.errors import InputError
from knockon.io.tables.column import spelled
from knockon.io.tables.table import the_one_with

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1252", "cp1250", "cp1251", "cp1254", "cp932", "gb18030", "big5hkscs", "cp949", "mac-roman"]
"""Among more, a lone € or £ passes for Hebrew or Thai."""
_CHUNK = 2**20


def write_plain(path: Path, plain: Path, expected: Sequence[str]) -> str:
    """Writes the table in `path` to `plain`, and says what form it had."""
    with plain.open("w", encoding="utf-8", newline="") as out:
        if path.suffix.lower() in WORKBOOKS:
            sheet, rows = _sheet(path, expected)
            csv.writer(out, lineterminator="\n").writerows(map(spelled, row) for row in rows)
            return f"sheet {sheet!r}"
        with open_text(path) as text:
            shutil.copyfileobj(text, out, _CHUNK)
            return text.encoding.upper().removesuffix("-SIG")


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    import chardet

    try:
        with _open_bytes(path) as stream:
            packed = path.suffix.lower() in (*_OPENERS, ".zip")
            read = partial(stream.read, _CHUNK if packed else -1)
            chunks = list(islice(iter(read, b""), _most_unpacked(path) // _CHUNK + 1))
        _require_modest(path, sum(map(len, chunks)))
        data = b"".join(chunks)
        limits.require(data.count(b"\n"), limits.ROWS, f"lines in {path}", "Use fewer episodes.")
        encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
        yield io.TextIOWrapper(io.BytesIO(data), encoding or "binary")
    except (UnicodeError, LookupError):
        raise InputError(f"{path} is not text in one encoding. Give CSV in UTF-8, Parquet or xlsx.") from None
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"Cannot unpack {path}: {error}. Export it again.") from None


def _open_bytes(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return _OPENERS.get(path.suffix.lower(), open)(path, "rb")
    with zipfile.ZipFile(path) as archive:
        files = [file for file in archive.infolist() if not (file.is_dir() or "__MACOSX" in file.filename)]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise InputError(
                f"{path} must hold one table and need no password. Unpack it and name the table."
            )
        return archive.open(files[0])


def _most_unpacked(path: Path) -> int:
    return max(limits.UNPACKED_BYTES, limits.PACKING_RATIO * path.stat().st_size)


def _require_modest(path: Path, size: int) -> None:
    limits.require(
        size, _most_unpacked(path), f"bytes packed in {path}", "Unpack it yourself, or save it as Parquet."
    )


def _sheet(path: Path, expected: Sequence[str]) -> tuple[str, list[list[Any]]]:
    """The one sheet that has the expected columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            _require_small_sheets(path)
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
                for name in book.sheet_names
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path} as a workbook: {error}. Save it again as xlsx or CSV."
        ) from None
    tops = {name: [str(cell) for row in rows[:50] for cell in row] for name, rows in sheets.items() if rows}
    return (name := the_one_with(expected, tops, path, "sheet")), sheets[name]


def _require_small_sheets(path: Path) -> None:
    """The reader allocates a sheet's whole rectangle, so one far cell can exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        _require_modest(path, sum(file.file_size for file in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                xml = archive.read(name)
                letters = set(re.findall(rb' r="([A-Z]{1,3})\d', xml))
                width = max(
                    (sum((c - 64) * 26**k for k, c in enumerate(word[::-1])) for word in letters), default=0
                )
                height = max(map(int, re.findall(rb'<row r="(\d{1,10})"', xml)), default=0)
                way_out = "Delete stray cells far from the table, or save it as CSV."
                limits.require(width * height, limits.SHEET_CELLS, f"cells in a sheet of {path}", way_out)
