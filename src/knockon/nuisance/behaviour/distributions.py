"""The distribution of the logged action on each row, for NumPy and JAX arrays alike. Actions are encoded."""

from typing import Any, NamedTuple

import numpy as np


class Categorical(NamedTuple):
    """P(a) ∝ exp(odds·a): the multinomial logit, with log odds against the commonest label."""

    odds: Any

    def log_chance(self, actions: Any) -> Any:
        """`actions` may have a leading axis of candidates."""
        return (self.odds * actions).sum(-1) - self._normaliser()

    def peak(self) -> Any:
        """The log chance of the likeliest action."""
        return self.odds.max(-1).clip(min=0) - self._normaliser()

    def _normaliser(self) -> Any:
        return self.odds.__array_namespace__().logaddexp(0.0, _log_sum_exp(self.odds, -1))


class Mixture(NamedTuple):
    """p(a) ∝ Σₖ shareₖ · N(a; meanₖ, spreadₖ²) (Bishop 1994). Each field is modes × rows (× numbers)."""

    log_share: Any
    mean: Any
    spread: Any

    def log_chance(self, actions: Any) -> Any:
        log = self.mean.__array_namespace__().log
        apart = ((actions[..., None, :, :] - self.mean) / self.spread) ** 2 / 2 + log(self.spread)
        return _log_sum_exp(self.log_share - apart.sum(-1), -2)

    def peak(self) -> Any:
        return self.log_chance(self.mean).max(axis=0)

    @classmethod
    def normal(cls, mean: np.ndarray, spread: np.ndarray) -> "Mixture":
        return cls(np.zeros((1, len(mean))), mean[None], spread)


def _log_sum_exp(values: Any, axis: int) -> Any:
    arrays, top = values.__array_namespace__(), values.max(axis=axis, keepdims=True)
    return arrays.log(arrays.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def coupled(new: np.ndarray, old: np.ndarray, seen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws from the `new` chances that keep the mark `seen` under the `old` ones as often as they can.

    This is the maximal coupling (Lindvall 1992).
    """
    new, old, rows = _chances(new), _chances(old), np.arange(len(new))
    logged, known = np.nan_to_num(seen).argmax(axis=1), ~np.isnan(seen[:, 0])
    kept = known & (rng.random(len(rows)) * old[rows, logged] <= new[rows, logged])
    gained = _chances(np.where(known[:, None], new - old, new)).cumsum(axis=1)
    return np.where(kept, logged, (rng.random((len(rows), 1)) > gained[:, :-1]).sum(axis=1))


def _chances(scores: np.ndarray) -> np.ndarray:
    scores = np.maximum(scores, 1e-9)
    return scores / scores.sum(axis=1, keepdims=True)
