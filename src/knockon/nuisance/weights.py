"""Each policy's weights on the logged rows, and the little that is kept of them."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from knockon.inference.overlap import Support
from knockon.nuisance.design.sections import Census, Section, merged
from knockon.nuisance.outcome import OutcomeModel
from knockon.nuisance.prediction import Scorer
from knockon.nuisance.riesz import Representer, Riesz

Key = TypeVar("Key", bound=Hashable)
Ratios = Callable[[Section], Mapping[Key, np.ndarray]]
"""Density ratios that are known, for some of the policies. The regression only mends what they leave."""
Mend = Callable[[Section, Key, np.ndarray], np.ndarray]
"""From a policy's density ratio to one that assumes less, by which the first is checked."""
SHOWN_ROWS = 200_000


class Weighed(NamedTuple):
    """Sums over rows of one policy's weights w, which add up to about 1. Arrays are tallies."""

    correction: np.ndarray
    """The residuals, under w less the even weights."""
    correction_squares: float
    missed: np.ndarray
    """The residuals, under the mended weights less w."""
    unshrunk: np.ndarray
    unshrunk_squares: float
    signed: np.ndarray
    """For a binary outcome: w with random signs, so that the squares of the tallies stand for its own."""
    total: float
    squares: float
    outcome: float
    distance: float
    """The chi-squared distance from the even weights."""


class Logged(NamedTuple):
    """As `Weighed`, for the log as it is."""

    share: np.ndarray
    """Of the scored rows."""
    even: np.ndarray
    """Of the rows with an outcome."""
    residual: np.ndarray
    residual_squares: float
    some_outcomes: np.ndarray
    their_predictions: np.ndarray
    outcome: float


class Weights(NamedTuple):
    sums: Weighed
    doubt: np.ndarray
    support: Support


def weigh(
    riesz: Riesz,
    wanted: Mapping[Key, tuple[np.ndarray, np.ndarray]],
    ratios: Ratios[Key] | None = None,
    mend: Mend[Key] | None = None,
) -> tuple[Logged, dict[Key, Weights]]:
    """`wanted` holds the sums that `Riesz.solve` takes."""
    fit, solved = riesz.fit, {key: riesz.solve(*sums) for key, sums in wanted.items()}
    task = partial(_weigh, fit.regression, fit.sections.census, solved, ratios, mend)
    logged, *by_policy = map(merged, zip(*fit.sections.map(task, "Weighing the rows"), strict=True))
    return logged, {
        key: Weights(
            sums,
            riesz.doubt(weighting),
            Support(sums.unshrunk, sums.unshrunk_squares, riesz.beyond(weighting)),
        )
        for (key, weighting), sums in zip(solved.items(), by_policy, strict=True)
    }


def _weigh(
    regression: OutcomeModel,
    census: Census,
    solved: Mapping[Key, Representer],
    ratios: Ratios[Key] | None,
    mend: Mend[Key] | None,
    section: Section,
) -> list:
    design, observed, tally = section.design, section.observed, section.tally
    slopes = np.array([[each.slopes, each.unshrunk] for each in solved.values()]).reshape(
        -1, regression.width
    )
    fitted = np.zeros((len(slopes), len(observed)))

    def apply(rows: np.ndarray, columns: np.ndarray) -> None:
        fitted[:, rows] = slopes @ columns.T

    scorer, known = Scorer(section, regression), ratios(section) if ratios else {}
    predicted = scorer.sweep(design.actions, apply)[0]
    residual, outcome, even = (
        scorer.residual(predicted),
        np.nan_to_num(section.targets[:, 0]),
        observed / census.observed,
    )
    shown = np.flatnonzero(observed)[:: census.rows // SHOWN_ROWS + 1]
    found: list = [
        Logged(
            tally(design.weight / census.weight),
            tally(even),
            tally(even * residual),
            even @ residual**2,
            outcome[shown],
            predicted[shown],
            even @ outcome,
        )
    ]

    signs = np.random.default_rng(list(section.name.encode())).choice(
        [-1.0, 1.0], 0 if census.not_binary else len(even)
    )
    for (key, weighting), (weights, unshrunk) in zip(
        solved.items(), fitted.reshape(-1, 2, len(even)), strict=True
    ):
        weights += weighting.by_unit[design.unit] if design.units else 0
        weights += known.get(key, 0)
        unshrunk += known.get(key, 0)
        missed = (
            tally((mend(section, key, weights) - weights) * observed / census.weight * residual)
            if mend
            else np.zeros(0)
        )
        weights *= observed / census.weight
        unshrunk *= observed / census.weight
        moved = weights - even
        correction = moved * residual
        found.append(
            Weighed(
                tally(correction),
                correction @ correction,
                missed,
                tally(unshrunk),
                unshrunk @ unshrunk,
                tally(weights * signs) if len(signs) else signs,
                weights.sum(),
                weights @ weights,
                weights @ outcome,
                moved @ np.divide(moved, even, out=np.zeros(len(even)), where=even > 0),
            )
        )
    return found


def held_out_fit(logged: Logged) -> dict[str, object]:
    """R², and mean outcomes by tenth of the prediction, each row predicted by a fit that never saw it."""
    observed, predicted = logged.some_outcomes, logged.their_predictions
    tenths = [part for part in np.array_split(np.argsort(predicted), 10) if len(part)]
    variance = observed.var()
    return {
        "r_squared": float(1 - np.mean((observed - predicted) ** 2) / variance) if variance else None,
        "predicted": [float(predicted[part].mean()) for part in tenths],
        "observed": [float(observed[part].mean()) for part in tenths],
    }
