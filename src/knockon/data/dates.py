"""Dates and times, however they are spelled."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import islice
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np

from knockon.data.codes import factorise
from knockon.errors import InputError

DAY = 86_400_000_000
"""In microseconds, as all moments and lengths here."""
ORDERS = ("day-first", "month-first", "month-year")

Refuse = Callable[[np.ndarray, str], None]
"""Raises if any text is marked, with this problem."""

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](?:\d{4}|\d\d)\b")
_MONTH_AND_NUMBER = re.compile(rf"(?i)({_MONTH})[-. ']+(\d\d)")
_TIME_OF_DAY = r"\d\d?:\d\d|\d\d? ?[ap]m$"
_MOMENT = re.compile(
    rf"(?i)\d{{4}}[-/.]\d\d?[-/.]\d|{_TIME_OF_DAY}|{_YEAR_LAST.pattern}"
    rf"|(\w+,? )?(\d\d?\w{{0,2}}[-. ]*{_MONTH}|{_MONTH}[-. ']+\d)"
)
_YEAR, _PART = r"(?P<year>(?:19|20)\d\d)", r"(?P<part>Q[1-4]|W\d\d?|M?(?:0?[1-9]|1[0-2]))"
_PERIODS = [
    re.compile(f"(?i){form}") for form in (rf"{_YEAR}(?:[-/ ]|(?=\D)){_PART}", rf"{_PART}[-/ ]{_YEAR}")
]
_UNTIL = re.compile(r"/(?=\d{4}-)|\s(?:-|to)\s|\s?[–—]\s?|(?<=^\d\d:\d\d)-|(?<=^\d:\d\d)-")
_ZONES = {
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
}
_ZONES = {name: 3600 * hours for name, hours in (_ZONES | {"CST": -6, "EEST": 3, "BST": 1, "JST": 9}).items()}
_SECONDS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}


class Instants(NamedTuple):
    """In microseconds from 1970."""

    local: np.ndarray
    """As the clock on the wall showed."""
    instant: np.ndarray
    """In UTC where the offset is known, so that steps stay even when the clocks change."""
    zoned: bool = False

    @classmethod
    def of(cls, moments: Sequence[datetime], time_zone: str | None = None) -> Self:
        """A moment with no offset is already in `time_zone`, and any other is moved there."""
        if time_zone:
            zone = ZoneInfo(time_zone)
            moments = [
                each.astimezone(zone) if each.tzinfo else each.replace(tzinfo=zone) for each in moments
            ]
        local = np.array([each.replace(tzinfo=None) for each in moments], "datetime64[us]").astype(np.int64)
        offset = np.array([each.utcoffset() or 0 for each in moments], "timedelta64[us]").astype(np.int64)
        return cls(local, local - offset, any(each.tzinfo for each in moments))


def holds_dates(texts: Iterable[str | None]) -> bool:
    """Whether most of the first texts are dates or times, or all are weeks, months or quarters."""
    first = list(islice(filter(None, texts), 100))
    mostly = 2 * sum(bool(_MOMENT.match(text)) for text in first) > len(first)
    return mostly or (bool(first) and all(map(_period, first)))


def is_time_of_day(text: str) -> bool:
    return bool(re.match(_TIME_OF_DAY, text, re.IGNORECASE))


def has_year(text: str) -> bool:
    return bool(re.search(rf"(?i)\d{{4}}|{_YEAR_LAST.pattern}|\d[-. ]*{_MONTH}[-. ]*\d\d(?!:)", text))


def resolution(text: str) -> str:
    """The period that a date stands for: year, quarter, month, week or day; "" for a moment."""
    if match := _PERIODS[0].fullmatch(text) or _PERIODS[1].fullmatch(text):
        return {"Q": "quarter", "W": "week"}.get(match["part"][0].upper(), "month")
    if re.fullmatch(rf"(?i)({_MONTH}[-. ,]+)?\d{{4}}|{_MONTH}-\d\d", text):
        return "year" if text.isdecimal() else "month"
    return "" if re.search(rf"(?i){_TIME_OF_DAY}", text) else "day"


def parse_moments(texts: Sequence[str], date_order: str | None, refuse: Refuse) -> list[datetime]:
    shown = shown_order(texts)
    first, second = _leading_pairs(texts).T
    if (order := date_order or shown) in (None, "month-year"):
        problem = "the day or the month could come first. Set `date_order` to day-first or month-first."
        refuse(first != second, problem)
    refuse((second if order == "day-first" else first) > 12, f"it is not a {order} date like the others.")
    parsed = [_parse(text, order) for text in texts]
    problem = "it is not a date or time like the others. Write it as 2024-01-31 09:00."
    refuse(np.array([moment is None for moment in parsed], bool), problem)
    return [moment for moment in parsed if moment]


def as_datetimes(
    values: np.ndarray, name: str, date_order: str | None, time_zone: str | None = None
) -> np.ndarray:
    """A column of text, with None for a gap, as local datetime64."""
    codes, levels = factorise(values)
    known = np.array([text is not None for text in levels], bool)
    texts = [text for text in levels if text is not None]

    def refuse(bad: np.ndarray, problem: str) -> None:
        if bad.any():
            raise InputError(f"{name} has {texts[bad.argmax()][:60]!r}: {problem}")

    moments = np.full(len(levels), np.datetime64("NaT", "us"))
    moments[known] = Instants.of(parse_moments(texts, date_order, refuse), time_zone).local
    return moments[codes]


def shown_order(texts: Sequence[str]) -> str | None:
    """The order that the dates show: a day past the 12th, or months that follow each other in Dec-23,
    Jan-24."""
    if texts and all(map(_MONTH_AND_NUMBER.fullmatch, texts)):
        by_month, by_day = (_spread(texts, *reading) for reading in (("month-year", "M"), (None, "D")))
        return "month-year" if by_month < by_day else None
    first, second = _leading_pairs(texts).T > 12
    return "day-first" if first.any() else "month-first" if second.any() else None


def _spread(texts: Sequence[str], order: str | None, unit: str) -> float:
    """How many of the shortest wait the dates span, if they are read in this order."""
    parsed = [_parse(text, order) for text in texts]
    waits = np.diff(np.unique(np.array(parsed, f"datetime64[{unit}]")).astype(np.int64))
    return np.inf if None in parsed or not len(waits) else waits.sum() / waits.min() + waits.min() / 100


def _leading_pairs(texts: Sequence[str]) -> np.ndarray:
    pairs = [match.groups() if (match := _YEAR_LAST.match(text)) else (0, 0) for text in texts]
    return np.array(pairs, int).reshape(-1, 2)


def _period(text: str) -> datetime | None:
    """The start of a week, month or quarter such as 2024-W07, 02/2024 or 2024Q1."""
    if not (match := _PERIODS[0].fullmatch(text) or _PERIODS[1].fullmatch(text)):
        return None
    year, kind, count = int(match["year"]), match["part"][0].upper(), int(match["part"].lstrip("QqWwMm"))
    if kind == "W":
        return datetime.fromordinal(date.fromisocalendar(year, 1, 1).toordinal() + 7 * (count - 1))
    return datetime(year, 3 * count - 2 if kind == "Q" else count, 1)


@lru_cache(2**14)  # rules meet the same dates at every step of a rollout
def _parse(text: str, order: str | None) -> datetime | None:
    """Of a range, the start; or the end, where only that has a year."""
    if len(ends := _UNTIL.split(text)) == 2 and _MOMENT.match(ends[1]):
        text = ends[has_year(ends[1]) and not has_year(ends[0]) and not is_time_of_day(ends[1])]
    if not _MOMENT.match(text):
        return _period(text)
    if order == "month-year" and (match := _MONTH_AND_NUMBER.fullmatch(text)):
        text = f"1 {match[1]} {match[2]}"
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser
    text = re.sub(r"(GMT|UTC)(?=[-+]\d)| \(\D+\)$", "", text)  # dateutil would turn the sign of GMT-0500
    day_first = order == "day-first" and bool(_YEAR_LAST.match(text))
    try:
        with warnings.catch_warnings(action="ignore"):  # of other zone names, which are left as written
            return parser.parse(text, default=datetime(1970, 1, 1), dayfirst=day_first, tzinfos=_ZONES)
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


def iso_text(moments: np.ndarray) -> np.ndarray:
    """2024-03-01, or 2024-03-01 09:00:00, as objects; fractions of a second only where there are any."""
    known = moments[~np.isnat(moments)]
    for unit in ("D", "s", "us"):
        rounded = moments.astype(f"datetime64[{unit}]")
        if (known.astype(rounded.dtype) == known).all():
            break
    return np.array(
        [text if text == "NaT" else text.replace("T", " ") for text in rounded.astype(str).tolist()], object
    )
