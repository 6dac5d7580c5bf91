"""Whether further columns explain what a model leaves."""

from typing import NamedTuple

import numpy as np
from scipy import special

from knockon.inference.dependence import Dependence
from knockon.inference.influence import Influence
from knockon.inference.variance import variance_of

LEAST_NEW = 0.01
"""A column is tested only if this share of its variance is new."""
LEAST_LEFT = 1e-6
"""A target of which the null model leaves less than this share has nothing to explain."""


class Evidence(NamedTuple):
    p_value: float
    explained: float
    """The largest share of a target's residual variance that the columns explain, beyond chance."""


def score_test(
    residuals: np.ndarray, columns: np.ndarray, weight: np.ndarray, dependence: Dependence, spent: float = 0.0
) -> Evidence | None:
    """Tests whether any of `columns` goes with any of `residuals`. None where the log cannot tell.

    Rao's (1948) score test, with a sandwich variance. A null model has been partialled out of both, at the
    cost of the share `spent` of the rows' freedom.
    Every column had a variance of 1 before that.
    """
    share = weight / weight.sum()
    directions, chances, explained = _orthonormal(columns, share), [], [0.0]
    for residual in residuals.T:
        variance, squares = share @ residual**2, 0.0
        for direction in directions if variance > LEAST_LEFT else ():
            products = share * direction * residual
            score = Influence(float(products.sum()), products - share * products.sum())
            if (error := variance_of(score, dependence)) is None or not error.variance:
                return None
            noise = error.variance / (1 - spent)
            chances.append(2 * special.stdtr(error.dof, -abs(score.value) / np.sqrt(noise)))
            squares += (score.value**2 - noise) / variance
        explained.append(squares)
    if not chances:
        return None
    # Šidák's correction, which is close to exact because the directions are uncorrelated.
    return Evidence(float(-special.expm1(len(chances) * special.log1p(-min(chances)))), float(max(explained)))


def _orthonormal(columns: np.ndarray, share: np.ndarray) -> list[np.ndarray]:
    """Gram–Schmidt, so the first columns keep their meaning. Those that add nothing are dropped."""
    directions: list[np.ndarray] = []
    for column in columns.T:
        new = column - sum(direction * (share @ (direction * column)) for direction in directions)
        if (variance := share @ new**2) > LEAST_NEW:
            directions.append(new / np.sqrt(variance))
    return directions
