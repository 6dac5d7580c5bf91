"""From a fitted outcome model to an allocator, which is small, fast and needs nothing else to act."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.inference.dependence import FOLDS
from knockon.learning.allocation.choosers import Allocator, Scene
from knockon.learning.allocation.menu import Menu
from knockon.learning.allocation.search import Effort
from knockon.nuisance.behaviour import Behaviour
from knockon.nuisance.design.batches import cut, split
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.prediction import Scorer
from knockon.nuisance.response.imitation import EXAMPLES, imitate
from knockon.nuisance.response.network import Network
from knockon.nuisance.response.random_effects import RandomEffects, random_effects
from knockon.nuisance.response.surrogate import Surroundings
from knockon.nuisance.riesz import Riesz

TELLING = 6
"""How many features a unit's neighbours can feel."""
FAMILIAR = 0.1
"""A level is open to a row if the log gives it to such rows at least this share of its usual rate."""
DOUBTFUL, FEWEST_MISSED = 0.6, 3
"""Against luck in the draw: only rows below this share are closed, if this many actions are missing."""
FEWEST_DRAWS, MOST_DRAWS = 4, 100
STEPS = 2000


class Lesson(NamedTuple):
    """An allocation of some nodes, and the response of the first of them."""

    nodes: np.ndarray
    neighbours: Neighbours
    levels: np.ndarray
    response: np.ndarray


class Overlap(NamedTuple):
    """Which levels the log tries on which rows. One answer holds for all the parts of a log."""

    behaviour: Behaviour
    menu: Menu
    floors: list[float]
    """For each level: the least fitted rate at which it is open."""

    @classmethod
    def of(cls, fit: OutcomeFit, behaviour: Behaviour, menu: Menu) -> "Overlap":
        design, _, logged, _ = fit.sections.training_set
        floors = [
            _floor(_rate(behaviour, design.features, action), logged == action)
            if behaviour.space.discrete
            else FAMILIAR
            for action in menu.actions
        ]
        return cls(behaviour, menu, floors)

    def levels(self, features: np.ndarray) -> np.ndarray:
        """Rows × levels."""
        return (
            np.column_stack([_rate(self.behaviour, features, action) for action in self.menu.actions])
            >= self.floors
        )


def _rate(behaviour: Behaviour, features: np.ndarray, action: np.ndarray) -> np.ndarray:
    return behaviour.overlap(features, np.repeat(action[None], len(features), axis=0))


def _floor(rate: np.ndarray, taken: np.ndarray) -> float:
    """A smooth model blurs a hard edge, such as an age limit. Calibrating it restores the edge."""
    if not taken.any():
        return np.inf
    order = np.argsort(rate, kind="stable")
    last_equal = np.searchsorted(rate[order], rate, side="right") - 1
    calibrated = isotonic_regression(taken[order]).x[last_equal] / taken.mean()
    closed = (rate < DOUBTFUL) & (calibrated < FAMILIAR)
    if rate[closed].sum() * taken.mean() - taken[closed].sum() < FEWEST_MISSED:
        return FAMILIAR
    return max(FAMILIAR, (rate[closed].max() + rate[~closed].min(initial=DOUBTFUL)) / 2)


def random_levels(familiar: np.ndarray, share: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Treats about this share of the rows, at levels that are open to them."""
    rows, count = familiar.shape
    levels = rng.integers(1, count, rows) * (rng.random(rows) < share)
    return levels * familiar[np.arange(rows), levels]


def strangeness(riesz: Riesz, columns: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """0 for a kind of neighbourhood that the log has met a few times, up to 1 for one that it never has.

    `usual` is the novelty of the same rows under their logged actions.
    """
    return np.clip(riesz.novelty(columns) - usual - 0.5, 0, 1)


def one_shot_lessons(
    log: Log, riesz: Riesz, menu: Menu, familiar: np.ndarray, wary: bool, rng: np.random.Generator
) -> Iterator[Lesson]:
    """The fitted effect of random allocations on each row's part in the value.

    If `wary`, a neighbourhood unlike any in the log loses up to one standard deviation of the outcome.
    """
    design, regression = riesz.fit.design, riesz.fit.regression
    rows = np.sort(rng.permutation(len(log))[: EXAMPLES // FEWEST_DRAWS])
    draws = int(min(np.ceil(EXAMPLES / len(rows)), MOST_DRAWS))
    encoded, worth = log.space.encode(menu.actions), log.weight * log.scored
    for batch in cut(design.neighbours, design.unit, split(rows, design.neighbours), design.hops):
        features, own = design.features[batch.nodes], np.arange(len(batch.rows))
        usual = riesz.novelty(regression.columns(0, batch, features, design.actions[batch.nodes]))
        nobody = encoded[np.zeros(len(features), int)]
        untreated = [regression.predict(fold, batch, features, nobody)[:, 0] for fold in range(FOLDS)]
        for draw, share in enumerate(np.linspace(0.02, 0.98, draws)):
            levels, fold = random_levels(familiar[batch.nodes], share, rng), draw % FOLDS
            columns = regression.columns(fold, batch, features, encoded[levels])
            effect = regression.read(fold, batch, columns)[:, 0] - untreated[fold]
            if wary:
                strange = strangeness(riesz, columns, usual)
                effect -= regression.scale[0] * np.where(familiar[batch.rows, levels[own]], strange, 1)
            yield Lesson(batch.nodes, batch.neighbours, levels, effect * worth[batch.rows])


def distil(
    log: Log,
    fit: OutcomeFit,
    lessons: Iterator[Lesson],
    menu: Menu,
    familiar: np.ndarray,
    effort: Effort,
    rng: np.random.Generator,
) -> Allocator:
    order = fit.regression.basis.order
    telling = order[order < log.features.shape[1]][:TELLING]
    examples = []
    for nodes, neighbours, levels, response in lessons:
        around, rows = (
            Surroundings.of(log.features[nodes], telling, neighbours, len(menu)),
            slice(len(response)),
        )
        inputs = np.hstack([around.fixed[rows], around.moving(rows, around.heard(levels)[rows])])
        examples.append((inputs, levels[rows], response))
    inputs, level, target = map(np.concatenate, zip(*examples, strict=True))
    response_network = imitate(inputs, level, target, len(menu), STEPS, rng)
    support = _support(log.features, familiar, rng)
    return Allocator(menu, telling, response_network, support, effort, [], np.zeros((0, len(menu))))


def _support(features: np.ndarray, familiar: np.ndarray, rng: np.random.Generator) -> Network | None:
    if familiar[:, 1:].all():
        return None
    rows, level = (
        rng.integers(len(features), size=EXAMPLES),
        rng.integers(1, familiar.shape[1], size=EXAMPLES),
    )
    target = np.where(familiar[rows, level], 1.0, -1.0)
    return imitate(features[rows], level, target, familiar.shape[1], STEPS // 2, rng)


def logged_extras(log: Log, fit: OutcomeFit, allocator: Allocator, scene: Scene) -> RandomEffects:
    """What the allocator's response misses of each unit's logged outcomes, time after time."""
    menu, responses = allocator.menu, allocator.responses(scene)
    levels, nobody = menu.levels(log.actions), log.space.encode(menu.actions[np.zeros(len(log), int)])
    untreated = Scorer(fit.sections.sample, fit.regression).predict(nobody)
    responses.score(np.maximum(levels, 0))
    residual = (log.outcome - untreated) * log.weight - responses.own[np.arange(len(log)), levels]
    residual = np.where(fit.sections.sample.observed > 0, residual, 0)
    return random_effects(residual, log.unit, levels, len(menu), scene.neighbours)
