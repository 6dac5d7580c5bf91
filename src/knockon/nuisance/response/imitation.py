"""Training the small networks of a saved policy to imitate a larger fit."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from knockon.nets.deepset import Params
from knockon.nets.training import Descent, descend
from knockon.nuisance.response.network import LAYERS, Network, forward

WIDTH = 40
BATCH = 256
EXAMPLES = 256 * BATCH
RATE = 0.015


def imitate(
    inputs: np.ndarray,
    level: np.ndarray,
    target: np.ndarray,
    levels: int,
    steps: int,
    rng: np.random.Generator,
) -> Network:
    """A network with an output for each level. Each example gives the target at one of them."""
    picked = np.resize(rng.permutation(len(inputs)), EXAMPLES)  # one size, so it is compiled once
    centre, spread, size = inputs.mean(axis=0), inputs.std(axis=0), target.std() or 1.0
    spread = np.where(spread > 1e-6, spread, np.inf)
    start = {}
    for name, (before, after) in zip(LAYERS, pairwise([inputs.shape[1], WIDTH, WIDTH, levels]), strict=True):
        gain = name != "last"
        start[f"{name}.weight"] = rng.normal(0, gain / np.sqrt(before + 1), (before, after)).astype(
            np.float32
        )
        start[f"{name}.bias"] = rng.normal(0, 0.3 * gain, after).astype(np.float32)
    examples = ((inputs[picked] - centre) / spread, level[picked], target[picked] / size)
    fitted = {name: np.asarray(value, np.float64) for name, value in _train(start, examples, steps).items()}
    fitted["first.weight"] /= spread[:, None]
    fitted["first.bias"] -= centre @ fitted["first.weight"]
    return Network(fitted | {name: fitted[name] * size for name in ("last.weight", "last.bias")})


@jax.jit
def _train(params: Params, examples: tuple[jax.Array, ...], steps: int) -> Params:
    def loss(params: Params, step: jax.Array) -> jax.Array:
        first = step * BATCH % EXAMPLES
        inputs, level, target = (jax.lax.dynamic_slice_in_dim(field, first, BATCH) for field in examples)
        outputs = forward(params, inputs @ params["first.weight"] + params["first.bias"])
        return (jax.nn.one_hot(level, outputs.shape[1]) * (outputs - target[:, None]) ** 2).sum() / BATCH

    def rate(step: jax.Array) -> jax.Array:
        return RATE * (1 + jnp.cos(jnp.pi * step / steps)) / 2

    return descend(Descent.start(params), loss, (0, steps), rate).params
