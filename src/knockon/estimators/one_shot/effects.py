"""Direct, spillover and total effects of one-shot decisions, from one fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.by_unit import unit_means
from knockon.estimators.effects import SHARES, comparing, widest
from knockon.estimators.findings import Finding, Findings
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.one_shot.exposure import Exposure
from knockon.estimators.one_shot.scores import OneShot, measure
from knockon.estimators.wording import caveats_of, estimand, sample_note
from knockon.inference.overlap import Verdict
from knockon.learning.allocation.menu import Menu
from knockon.learning.allocation.search import QUICK
from knockon.learning.view import View
from knockon.nuisance.design.sections import Section, merged
from knockon.nuisance.prediction import Scorer, Target
from knockon.nuisance.response.distil import Overlap, distil, logged_extras, one_shot_lessons
from knockon.nuisance.riesz import Riesz
from knockon.options import Options
from knockon.policies import Decision
from knockon.results.effects import Effects, ExposurePoint, UnitEffect
from knockon.results.estimates import LOGGED, Estimate

Case = tuple[str, float | None]
"""Own action (untreated, treated or overall), and the neighbours' share treated (None: as logged)."""


@dataclass(frozen=True, eq=False)
class _Switch:
    """The cases, as each section of the log meets them."""

    menu: Menu
    """Untreated, treated, then any other labels."""
    overlap: Overlap
    options: Options

    def familiar(self, section: Section) -> np.ndarray:
        return section.once(self, lambda: self.overlap.levels(section.log.features))

    def treatable(self, section: Section) -> np.ndarray:
        """The rows that the log sometimes treats and sometimes does not. The rest stay as logged."""
        return self.familiar(section)[:, 0] & self.familiar(section)[:, 1]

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
    log: Log
    study: OneShotEstimator
    switch: _Switch

    @classmethod
    def of(cls, log: Log, switch: tuple[int, int], options: Options) -> Self:
        study = OneShotEstimator.of(log, options)
        actions = np.r_[switch, np.setdiff1d(log.actions, switch)].astype(np.int32)
        menu = Menu(actions, np.zeros(len(actions)), np.inf)
        return cls(
            log, study, _Switch(menu, Overlap.of(study.fit, study.behaviour, menu), options.portable())
        )

    @cached_property
    def measured(self) -> dict[Any, OneShot]:
        self.study.options.say("Scoring the effects")
        return measure(self.study.fit, self.switch.targets)[0]

    @cached_property
    def findings(self) -> Findings:
        return self.study.findings({}, self.measured)

    def effects(self) -> Effects:
        log, options, sections = self.log, self.study.options, self.study.fit.sections
        found = {
            case: Finding(
                each.doubly_robust(), each.weights.support.judge(each.logged.even, sections.dependence)
            )
            for case, each in self.measured.items()
        }
        reach = merged(list(sections.map(self.switch.reach, "Counting the treatable rows")))
        everyone = self.measured[LOGGED].logged.share * sections.census.weight * (reach.treatable_rows > 0)
        shares = {
            name: widest({share: found[own, share] for share in SHARES}, options)
            for name, own in (("spillover", "untreated"), ("total", "overall"))
        }
        (few, many), (low, high) = shares.values()

        def direct(share: float | None) -> Estimate:
            contrast = found["treated", share].minus(found["untreated", share])
            return self._among(
                contrast, reach.treatable, "The log never shows both actions on any kind of scored row."
            )

        def point(share: float) -> ExposurePoint:
            values = (found[own, share] for own in ("overall", "untreated", "treated"))
            overall, untreated, treated = (
                self.findings.estimate(each, options, self.findings.limits) for each in values
            )
            return ExposurePoint(share, overall, untreated, treated, direct(share))

        spillover = found["untreated", many].minus(found["untreated", few])
        total = found["overall", high].minus(found["overall", low])
        return Effects(
            estimand(log, Horizon(), self.findings).partition(" had the policy")[0].rstrip(",") + ".",
            options.level,
            direct(None),
            self._among(spillover, reach.exposed, "No scored row has a neighbour that can be treated."),
            self._among(total, everyone, "The covariates settle every row's action."),
            {
                "direct": "On a unit, of treating it; its neighbours stay as logged.",
                "spillover": f"On an untreated unit, of treating {comparing((few, many), 'its neighbours')}.",
                "total": f"On the average unit, of treating {comparing(shares['total'], 'units')}.",
            },
            shares,
            tuple(map(point, SHARES)),
            self._by_unit() if log.roles.unit else {},
            log.notes
            + caveats_of(log, options)
            + _notes(reach)
            + sample_note(log, "Each unit's effects come") * bool(log.roles.unit),
            self.findings.diagnostics,
        )

    def _among(self, contrast: Finding, weight: np.ndarray, if_none: str) -> Estimate:
        """A contrast that is zero outside some rows, as a mean over those rows. `weight` is their tally."""
        share, scores = weight / self.study.fit.sections.census.weight, contrast.scores
        if not (part := float(share.sum())) or scores is None:
            return self.findings.estimate(Finding(None, Verdict("unsupported", if_none)), self.study.options)
        influence = scores.influence + scores.value * (self.measured[LOGGED].logged.share - share / part)
        scores = replace(scores, influence=influence).rescaled(1 / part)
        return self.findings.estimate(Finding(scores, contrast.verdict), self.study.options)

    def _by_unit(self) -> dict[str, UnitEffect]:
        log, fit, menu, rng = (
            self.study.log,
            self.study.fit,
            self.switch.menu,
            self.study.options.rng("distil"),
        )
        familiar, treatable = (
            of(fit.sections.sample) for of in (self.switch.familiar, self.switch.treatable)
        )
        lessons = one_shot_lessons(log, Riesz(fit), menu, familiar, False, rng)
        allocator = distil(log, fit, lessons, menu, np.ones_like(familiar), QUICK, rng)
        scene = View.of(log, bool(fit.design.neighbours.kinds), None).scene(log.rows)
        responses = allocator.responses(scene)
        responses.score(menu.levels(log.actions))
        parts = [responses.own, responses.others]
        if fit.design.units:
            extras = logged_extras(log, fit, allocator, scene)
            parts = [part + extra[log.unit] for part, extra in zip(parts, extras, strict=True)]
        own, others = (unit_means(log, part[:, 1] - part[:, 0], 1.0 * treatable) for part in parts)
        return {unit: UnitEffect(own[unit], others[unit]) for unit in own}


def _notes(reach: _Reach) -> tuple[str, ...]:
    if reach.treatable_rows == reach.rows:
        return ()
    return (
        f"The action could go either way on {reach.treatable_rows:,} of {reach.rows:,} rows. "
        "Only those count as treatable; the rest keep their logged action.",
    )
