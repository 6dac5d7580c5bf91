"""Passes of a fitted regression over one section of the log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from knockon.inference.folds import FOLDS
from knockon.nuisance.design.batches import KEPT_CELLS, Batch
from knockon.nuisance.design.sections import Section
from knockon.nuisance.outcome import OutcomeModel
from knockon.policies import Decision

Answer = TypeVar("Answer")
Use = Callable[[int, np.ndarray, np.ndarray], Answer]
"""Of a batch's fold, rows and columns."""
DRAWN_ROWS = 60_000
"""A random policy is drawn jointly until about this many rows have been seen."""
MANY_ROWS = 200_000


class Target(NamedTuple):
    """The fitted model on the neighbourhoods Z^π that a policy makes."""

    predicted: np.ndarray
    sums: np.ndarray
    """Folds × columns: the regression's columns, summed over the rows that the estimand is about."""


@dataclass(frozen=True, eq=False)
class Scorer:
    section: Section
    regression: OutcomeModel

    def sweep(self, actions: np.ndarray | None, use: Use[Answer]) -> tuple[np.ndarray, list[Answer]]:
        """With these encoded actions, or else the logged ones: the predicted outcomes, and each batch's
        `use`."""
        design, regression = self.section.design, self.regression
        predicted, shown = np.zeros(len(design.weight)), design.actions if actions is None else actions
        keep = (
            actions is None and not self.section.name and len(design.order) * regression.width <= KEPT_CELLS
        )
        kept: dict[Batch, np.ndarray] = self.section.once(regression, dict) if keep else {}

        def visit(fold: int, batch: Batch) -> Answer:
            if (columns := kept.get(batch)) is None:
                columns = regression.columns(fold, batch, design.features[batch.nodes], shown[batch.nodes])
                if keep:
                    kept[batch] = columns
            predicted[batch.rows] = regression.read(fold, batch, columns)[:, 0]
            return use(fold, batch.rows, columns)

        return predicted, list(design.each_batch(visit))

    def predict(self, actions: np.ndarray | None = None) -> np.ndarray:
        return self.sweep(actions, lambda *_: None)[0]

    def sums(self, actions: np.ndarray | None, weights: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The predicted outcomes; and the weighted sums of the columns, weights × folds × columns."""

        def of_batch(fold: int, rows: np.ndarray, columns: np.ndarray) -> tuple[int, list[np.ndarray]]:
            return fold, [each[rows].astype(np.float32) @ columns for each in weights]

        (predicted, found), sums = (
            self.sweep(actions, of_batch),
            np.zeros((len(weights), FOLDS, self.regression.width)),
        )
        for fold, each in found if weights else ():
            sums[:, fold] += each
        return predicted, sums

    def target(self, decision: Decision, among: np.ndarray, rng: np.random.Generator) -> Target:
        design, space = self.section.design, self.section.log.space
        predicted, sums = np.zeros(len(design.weight)), np.zeros((FOLDS, self.regression.width))
        for actions, chance in draws(decision, self.section.whole_rows, bool(design.neighbours.kinds), rng):
            chance = chance[: len(predicted)]  # the rest of the actions are only heard
            values, (drawn,) = self.sums(space.encode(actions), [among * chance])
            predicted += chance * values
            sums += drawn
        return Target(predicted, sums)

    def residual(self, predicted: np.ndarray) -> np.ndarray:
        """0 where the outcome is unknown or does not count."""
        return np.where(self.section.observed > 0, self.section.targets[:, 0] - predicted, 0)


def draws(
    decision: Decision, rows: int, joint: bool, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Actions for all rows, each with its chance for each row. Exact unless neighbours' draws matter.

    `rows` is how many the whole log has.
    """
    if decision.actions is not None:
        yield decision.actions, np.broadcast_to(1.0, len(decision.actions))
    elif decision.probabilities is not None and not joint:
        for label, chance in enumerate(decision.probabilities.T):
            if chance.any():
                yield np.full(len(chance), label), chance
    else:
        count = int(np.clip(DRAWN_ROWS / rows, 4 if rows < MANY_ROWS else 2, 24))
        for actions in (decision.draw(rng) for _ in range(count)):
            yield actions, np.broadcast_to(1 / count, len(actions))
