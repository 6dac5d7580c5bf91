"""The logging policy's value from the returns in the log, which need no model but past a cut-off."""

from typing import NamedTuple, Self

import numpy as np

from knockon.data.horizon import LONGEST
from knockon.inference.influence import METHOD, Influence
from knockon.nuisance.design.sections import Section
from knockon.nuisance.q_function.process import Process

MOST_FILLED = 0.25
"""Where a fit must fill in more of the returns than this, its own estimate wastes less of the log."""


class Followed(NamedTuple):
    """For each starting row, as far as the log follows its episode."""

    earned: np.ndarray
    by_step: np.ndarray
    """The mean reward at each step."""
    last: np.ndarray
    """The row at which a cut-off leaves it, or −1."""
    step: np.ndarray
    """How many steps come before that row."""


def along_the_log(process: Process, rewards: np.ndarray) -> Followed:
    begun, size, steps = np.flatnonzero(process.start), len(rewards), process.steps or LONGEST
    rows, found = begun, Followed(np.zeros(size), np.zeros(steps), np.full(size, -1), np.zeros(size, int))
    for step in range(steps):
        cut_off = ~process.followed[rows] | ((process.moves[rows] == 0) & (step + 1 < steps))
        found.last[begun[cut_off]], found.step[begun[cut_off]] = rows[cut_off], step
        rows, begun = rows[~cut_off], begun[~cut_off]
        found.earned[begun] += process.discount**step * rewards[rows]
        found.by_step[step] = process.start[begun] @ rewards[rows] / (process.start.sum() or 1)
        going = process.successor[rows] >= 0
        rows, begun = process.successor[rows[going]], begun[going]
        if not len(rows):
            break
    return found


class Returns(NamedTuple):
    earned: np.ndarray
    start: np.ndarray
    filled: float
    """The share of the value that a fit supplied."""

    @classmethod
    def of(cls, section: Section, process: Process, now: np.ndarray, later: np.ndarray) -> Self:
        """`now` and `later` are the fitted values of each row's state and of the next."""
        if process.horizon.average or (process.steps and process.step[process.start > 0].any()):
            nothing = section.tally(np.zeros(len(now)))  # no fit has the steps that are left
            return cls(nothing, section.tally(process.start), 1.0)
        rewards = np.where(process.earns > 0, process.reward, now - process.discount * later)
        earned, _, last, step = along_the_log(process, rewards)
        rest = (last >= 0) * process.discount**step
        gaps = along_the_log(process, 1.0 * (process.earns == 0)).earned
        filled = process.start @ (rest * (1 - step / (process.steps or LONGEST)) + gaps / process.span)
        return cls(
            section.tally(process.start * (earned + rest * now[last])), section.tally(process.start), filled
        )

    def anchored(self, fitted: Influence) -> Influence:
        """In the share that it filled in, the fit brings its noise, and its distance from the returns."""
        if self.filled > MOST_FILLED:
            return fitted
        value = float(self.earned.sum())
        found = Influence(value, self.earned - self.start * value + self.filled * fitted.by_cell)
        return found.with_error(METHOD, self.filled * (value - fitted.value))
