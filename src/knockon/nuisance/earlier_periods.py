"""Whether the actions of earlier periods explain what a one-shot model leaves."""

import numpy as np

from knockon.data.assignment.calendar import in_order_of_time
from knockon.data.codes import combine
from knockon.data.history import series
from knockon.nuisance.carry_over import CarryOver, Sums, window_means
from knockon.nuisance.design.sections import Section

EDGES = np.array([1, 2, 4, 8])
FAMILIES = 2
"""The first column of the action: a unit's own, and its neighbours' mean."""
WIDTH = 2 + FAMILIES * len(EDGES)


def earlier_sums(section: Section, residual: np.ndarray) -> np.ndarray:
    """`Sums.grams` for a section.

    Rows that do not recur are followed by their cluster, or else all together.
    """
    log, design = section.log, section.design
    if log.sequential or not (design.actions.shape[1] and in_order_of_time(log)):
        return np.zeros((0, WIDTH, WIDTH))
    recur = log.roles.unit and 2 * len(log.unit_ids) <= len(log)
    who = log.unit if recur else 0 * log.unit if log.cluster is None else log.cluster
    own = design.actions[:, :1] - design.actions[:, 0].mean()
    heard = design.neighbours.mean(own).sum(axis=1)
    cell = combine(who, log.episode)
    owner, rows = who[np.unique(cell, return_index=True)[1]], np.bincount(cell)
    means = np.column_stack([np.bincount(cell, each[:, 0]) / rows for each in (own, heard)])
    before = np.where(np.diff(owner, prepend=-1) == 0, 0, -1)
    windows = window_means(means, *series(before, owner), EDGES)[cell]
    columns = np.column_stack(
        [np.ones(len(log)), section.effects.within(np.hstack([own, heard, windows], dtype=np.float64))]
    )
    return Sums.of(columns, residual[:, None], section.observed, section.block)[0].grams


def chance_of_carry_over(grams: np.ndarray, rows: int) -> float:
    return CarryOver.fit(Sums(grams, rows), EDGES, FAMILIES).chance if grams.any() else 0.0
