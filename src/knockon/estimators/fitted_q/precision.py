"""Fitted Q again, with each move counting by how little its sequel is left to chance."""

from dataclasses import replace

import numpy as np

from knockon.estimators.fitted_q.walk import QFit, Walk

SHRINKAGE = 30
"""The ridge penalty of the model of the noise, in rows' worth."""
SPREADS = (0.5, 3.0)
"""The range of the noise that is believed, relative to its mean, so that no kind of row is lost."""
PIECES = 12
"""This many pieces of a log are enough to model the noise, and to compare two fits."""
MOST_LOSS = 0.1
"""The largest rise in squared error that is put down to chance, however small the log."""


def reweighted(walk: Walk, slopes: dict[int, np.ndarray]) -> Walk:
    """With each move weighted by 1/σ̂(Z)²: feasible generalised least squares (Aitken 1935)."""
    moves = walk.process.moves.copy()
    for fold, batch, _ in walk.route.transitions:
        here = walk.as_logged(fold, batch)
        moves[batch.rows] /= np.clip(here @ slopes[fold], *SPREADS) ** 2
    return replace(
        walk, process=replace(walk.process, moves=moves * walk.process.moves.sum() / (moves.sum() or 1))
    )


def _sample(walk: Walk) -> Walk:
    """The walk along a few of a large log's pieces."""
    batches = walk.route.transitions
    return replace(walk, route=walk.route._replace(transitions=batches[:: max(len(batches) // PIECES, 1)]))


def noise_slopes(walk: Walk, fitted: QFit) -> dict[int, np.ndarray] | None:
    """For each fold, from the others: the relative size of a residual, as a map of the columns."""
    moves, columns = walk.process.moves, len(fitted.whole.penalty)
    sums = {fold: np.zeros((columns, columns + 1)) for fold in fitted.without}
    for fold, batch, here, after in _sample(walk).transitions():
        size = np.abs(fitted.without[fold].innovation(here, after))
        sums[fold] += (here.T * moves[batch.rows]) @ np.column_stack([here, size])
    total = np.sum(list(sums.values()), axis=0)
    if not total[0, -1]:
        return None
    mean, penalty = total[0, -1] / total[0, 0], np.diag(np.r_[1e-9, np.full(columns - 1, SHRINKAGE)])
    others = {fold: total - own for fold, own in sums.items()}
    return {
        fold: np.linalg.solve(each[:, :-1] + penalty, each[:, -1]) / mean for fold, each in others.items()
    }


def predicts_worse(walk: Walk, again: QFit, fitted: QFit) -> bool:
    """On unseen moves, unweighted, by more than the noise of fitting explains."""
    moves, errors = walk.process.moves, np.zeros(2)
    for fold, batch, here, after in _sample(walk).transitions():
        fits = again.without[fold], fitted.without[fold]
        errors += [moves[batch.rows] @ fit.innovation(here, after, fits[1]) ** 2 for fit in fits]
    by_chance = min(3 * len(fitted.whole.penalty) / moves.sum(), MOST_LOSS)
    return bool(errors[0] > errors[1] * (1 + by_chance))
