"""A unit's own action, set apart from its neighbours': the parts of `effects` that only one-shot decisions
have."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from knockon.estimators.by_unit import unit_means
from knockon.estimators.findings import Finding
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.one_shot.exposure import Exposure
from knockon.estimators.one_shot.scores import measure
from knockon.inference.influence import Influence
from knockon.inference.overlap import Verdict
from knockon.nuisance.behaviour.overlap import OpenActions
from knockon.nuisance.design.sections import Section, merged
from knockon.nuisance.prediction import Scorer, Target
from knockon.nuisance.response.distil import distil, logged_effects, one_shot_lessons
from knockon.options import Options
from knockon.policies import Decision
from knockon.policies.menu import Menu
from knockon.results.effects import UnitEffect
from knockon.results.estimates import LOGGED

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
Case = tuple[str, float | None]
"""Own action (untreated, treated or overall), and the neighbours' share treated (None: as logged)."""


@dataclass(frozen=True, eq=False)
class _Switch:
    """The cases, as each section of the log meets them."""

    menu: Menu
    """Untreated, treated, then any other labels."""
    open: OpenActions
    options: Options

    def treatable(self, section: Section) -> np.ndarray:
        """The rows that the log sometimes treats and sometimes does not. The rest stay as logged."""
        return np.logical_and(*self.open(section.log.features).T[:2])

    def reach(self, section: Section) -> "_Reach":
        design, treatable = section.design, self.treatable(section)
        exposed = design.neighbours.total(treatable[:, None] * 1.0).sum(axis=(1, 2)) > 1e-9
        own, heard = (section.tally(design.weight * rows) for rows in (treatable, exposed))
        return _Reach(own, heard, int(treatable.sum()), len(treatable))

    def targets(self, scorer: Scorer) -> Iterator[tuple[Case, Target]]:
        section, log = scorer.section, scorer.section.log
        off, on = (np.where(self.treatable(section), action, log.actions) for action in self.menu.actions[:2])
        exposure = Exposure.of(scorer) if section.design.neighbours.kinds else None

        def target(own: np.ndarray, heard: Decision) -> Target:
            rng = self.options.rng("draws" + section.name)
            return scorer.target(Decision(own), rng) if exposure is None else exposure.target(own, heard, rng)

        def lottery(share: float) -> Decision:
            if share in (0, 1):
                return Decision(on if share else off)
            return Decision(sampler=lambda rng: np.where(rng.random(len(log)) < share, on, off))

        for share in (None, *SHARES):
            heard = Decision(log.actions) if share is None else lottery(share)
            without, given = target(off, heard), target(on, heard)
            yield ("untreated", share), without
            yield ("treated", share), given
            if share is not None:
                mixed = (one + share * (other - one) for one, other in zip(without, given, strict=True))
                yield ("overall", share), Target(*mixed)


class _Reach(NamedTuple):
    treatable: np.ndarray
    exposed: np.ndarray
    """With `treatable`: tallies of the rows' weights."""
    treatable_rows: int
    rows: int


@dataclass(frozen=True, eq=False)
class Spillovers:
    estimator: OneShotEstimator
    switch: _Switch
    found: dict[Case, Finding]
    share: np.ndarray
    reach: _Reach

    @classmethod
    def of(cls, estimator: OneShotEstimator, arms: tuple[int, int], options: Options) -> Self:
        actions, sections = (
            np.r_[arms, np.setdiff1d(estimator.log.actions, arms)].astype(np.int32),
            estimator.outcome.sections,
        )
        switch = _Switch(
            Menu(actions, np.zeros(len(actions)), np.inf),
            estimator.outcome.open_actions(actions),
            options.portable(),
        )
        options.say("Scoring the effects")
        measured = measure(estimator.riesz, switch.targets)[0]
        found = {
            case: Finding(
                each.doubly_robust(), each.weights.support.judge(each.logged.even, sections.dependence)
            )
            for case, each in measured.items()
        }
        reach = merged(list(sections.map(switch.reach, "Counting the treatable rows")))
        return cls(estimator, switch, found, measured[LOGGED].logged.share, reach)

    @property
    def notes(self) -> tuple[str, ...]:
        note = (
            f"The action could go either way on {self.reach.treatable_rows:,} of {self.reach.rows:,} rows. "
            "Only those count as treatable; the rest keep their logged action."
        )
        return (note,) * (self.reach.treatable_rows < self.reach.rows)

    def direct(self, share: float | None) -> Finding:
        contrast = self.found["treated", share] - self.found["untreated", share]
        return self._among(
            contrast, self.reach.treatable, "The log never shows both actions on any kind of scored row."
        )

    def among_exposed(self, contrast: Finding) -> Finding:
        return self._among(contrast, self.reach.exposed, "No scored row has a neighbour that can be treated.")

    def among_all(self, contrast: Finding) -> Finding:
        return (
            contrast
            if self.reach.treatable_rows
            else Finding(None, Verdict("unsupported", "The covariates settle every row's action."))
        )

    def _among(self, contrast: Finding, weight: np.ndarray, if_none: str) -> Finding:
        """A contrast that is zero outside some rows, as a mean over those rows. `weight` is their tally."""
        share = weight / self.estimator.outcome.sections.census.weight
        if not share.any() or contrast.influence is None:
            return Finding(None, Verdict("unsupported", if_none))
        return Finding(
            contrast.influence / Influence(share.sum(), share - self.share * share.sum()), contrast.verdict
        )

    def by_unit(self) -> dict[str, UnitEffect]:
        log, fit, menu, rng = (
            self.estimator.log,
            self.estimator.outcome,
            self.switch.menu,
            self.switch.options.rng("distil"),
        )
        lessons = one_shot_lessons(
            log, self.estimator.riesz, menu, self.switch.open(log.features), False, rng
        )
        responses = distil(log, fit, lessons, menu, rng).responses(
            log.features, fit.design.neighbours, log.frame
        )
        extras = (
            logged_effects(log, fit, menu, responses)
            if fit.design.units
            else np.zeros((2, len(log.unit_ids), 2))
        )
        responses.score(menu.levels(log.actions))
        gains = (
            np.diff(part[:, :2] + extra[log.unit, :2])[:, 0]
            for part, extra in zip((responses.own, responses.others), extras, strict=True)
        )
        own, others = (
            unit_means(log, gain, 1.0 * self.switch.treatable(fit.sections.sample)) for gain in gains
        )
        return {unit: UnitEffect(own[unit], others[unit]) for unit in own}
