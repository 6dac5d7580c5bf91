"""How the size of a state's residual depends on where the state is going, and on the action."""

from dataclasses import dataclass
from typing import Self

import numpy as np

KNOTS = (0.002, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.998)
SMOOTHING = 30.0
"""The penalty on a difference between neighbouring knots, and on each slope, in rows' worth."""
SAMPLE = 50_000


@dataclass(frozen=True, eq=False)
class Spread:
    """log E|e| = g(μ) + A·b, with μ the expected next value and g piecewise linear.

    It is a gamma regression of the absolute residuals: a variance function (Davidian and Carroll 1987).
    """

    knots: np.ndarray
    heights: np.ndarray
    slopes: np.ndarray
    shape: np.ndarray
    """Evenly spaced quantiles of the residuals over their relative size, with a mean of 0."""

    @classmethod
    def fit(cls, level: np.ndarray, actions: np.ndarray, residual: np.ndarray) -> Self:
        rows = np.flatnonzero(np.isfinite(level + residual))
        rows = np.random.default_rng(0).permutation(rows)[:SAMPLE]
        size = np.abs(residual[rows])
        if not size.any():
            return cls(np.zeros(1), np.zeros(1), np.zeros(actions.shape[1]), np.zeros(1))
        size, knots = size / size.mean(), np.unique(np.quantile(level[rows], KNOTS))
        hats = np.column_stack([np.interp(level[rows], knots, each) for each in np.eye(len(knots))])
        columns = np.hstack([hats, actions[rows]])
        penalised = np.delete(
            np.eye(columns.shape[1])
            - np.eye(columns.shape[1], k=1) * (np.arange(columns.shape[1]) < len(knots)),
            len(knots) - 1,
            axis=0,
        )
        penalty = SMOOTHING * penalised.T @ penalised
        curvature, fitted = columns.T @ columns + penalty, np.zeros(columns.shape[1])
        for _ in range(12):  # Fisher scoring, in steps of at most 1
            step = np.linalg.solve(
                curvature, columns.T @ (size * np.exp(-columns @ fitted) - 1) - penalty @ fitted
            )
            fitted += step.clip(-1, 1)
        shape = np.quantile(residual[rows] * np.exp(-columns @ fitted), np.linspace(0.001, 0.999, 500))
        return cls(knots, fitted[: len(knots)], fitted[len(knots) :], shape - shape.mean())

    def carried(
        self, residual: np.ndarray, there: np.ndarray, here: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A residual of the size `there`, at the size `here`.

        It is scaled down but never up, which would magnify the model's own error. Fresh noise makes up the
        rest.
        """
        fresh = rng.choice(self.shape, len(residual)) * np.sqrt(np.maximum(here**2 - there**2, 0))
        return residual * np.minimum(here / there, 1) + fresh

    def __call__(self, level: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(level, self.knots, self.heights) + actions @ self.slopes)
