"""Dates and times, however they are spelled."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from knockon.data.codes import renumber
from knockon.data.column import Column
from knockon.errors import InputError

DAY = 86_400_000_000
"""In microseconds, as all moments and lengths here."""

_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d\d)\b")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MOMENT = re.compile(
    rf"(?i)\d{{4}}[-/.]\d\d?[-/.]\d|(19|20)\d\d-(W?\d\d)$|\d\d?:\d\d|\d\d? ?[ap]m$|{_YEAR_LAST.pattern}"
    rf"|(\w+,? )?(\d\d?\w{{0,2}}[-. ]+{_MONTH}|{_MONTH}[-. ]+\d)"
)
_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}


@dataclass(frozen=True)
class Moments:
    """The distinct moments of a column, in microseconds from 1970, and each row's position among them."""

    codes: np.ndarray
    local: np.ndarray
    """As the clock on the wall showed."""
    instant: np.ndarray
    """In UTC where the offset is written, so that steps stay even when the clocks change."""


def read_moments(column: Column, date_order: str | None) -> Moments | None:
    """None unless the column holds dates or times."""
    if column.values.dtype.kind == "M":
        column.refuse(np.isnat(column.values), "every row needs a date or time.")
        codes, distinct = renumber(column.values.astype("datetime64[us]").view(np.int64))
        return Moments(codes, distinct, distinct)
    levels = column.levels or ()
    if sum(bool(_MOMENT.match(text)) for text in levels[:100]) * 2 <= len(levels[:100]):
        return None
    day_first = _day_first(column, levels, date_order)
    parsed = [_parse(text, day_first) for text in levels]
    problem = "it is not a date or time like the others. Write it as 2024-01-31 09:00."
    column.refuse(np.array([moment is None for moment in parsed])[column.values], problem)
    known = [moment for moment in parsed if moment]
    local = np.array([moment.replace(tzinfo=None) for moment in known], "datetime64[us]").astype(np.int64)
    offset = np.array([moment.utcoffset() or 0 for moment in known], "timedelta64[us]").astype(np.int64)
    return Moments(column.values, local, local - offset)


def shown_order(column: Column) -> str | None:
    """The order of day and month, if a day past the 12th shows it."""
    first, second = _leading_pairs(column.levels or ()).T > 12
    return "day-first" if first.any() else "month-first" if second.any() else None


def _leading_pairs(levels: Sequence[str]) -> np.ndarray:
    pairs = [match.groups() if (match := _YEAR_LAST.match(text)) else (0, 0) for text in levels]
    return np.array(pairs, int).reshape(-1, 2)


def _day_first(column: Column, levels: Sequence[str], date_order: str | None) -> bool:
    pairs = _leading_pairs(levels)
    first, second = pairs.T
    if date_order is None and not (pairs > 12).any():
        problem = "the day or the month could come first. Set `date_order` to day-first or month-first."
        column.refuse((first != second)[column.values], problem)
    day_first = date_order == "day-first" if date_order else bool((first > 12).any())
    order = "day-first" if day_first else "month-first"
    column.refuse(
        ((second if day_first else first) > 12)[column.values], f"it is not a {order} date like the others."
    )
    return day_first


def _parse(text: str, day_first: bool) -> datetime | None:
    if not _MOMENT.match(text):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # of zone names such as CET, which leave the time as written
            return parser.parse(
                text, default=datetime(1970, 1, 1), dayfirst=day_first and bool(_YEAR_LAST.match(text))
            )
    except (ValueError, OverflowError):
        return None


def parse_length(text: str, option: str) -> int:
    """A length such as 30min, 1h, 1d or week."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)? ?([a-z]+?)s?", str(text).strip().lower())
    if (
        not match
        or match[2] not in _SECONDS
        or not (length := round(float(match[1] or 1) * _SECONDS[match[2]] * 1e6))
    ):
        raise InputError(f"`{option}` must be a length of time such as 30min, 1h, 1d or 1w, not {text!r}.")
    return length
