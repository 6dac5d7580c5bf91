"""A policy's Q as a permutation-invariant network, by fitted Q-evaluation."""

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.neighbours import Neighbours
from knockon.nets import deepset, mlp
from knockon.nets.bellman import Schedule, Steps, iterate
from knockon.nets.deepset import Inputs, Shape
from knockon.nets.mlp import Params
from knockon.nets.patches import RUN, Patch, bucket, pad, training_batches
from knockon.nets.training import RATE, Regime
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.networks import Networks, network_inputs
from knockon.nuisance.q_function.process import Process

MOST_ROWS = 25_000
"""The network only shapes the features. The closed form that follows uses every row."""
MOST_STEPS = 1500
FARTHEST = 0.97
"""The largest discount of a network that does not know the step."""


def fit_q(design: Design, process: Process, drawn: list[np.ndarray], rng: np.random.Generator) -> Networks:
    """A network for the even folds, fitted on the odd ones, and the reverse.

    `drawn` are equally likely encoded actions of the policy, for all rows.
    """
    size_mean = design.size.mean(axis=0)

    def inputs(actions: np.ndarray) -> Inputs:
        fields = network_inputs(
            design.features, actions, design.size - size_mean, design.unit, design.neighbours
        )
        return Inputs(*(pad(field, bucket(len(actions))) for field in fields))

    logged, wanted = inputs(design.actions), list(map(inputs, drawn))
    regime = Regime.for_rows(min(len(design.order) // 2, MOST_ROWS))
    heard = design.neighbours if design.deep else Neighbours.none(len(design.unit))
    shape = Shape(
        logged.own.shape[1], logged.context.shape[1], 1, heard.kinds, design.hops, design.units, regime.width
    )
    discount = process.discount if process.timed else min(process.discount, FARTHEST, 1 - 1 / process.span)
    span = process.span if process.timed else 1 / (1 - discount)
    scale = span**-0.5  # sums of rewards then have a spread of about 1
    rounds = int(np.clip(3 * span, 12, 60))
    least, most = (process.limits / process.span * span * scale).tolist()

    fitted = []
    for half in range(2):
        rows = _sample(design.order[design.fold[design.order] % 2 != half], process.successor, rng)
        batches, count = training_batches(heard, rows, regime.batch, len(rows), design.hops, rng)
        length = -(-min(regime.steps, MOST_STEPS) // rounds)
        schedule = Schedule(count, rounds, length, RATE, regime.decay, min(least, 0.0), max(most, 0.0))
        start = mlp.first(deepset.initialise(shape, 1, rng))
        steps = _steps(process, batches, discount, scale)
        fitted.append(_evaluate(start, logged, wanted, batches, steps, schedule))
    return Networks(fitted, size_mean)


def _sample(order: np.ndarray, successor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Runs of rows, and the rows that follow them."""
    runs = rng.random(len(order) // RUN + 1) * len(order) < MOST_ROWS
    rows = order[np.repeat(runs, RUN)[: len(order)]]
    later = successor[rows]
    return np.concatenate([rows, later[(later >= 0) & ~np.isin(later, rows)]])


def _steps(process: Process, batches: Patch, discount: float, scale: float) -> Steps:
    rows, real = batches.nodes[:, : batches.real.shape[1]], batches.real > 0
    place = np.full(len(process.step) + 1, -1, np.int32)
    place[rows[real]] = np.flatnonzero(real)
    successor = place[process.successor[rows]]
    last = process.step[rows] + 1 >= (process.steps or 0 if process.timed else np.inf)
    known = np.where(process.successor[rows] >= 0, successor >= 0, process.moves[rows] > 0) | last
    fields = (
        process.reward[rows] * scale,
        process.earns[rows] * real * known,
        discount * (successor >= 0) * ~last,
    )
    reward, weight, discounts = (field.astype(np.float32) for field in fields)
    return Steps(reward, weight, discounts, successor)


@jax.jit
def _evaluate(
    params: Params, logged: Inputs, drawn: list[Inputs], batches: Patch, steps: Steps, schedule: Schedule
) -> Params:
    def predict(params: Params, batch: jax.Array, inputs: Inputs = logged) -> jax.Array:
        return deepset.forward(params, inputs, jax.tree.map(lambda field: field[batch], batches))[:, 0]

    def expectation(params: Params, batch: jax.Array, *_: object) -> tuple[jax.Array, None]:
        return jnp.stack([predict(params, batch, inputs) for inputs in drawn]).mean(axis=0), None

    return iterate(params, predict, expectation, steps, schedule)
