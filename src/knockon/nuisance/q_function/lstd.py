"""Fitted Q-evaluation and visitation weights in closed form, on any columns b.

Least squares gives the reward, and the next state's columns under the policy, as linear maps of b(Z).
Run backwards, those maps give Q. Run forwards, they give the mean columns at each step, and so the weights.
With A = (Σ b bᵀ)⁻¹ Σ b b′ᵀ and r = (Σ b bᵀ)⁻¹ Σ b·R, Q = b·Σₜ (γA)ᵗ r: LSTD (Bradtke and Barto 1996; Duan,
Jia and Wang 2020).
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from knockon.nuisance.q_function.process import Process, Setting

PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)
"""In rows' worth. The least that gives a calm fit is taken or, failing that, a stable one."""
MILD = 10.0
"""No larger penalty is worth its bias for calm alone."""
MARK_PENALTY = 1e-4
"""Relative to the others: just enough to give a cell that was never logged the mean of the rest."""
OVERSHOOT = 1.5


class Sums(NamedTuple):
    """Weighted sums over transitions."""

    earns: np.ndarray
    """b bᵀ over the rows with a reward."""
    reward: np.ndarray
    moves: np.ndarray
    """b bᵀ over the rows whose sequel is known."""
    onward: np.ndarray
    """b(Z) b(Z'^π)ᵀ over those rows."""

    @classmethod
    def of(cls, process: Process, rows: np.ndarray, here: np.ndarray, after: np.ndarray) -> Self:
        earns, moves = process.earns[rows], process.moves[rows]
        root, odd = np.sqrt(moves)[:, None], earns != moves
        scaled = here * root
        gram = scaled.T @ scaled  # of one array with itself, which BLAS does in half the time
        extra = (here[odd].T * (earns - moves)[odd]) @ here[odd]
        return cls(gram + extra, (earns * process.reward[rows]) @ here, gram, scaled.T @ (after * root))

    def plus(self, other: Self, sign: int = 1) -> Self:
        return type(self)(*(mine + sign * theirs for mine, theirs in zip(self, other, strict=True)))


@dataclass(frozen=True, eq=False)
class LSTD:
    """The linear maps. Where there is no last step, one row stands for every step."""

    sums: Sums
    penalty: np.ndarray
    setting: Setting

    def _solve(self, gram: np.ndarray, right: np.ndarray) -> np.ndarray:
        return linalg.cho_solve(
            linalg.cho_factor(gram + np.diag(self.penalty + 1e-13 * np.diag(gram))), right
        )

    @cached_property
    def reward(self) -> np.ndarray:
        return self._solve(self.sums.earns, self.sums.reward)

    @cached_property
    def onward(self) -> np.ndarray:
        """From a function's coefficients to those of its expectation one step on."""
        return self._solve(self.sums.moves, self.sums.onward)

    @cached_property
    def radius(self) -> float:
        """A true expectation never magnifies, so anything above 1 is error."""
        return float(np.abs(linalg.eigvals(self.onward)).max())

    @property
    def calm(self) -> bool:
        """Whether the fit is well clear of exploding. Just short of that, its errors are already huge."""
        return self.setting.timed or self.radius < 1 + 0.2 / self.setting.span

    @property
    def stable(self) -> bool:
        """Whether fitted Q-iteration settles or, over a finite horizon, stays near what the rewards allow."""
        setting, gram = self.setting, self.sums.earns
        if setting.steps is None:
            return setting.discount * self.radius < 1
        with np.errstate(over="ignore", invalid="ignore"):
            squares = ((self.q @ gram) * self.q).sum(axis=1) / gram[0, 0]
        return bool(squares.max() <= (OVERSHOOT * np.abs(setting.limits).max()) ** 2)

    @cached_property
    def q(self) -> np.ndarray:
        """Steps × columns: Q's coefficients at each step."""
        terms = self._discounted(self.onward, self.reward)
        return np.cumsum(terms, axis=0)[::-1]

    @property
    def next_q(self) -> np.ndarray:
        return self.q if self.setting.steps is None else np.vstack([self.q[1:], 0 * self.reward])

    def innovation(
        self,
        here: np.ndarray,
        after: np.ndarray,
        valued_by: Self | None = None,
        steps: np.ndarray | None = None,
    ) -> np.ndarray:
        """The next state's value less its expectation, at each row's step or else at the first."""
        q = (valued_by or self).next_q
        if steps is None or not steps.any():
            return after @ q[0] - here @ (self.onward @ q[0])
        return (after * q[steps] - here * (q @ self.onward.T)[steps]).sum(axis=1)

    def visits(self, start: np.ndarray) -> np.ndarray:
        """Steps × columns: the policy's discounted mean columns, from their mean at the start."""
        return self._discounted(self.onward.T, start)

    def weights(self, visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients of the weights that match these visits: on rewards in all, and on moves by step."""
        return self._solve(self.sums.earns, visits.sum(axis=0)), self._solve(self.sums.moves, visits.T).T

    def rewards_by_step(self, start: np.ndarray, steps: int) -> np.ndarray:
        return _powers(self.onward.T, start, steps) @ self.reward

    def _discounted(self, step: np.ndarray, first: np.ndarray) -> np.ndarray:
        step = self.setting.discount * step
        if self.setting.steps is None:
            return np.linalg.solve(np.eye(len(first)) - step, first)[None]
        return _powers(step, first, self.setting.steps)


def solve(by_fold: list[Sums], marks: int, setting: Setting) -> tuple[LSTD, list[LSTD]] | None:
    """The fit to all rows and those that leave a fold out; None if no penalty keeps them from exploding."""
    total = reduce(Sums.plus, by_fold)
    every = [total, *(total.plus(part, -1) for part in by_fold)]
    relative = np.r_[1e-12, np.ones(len(total.reward) - 1 - marks), np.full(marks, MARK_PENALTY)]
    ladder = {penalty: [LSTD(sums, penalty * relative, setting) for sums in every] for penalty in PENALTIES}
    if not any(fit.stable for penalty, fits in ladder.items() if penalty <= MILD for fit in fits):
        return None  # no stray row is to blame, so a heavier penalty would only hide the growth
    calm = (fits for penalty, fits in ladder.items() if penalty <= MILD and all(fit.calm for fit in fits))
    for fits in chain(calm, ladder.values()):
        if all(fit.stable for fit in fits):
            return fits[0], fits[1:]
    return None


def _powers(step: np.ndarray, first: np.ndarray, count: int) -> np.ndarray:
    path = np.empty((count, len(first)))
    path[0] = first
    for index in range(1, count):
        path[index] = step @ path[index - 1]
    return path
