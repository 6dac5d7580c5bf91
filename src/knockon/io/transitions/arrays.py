"""Loose transitions, laid out as episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.data import limits
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.io.logs.action_column import FEW
from knockon.io.logs.layout import scrambled_rank
from knockon.io.tables.column import Column
from knockon.io.tables.values import column_of
from knockon.io.transitions.order import Transitions, by_environment, without_resets
from knockon.io.transitions.spaces import Columns, spread, spread_actions

_ROLES = ("state", "action", "reward", "next_state", "terminal", "cutoff", "start", "propensity")


def read_arrays(
    start_states: Any, names: Sequence[str] | None, autoreset: bool | None, **keywords: Any
) -> Log:
    """The keywords are those of `Log.from_transitions`."""
    given = {role: keywords.pop(role) for role in _ROLES}
    if np.ndim(given["reward"]) == 2 and np.shape(given["reward"])[1] > 1:  # steps × environments
        shape = np.shape(given["reward"])
        given = {
            role: None if values is None else _end_to_end(values, role, shape)
            for role, values in given.items()
        }
    columns = {role: _vector(role, given[role]) for role in _ROLES[4:] if given[role] is not None}
    reward = _vector("reward", given["reward"]).numbers()
    flags = {role: columns[role].flags() for role in ("terminal", "cutoff", "start") if role in columns}
    moves = Transitions(
        spread(given["state"], names=names),
        spread_actions(given["action"]),
        reward,
        spread(given["next_state"], names=names),
        flags.get("terminal", np.zeros(len(reward), bool)),
        flags.get("cutoff", np.zeros(len(reward), bool)),
        flags.get("start"),
        columns["propensity"].numbers() if "propensity" in columns else None,
    )
    moves, turns = by_environment(moves)
    moves, resets = without_resets(moves, autoreset)
    if keywords["action_type"] is None and _several_choices(moves.action):
        keywords["action_type"] = "labels"
    return as_log(
        moves, None if start_states is None else spread(start_states, names=names), turns + resets, **keywords
    )


def as_log(moves: Transitions, start_states: Columns | None, notes: list[str], **keywords: Any) -> Log:
    table, start, guesses = _as_table(moves, start_states)
    log = Log.from_table(
        table,
        action=list(moves.action),
        outcome="reward",
        covariates=list(moves.state),
        episode="episode",
        time="step",
        terminal="terminal",
        propensity=None if moves.propensity is None else "propensity",
        **keywords,
    )
    source = f"{len(moves.reward):,} transitions"
    return replace(log, start=start[log.position], source=source, notes=(*log.notes, *notes, *guesses))


def _vector(name: str, values: Any) -> Column:
    array = np.asarray(values)
    return column_of(name, "the transitions", array[:, 0] if array.shape[1:] == (1,) else array)


def _end_to_end(values: Any, role: str, shape: tuple[int, ...]) -> Any:
    if isinstance(values, Mapping):
        return {key: _end_to_end(part, role, shape) for key, part in values.items()}
    if isinstance(values, list) and isinstance(values[0], Mapping):
        return {key: _end_to_end([each[key] for each in values], role, shape) for key in values[0]}
    if isinstance(values, list) and isinstance(values[0], tuple):
        return {
            f"{role.removeprefix('next_')}_{at}": _end_to_end(list(part), role, shape)
            for at, part in enumerate(zip(*values, strict=True))
        }
    if np.shape(values)[:2] != shape:
        raise InputError(
            f"`reward` has the shape {shape}, of steps × environments, so `{role}` must begin with it too."
        )
    return np.concatenate(np.swapaxes(values, 0, 1))


def _several_choices(action: Columns) -> bool:
    """Whether these are the whole numbers of a MultiDiscrete or MultiBinary space."""
    if len(action) < 2 or not all(
        each.dtype.kind in "biu" and len(np.unique(each)) <= FEW for each in action.values()
    ):
        return False
    return len(np.unique(np.column_stack(list(action.values())), axis=0)) <= limits.LABELS


def _as_table(
    moves: Transitions, start_states: dict[str, np.ndarray] | None
) -> tuple[dict[str, np.ndarray], np.ndarray, list[str]]:
    """The transitions, with a closing row for each cut-off and given state; which rows start; and notes."""
    count, continues = len(moves.reward), moves.continues()
    heads = np.append(True, ~continues[:-1])
    if continues.any():
        episode = np.cumsum(heads) - 1
    else:
        episode = scrambled_rank(
            [
                *moves.state.values(),
                *moves.next_state.values(),
                moves.reward,
                *moves.action.values(),
                moves.terminal,
            ],
            count,
        )
    step = np.arange(count) - np.flatnonzero(heads)[np.cumsum(heads) - 1]
    cut = np.flatnonzero(~continues & ~moves.terminal)
    given = start_states or {name: values[:0] for name, values in moves.state.items()}
    if given.keys() != moves.state.keys():
        raise InputError(
            "`start_states` must have one row for each starting state, with the same parts as `state`."
        )
    starts = len(next(iter(given.values())))

    def padded(values: np.ndarray) -> np.ndarray:
        gap = np.full(len(cut) + starts, np.nan if values.dtype.kind in "biuf" else None)
        return np.concatenate([values, gap])

    table = {
        name: np.concatenate([values, moves.next_state[name][cut], given[name]])
        for name, values in moves.state.items()
    }
    table |= {name: padded(values) for name, values in (moves.action | {"reward": moves.reward}).items()}
    table["episode"] = np.concatenate([episode, episode[cut], episode.max() + 1 + np.arange(starts)])
    table["step"] = np.concatenate([step, step[cut] + 1, np.zeros(starts, int)])
    table["terminal"] = padded(moves.terminal) == 1
    if moves.propensity is not None:
        table["propensity"] = padded(moves.propensity)
    first = np.zeros(count, bool) if starts else heads if moves.start is None else moves.start
    start = np.concatenate([first, np.zeros(len(cut), bool), np.ones(starts, bool)])
    if not start.any():
        raise InputError("`start` is true for no transition. Mark those whose state is a starting state.")
    guessed = moves.start is None and not starts and not continues.any() and len(cut) > 0
    note = (
        "The transitions do not form episodes, so every state counts as a starting state. "
        "Set `start` or `start_states` to change that."
    )
    return table, start, [note] * guessed
