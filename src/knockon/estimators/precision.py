"""Fitted Q again, with each move counting by how little its sequel is left to chance."""

from dataclasses import replace

import numpy as np

from knockon.estimators.sequential import Fitted

SHRINKAGE = 30
"""The ridge penalty of the model of the noise, in rows' worth."""
SPREADS = (0.5, 3.0)
"""The range of the noise that is believed, relative to its mean, so that no kind of row is lost."""


def sharpened(fitted: Fitted) -> Fitted:
    """Weighted least squares, with weights that read only the state and action.

    If that predicts worse, the surprises were no noise but the columns' own errors. The first fit then
    stays, and the distance between the two shows how much those errors matter.
    """
    walk, timeline, slopes = fitted.walk, fitted.walk.timeline, _noise_slopes(fitted)
    if slopes is None:
        return fitted
    moves = timeline.moves.copy()
    for fold, piece, _ in walk.route.transitions:
        here = walk.columns(fold, piece, walk.logged[piece.nodes])
        moves[piece.rows] /= np.clip(here @ slopes[fold], *SPREADS) ** 2
    moves *= timeline.moves.sum() / moves.sum()
    again = replace(walk, timeline=replace(timeline, moves=moves)).fit()
    if again is None:
        return replace(fitted, sway=np.inf)
    if again.whole.penalty[0] > fitted.whole.penalty[0] or _predicts_worse(again, fitted):
        return replace(fitted, sway=again.direct - fitted.direct)
    return again


def _noise_slopes(fitted: Fitted) -> dict[int, np.ndarray] | None:
    """For each fold, from the others: the relative size of a surprise, as a map of the columns."""
    moves, columns = fitted.walk.timeline.moves, len(fitted.whole.penalty)
    sums = {fold: np.zeros(columns) for fold in fitted.without}
    for fold, piece, here, after in fitted.walk.transitions():
        sums[fold] += (moves[piece.rows] * np.abs(fitted.without[fold].surprise(here, after))) @ here
    total = np.sum(list(sums.values()), axis=0)
    if not total[0]:
        return None
    mean, penalty = total[0] / moves.sum(), np.diag(np.r_[1e-9, np.full(columns - 1, SHRINKAGE)])
    return {
        fold: np.linalg.solve(fit.sums.moves + penalty, total - sums[fold]) / mean
        for fold, fit in fitted.without.items()
    }


def _predicts_worse(again: Fitted, fitted: Fitted) -> bool:
    """On unseen moves, unweighted, by more than the noise of fitting explains."""
    moves, errors = fitted.walk.timeline.moves, np.zeros(2)
    for fold, piece, here, after in fitted.walk.transitions():
        fits = again.without[fold], fitted.without[fold]
        errors += [moves[piece.rows] @ fit.surprise(here, after, fits[1]) ** 2 for fit in fits]
    return bool(errors[0] > errors[1] * (1 + len(fitted.whole.penalty) / moves.sum()))
