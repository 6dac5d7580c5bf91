"""The steps of many rollouts, added up into one policy's scores."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knockon.estimators.by_unit import UnitMeans, UnitSums
from knockon.estimators.rollout.paths import Paths
from knockon.estimators.rollout.replay import Step
from knockon.inference.folds import FOLDS
from knockon.inference.influence import Influence, Source, jackknife
from knockon.nuisance.design.sections import Section
from knockon.nuisance.outcome import FITS

KEPT_ROWS = 20_000


@dataclass(eq=False)
class Returns:
    weight: np.ndarray
    """Of each logged row; 0 if it is not scored."""
    step_weights: np.ndarray
    present: np.ndarray
    """The summed weight of the rows that count at each step, over all rollouts."""
    rows: np.ndarray = field(init=False)
    """For each logged row: its share of the value, and the weight of that share."""
    steps: np.ndarray = field(init=False)
    """For each step: the mean outcome, over all rollouts and then over the shared ones under each fit."""
    gaps: dict[int, Any] = field(default_factory=dict)
    """For each step: the sum of its `gap`s over all rollouts, and last their weight."""
    responses: list[np.ndarray] = field(default_factory=list)
    visited: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    """Features and actions: a sample of what the policy met and did."""
    unseen: str | None = None

    def __post_init__(self) -> None:
        self.rows = np.zeros((2, len(self.weight)))
        self.steps = np.zeros((1 + len(FITS), len(self.step_weights)))

    def add(self, step: Step, paths: Paths, fit: int, shared: bool, total: float) -> None:
        """`shared` rollouts are played under every fit, and the rest under one.

        `total` is the weight in the step's `gap`.
        """
        rows, counts_for = step.stage.rows, self.step_weights[step.time]
        weight = self.weight[rows] * paths.counts[step.stage.rollout, step.time]
        self.unseen = self.unseen or step.unseen
        if shared and weight.any():
            self.steps[1 + fit, step.time] = np.average(step.outcome, weights=weight)
        if fit < FOLDS and np.ndim(step.gap) and paths.counts[:, step.time :].any():
            added(self.gaps, {step.time: np.append(step.gap, total) / (FOLDS if shared else 1)})
        if step.response is not None:
            self.responses.append(step.response)
        if fit >= FOLDS or not weight.any():
            return
        share = weight / self.present[step.time] / (FOLDS if shared else 1)
        np.add.at(self.rows[0], step.lenders, counts_for * share * step.outcome)
        np.add.at(self.rows[1], step.lenders, counts_for * share)
        self.steps[0, step.time] += share @ step.outcome
        if shared and fit == 0:
            kept = KEPT_ROWS * counts_for / self.step_weights.sum() + 1
            every = slice(None, None, int(len(rows) / kept) + 1)
            self.visited.append((step.features[every], step.actions[every]))

    def absorb(self, other: "Returns") -> None:
        """Adds other rollouts of the same policy."""
        self.rows += other.rows
        self.steps += other.steps
        self.gaps = added(self.gaps, other.gaps)
        self.unseen = self.unseen or other.unseen
        self.visited += other.visited
        self.responses += other.responses

    def errors_of_fit(self, linear: np.ndarray) -> dict[Source, np.ndarray]:
        """How the fits disagree on the shared rollouts, beyond the `linear` part that the influence function
        has."""
        by_fit = self.steps[1:] @ self.step_weights
        refits = np.array([by_fit[0], *by_fit[FOLDS:]])
        # Networks share their errors in part, so five are counted as two.
        training = by_fit[:FOLDS] - refits
        doubt = (training - training.mean()) / np.sqrt(2 * (FOLDS - 1))
        return dict(
            [(Source("training"), doubt), jackknife("fit", refits - linear[[0, *range(FOLDS, len(FITS))]])]
        )

    def earned(self, section: Section, step: np.ndarray) -> "Earned":
        """`step` groups the logged rows with the same expected outcome."""
        (earned, share), total = self.rows, self.step_weights.sum()
        usual = np.bincount(step, earned) / np.maximum(np.bincount(step, share), 1e-300)
        by_unit = UnitSums.of(section.part, total * earned, share)
        tallies = section.tally(earned - share * usual[step]), section.tally(share / (share.sum() or 1))
        return Earned(self.steps[0], self.present, *tallies, by_unit, self.gaps, self.unseen)


def added(gaps: dict[int, Any], others: dict[int, Any]) -> dict[int, Any]:
    """Into the first, which is returned."""
    gaps |= {time: gaps.get(time, 0) + each for time, each in others.items()}
    return gaps


class Earned(NamedTuple):
    """What one section's rollouts of one policy come to."""

    steps: np.ndarray
    """The mean outcome at each step."""
    present: np.ndarray
    influence: np.ndarray
    share: np.ndarray
    by_unit: UnitSums
    gaps: dict[int, Any]
    unseen: str | None = None


class Total:
    """The sections' `Earned`, added up as they come."""

    def __init__(self, step_weights: np.ndarray, unit_ids: np.ndarray) -> None:
        self.by_unit, self.unseen = UnitMeans(unit_ids), ""
        self.gaps: dict[int, Any] = {}
        self._step_weights = step_weights
        self._parts: list[Earned] = []

    def add(self, earned: Earned) -> None:
        self.by_unit.add(earned.by_unit, earned.present.sum())
        self.unseen = self.unseen or earned.unseen or ""
        self.gaps = added(self.gaps, earned.gaps)
        self._parts.append(earned._replace(by_unit=None, gaps={}))  # type: ignore[arg-type]

    @cached_property
    def _shares(self) -> np.ndarray:
        """Sections × steps."""
        present = np.array([part.present for part in self._parts])
        return present / np.maximum(present.sum(axis=0), 1e-300)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._shares @ self._step_weights / self._step_weights.sum()

    @cached_property
    def steps(self) -> np.ndarray:
        return (self._shares * [part.steps for part in self._parts]).sum(axis=0)

    def influence(self) -> Influence:
        """A row's influence is that within its section, plus its share of how that section differs."""
        influence = [
            size * part.influence + part.share * (shares * (part.steps - self.steps) @ self._step_weights)
            for size, shares, part in zip(self._sizes, self._shares, self._parts, strict=True)
        ]
        return Influence(float(self.steps @ self._step_weights), np.concatenate(influence))
