"""Direct, importance-sampling and doubly robust scores for a policy followed over time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.batches import Batch, cut, split
from knockon.nuisance.q_function.features import Acting, Columns
from knockon.nuisance.q_function.lstd import LSTD, Sums, solve
from knockon.nuisance.q_function.process import Process, Setting


class Route(NamedTuple):
    """The log in pieces, each within one fold."""

    transitions: list[tuple[int, Batch, Batch]]
    """The fold, some rows, and the rows that follow them."""
    starts: list[tuple[int, Batch]]

    @classmethod
    def of(cls, design: Design, process: Process) -> Self:
        def parts(rows: np.ndarray) -> list[np.ndarray]:
            by_fold = (rows[design.fold[rows] == fold] for fold in np.unique(design.fold))
            return [part for some in by_fold for part in split(some, design.neighbours)]

        now, first = parts(design.order), parts(np.flatnonzero(process.start))
        later = [np.where(process.successor[rows] >= 0, process.successor[rows], rows) for rows in now]
        batches = cut(design.neighbours, design.unit, now + later + first, design.hops)
        pairs = zip(batches[: len(now)], batches[len(now) :], strict=False)
        return cls(
            [(int(design.fold[here.rows[0]]), here, after) for here, after in pairs],
            [(int(design.fold[batch.rows[0]]), batch) for batch in batches[2 * len(now) :]],
        )


@dataclass(frozen=True, eq=False)
class Walk:
    """Some columns along a route: as logged, and with the policy's actions."""

    route: Route
    process: Process
    columns: Columns
    logged: Acting
    choices: list[tuple[Acting, np.ndarray]]
    """Each with its chance for each row."""

    def as_logged(self, fold: int, batch: Batch) -> np.ndarray:
        return self.columns(fold, batch, self.logged)

    def expected(self, fold: int, batch: Batch) -> np.ndarray:
        return sum(  # type: ignore[return-value]
            self.columns(fold, batch, acting) * chance[batch.rows, None] for acting, chance in self.choices
        )

    def transitions(self) -> Iterator[tuple[int, Batch, np.ndarray, np.ndarray]]:
        """The fold, the rows, b(Z) and b(Z'^π), which is 0 where no row follows."""
        for fold, batch, following in self.route.transitions:
            after = self.expected(fold, following)
            after[self.process.successor[batch.rows] < 0] = 0
            yield fold, batch, self.as_logged(fold, batch), after

    def start(self) -> np.ndarray:
        """The mean columns at the start, or this part's share of them."""
        return np.sum(
            [self.process.start[part.rows] @ self.expected(fold, part) for fold, part in self.route.starts],
            0,
        )

    def sums(self) -> dict[int, Sums]:
        by_fold: dict[int, Sums] = {}
        for fold, batch, here, after in self.transitions():
            sums = Sums.of(self.process, batch.rows, here, after)
            by_fold[fold] = by_fold[fold].plus(sums) if fold in by_fold else sums
        return by_fold


class Corrections(NamedTuple):
    """For each row, in discounted sums of standard rewards."""

    weight: np.ndarray
    """What its reward counts for."""
    correction: np.ndarray
    """Its weights times its temporal-difference residuals."""
    residual: np.ndarray
    """Its temporal-difference residual, as if it were at the first step."""
    parts: np.ndarray
    """Rows × 2: the reward's part of that, and the move's, which is as at its own step if steps are told
    apart."""
    unshrunk: np.ndarray
    """Its weight under a penalty of one row on every column: the measure of support."""
    beyond: float
    """The squared weight that would fall on states and actions of a kind that the log lacks."""


