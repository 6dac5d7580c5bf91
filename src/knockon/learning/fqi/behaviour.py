"""What the logging policy usually does in each state: the ground that a pessimistic learner keeps to.

For labels, a network gives the log odds of each against the commonest. For numbers it gives a mixture of
normals, since a log that pushes hard either way has never tried the middle.
"""

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.actions import ActionSpace
from knockon.learning.fqi.novelty import novelty
from knockon.nets import deepset
from knockon.nets.deepset import Params, Shape
from knockon.nets.training import RATE, Descent, descend

WIDTH = 32
SLACK = 0.7
"""Actions half as likely as the likeliest are hardly doubted: the habit itself is no more exact."""
MODES = 3
NARROWEST = 0.1
"""The least spread of a mode, as a share of the number's spread over all states."""
MIRRORED = 0.15
"""Numbers within this share of the logged range from one of its ends are also counted beyond that end."""


def blank_behaviour(states: int, space: ActionSpace, rng: np.random.Generator) -> Params:
    outputs = space.width if space.discrete else MODES * (2 * space.width + 1)
    return deepset.initialise_one(Shape(states, 0, outputs, width=WIDTH), rng, start=1.0)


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
        usual, taken = deepset.plain(params, states[step % count]), actions[step % count]
        fit = _log_chance(usual, taken, box is None)
        if box is not None:
            image, near = _mirrored(taken, box)
            fit += near * _log_chance(usual, image, False)
        return -jnp.mean(weight[step % count] * fit)

    def rate(step: jax.Array) -> jax.Array:
        return RATE * (1 + jnp.cos(jnp.pi * step / steps)) / 2

    return descend(Descent.start(params), loss, (0, steps), rate, decay).params


def _mirrored(actions: jax.Array, box: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Mirror images, and which rows have one. Without them the ends of a range would look little tried."""
    wall = jnp.where(2 * actions > box[0] + box[1], box[1], box[0])
    near = jnp.abs(actions - wall) < MIRRORED * (box[1] - box[0])
    return jnp.where(near, 2 * wall - actions, actions), near.any(axis=-1)


def modes(usual: jax.Array) -> jax.Array:
    """Modes × rows × numbers."""
    return _mixture(usual)[1]


def peak(usual: jax.Array, discrete: bool) -> jax.Array:
    """The log chance of the likeliest action."""
    if discrete:
        return jnp.maximum(usual.max(-1), 0) - _normaliser(usual)
    return jax.vmap(lambda mode: _log_chance(usual, mode, discrete))(modes(usual)).max(axis=0)


def doubt(usual: jax.Array, likeliest: jax.Array, actions: jax.Array, discrete: bool) -> jax.Array:
    """How much less sure Q is of these actions than of the likeliest: errors go as 1/√(how often tried)."""
    rarity = likeliest - _log_chance(usual, actions, discrete)
    return jnp.expm1(jnp.clip((rarity - SLACK) / 2, 0, 20)) + rarity / 100


def _log_chance(usual: jax.Array, actions: jax.Array, discrete: bool) -> jax.Array:
    """`actions` may have a leading axis of candidates."""
    if discrete:
        return (usual * actions).sum(-1) - _normaliser(usual)
    share, mean, spread = _mixture(usual)
    apart = ((actions[..., None, :, :] - mean) / spread) ** 2 / 2 + jnp.log(spread)
    return jax.nn.logsumexp(share - apart.sum(-1), axis=-2)


def _normaliser(odds: jax.Array) -> jax.Array:
    return jnp.logaddexp(0, jax.nn.logsumexp(odds, -1))


def _mixture(usual: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each mode's log share, mean and spread. The modes start apart, so that they can learn apart."""
    parts = usual.reshape(len(usual), MODES, -1).swapaxes(0, 1)
    mean, spread = jnp.split(parts[..., 1:], 2, axis=-1)
    start = np.linspace(-1, 1, MODES, dtype=np.float32)[:, None, None]
    return jax.nn.log_softmax(parts[..., 0], axis=0), mean + start, NARROWEST + jax.nn.softplus(spread)
