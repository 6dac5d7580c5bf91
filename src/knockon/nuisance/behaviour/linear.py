"""A rough model of what the logging policy does, given a row's own covariates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from knockon.data.actions import ActionSpace, Labels
from knockon.nuisance.basis import Basis
from knockon.nuisance.behaviour.distributions import Categorical, Mixture, coupled
from knockon.policies import Decision

SAMPLE = 20_000
CURVES = 3
"""How much more the hinges and products are penalised than the covariates themselves."""
PENALTIES = np.r_[np.inf, 4.0 ** np.arange(1, -8, -1)]
"""For each row."""


@dataclass(frozen=True, eq=False)
class Behaviour:
    """Multinomial logistic for labels; a normal linear model for numbers."""

    basis: Basis
    space: ActionSpace
    slopes: np.ndarray
    usual: np.ndarray
    """The labels' overall shares, or the residual spread of each encoded number."""
    draws: int

    @classmethod
    def fit(
        cls,
        basis: Basis,
        space: ActionSpace,
        features: np.ndarray,
        actions: np.ndarray,
        fold: np.ndarray | None,
    ) -> Self:
        """Each row's `fold` serves to choose the penalty.

        With None the actions are known to ignore the covariates.
        """
        every = np.random.default_rng(0).permutation(len(features))[:SAMPLE]
        columns, numbers = basis.covariates(features[every]).astype(np.float64), space.encode(actions[every])
        relative = np.where(np.arange(1, columns.shape[1]) <= features.shape[1], 1, CURVES)
        strength = (
            np.inf
            if fold is None
            else _held_out_penalty(columns[:, 1:] / np.sqrt(relative), numbers, fold[every])
        )
        if isinstance(space, Labels):
            taken = actions[every, None] == np.arange(len(space.labels))
            shares = np.bincount(actions, minlength=len(space.labels)) / len(actions)
            if strength == np.inf:
                return cls(
                    basis,
                    space,
                    np.outer(np.arange(columns.shape[1]) == 0, np.log(shares + 1e-12)),
                    shares,
                    len(actions),
                )
            penalty = np.r_[1e-6, np.maximum(strength * relative * np.mean(shares * (1 - shares)), 1)]
            return cls(basis, space, _logistic(columns, taken, penalty), shares, len(actions))
        penalty = np.r_[1e-6, min(strength, 1e12) * relative]
        slopes = np.linalg.solve(columns.T @ columns + np.diag(penalty), columns.T @ numbers)
        return cls(basis, space, slopes, (numbers - columns @ slopes).std(axis=0) + 1e-6, len(actions))

    def _linear(self, features: np.ndarray) -> np.ndarray:
        if not self.slopes[1:].any():
            return np.tile(self.slopes[0], (len(features), 1))
        chunks = np.array_split(features, len(features) // SAMPLE + 1)
        return np.concatenate([self.basis.covariates(chunk) @ self.slopes for chunk in chunks])

    def decide(self, features: np.ndarray) -> Decision:
        linear, space = self._linear(features), self.space
        if isinstance(space, Labels):
            return Decision(probabilities=special.softmax(linear, axis=1))
        return Decision(sampler=lambda rng: rng.normal(linear, self.usual) * space.scale + space.centre)

    def expected(self, features: np.ndarray) -> np.ndarray:
        """The mean of the encoded action."""
        linear, space = self._linear(features), self.space
        if isinstance(space, Labels):
            return special.softmax(linear, axis=1) @ space.encode(np.arange(len(space.labels)))
        return linear

    def follow(
        self, features: np.ndarray, logged: np.ndarray, taken: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Actions for these `features`, as like those `taken` for the `logged` features as can be."""
        new, old = self._linear(features), self._linear(logged)
        if isinstance(self.space, Labels):
            marks = np.eye(len(self.usual))[taken]
            return coupled(special.softmax(new, axis=1), special.softmax(old, axis=1), marks, rng)
        return taken + (new - old) * self.space.scale

    def rate(self, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """How often the log takes each row's action with such covariates, as a share of what is usual."""
        linear, space = self._linear(features), self.space
        if isinstance(space, Labels):
            odds = Categorical(linear[:, space.ranking[1:]] - linear[:, space.ranking[:1]])
            return (
                np.exp(odds.log_chance(space.encode(actions)))
                / np.where(self.usual > 0, self.usual, np.inf)[actions]
            )
        normal, margin = Mixture.normal(linear, self.usual), 0.02 * (space.high - space.low)
        inside = ((actions >= space.low - margin) & (actions <= space.high + margin)).all(axis=1)
        return np.exp((normal.log_chance(space.encode(actions)) - normal.peak()) / space.width) * inside


def _held_out_penalty(columns: np.ndarray, actions: np.ndarray, fold: np.ndarray) -> float:
    """The ridge penalty under which a linear model predicts held-out actions best. Infinite if none helps."""
    errors = np.zeros(len(PENALTIES))
    for held in (fold == each for each in np.unique(fold) if (fold != each).any()):
        x, y = columns - columns[~held].mean(axis=0), actions - actions[~held].mean(axis=0)
        spreads, directions = np.linalg.eigh(x[~held].T @ x[~held])
        sums, unseen = directions.T @ (x[~held].T @ y[~held]), x[held] @ directions
        errors += [((y[held] - (unseen / (spreads + each * len(x))) @ sums) ** 2).sum() for each in PENALTIES]
    return float(PENALTIES[errors.argmin()] * len(columns))


def _logistic(columns: np.ndarray, taken: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Minimises −Σ log softmax(x·β)[a] + Σ penalty·β²/2 (le Cessie and van Houwelingen 1992)."""
    # In whitened coordinates a few quasi-Newton steps are enough.
    whiten = np.linalg.inv(np.linalg.cholesky(columns.T @ columns / 4 + np.diag(penalty))).T

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = whiten @ flat.reshape(len(whiten), -1)
        chances = special.log_softmax(slopes.T @ columns.T, axis=0)
        gradient = columns.T @ (np.exp(chances).T - taken) + penalty[:, None] * slopes
        return (penalty @ slopes**2).sum() / 2 - (chances * taken.T).sum(), (whiten.T @ gradient).ravel()

    start = np.zeros(len(whiten) * taken.shape[1])
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40, "ftol": 1e-6})
    return whiten @ found.x.reshape(len(whiten), -1)
