"""How the size and the shape of a state's residual depend on where the state is going, and on the action."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

KNOTS = (0.002, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.998)
SMOOTHING = 30
"""In rows' worth: the penalty on each difference in size, and the say of the other stretches in a shape."""
SAMPLE = 50_000
SCORES = np.linspace(-3.2, 3.2, 33)
EVENLY = special.ndtri((np.arange(500) + 0.5) / 500)


@dataclass(frozen=True, eq=False)
class Shapes:
    """A distribution for each stretch of a state's range. Its quantiles are linear between normal
    `SCORES`."""

    quantiles: np.ndarray
    """Stretches × scores."""

    @classmethod
    def fit(cls, values: np.ndarray, stretch: np.ndarray, count: int) -> Self:
        pooled = np.quantile(values, (np.arange(SMOOTHING) + 0.5) / SMOOTHING)
        some = (np.append(values[stretch == each], pooled) for each in range(count))
        return cls(np.array([np.quantile(each, special.ndtr(SCORES)) for each in some]))

    def score(self, values: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """Φ⁻¹(F(value)). The stretches are laid end to end, so that one interpolation serves them all."""
        apart = (np.ptp(self.quantiles) + 1) * np.arange(len(self.quantiles))
        inside = values.clip(self.quantiles[stretch, 0], self.quantiles[stretch, -1]) + apart[stretch]
        return np.interp(inside, (self.quantiles + apart[:, None]).ravel(), np.tile(SCORES, len(apart)))

    def centred(self, score: np.ndarray, stretch: np.ndarray) -> np.ndarray:
        """The quantile at a score, less the mean."""
        place = (score.clip(SCORES[0], SCORES[-1]) - SCORES[0]) / (SCORES[1] - SCORES[0])
        below = np.minimum(place.astype(int), len(SCORES) - 2)
        low, high = self._centred[stretch, below], self._centred[stretch, below + 1]
        return low + (place - below) * (high - low)

    @cached_property
    def _centred(self) -> np.ndarray:
        return np.array([each - np.interp(EVENLY, SCORES, each).mean() for each in self.quantiles])


class Ranked(NamedTuple):
    size: np.ndarray
    score: np.ndarray
    beyond: np.ndarray
    """What its shape's quantile leaves of a residual: the stretch's mean, or an outlier's excess."""


@dataclass(frozen=True, eq=False)
class Spread:
    """e = σ·ε, where log σ = g(μ) + A·b, with μ the expected next value and g piecewise linear.

    That is a gamma regression of the absolute residuals: a variance function (Davidian and Carroll 1987).
    Between each two knots of g, ε has a shape of its own.
    """

    knots: np.ndarray
    heights: np.ndarray
    slopes: np.ndarray
    shapes: Shapes

    @classmethod
    def fit(cls, level: np.ndarray, actions: np.ndarray, residual: np.ndarray) -> Self:
        rows = np.flatnonzero(np.isfinite(level + residual))
        rows = np.random.default_rng(0).choice(rows, min(len(rows), SAMPLE), replace=False)
        level, actions, residual = level[rows], actions[rows], residual[rows]
        if not residual.any():
            nothing = Shapes(np.zeros((2, len(SCORES))))
            return cls(np.zeros(1), np.zeros(1), np.zeros(actions.shape[1]), nothing)
        size, knots = np.abs(residual) / np.abs(residual).mean(), np.unique(np.quantile(level, KNOTS))
        columns = np.column_stack([*(np.interp(level, knots, each) for each in np.eye(len(knots))), actions])
        identity = np.eye(columns.shape[1])
        penalised = np.vstack([np.diff(identity[: len(knots)], axis=0), identity[len(knots) :]])
        penalty = SMOOTHING * penalised.T @ penalised
        curvature, fitted = columns.T @ columns + penalty, np.zeros(columns.shape[1])
        for _ in range(12):  # Fisher scoring, in steps of at most 1
            score = columns.T @ (size * np.exp(-columns @ fitted) - 1) - penalty @ fitted
            fitted += np.linalg.solve(curvature, score).clip(-1, 1)
        shapes = Shapes.fit(
            residual * np.exp(-columns @ fitted), np.searchsorted(knots, level), len(knots) + 1
        )
        return cls(knots, fitted[: len(knots)], fitted[len(knots) :], shapes)

    def ranked(self, residual: np.ndarray, level: np.ndarray, actions: np.ndarray) -> Ranked:
        """Logged residuals, with the levels and actions that they came with."""
        size, stretch = self._size(level, actions), np.searchsorted(self.knots, level)
        score = self.shapes.score(np.nan_to_num(residual / size), stretch)
        return Ranked(size, score, residual - size * self.shapes.centred(score, stretch))

    def carried(
        self, logged: Ranked, level: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The residuals with their ranks kept, at the size and in the shape of other levels and actions.

        None is scaled up, which would magnify the model's own error. Fresh noise makes up the rest.
        """
        size = self._size(level, actions)
        kept = np.minimum(logged.size / size, 1)
        score = kept * logged.score + np.sqrt(1 - kept**2) * rng.normal(size=len(size))
        beyond = logged.beyond * np.minimum(size / logged.size, 1)
        return size * self.shapes.centred(score, np.searchsorted(self.knots, level)) + beyond

    def _size(self, level: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(level, self.knots, self.heights) + actions @ self.slopes)
