"""A policy on a table: the Markov chain, its values and its visits (Puterman 1994, chapters 4 and 6)."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from knockon.nuisance.q_function.process import Setting
from knockon.nuisance.q_function.table import Table

FACTORED = 3000
"""With more states the factors would fill in, so the equations are solved by iteration."""


class Visits(NamedTuple):
    """Discounted sums over the policy's steps."""

    cells: np.ndarray
    moves: sparse.csr_array
    """Cells × states: the visits, times the next state's value."""
    expected: np.ndarray
    """The same, times its expectation."""
    reactions: np.ndarray
    """The visits to a cell's state, times what it adds to the value that the log would take that label."""
    unlogged: float


class Choice(NamedTuple):
    """A policy at one step. Where it takes a label that a state has no cell for, it acts as the log did."""

    instead: sparse.csr_array
    """Cells × cells: what it does where the log would have done the first."""
    policy: sparse.csr_array
    """States × cells."""
    lost: np.ndarray
    """For each state: the chance that it takes an unlogged label."""

    @classmethod
    def of(cls, table: Table, chances: np.ndarray) -> Self:
        """`chances` are cells × labels."""
        logged, label = chances.nonzero()
        cell, count = table.cell_of(table.state[logged], label), len(chances)
        chance, known = chances[logged, label], cell >= 0
        lost = np.bincount(logged, chance * ~known, count)
        choices = sparse.csr_array((chance[known], (logged[known], cell[known])), (count, count))
        stand_in = sparse.csr_array((lost, (np.arange(count), table.state)), (count, table.anywhere + 1))
        stand_in.eliminate_zeros()
        instead = choices + stand_in @ table.behaviour
        return cls(instead, table.behaviour @ instead, np.append((table.behaviour @ lost)[:-1], 1))


@dataclass(frozen=True, eq=False)
class Chain:
    """V = Π(r + γPV)."""

    table: Table
    setting: Setting
    choices: list[Choice]
    """For each step. The last holds from then on."""

    def at(self, step: int) -> Choice:
        return self.choices[min(step, len(self.choices) - 1)]

    def q(self, later: np.ndarray) -> np.ndarray:
        return self.table.reward + self.setting.discount * (self.table.onward @ later)

    @cached_property
    def values(self) -> np.ndarray:
        """Steps × states, and last what follows the last step. With no last step there are two, alike."""
        if self.setting.steps is None:
            return np.tile(self._solve(self._onward, self.at(0).policy @ self.table.reward), (2, 1))
        values = np.zeros((self.setting.steps + 1, self.table.anywhere + 1))
        for step in reversed(range(self.setting.steps)):
            values[step] = self.at(step).policy @ self.q(values[step + 1])
        return values

    def states_by_step(self, steps: int) -> np.ndarray:
        """Steps × states: the chance of being there."""
        path = np.tile(self.table.start, (steps, 1))
        backward = [(choice.policy @ self.table.onward).T.tocsr() for choice in self.choices]
        for step in range(1, steps):
            path[step] = backward[min(step, len(backward)) - 1] @ path[step - 1]
        return path

    def rewards_by_step(self, steps: int) -> np.ndarray:
        rewards = np.array([choice.policy @ self.table.reward for choice in self.choices])
        return (self.states_by_step(steps) * rewards[np.arange(steps).clip(max=len(rewards) - 1)]).sum(axis=1)

    @cached_property
    def visits(self) -> Visits:
        table, steps, discount = self.table, self.setting.steps, self.setting.discount
        if steps is None:
            path = self._solve(self._onward.T, table.start)[None]
        else:
            path = self.states_by_step(steps) * discount ** np.arange(steps)[:, None]
        onward, unlogged = table.onward.tocoo(), 0.0
        moves, (visited, expected, reactions) = np.zeros(onward.nnz), np.zeros((3, len(table.state)))
        for step, (there, now, later) in enumerate(zip(path, self.values, self.values[1:], strict=False)):
            choice, q = self.at(step), self.q(later)
            visited += (cells := there @ choice.policy)
            moves += discount * cells[onward.row] * later[onward.col]
            expected += cells * (q - table.reward)
            reactions += there[table.state] * (choice.instead @ q - now[table.state])
            unlogged += there @ choice.lost
        by_move = sparse.csr_array((moves, (onward.row, onward.col)), onward.shape)
        return Visits(visited, by_move, expected, reactions, float(unlogged))

    @cached_property
    def _onward(self) -> sparse.csr_array:
        return self.at(0).policy @ self.table.onward

    def _solve(self, onward: sparse.sparray, right: np.ndarray) -> np.ndarray:
        system = sparse.csc_array(sparse.eye_array(len(right)) - self.setting.discount * onward)
        if len(right) <= FACTORED:
            return linalg.spsolve(system, right)
        found, failed = linalg.lgmres(system, right, rtol=1e-9)
        return found + (np.nan if failed else 0)
