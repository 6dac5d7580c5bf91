"""Passes of a fitted regression over one section of the log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from knockon.nuisance.design.batches import Batch
from knockon.nuisance.design.sections import Section
from knockon.nuisance.outcome import OutcomeModel
from knockon.policies import Decision

Answer = TypeVar("Answer")
DRAWN_ROWS = 60_000
"""A random policy is drawn jointly until about this many rows have been seen."""
MANY_ROWS = 200_000


class Target(NamedTuple):
    """The fitted model on the neighbourhoods Z^π that a policy makes."""

    predicted: np.ndarray
    sums: np.ndarray
    """Of the regression's columns, over the scored rows."""


@dataclass(frozen=True, eq=False)
class Scorer:
    section: Section
    regression: OutcomeModel

    def sweep(
        self, actions: np.ndarray, use: Callable[[np.ndarray, np.ndarray], Answer]
    ) -> tuple[np.ndarray, list[Answer]]:
        """With these encoded actions: the predicted outcomes, and `use(rows, columns)` for each piece."""
        design, regression = self.section.design, self.regression
        predicted = np.zeros(len(design.weight))

        def visit(fold: int, batch: Batch) -> Answer:
            columns = regression.columns(fold, batch, design.features[batch.nodes], actions[batch.nodes])
            predicted[batch.rows] = regression.read(fold, batch, columns)[:, 0]
            return use(batch.rows, columns)

        return predicted, list(design.each_batch(visit))

    def predict(self, actions: np.ndarray) -> np.ndarray:
        return self.sweep(actions, lambda *_: None)[0]

    def sums(self, actions: np.ndarray, weights: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The predicted outcomes, and for each of the `weights` the weighted sums of the columns."""

        def of_piece(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return np.array([each[rows].astype(np.float32) @ columns for each in weights])

        predicted, sums = self.sweep(actions, of_piece)
        return predicted, sum(sums, np.zeros((len(weights), self.regression.width)))

    def target(self, decision: Decision, rng: np.random.Generator) -> Target:
        design, space = self.section.design, self.section.log.space
        predicted, sums = np.zeros(len(design.weight)), np.zeros(self.regression.width)
        for actions, chance in draws(decision, self.section.whole_rows, bool(design.neighbours.kinds), rng):
            chance = chance[: len(predicted)]  # the rest of the actions are only heard
            values, (drawn,) = self.sums(space.encode(actions), [design.weight * chance])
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
