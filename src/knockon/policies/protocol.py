"""What every policy is, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from knockon.data.rows import Rows


@dataclass(frozen=True)
class Decision:
    """What a policy does on some rows. One of `actions`, `probabilities` and `sampler` is set."""

    actions: np.ndarray | None = None  # (n,) label codes or (n, k) numbers
    probabilities: np.ndarray | None = None  # (n, labels), for a random choice of label
    sampler: Callable[[np.random.Generator], np.ndarray] | None = None  # for a random choice of number
    unseen: str | None = None  # a label that the policy uses but the log never shows; its code is -1
    searched: bool = False  # whether a search chose `actions`, and so sought out extreme neighbourhoods

    def chance_of(self, actions: np.ndarray) -> np.ndarray:
        """The probability with which a policy over labels takes each of these actions."""
        if self.probabilities is None:
            return np.asarray(self.actions == actions, np.float64)
        return self.probabilities[np.arange(len(actions)), actions]

    def draw(self, rng: np.random.Generator, luck: np.ndarray | None = None) -> np.ndarray:
        """One action per row, drawn independently. Uniform `luck` may be given to decide among labels."""
        if self.sampler is not None:
            return self.sampler(rng)
        if self.probabilities is not None:
            n, labels = self.probabilities.shape
            drawn = rng.random((n, 1)) if luck is None else luck[:, None]
            codes = (drawn >= self.probabilities.cumsum(axis=1)).sum(axis=1)
            # Past the last label lies the chance of an unseen one, or else only rounding error.
            return np.where(codes < labels, codes, labels - 1 if self.unseen is None else -1).astype(np.int32)
        assert self.actions is not None
        return self.actions


@runtime_checkable
class Policy(Protocol):
    @property
    def reads(self) -> frozenset[str]:
        """The columns that the decision depends on."""

    def decide(self, rows: Rows) -> Decision: ...


Rule = str | float | Policy | Callable[..., Any]
