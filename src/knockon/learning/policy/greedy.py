"""The best action in each state, by Q less a penalty for leaving what the log has tried."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.actions import ActionSpace, Labels
from knockon.nets import mlp
from knockon.nets.mlp import Params
from knockon.nuisance.behaviour.distributions import Categorical, Mixture
from knockon.nuisance.behaviour.network import distribution
from knockon.nuisance.novelty import novelty

Score = Callable[[jax.Array], jax.Array]
SLACK = 0.7
"""Actions half as likely as the likeliest are hardly doubted: the behaviour policy is known no better."""
CANDIDATES = 32
PRODUCTS = 12
"""The scale of Q's quadratic part. It learns faster, and decays less, than the hidden layers."""


class Candidates(NamedTuple):
    """An action space, encoded, as the compiled search sees it."""

    candidates: np.ndarray
    """Every label in the order of their codes, or numbers that fill the logged range evenly."""
    box: np.ndarray | None
    """The least and the greatest logged numbers. None for labels."""

    @classmethod
    def of(cls, space: ActionSpace) -> Self:
        if isinstance(space, Labels):
            return cls(space.encode(np.arange(len(space.labels))), None)
        box = space.encode(np.stack([space.low, space.high]))
        strides = np.sqrt(2 + np.arange(space.width) * np.pi)  # irrational, so the points never line up
        shares = np.vstack(
            [np.zeros(space.width), np.ones(space.width), np.outer(range(1, CANDIDATES - 1), strides) % 1]
        )
        return cls((box[0] + shares * (box[1] - box[0])).astype(np.float32), box)

    def for_rows(self, rows: int) -> jax.Array:
        return jnp.repeat(self.candidates[:, None], rows, axis=1)


class Caution(NamedTuple):
    """What the log has tried, and how firmly to keep to it."""

    behaviour: Params
    novelty: Params
    strength: float

    def at(self, states: jax.Array, discrete: bool) -> "Doubts":
        usual = distribution(self.behaviour, states, discrete)
        return Doubts(usual, usual.peak(), self.strength * novelty(self.novelty, states))


class Doubts(NamedTuple):
    usual: Categorical | Mixture
    """The behaviour policy in each state."""
    peak: jax.Array
    error: jax.Array
    """The assumed error of Q there, for the likeliest action."""


def q_values(q: Params, states: jax.Array, actions: jax.Array) -> jax.Array:
    """`actions` may have a leading axis of candidates."""
    inputs = jnp.concatenate([jnp.broadcast_to(states, (*actions.shape[:-1], states.shape[-1])), actions], -1)
    values = mlp.forward(q, inputs)[..., 0]
    if "products" in q:  # ReLUs alone would put every peak at a kink
        values += ((inputs @ q["products"]) * inputs).sum(axis=-1) * PRODUCTS / max(inputs.shape[-1], 3)
    return values


def as_q(form: np.ndarray) -> Params:
    """The network that gives zᵀMz, with z = (1, inputs), through its linear path and its products alone."""
    inputs = len(form) - 1
    q = {"psi0.weight": np.zeros((inputs, 1)), "psi0.bias": np.zeros(1), "out.bias": form[0, :1]}
    q |= {
        "out.weight": np.append(0, 2 * form[0, 1:])[:, None],
        "products": form[1:, 1:] * max(inputs, 3) / PRODUCTS,
    }
    return {name: values.astype(np.float32) for name, values in q.items()}


def cautious(value: Score, doubts: Doubts) -> Score:
    """Q less a lower confidence bound's width, which goes as 1/√(how often tried) (Rashidinejad et al.
    2021)."""

    def score(actions: jax.Array) -> jax.Array:
        rarity = doubts.peak - doubts.usual.log_chance(actions)
        return value(actions) - doubts.error * (
            jnp.expm1(jnp.clip((rarity - SLACK) / 2, 0, 20)) + rarity / 100
        )

    return score


def best_of(score: Score, candidates: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each row's highest score and its action, from candidates × rows × columns."""
    scores = score(candidates)
    return scores.max(axis=0), jnp.take_along_axis(candidates, scores.argmax(axis=0)[None, :, None], axis=0)[
        0
    ]


def uphill(score: Score, actions: jax.Array, box: np.ndarray, stride: jax.Array) -> jax.Array:
    """A step along the gradient, of this share of the logged range, and never outside it."""
    extent = box[1] - box[0]
    slope = jax.grad(lambda actions: score(actions).sum())(actions) * extent
    # At a wall, the part of the slope that points through it would only shorten the step.
    slope = jnp.where(jnp.where(slope > 0, actions >= box[1], actions <= box[0]), 0, slope)
    direction = slope / (jnp.abs(slope).max(axis=-1, keepdims=True) + 1e-20)
    return jnp.clip(actions + stride * extent * direction, box[0], box[1])
