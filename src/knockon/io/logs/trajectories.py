"""Which row follows which, and how episodes end."""

from dataclasses import dataclass, replace

import numpy as np

from knockon.data.codes import combine
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.io.logs.layout import Layout
from knockon.io.tables.column import Column
from knockon.io.times.timeline import Timeline


@dataclass(frozen=True)
class Trajectories:
    successor: np.ndarray
    terminal: np.ndarray
    last: np.ndarray
    """A unit's last row in an episode."""
    notes: list[str]


def split_at_terminals(line: Timeline, terminal: np.ndarray) -> Timeline:
    """One agent's unbroken record starts a new episode after each terminal row."""
    order = np.argsort(line.step, kind="stable")
    episode = np.empty_like(line.episode)
    episode[order] = np.cumsum(terminal[order]) - terminal[order]
    first = line.step[order][np.searchsorted(episode[order], episode)]
    ids = np.arange(1, episode.max() + 2).astype(str).astype(object)
    return replace(line, episode=episode, episode_ids=ids, step=line.step - first, slip=None)


def follow(
    layout: Layout, roles: Roles, flags: Column | None, ends: str | None, together: bool
) -> Trajectories:
    """`together` says that units share an episode's fate, even if this is the only episode."""
    rows = len(layout.unit)
    successor, last = np.full(rows, -1, np.int32), np.ones(rows, bool)
    if not roles.time:
        return Trajectories(successor, np.zeros(rows, bool), last, [])
    path = combine(layout.episode, layout.unit)
    order = np.argsort(path, kind="stable")
    continues = np.diff(path[order]) == 0
    before, after = order[:-1][continues], order[1:][continues]
    adjacent = layout.step[after] == layout.step[before] + 1
    successor[before[adjacent]], last[before] = after[adjacent], False
    if len(adjacent) > 10 and adjacent.mean() < 0.1:
        raise InputError(
            f"Units seldom have rows at two consecutive values of {roles.time!r}. If their timestamps differ "
            "within a step, set `step_length`; if each has times of its own, name the units as `episode`."
        )
    if flags is None:
        if ends is None:
            _require_equal_lengths(layout, last, by_unit=not together and len(layout.episode_ids) == 1)
        terminal = last & (ends == "terminal")
    else:
        terminal = flags.flags()[layout.position]
        early = np.zeros(rows, bool)
        early[layout.position] = terminal & ~last
        flags.refuse(
            early, "the same unit has later rows in that episode. Give them an `episode` of their own."
        )
    notes = []
    if gaps := int((~adjacent).sum()):
        notes.append(f"Steps are missing in {gaps:,} place(s). No transition spans a gap.")
    if late := int(last.sum() - (layout.step == 0).sum()):
        notes.append(
            f"{late:,} time(s), a unit joins after its episode's first step, and so has no starting state."
        )
    return Trajectories(successor, terminal, last, notes)


def _require_equal_lengths(layout: Layout, last: np.ndarray, by_unit: bool) -> None:
    lengths = 1 + layout.wall_step[last if by_unit else np.append(np.diff(layout.episode) > 0, True)]
    if lengths.min() < lengths.max():
        raise InputError(
            f"{'Units' if by_unit else 'Episodes'} last from {lengths.min()} to {lengths.max()} steps, "
            "and the log does not "
            "say why they stop. Name a `terminal` column, or set `ends` to terminal (nothing more is earned) "
            "or to cutoff (only the recording stopped)."
        )
