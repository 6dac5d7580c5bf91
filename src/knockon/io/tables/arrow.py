"""Typed columns. Those of pandas, polars, Arrow and Parquet all come this way, and so are read alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.data.codes import LONGEST_EXACT
from knockon.data.spelling import as_number, tidy
from knockon.errors import InputError
from knockon.io.tables.column import Column, spelled

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def from_frame(name: str, source: str, data: Any) -> Column:
    """A pandas or polars series, or an Arrow array."""
    if hasattr(data, "iloc"):
        values = data.cat.categories if (categorical := data.dtype == "category") else data
        if values.dtype.kind == "O":  # text, periods, intervals or a mixture
            codes, levels = data.factorize(use_na_sentinel=False)
            column = Column.coded(name, source, codes, list(map(spelled, levels)))
            return ordered(
                replace(column, categorical=categorical),
                values.tolist() if categorical and data.cat.ordered else (),
            )
    try:
        chunked = hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc")
        return from_arrow(name, source, pa.chunked_array(data) if chunked else pa.array(data))
    except pa.ArrowException as error:
        raise InputError(f"Cannot read column {name!r} of {source}: {error}. Give numbers or text.") from None


def from_arrow(name: str, source: str, array: Any) -> Column:
    kind = array.type
    if "uuid" in str(kind):
        return Column.coded(name, source, np.arange(len(array)), list(map(spelled, array.to_pylist())))
    if isinstance(kind, pa.BaseExtensionType):
        return from_arrow(name, source, _whole(array).storage)
    if pa.types.is_dictionary(kind):
        if _is_text(kind.value_type):
            array = array.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
        column = replace(from_arrow(name, source, array.cast(array.type.value_type)), categorical=True)
        return ordered(column, _whole(array).dictionary.to_pylist() if kind.ordered else ())
    if pa.types.is_nested(kind):
        raise InputError(f"Column {name!r} of {source} holds nested values. Give each its own column.")
    if pa.types.is_decimal(kind):  # through text, which rounds as a person's numbers do
        exact = kind.scale == 0 and kind.precision > 15
        return from_arrow(name, source, array.cast(pa.string()).cast(pa.string() if exact else pa.float64()))
    if pa.types.is_timestamp(kind) and kind.tz:
        return _with_offsets(name, source, array)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Column(name, source, _datetimes(array))
    if pa.types.is_duration(kind):
        return Column(name, source, with_gaps(array.cast(pa.int64())) / _PER_SECOND[kind.unit])
    if pa.types.is_floating(kind):
        return Column(name, source, with_gaps(array))
    if pa.types.is_integer(kind) and not (array.null_count and abs(_numpy(array)).max() > LONGEST_EXACT):
        return Column(name, source, with_gaps(array))
    if pa.types.is_boolean(kind) and not array.null_count:
        return Column(name, source, _numpy(array.cast(pa.int8())) == 1)
    return as_levels(name, source, array)


def ordered(column: Column, levels: Sequence[Any]) -> Column:
    """Ordered words get codes from 1, so that a rule compares them in their order and not by the alphabet."""
    codes = {tidy(spelled(level)): at + 1.0 for at, level in enumerate(levels) if level is not None}
    return replace(column, codes=codes) if any(as_number(level) is None for level in codes) else column


def as_levels(name: str, source: str, array: Any) -> Column:
    """As text, with no Python string for each row."""
    codes, levels = _encoded(
        array.cast(pa.large_string())
        if _is_text(array.type)
        else array.cast(pa.large_binary())
        if "binary" in str(array.type)
        else array
    )
    return Column.coded(name, source, codes, list(map(spelled, levels.to_pylist())))


def with_gaps(array: Any) -> np.ndarray:
    """Numbers, with NaN for null."""
    values = _numpy(array)
    return np.where(_null(array), np.nan, values) if array.null_count else values


def _is_text(kind: pa.DataType) -> bool:
    return "string" in str(kind) or pa.types.is_null(kind)


def _whole(array: Any) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _numpy(array: Any) -> np.ndarray:
    """0 for null. Arrow's own `to_numpy` imports pandas, which takes longer than reading a small log."""
    whole = _whole(array)
    dtype = np.dtype(str(whole.type).replace("halffloat", "half").replace("float", "single"))
    values = np.frombuffer(whole.buffers()[1] or b"", dtype, len(whole), whole.offset * dtype.itemsize)
    return np.where(_null(whole), 0, values) if whole.null_count else values


def _null(array: Any) -> np.ndarray:
    return _numpy(pc.is_null(array).cast(pa.int8())) == 1


def _encoded(array: Any) -> tuple[np.ndarray, pa.Array]:
    encoded = _whole(array).dictionary_encode("encode")
    return _numpy(encoded.indices), encoded.dictionary


def _datetimes(array: Any) -> np.ndarray:
    moments = _numpy(array.cast(pa.timestamp("us"), safe=False).cast(pa.int64())).view("datetime64[us]")
    return np.where(_null(array), np.datetime64("NaT"), moments) if array.null_count else moments


def _with_offsets(name: str, source: str, array: Any) -> Column:
    """As a CSV file has them: the time on the wall, and its offset."""
    codes, distinct = _encoded(array)
    local, utc = _datetimes(pc.local_timestamp(distinct)), _datetimes(distinct)
    minutes = (local.view(np.int64) - utc.view(np.int64)) // 60_000_000
    texts = [
        f"{moment}{'-' if offset < 0 else '+'}{abs(offset) // 60:02}:{abs(offset) % 60:02}" if moment else ""
        for moment, offset in zip(local.tolist(), minutes.tolist(), strict=True)
    ]
    return Column(name, source, codes, texts, zone=array.type.tz)
