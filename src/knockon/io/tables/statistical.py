"""The data files of Stata, SPSS, SAS and R, with their value labels."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from knockon.data.codes import as_text, renumber
from knockon.data.spelling import as_number
from knockon.errors import InputError
from knockon.extras import extra
from knockon.io.tables.column import Column
from knockon.io.tables.table import Table, the_one_with
from knockon.io.tables.values import column_of

PACKAGES = {".dta": "Stata", ".sas7bdat": "SAS", ".xpt": "SAS"}
PACKAGES |= dict.fromkeys((".sav", ".zsav", ".por"), "SPSS") | dict.fromkeys((".rds", ".rda", ".rdata"), "R")
_READERS = {".zsav": "sav", ".xpt": "xport"}
_NO_ANSWER = re.compile(
    r"(?i)\W*(do(n.?t| not) know|missing|no (answer|response)|not (applicable|answered|asked|stated))\b"
)
_PERHAPS_NO_ANSWER = re.compile(r"(?i)\W*(refus\w+|dk|unknown|n/?a|not (known|available))\b")
"""These count only where their code stands apart from the others, as 99 and -1 do."""
_R_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}

Labels = Mapping[Any, str]


def open_statistical(path: Path, expected: Sequence[str]) -> Table:
    package = PACKAGES[path.suffix.lower()]
    library = extra("rdata" if package == "R" else "pyreadstat", "stats")
    try:
        with warnings.catch_warnings(action="ignore"):  # of R classes that are read as their plain values
            if package == "R":
                columns, labels = _read_r(library, path, expected)
            else:
                read = getattr(library, f"read_{_READERS.get(path.suffix.lower(), path.suffix.lower()[1:])}")
                columns, meta = read(str(path), output_format="dict")
                labels = meta.variable_value_labels
                columns |= {
                    name: np.array(columns[name], np.float32)
                    for name, kind in meta.readstat_variable_types.items()
                    if kind == "float" and not any(hasattr(value, "year") for value in columns[name][:1000])
                }
    except InputError:
        raise
    except Exception as error:  # neither library has one class for a damaged file
        raise InputError(f"Cannot read {path} as a file of {package}: {error}. Save it again.") from None
    header = list(map(str, columns))

    def fetch(wanted: list[int], text: set[int]) -> list[Column]:
        named = (column_of(header[at], str(path), _plain(columns[header[at]])) for at in wanted)
        return [_labelled(column, labels.get(column.name, {})) for column in named]

    return Table(str(path), package, header, fetch)


def _plain(values: Any) -> Any:
    """A list of numbers with None for gaps becomes an array."""
    if getattr(values, "shape", ())[1:] == (1,):  # as R's scale() leaves it
        return np.ravel(values)
    numbers = isinstance(values, list) and all(isinstance(value, int | float | None) for value in values)
    return np.array(values, np.float64) if numbers else values


def _labelled(column: Column, labels: Labels) -> Column:
    """A column whose values all have labels is categories, which keep their codes. Others stay numbers."""
    if not labels or column.values.dtype.kind not in "iuf" or column.levels is not None:
        return column
    values = column.numbers()
    present = np.unique(values[~np.isnan(values)])
    doubtful = [
        code for code, label in labels.items() if _NO_ANSWER.match(label) or _PERHAPS_NO_ANSWER.match(label)
    ]
    answers = np.setdiff1d(present, doubtful)
    gaps = [
        code
        for code in np.intersect1d(present, doubtful).tolist()
        if _NO_ANSWER.match(labels[code]) or code < 0 or code > answers.max(initial=-np.inf) + 1
    ]
    values, whole = (
        np.where(np.isin(values, gaps), np.nan, values),
        bool(np.isin(present, list(labels)).all()),
    )
    listed = [
        f"{as_text(code)} ({labels[code]}) as {'a gap' if code in gaps else 'that number'}"
        for code in (gaps if whole else np.intersect1d(present, list(labels)).tolist())
    ]
    remark = f"In {column.name!r}, read {', '.join(listed[:6])}." if listed else ""
    if not whole:
        return replace(column, values=values, remark=remark)
    codes, distinct = renumber(np.nan_to_num(values, nan=np.inf))
    names = [labels.get(code, "") for code in distinct.tolist()]
    if len(set(names)) < len(names):
        names = [
            name and f"{name} ({as_text(code)})" for name, code in zip(names, distinct.tolist(), strict=True)
        ]
    column = replace(Column.coded(column.name, column.source, codes, names), categorical=True, remark=remark)
    known = {name: code for name, code in zip(column.levels or (), distinct.tolist(), strict=False) if name}
    digits = all(name[:1].isdigit() and as_number(name) is not None for name in known)
    return column if digits else replace(column, codes=known)


def _read_r(
    rdata: Any, path: Path, expected: Sequence[str]
) -> tuple[Mapping[str, Any], Mapping[str, Labels]]:
    def labelled(values: Any, attributes: Mapping[str, Any]) -> Any:
        if (values := _gaps(values)).dtype.kind != "f":
            return values
        low, high = attributes.get("na_range", (np.inf, np.inf))
        unanswered = np.isin(values, attributes.get("na_values", [])) | ((values >= low) & (values <= high))
        return _Labelled(np.where(unanswered, np.nan, values), attributes.get("labels"))

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": lambda columns, _: _Frame(columns),
        "Date": lambda days, _: _since_1970(_gaps(days) * 86_400),
        "POSIXct": _r_moments,
        "difftime": lambda values, found: _gaps(values) * _R_SECONDS[str(found["units"][0])],
        "integer64": lambda bits, _: np.ma.masked_equal(np.asarray(bits).view(np.int64), -(2**63)),
        "haven_labelled": labelled,
        "labelled": labelled,
        "factor": _r_factor,
        "ordered": partial(_r_factor, ordered=True),
    }
    parsed = rdata.parser.parse_file(path)
    convert = partial(rdata.conversion.convert, constructor_dict=constructors, default_encoding="utf8")
    found, node = {}, parsed.object
    if node.info.type.name != "LIST":
        found[path.stem] = convert(parsed)
    while node.info.type.name == "LIST":  # a workspace, which may also hold models and functions
        (value, rest), symbol = node.value, node.tag.referenced_object or node.tag
        if value.info.type.name == "VEC":
            with suppress(NotImplementedError, AssertionError):
                found[symbol.value.value.decode()] = convert(replace(parsed, object=value))
        node = rest
    frames = {str(name): frame for name, frame in found.items() if isinstance(frame, _Frame)}
    frame = frames[the_one_with(expected, frames, path, "data frame")]
    labels = {name: column.labels for name, column in frame.items() if isinstance(column, _Labelled)}
    return {name: column.values if name in labels else column for name, column in frame.items()}, labels


class _Frame(dict[str, Any]):
    """An R data frame, which may be one of several objects in its file."""


class _Labelled:
    """A column as R's haven package keeps it."""

    def __init__(self, values: np.ndarray, labels: Any) -> None:
        names = [] if labels is None else next(iter(labels.coords.values())).values.tolist()
        self.values, self.labels = values, dict(zip(np.ravel(labels).tolist(), names, strict=False))


def _gaps(values: Any) -> np.ndarray:
    return np.ma.filled(values.astype(np.float64), np.nan) if values.dtype.kind in "iuf" else values


def _since_1970(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("datetime64[us]")


def _r_factor(codes: Any, attributes: Mapping[str, Any], ordered: bool = False) -> Any:
    import pyarrow as pa

    levels = pa.array(
        [None if level is None else str(level) for level in attributes["levels"].tolist()], pa.string()
    )
    return pa.DictionaryArray.from_arrays(pa.array(np.ma.asarray(codes) - 1), levels, ordered=ordered)


def _r_moments(seconds: Any, attributes: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return pa.chunked_array([pa.array(_since_1970(_gaps(seconds)), pa.timestamp("us", zone))])
