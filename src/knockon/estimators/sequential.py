"""Direct, importance-sampling and doubly robust scores for a policy followed over time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from knockon.estimators.design import Design
from knockon.estimators.pieces import Piece, cut, split
from knockon.estimators.q_features import Columns
from knockon.estimators.timeline import Timeline
from knockon.estimators.visitation import Dynamics, Sums, solve

Choices = list[tuple[np.ndarray, np.ndarray]]
"""A policy's encoded actions for all rows, each with its chance for each row."""


class Route(NamedTuple):
    """The log in pieces, each within one fold."""

    transitions: list[tuple[int, Piece, Piece]]
    """The fold, some rows, and the rows that follow them."""
    starts: list[tuple[int, Piece]]

    @classmethod
    def of(cls, design: Design, timeline: Timeline) -> Self:
        def parts(rows: np.ndarray) -> list[np.ndarray]:
            by_fold = (rows[design.fold[rows] == fold] for fold in np.unique(design.fold))
            return [part for some in by_fold for part in split(some, design.neighbours)]

        now, first = parts(design.order), parts(np.flatnonzero(timeline.start))
        later = [np.where(timeline.successor[rows] >= 0, timeline.successor[rows], rows) for rows in now]
        pieces = cut(design.neighbours, design.unit, now + later + first, design.hops)
        pairs = zip(pieces[: len(now)], pieces[len(now) :], strict=False)
        return cls(
            [(int(design.fold[here.rows[0]]), here, after) for here, after in pairs],
            [(int(design.fold[piece.rows[0]]), piece) for piece in pieces[2 * len(now) :]],
        )


@dataclass(frozen=True, eq=False)
class Walk:
    """Some columns along a route: as logged, and with the policy's actions."""

    route: Route
    timeline: Timeline
    columns: Columns
    logged: np.ndarray
    choices: Choices

    def expected(self, fold: int, piece: Piece) -> np.ndarray:
        return sum(  # type: ignore[return-value]
            self.columns(fold, piece, actions[piece.nodes]) * chance[piece.rows, None]
            for actions, chance in self.choices
        )

    def transitions(self) -> Iterator[tuple[int, Piece, np.ndarray, np.ndarray]]:
        """The fold, the rows, b(Z) and b(Z'^π), which is 0 where no row follows."""
        for fold, piece, following in self.route.transitions:
            after = self.expected(fold, following)
            after[self.timeline.successor[piece.rows] < 0] = 0
            yield fold, piece, self.columns(fold, piece, self.logged[piece.nodes]), after

    @cached_property
    def start(self) -> np.ndarray:
        return np.sum(
            [self.timeline.start[part.rows] @ self.expected(fold, part) for fold, part in self.route.starts],
            0,
        )

    def fit(self) -> "Fitted | None":
        by_fold: dict[int, Sums] = {}
        for fold, piece, here, after in self.transitions():
            sums = Sums.of(self.timeline, piece.rows, here, after)
            by_fold[fold] = by_fold[fold].plus(sums) if fold in by_fold else sums
        fits = solve(list(by_fold.values()), self.columns.marks, self.timeline)
        return fits and Fitted(self, fits[0], dict(zip(by_fold, fits[1], strict=True)))


class Corrections(NamedTuple):
    """For each row, in discounted sums of standard rewards."""

    weight: np.ndarray
    """What its reward counts for."""
    correction: np.ndarray
    """Its weights times its temporal-difference residuals."""
    residual: np.ndarray
    """Its temporal-difference residual, as if it were at the first step."""
    unshrunk: np.ndarray
    """Its weight under a penalty of one row on every column: the measure of support."""
    beyond: float
    """The squared weight that would fall on states and actions of a kind that the log lacks."""


