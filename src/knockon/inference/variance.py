"""From an influence function and a declared dependence to a standard error and an interval."""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from knockon.inference.dependence import FEWEST_BLOCKS, Dependence
from knockon.inference.influence import Influence

Z_SQUARED = 3.84
LAGS, SHARES = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95), (0.1, 0.3, 0.6, 0.85, 1.0)
"""The autocorrelations that a series may have, and the shares of its variance that may have them."""


class Variance(NamedTuple):
    variance: float
    dof: float

    def half_width(self, level: float) -> float:
        return float(special.stdtrit(self.dof, (1 + level) / 2) * np.sqrt(self.variance))


def informative(estimate: Influence, dependence: Dependence) -> int:
    """How many blocks have a say. One with no scored row has none."""
    return int(np.count_nonzero(np.bincount(dependence.block, estimate.by_cell != 0))) or dependence.count


def variance_of(estimate: Influence, dependence: Dependence) -> Variance | None:
    """The whole error of an estimate, or None with too few blocks."""
    if informative(estimate, dependence) < FEWEST_BLOCKS:
        return None
    sampling, floor = _sampling(estimate, dependence), Variance(_floor(estimate.weights), np.inf)
    parts = [max(sampling, floor, key=lambda each: each.half_width(0.95))]
    parts += [Variance(float(each @ each), source.dof) for source, each in estimate.errors.items()]
    return _satterthwaite(sum(part.variance for part in parts), parts)


def _sampling(estimate: Influence, dependence: Dependence) -> Variance:
    blocks, cluster = _clustered(estimate, dependence, dependence.block), dependence.cluster
    if dependence.ordered and (sums := np.bincount(dependence.block, estimate.by_cell)).any():
        slow = _cosine_hac(sums[sums != 0], _persistence(estimate, dependence) / 2)
        blocks = blocks._replace(variance=slow or blocks.variance)
    if dependence.near is not None:
        blocks = _network_hac(blocks, estimate, dependence)
    if cluster is None or len(np.unique(cluster[estimate.by_cell != 0])) < FEWEST_BLOCKS:
        return blocks
    if dependence.drawn_apart and _cancels(estimate.weights, cluster):
        return blocks
    return _two_way(blocks, estimate, dependence, cluster)


def _clustered(estimate: Influence, dependence: Dependence, block: np.ndarray) -> Variance:
    """G/(G − 1) · Σ ψ_g² over G blocks (Liang and Zeger 1986).

    The degrees of freedom are (Σ v_g)²/Σ v_g² − 1, where v_g is a block's sum of squared weights (after Bell
    and McCaffrey 2002). With no weights they come from the sums' own kurtosis.
    """
    sums = np.bincount(block, estimate.by_cell)
    count, squares = max(int(np.count_nonzero(sums)), 2), sums**2
    if estimate.weights.any():
        dof = max(_effective(np.bincount(dependence.of_weights(block), estimate.weights**2)) - 1, 1)
    else:
        dof = min(count - 1, 3 * _effective(squares)) if squares.any() else count - 1
    return Variance(float(squares.sum() * count / (count - 1)), dof)


def _cancels(weights: np.ndarray, cluster: np.ndarray) -> bool:
    """Whether an estimate only compares rows within each cluster. If their actions were drawn apart, its
    variance need not be clustered (Abadie, Athey, Imbens and Wooldridge 2023)."""
    return bool(len(weights) and np.abs(np.bincount(cluster, weights)).sum() < 1e-4 * np.abs(weights).sum())


def _two_way(first: Variance, estimate: Influence, dependence: Dependence, cluster: np.ndarray) -> Variance:
    """V₁ + V₂ − V₁₂ (Cameron, Gelbach and Miller 2011), and no less than V₁ or V₂ (MacKinnon, Nielsen and
    Webb 2024)."""
    second = _clustered(estimate, dependence, cluster)
    cell = np.unique(dependence.block * np.int64(cluster.max() + 1) + cluster, return_inverse=True)[1]
    both = first.variance + second.variance - _clustered(estimate, dependence, cell).variance
    joined = _satterthwaite(max(both, first.variance, second.variance), [first, second])
    return joined._replace(dof=max(joined.dof, min(first.dof, second.dof)))


