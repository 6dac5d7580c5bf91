"""Evaluation of one-shot decisions: one fit, then any number of policies."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from knockon.data.assignment import find_dependence
from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.one_shot.scores import OneShot, measure
from knockon.estimators.one_shot.targets import Targeted
from knockon.inference.overlap import Verdict, worst
from knockon.nuisance.behaviour import overlap
from knockon.nuisance.behaviour.linear import SAMPLE
from knockon.nuisance.design.sections import Sections, outcomes
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.riesz import Riesz
from knockon.nuisance.weights import held_out_fit
from knockon.options import Options
from knockon.policies import Policy
from knockon.results.estimates import LOGGED


@dataclass(frozen=True, eq=False)
class OneShotEstimator:
    outcome: OutcomeFit

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options) -> Self:
        data, rng = data.first_steps() if data.at_hand.sequential else data, options.rng("fit")
        options.say(f"Fitting the outcome on {len(data):,} rows")
        return cls(
            OutcomeFit.of(
                Sections.of(data, find_dependence(data, options.rng("blocks")), outcomes, options), rng
            )
        )

    @cached_property
    def riesz(self) -> Riesz:
        return Riesz(self.outcome)

    @property
    def log(self) -> Log:
        """The rows that are at hand: all of a small log, and a sample of a large one."""
        return self.outcome.sections.sample.log

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        options.say("Scoring the policies")
        targeted = Targeted(policies, self.outcome.behaviour, options.portable())
        measured, unseen = measure(self.riesz, targeted.targets, targeted.ratios, targeted.post_stratified)
        values = self._by_method(targeted, measured)
        found = {}
        for name in policies:
            if label := unseen.get(name):
                found[name] = never_logged(label)
                continue
            scores = measured[name].doubly_robust(targeted.extreme(name, self.outcome.sections.sample))
            support = self._support(targeted, name, measured[name])
            # Whatever the method, its error is judged by the default's, which assumes least.
            found[name] = Finding(scores.moved_to(values.get(name, scores.value)), support)
        return self._findings(found, measured, options)

    def _findings(
        self, found: Mapping[str, Finding], measured: Mapping[str, OneShot], options: Options
    ) -> Findings:
        """With `logged` added."""
        sections = self.outcome.sections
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
        method, names = targeted.options.method, [name for name in targeted.policies if name in measured]
        if method in ("direct", "model"):
            return {name: measured[name].direct for name in names}
        if targeted.options.weighting in ("auto", "riesz"):
            return {name: measured[name].importance_sampling for name in names if method == "is"}
        task = partial(targeted.reweighed, names, self.outcome.regression)
        sums = np.sum(list(self.outcome.sections.map(task, "Weighing the rows")), axis=0).reshape(-1, 3)
        return {
            name: (outcome / total if method == "is" else measured[name].direct + residual / total)
            if total
            else np.nan
            for name, (total, outcome, residual) in zip(names, sums.tolist(), strict=True)
        }

    def _support(self, targeted: Targeted, name: str, measured: OneShot) -> Verdict:
        sample, log = self.outcome.sections.sample, self.log
        design = sample.design
        rows = design.order[:: -(-len(design.order) // SAMPLE)]
        actions = targeted.decision(name, sample).draw(targeted.options.rng("draws"))[rows]
        kept = overlap.same(actions, log.actions[rows])
        exact = targeted.vouched(log) and not targeted.reactive(name, log)
        return worst(
            overlap.judge(self.outcome.behaviour, design.features[rows], actions, kept, design.weight[rows]),
            measured.weights.support.judge(measured.logged.even, self.outcome.sections.dependence, exact),
        )
