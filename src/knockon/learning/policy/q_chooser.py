"""The greedy policy of a fitted Q."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from knockon.data.actions import ActionSpace, Labels
from knockon.io.archive import named, section
from knockon.learning.policy.greedy import Candidates, Caution, best_of, cautious, q_values, uphill
from knockon.learning.policy.scene import Scene
from knockon.nets.mlp import Params
from knockon.nets.patches import pad
from knockon.nuisance.behaviour.distributions import Mixture
from knockon.nuisance.q_function.process import progress
from knockon.parallel import jax_defaults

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

    def imitating(self) -> Self:
        """With a Q of 0, the least doubted action is the one that the log takes most."""
        return replace(self, q=jax.tree.map(jnp.zeros_like, self.q))

    @cached_property
    def _choices(self) -> Candidates:
        return jax.device_put(Candidates.of(self.space))

    def arrays(self) -> dict[str, np.ndarray]:
        return named(q=self.q, behaviour=self.caution.behaviour, novelty=self.caution.novelty)

    def settings(self) -> dict[str, Any]:
        return {"caution": self.caution.strength, "steps": self.steps}

    @classmethod
    @jax_defaults()
    def restore(cls, arrays: Mapping[str, np.ndarray], settings: dict[str, Any], space: ActionSpace) -> Self:
        def network(name: str) -> Params:
            return {key: jnp.asarray(values, jnp.float32) for key, values in section(arrays, name).items()}

        steps = None if settings["steps"] is None else max(int(settings["steps"]), 1)
        caution = Caution(network("behaviour"), network("novelty"), float(settings["caution"]))
        chooser = cls(network("q"), caution, steps, space)
        state = np.zeros((1, len(caution.behaviour["psi0.weight"])), np.float32)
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
    score = cautious(partial(q_values, q, states), doubts)
    if box is None or not isinstance(doubts.usual, Mixture):
        return score(candidates).argmax(axis=0)

    def refine(turn: jax.Array, best: jax.Array) -> jax.Array:
        return best_of(score, jnp.stack([best, uphill(score, best, box, 0.2 * 0.65**turn)]))[1]

    likeliest = jnp.clip(doubts.usual.mean, box[0], box[1])
    best = best_of(score, jnp.concatenate([likeliest, candidates]))[1]
    return jax.lax.fori_loop(0, REFINEMENTS, refine, best)


def with_step(features: np.ndarray, step: np.ndarray, steps: int | None) -> np.ndarray:
    if steps is None or steps == 1:
        return features
    return np.hstack([features, progress(np.minimum(step, steps - 1), steps)])
