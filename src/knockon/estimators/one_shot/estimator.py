"""Evaluation of one-shot decisions: one fit, then any number of policies."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from knockon.data.dataset import Split
from knockon.data.log import Log
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.one_shot.scores import OneShot, measure
from knockon.estimators.one_shot.targets import Targeted
from knockon.inference.dependence import find_dependence
from knockon.inference.overlap import Verdict, judge_actions, worst
from knockon.nuisance.behaviour import SAMPLE, Behaviour
from knockon.nuisance.design.sections import Sections, outcomes
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.weights import held_out_fit
from knockon.options import Options
from knockon.policies import Policy
from knockon.results.estimates import LOGGED


@dataclass(frozen=True, eq=False)
class OneShotEstimator:
    fit: OutcomeFit
    options: Options

    @classmethod
    def of(cls, log: Log, options: Options) -> Self:
        options.say(f"Fitting the outcome on {log.extent[0]:,} rows")
        rng = options.rng("fit")
        dependence = find_dependence(log, rng)
        sections = Sections.of(Split.of(log), dependence, outcomes, options, rng)
        return cls(OutcomeFit.of(sections, rng), options)

    @property
    def log(self) -> Log:
        """The rows that are at hand: all of a small log, and a sample of a large one."""
        return self.fit.sections.sample.log

    @cached_property
    def behaviour(self) -> Behaviour:
        return Behaviour.of(self.fit)

    def find(self, policies: Mapping[str, Policy]) -> Findings:
        self.options.say("Scoring the policies")
        targeted = Targeted(policies, self.behaviour, self.options.portable())
        measured, unseen = measure(self.fit, targeted.targets, targeted.ratios, targeted.post_stratified)
        values = self._by_method(targeted, measured)
        found = {}
        for name in policies:
            if label := unseen.get(name):
                found[name] = never_logged(label)
                continue
            scores = measured[name].doubly_robust(targeted.extreme(name, self.fit.sections.sample))
            support = self._support(targeted, name, measured[name])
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
            sections.dependence,
            found,
            limits=(-np.inf, np.inf) if sections.census.not_binary else (0, 1),
            by_unit={
                name: each.by_unit for name, each in kept.items() if self.log.roles.unit and each.by_unit
            },
            diagnostics={
                "effective_blocks": {
                    name: each.weights.support.effective_blocks(sections.dependence)
                    for name, each in kept.items()
                },
                "bias_scale": {name: each.bias_scale for name, each in kept.items()},
                "fit": held_out_fit(measured[LOGGED].logged),
            },
        )

    def _by_method(self, targeted: Targeted, measured: Mapping[str, OneShot]) -> dict[str, float]:
        """The values, where the method or the weighting is not the default."""
        method, names = self.options.method, [name for name in targeted.policies if name in measured]
        if method in ("direct", "model"):
            return {name: measured[name].direct for name in names}
        if self.options.weighting in ("auto", "riesz"):
            return {name: measured[name].importance_sampling for name in names if method == "is"}
        task = partial(targeted.reweighed, names, self.fit.regression)
        sums = np.sum(list(self.fit.sections.map(task, "Weighing the rows")), axis=0).reshape(-1, 3)
        return {
            name: (outcome / total if method == "is" else measured[name].direct + residual / total)
            if total
            else np.nan
            for name, (total, outcome, residual) in zip(names, sums.tolist(), strict=True)
        }

    def _support(self, targeted: Targeted, name: str, measured: OneShot) -> Verdict:
        sample, log = self.fit.sections.sample, self.log
        design = sample.design
        rows = design.order[:: -(-len(design.order) // SAMPLE)]
        actions = targeted.decision(name, sample).draw(self.options.rng("draws"))[rows]
        kept = (actions == log.actions[rows]).reshape(len(rows), -1).all(axis=1)
        overlap = np.where(kept, 1, self.behaviour.overlap(design.features[rows], actions))
        exact = targeted.vouched(log) and not targeted.reactive(name, log)
        return worst(
            judge_actions(overlap, design.weight[rows]),
            measured.weights.support.judge(measured.logged.even, self.fit.sections.dependence, exact),
        )
