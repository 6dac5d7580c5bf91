"""What each trust check asks of a fit: a null model, and the columns that should add nothing to it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from knockon.data.assignment.launch import Launch
from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.inference.dependence import MOST_PAIRS, Dependence
from knockon.inference.tests import Evidence, score_test
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.fixed_effects import FixedEffects
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.partial import Null, partial_out

PROBED = 3
"""How many covariates, and columns of the action, are tried. Each further one costs power."""
MOST_SPENT = 0.6
"""No test is made where the null model takes more than this share of the rows' freedom."""


@dataclass(frozen=True, eq=False)
class Probes:
    log: Log
    dependence: Dependence
    fit: OutcomeFit
    targets: np.ndarray
    """Rows × outputs: the outcome, then any next states."""
    launch: Launch | None

    def neighbours(self) -> Evidence | None:
        """Neighbours' actions and covariates, against a model of the unit alone."""
        (x, a), design = self._inputs, self.fit.design
        near_a = self._heard(a)
        extra = [near_a, a[:, :1] * near_a, self._heard(x), self._heard(a[:, :1] * x)]
        alone = replace(design, neighbours=Neighbours.none(len(self.log)))
        size = np.log1p(self.log.neighbours.degree)  # having many neighbours is a trait, and no spillover
        return self.test(self._mean_field(alone), np.hstack(extra), controls=size)

    def beyond_mean(self) -> Evidence | None:
        """How neighbours' inputs vary together, against a model of their means and their number."""
        x, a = self._inputs
        pairs = [(a[:, :1], x), (x, x), *([] if self.log.space.discrete else [(a, a)])]
        mean = self.log.neighbours.mean
        extra = [(mean(u * v) - mean(u) * mean(v)).reshape(len(x), -1) for u, v in pairs]
        return self.test(self._near_means, np.hstack(extra))

    def next_ring(self, rng: np.random.Generator) -> Evidence | None:
        """The actions of units one hop further than the model looks.

        Their covariates are only controls: those can stand in for the weather of a whole region.
        """
        design, (x, a) = self.fit.design, self._inputs
        blind = not design.neighbours.kinds
        rows, ring = _ring(self.log.neighbours, 1 if blind else design.hops, rng)
        count = ring.sum(axis=1)[:, None]
        extra, controls = np.full(a.shape, np.nan), np.zeros((len(x), x.shape[1] + 1))
        extra[rows] = ring @ a / np.maximum(count, 1)
        controls[rows] = np.hstack([ring @ x / np.maximum(count, 1), np.log1p(count)])
        return self.test(self._near_means if blind else self._fitted, extra, controls)

    def placebo(self) -> Evidence | None:
        """The unit's next action, which cannot have caused this outcome, given what was known by then."""
        log, basis = self.log, self.fit.regression.basis
        later = _later(log)
        extra = np.where(((later >= 0) & ~log.closing[later])[:, None], self._inputs[1][later], np.nan)
        if self.launch:  # after it, the next action is the present one
            extra[self.launch.affected] = np.nan
        # The design's further features may hold the outcome itself, as the next step's past.
        further = self.fit.design.features.shape[1] - log.features.shape[1]
        known = np.pad(log.features, ((0, 0), (0, further)))
        controls = np.hstack([basis.covariates(known), self._heard(log.features)])[later]
        return replace(self, targets=self.targets[:, :1]).test(self._fitted, extra, controls)

    @cached_property
    def _inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """The most telling covariates, and the action, centred."""
        order, features = self.fit.regression.basis.order, self.log.features
        x, a = features[:, order[order < features.shape[1]][:PROBED]], self.fit.design.actions[:, :PROBED]
        return x - x.mean(axis=0), a - a.mean(axis=0)

    def _heard(self, values: np.ndarray) -> np.ndarray:
        return self.log.neighbours.mean(values).reshape(len(values), -1)

    @cached_property
    def _near_means(self) -> Null:
        return self._mean_field(replace(self.fit.design, neighbours=self.log.neighbours, hops=1))

    def _mean_field(self, design: Design) -> Null:
        basis = replace(self.fit.regression.basis, deep=False, size_mean=design.size.mean(axis=0))

        def null() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for _, batch in design.batches:
                shown, nothing = (
                    (design.features[batch.nodes], design.actions[batch.nodes]),
                    np.empty((len(batch.rows), 0)),
                )
                yield batch.rows, basis.expand(batch, *shown, nothing)

        return null

    def _fitted(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The basis, and the output of the network that never saw the row."""
        design = self.fit.design
        for fold, batch in design.batches:
            shown = design.features[batch.nodes], design.actions[batch.nodes]
            yield batch.rows, self.fit.regression.columns(fold, batch, *shown)

    def test(self, null: Null, extra: np.ndarray, controls: np.ndarray | None = None) -> Evidence | None:
        """Rows with a gap in `extra` are left out."""
        both = np.hstack([self.targets, extra])
        kept = np.isfinite(both).all(axis=1) & (self.fit.design.weight > 0)
        if not (kept.any() and extra.shape[1]):
            return None
        # Inputs are standardised, so a column that varies less than this is rounding error.
        least = np.r_[np.full(self.targets.shape[1], 1e-300), np.full(extra.shape[1], 1e-4)]
        both = np.where(kept[:, None], both - both[kept].mean(axis=0), 0) / (both[kept].std(axis=0) + least)
        weight, launch = self.fit.design.weight * kept, self.launch
        groupings = (launch.series, launch.period) if launch else self.fit.sections.sample.groupings
        left, used = partial_out(
            null,
            both[:, :0] if controls is None else controls,
            both,
            FixedEffects(groupings, weight),
            self.fit.design,
        )
        if used > MOST_SPENT * kept.sum():
            return None
        residuals, columns = np.split(left, [self.targets.shape[1]], axis=1)
        return score_test(residuals, columns, weight, self.dependence, used / kept.sum())


def _ring(neighbours: Neighbours, hops: int, rng: np.random.Generator) -> tuple[np.ndarray, sparse.csr_array]:
    """Rows, and for each the rows exactly `hops` + 1 away. A dense graph gives only a sample of rows."""
    count, edges = len(neighbours.pool), neighbours.edges(0)
    step = sparse.csr_array(
        (np.ones(len(edges.sender), bool), (edges.receiver, edges.sender)), (count, count)
    )
    step = step + sparse.eye_array(count, dtype=bool, format="csr")
    walks = np.ones(count)
    for _ in range(hops + 1):
        walks = np.minimum(step @ walks, count)
    order = rng.permutation(count)
    rows = order[np.cumsum(walks[order]) <= MOST_PAIRS]
    near = step[rows]
    for _ in range(hops - 1):
        near = near @ step
    return rows, (near @ step) > near


def _later(log: Log) -> np.ndarray:
    """The row of the same unit at the next step or, with no steps, in its next episode; else -1."""
    if log.sequential:
        return log.successor
    order, later = np.argsort(log.unit, kind="stable"), np.full(len(log), -1)
    same = np.diff(log.unit[order]) == 0
    later[order[:-1][same]] = order[1:][same]
    return later
