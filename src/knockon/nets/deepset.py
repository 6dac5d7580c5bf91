"""The network ψ(own inputs, pooled φ(neighbours' inputs)), with one φ for each kind of edge.

Deep sets are due to Zaheer et al. (2017), and this use of them to Dai et al. With no edges it is a plain ReLU
network.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from knockon.nets import mlp
from knockon.nets.mlp import Params, dense
from knockon.nets.patches import Patch

MESSAGE = 16
PEAKS = 4
"""Of the message's channels, those pooled by a soft maximum and not by the mean."""
EMBEDDING = 4
START = 0.3
"""Small first weights make a network grow few features, which suits small and noisy logs."""


class Inputs(NamedTuple):
    own: np.ndarray
    """What a row shows its neighbours: covariates, degree, action."""
    context: np.ndarray
    """What only ψ sees, such as the exact neighbour means."""
    unit: np.ndarray


@dataclass(frozen=True)
class Shape:
    own: int
    context: int
    outputs: int = 1
    kinds: int = 0
    hops: int = 1
    units: int = 0
    """How many units have an embedding of their own: all or none."""
    width: int = 32
    depth: int = 2


def initialise(shape: Shape, copies: int, rng: np.random.Generator, start: float = START) -> Params:
    """Independent networks stacked on the first axis. Each starts as the zero function."""
    params: Params = {}
    seen, pooled = shape.own + (EMBEDDING if shape.units else 0), shape.kinds * MESSAGE
    if shape.units:
        params["embedding"] = np.zeros((copies, shape.units, EMBEDDING), np.float32)
    for hop in range(shape.hops if shape.kinds else 0):
        params |= mlp.layer(f"phi{hop}", seen + (pooled if hop else 0), shape.width, copies, start, rng)
        params |= mlp.layer(f"message{hop}", shape.width, pooled, copies, start, rng)
    if shape.kinds:
        params |= mlp.layer("gate", seen, pooled, copies, 0, rng)
    sizes = [seen + shape.context + pooled, *[shape.width] * shape.depth, shape.outputs]
    return params | mlp.initialise(sizes, copies, start, rng)


def forward(params: Params, inputs: Inputs, patch: Patch) -> jax.Array:
    """Rows × outputs, for one network."""
    return dense(params, "out", last_layer(params, inputs, patch))


def last_layer(params: Params, inputs: Inputs, patch: Patch) -> jax.Array:
    """The top hidden layer, then ψ's inputs (the linear path), of which the pooled messages come last."""
    rows = len(patch.real)
    own = jnp.asarray(inputs.own)[patch.nodes]
    if "embedding" in params:
        embedding = params["embedding"][jnp.asarray(inputs.unit)[patch.nodes]]
        own = jnp.concatenate([own, embedding], axis=1)
    seen = [own[:rows], jnp.asarray(inputs.context)[patch.nodes[:rows]]]
    if "gate.weight" in params:
        # The gate lets the receiver weigh what it hears, at a cost per node and not per edge.
        seen.append(_hear(params, own, patch)[:rows] * (1 + dense(params, "gate", own[:rows])))
    linear_path = jnp.concatenate(seen, axis=1)
    return jnp.concatenate([mlp.hidden(params, dense(params, "psi0", linear_path)), linear_path], axis=1)


def _relu_and_products(values: jax.Array) -> jax.Array:
    """A quarter of the units multiply two inputs, which ReLUs learn slowly: spillovers are products."""
    pairs = values.shape[1] // 4
    products = values[:, :pairs] * jnp.clip(values[:, pairs : 2 * pairs], -3, 3)
    return jnp.concatenate([jax.nn.relu(values[:, pairs:]), products], axis=1)


def _hear(params: Params, own: jax.Array, patch: Patch) -> jax.Array:
    sent = own
    for hop in range(mlp.depth(params, "phi")):
        messages = dense(params, f"message{hop}", _relu_and_products(dense(params, f"phi{hop}", sent)))
        heard = _pool(messages.reshape(len(own), -1, MESSAGE), patch)
        sent = jnp.concatenate([own, jnp.pad(heard, ((0, len(own) - len(heard)), (0, 0)))], axis=1)
    return heard


def _pool(messages: jax.Array, patch: Patch) -> jax.Array:
    """Means over pools. The log of a mean of exponentials is a maximum that a member can still leave."""
    listeners, kinds = patch.pool.shape
    peaks = jnp.exp(jnp.clip(2 * messages[..., :PEAKS], -6, 6))
    messages = jnp.concatenate([peaks, messages[..., PEAKS:]], axis=2)
    sent = messages.reshape(-1, MESSAGE)[patch.sender * kinds + patch.into % kinds]
    sums = jax.ops.segment_sum(sent * patch.weight[:, None], patch.into, listeners * kinds)
    means = (sums[patch.pool] - patch.own[..., None] * messages[:listeners]) / patch.degree[..., None]
    peaks = jnp.log(jnp.maximum(means[..., :PEAKS], 0) + 0.05) / 2
    return jnp.concatenate([peaks, means[..., PEAKS:]], axis=2).reshape(listeners, -1)
