"""Evaluation of one-shot decisions: one fit, then any number of policies."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Self

import numpy as np

from knockon.data.log import Log
from knockon.data.parts import Split
from knockon.errors import InputError
from knockon.estimators import ratios
from knockon.estimators.crowding import match_crowding
from knockon.estimators.one_shot import OneShot, measure
from knockon.estimators.propensity import SAMPLE, Logging
from knockon.estimators.regression import Fit, Regression
from knockon.estimators.scoring import Scorer, Target
from knockon.estimators.sections import Section, Sections, outcomes
from knockon.estimators.weights import held_out_fit
from knockon.inference.blocks import find_blocks
from knockon.inference.support import Verdict, judge_actions, worst
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.results import LOGGED
from knockon.verbs.findings import Finding, Findings, never_logged

RAREST = 0.1
"""A fitted chance is at least this share of the label's usual one."""


@dataclass(frozen=True, eq=False)
class OneShotStudy:
    fit: Fit
    options: Options

    @classmethod
    def of(cls, log: Log, options: Options) -> Self:
        options.say(f"Fitting the outcome on {log.extent[0]:,} rows")
        rng = options.rng("fit")
        blocks = find_blocks(log, rng)
        sections = Sections.of(Split.of(log), blocks, outcomes, options, rng)
        return cls(Fit.of(sections, rng), options)

    @property
    def log(self) -> Log:
        """The rows that are at hand: all of a small log, and a sample of a large one."""
        return self.fit.sections.sample.log

    @cached_property
    def logging(self) -> Logging:
        return Logging.of(self.fit)

    def find(self, policies: Mapping[str, Policy]) -> Findings:
        self.options.say("Scoring the policies")
        asked = _Asked(policies, self.logging, self.options.portable())
        measured, unseen = measure(self.fit, asked.targets, asked.ratios, asked.crowded)
        values = self._by_method(asked, measured)
        found = {}
        for name in policies:
            if label := unseen.get(name):
                found[name] = never_logged(label)
                continue
            scores = measured[name].doubly_robust(asked.extreme(name, self.fit.sections.sample))
            support = self._support(asked, name, measured[name])
            # Whatever the method, its error is judged by the default's, which assumes least.
            found[name] = Finding(scores.moved_to(values.get(name, scores.value)), support)
        return self.findings(found, measured)

    def findings(self, found: Mapping[str, Finding], measured: Mapping[str, OneShot]) -> Findings:
        """With `logged` added."""
        sections, options = self.fit.sections, self.options
        found = {**found, LOGGED: Finding(measured[LOGGED].doubly_robust())}
        kept = {name: measured[name] for name in found if name in measured}
        return Findings(
            "dr" if options.method == "auto" else options.method,
            sections.blocks,
            found,
            limits=(-np.inf, np.inf) if sections.census.not_binary else (0, 1),
            by_unit={
                name: each.by_unit for name, each in kept.items() if self.log.roles.unit and each.by_unit
            },
            diagnostics={
                "effective_blocks": {
                    name: each.weights.support.effective_blocks(sections.blocks)
                    for name, each in kept.items()
                },
                "bias_scale": {name: each.bias_scale for name, each in kept.items()},
                "fit": held_out_fit(measured[LOGGED].logged),
            },
        )

    def _by_method(self, asked: "_Asked", measured: Mapping[str, OneShot]) -> dict[str, float]:
        """The values, where the method or the weighting is not the default."""
        method, names = self.options.method, [name for name in asked.policies if name in measured]
        if method in ("direct", "model"):
            return {name: measured[name].direct for name in names}
        if self.options.weighting in ("auto", "riesz"):
            return {name: measured[name].importance_sampling for name in names if method == "is"}
        task = partial(asked.reweighed, names, self.fit.regression)
        sums = np.sum(list(self.fit.sections.map(task, "Weighing the rows")), axis=0).reshape(-1, 3)
        return {
            name: (outcome / total if method == "is" else measured[name].direct + residual / total)
            if total
            else np.nan
            for name, (total, outcome, residual) in zip(names, sums.tolist(), strict=True)
        }

    def _support(self, asked: "_Asked", name: str, measured: OneShot) -> Verdict:
        sample, log = self.fit.sections.sample, self.log
        design = sample.design
        rows = design.order[:: -(-len(design.order) // SAMPLE)]
        actions = asked.decision(name, sample).draw(self.options.rng("draws"))[rows]
        kept = (actions == log.actions[rows]).reshape(len(rows), -1).all(axis=1)
        familiarity = np.where(kept, 1, self.logging.familiarity(design.features[rows], actions))
        exact = asked.vouched(log) and not asked.reactive(name, log)
        return worst(
            judge_actions(familiarity, design.weight[rows]),
            measured.weights.support.judge(measured.logged.even, self.fit.sections.blocks, exact),
        )


@dataclass(frozen=True, eq=False)
class _Asked:
    """The policies, as each section of the log meets them."""

    policies: Mapping[str, Policy]
    logging: Logging
    options: Options
    searched: dict[tuple[str, str], Decision] = field(default_factory=dict)
    """Decisions that cost too much to make again in the second pass."""

    def decision(self, name: str, section: Section) -> Decision:
        key = name, section.name
        if key in self.searched:
            return self.searched[key]
        decision = section.once((self, name), lambda: self.policies[name].decide(section.log.rows))
        if decision.searched:
            self.searched[key] = decision
        return decision

    def reactive(self, name: str, log: Log) -> bool:
        return bool(self.policies[name].reads & set(log.roles.action))

    def extreme(self, name: str, section: Section) -> bool:
        """A search goes where the log is thin, so there the fit gets no benefit of the doubt."""
        return self.decision(name, section).searched and bool(section.design.neighbours.kinds)

    def vouched(self, log: Log) -> bool:
        return log.propensity is not None and self.options.weighting != "riesz"

    def targets(self, scorer: Scorer) -> Iterator[tuple[str, Target | str]]:
        for name in self.policies:
            decision = self.decision(name, scorer.section)
            yield (
                name,
                decision.unseen or scorer.target(decision, self.options.rng("draws" + scorer.section.name)),
            )

    def ratios(self, section: Section) -> dict[str, np.ndarray]:
        """Starting from these, weights follow a policy however finely it tailors its choice to each row."""
        log = section.log
        names = [name for name in self.policies if log.space.discrete and not self.reactive(name, log)]
        return {name: self._starting_ratio(name, section) for name in names}

    def reweighed(self, names: list[str], regression: Regression, section: Section) -> list[np.ndarray]:
        """Under the chosen weighting, each policy's sums of 1, the outcome and the residual."""
        scorer = Scorer(section, regression)
        residual = scorer.residual(scorer.predict(section.design.actions))
        values = np.stack([np.ones(len(residual)), np.nan_to_num(section.log.outcome), residual])
        return [
            values @ (self._chosen_ratio(name, scorer) * section.observed)
            if section.observed.any()
            else np.zeros(3)
            for name in names
        ]

    def crowded(self, section: Section, name: str, ratio: np.ndarray) -> np.ndarray:
        """The ratio, mended to match the policy's counts of treated neighbours."""
        design, log = section.design, section.log
        if name == LOGGED or not (log.space.discrete and design.neighbours.kinds and section.observed.any()):
            return ratio
        wanted = self.decision(name, section).draw(self.options.rng("draws" + section.name))
        return match_crowding(ratio, design.neighbours, log.actions, wanted, section.observed, design.weight)

    def _starting_ratio(self, name: str, section: Section) -> np.ndarray:
        ratio = self._own_ratio(self.decision(name, section), section)
        return self.crowded(section, name, ratio) if self.extreme(name, section) else ratio

    def _own_ratio(self, decision: Decision, section: Section) -> np.ndarray:
        propensity = section.once((self,), lambda: self._propensity(section))
        return ratios.chance_of(decision, section.log.actions) / propensity

    def _propensity(self, section: Section) -> np.ndarray:
        """The chance of each row's own logged label: as logged, or else fitted and kept away from 0."""
        log = section.log
        if self.vouched(log):
            return np.asarray(log.propensity)
        fitted = ratios.chance_of(self.logging.decide(section.design.features), log.actions)
        return np.maximum(fitted, RAREST * self.logging.usual[log.actions])

    def _chosen_ratio(self, name: str, scorer: Scorer) -> np.ndarray:
        section, weighting = scorer.section, self.options.weighting
        decision, rng = self.decision(name, section), self.options.rng("ratio" + section.name)
        if weighting == "rkhs":
            return ratios.kernel_ratio(scorer, decision, rng)
        if self.reactive(name, section.log) or not section.log.space.discrete:
            raise InputError(
                f"weighting={weighting!r} needs actions that are labels, and rules that do not read the "
                "logged action. Use weighting='auto'."
            )
        if weighting == "match":
            return ratios.matched_ratio(scorer, self.logging.decide(section.design.features), decision, rng)
        return ratios.exact_ratio(self._own_ratio(decision, section), section.design.neighbours)
