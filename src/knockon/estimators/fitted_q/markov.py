"""Whether the covariates are a Markov state, as far as one policy's value is concerned."""

import numpy as np
from scipy import special

from knockon.data.history import predecessors
from knockon.data.log import Log
from knockon.nuisance.q_function.process import Process

WIDEST = 32
"""The most features of a step that are tried."""
SHRINKAGE = 0.01
"""A ridge for each row: a past that the present all but gives away says nothing new."""
CLEAR = 3.0
"""A move is clear past this many of its own standard errors."""
MATERIAL = 0.5
"""It matters past this many of the value's."""
NEGLIGIBLE = 0.01
"""In standard rewards: no smaller move matters, even in a log with no noise."""


def forgets(pull: np.ndarray, influence: np.ndarray, block: np.ndarray) -> bool:
    """Whether the past would move the value clearly, and by enough to matter beside its noise."""
    sums, parts = np.bincount(block, pull), np.bincount(block, influence)
    clear = special.stdtrit(max(np.count_nonzero(sums) - 1, 1), special.ndtr(CLEAR))
    least = max(clear * np.sqrt(len(sums) * sums.var()), MATERIAL * np.linalg.norm(parts), NEGLIGIBLE)
    return bool(abs(sums.sum()) > least)


def pull_of_the_past(
    log: Log, process: Process, weight: np.ndarray, residual: np.ndarray, lag: int
) -> np.ndarray:
    """Each row's part in how far the value would move, were Q also to read the step `lag` back.

    The weights match the policy's states, but leave each row its logged past. The move is the gap between
    that past and the policy's, times the slope of the residuals on it. In a Markov state the slope is 0.
    """
    before, earlier = np.append(predecessors(log), -1), np.arange(len(log))
    for _ in range(lag):
        earlier = before[earlier]
    rows, pull = np.flatnonzero((earlier >= 0) & process.followed), np.zeros(len(log))
    now, then = weight[rows], weight[earlier[rows]]
    if min(now.sum(), then.sum()) <= 0:
        return pull
    seen = np.column_stack([log.features[:, :WIDEST], log.space.encode(log.actions), process.reward])
    present, past = seen[rows, :-1], seen[earlier[rows]]
    gap = (then / then.sum() - now / now.sum()) @ past * weight.sum()
    columns = np.hstack([present, past])
    columns -= columns.mean(axis=0)
    gram = columns.T @ columns + SHRINKAGE * len(rows) * np.eye(columns.shape[1])
    pull[rows] = columns @ np.linalg.solve(gram, np.r_[np.zeros(present.shape[1]), gap]) * residual[rows]
    return pull
