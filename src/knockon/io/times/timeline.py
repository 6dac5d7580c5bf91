"""Each row's episode and step."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from knockon.data import dates
from knockon.data.codes import combine, renumber
from knockon.data.dates import DAY, Instants, iso_text, parse_length
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.io.tables.column import Column
from knockon.io.times.calendar import Calendar, whole_steps

_MONDAY = 4 * DAY  # 1970 began on a Thursday


@dataclass(frozen=True)
class Timeline:
    episode: np.ndarray
    episode_ids: np.ndarray
    step: np.ndarray
    time: np.ndarray | None = None
    """What a rule sees: numbers, or ISO text."""
    clock: np.ndarray | None = None
    slip: np.ndarray | None = None
    """The steps by which clock changes have put the wall clock ahead, since the episode began."""
    calendar: Calendar | None = None
    meaning: str = ""
    """How the times were read, in words."""
    notes: list[str] = field(default_factory=list)


def read_timeline(
    table: Mapping[str, Column], roles: Roles, rows: int, calendar: Calendar | None = None
) -> Timeline:
    """The parts of a larger log are read by the `calendar` of the whole."""
    zeros = np.zeros(rows, np.int32)
    line = Timeline(zeros, np.array(["1"], object), zeros)
    if roles.episode:
        line = Timeline(*read_episodes(table[roles.episode], roles), zeros)
    if not roles.time:
        return line
    if found := _read_moments(table[roles.time], roles):
        return _from_moments(line, *found, roles, calendar)
    if roles.episode_length or roles.step_length:
        raise InputError(
            f"`episode_length` and `step_length` cut timestamps, but column {roles.time!r} holds none. "
            "Write its values as 2024-01-31 09:00."
        )
    time = _counter(table[roles.time])
    codes, times = renumber(time)
    calendar = calendar or Calendar.of_numbers(times)
    line = replace(line, time=time, calendar=calendar, meaning=calendar.reading.meaning)
    return _stepped(line, codes, calendar.ticks(times))


def read_episodes(column: Column, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    codes, ids = column.ids()
    if found := _read_moments(column, roles):
        codes, moments = found
        _, first, rank = np.unique(moments.instant, return_index=True, return_inverse=True)
        return rank.astype(np.int32)[codes], _text(moments.local[first])
    return codes, ids


def with_date_order(roles: Roles, table: Mapping[str, Column]) -> Roles:
    """Where the dates settle their order, it is kept for rules and tables that see only a few of them."""
    texts = (list(filter(None, column.levels or ())) for column in table.values())
    shown = {dates.shown_order(each) for each in texts if dates.holds_dates(each)} - {None}
    return roles if roles.date_order or len(shown) != 1 else replace(roles, date_order=shown.pop())


def _read_moments(column: Column, roles: Roles) -> tuple[np.ndarray, Instants] | None:
    """Each row's position among the distinct moments, and those.

    None unless the column holds dates or times.
    """
    if column.values.dtype.kind == "M":
        column.refuse(np.isnat(column.values), "every row needs a date or time.")
        codes, local = renumber(column.values.astype("datetime64[us]").view(np.int64))
        if roles.time_zone:
            return codes, Instants.of(local.astype("datetime64[us]").tolist(), roles.time_zone)
        return codes, Instants(local, local)
    if column.levels is None or not dates.holds_dates(column.levels):
        return None
    parsed = dates.parse_moments(
        column.levels, roles.date_order, lambda bad, problem: column.refuse(bad[column.values], problem)
    )
    moments = Instants.of(parsed, roles.time_zone)
    if not (moments.local % DAY).any():  # a day is the same day in every zone
        moments = Instants(moments.local, moments.local)
    days, dated = (
        np.unique(moments.local // DAY),
        roles.date_order == "month-year" or any(map(dates.has_year, column.levels)),
    )
    if not dated and np.diff(days).max(initial=0) > 365 - np.ptp(days) > 0:
        problem = "the dates have no year, and seem to run past a New Year. Write it as 2024-01-31."
        column.refuse(np.ones(len(column), bool), problem)
    return column.values, moments


def _text(local: np.ndarray) -> np.ndarray:
    text = iso_text(local.astype("datetime64[us]"))
    if local.min() >= 0 and 0 < local.max() < DAY:  # times of day with no date
        return np.array([moment[11:] for moment in text], object)
    return text


def _counter(column: Column) -> np.ndarray:
    """Numbers, also behind a common word as in t1, t2, or after a year as in 2023-52."""
    levels = column.levels or ()
    stems = {re.sub(r"\d+$", "", text) for text in levels}
    if len(stems) == 1 and (stem := stems.pop())[:1].isalpha():
        column = replace(column, levels=[text.removeprefix(stem) for text in levels])
    elif levels and all(re.fullmatch(r"(19|20)\d\d[-/]\d\d", text) for text in levels):
        column = replace(column, levels=[text[:4] + text[5:] for text in levels])
    try:
        time = column.numbers()
    except InputError as error:
        cause = str(error).rpartition(" Correct")[0] or error
        raise InputError(f"`time` must hold numbers, dates or times of day. {cause}") from None
    column.refuse(np.isnan(time), "every row needs a time.")
    return time


def _from_moments(
    line: Timeline, codes: np.ndarray, moments: Instants, roles: Roles, calendar: Calendar | None
) -> Timeline:
    local, instant, zoned = moments
    length = parse_length(roles.step_length, "step_length") if roles.step_length else None
    if length:
        excess = (local - _MONDAY) % length
        local, instant = local - excess, instant - excess
    if roles.episode_length:
        rank, starts = renumber(
            local - (local - _MONDAY) % parse_length(roles.episode_length, "episode_length")
        )
        line = replace(line, episode=rank[codes], episode_ids=_text(starts))
    calendar = calendar or Calendar.of_moments(Instants(local, instant), length)
    offset, ticks = local - instant, calendar.ticks(instant)
    zone = "local time" if offset.any() else "UTC; `time_zone` makes it local"
    line = replace(
        line,
        time=_text(local)[codes],
        clock=(local % DAY / DAY)[codes] if np.ptp(local % DAY) else None,
        calendar=calendar,
        meaning="; ".join(filter(None, [f"in {zone}" * zoned, calendar.reading.meaning])),
    )
    if length:
        line = replace(line, step=_from_zero(line.episode, ticks.astype(np.int64)[codes]))
    else:
        line = _stepped(line, codes, ticks)
    return replace(line, slip=_slip(line, local[codes], offset[codes])) if np.ptp(offset) else line


def _slip(line: Timeline, local: np.ndarray, offset: np.ndarray) -> np.ndarray | None:
    first = np.zeros(len(line.episode_ids), np.intp)
    first[line.episode[line.step == 0]] = np.flatnonzero(line.step == 0)
    waited, change = (values - values[first][line.episode] for values in (local, offset))
    if not (usual := (line.step > 0) & (change == 0)).any():
        return None
    length = np.median(waited[usual] / line.step[usual])
    counted_by_instant = abs(waited - change - length * line.step) < abs(change) / 2
    return np.round(change * counted_by_instant / length).astype(np.int32)


def _stepped(line: Timeline, codes: np.ndarray, ticks: np.ndarray) -> Timeline:
    """The shortest wait within an episode is one step, if the other waits are whole numbers of it."""
    rank, ticks = renumber(ticks)
    frame = combine(line.episode, rank := rank[codes])
    example = np.empty(frame.max() + 1, np.intp)
    example[frame] = np.arange(len(frame))
    episode, within = line.episode[example], np.diff(line.episode[example]) == 0
    steps, waits = np.ones(len(example), np.int64), whole_steps(np.diff(ticks[rank[example]])[within])
    steps[1:][within] = 1 if waits is None else waits
    uneven = (
        "The times are unevenly spaced, so each one in an episode counts as the next step. "
        "Set `step_length` for steps of equal length."
    )
    return replace(line, step=_from_zero(episode, np.cumsum(steps))[frame], notes=[uneven] * (waits is None))


def _from_zero(episode: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    first = np.full(episode.max() + 1, ticks.max())
    np.minimum.at(first, episode, ticks)
    if (step := ticks - first[episode]).max() >= 2**31:
        raise InputError("An episode has over two billion steps. Set a longer `step_length`.")
    return step.astype(np.int32)
