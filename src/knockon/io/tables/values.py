"""A column from whatever holds its values in memory."""

import sys
from typing import Any

import numpy as np

from knockon.data.codes import LONGEST_EXACT, factorise
from knockon.errors import InputError
from knockon.io.tables.column import Column, spelled


def column_of(name: str, source: str, data: Any) -> Column:
    """From a list, an array or a column of a frame."""
    if type(data).__module__.startswith("pandas") and not hasattr(data, "iloc"):  # an index or an array
        data = sys.modules["pandas"].Series(data)
    kind = getattr(data, "dtype", None)
    typed = any(hasattr(data, mark) for mark in ("__arrow_c_stream__", "__arrow_c_array__", "iloc"))
    if typed and not isinstance(kind, np.dtype) and not str(kind).startswith(("Sparse", "Object")):
        from knockon.io.tables.arrow import from_frame

        return from_frame(name, source, data)
    try:
        values = np.asarray(data)
        if values.ndim != 1:
            raise TypeError
        if np.ma.is_masked(data):
            values = np.array(data.tolist(), object)
        elif isinstance(data, list | tuple) and values.dtype == float and (abs(values) > LONGEST_EXACT).any():
            values = np.array(data, object)  # long ids, with NaN for their gaps
        if values.dtype.kind == "m":
            return Column(name, source, values / np.timedelta64(1, "s"))
        if values.dtype.kind in "biufM":
            return Column(name, source, values)
        codes, levels = factorise(values.astype(str) if values.dtype.kind == "S" else values)
    except (TypeError, ValueError):
        raise InputError(f"Column {name!r} of {source} must hold one number or text for each row.") from None
    return Column.coded(name, source, codes, list(map(spelled, levels)))
