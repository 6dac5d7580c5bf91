"""Direct, importance-sampling and doubly robust scores for one-shot decisions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.data.actions import ActionSpace
from knockon.estimators.basis import Role
from knockon.estimators.regression import Fit
from knockon.estimators.ridge import Moments, Ridge
from knockon.inference.scores import Scores
from knockon.policies import Decision

APPROXIMATION = 0.3
"""No basis holds the whole truth. A fit that is sized by the data leaves a bias of the order of its noise, so
the error that comes from moving away from the logged policy is widened by this share, and by up to twice
that as the fit comes to need its network."""
UNPROVEN = 0.5
"""The prior strength that intervals still allow a family of features which shows no effect."""
FEW_EVENTS = 10
DRAWN_ROWS = 60_000
"""A random policy is drawn jointly until about this many rows have been seen."""


@dataclass(frozen=True, eq=False)
class Target:
    """The fitted model on the neighbourhoods Z^π that a policy makes."""

    predicted: np.ndarray
    sums: np.ndarray
    """Of the regression's columns, over the scored rows."""


@dataclass(frozen=True, eq=False)
class Weights:
    """The density ratio w of Z^π to Z, times the sample weight; they sum to about 1."""

    rows: np.ndarray
    doubt: np.ndarray
    """The error that their imbalance leaves, as in `Scores`."""
    unshrunk: np.ndarray
    """Weights that balance exposures whether or not they seem to matter: the measure of support."""
    beyond: float
    """The squared weight that would fall on neighbourhoods of a kind that the log lacks."""


