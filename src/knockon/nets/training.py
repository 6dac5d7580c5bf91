"""The one training loop, and least squares for all folds at once on top of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from knockon.nets.deepset import Inputs, forward
from knockon.nets.mlp import Params
from knockon.nets.patches import Patch

RATE = 0.01
ROUNDS = 16
PATIENCE = 4
CHECKED_BATCHES = 64
BETA_1, BETA_2 = 0.9, 0.99


class Adam(NamedTuple):
    """Running means of the gradient and of its square (Kingma and Ba, algorithm 1)."""

    steps: jax.Array
    mu: Params
    nu: Params

    def after(self, gradient: Params) -> tuple[Params, Self]:
        """The move that this gradient calls for, and the new means."""
        steps = self.steps + 1
        mu = _blend(self.mu, gradient, 1 - BETA_1)
        nu = _blend(self.nu, jax.tree.map(jnp.square, gradient), 1 - BETA_2)
        first, second = 1 - BETA_1**steps, 1 - BETA_2**steps
        moves = jax.tree.map(lambda m, v: m / first / (jnp.sqrt(v / second) + 1e-8), mu, nu)
        return moves, type(self)(steps, mu, nu)


def _blend(old: Params, new: Params, share: Any) -> Params:
    return jax.tree.map(lambda old, new: share * new + (1 - share) * old, old, new)


class Descent(NamedTuple):
    params: Params
    average: Params
    """A running average of `params`: it predicts better while the rate is high."""
    adam: Adam

    @classmethod
    def start(cls, params: Params) -> Self:
        zeros = jax.tree.map(jnp.zeros_like, params)
        return cls(params, params, Adam(jnp.zeros((), jnp.int32), zeros, zeros))


def cosine(peak: Any, steps: Any, floor: float = 0.0) -> Callable[[jax.Array], jax.Array]:
    """A rate that falls from `peak` along half a cosine (Loshchilov and Hutter 2017)."""
    return lambda step: peak * (1 + floor + jnp.cos(jnp.pi * step / steps)) / 2


def descend(
    state: Descent,
    loss: Callable[[Params, jax.Array], jax.Array],
    steps: tuple[Any, Any],
    rate: Callable[[jax.Array], Any],
    decay: Any = 0.0,
) -> Descent:
    """Adam with weight decay on `loss(params, step)`, over a range of steps. Call it inside `jit`."""
    first, last = steps
    forget = jnp.minimum(1, 3 / (last - first))

    def step(index: jax.Array, state: Descent) -> Descent:
        moves, adam = state.adam.after(jax.grad(loss)(state.params, index))
        stride = rate(index)
        params = jax.tree.map(lambda now, move: now - stride * (move + decay * now), state.params, moves)
        return Descent(params, _blend(state.average, params, forget), adam)

    return jax.lax.fori_loop(first, last, step, state)


@dataclass(frozen=True)
class Regime:
    """How wide, in what batches and for how long to train, from the number of rows alone."""

    width: int
    batch: int
    steps: int
    decay: float
    budget: float
    """The most rows that training may see, if each has a few neighbours which it shares with the next."""

    @classmethod
    def for_rows(cls, rows: int) -> Self:
        budget = 6e6 * np.clip(rows / 5e6, 1, 16) ** 0.5
        seen = min(max(50 * rows, 60_000), 1200 * rows ** (2 / 3), budget)
        batch = 128 if rows < 20_000 else 256
        return cls(32 if rows < 50_000 else 48, batch, int(seen / batch), min(0.5, 1200 / rows), budget)

    def affordable(self, batches: Patch) -> int:
        """The steps, cut down where each row brings many neighbours."""
        rows, nodes, edges = (field.shape[1] for field in (batches.real, batches.nodes, batches.sender))
        return min(self.steps, int(self.budget * 8 / (4 * rows + nodes + edges / 8)))


class Examples(NamedTuple):
    inputs: Inputs
    targets: np.ndarray
    weight: np.ndarray
    """Rows × outputs; 0 where the target is missing."""
    fold: np.ndarray
    """Network k never sees fold k."""
    check: np.ndarray
    """Network k keeps the rows marked k to decide when to stop."""


class _Round(NamedTuple):
    number: Any
    state: Descent
    errors: jax.Array
    best: Params
    least: jax.Array
    improved: Any
    """The last round in which any fold improved."""


@jax.jit
def regress(
    params: Params, folds: jax.Array, examples: Examples, batches: Patch, count: int, steps: int, decay: float
) -> Params:
    """Fit each fold's network by least squares, and keep its best round by held-out loss."""
    per_round = steps // ROUNDS + 1

    def errors(params: Params, batch: jax.Array, held_out: bool) -> jax.Array:
        """Folds × outputs."""
        patch = jax.tree.map(lambda field: field[batch], batches)
        rows = patch.nodes[: len(patch.real)]
        predicted = jax.vmap(forward, (0, None, None))(params, examples.inputs, patch)
        squares = examples.weight[rows] * (predicted - examples.targets[rows]) ** 2
        used = (examples.fold[rows] != folds[:, None]) & (
            (examples.check[rows] == folds[:, None]) == held_out
        )
        return (squares * (used * patch.real)[:, :, None]).mean(axis=1)

    rate = cosine(RATE, per_round * ROUNDS)

    def one_round(now: _Round) -> _Round:
        # Each output counts by its precision, or the noise of one would drown the detail of another.
        precision = now.errors.min(axis=1, keepdims=True) / now.errors

        def loss(params: Params, step: jax.Array) -> jax.Array:
            return (precision * errors(params, step % count, held_out=False)).sum()

        state = descend(now.state, loss, (now.number * per_round, (now.number + 1) * per_round), rate, decay)
        held_out = jax.lax.fori_loop(
            0,
            jnp.minimum(count, CHECKED_BATCHES),
            lambda batch, total: total + errors(state.average, batch, held_out=True),
            jnp.zeros_like(now.errors),
        )
        held_out = jnp.maximum(held_out, 1e-4 * held_out.max(axis=1, keepdims=True)) + 1e-12
        score = jnp.log(held_out).sum(axis=1)
        better = score <= now.least
        best = jax.tree.map(lambda new, old: jax.vmap(jnp.where)(better, new, old), state.average, now.best)
        improved = jnp.where(better.any(), now.number, now.improved)
        return _Round(now.number + 1, state, held_out, best, jnp.fmin(score, now.least), improved)

    def improving(now: _Round) -> jax.Array:
        return (now.number < ROUNDS) & (now.number - now.improved <= PATIENCE)

    even, worst = jnp.ones_like(params["out.bias"]), jnp.full(len(folds), jnp.inf)
    return jax.lax.while_loop(
        improving, one_round, _Round(0, Descent.start(params), even, params, worst, 0)
    ).best
