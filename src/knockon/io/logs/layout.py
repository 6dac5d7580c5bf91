"""The canonical order of a table's rows, which is the same however the table was shuffled."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from knockon.data.codes import combine, factorise, renumber
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.io.tables.column import Column
from knockon.io.times.timeline import Timeline


@dataclass(frozen=True)
class Layout:
    """Arrays in the order of episode, step and unit."""

    position: np.ndarray
    """Where each row stands in the table."""
    unit: np.ndarray
    unit_ids: np.ndarray
    episode: np.ndarray
    episode_ids: np.ndarray
    step: np.ndarray
    frame: np.ndarray
    clock: np.ndarray | None
    wall_step: np.ndarray
    """The step as the clock on the wall counts it, so that a day with a clock change is as long as any."""
    columns: dict[str, np.ndarray]
    """The unit, episode and time as a rule sees them."""


def lay_out(
    table: Mapping[str, Column], roles: Roles, line: Timeline, content: Iterable[np.ndarray] | None
) -> Layout:
    """With no unit column, `content` orders the rows, each its own unit; None means one agent."""
    frame = combine(line.episode, line.step)
    if roles.unit:
        unit, unit_ids = table[roles.unit].ids()
    elif content is None:
        unit, unit_ids = np.zeros(len(frame), np.int32), np.array(["1"], object)
    else:
        unit = combine(frame, scrambled_rank(content, len(frame)))
        unit_ids = np.arange(1, len(frame) + 1).astype(f"U{len(str(len(frame)))}")
    key = frame.astype(np.int64) * len(unit_ids) + unit
    position = np.argsort(key, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(key[position]) == 0)):
        raise _repeated(table, roles, *position[repeats[0] : repeats[0] + 2])
    unit, episode = unit[position], line.episode[position]
    columns = {
        name: ids[codes]
        for name, ids, codes in ((roles.unit, unit_ids, unit), (roles.episode, line.episode_ids, episode))
        if name
    }
    clock = None if line.clock is None else line.clock[position]
    if clock is not None:
        columns.setdefault("clock", clock)
    if roles.time and line.time is not None:
        columns[roles.time] = line.time[position]
    return Layout(
        position,
        unit,
        unit_ids,
        episode,
        line.episode_ids,
        line.step[position],
        frame[position],
        clock,
        (line.step if line.slip is None else line.step + line.slip)[position],
        columns,
    )


def content_rank(content: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Ranks rows by their values, column after column. Equal rows share a rank."""
    rank = np.zeros(rows, np.int32)
    for values in content:
        if values.dtype == object:
            codes, levels = factorise(values)
            values = renumber(np.array([level or "" for level in levels], object))[0][codes]
        rank = combine(rank, renumber(values)[0])
        if rank.max() == rows - 1:
            break
    return rank


def scrambled_rank(content: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """A place for each row that the content fixes but does not predict.

    Ties and folds go by this order, so it must not sort by outcome.
    """
    place = np.empty(rows, np.int32)
    place[np.argsort(content_rank(content, rows), kind="stable")] = np.random.default_rng(0).permutation(rows)
    return place


def _repeated(table: Mapping[str, Column], roles: Roles, first: int, second: int) -> InputError:
    keys = [table[name] for name in (roles.unit, roles.episode, roles.time) if name]
    shared = ", ".join(f"{column.name} {column.cell(second)!r}" for column in keys)
    unnamed = [f"`{role}`" for role in ("unit", "episode", "time") if not getattr(roles, role)]
    way_out = f", or name the column that tells them apart as {' or '.join(unnamed)}" if unnamed else ""
    cut = f" in one step of {roles.step_length}" if roles.step_length else ""
    if roles.time and re.search(r"[ T]0?[0-3]:\d\d(:\d\d)?$", keys[-1].cell(second)):
        way_out += ". If the clocks went back then, write the times with their offsets, as in 01:00-04:00"
    return InputError(
        f"Data rows {first + 1} and {second + 1} of {keys[0].source} are duplicates: "
        f"both have {shared}{cut}. "
        f"Keep one row for each unit, episode and step{way_out}."
    )
