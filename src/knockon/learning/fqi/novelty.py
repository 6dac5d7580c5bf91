"""How little the log says about a state."""

import jax
import jax.numpy as jnp
import numpy as np

from knockon.nets.deepset import Params

WAVES = 128
SAMPLE = 50_000


def fit_novelty(states: np.ndarray, rng: np.random.Generator) -> Params:
    """A ridge regression on random features of a Gaussian kernel, from shuffled states, with no target."""
    sample, inputs = states[:SAMPLE], states.shape[1]
    spread = np.sqrt(sample.var(axis=0).sum()) or 1.0
    frequency = (rng.normal(size=(inputs, WAVES)) / spread).astype(np.float32)
    phase = rng.uniform(0, 2 * np.pi, WAVES).astype(np.float32)
    waves = np.cos(sample @ frequency + phase).astype(np.float64)
    gram = waves.T @ waves * len(states) / len(sample) + np.eye(WAVES) * WAVES / 2
    whitening = np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
    return jax.device_put({"frequency": frequency, "phase": phase, "whitening": whitening})


def novelty(params: Params, states: jax.Array) -> jax.Array:
    """That regression's standard error: about 1/√k where k rows are alike, and 1 where none is."""
    waves = jnp.cos(states @ params["frequency"] + params["phase"])
    return jnp.linalg.norm(waves @ params["whitening"], axis=-1)
