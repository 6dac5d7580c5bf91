"""Training the small networks of a saved policy to imitate a larger fit."""

import jax
import numpy as np

from knockon.nets import mlp
from knockon.nets.mlp import Params
from knockon.nets.training import Descent, cosine, descend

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
) -> Params:
    """A network with an output for each level. Each example gives the target at one of them.

    The weights are float64, so that rounding seldom decides between two units.
    """
    picked = np.resize(rng.permutation(len(inputs)), EXAMPLES)  # one size, so it is compiled once
    centre, spread, size = inputs.mean(axis=0), inputs.std(axis=0), target.std() or 1.0
    spread = np.where(spread > 1e-6, spread, np.inf)
    start = mlp.first(mlp.initialise([inputs.shape[1], WIDTH, WIDTH, levels], 1, 1.0, rng, linear_path=False))
    examples = ((inputs[picked] - centre) / spread, level[picked], target[picked] / size)
    fitted = {name: np.asarray(value, np.float64) for name, value in _train(start, examples, steps).items()}
    fitted["psi0.weight"] /= spread[:, None]
    fitted["psi0.bias"] -= centre @ fitted["psi0.weight"]
    return fitted | {name: fitted[name] * size for name in ("out.weight", "out.bias")}


@jax.jit
def _train(params: Params, examples: tuple[jax.Array, ...], steps: int) -> Params:
    def loss(params: Params, step: jax.Array) -> jax.Array:
        first = step * BATCH % EXAMPLES
        inputs, level, target = (jax.lax.dynamic_slice_in_dim(field, first, BATCH) for field in examples)
        outputs = mlp.forward(params, inputs)
        return (jax.nn.one_hot(level, outputs.shape[1]) * (outputs - target[:, None]) ** 2).sum() / BATCH

    return descend(Descent.start(params), loss, (0, steps), cosine(RATE, steps)).params
