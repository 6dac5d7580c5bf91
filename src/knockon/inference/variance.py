"""From an influence function to a standard error and an interval."""

from typing import NamedTuple

import numpy as np
from scipy import special

from knockon.inference.dependence import FEWEST_BLOCKS, Dependence
from knockon.inference.influence import Influence

PERSISTENT = 2.0
"""The z-score of autocorrelation past which consecutive blocks are not taken as independent."""


class Variance(NamedTuple):
    variance: float
    dof: float

    def half_width(self, level: float) -> float:
        return float(special.stdtrit(self.dof, (1 + level) / 2) * np.sqrt(self.variance))


def informative(estimate: Influence, dependence: Dependence) -> int:
    """How many blocks have a say. One with no scored row has none."""
    return int(np.count_nonzero(np.bincount(dependence.block, estimate.by_cell != 0))) or dependence.count


def variance_of(estimate: Influence, dependence: Dependence, logged: Influence) -> Variance | None:
    """The whole error of an estimate, or None with too few blocks. `logged` shows how the log drifts."""
    if informative(estimate, dependence) < FEWEST_BLOCKS:
        return None
    parts = [_sampling(estimate.by_cell, dependence, logged.by_cell)]
    parts += [Variance(float(each @ each), source.dof) for source, each in estimate.errors.items()]
    variance = sum(part.variance for part in parts)
    unsure = sum((part.variance / variance) ** 2 / part.dof for part in parts) if variance else 0
    return Variance(variance, 1 / unsure if unsure else np.inf)  # Satterthwaite's degrees of freedom


def _sampling(influence: np.ndarray, dependence: Dependence, drift: np.ndarray) -> Variance:
    """The widest of the accounts of dependence that the design allows."""
    sums = np.bincount(dependence.block, influence)
    accounts = [_independent(sums)]
    if dependence.cluster is not None and len(np.unique(dependence.cluster[influence != 0])) >= FEWEST_BLOCKS:
        accounts.append(_independent(np.bincount(dependence.cluster, influence)))
    if dependence.kind != "units" and (_persists(sums) or _persists(np.bincount(dependence.block, drift))):
        accounts.append(_cosine_hac(sums))
    if dependence.unit is not None:
        by_unit = np.bincount(dependence.unit, influence)
        for near in dependence.near:
            # Network HAC (Leung 2022): Σ ψᵢψⱼ over near pairs.
            # Influences sum to zero, so the more pairs are counted, the more of the variance cancels.
            counted = near.nnz / len(by_unit) ** 2
            if counted < 1 / FEWEST_BLOCKS:
                accounts.append(
                    Variance(max(float(by_unit @ (near @ by_unit)), 0) / (1 - counted), 1 / counted)
                )
    return max(accounts, key=lambda account: account.half_width(0.95))


def _independent(sums: np.ndarray) -> Variance:
    """G/(G − 1) · Σ ψ_g² over G blocks (Liang and Zeger 1986).

    Fewer degrees of freedom where a few blocks hold most of the variance; normal sums keep about all.
    """
    count, squares = max(int(np.count_nonzero(sums)), 2), sums**2
    if not squares.any():
        return Variance(0.0, count - 1)
    dof = min(count - 1, 3 / ((squares / squares.sum()) ** 2).sum())
    return Variance(float(squares.sum() * count / (count - 1)), dof)


def _autocorrelation(sums: np.ndarray, lag: int) -> float:
    return float(sums[lag:] @ sums[:-lag] / (sums @ sums)) if sums.any() else 0.0


def _persists(sums: np.ndarray) -> bool:
    fading = np.array([1, 0.7, 0.5])
    correlations = [_autocorrelation(sums, lag) + 1 / len(sums) for lag in (1, 2, 3)]
    return bool(fading @ correlations * np.sqrt(len(sums) / (fading @ fading)) > PERSISTENT)


def _cosine_hac(sums: np.ndarray) -> Variance:
    """Long-run variance from the slowest cosines, each corrected for how an AR(1) spectrum falls.

    The mean of (√2 Σₜ ψₜ cos(πj(t − ½)/T))² over j = 1…ν, with ν degrees of freedom (Lazarus, Lewis, Stock
    and Watson 2018).
    """
    count = len(sums)
    waves = int(np.clip(count / 20, 4, 40))
    frequency = np.pi * np.arange(1, waves + 1) / count
    power = 2 * (np.cos(frequency[:, None] * (np.arange(count) + 0.5)) @ sums) ** 2
    lag = np.clip(_autocorrelation(sums, 1), 0, 0.9)
    fall = 1 + 2 * lag * (1 - np.cos(frequency)) / (1 - lag) ** 2
    return Variance(float((power * fall).mean()), waves)
