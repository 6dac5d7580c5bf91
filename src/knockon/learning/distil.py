"""From a fitted outcome model to an allocator, which is small, fast and needs nothing else to act."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.estimators.balance import Balance
from knockon.estimators.pieces import cut, split
from knockon.estimators.propensity import Logging
from knockon.estimators.regression import Fit
from knockon.estimators.scoring import Scorer
from knockon.inference.blocks import FOLDS
from knockon.learning.choosers import Allocator, Scene
from knockon.learning.imitation import EXAMPLES, imitate
from knockon.learning.lasting import Extras, lasting_extras
from knockon.learning.menu import Menu
from knockon.learning.network import Network
from knockon.learning.response import Surroundings
from knockon.learning.search import Effort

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


class Familiarity(NamedTuple):
    """Which levels the log tries on which rows. One answer holds for all the parts of a log."""

    logging: Logging
    menu: Menu
    floors: list[float]
    """For each level: the least fitted rate at which it is open."""

    @classmethod
    def of(cls, fit: Fit, logging: Logging, menu: Menu) -> "Familiarity":
        design, _, logged, _ = fit.sections.excerpt
        floors = [
            _floor(_rate(logging, design.features, action), logged == action)
            if logging.space.discrete
            else FAMILIAR
            for action in menu.actions
        ]
        return cls(logging, menu, floors)

    def levels(self, features: np.ndarray) -> np.ndarray:
        """Rows × levels."""
        return (
            np.column_stack([_rate(self.logging, features, action) for action in self.menu.actions])
            >= self.floors
        )


def _rate(logging: Logging, features: np.ndarray, action: np.ndarray) -> np.ndarray:
    return logging.familiarity(features, np.repeat(action[None], len(features), axis=0))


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


def strangeness(balance: Balance, columns: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """0 for a kind of neighbourhood that the log has met a few times, up to 1 for one that it never has.

    `usual` is the novelty of the same rows under their logged actions.
    """
    return np.clip(balance.novelty(columns) - usual - 0.5, 0, 1)


def one_shot_lessons(
    log: Log, balance: Balance, menu: Menu, familiar: np.ndarray, wary: bool, rng: np.random.Generator
) -> Iterator[Lesson]:
    """The fitted effect of random allocations on each row's part in the value.

    If `wary`, a neighbourhood unlike any in the log loses up to one standard deviation of the outcome.
    """
    design, regression = balance.fit.design, balance.fit.regression
    rows = np.sort(rng.permutation(len(log))[: EXAMPLES // FEWEST_DRAWS])
    draws = int(min(np.ceil(EXAMPLES / len(rows)), MOST_DRAWS))
    encoded, worth = log.space.encode(menu.actions), log.weight * log.scored
    for piece in cut(design.neighbours, design.unit, split(rows, design.neighbours), design.hops):
        features, own = design.features[piece.nodes], np.arange(len(piece.rows))
        usual = balance.novelty(regression.columns(0, piece, features, design.actions[piece.nodes]))
        nobody = encoded[np.zeros(len(features), int)]
        untreated = [regression.predict(fold, piece, features, nobody)[:, 0] for fold in range(FOLDS)]
        for draw, share in enumerate(np.linspace(0.02, 0.98, draws)):
            levels, fold = random_levels(familiar[piece.nodes], share, rng), draw % FOLDS
            columns = regression.columns(fold, piece, features, encoded[levels])
            effect = regression.read(fold, piece, columns)[:, 0] - untreated[fold]
            if wary:
                strange = strangeness(balance, columns, usual)
                effect -= regression.scale[0] * np.where(familiar[piece.rows, levels[own]], strange, 1)
            yield Lesson(piece.nodes, piece.neighbours, levels, effect * worth[piece.rows])


def distil(
    log: Log,
    fit: Fit,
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


def logged_extras(log: Log, fit: Fit, allocator: Allocator, scene: Scene) -> Extras:
    """What the allocator's response misses of each unit's logged outcomes, time after time."""
    menu, responses = allocator.menu, allocator.responses(scene)
    levels, nobody = menu.levels(log.actions), log.space.encode(menu.actions[np.zeros(len(log), int)])
    untreated = Scorer(fit.sections.sample, fit.regression).predict(nobody)
    responses.score(np.maximum(levels, 0))
    residual = (log.outcome - untreated) * log.weight - responses.own[np.arange(len(log)), levels]
    residual = np.where(fit.sections.sample.observed > 0, residual, 0)
    return lasting_extras(residual, log.unit, levels, len(menu), scene.neighbours)
