"""From a fitted outcome model to a surrogate, which is small, fast and needs nothing else to act."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.inference.folds import FOLDS
from knockon.nets.mlp import Params
from knockon.nuisance.design.batches import cut, split
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.prediction import Scorer
from knockon.nuisance.response.imitation import EXAMPLES, imitate
from knockon.nuisance.response.random_effects import RandomEffects, random_effects
from knockon.nuisance.response.surrogate import Responses, Surrogate, Surroundings
from knockon.nuisance.riesz import Riesz
from knockon.policies.menu import Menu

TELLING = 6
"""How many features a unit's neighbours can feel."""
FEWEST_DRAWS, MOST_DRAWS = 4, 100
STEPS = 2000


class Lesson(NamedTuple):
    """An allocation of some nodes, and the response of the first of them."""

    nodes: np.ndarray
    neighbours: Neighbours
    levels: np.ndarray
    response: np.ndarray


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
    log: Log, fit: OutcomeFit, lessons: Iterator[Lesson], menu: Menu, rng: np.random.Generator
) -> Surrogate:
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
    return Surrogate(telling, imitate(inputs, level, target, len(menu), STEPS, rng))


def imitate_overlap(features: np.ndarray, familiar: np.ndarray, rng: np.random.Generator) -> Params | None:
    """Above 0 for the levels that the log tries on such a row. None if it tries them all everywhere."""
    if familiar[:, 1:].all():
        return None
    rows, level = (
        rng.integers(len(features), size=EXAMPLES),
        rng.integers(1, familiar.shape[1], size=EXAMPLES),
    )
    target = np.where(familiar[rows, level], 1.0, -1.0)
    return imitate(features[rows], level, target, familiar.shape[1], STEPS // 2, rng)


def logged_effects(log: Log, fit: OutcomeFit, menu: Menu, responses: Responses) -> RandomEffects:
    """What the surrogate misses of each unit's logged outcomes, time after time."""
    levels, nobody = menu.levels(log.actions), log.space.encode(menu.actions[np.zeros(len(log), int)])
    untreated = Scorer(fit.sections.sample, fit.regression).predict(nobody)
    responses.score(np.maximum(levels, 0))
    residual = (log.outcome - untreated) * log.weight - responses.own[np.arange(len(log)), levels]
    residual = np.where(fit.sections.sample.observed > 0, residual, 0)
    return random_effects(residual, log.unit, levels, len(menu), responses.around.neighbours)