@dataclass(frozen=True, eq=False)
class QFit:
    """It holds no rows."""

    start: np.ndarray
    marks: int
    whole: LSTD
    without: dict[int, LSTD]
    """For each fold, the fit that never saw it."""
    rough: bool = False
    """Whether the columns cannot express Q, as shown by a fit with the rows weighted another way."""

    @classmethod
    def of(cls, by_fold: dict[int, Sums], start: np.ndarray, marks: int, setting: Setting) -> Self | None:
        fits = solve(list(by_fold.values()), marks, setting)
        return fits and cls(start, marks, fits[0], dict(zip(by_fold, fits[1], strict=True)))

    @property
    def direct(self) -> float:
        return float(self.start @ self.whole.q[0])

    @property
    def unlogged_visits(self) -> float:
        """In a table, the discounted visits to cells with no logged reward; for an average, their share."""
        visits = self.whole.visits(self.start).sum(axis=0)
        marked = np.arange(len(visits)) >= len(visits) - self.marks
        return float(visits @ (marked & (np.diag(self.whole.sums.earns) == 0)) * self.whole.setting.per_sum)

    def at_start(self, walk: Walk) -> np.ndarray:
        """The out-of-fold value of each starting row, and 0 for the others."""
        values = np.zeros(len(walk.process.step))
        for fold, batch in walk.route.starts:
            values[batch.rows] = walk.expected(fold, batch) @ self.without.get(fold, self.whole).q[0]
        return values

    def correct(self, walk: Walk, other: Walk | None = None, weigher: "QFit | None" = None) -> Corrections:
        """Out-of-fold residuals under this fit's visitation weights, or those of a `weigher` on `other`
        columns."""
        process, weigher = walk.process, weigher or self
        visits = weigher.whole.visits(weigher.start)
        on_rewards, on_moves = weigher.whole.weights(visits)
        plain = replace(weigher.whole, penalty=np.r_[0, np.ones(len(on_rewards) - 1)]).weights(visits)[0]
        next_q = {fold: fit.next_q for fold, fit in self.without.items()}
        if len(on_moves) > len(on_rewards):  # a long horizon is cheaper summed over its steps first
            next_q, on_moves = {fold: on_moves.T @ q for fold, q in next_q.items()}, np.eye(len(on_rewards))

        weight, correction, residual, unshrunk, unexpected, moved = np.zeros((6, len(process.step)))
        for fold, batch, here, after in walk.transitions():
            rows, fit, q = batch.rows, self.without[fold], next_q[fold].T
            tests = here if other is None else other.as_logged(fold, batch)
            weight[rows], unshrunk[rows] = np.stack([on_rewards, plain]) @ tests.T * process.earns[rows]
            innovation = ((tests @ on_moves.T) * (after @ q - here @ (fit.onward @ q))).sum(axis=1)
            residual[rows] = unexpected[rows] = (process.reward[rows] - here @ fit.reward) * (
                process.earns[rows] > 0
            )
            correction[rows] = weight[rows] * residual[rows]
            correction[rows] += process.discount * process.moves[rows] * innovation
            residual[rows] += process.discount * (process.moves[rows] > 0) * fit.innovation(here, after)
            own = np.minimum(process.step[rows], len(fit.q) - 1) * process.timed
            moved[rows] = (
                process.discount * (process.moves[rows] > 0) * fit.innovation(here, after, steps=own)
            )
        total = visits[:, 0].sum()
        return Corrections(
            weight,
            correction,
            residual,
            np.column_stack([unexpected, moved]),
            unshrunk / total,
            float(plain[1:] @ plain[1:] / total**2),
        )

    def along_the_log(self, walk: Walk) -> tuple[np.ndarray, np.ndarray]:
        """Out of fold, at each row's own step: Q of the logged action, and the next state's value."""
        step = walk.process.step
        now, later = np.zeros((2, len(step)))
        for fold, batch, here, after in walk.transitions():
            fit = self.without[fold]
            at = np.minimum(step[batch.rows], len(fit.q) - 1)
            now[batch.rows], later[batch.rows] = (here * fit.q[at]).sum(1), (after * fit.next_q[at]).sum(1)
        return now, later


def per_decision(fitted: QFit, walk: Walk, ratio: np.ndarray, robust: bool) -> float:
    """Weights are running products of `ratio`, normalised at each step. Past a cut-off, Q stands in.

    Weighted per-decision importance sampling (Precup, Sutton and Singh 2000) or, if `robust`, its doubly
    robust form (Thomas and Brunskill 2016). A part of a log gives its share of the value.
    """
    process = walk.process
    now, later = fitted.along_the_log(walk)
    later *= process.discount
    earned = np.where(process.earns > 0, process.reward, now - later)
    rows = np.flatnonzero(process.start)
    weight, stopped = process.start[rows] / (process.start.sum() or 1), 0.0
    value = float(weight @ fitted.at_start(walk)[rows]) * robust
    for step in range(process.steps or len(ratio)):
        weight = weight * ratio[rows]
        total = weight.sum() + stopped
        if not weight.any():
            break
        weight, stopped = weight / total, stopped / total
        following = process.successor[rows]
        continues = (following >= 0) & process.followed[following]
        cut_off = (process.moves[rows] == 0) & (step + 1 != process.steps)
        gain = np.where(cut_off, now[rows], earned[rows] + later[rows] * (robust | ~continues))
        value += process.discount**step * weight @ (gain - now[rows] * robust)
        rows, weight, stopped = following[continues], weight[continues], stopped + weight[~continues].sum()
    return value * process.start.sum()
