"""The search for the best level of action for each unit, under a limit on what each frame may spend.

It draws no random numbers and frames do not affect each other, so a saved policy repeats its choices.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

DIGITS = 9
"""Gains are rounded, so that equal units tie on every machine and the first of them wins."""
SLACK = 1e-9
"""Lets three costs of 0.1 fit a cap of 0.3."""
LONGEST_WALK = 400


class Objective(Protocol):
    def score(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's total, and units × levels: what the total gains if that unit alone moves there."""


class Effort(NamedTuple):
    strides: int
    """A step of a walk covers one part in this many of the way that is left, and at least one unit."""
    thorough: bool
    """Whether to also work back from treating everyone, and to walk out and back from the best so far."""
    swaps: int
    """Steps of tabu search at the end."""


FULL, SPARING, QUICK = Effort(8, True, 80), Effort(4, False, 10), Effort(2, False, 0)
BROAD = Effort(2, True, 0)
"""Among hundreds of units no single move matters much, and this does as well as `FULL` in half the time."""


@dataclass(frozen=True, eq=False)
class Problem:
    frame: np.ndarray
    """Each unit's frame, numbered from 0 in order."""
    allowed: np.ndarray
    """Units × levels. Level 0 is always allowed."""
    costs: np.ndarray
    """Of each level. Level 0 is free."""
    limit: float | np.ndarray
    """For all frames, or for each."""


def search(objective: Objective, problem: Problem, effort: Effort = FULL) -> np.ndarray:
    """Each unit's level in the best allocation found."""
    state = _Search(objective, problem, effort.strides)
    state.walk(state.limit)
    if effort.thorough:
        # Units that pay only together are found by pruning, not by adding one at a time.
        state.stand(state.dearest)
        state.walk(np.zeros_like(state.limit))
        for share in (1 / 2, 1 / 4, 1 / 8, 1 / 16)[: effort.strides]:  # long strides would overstep the last
            state.breathe(share)
    state.swap(effort.swaps)
    return state.best


class _Search:
    """An allocation on the move, and the best one within the limit that each frame has seen."""

    def __init__(self, objective: Objective, problem: Problem, strides: int) -> None:
        self.objective, self.strides = objective, strides
        self.frame, self.costs = problem.frame, problem.costs
        self.allowed = np.asfortranarray(problem.allowed)  # levels are few, so arrays go level by level
        self.starts = np.flatnonzero(np.diff(self.frame, prepend=-1))
        self.place = np.arange(len(self.frame)) - self.starts[self.frame]
        self.least_step = np.diff(np.unique(self.costs)).min(initial=np.inf)
        self.dearest = np.argmax(self.allowed * self.costs, axis=1)
        self.limit = np.minimum(problem.limit, self._spend(self.dearest)) * (1 + SLACK)
        self.best, self.record = np.zeros(len(self.frame), np.intp), np.full(len(self.starts), -np.inf)
        self.stand(self.best)

    def stand(self, levels: np.ndarray) -> None:
        totals, gains = self.objective.score(levels)
        self.levels, self.gains, self.spent = (
            levels,
            np.asfortranarray(gains).round(DIGITS),
            self._spend(levels),
        )
        self.totals = totals
        better = (self.spent <= self.limit) & (totals > self.record + 10.0**-DIGITS)
        self.record = np.where(better, totals, self.record)
        self.best = np.where(better[self.frame], levels, self.best)

    def walk(self, goal: np.ndarray) -> None:
        """Spend up or down to `goal` by the moves that gain most, or lose least, for their cost."""
        rising = (self.spent <= goal)[self.frame, None]
        for _ in range(LONGEST_WALK):
            left, extra = (goal - self.spent)[self.frame, None], self._extra()
            onward = np.where(rising, (extra > 0) & (extra <= left), (extra < 0) & (left < 0)) & self.allowed
            under_way = np.logical_or.reduceat(onward.any(axis=1), self.starts)[self.frame, None]
            if not under_way.any():
                return
            free = (extra == 0) & (self.gains > 0) & self.allowed & under_way
            worth = np.where(onward | free, self.gains / np.maximum(np.abs(extra), SLACK), -np.inf)
            most = (
                np.abs(left).max() / self.strides / self.least_step
                + np.add.reduceat(free.any(axis=1), self.starts).max()
            )
            movers, to = self._ranked(worth, int(most) + 1)
            way = np.abs(extra[movers, to])
            covered = np.cumsum(way)
            first = np.searchsorted(self.frame[movers], self.frame[movers])
            stride = np.abs(left[movers, 0]) / self.strides
            taken = (covered - (covered - way)[first] <= stride) | (first == np.arange(len(movers)))
            self._move(movers[taken], to[taken])

    def breathe(self, share: float) -> None:
        """From the best allocation, overspend and prune; then underspend and refill."""
        for sign in (1, -1):
            self.stand(self.best)
            centre, step = self.spent, self.costs.max()
            depth = sign * np.maximum(share * centre, step)
            self.walk(np.maximum(centre + depth, 0))
            self.walk(np.clip(centre - sign * step, 0, self.limit))

    def swap(self, steps: int) -> None:
        """Make each frame's best affordable move, even a losing one, and then let that unit rest."""
        rests_until = np.zeros(len(self.frame), np.intp)
        for step in range(steps):
            if not step:
                self.stand(self.best)
            affordable = self._extra() <= (self.limit - self.spent)[self.frame, None]
            changes = self.levels[:, None] != np.arange(len(self.costs))
            beats_record = self.gains > (self.record - self.totals)[self.frame, None] + 10.0**-DIGITS
            usable = self.allowed & affordable & changes & ((rests_until <= step)[:, None] | beats_record)
            worth = np.where(usable, self.gains, -np.inf)
            best = worth.max(axis=1)
            leaders = np.flatnonzero(
                (best == np.maximum.reduceat(best, self.starts)[self.frame]) & (best > -np.inf)
            )
            movers = leaders[np.diff(self.frame[leaders], prepend=-1) > 0]
            rests_until[movers] = step + 2 + step // 3 % 9  # rests of varied length break cycles
            self._move(movers, worth[movers].argmax(axis=1))

    def _ranked(self, worth: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The best units to move, at least `most` in each frame that has them, in order; and where to."""
        best, shape = worth.max(axis=1), (len(self.starts), self.place.max() + 1)
        wanted = best > -np.inf
        if 4 * most < shape[1] and shape[0] * shape[1] < 4 * len(best):  # spares sorting the rest
            by_frame = np.full(shape, -np.inf)
            by_frame[self.frame, self.place] = best
            wanted &= best >= np.partition(by_frame, -most, axis=1)[:, -most][self.frame]
        movers = np.flatnonzero(wanted)
        movers = movers[np.lexsort((-best[movers], self.frame[movers]))]
        return movers, worth[movers].argmax(axis=1)

    def _move(self, movers: np.ndarray, to: np.ndarray) -> None:
        levels = self.levels.copy()
        levels[movers] = to
        self.stand(levels)

    def _extra(self) -> np.ndarray:
        return (self.costs[:, None] - self.costs[self.levels]).T

    def _spend(self, levels: np.ndarray) -> np.ndarray:
        return np.bincount(self.frame, self.costs[levels])
