"""A policy learned by fitted Q-iteration, for bandits and sequences with no graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.actions import ActionSpace, Labels
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.learning.allocation.choosers import Scene
from knockon.learning.fqi.behaviour import blank_behaviour, fit_behaviour, modes
from knockon.learning.fqi.greedy import Candidates, Caution, best_of, cautious, q_values, uphill
from knockon.learning.fqi.iteration import BATCH, Experience, Outlook, improve, with_step
from knockon.learning.fqi.novelty import fit_novelty
from knockon.learning.fqi.settings import QSettings
from knockon.nets import deepset
from knockon.nets.bellman import Schedule
from knockon.nets.deepset import Params, Shape
from knockon.nets.patches import pad
from knockon.nets.sparsity import Limit, Size
from knockon.nuisance.q_function.process import Process
from knockon.options import Options
from knockon.parallel import jax_defaults

WIDTH = 64
RATE = 0.005
START = 1.0
CAUTION = 0.12
"""Q's assumed error in a state seen once, in spreads of the reward for each step of the horizon."""
ROUNDS = (20, 200)
STEPS = 30
"""Gradient steps for one regression, over the root of the number of rows."""
STEP_RANGE = (1000, 20_000)
DECAY = 14_000
"""Weight decay, times the rows and the horizon."""
BEHAVIOUR_DECAY = 1200
FOCUS = 2.0
"""A good policy dwells where Q is highest, and there a small tilt in Q is enough to move a number."""
REFINEMENTS = 12
CHUNK = 256


@dataclass(frozen=True, eq=False)
class QChooser:
    q: Params
    caution: Caution
    steps: int | None
    """The horizon, if the choice depends on the step."""
    space: ActionSpace
    kind: ClassVar[str] = "q"

    @jax_defaults()
    def choose(self, scene: Scene) -> np.ndarray:
        states, space = with_step(scene.features, scene.step, self.steps), self.space
        size = 1 if len(states) == 1 else CHUNK
        parts = [
            _choose(self.q, self.caution, self._choices, pad(states[first : first + size], size))
            for first in range(0, max(len(states), 1), size)
        ]
        chosen = np.concatenate(parts)[: len(states)]
        if isinstance(space, Labels):
            return chosen
        return np.clip(chosen * space.scale + space.centre, space.low, space.high)

    @cached_property
    def _choices(self) -> Candidates:
        return jax.device_put(Candidates.of(self.space))

    def arrays(self) -> dict[str, np.ndarray]:
        networks = {"q": self.q, "habit": self.caution.habit, "familiar": self.caution.familiar}
        return {
            f"{net}.{name}": np.asarray(params[name]) for net, params in networks.items() for name in params
        }

    def settings(self) -> dict[str, Any]:
        return {"caution": self.caution.strength, "steps": self.steps}

    @classmethod
    @jax_defaults()
    def restore(cls, arrays: Mapping[str, np.ndarray], settings: dict[str, Any], space: ActionSpace) -> Self:
        def network(prefix: str) -> Params:
            own = (name for name in arrays if name.startswith(prefix))
            return {name.removeprefix(prefix): jnp.asarray(arrays[name], jnp.float32) for name in own}

        steps = None if settings["steps"] is None else max(int(settings["steps"]), 1)
        caution = Caution(network("habit."), network("familiar."), float(settings["caution"]))
        chooser = cls(network("q."), caution, steps, space)
        state = np.zeros((1, len(caution.habit["psi0.weight"])), np.float32)
        jax.eval_shape(_choose, chooser.q, caution, chooser._choices, state)  # raises if the arrays misfit
        return chooser


@jax.jit
def _choose(q: Params, caution: Caution, choices: Candidates, states: jax.Array) -> jax.Array:
    """Codes of labels, or encoded numbers: the best candidate, refined by ever shorter steps uphill."""
    box, doubts, candidates = (
        choices.box,
        caution.at(states, choices.box is None),
        choices.for_rows(len(states)),
    )
    score = cautious(partial(q_values, q, states), doubts, box is None)
    if box is None:
        return score(candidates).argmax(axis=0)

    def refine(turn: jax.Array, best: jax.Array) -> jax.Array:
        return best_of(score, jnp.stack([best, uphill(score, best, box, 0.2 * 0.65**turn)]))[1]

    likeliest = jnp.clip(modes(doubts.usual), box[0], box[1])
    best = best_of(score, jnp.concatenate([likeliest, candidates]))[1]
    return jax.lax.fori_loop(0, REFINEMENTS, refine, best)


def learn_q(
    log: Log, horizon: Horizon, options: Options, settings: QSettings, rounds: int | None = None
) -> QChooser:
    """`rounds` is the paper's K, which otherwise follows from the horizon."""
    options.say(f"Learning Q from {len(log):,} rows")
    rng, space, choices = options.rng("learn"), log.space, Candidates.of(log.space)
    process = Process.of(log, horizon)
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

    habit = blank_behaviour(width, space, rng)
    familiar = fit_novelty(np.concatenate(experience.states[:count])[:rows], rng)
    examples = (experience.states, experience.actions, experience.steps.weight)
    habit = fit_behaviour(
        habit, familiar, examples, count, steps, min(1.0, BEHAVIOUR_DECAY / rows), choices.box
    )
    caution = Caution(habit, familiar, float(settings.pessimism * CAUTION * (3 + outlook.span)))

    copies = 2 if steering and limit is None else 1
    q = deepset.initialise(shape, copies, rng, START)
    if limit is None:
        q["products"] = jnp.zeros((copies, shape.own, shape.own))
    least, most = (process.limits / process.span * outlook.span**0.5).tolist()
    length = int(steps * min(outlook.span**0.5, 3) / rounds) + 1
    decay = min(1.0, DECAY / rows / outlook.span)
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
    q = improve(q, caution, choices, experience, schedule, limit)
    first = {name: jnp.asarray(np.asarray(stacked)[0]) for name, stacked in q.items()}
    return QChooser(first, caution, outlook.steps, space)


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