def _network_hac(blocks: Variance, estimate: Influence, dependence: Dependence) -> Variance:
    """Adds Σ ψᵢψⱼ over near pairs in different blocks (Leung 2022), unless that is negative.

    Influences sum to zero, so the share of all pairs that are counted is also the share of the variance lost.
    """
    assert dependence.unit is not None and dependence.near is not None
    by_unit = np.bincount(dependence.unit, estimate.by_cell)
    counted = dependence.near.nnz / len(by_unit) ** 2
    variance = (blocks.variance + float(by_unit @ (dependence.near @ by_unit))) / (1 - counted)
    return Variance(max(variance, blocks.variance), 1 / (1 / blocks.dof + counted))


def _persistence(estimate: Influence, dependence: Dependence) -> float:
    """The share of a drift in the outcome that reaches the estimate's sums: all for a mean, and next to none
    for weights that cancel in each period, or change sign at random."""
    if not estimate.weights.any():
        return 1.0
    block = dependence.of_weights(dependence.block)
    signed, sizes = np.bincount(block, estimate.weights), np.bincount(block, np.abs(estimate.weights))
    net = abs(signed.sum()) / sizes.sum()
    return float(np.clip(max(signed[1:] @ signed[:-1] / (sizes @ sizes), 4 * net), 0.1, 1))


def _cosine_hac(sums: np.ndarray, chance: float) -> float | None:
    """The long-run variance of a series, which has the prior `chance` of dependence. None where that stays
    unlikely.

    Each Pⱼ = (√2 Σₜ ψₜ cos(πj(t − ½)/T))² is the spectrum at its frequency times a χ²₁. That gives the
    likelihood of spectra that mix white noise with an AR(1), and the variance is their posterior mean (after
    Müller 2014).
    """
    count, power = len(sums), fft.dct(sums)[1:] ** 2 / 2 + 1e-300
    lag, share = (np.r_[0, each.ravel()][:, None] for each in np.meshgrid(LAGS, SHARES))
    cosine = np.cos(np.pi * np.arange(1, count) / count)
    spectra = 1 - share + share * (1 - lag**2) / (1 + lag**2 - 2 * lag * cosine)
    long_run = (
        1 - share + share * ((1 + lag) / (1 - lag) - 2 * lag * (1 - lag**count) / count / (1 - lag) ** 2)
    )
    scale, prior = (
        (power / spectra).mean(axis=1),
        np.r_[(len(lag) - 1) * (1 - chance), np.full(len(lag) - 1, chance)],
    )
    posterior = special.softmax(
        np.log(prior) - np.log(spectra).sum(axis=1) / 2 - (count - 1) / 2 * np.log(scale)
    )
    return None if posterior[0] >= 0.5 else float(posterior @ (scale * long_run[:, 0]))


def _floor(weights: np.ndarray) -> float:
    """z²·(Σw²/Σw)², over the rows on one side of a contrast: what one rare event there would add.

    For an arm with no event, that gives Wilson's (1927) limit at Kish's effective size (Korn and Graubard
    1998).
    """
    sides = (np.maximum(sign * weights, 0) for sign in (1, -1))
    return Z_SQUARED * max(float(side @ side / (side.sum() or 1)) for side in sides) ** 2


def _effective(sizes: np.ndarray) -> float:
    return float(1 / ((sizes / sizes.sum()) ** 2).sum())


def _satterthwaite(variance: float, parts: list[Variance]) -> Variance:
    unsure = sum((part.variance / variance) ** 2 / part.dof for part in parts) if variance else 0
    return Variance(variance, 1 / unsure if unsure else np.inf)
