"""The ordinary regression that fits the assignment, to show beside the doubly robust answer."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from knockon.data.neighbours import Neighbours
from knockon.inference.influence import Influence
from knockon.nuisance.fixed_effects import ALL, FixedEffects, Rows
from knockon.policies import Decision


class Regressors(NamedTuple):
    """Of one section of the log."""

    outcome: np.ndarray
    actions: np.ndarray
    covariates: np.ndarray
    neighbours: Neighbours
    effects: FixedEffects
    tally: Callable[[np.ndarray], np.ndarray] = np.asarray
    shown: Rows = ALL
    """The rows whose weights are kept."""

    def columns(self) -> np.ndarray:
        """The own action, the neighbours' mean action, the covariates, a constant and the outcome."""
        heard = self.neighbours.mean(self.actions).reshape(len(self.actions), -1)
        columns = [self.actions, heard, self.covariates, np.ones(len(heard)), np.nan_to_num(self.outcome)]
        return self.effects.within(np.column_stack(columns).astype(np.float64))


Each = Callable[[Callable[[Regressors], Any]], Iterable[Any]]
"""Applies a task to each section's regressors."""


def plain_regression(each: Each, change: np.ndarray) -> Influence | None:
    """Least squares with fixed effects, and the sum of the slopes times `change`, which starts with the
    actions.

    ψᵢ = cᵀ(XᵀWX)⁻¹xᵢwᵢrᵢ·√((n − 1)/(n − k)), as in the usual sandwich. None if that sum is not identified.
    """
    gram, rows = (np.sum(parts, axis=0) for parts in zip(*each(_gram), strict=True))
    inverse, rank = linalg.pinvh(gram[:-1, :-1], rtol=1e-10, return_rank=True)
    contrast = np.pad(change, (0, len(inverse) - len(change)))
    if rows <= rank or not np.allclose(gram[:-1, :-1] @ inverse @ contrast, contrast, atol=1e-4):
        return None
    slopes = inverse @ gram[:-1, -1]
    by_cell, weights = map(
        np.concatenate, zip(*each(partial(_influence, slopes, inverse @ contrast)), strict=True)
    )
    by_cell *= np.sqrt((rows - 1) / (rows - rank))
    return Influence(float(contrast @ slopes), by_cell, weights=weights * 1e-6 * np.linalg.norm(by_cell))


def between_arms(
    decisions: Mapping[str, Decision], regress: Callable[[np.ndarray, np.ndarray], Influence | None]
) -> tuple[tuple[str, ...], Influence | None] | None:
    """If just two policies give every row one action: their names, and the regression's contrast of them."""
    fixed = {
        name: each.actions for name, each in decisions.items() if each.actions is not None and not each.unseen
    }
    arms = {name: actions[0] for name, actions in fixed.items() if (actions == actions[0]).all()}
    return (tuple(arms), regress(*arms.values())) if len(arms) == 2 else None


def change_between(first: np.ndarray, second: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """In the own and the neighbours' encoded action, from all units taking `second` to all taking `first`."""
    return np.outer([1, *(neighbours.degree > 0).mean(axis=0)], first - second).ravel()


def _gram(regressors: Regressors) -> tuple[np.ndarray, int]:
    columns, weight = regressors.columns(), regressors.effects.weight
    return (columns.T * weight) @ columns, int(np.count_nonzero(weight))


def _influence(
    slopes: np.ndarray, direction: np.ndarray, regressors: Regressors
) -> tuple[np.ndarray, np.ndarray]:
    columns = regressors.columns()
    weights = regressors.effects.weight * (columns[:, :-1] @ direction)
    residual = columns[:, -1] - columns[:, :-1] @ slopes
    return regressors.tally(weights * residual), weights[regressors.shown]
