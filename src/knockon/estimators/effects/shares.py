"""The treated shares that a design used, as in a trial that draws a share for each group (Baird et al.
2018)."""

import numpy as np
from scipy import special

from knockon.data.log import Log

GRID = (0.0, 0.25, 0.5, 0.75, 1.0)
MOST_SHARES = 5
ROUNDS = 200
SAMPLE = 5000


def design_shares(log: Log, treated: int) -> tuple[float, ...]:
    """The groups' shares, if they fall into a few classes; or else a grid from none to all."""
    if not log.neighbours.shared:
        return GRID
    group = log.neighbours.pool[:, 0]
    taken, rows = np.bincount(group, log.actions == treated)[:SAMPLE], np.bincount(group)[:SAMPLE]
    fits = [_mixture(taken, rows, count) for count in range(1, MOST_SHARES + 1)]
    shares = min(fits, key=lambda fit: fit[0])[1]
    found = tuple(np.unique(np.round(shares * 20) / 20).tolist())
    return found if len(found) > 1 and found != (0, 1) else GRID


def _mixture(taken: np.ndarray, rows: np.ndarray, count: int) -> tuple[float, np.ndarray]:
    """The BIC (Schwarz 1978) and the shares of a mixture of binomials, fitted by EM (Dempster, Laird and
    Rubin 1977)."""
    shares = np.quantile((taken + 0.1) / (rows + 0.2), (np.arange(count) + 0.5) / count) + 1e-4 * np.arange(
        count
    )
    weights, last = np.full(count, 1 / count), np.inf
    for _ in range(ROUNDS):
        shares = shares.clip(1e-9, 1 - 1e-9)
        logs = (
            np.log(weights + 1e-300)
            + np.outer(taken, np.log(shares))
            + np.outer(rows - taken, np.log1p(-shares))
        )
        belongs, deviance = special.softmax(logs, axis=1), -2 * special.logsumexp(logs, axis=1).sum()
        weights, shares = belongs.mean(axis=0), taken @ belongs / (rows @ belongs + 1e-300)
        if last - deviance < 1e-3:
            break
        last = deviance
    return deviance + (2 * count - 1) * np.log(len(rows)), shares
