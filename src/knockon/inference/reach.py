"""How far back actions still matter: Bayesian model averaging over the reach of a distributed lag.

The effects θ of windows of earlier actions, which grow in length, have the prior N(0, K). There is a K for
each time scale, shape and size of response, and one of 0. The estimate is the posterior mean, and what that
shrinks away is kept as doubt (Hoeting, Madigan, Raftery and Volinsky 1999).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

SIZES = 1.5 * 2.0 ** np.arange(7)
"""Of a response, in standard errors."""
HIDDEN_SIZE = 6.0
"""Of the response of a hidden state that makes half of the residual."""
NONE = 0.5
"""The prior chance of no carry-over. The rest goes to the m-th time scale in proportion to 1/m²."""
LIKELY, PLAIN = 0.8, 0.99
"""Chances of carry-over: from which a model must allow for it, and from which one that cannot is wrong."""


class Reach(NamedTuple):
    shrinkage: np.ndarray
    """From the whitened slopes to their posterior mean."""
    doubt: np.ndarray
    """A root of the posterior covariance, less the sampling variance of that mean."""
    chances: np.ndarray
    """The posterior chance of each time scale."""
    hidden: float


def chance_of_an_effect(z: np.ndarray) -> float:
    """The same for an effect that any one of some estimates may show.

    Each lies `z` standard errors from 0.
    """
    squares = SIZES[:4] ** 2  # a larger effect is plain under these too
    factors = np.outer(z**2 / 2, squares / (1 + squares)) - np.log1p(squares) / 2
    evidence = special.logsumexp(factors) - np.log(factors.size)
    return float(special.expit(evidence - special.logit(NONE)))


def average_over_reach(
    slopes: np.ndarray,
    noise: np.ndarray,
    factor: np.ndarray,
    edges: np.ndarray,
    hidden: np.ndarray,
    possible: float = 1.0,
) -> Reach:
    """The whitened `slopes` are `factor`ᵀ·θ plus errors with the covariance `noise`. Window m holds the lags
    from `edges`[m] to before `edges`[m + 1].

    `hidden` is the share of the residual that a hidden state of each time scale makes. Actions may move such
    a state, so every K has a response at its scale, which grows with the odds of that share. Any response is
    `possible` only with that chance.
    """
    count, spread = len(slopes), np.linalg.cholesky(noise)
    z, seen = np.linalg.solve(spread, slopes), np.linalg.solve(spread, factor.T)
    lags = edges - edges[0]
    fading = np.exp(-lags / (lags[1:, None] / 2))
    # A response may build up, with like effects at like lags; or each window may matter as much as the last.
    shapes = np.stack([-np.diff(fading), fading[:, :-1]], axis=1)
    shared = shapes[..., None] * shapes[..., None, :]
    priors = seen @ (shared * (1 + np.eye(count))) @ seen.T
    priors /= 2 * ((shapes @ seen.T) ** 2).sum(axis=-1)[..., None, None]
    always = possible * HIDDEN_SIZE**2 * np.tensordot(hidden / (1 - hidden.sum()), priors.mean(axis=1), 1)
    priors = (priors[:, :, None] * SIZES[:, None, None] ** 2).reshape(-1, count, count)
    priors = always + np.concatenate([0 * priors[:1], priors])

    scales = 1 / np.arange(1, count + 1) ** 2
    each = (len(priors) - 1) // count
    scales *= (1 - NONE) * max(possible, 1e-9) / scales.sum()
    chance = np.r_[1 - scales.sum(), np.repeat(scales / each, each)]
    precisions = np.linalg.inv(priors + np.eye(count))
    posterior = special.softmax(np.log(chance) + (np.linalg.slogdet(precisions)[1] - precisions @ z @ z) / 2)

    gains = np.eye(count) - precisions
    gain, means = np.tensordot(posterior, gains, 1), gains @ z
    apart = means - gain @ z
    sizes, directions = np.linalg.eigh(gain + (apart.T * posterior) @ apart - gain @ gain)
    return Reach(
        spread @ gain @ np.linalg.inv(spread),
        spread @ directions * np.sqrt(np.maximum(sizes, 0)),
        posterior[1:].reshape(count, each).sum(axis=1),
        float(hidden.sum()),
    )
