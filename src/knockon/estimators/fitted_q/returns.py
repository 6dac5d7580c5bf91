"""The logging policy's value from the returns in the log, which need no model but past a cut-off."""

from typing import NamedTuple, Self

import numpy as np

from knockon.data.horizon import LONGEST
from knockon.inference.influence import METHOD, Influence
from knockon.nuisance.design.sections import Section
from knockon.nuisance.q_function.process import Process

MOST_FILLED = 0.25
"""Where a fit must fill in more of the returns than this, its own estimate wastes less of the log."""


class Returns(NamedTuple):
    earned: np.ndarray
    start: np.ndarray
    filled: float
    """The share of the value that a fit supplied."""

    @classmethod
    def of(cls, section: Section, process: Process, now: np.ndarray, later: np.ndarray) -> Self:
        """`now` and `later` are the fitted values of each row's state and of the next."""
        earned, begun = np.zeros(len(now)), np.flatnonzero(process.start)
        if process.horizon.average or (
            process.steps and process.step[begun].any()
        ):  # no fit has the steps left
            return cls(section.tally(earned), section.tally(process.start), 1.0)
        rewards = np.where(process.earns > 0, process.reward, now - process.discount * later)
        rows, filled, steps = begun, 0.0, process.steps or LONGEST
        for step in range(steps):
            weight = process.start[begun] * process.discount**step
            cut_off = ~process.followed[rows] | ((process.moves[rows] == 0) & (step + 1 < steps))
            earned[begun] += weight * np.where(cut_off, now[rows], rewards[rows])
            filled += weight @ (
                cut_off * (1 - step / steps) + ~cut_off * (process.earns[rows] == 0) / process.span
            )
            going = ~cut_off & (process.successor[rows] >= 0)
            rows, begun = process.successor[rows[going]], begun[going]
            if not len(rows):
                break
        return cls(section.tally(earned), section.tally(process.start), filled)

    def anchored(self, fitted: Influence) -> Influence:
        """In the share that it filled in, the fit brings its noise, and its distance from the returns."""
        if self.filled > MOST_FILLED:
            return fitted
        value = float(self.earned.sum())
        found = Influence(value, self.earned - self.start * value + self.filled * fitted.by_cell)
        return found.with_error(METHOD, self.filled * (value - fitted.value))
