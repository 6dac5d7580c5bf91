"""Lasting differences in how units respond, beyond what their covariates explain."""

from typing import NamedTuple

import numpy as np

from knockon.data.neighbours import Neighbours

FEWEST_TIMES = 3
CLEAR = 2.0
"""Units are taken to differ only where their spread is this many standard errors beyond that of noise."""


class RandomEffects(NamedTuple):
    """Units × levels: how much more than the model says a level does for the unit, and for its neighbours."""

    own: np.ndarray
    others: np.ndarray


def random_effects(
    residual: np.ndarray, unit: np.ndarray, levels: np.ndarray, count: int, neighbours: Neighbours
) -> RandomEffects:
    """From each row's residual, 0 if unknown, and its logged level, -1 if it is none of the `count`."""
    own = _shrunk_contrasts(residual, unit, levels, count)
    rest = residual - np.where(levels < 0, 0, own[unit, levels]) * (residual != 0)
    if neighbours.shared:
        around = neighbours.total(rest[:, None]).ravel()
    else:
        around = neighbours.members.sign().T @ np.repeat(rest, neighbours.kinds)
    return RandomEffects(own, _shrunk_contrasts(around, unit, levels, count))


def _shrunk_contrasts(values: np.ndarray, unit: np.ndarray, levels: np.ndarray, count: int) -> np.ndarray:
    """Each unit's mean at each level less that at level 0, shrunk by τ²/(τ² + its variance) (Efron and Morris
    1973)."""
    units, known = int(unit.max()) + 1, levels >= 0
    cell, values = (unit * count + levels)[known], values[known]
    times, sums, squares = (
        np.bincount(cell, weight, units * count).reshape(units, count) for weight in (None, values, values**2)
    )
    seen = np.maximum(times, 1)
    within, dof = (squares - sums**2 / seen).sum(axis=1), (seen - 1).sum(axis=1)
    pooled = within.sum() / max(dof.sum(), 1)
    noise = (within + 10 * pooled) / (dof + 10) + 1e-300
    contrast, variance = sums / seen - (sums / seen)[:, :1], noise[:, None] * (1 / seen + 1 / seen[:, :1])
    usable = (np.minimum(times, times[:, :1]) >= FEWEST_TIMES) & (np.arange(count) > 0)
    excess = (contrast**2 / variance - 1)[usable]
    if excess.sum() <= CLEAR * np.sqrt(2 * len(excess)):
        return np.zeros_like(contrast)
    signal = excess.sum() / (1 / variance[usable]).sum()
    return usable * contrast * signal / (signal + variance)
