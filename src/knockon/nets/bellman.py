"""Fitted Q-iteration (Algorithm 1 of Nguyen-Tang et al.): the one loop that evaluates and learns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from knockon.nets.mlp import Params
from knockon.nets.sparsity import Limit
from knockon.nets.training import Descent, cosine, descend

SUMMIT = 0.3
"""The reach of `focus` below the highest Q, in spreads of Q."""


class Steps(NamedTuple):
    """Transitions, each field batches × rows."""

    reward: np.ndarray
    weight: np.ndarray
    discount: np.ndarray
    """0 where nothing follows."""
    successor: np.ndarray
    """Where the next state's value lies among those that `back_up` gives, counting through all batches."""


class Schedule(NamedTuple):
    batches: int
    """How many are not padding."""
    rounds: int
    steps: int
    """Gradient steps in a round. They run on through all the batches from one round to the next."""
    rate: float
    decay: float
    least: float
    most: float
    """With `least`: the range that the rewards allow the value of a state."""
    split: bool = False
    """Whether each round has batches of its own."""
    focus: float = 0.0
    """The extra weight on each batch's rows of highest Q, relative to that of the whole batch."""


BackUp = Callable[[Params, jax.Array, Any, jax.Array], tuple[jax.Array, Any]]
"""From Q, a batch, its notes and the round: an expectation or a maximum over actions, and new notes."""


def iterate(
    params: Params,
    predict: Callable[[Params, jax.Array], jax.Array],
    back_up: BackUp,
    steps: Steps,
    schedule: Schedule,
    notes: Any = None,
    limit: Limit | None = None,
) -> Params:
    """Each round regresses reward + discount × the last round's next value on Q. Call it inside `jit`."""
    count, length = schedule.batches, schedule.steps
    share = jnp.maximum(count // schedule.rounds, 1)

    def batch_at(step: jax.Array) -> jax.Array:
        return jnp.where(schedule.split, step // length * share + step % share, step) % count

    rate = cosine(schedule.rate, length * schedule.rounds, floor=0.02)

    def within(params: Params, kept: Params) -> Params:
        return params if limit is None else limit.impose(params, kept)

    def one_round(index: jax.Array, carry: tuple) -> tuple:
        state, kept, values, notes = carry

        def refresh(step: jax.Array, carry: tuple) -> tuple:
            batch = (index * length + step) % count
            found = back_up(state.average, batch, jax.tree.map(lambda field: field[batch], carry[1]), index)
            return jax.tree.map(lambda field, new: field.at[batch].set(new), carry, found)

        needed = jnp.where(schedule.split, count, jnp.minimum(count, length))
        values, notes = jax.lax.fori_loop(0, needed * steps.discount.any(), refresh, (values, notes))

        def loss(params: Params, step: jax.Array) -> jax.Array:
            batch = batch_at(step)
            onward = jnp.clip(values.ravel()[steps.successor[batch]], schedule.least, schedule.most)
            target = steps.reward[batch] + steps.discount[batch] * onward
            predicted = predict(within(params, kept), batch)
            weight = steps.weight[batch] * (1 + schedule.focus * _summit(predicted))
            return jnp.mean(weight * (predicted - target) ** 2)

        state = descend(state, loss, (index * length, (index + 1) * length), rate, schedule.decay)
        if limit is not None:
            # Size times typical gradient: a weight that feeds nothing goes first, however large.
            importance = jax.tree.map(lambda w, g: w**2 * g, within(state.params, kept), state.adam.nu)
            kept = limit.keep(importance, (index + 1) / schedule.rounds)
            state = Descent(within(state.params, kept), within(state.average, kept), state.adam)
        return state, kept, values, notes

    start = (Descent.start(params), jax.tree.map(jnp.ones_like, params), jnp.zeros_like(steps.reward), notes)
    return jax.lax.fori_loop(0, schedule.rounds, one_round, start)[0].average


def _summit(predicted: jax.Array) -> jax.Array:
    """Weights with a mean of 1. They read no target, so the fit is still of the mean."""
    q = jax.lax.stop_gradient(predicted)
    return q.shape[-1] * jax.nn.softmax(q / (SUMMIT * q.std() + 1e-6))