@dataclass(frozen=True, eq=False)
class OneShot:
    fit: Fit
    outcome: np.ndarray

    @cached_property
    def observed(self) -> np.ndarray:
        """The weight of each row whose outcome counts and is known."""
        return self.fit.design.weight * np.isfinite(self.outcome)

    def columns(self, actions: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Piece by piece, with these encoded actions: the rows, their columns and their predictions."""
        design, regression = self.fit.design, self.fit.regression
        for fold, piece in design.pieces:
            columns = regression.columns(fold, piece, design.features[piece.nodes], actions[piece.nodes])
            yield piece.rows, columns, regression.read(fold, piece, columns)[:, 0]

    def target(self, decision: Decision, space: ActionSpace, rng: np.random.Generator) -> Target:
        weight = self.fit.design.weight
        predicted, sums = np.zeros(len(weight)), np.zeros(len(self.fit.roles))
        for actions, chance in draws(decision, len(weight), bool(self.fit.design.neighbours.kinds), rng):
            for rows, columns, values in self.columns(space.encode(actions)):
                predicted[rows] += chance[rows] * values
                sums += np.einsum("r,rc->c", weight[rows] * chance[rows], columns)
        return Target(predicted, sums)

    def weigh(
        self, targets: list[Target], known: list[np.ndarray | None]
    ) -> tuple[np.ndarray, list[Weights]]:
        """The out-of-fold residuals, and each target's weights by Riesz regression on the fit's columns.

        Where a ratio is `known`, the regression only mends what that ratio leaves out of balance.
        """
        fit, design = self.fit, self.fit.design
        ridge, wary, plain = self._ridges()
        total, base = design.weight.sum(), [np.zeros(1) if ratio is None else ratio for ratio in known]
        wanted = self._unbalanced(targets, known)
        solved = [ridge.solve(*sums) for sums in wanted]
        checks = [plain.solve(sums, np.zeros(0))[0] for sums, _ in wanted]
        slopes = [np.column_stack([own, check]) for (own, _), check in zip(solved, checks, strict=True)]

        residual, ratios = np.zeros(len(self.outcome)), np.zeros((len(targets), len(self.outcome), 2))
        for rows, columns, values in self.columns(design.actions):
            residual[rows] = np.nan_to_num(self.outcome[rows] - values)
            columns = columns.astype(np.float64)
            for ratio, both in zip(ratios, slopes, strict=True):
                ratio[rows] = columns @ both

        noise = np.sqrt(fit.prior.noise) * fit.regression.scale[0]
        weights = []
        for ratio, start, (own, by_unit), check in zip(ratios, base, solved, checks, strict=True):
            lasting = by_unit[design.unit] if design.units else 0
            doubt = noise * wary.whiten(ridge.penalty * own, ridge.unit_penalty * by_unit) / total
            rows, unshrunk = (
                (start + part) * self.observed / total for part in (ratio[:, 0] + lasting, ratio[:, 1])
            )
            weights.append(Weights(rows, doubt, unshrunk, float(plain.penalty @ check**2 / total**2)))
        return residual, weights

    def doubly_robust(
        self, target: Target, weights: Weights, residual: np.ndarray, wary: bool = False
    ) -> Scores:
        """The correction counts in full if `wary`, or where it stands out from its noise; else less."""
        share, even = (weight / weight.sum() for weight in (self.fit.design.weight, self.observed))
        correction = (weights.rows - even) * residual
        size, noise = correction.sum(), 0 if wary else correction @ correction
        value = float(share @ target.predicted + even @ residual + size**3 / (size**2 + noise + 1e-300))
        # For lone units choosing among labels, the own ratio leaves less to the basis.
        lone = self.fit.design.discrete and not self.fit.design.neighbours.kinds
        widened = correction * (1 + APPROXIMATION * (1 + self.fit.trust) / (2 if lone else 1))
        influence = share * target.predicted + even * residual + widened
        influence -= share * influence.sum()
        return Scores(value, influence, np.concatenate([weights.doubt, self._unseen_events(weights.rows)]))

    @cached_property
    def binary(self) -> bool:
        return bool(np.isin(self.outcome[self.observed > 0], (0, 1)).all())

    def _unseen_events(self, weights: np.ndarray) -> np.ndarray:
        """Weighty rows with few events understate the noise, so the pooled noise is added."""
        if not self.binary:
            return np.zeros(0)
        happened = np.nan_to_num(self.outcome)
        rate, weighted = np.average(happened, weights=self.observed), np.clip(weights @ happened, 0, 1)
        events = min(weighted, 1 - weighted) / (weights @ weights)
        return weights * np.sqrt(rate * (1 - rate) * max(1 - events / FEW_EVENTS, 0))

    def direct(self, target: Target) -> float:
        return float(np.average(target.predicted, weights=self.fit.design.weight))

    def importance_sampling(self, weights: np.ndarray) -> float:
        return float(weights @ np.nan_to_num(self.outcome) / weights.sum())

    def novelty(self, columns: np.ndarray) -> np.ndarray:
        """Each row's leverage: about 1/k for a kind of neighbourhood logged k times; 1 or more for none."""
        return ((columns @ self._whitening) ** 2).sum(axis=1)

    @cached_property
    def _whitening(self) -> np.ndarray:
        *_, plain = self._ridges()
        return np.linalg.inv(plain._factor).T.astype(np.float32)

    def _ridges(self) -> tuple[Ridge, Ridge, Ridge]:
        """One for the weights, a warier one for what they may hide, and a plain one for support."""
        moments, roles = self.fit.moments, self.fit.roles
        confounders = roles == Role.CONFOUNDER
        # A network that is trusted has fitted noise along every feature, and only balance takes that out.
        floor = np.maximum(confounders * moments.rows / max(confounders.sum(), 1), 2 * self.fit.trust**2)
        # A penalty of one row's worth: a neighbourhood never logged is then as uncertain as a single outcome.
        penalty = np.select([roles == Role.DETAIL, np.arange(len(roles)) > 0], [1e9 * moments.rows, 1.0], 0.0)
        plain = Ridge(Moments(moments.gram, moments.by_unit[:0]), penalty)
        unproven = np.maximum(floor, UNPROVEN / np.bincount(self.fit.family)[self.fit.family])
        return self.fit.prior.ridge(moments, floor), self.fit.prior.ridge(moments, unproven), plain

    def _unbalanced(
        self, targets: list[Target], known: list[np.ndarray | None]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each target's sums, of the columns and of the unit indicators, that are yet to be matched."""
        design, sums = self.fit.design, [target.sums for target in targets]
        given = [self.observed * (0 if ratio is None else ratio) for ratio in known]
        for rows, columns, _ in self.columns(design.actions) if any(map(np.any, given)) else ():
            columns = columns.astype(np.float64)
            sums = [left - weights[rows] @ columns for left, weights in zip(sums, given, strict=True)]
        by_unit = [np.bincount(design.unit, design.weight - weights)[: design.units] for weights in given]
        return list(zip(sums, by_unit, strict=True))


def draws(
    decision: Decision, rows: int, joint: bool, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Actions for all rows, each with its chance for each row. Exact unless neighbours' draws matter."""
    if decision.actions is not None:
        yield decision.actions, np.broadcast_to(1.0, rows)
    elif decision.probabilities is not None and not joint:
        for label, chance in enumerate(decision.probabilities.T):
            if chance.any():
                yield np.full(rows, label), chance
    else:
        count = int(np.clip(DRAWN_ROWS / rows, 4, 24))
        for _ in range(count):
            yield decision.draw(rng), np.broadcast_to(1 / count, rows)
