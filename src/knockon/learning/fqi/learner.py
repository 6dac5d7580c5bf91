"""Fitted Q-iteration (Algorithm 1 of Nguyen-Tang et al.), made pessimistic: Q ← r + γ·maxₐ (Q − its
doubt)."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.learning.fqi.iteration import BATCH, Experience, Outlook, Transitions, improve
from knockon.learning.fqi.quadratic import fit_quadratic
from knockon.learning.fqi.settings import QSettings
from knockon.learning.policy.greedy import Candidates, Caution, as_q
from knockon.learning.policy.q_chooser import QChooser
from knockon.nets import deepset, mlp
from knockon.nets.bellman import Schedule
from knockon.nets.bumps import as_network, pursue, side_by_side
from knockon.nets.deepset import Shape
from knockon.nets.mlp import Params
from knockon.nets.sparsity import Limit, Size
from knockon.nuisance.behaviour.network import blank_behaviour, fit_behaviour
from knockon.nuisance.kernel import RandomFeatures
from knockon.nuisance.novelty import fit_novelty
from knockon.nuisance.q_function.process import Setting
from knockon.options import Options

WIDTH = 64
RATE = 0.005
START = 1.0
CAUTION = 0.12
"""Q's assumed error in a state seen once, in spreads of the reward for each step of the horizon."""
STRAYING = 0.12
"""The charge for reaching a state, as a share of that error. It does not grow with `pessimism` past 1, or
it would outweigh the charge for leaving the log's actions."""
ROUNDS = (20, 200)
STEPS = 30
"""Gradient steps for one regression, over the root of the number of rows."""
STEP_RANGE = (1000, 20_000)
DECAY = 14_000
"""Weight decay, times the rows and the horizon."""
BEHAVIOUR_DECAY = 1200
ROWS_PER_PRODUCT = 20
BUMP_WEIGHTS, WAVES = 600, 24
FOCUS = 2.0
"""A good policy dwells where Q is highest, and there a small tilt in Q is enough to move a number."""


def learn_q(
    log: Log, horizon: Horizon, options: Options, settings: QSettings, rounds: int | None = None
) -> QChooser:
    """`rounds` is the paper's K, which otherwise follows from the horizon."""
    options.say(f"Learning Q from {len(log):,} rows")
    rng, space, choices = options.rng("learn"), log.space, Candidates.of(log.space)
    process = Setting.of(log, horizon).on(log)
    outlook, rows = Outlook.of(process), int(np.count_nonzero(process.earns))
    rounds = rounds or int(np.clip(3 * outlook.span, *ROUNDS))
    batch = int(np.clip(rows // rounds, 1, BATCH)) if settings.split_data else BATCH
    experience, count = Experience.of(log, process, outlook, batch, rng)
    width = experience.states.shape[-1]
    # A maximum over numbers finds every bump in Q, and the rounds pile those errors up.
    steering = not space.discrete and outlook.span > 1 and settings.pessimism > 0
    shape = Shape(width + space.width, 0, width=WIDTH, depth=3 if steering else 2)
    shape, limit = _network_class(shape, rows, settings)
    steps = int(np.clip(STEPS * rows**0.5, *STEP_RANGE))

    behaviour = blank_behaviour(width, space, rng)
    familiar = jax.device_put(fit_novelty(np.concatenate(experience.states[:count])[:rows], rng))
    examples = (experience.states, experience.actions, experience.steps.weight)
    behaviour = fit_behaviour(
        behaviour, familiar, examples, count, steps, min(1.0, BEHAVIOUR_DECAY / rows), choices.box
    )
    caution = Caution(behaviour, familiar, float(settings.pessimism * CAUTION * (3 + outlook.span)))

    plain = steering and not outlook.steps and replace(settings, pessimism=1.0) == QSettings()
    if plain and choices.box is not None and rows >= ROWS_PER_PRODUCT * (shape.own + 1) ** 2:
        form = fit_quadratic(experience.sample(count), choices.box, options.rng("quadratic"))
        if form is not None:
            return QChooser(jax.device_put(as_q(form)), caution, None, space)

    copies = 2 if steering and limit is None else 1
    q = deepset.initialise(shape, copies, rng, START)
    if limit is None:
        q["products"] = jnp.zeros((copies, shape.own, shape.own))
    least, most = (process.limits / process.span * outlook.span**0.5).tolist()
    length = int(steps * min(outlook.span**0.5, 3) / rounds) + 1
    decay = min(1.0, DECAY / rows / outlook.span) * (settings.smoothness is None)  # sized for its rows
    schedule = Schedule(
        count,
        rounds,
        length,
        RATE,
        decay,
        min(least, 0.0),
        max(most, 0.0),
        settings.split_data,
        FOCUS * steering,
    )
    bumps = None
    if limit is not None:
        bumps, limit = _narrow_features(experience.sample(count), shape.depth, limit, rng)
    q = improve(
        q, caution, choices, experience, schedule, limit, STRAYING / max(settings.pessimism, 1), bumps
    )
    first = side_by_side(bumps, mlp.first(q)) if bumps else mlp.first(q)
    return QChooser(jax.device_put(first), caution, outlook.steps, space)


def _narrow_features(
    moves: Transitions, depth: int, limit: Limit, rng: np.random.Generator
) -> tuple[Params | None, Limit]:
    """Those of the reward, which take up to half of the weights; and the limit on the rest."""
    inputs = np.hstack([moves.states, moves.actions])
    smooth = RandomFeatures.draw(np.full(inputs.shape[1], inputs.shape[1] ** 0.5), WAVES, rng).with_constant(
        inputs
    )
    found = pursue(inputs, moves.reward, smooth, min(limit.weights // 2, BUMP_WEIGHTS))
    if not found:
        return None, limit
    bumps = as_network(found, depth, limit.bound)
    return bumps, limit._replace(weights=limit.weights - sum(map(np.count_nonzero, bumps.values())))


def _network_class(shape: Shape, rows: int, settings: QSettings) -> tuple[Shape, Limit | None]:
    weights, bound, smoothness = settings.sparsity, settings.bound, settings.smoothness
    if smoothness is not None:
        if smoothness <= shape.own / 2:
            raise InputError(
                f"smoothness is {smoothness:g}, but with {shape.own} inputs the theory needs more than "
                f"{shape.own / 2:g}. Raise it, or give `sparsity` and `bound` instead."
            )
        size = Size.by_theory(rows, shape.own, smoothness)
        shape = replace(shape, depth=size.depth, width=size.width)
        weights, bound = weights or size.weights, bound or size.bound
    if weights is None and bound is None:
        return shape, None
    # Rounded towards zero, so that no weight passes the bound by a rounding.
    return shape, Limit(weights or 10**9, float(np.nextafter(np.float32(bound or np.inf), np.float32(0))))
