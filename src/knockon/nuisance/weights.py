"""Riesz weights and residuals on the logged rows, and the sums that are kept of them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from knockon.inference.overlap import Support
from knockon.inference.residuals import cr2, rare_size
from knockon.nuisance.design.sections import Census, Section, merged
from knockon.nuisance.earlier_periods import earlier_sums
from knockon.nuisance.outcome import OutcomeFit, OutcomeModel
from knockon.nuisance.prediction import Scorer
from knockon.nuisance.ridge import Ridge
from knockon.nuisance.riesz import Representer

Key = TypeVar("Key", bound=Hashable)
MANY_BLOCKS = 500
"""With this many blocks for each coefficient, leverage is too small to correct."""


class Start(NamedTuple):
    among: np.ndarray
    """Each row's weight in the mean that is estimated."""
    weights: np.ndarray
    """α₀: a first guess at the weights, which already balances the fixed effects."""

    @classmethod
    def of(cls, section: Section, among: np.ndarray, guess: np.ndarray) -> Self:
        return cls(among, section.effects.matching(guess * (section.observed > 0), among))


Starts = Callable[[Section], Mapping[Key, Start]]


class Weighed(NamedTuple):
    """Sums over rows, for one estimand with weights α. Arrays are tallies."""

    correction: float
    """The residuals under α, and the fixed effects of the rows that the estimand is about."""
    influence: np.ndarray
    """The same by cell, with the residuals adjusted for leverage, and with their pull on the outcome
    ridge."""
    among: np.ndarray
    weights: np.ndarray
    shown: np.ndarray
    """α on all the rows of a whole log, or on some of each part."""
    squares: float
    outcome: float
    distance: float
    """The chi-squared distance from the even weights."""

    def support(self, weighting: Representer) -> Support:
        total = self.among.sum() or 1
        return Support(self.weights / total, self.squares / total**2, weighting.beyond / total**2)


class Logged(NamedTuple):
    """As `Weighed`, for the log as it is."""

    even: np.ndarray
    """The shares of the rows with an outcome."""
    residual_squares: float
    residual_fourths: float
    some_outcomes: np.ndarray
    their_predictions: np.ndarray
    earlier: np.ndarray
    """For `chance_of_carry_over`."""

    @property
    def rare_size(self) -> float:
        return rare_size(self.residual_squares, self.residual_fourths)


def weigh(
    fit: OutcomeFit, solved: Mapping[Key, Representer], starts: Starts[Key]
) -> tuple[Logged, dict[Key, Weighed]]:
    exact = fit.moments.select(np.flatnonzero(fit.exact)).without_units()
    whitening = Ridge(exact, 1e-5 * np.maximum(exact.peak, 1)).whitening()[1:].T
    weigher = _Weigher(fit.regression, fit.sections.census, fit.exact, whitening, fit.means)
    task = partial(weigher.weigh, solved, starts)
    logged, *by_key = map(merged, zip(*fit.sections.map(task, "Weighing the rows"), strict=True))
    return logged, dict(zip(solved, by_key, strict=True))


class _Residuals(NamedTuple):
    effects: np.ndarray
    """Each row's fixed effects."""
    left: np.ndarray
    adjusted: np.ndarray
    logged: Logged


@dataclass(frozen=True, eq=False)
class _Weigher:
    regression: OutcomeModel
    census: Census
    exact: np.ndarray
    whitening: np.ndarray
    """Makes the exact columns orthonormal, and drops the constant."""
    means: np.ndarray

    def weigh(self, solved: Mapping[Key, Representer], starts: Starts[Key], section: Section) -> list:
        observed, tally, begun = section.observed, section.tally, starts(section)
        matrix = np.reshape(
            [(each.slopes, each.refit[0]) for each in solved.values()], (-1, self.regression.width)
        )
        fitted, exact = np.zeros((len(observed), len(matrix))), []
        fresh = not section.knows((self.regression, "residuals"))
        few = fresh and section.block.max() < MANY_BLOCKS * self.exact.sum()

        def apply(_: int, rows: np.ndarray, columns: np.ndarray) -> None:
            fitted[rows] = columns @ matrix.T
            exact.append((rows, columns[:, self.exact])) if few else None

        predicted = Scorer(section, self.regression).sweep(None, apply)[0]
        residuals = section.once(
            (self.regression, "residuals"), lambda: self._residuals(section, predicted, exact)
        )
        fitted = section.effects.within(fitted) + matrix @ self.means
        outcome, found = np.nan_to_num(section.targets[:, 0]), list[Any]([residuals.logged])
        group = section.design.unit if section.design.units else section.block
        for (key, weighting), (change, refit) in zip(
            solved.items(), fitted.T.reshape(-1, 2, len(observed)), strict=True
        ):
            refit = observed * (refit + (weighting.refit[1][group] if len(weighting.refit[1]) else 0))
            among, weights = begun[key].among, begun[key].weights + observed * change
            moved = weights - among * (observed > 0)
            own = among * (residuals.effects + residuals.left)
            found.append(
                Weighed(
                    own.sum() + moved @ residuals.left,
                    tally(own + (moved + refit) * residuals.adjusted),
                    tally(among),
                    tally(weights),
                    weights[section.shown],
                    weights @ weights,
                    weights @ outcome,
                    moved @ np.divide(moved, observed, out=np.zeros(len(moved)), where=observed > 0),
                )
            )
        return found

    def _residuals(
        self, section: Section, predicted: np.ndarray, batches: list[tuple[np.ndarray, np.ndarray]]
    ) -> _Residuals:
        observed, effects, block = section.observed, section.effects, section.block
        raw = Scorer(section, self.regression).residual(predicted)
        within = effects.within(raw)
        left, columns = within * (observed > 0), np.zeros((len(raw), self.whitening.shape[1] * bool(batches)))
        for rows, values in batches:
            columns[rows] = values @ self.whitening
        # A whole log's variance has the factor G/(G − 1), for the constant. CR2 allows for that too.
        blocks = np.inf if section.name else max(int(np.count_nonzero(np.bincount(block, observed))), 2)
        groupings = effects.groupings or [0 * block] * (not section.name)
        adjusted = cr2(left, observed, block, effects.within(columns), groupings) * np.sqrt(1 - 1 / blocks)
        shown = section.sampled
        shown, even, outcome = (
            shown[observed[shown] > 0],
            observed / self.census.observed,
            section.targets[:, 0],
        )
        unseen = outcome - left / np.maximum(1 - effects.leverage, 0.1)
        logged = Logged(
            section.tally(even),
            even @ left**2,
            even @ left**4,
            outcome[shown],
            unseen[shown],
            earlier_sums(section, left),
        )
        return _Residuals(raw - within, left, adjusted, logged)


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
