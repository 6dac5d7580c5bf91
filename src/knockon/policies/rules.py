"""The policies that are written as text."""

from dataclasses import dataclass

import numpy as np

from knockon.data.actions import ActionSpace, Labels
from knockon.data.rows import Rows
from knockon.policies.choices import Choices
from knockon.policies.expression import Expression
from knockon.policies.protocol import Decision


@dataclass(frozen=True)
class _Written:
    expression: Expression
    choices: Choices

    @property
    def reads(self) -> frozenset[str]:
        return self.expression.reads

    def _values(self, rows: Rows) -> np.ndarray:
        return self.expression.evaluate(rows.columns if self.reads else {"unit": rows.unit})


class Direct(_Written):
    """The expression is the action."""

    def decide(self, rows: Rows) -> Decision:
        return self.choices.fixed(self._values(rows), rows)


class Chance(_Written):
    """The expression is the probability of action 1."""

    def decide(self, rows: Rows) -> Decision:
        return self.choices.chance(self._values(rows), rows)


@dataclass(frozen=True)
class Top(_Written):
    """Action 1 for the `count` units highest in the expression, in each episode and step."""

    count: int

    def decide(self, rows: Rows) -> Decision:
        order = np.lexsort((rows.unit, -self.choices.column(self._values(rows), rows), rows.frame))
        frames = rows.frame[order]
        chosen = np.empty(len(order), dtype=bool)
        chosen[order] = np.arange(len(order)) - np.searchsorted(frames, frames) < self.count
        return self.choices.fixed(chosen, rows)


@dataclass(frozen=True)
class Uniform:
    """Every logged label, or every number in the logged range, is equally likely."""

    space: ActionSpace
    reads: frozenset[str] = frozenset()

    def decide(self, rows: Rows) -> Decision:
        space, n = self.space, len(rows)
        if isinstance(space, Labels):
            return Decision(probabilities=np.full((n, len(space.labels)), 1 / len(space.labels)))
        return Decision(sampler=lambda rng: space.sample(rng, n))
