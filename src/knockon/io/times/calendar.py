"""Which times count as steps. Months are unequal, 202401 follows 202312, and Monday follows Friday.

Of the readings that fit every time in the log, the one that leaves the fewest steps missing is taken.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np

from knockon.data.dates import DAY, Instants

HOUR = DAY // 24
_WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # from 1970-01-01
_PACKED = {
    "%Y%m": "YYYYMM",
    "%Y%m%d": "YYYYMMDD",
    "%Y%m%d%H": "YYYYMMDDhh",
    "%Y%m%d%H%M": "YYYYMMDDhhmm",
    "%Y%m%d%H%M%S": "YYYYMMDDhhmmss",
    "%Y%j": "YYYYDDD",
    "%y%m": "YYMM",
    "%y%m%d": "YYMMDD",
    "%m%Y": "MMYYYY",
    "%d%m%Y": "DDMMYYYY",
    "%m%d%Y": "MMDDYYYY",
    "%H%M": "hhmm",
    "%H%M%S": "hhmmss",
}
_MOST_MISSING = 0.25
"""A reading that skips closed times, or unpacks numbers, must fill all but this share of its steps."""


class Count(NamedTuple):
    ticks: np.ndarray
    """For each time: a count in which equal waits are equally many steps."""
    meaning: str = ""

    @property
    def missing(self) -> float:
        steps = whole_steps(np.diff(np.sort(self.ticks)))
        return np.inf if steps is None else float(steps.sum() - len(steps))

    @property
    def dense(self) -> bool:
        return self.missing <= _MOST_MISSING * len(self.ticks)


class Calendar(NamedTuple):
    times: np.ndarray
    """The distinct numbers or instants of a whole log, in order."""
    reading: Count

    @classmethod
    def of_moments(cls, moments: Instants, length: int | None) -> Self:
        """With the `length` of a step, the ticks count steps."""
        times, first = np.unique(moments.instant, return_index=True)
        return cls(times, _best(_of_moments(moments.local[first], times, length)))

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> Self:
        times = np.unique(numbers)
        plain = Count(times)
        others = (each for each in _of_numbers(times) if each.dense) if plain.missing else ()
        return cls(times, _best([plain, *others]))

    def ticks(self, times: np.ndarray) -> np.ndarray:
        return self.reading.ticks[np.searchsorted(self.times, times).clip(max=len(self.times) - 1)]


def whole_steps(waits: np.ndarray) -> np.ndarray | None:
    """Each wait in steps of the shortest; None if the times are uneven."""
    if not len(waits) or waits.min() <= 0:
        return None if len(waits) else waits
    ratio = waits / waits.min()
    whole = ratio.round()
    even = (abs(ratio - whole) < 0.05).all() and (whole == 1).mean() >= 0.25 and whole.sum() < 2**31
    return whole if even else None


def _best(readings: Iterator[Count] | list[Count]) -> Count:
    return min(readings, key=lambda reading: reading.missing)


def _of_moments(
    local: np.ndarray, instant: np.ndarray, length: int | None, dated: bool = True
) -> list[Count]:
    """Unless the times are `dated`, their weekdays are not known."""
    if length:  # a longer step takes a clock change into itself
        even = instant if length <= HOUR else local
        readings = [Count(np.round((even - even.min()) / length))]
    else:
        months = local.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
        even = local if Count(local).missing < Count(instant).missing == np.inf else instant
        readings = [Count(even), Count(months, "months")]
    if length is None or length <= DAY:
        readings += [each for each in [_open_times(local, dated)] if each.meaning and each.dense]
    return readings


def _open_times(local: np.ndarray, dated: bool) -> Count:
    """Weekdays and times of day that the log passes again and again, and never has, are not steps."""
    day, clock = np.divmod(local, DAY)
    passed = (day.max() - np.arange(7)) // 7 - (day.min() - 1 - np.arange(7)) // 7
    skipped = np.where(np.bincount(day % 7, minlength=7) == 0, passed, 0)
    closed = skipped > 1
    closed[2:4] |= dated and skipped[2:4].all()  # one weekend is enough
    counted = day // 7 * (7 - closed.sum()) + np.cumsum(~closed)[day % 7]
    slots, slot = np.unique(clock, return_inverse=True)
    shut = [f"{name}s" for name in np.array(_WEEKDAYS)[closed]] if dated else ["closed days"][: closed.sum()]
    if 1.5 * len(slots) > len(local):  # the times of day do not recur
        return Count(local)
    if np.ptp(np.diff(slots, append=slots[0] + DAY)):
        shut.append("the hours that no day has")
    meaning = f"{' and '.join(shut)} are not steps" if shut else ""
    return Count(counted * len(slots) + slot, meaning)


def _of_numbers(times: np.ndarray) -> Iterator[Count]:
    if (
        times[0] >= 1900 and times[-1] < 2100 and (times % 1).any()
    ):  # 2023.4 is a quarter, and 2023.12 a month
        quarters = np.isin(np.round(10 * (times % 1), 6), (1, 2, 3, 4)).all()
        times = np.round((10 if quarters else 100) * times, 6)
    if (times % 1).any() or times[0] < 0 or times[-1] > 2**53:
        return
    whole = times.astype(np.int64)
    for layout, name in _PACKED.items():
        if (local := _unpacked(whole, layout)) is not None:
            ticks, meaning = _best(_of_moments(local, local, None))
            yield Count(ticks, "; ".join(filter(None, [f"written as {name}", meaning])))
    for base, usual, most, name in ((10, 4, 4, "YYYYQ"), (100, 52, 53, "YYYYWW")):
        year, part = np.divmod(whole, base)
        if year[0] >= 1900 and year[-1] < 2100 and part.max() <= most:
            first, last = np.ones(200, int), np.full(200, usual)
            np.minimum.at(first, year - 1900, part)
            np.maximum.at(last, year - 1900, part)
            yield Count((np.cumsum(last - first + 1) - last)[year - 1900] + part, f"written as {name}")
    per_day = 86_400_000 if whole[0] > 1e11 else 86_400 if whole[0] > 1e8 else 1  # Unix times, or days
    if whole[-1] / per_day < 1e6:
        local = whole * (DAY // per_day)
        yield _best(_of_moments(local, local, None, dated=per_day > 1))


def _unpacked(whole: np.ndarray, layout: str) -> np.ndarray | None:
    width, moments = len(_PACKED[layout]), []
    for number in whole.tolist():
        try:
            moments.append(datetime.strptime(text := str(number).zfill(width), layout))
        except ValueError:
            return None
        if moments[-1].strftime(layout) != text or not 1900 <= moments[-1].year < 2100:
            return None
    return Instants.of(moments).local
