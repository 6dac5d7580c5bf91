"""Each row's episode and step."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from knockon.data.codes import combine, renumber
from knockon.data.column import Column, iso_text
from knockon.data.dates import DAY, Moments, parse_length, read_moments
from knockon.data.roles import Roles
from knockon.errors import InputError

_MONDAY = 4 * DAY  # 1970 began on a Thursday


@dataclass(frozen=True)
class Timeline:
    episode: np.ndarray
    episode_ids: np.ndarray
    step: np.ndarray
    time: np.ndarray | None = None
    """What a rule sees: numbers, or ISO text."""
    clock: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


def read_timeline(table: Mapping[str, Column], roles: Roles, rows: int) -> Timeline:
    zeros = np.zeros(rows, np.int32)
    line = Timeline(zeros, np.array(["1"], object), zeros)
    if roles.episode:
        line = Timeline(*read_episodes(table[roles.episode], roles.date_order), zeros)
    if not roles.time:
        return line
    if moments := read_moments(table[roles.time], roles.date_order):
        return _from_moments(line, moments, roles)
    if roles.episode_length or roles.step_length:
        raise InputError(
            f"`episode_length` and `step_length` cut timestamps, but column {roles.time!r} holds none. "
            "Write its values as 2024-01-31 09:00."
        )
    time = _counter(table[roles.time])
    return _stepped(replace(line, time=time), *renumber(time))


def read_episodes(column: Column, date_order: str | None) -> tuple[np.ndarray, np.ndarray]:
    codes, ids = column.ids()
    if moments := read_moments(column, date_order):
        _, first, rank = np.unique(moments.instant, return_index=True, return_inverse=True)
        return rank.astype(np.int32)[moments.codes], _text(moments.local[first])
    return codes, ids


def _text(local: np.ndarray) -> np.ndarray:
    text = iso_text(local.astype("datetime64[us]"))
    if local.min() >= 0 and 0 < local.max() < DAY:  # times of day with no date
        return np.array([moment[11:] for moment in text], object)
    return text


def _counter(column: Column) -> np.ndarray:
    """Numbers, also behind a common word as in t1, t2."""
    stems = {re.sub(r"\d+$", "", text) for text in column.levels or ()}
    if len(stems) == 1 and (stem := stems.pop())[:1].isalpha():
        column = replace(column, levels=[text.removeprefix(stem) for text in column.levels or ()])
    try:
        time = column.numbers()
    except InputError as error:
        cause = str(error).rpartition(" Correct")[0] or error
        raise InputError(f"`time` must hold numbers, dates or times of day. {cause}") from None
    column.refuse(np.isnan(time), "every row needs a time.")
    return time


def _from_moments(line: Timeline, moments: Moments, roles: Roles) -> Timeline:
    local, instant = moments.local, moments.instant
    if roles.step_length:
        excess = (local - _MONDAY) % parse_length(roles.step_length, "step_length")
        local, instant = local - excess, instant - excess
    if roles.episode_length:
        rank, starts = renumber(
            local - (local - _MONDAY) % parse_length(roles.episode_length, "episode_length")
        )
        line = replace(line, episode=rank[moments.codes], episode_ids=_text(starts))
    clock = (local % DAY / DAY)[moments.codes] if np.ptp(local % DAY) else None
    line = replace(line, time=_text(local)[moments.codes], clock=clock)
    if roles.step_length:
        ticks = np.round(
            ((local if clock is None else instant) - local.min())
            / parse_length(roles.step_length, "step_length")
        )
        return replace(line, step=_from_zero(line.episode, ticks.astype(np.int64)[moments.codes]))
    rank, ticks = renumber(instant if clock is not None else _calendar(local))
    return _stepped(line, rank[moments.codes], ticks)


def _calendar(local: np.ndarray) -> np.ndarray:
    """Months are unequal, so monthly dates are counted in months."""
    distinct = np.unique(local)
    if len(distinct) > 1 and np.diff(distinct).min() >= 28 * DAY and (np.diff(distinct) % (7 * DAY)).any():
        months = local.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
        if len(np.unique(months)) == len(distinct):
            return months
    return local


def _stepped(line: Timeline, rank: np.ndarray, times: np.ndarray) -> Timeline:
    """The shortest wait is one step, if the other waits are whole numbers of it."""
    frame = combine(line.episode, rank)
    example = np.empty(frame.max() + 1, np.intp)
    example[frame] = np.arange(len(frame))
    episode, within = line.episode[example], np.diff(line.episode[example]) == 0
    waits = np.diff(times[rank[example]])[within].astype(np.float64)
    steps, notes = np.ones(len(example), np.int64), []
    if len(waits):
        ratio = waits / waits.min()
        whole = ratio.round()
        if (abs(ratio - whole) < 0.05).all() and (whole == 1).mean() >= 0.25 and whole.sum() < 2**31:
            steps[1:][within] = whole
        else:
            notes = [
                "The times are unevenly spaced, so each one in an episode counts as the next step. "
                "Set `step_length` for steps of equal length."
            ]
    return replace(line, step=_from_zero(episode, np.cumsum(steps))[frame], notes=notes)


def _from_zero(episode: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    first = np.full(episode.max() + 1, ticks.max())
    np.minimum.at(first, episode, ticks)
    if (step := ticks - first[episode]).max() >= 2**31:
        raise InputError("An episode has over two billion steps. Set a longer `step_length`.")
    return step.astype(np.int32)
