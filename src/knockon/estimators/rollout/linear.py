"""The dynamics under one policy, made linear about its rollouts."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from knockon.nuisance.dynamics.states import Quantity, State


class Linear(NamedTuple):
    """The mean state u and the mean outcome y under one policy: u′ = A·u and y = c·u, for small changes."""

    onward: np.ndarray
    earns: np.ndarray
    state: np.ndarray
    """The state that each entry of u belongs to. A category has an entry for each level."""

    @classmethod
    def of(cls, responses: list[np.ndarray], states: Sequence[State]) -> Self:
        """Least squares on the `Step.response`s. No change is let grow for ever."""
        kept = np.repeat([isinstance(each, Quantity) for each in states], [each.width for each in states])
        state = np.repeat(np.arange(len(states)), [each.width for each in states])
        if not responses:
            return cls(np.zeros((len(kept),) * 2), np.zeros(len(kept)), state)
        nudges, changes = np.split(np.concatenate(responses), [len(kept)], axis=1)
        size = np.linalg.norm(nudges, axis=0) + 1e-300
        slopes = np.linalg.lstsq(nudges / size, changes, rcond=1e-3)[0] / size[:, None]
        onward = slopes[:, 1:].T + np.diag(kept & nudges.any(axis=0))  # a number's target is its change
        return cls(onward / max(np.abs(np.linalg.eigvals(onward)).max(), 1), slopes[:, 0], state)

    def costates(self, weights: np.ndarray) -> np.ndarray:
        """Steps × targets: λ(t) = w(t + 1)·c + Aᵀλ(t + 1) for the states, and w(t) for the outcome."""
        later = np.zeros((len(weights), len(self.earns)))
        for time in range(len(weights) - 2, -1, -1):
            later[time] = weights[time + 1] * self.earns + later[time + 1] @ self.onward
        return np.column_stack([weights, later])

    def outcomes(self, shocks: np.ndarray) -> np.ndarray:
        """The change in each step's outcome, from `shocks` of steps × targets."""
        state, found = np.zeros(len(self.earns)), shocks[:, 0].copy()
        for time, shock in enumerate(shocks[:, 1:]):
            found[time] += self.earns @ state
            state = self.onward @ state + shock
        return found

    def pushes(self, moved: np.ndarray) -> np.ndarray:
        """Steps × entries: what all else did to each state, given how far it had `moved` by each step."""
        return np.vstack([moved[1:] - moved[:-1] @ (self.onward * self._own).T, 0 * moved[:1]])

    def damped(self, shares: np.ndarray) -> Self:
        """Each state gets only its share of what the others do to it."""
        return self._replace(onward=self.onward * np.where(self._own, 1, shares[self.state, None]))

    @property
    def _own(self) -> np.ndarray:
        return self.state[:, None] == self.state
