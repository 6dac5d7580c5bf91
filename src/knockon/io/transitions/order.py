"""Which transition leads into which, also where several environments were stepped side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from knockon.data.codes import factorise, hashed
from knockon.errors import InputError
from knockon.io.transitions.spaces import RESERVED, Columns

_MOST_ENVIRONMENTS = 4096
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Transitions:
    """One entry for each transition."""

    state: Columns
    action: Columns
    reward: np.ndarray
    next_state: Columns
    terminal: np.ndarray
    cutoff: np.ndarray
    start: np.ndarray | None
    propensity: np.ndarray | None

    def __post_init__(self) -> None:
        if not len(self.reward) or not self.state or self.state.keys() != self.next_state.keys():
            raise InputError(
                "There must be at least one transition, and `state` and "
                "`next_state` must have the same parts."
            )
        if clash := [name for name in self.state if name in (*RESERVED, *self.action)]:
            raise InputError(f"A part of the state may not be called {clash[0]!r}. Rename it with `names`.")
        for role, held in vars(self).items():
            for values in held.values() if isinstance(held, dict) else [held]:
                if values is not None and len(values) != len(self.reward):
                    raise InputError(
                        f"`{role}` has {len(values):,} entries, but `reward` has {len(self.reward):,}."
                    )

    def take(self, rows: np.ndarray) -> Self:
        def some(held: Columns | np.ndarray | None) -> Columns | np.ndarray | None:
            if isinstance(held, dict):
                return {name: values[rows] for name, values in held.items()}
            return None if held is None else held[rows]

        return replace(self, **{name: some(getattr(self, name)) for name in self.__dataclass_fields__})  # type: ignore[arg-type]

    @cached_property
    def keys(self) -> np.ndarray:
        """2 × transitions: a hash of each state, and of each next state."""
        both = (np.concatenate([values, self.next_state[name]]) for name, values in self.state.items())
        numbers = (each if each.dtype.kind in "biuf" else factorise(each)[0] for each in both)
        return hashed(numbers, 2 * len(self.reward)).reshape(2, -1)

    def continues(self, stride: int = 1) -> np.ndarray:
        """Whether each leads into the one `stride` later.

        In shuffled data, chance matches form no episodes.
        """
        (now, then), count = self.keys, len(self.reward)
        following = np.arange(stride, count + stride) % count
        free = ~self.terminal & ~self.cutoff & (following >= stride)
        if self.start is not None:
            free &= ~self.start[following]
        if not free.any():
            return free
        match, chance = (
            then == now[following],
            (then == np.random.default_rng(0).permutation(now))[free].mean(),
        )
        return free & match & (match[free].mean() - chance >= 0.4 * (1 - chance))


def by_environment(moves: Transitions) -> tuple[Transitions, list[str]]:
    """Transitions that take turns among several environments, put in order of environment."""
    (now, then), count = moves.keys, len(moves.reward)
    tried = min(count // 2, 1000)
    strides = range(1, min(count // 4, _MOST_ENVIRONMENTS) + 1)
    stride = max(
        strides, key=lambda step: np.count_nonzero(then[:tried] == now[step : step + tried]), default=1
    )
    if stride == 1 or moves.continues().any() or not moves.continues(stride).any():
        return moves, []
    note = f"The transitions take turns among {stride:,} environments."
    return moves.take(np.argsort(np.arange(count) % stride, kind="stable")), [note]


def without_resets(moves: Transitions, autoreset: bool | None) -> tuple[Transitions, list[str]]:
    """After an episode ends, a vector environment spends a step on resetting: from the last state, for
    nothing."""
    reset = np.zeros(len(moves.reward), bool) if autoreset is False else _possible_resets(moves)
    if autoreset and not reset.any():
        raise InputError(
            "autoreset=True, but no step resets after an episode's end. Pass the truncations as `cutoff`."
        )
    if not reset.any():
        return moves, []
    (now, then), often_nothing = moves.keys, np.mean(moves.reward[~reset] == 0) > 1 - _NEARLY_ALL
    if autoreset is None and often_nothing and now[0] in now[reset] and moves.continues().any():
        return moves, []  # they leave from where the first episode began, so they are first steps
    if autoreset is None and often_nothing and now[0] not in then[reset]:
        raise InputError(
            "After each episode's end comes a step from its last state, with a reward "
            "of 0. Set autoreset=True if "
            "a vector environment resets on that step, or False if it is the next episode's first."
        )
    if moves.start is not None:
        moves = replace(moves, start=moves.start | np.roll(moves.start & reset, 1))
    note = f"{reset.sum():,} steps on which a vector environment only reset were left out."
    return moves.take(np.flatnonzero(~reset)), [note]


def _possible_resets(moves: Transitions) -> np.ndarray:
    (now, then), ended = moves.keys, moves.terminal | moves.cutoff
    idle, in_order = (moves.reward == 0) & ~ended, moves.continues().any()
    for ends in (ended, moves.terminal):
        after = np.append(False, ends[:-1] & (then[:-1] == now[1:])) if in_order else np.isin(now, then[ends])
        if _NEARLY_ALL * ends[:-1].sum() <= (idle & after).sum() <= ends.sum():
            return idle & after
    return np.zeros(len(now), bool)
