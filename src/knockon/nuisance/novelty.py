"""How little the log says about a state."""

from typing import Any

import numpy as np

from knockon.nets.mlp import Params
from knockon.nuisance.kernel import RandomFeatures

WAVES = 128
SAMPLE = 50_000


def fit_novelty(states: np.ndarray, rng: np.random.Generator) -> Params:
    """A ridge regression on random features of a Gaussian kernel, from shuffled states, with no target."""
    sample, inputs = states[:SAMPLE], states.shape[1]
    spread = np.sqrt(sample.var(axis=0).sum()) or 1.0
    features = RandomFeatures.draw(np.full(inputs, spread), WAVES, rng)
    waves = features(sample).astype(np.float64)
    gram = waves.T @ waves * len(states) / len(sample) + np.eye(WAVES) * WAVES / 2
    whitening = np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
    return features._asdict() | {"whitening": whitening}


def novelty(params: Params, states: Any) -> Any:
    """That regression's standard error √(φᵀ G⁻¹ φ): about 1/√k where k rows are alike, and 1 where none is.

    It is the penalty of pessimistic value iteration (Jin, Yang and Wang 2021).
    """
    waves = RandomFeatures(params["frequency"], params["phase"])(states)
    return ((waves @ params["whitening"]) ** 2).sum(axis=-1) ** 0.5
