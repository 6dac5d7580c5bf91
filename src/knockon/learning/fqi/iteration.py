"""Fitted Q-iteration on a log with no graph: the Bellman loop with a cautious maximum."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.log import Log
from knockon.learning.policy.greedy import Candidates, Caution, best_of, cautious, q_values, uphill
from knockon.learning.policy.q_chooser import with_step
from knockon.nets.bellman import Schedule, Steps, iterate
from knockon.nets.mlp import Params
from knockon.nets.patches import bucket, pad
from knockon.nets.sparsity import Limit
from knockon.nuisance.behaviour.network import MODES
from knockon.nuisance.q_function.process import Process

BATCH = 128
MOST_BATCHES = 8192
SAMPLE = 100_000
LONGEST_COUNTED = 100
"""Q is told the step if the horizon is no longer than this. Further off, the end hardly changes a choice."""
FARTHEST = 0.99
"""The largest discount of a Q that does not know the step."""
COPIES = 20_000
"""Where the steps are dealt at random, a small log is repeated up to this many rows."""


class Outlook(NamedTuple):
    """The problem that Q solves."""

    discount: float
    steps: int | None
    """None if Q does not depend on the step."""

    @classmethod
    def of(cls, process: Process) -> Self:
        steps, discount = process.steps, process.discount
        if steps is not None and steps <= LONGEST_COUNTED and (process.timed or discount**steps > 0.01):
            return cls(discount, steps)
        return cls(min(discount, FARTHEST) if steps or discount > 0.999 else discount, None)

    @property
    def span(self) -> float:
        return (
            float((self.discount ** np.arange(self.steps)).sum()) if self.steps else 1 / (1 - self.discount)
        )


class Transitions(NamedTuple):
    """Each field rows × …"""

    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    reward: np.ndarray
    weight: np.ndarray
    discount: np.ndarray


class Experience(NamedTuple):
    """Shuffled transitions, each field batches × rows × …"""

    states: np.ndarray
    actions: np.ndarray
    next_states: np.ndarray
    steps: Steps

    @classmethod
    def of(
        cls, log: Log, process: Process, outlook: Outlook, batch: int, rng: np.random.Generator
    ) -> tuple[Self, int]:
        """With the number of batches. Rewards are scaled so that their sums have a spread of about 1."""
        rows, step = np.flatnonzero(process.earns), process.step
        if outlook.steps and not process.timed:  # a transition is as true at one step as at any other
            rows = np.tile(rows, int(np.clip(COPIES // len(rows), 1, outlook.steps)))
            step = rng.integers(outlook.steps, size=len(rows))
        else:
            step = step[rows]
        last = step + 1 >= (outlook.steps or np.inf)
        weight = np.where(last, process.earns[rows], process.moves[rows])
        kept = rng.permutation(np.flatnonzero(weight))[: batch * MOST_BATCHES]
        count = -(-len(kept) // batch)
        kept = np.resize(kept, (count, batch)).ravel()
        rows, step, successor = rows[kept], step[kept], process.successor[rows[kept]]

        def batched(values: np.ndarray) -> np.ndarray:
            return pad(values.astype(np.float32).reshape(count, batch, *values.shape[1:]), bucket(count))

        steps = Steps(
            batched(process.reward[rows] / outlook.span**0.5),
            batched(weight[kept]),
            batched(outlook.discount * (successor >= 0) * ~last[kept]),
            np.arange(bucket(count) * batch, dtype=np.int32).reshape(-1, batch),
        )
        states = batched(with_step(log.features[rows], step, outlook.steps))
        next_states = batched(with_step(log.features[successor], step + 1, outlook.steps))
        return cls(states, batched(log.space.encode(log.actions[rows])), next_states, steps), count

    def sample(self, count: int) -> Transitions:
        """From the `count` batches, for a fit in closed form."""
        some = min(count, SAMPLE // self.states.shape[1] + 1)
        return Transitions(
            *(np.concatenate(each[:some], dtype=np.float64) for each in (*self[:3], *self.steps[:3]))
        )


@jax.jit
def improve(
    q: Params,
    caution: Caution,
    choices: Candidates,
    experience: Experience,
    schedule: Schedule,
    limit: Limit | None,
    straying: float,
    bumps: Params | None,
) -> Params:
    """`q` stacks one or more networks. They share their targets, which believe the least of them. The
    network of `bumps` is added to each, and is not trained.

    For numbers, each state's best action so far is kept between rounds, so a little search goes far.
    """

    def each_q(q: Params, states: jax.Array, actions: jax.Array) -> jax.Array:
        values = jax.vmap(q_values, (0, None, None))(q, states, actions)
        return values if bumps is None else values + q_values(bumps, states, actions)

    box, next_states, steps = choices.box, experience.next_states, experience.steps
    doubts = jax.lax.map(lambda states: caution.at(states, box is None), next_states)
    # Only states stranger than the usual are charged for, or ending an episode would look like a gain.
    strangeness = jnp.maximum(doubts.error - jnp.average(doubts.error, weights=steps.weight), 0)
    steps = steps._replace(reward=steps.reward - straying * steps.discount * strangeness)

    def predict(q: Params, batch: jax.Array) -> jax.Array:
        return each_q(q, experience.states[batch], experience.actions[batch])

    def maximum(
        q: Params, batch: jax.Array, best: jax.Array, turn: jax.Array
    ) -> tuple[jax.Array, jax.Array | None]:
        states, here = next_states[batch], jax.tree.map(lambda field: field[batch], doubts)
        score = cautious(lambda actions: each_q(q, states, actions).min(axis=0), here)
        if box is None:
            return score(choices.for_rows(next_states.shape[1])).max(axis=0), None
        fresh = choices.candidates[(turn + jnp.arange(len(best))) % len(choices.candidates)]
        usual = jnp.clip(here.usual.mean[turn % MODES], box[0], box[1])
        return best_of(
            score, jnp.stack([best, fresh, usual, uphill(score, best, box, 0.3 * 0.4 ** (turn % 4))])
        )

    best = None if box is None else experience.actions
    return iterate(q, predict, maximum, steps, schedule, best, limit)
