"""A quadratic Q, by least-squares policy iteration (Lagoudakis and Parr 2003), for actions that are numbers.

It has none of a network's freedom to follow noise. It is the best Q if nothing predicts its residuals.
"""

import numpy as np

from knockon.learning.fqi.iteration import Transitions
from knockon.nuisance.kernel import RandomFeatures

MOST_INPUTS = 12
ROUNDS = 12
SETTLED = 1e-3
WAVES = 64


def fit_quadratic(moves: Transitions, box: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """M in Q = zᵀMz, with z = (1, state, action). None unless it has a peak, settles and fits."""
    inputs, width = np.hstack([moves.states, moves.actions]), moves.actions.shape[1]
    if inputs.shape[1] > MOST_INPUTS:
        return None
    here, best = _products(inputs), np.zeros_like(moves.actions)
    tests, size = here.T * moves.weight, inputs.shape[1] + 1
    for _ in range(ROUNDS):
        fall = here - moves.discount[:, None] * _products(np.hstack([moves.next_states, best]))
        slopes, form = np.linalg.lstsq(tests @ fall, tests @ moves.reward)[0], np.zeros((size, size))
        form[np.triu_indices(size)] = slopes / 2
        form += form.T
        curvature, pull = form[-width:, -width:], form[:-width, -width:]
        if np.linalg.eigvalsh(curvature).max() >= 0:
            return None
        before, best = best, -np.linalg.solve(curvature, (pull[0] + moves.next_states @ pull[1:]).T).T
        if np.abs((best := best.clip(*box)) - before).mean() < SETTLED:
            residual = moves.weight * (moves.reward - fall @ slopes)
            return None if _is_predictable(residual, here, inputs, rng) else form
    return None


def _products(inputs: np.ndarray) -> np.ndarray:
    z = np.column_stack([np.ones(len(inputs)), inputs])
    first, second = np.triu_indices(z.shape[1])
    return z[:, first] * z[:, second]


def _is_predictable(
    residual: np.ndarray, used: np.ndarray, inputs: np.ndarray, rng: np.random.Generator
) -> bool:
    """Whether k further columns would lower its held-out error: their robust score statistic (Wooldridge
    1990) is over 2k (Mallows 1973)."""
    lengths = np.full(inputs.shape[1], inputs.shape[1] ** 0.5 / 2)
    further = RandomFeatures.draw(lengths, WAVES, rng)(inputs)
    scores = residual[:, None] * (further - used @ np.linalg.lstsq(used.T @ used, used.T @ further)[0])
    total = scores.sum(axis=0)
    return bool(total @ np.linalg.lstsq(scores.T @ scores, total)[0] > 2 * WAVES)
