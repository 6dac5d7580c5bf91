"""Evaluation of one-shot decisions: one fit, then any number of policies."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from knockon.data.log import Log
from knockon.data.parts import Split
from knockon.estimators.one_shot import OneShot, measure
from knockon.estimators.propensity import SAMPLE, Logging
from knockon.estimators.regression import Fit
from knockon.estimators.sections import Sections, outcomes
from knockon.estimators.weights import held_out_fit
from knockon.inference.blocks import find_blocks
from knockon.inference.support import Verdict, judge_actions, worst
from knockon.options import Options
from knockon.policies import Policy
from knockon.results import LOGGED
from knockon.verbs.asked import Asked
from knockon.verbs.findings import Finding, Findings, never_logged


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
        asked = Asked(policies, self.logging, self.options.portable())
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

    def _by_method(self, asked: Asked, measured: Mapping[str, OneShot]) -> dict[str, float]:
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

    def _support(self, asked: Asked, name: str, measured: OneShot) -> Verdict:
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
