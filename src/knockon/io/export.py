"""Writing a table for people and their spreadsheets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from knockon.data.codes import as_text, factorise
from knockon.errors import InputError
from knockon.io.files import atomic_path
from knockon.policies.sql import connect, identifier, literal

_FORMULA = re.compile(r"(?![-+]?[\d.]+([eE][-+]?\d+)?\Z)(\s*[-=+@]|[\t\r])")
_FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}


def write_table(path: str | os.PathLike[str], columns: Mapping[str, Any]) -> None:
    """CSV, TSV or Parquet, by the suffix. In CSV and TSV, a would-be formula gets a leading '."""
    if Path(path).suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot write a table to {path}: the name must end in .csv, .tsv or .parquet.")
    with atomic_path(path) as temporary:
        write_in_place(temporary, columns)


def write_in_place(path: Path, columns: Mapping[str, Any]) -> None:
    """As `write_table`, for a caller that renames the file itself."""
    suffix = path.suffix.lower()
    for_people = suffix != ".parquet"
    arrays, cells = {}, []
    for at, (name, values) in enumerate(columns.items()):
        arrays[f"c{at}"] = array = _plain(np.ravel(values), for_people)
        cell = _without_point(f"c{at}") if for_people and array.dtype.kind == "f" else f"c{at}"
        cells.append(f"{cell} AS {identifier(_defused(name) if for_people else name)}")
    with connect(files=True) as db:
        db.register("arrays", arrays)
        try:
            db.execute(
                f"COPY (SELECT {', '.join(cells)} FROM arrays) TO {literal(str(path.absolute()))} "
                f"({_FORMATS[suffix]}, USE_TMP_FILE false)"
            )
        except duckdb.Error as error:
            raise OSError(str(error).splitlines()[0]) from None


def _plain(values: np.ndarray, defuse: bool) -> np.ndarray:
    """Numbers as they are, and anything else as text, with None for a gap."""
    if values.dtype.kind in "biuf":
        return values
    codes, distinct = factorise(values)
    texts = ["" if value is None or value != value else as_text(value) for value in distinct]
    return np.array([(_defused(text) if defuse else text) or None for text in texts], object)[codes]


def _defused(text: str) -> str:
    return "'" + text if _FORMULA.match(text) else text


def _without_point(number: str) -> str:
    """SQL that spells 7 and not 7.0."""
    whole = f"{number} = trunc({number}) AND abs({number}) < 1e18"
    return f"CASE WHEN {whole} THEN {number}::BIGINT::VARCHAR ELSE {number}::VARCHAR END"
