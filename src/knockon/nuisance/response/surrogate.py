"""What the actions add to each unit's outcome, as a small model that is quick to rescore after a change."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knockon.data.codes import runs
from knockon.data.neighbours import Neighbours
from knockon.nets import mlp
from knockon.nets.mlp import Params

CHUNK = 2048
LISTENERS = 24
"""A member of a larger group is tried on this many of the others, who stand for the rest."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The model's inputs. A treated unit sends its signal to its neighbours, on one channel per level."""

    fixed: np.ndarray
    """Rows × inputs that no action changes: own features, degree, and the neighbours' mean signal."""
    signal: np.ndarray
    neighbours: Neighbours
    levels: int

    @classmethod
    def of(cls, own: np.ndarray, telling: np.ndarray, neighbours: Neighbours, levels: int) -> "Surroundings":
        """`telling` are the columns of `own` that neighbours can feel."""
        shown = own[:, telling].astype(np.float64)
        signal = np.hstack([np.ones((len(own), 1)), shown, np.maximum(shown, 0)])
        around = neighbours.mean(signal).reshape(len(neighbours.pool), -1)
        fixed = np.hstack([own[: len(around)], np.log1p(neighbours.degree.astype(np.float64)), around])
        return cls(fixed, signal, neighbours, levels)

    def sent(self, rows: np.ndarray | slice, levels: np.ndarray) -> np.ndarray:
        channel = levels[:, None] == np.arange(1, self.levels)
        width = (self.levels - 1) * self.signal.shape[1]
        return (channel[:, :, None] * self.signal[rows, None]).reshape(len(levels), width)

    def heard(self, levels: np.ndarray) -> np.ndarray:
        """Rows × kinds × channels."""
        return self.neighbours.total(self.sent(slice(None), levels))

    def moving(self, rows: np.ndarray | slice, heard: np.ndarray) -> np.ndarray:
        """The inputs that actions change: the sum and the mean of what these rows hear."""
        degree = self.neighbours.degree[rows, :, None]
        both = np.concatenate([heard, heard / np.where(degree > 0, degree, 1)], axis=2)
        return both.reshape(len(heard), both.shape[1] * both.shape[2])


class Surrogate(NamedTuple):
    telling: np.ndarray
    """The features that a unit's neighbours can feel."""
    weights: Params

    def responses(
        self,
        features: np.ndarray,
        neighbours: Neighbours,
        frame: np.ndarray,
        extras: np.ndarray | None = None,
    ) -> "Responses":
        levels = len(self.weights["out.bias"])
        extras = np.zeros((len(frame), levels)) if extras is None else extras
        return Responses(
            self.weights, Surroundings.of(features, self.telling, neighbours, levels), frame, extras
        )


class Responses:
    """The search's objective. It keeps every score, and redoes only those near a unit that has moved."""

    def __init__(self, weights: Params, around: Surroundings, frame: np.ndarray, extras: np.ndarray) -> None:
        self.around, self.frame, self.weights = around, frame, weights
        self.extras = np.asfortranarray(extras)
        first, self.slopes = np.split(self.weights["psi0.weight"], [around.fixed.shape[1]])
        self.base = around.fixed @ first + self.weights["psi0.bias"]
        self.edges = around.neighbours.edges(LISTENERS)
        self.outgoing = np.argsort(self.edges.sender, kind="stable")
        rows = np.arange(len(frame) + 1)
        self.incoming_starts = np.searchsorted(self.edges.receiver, rows)
        self.outgoing_starts = np.searchsorted(self.edges.sender[self.outgoing], rows)

        self.levels = np.zeros(len(frame), np.intp)
        self.heard = around.heard(self.levels)
        self.own = np.zeros((len(frame), around.levels), order="F")
        """Each row's response to each level of its own, its neighbours staying as they are."""
        self.others = np.zeros_like(self.own)
        """What each row's neighbours gain in all if it moves to each level."""
        self.along = np.zeros((len(self.outgoing), around.levels))
        self._rescore(rows[:-1])

    def score(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved = np.flatnonzero(levels != self.levels)
        change = self.around.sent(moved, levels[moved]) - self.around.sent(moved, self.levels[moved])
        self.levels = levels
        self._rescore(np.union1d(moved, self._spread(moved, change)))
        own = self.own + self.extras
        present = own.T.ravel()[levels * len(levels) + np.arange(len(levels))]
        return np.bincount(self.frame, present), own - present[:, None] + self.others

    def _spread(self, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Updates what rows hear, and returns those for which it has changed."""
        neighbours = self.around.neighbours
        if neighbours.shared:
            self.heard = self.around.heard(self.levels)
            return np.flatnonzero(np.isin(neighbours.pool[:, 0], neighbours.pool[moved, 0]))
        places, mover = _runs(self.outgoing_starts, moved)
        receiver, _, kind, weight, _ = (field[self.outgoing[places]] for field in self.edges)
        np.add.at(self.heard, (receiver, kind), weight[:, None] * change[mover])
        return receiver

    def _rescore(self, rows: np.ndarray) -> None:
        for part in _chunks(rows):
            self.own[part] = self._respond(part, self.heard[part])
        for part in _chunks(_runs(self.incoming_starts, rows)[0]):
            receiver, sender, kind, weight, stands_for = (field[part] for field in self.edges)
            each, level = np.arange(len(part)), self.levels[receiver]
            now, along = self.around.sent(sender, self.levels[sender]), np.zeros_like(self.along[part])
            for shift in range(1, self.around.levels):
                to, heard = (self.levels[sender] + shift) % self.around.levels, self.heard[receiver]
                heard[each, kind] += weight[:, None] * (self.around.sent(sender, to) - now)
                along[each, to] = self._respond(receiver, heard)[each, level] - self.own[receiver, level]
            along *= stands_for[:, None]
            np.add.at(self.others, sender, along - self.along[part])
            self.along[part] = along

    def _respond(self, rows: np.ndarray, heard: np.ndarray) -> np.ndarray:
        sums = self.base[rows] + self.around.moving(rows, heard) @ self.slopes
        return mlp.dense(self.weights, "out", mlp.hidden(self.weights, sums))


@dataclass(frozen=True, eq=False)
class Persistent:
    """An objective over rows, as one over units that keep the same level in every frame."""

    rows: Responses
    unit: np.ndarray
    eligible: np.ndarray

    def score(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals, gains = self.rows.score(levels[self.unit] * self.eligible)
        by_unit = [np.bincount(self.unit, column * self.eligible, len(levels)) for column in gains.T]
        return totals.sum(keepdims=True), np.column_stack(by_unit)


def _runs(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every place from `starts[row]` up to the next row's start, and which of `rows` it belongs to."""
    return runs(starts[rows], starts[rows + 1] - starts[rows])


def _chunks(values: np.ndarray) -> list[np.ndarray]:
    return [values[start : start + CHUNK] for start in range(0, len(values), CHUNK)]
