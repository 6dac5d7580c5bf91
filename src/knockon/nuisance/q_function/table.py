"""Where states recur: the sparse table of what each label earned in each state, and where it led."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from knockon.data.actions import ActionSpace, Labels
from knockon.data.codes import hashed, state_keys
from knockon.data.log import Log
from knockon.data.rows import Rows
from knockon.nuisance.q_function.process import Process

NEW_STATES = 0.1
"""States recur if the next is new with at most this chance: the share that were seen once (Good 1953)."""


def keys_of(log: Log, process: Process) -> np.ndarray:
    """One for each row's state. The raw covariates count, since features merge rare categories."""
    return state_keys(log.columns, log.roles.covariates, len(log)) + hashed(process.states.T, len(log))


def states_recur(keys: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.unique(keys, return_counts=True)[1] == 1) <= NEW_STATES * len(keys))


class Moves(NamedTuple):
    """The distinct (state, label, next state) of some rows, each with sums over its rows."""

    state: np.ndarray
    label: np.ndarray
    following: np.ndarray
    goes_on: np.ndarray
    """Whether a next state was seen."""
    sums: np.ndarray
    """Moves × (rows, `earns`, the reward, its square, `moves`, `start`)."""
    columns: Mapping[str, np.ndarray]
    """Of one of the rows."""

    @classmethod
    def of(cls, log: Log, process: Process) -> Self:
        keys, goes_on = keys_of(log, process), process.successor >= 0
        following = np.where(goes_on, keys[process.successor], 0)
        halves = (half for each in (keys, following) for half in each.view(np.uint32).reshape(-1, 2).T)
        kinds = hashed([*halves, log.actions, process.followed, goes_on], len(log))
        first, kind = np.unique(kinds, return_index=True, return_inverse=True)[1:]
        earned = process.earns * process.reward
        by_row = (
            process.followed,
            process.earns,
            earned,
            earned * process.reward,
            process.moves * process.followed,
            process.start,
        )
        sums = np.column_stack([np.bincount(kind, each) for each in by_row])
        columns = {name: values[first] for name, values in log.columns.items()}
        return cls(keys[first], log.actions[first], following[first], goes_on[first], sums, columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        *arrays, columns = zip(*parts, strict=True)
        joined = {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}
        return cls._make([*map(np.concatenate, arrays), joined])

    def take(self, kept: np.ndarray) -> "Moves":
        columns = {name: values[kept] for name, values in self.columns.items()}
        return Moves._make([*(each[kept] for each in self[:5]), columns])


@dataclass(frozen=True, eq=False)
class Table:
    """A cell is a state with a label whose reward and sequel were both seen.

    One last state stands for all those with no cell. From it the log goes on as from any of its rows.
    """

    moves: Moves
    labels: int
    own: int
    """The moves after so many are lent by another part of the log, to fill this part's gaps."""

    @classmethod
    def of(cls, parts: Sequence[Moves], space: ActionSpace) -> Self:
        assert isinstance(space, Labels)
        moves = Moves.joined(parts)
        return cls(moves, len(space.labels), len(moves.state))

    @classmethod
    def of_log(cls, log: Log, process: Process) -> Self:
        return cls.of([Moves.of(log, process)], log.space)

    def filled_from(self, other: Self, whole_states: bool = False) -> Self:
        """With the `other`'s cells where this has none: in any state, or only in states that it lacks."""
        lent = other.moves._replace(sums=other.moves.sums * [1, 1, 1, 1, 1, 0])
        state = self.state_of(lent.state)
        lacking = state == self.anywhere if whole_states else self.cell_of(state, lent.label) < 0
        return type(self)(Moves.joined([self.moves, lent.take(lacking)]), self.labels, self.own)

    @property
    def anywhere(self) -> int:
        return len(self.keys)

    @property
    def keys(self) -> np.ndarray:
        """Of the states that have cells, in order."""
        return self._layout[0]

    @property
    def state(self) -> np.ndarray:
        """Of each cell."""
        return self._layout[1] // self.labels

    @property
    def label(self) -> np.ndarray:
        return self._layout[1] % self.labels

    def place(self, log: Log, process: Process) -> tuple[np.ndarray, np.ndarray]:
        """Each row's state, and its cell or −1."""
        state = self.state_of(keys_of(log, process))
        return state, np.where(process.followed, self.cell_of(state, log.actions), -1)

    def state_of(self, keys: np.ndarray) -> np.ndarray:
        return np.where((found := _place(self.keys, keys)) < 0, self.anywhere, found)

    def cell_of(self, state: np.ndarray, label: np.ndarray) -> np.ndarray:
        """-1 where there is none."""
        return _place(self._layout[1], state * self.labels + label)

    @cached_property
    def sums(self) -> np.ndarray:
        """As those of `Moves`, but sums × cells."""
        return np.array([self._by_cell(each) for each in self.moves.sums.T])

    @property
    def rows(self) -> np.ndarray:
        return self.sums[0]

    @cached_property
    def lent(self) -> np.ndarray:
        return self._by_cell(np.arange(len(self._cell)) >= self.own) > 0

    @cached_property
    def reward(self) -> np.ndarray:
        return self.sums[2] / self.sums[1]

    @cached_property
    def onward(self) -> sparse.csr_array:
        """Cells × states: the chance of each next state. What is left is that of an end."""
        moves, cell = self.moves, self._cell
        kept = (cell >= 0) & moves.goes_on & (moves.sums[:, 4] > 0)
        chances = moves.sums[kept, 4] / self.sums[4, cell[kept]]
        ends = cell[kept], self.state_of(moves.following[kept])
        return sparse.csr_array((chances, ends), (len(self.state), self.anywhere + 1))

    @cached_property
    def start(self) -> np.ndarray:
        return np.bincount(self.state_of(self.moves.state), self.moves.sums[:, 5], self.anywhere + 1)

    @cached_property
    def behaviour(self) -> sparse.csr_array:
        """States × cells: the log's own chances."""
        weight, cells = self.sums[1], np.arange(len(self.state))
        chances = np.r_[weight / np.bincount(self.state, weight)[self.state], weight / weight.sum()]
        return sparse.csr_array(
            (chances, (np.r_[self.state, 0 * cells + self.anywhere], np.r_[cells, cells]))
        )

    @cached_property
    def examples(self) -> Rows:
        """A logged row for each cell."""
        first = np.zeros(len(self.state) + 1, int)
        first[self._cell] = np.arange(len(self._cell))
        columns = {name: values[first[:-1]] for name, values in self.moves.columns.items()}
        frame = np.arange(len(self.state), dtype=np.int32)
        return Rows(columns, frame, 0 * frame, np.array([""], object), step=0 * frame)

    def noise(self, onward_value: np.ndarray) -> float:
        """The variance of the reward plus the next state's `onward_value`, in a typical cell that recurs."""
        moves, (_, earns, earned, squares, moved, _) = self.moves, self.moves.sums.T
        later, seen = onward_value[self.state_of(moves.following)] * moves.goes_on, moved > 0
        weight, rows = self._by_cell(earns * seen), self._by_cell(moves.sums[:, 0] * seen)
        mean, square = (
            self._by_cell(each * seen) / (weight + 1e-300)
            for each in (earned + earns * later, squares + 2 * earned * later + earns * later**2)
        )
        some = (rows > 1) & (weight > 0)
        if not some.any():
            return float(mean.var())
        return max(float(np.mean((square - mean**2)[some] * rows[some] / (rows[some] - 1))), 0)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """The states' keys, and each cell's state times `labels` plus its label."""
        keys, state = np.unique(self.moves.state, return_inverse=True)
        pairs, pair = np.unique(state * self.labels + self.moves.label, return_inverse=True)
        cells = pairs[
            (np.bincount(pair, self.moves.sums[:, 1]) > 0) & (np.bincount(pair, self.moves.sums[:, 4]) > 0)
        ]
        kept, state = np.unique(cells // self.labels, return_inverse=True)
        return keys[kept], state * self.labels + cells % self.labels

    @cached_property
    def _cell(self) -> np.ndarray:
        found = self.cell_of(self.state_of(self.moves.state), self.moves.label)
        return np.where(self.moves.sums[:, 0] > 0, found, -1)

    def _by_cell(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._cell + 1, values, len(self.state) + 1)[1:]


def _place(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if not len(known):
        return np.full(len(wanted), -1)
    place = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    return np.where(known[place] == wanted, place, -1)
