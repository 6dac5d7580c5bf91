"""What the logging policy usually does in each state: the ground that a pessimistic learner keeps to.

For labels, a network gives the log odds of each against the commonest. For numbers it gives a mixture of
normals, since a log that pushes hard either way has never tried the middle.
"""

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.actions import ActionSpace
from knockon.nets import mlp
from knockon.nets.mlp import Params
from knockon.nets.training import RATE, Descent, cosine, descend
from knockon.nuisance.behaviour.distributions import Categorical, Mixture
from knockon.nuisance.novelty import novelty

WIDTH = 32
MODES = 3
NARROWEST = 0.1
"""The least spread of a mode, as a share of the number's spread over all states."""
MIRRORED = 0.15
"""Numbers within this share of the logged range from one of its ends are also counted beyond that end."""


def blank_behaviour(states: int, space: ActionSpace, rng: np.random.Generator) -> Params:
    outputs = space.width if space.discrete else MODES * (2 * space.width + 1)
    return mlp.first(mlp.initialise([states, WIDTH, WIDTH, outputs], 1, 1.0, rng))


@jax.jit
def fit_behaviour(
    params: Params,
    familiar: Params,
    examples: tuple[np.ndarray, np.ndarray, np.ndarray],
    count: int,
    steps: int,
    decay: float,
    box: np.ndarray | None,
) -> Params:
    """By maximum likelihood, on `count` batches of states, encoded actions and weights.

    Rare states count for more: that is where a policy that strays from the log does most harm.
    """
    states, actions, weight = examples
    rarity = jax.lax.map(lambda states: novelty(familiar, states), states)
    weight = weight * rarity / jnp.average(rarity, weights=weight)

    def loss(params: Params, step: jax.Array) -> jax.Array:
        usual, taken = distribution(params, states[step % count], box is None), actions[step % count]
        fit = usual.log_chance(taken)
        if box is not None:
            image, near = _mirrored(taken, box)
            fit += near * usual.log_chance(image)
        return -jnp.mean(weight[step % count] * fit)

    return descend(Descent.start(params), loss, (0, steps), cosine(RATE, steps), decay).params


def _mirrored(actions: jax.Array, box: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Mirror images, and which rows have one. Without them the ends of a range would look little tried."""
    wall = jnp.where(2 * actions > box[0] + box[1], box[1], box[0])
    near = jnp.abs(actions - wall) < MIRRORED * (box[1] - box[0])
    return jnp.where(near, 2 * wall - actions, actions), near.any(axis=-1)


def distribution(params: Params, states: jax.Array, discrete: bool) -> Categorical | Mixture:
    """The modes of a mixture start apart, so that they can learn apart."""
    outputs = mlp.forward(params, states)
    if discrete:
        return Categorical(outputs)
    parts = outputs.reshape(len(outputs), MODES, -1).swapaxes(0, 1)
    mean, spread = jnp.split(parts[..., 1:], 2, axis=-1)
    start = np.linspace(-1, 1, MODES, dtype=np.float32)[:, None, None]
    return Mixture(
        jax.nn.log_softmax(parts[..., 0], axis=0), mean + start, NARROWEST + jax.nn.softplus(spread)
    )