@dataclass(frozen=True, eq=False)
class Fitted:
    walk: Walk
    whole: Dynamics
    without: dict[int, Dynamics]
    """For each fold, the fit that never saw it."""
    sway: float = 0.0
    """Where the columns cannot express Q: how far the value moves when rows are weighted another way."""

    @property
    def direct(self) -> float:
        return float(self.walk.start @ self.whole.q[0])

    @property
    def unlogged_visits(self) -> float:
        """In a table, the discounted visits to cells with no logged reward; for an average, their share."""
        visits = self.whole.visits(self.walk.start).sum(axis=0)
        marked = np.arange(len(visits)) >= len(visits) - self.walk.columns.marks
        return float(visits @ (marked & (np.diag(self.whole.sums.earns) == 0)) * self.walk.timeline.per_sum)

    @cached_property
    def at_start(self) -> np.ndarray:
        """The out-of-fold value of each starting row, and 0 for the others."""
        values = np.zeros(len(self.walk.logged))
        for fold, piece in self.walk.route.starts:
            values[piece.rows] = self.walk.expected(fold, piece) @ self.without[fold].q[0]
        return values

    def correct(self, weigher: "Fitted") -> Corrections:
        """This fit's out-of-fold residuals under the visitation weights of `weigher`, which may be itself."""
        timeline, other = self.walk.timeline, weigher.walk
        visits = weigher.whole.visits(other.start)
        on_rewards, on_moves = weigher.whole.weights(visits)
        plain = replace(weigher.whole, penalty=np.r_[0, np.ones(len(on_rewards) - 1)]).weights(visits)[0]
        next_q = {fold: fit.next_q for fold, fit in self.without.items()}
        if len(on_moves) > len(on_rewards):  # a long horizon is cheaper summed over its steps first
            next_q, on_moves = {fold: on_moves.T @ q for fold, q in next_q.items()}, np.eye(len(on_rewards))

        weight, correction, residual, unshrunk = np.zeros((4, len(timeline.step)))
        for fold, piece, here, after in self.walk.transitions():
            rows, fit, q = piece.rows, self.without[fold], next_q[fold].T
            tests = here if weigher is self else other.columns(fold, piece, other.logged[piece.nodes])
            weight[rows], unshrunk[rows] = np.stack([on_rewards, plain]) @ tests.T * timeline.earns[rows]
            surprise = ((tests @ on_moves.T) * (after @ q - here @ (fit.onward @ q))).sum(axis=1)
            residual[rows] = (timeline.reward[rows] - here @ fit.reward) * (timeline.earns[rows] > 0)
            correction[rows] = weight[rows] * residual[rows]
            correction[rows] += timeline.discount * timeline.moves[rows] * surprise
            residual[rows] += timeline.discount * (timeline.moves[rows] > 0) * fit.surprise(here, after)
        total = visits[:, 0].sum()
        return Corrections(
            weight, correction, residual, unshrunk / total, float(plain[1:] @ plain[1:] / total**2)
        )

    def along_the_log(self) -> tuple[np.ndarray, np.ndarray]:
        """Out of fold, at each row's own step: Q of the logged action, and the next state's value."""
        step = self.walk.timeline.step
        now, later = np.zeros((2, len(step)))
        for fold, piece, here, after in self.walk.transitions():
            fit = self.without[fold]
            at = np.minimum(step[piece.rows], len(fit.q) - 1)
            now[piece.rows], later[piece.rows] = (here * fit.q[at]).sum(1), (after * fit.next_q[at]).sum(1)
        return now, later


def per_decision(fitted: Fitted, ratio: np.ndarray, robust: bool) -> float:
    """Weights are running products of `ratio`, normalised at each step. Past a cut-off, Q stands in."""
    timeline = fitted.walk.timeline
    now, later = fitted.along_the_log()
    later *= timeline.discount
    earned = np.where(timeline.earns > 0, timeline.reward, now - later)
    rows = np.flatnonzero(timeline.start)
    weight, stopped = timeline.start[rows], 0.0
    value = float(weight @ fitted.at_start[rows]) * robust
    for step in range(timeline.steps or len(ratio)):
        weight = weight * ratio[rows]
        total = weight.sum() + stopped
        if not weight.any():
            break
        weight, stopped = weight / total, stopped / total
        following = timeline.successor[rows]
        continues = (following >= 0) & timeline.followed[following]
        cut_off = (timeline.moves[rows] == 0) & (step + 1 != timeline.steps)
        gain = np.where(cut_off, now[rows], earned[rows] + later[rows] * (robust | ~continues))
        value += timeline.discount**step * weight @ (gain - now[rows] * robust)
        rows, weight, stopped = following[continues], weight[continues], stopped + weight[~continues].sum()
    return value
