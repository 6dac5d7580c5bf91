"""What is left of some columns once a null model has explained all that it can."""

from collections.abc import Callable, Iterator

import numpy as np

from knockon.nuisance.design.arrays import Design
from knockon.nuisance.fixed_effects import FixedEffects
from knockon.nuisance.ridge import Moments, Ridge

Null = Callable[[], Iterator[tuple[np.ndarray, np.ndarray]]]
"""Piece by piece: rows, and the null model's columns for them."""


def partial_out(
    null: Null, controls: np.ndarray, values: np.ndarray, fixed: FixedEffects, design: Design
) -> tuple[np.ndarray, float]:
    """What the null model, the controls and all effects leave of `values`, and the freedom used.

    The rows count by the weights of the `fixed` effects (Frisch and Waugh 1933).
    """
    weight = fixed.weight
    if len(fixed):
        null, controls, values = _within(null, fixed), fixed.within(controls), fixed.within(values)
    moments, outputs = None, values.shape[1]
    for rows, columns in null():
        columns = np.hstack([columns, controls[rows], values[rows]], dtype=np.float64)
        moments = moments or Moments.empty(columns.shape[1], design.units)
        moments.add(columns, weight[rows], design.unit[rows])
    assert moments is not None
    model = moments.select(np.arange(len(moments.gram) - outputs))
    ridge = Ridge(model, 0.01 * model.spread, 0.01)  # shrinking would leave in some of what the null explains
    solved = [ridge.solve(moments.gram[:-outputs, at], moments.by_unit[:, at]) for at in range(-outputs, 0)]
    slopes, effects = (np.column_stack(part) for part in zip(*solved, strict=True))
    left = values - (effects[design.unit] if design.units else 0)
    for rows, columns in null():
        left[rows] -= np.hstack([columns, controls[rows]]) @ slopes
    return left, float(
        (1 - ridge.penalty * ridge.posterior_variances()).sum()
        + np.count_nonzero(model.by_unit[:, 0])
        + fixed.used
    )


def _within(null: Null, fixed: FixedEffects) -> Null:
    sums = None
    for rows, columns in null():
        sums = np.zeros((len(fixed), columns.shape[1])) if sums is None else sums
        fixed.add(sums[:, 1:], rows, columns[:, 1:] * fixed.weight[rows, None])
    assert sums is not None
    effects = fixed.solve(sums)
    return lambda: ((rows, columns - fixed.at(effects, rows)) for rows, columns in null())
