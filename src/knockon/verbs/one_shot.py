"""Evaluation of one-shot decisions: one fit, then any number of policies."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators import ratios
from knockon.estimators.crowding import match_crowding
from knockon.estimators.design import Design
from knockon.estimators.one_shot import OneShot, Target, Weights
from knockon.estimators.propensity import SAMPLE, Logging
from knockon.estimators.regression import Fit
from knockon.inference.blocks import Blocks, find_blocks
from knockon.inference.scores import Scores
from knockon.inference.support import Verdict, effective_blocks, judge_actions, judge_weights, worst
from knockon.inference.trust import bias_scale
from knockon.policies import Decision
from knockon.results import LOGGED
from knockon.verbs.findings import Finding, Findings, never_logged
from knockon.verbs.options import Options

RAREST = 0.1
"""A fitted chance is at least this share of the label's usual one."""


@dataclass(frozen=True, eq=False)
class OneShotStudy:
    log: Log
    options: Options
    blocks: Blocks
    estimator: OneShot

    @classmethod
    def fit(cls, log: Log, options: Options) -> Self:
        options.say(f"Fitting the outcome on {len(log):,} rows")
        rng = options.rng("fit")
        blocks = find_blocks(log, rng)
        design = Design.of(log, blocks, options.neighbours, options.hops, rng)
        return cls(log, options, blocks, OneShot(Fit.of(design, log.outcome[:, None], rng), log.outcome))

    @cached_property
    def logging(self) -> Logging:
        fit = self.estimator.fit
        return Logging.fit(fit.regression.basis, self.log.space, fit.design.features, self.log.actions)

    def find(self, decisions: Mapping[str, Decision], reactive: frozenset[str] = frozenset()) -> Findings:
        """`reactive` names the policies that read the logged action."""
        log, options, estimator = self.log, self.options, self.estimator
        decisions = {**decisions, LOGGED: Decision(log.actions)}
        possible = {name: decision for name, decision in decisions.items() if decision.unseen is None}
        targets = {}
        for name, decision in possible.items():
            options.say(f"Scoring {name}")
            targets[name] = estimator.target(decision, log.space, options.rng("draws"))
        known = {name: self._starting_ratio(possible[name]) for name in set(possible) - {LOGGED, *reactive}}
        residual, solved = estimator.weigh(list(targets.values()), list(map(known.get, targets)))
        weights = dict(zip(targets, solved, strict=True))

        found = {}
        for name, decision in decisions.items():
            if decision.unseen is not None:
                found[name] = never_logged(decision.unseen)
                continue
            scores = estimator.doubly_robust(targets[name], weights[name], residual, self._extreme(decision))
            if name == LOGGED:
                found[name] = Finding(scores)
                continue
            chosen = self._by_method(
                scores, targets[name], weights[name], residual, decision, name in reactive
            )
            found[name] = Finding(
                chosen, self._support(decision, weights[name], name in known and self._vouched)
            )

        outcomes = log.outcome[estimator.observed > 0]
        return Findings(
            "dr" if options.method == "auto" else options.method,
            self.blocks,
            found,
            limits=(0, 1) if estimator.binary else (-np.inf, np.inf),
            by_unit={name: self._by_unit(target) for name, target in targets.items() if log.roles.unit},
            diagnostics={
                "effective_blocks": {
                    name: effective_blocks(each.unshrunk, self.blocks, each.beyond)
                    for name, each in weights.items()
                },
                "bias_scale": {
                    name: bias_scale(residual, each.rows - weights[LOGGED].rows, estimator.observed)
                    for name, each in weights.items()
                },
                "fit": held_out_fit(outcomes, outcomes - residual[estimator.observed > 0]),
            },
        )

    @cached_property
    def propensity(self) -> np.ndarray:
        """The chance of each row's own logged label: as logged, or else fitted and kept away from 0."""
        log = self.log
        if self._vouched:
            return np.asarray(log.propensity)
        fitted = ratios.chance_of(self.logging.decide(self.estimator.fit.design.features), log.actions)
        return np.maximum(fitted, RAREST * self.logging.usual[log.actions])

    @property
    def _vouched(self) -> bool:
        return self.log.propensity is not None and self.options.weighting != "riesz"

    def _extreme(self, decision: Decision) -> bool:
        """A search goes where the log is thin, so there the fit gets no benefit of the doubt."""
        return decision.searched and bool(self.estimator.fit.design.neighbours.kinds)

    def _starting_ratio(self, decision: Decision) -> np.ndarray | None:
        """Starting from this, weights follow a policy however finely it tailors its choice to each row."""
        if not self.log.space.discrete:
            return None
        logged, design = self.log.actions, self.estimator.fit.design
        ratio = ratios.chance_of(decision, logged) / self.propensity
        if not self._extreme(decision):
            return ratio
        assert decision.actions is not None
        observed = self.estimator.observed
        return match_crowding(ratio, design.neighbours, logged, decision.actions, observed, design.weight)

    def _by_method(
        self,
        robust: Scores,
        target: Target,
        weights: Weights,
        residual: np.ndarray,
        decision: Decision,
        reactive: bool,
    ) -> Scores:
        """Whatever the method, its error is judged by the default's, which assumes least."""
        estimator, method = self.estimator, self.options.method
        if method in ("direct", "model"):
            return robust.moved_to(estimator.direct(target))
        rows, default = weights.rows, self.options.weighting in ("auto", "riesz")
        if default and method != "is":
            return robust
        if not default:
            rows = self._chosen_ratio(decision, reactive) * estimator.observed
            rows = rows / rows.sum() if rows.any() else rows + np.nan
        if method == "is":
            return robust.moved_to(estimator.importance_sampling(rows))
        return robust.moved_to(estimator.direct(target) + float(rows @ residual))

    def _chosen_ratio(self, decision: Decision, reactive: bool) -> np.ndarray:
        log, fit, weighting = self.log, self.estimator.fit, self.options.weighting
        rng = self.options.rng("ratio")
        if weighting == "rkhs":
            return ratios.kernel_ratio(fit, log.space, decision, rng)
        if reactive or not log.space.discrete:
            raise InputError(
                f"weighting={weighting!r} needs actions that are labels, and rules that do not read the "
                "logged action. Use weighting='auto'."
            )
        if weighting == "match":
            logging = self.logging.decide(self.estimator.fit.design.features)
            return ratios.matched_ratio(fit, log.space, log.actions, logging, decision, rng)
        return ratios.exact_ratio(
            ratios.chance_of(decision, log.actions) / self.propensity, fit.design.neighbours
        )

    def _support(self, decision: Decision, weights: Weights, exact: bool) -> Verdict:
        design = self.estimator.fit.design
        rows = design.order[:: -(-len(design.order) // SAMPLE)]
        actions = decision.draw(self.options.rng("draws"))[rows]
        kept = (actions == self.log.actions[rows]).reshape(len(rows), -1).all(axis=1)
        familiarity = np.where(kept, 1, self.logging.familiarity(design.features[rows], actions))
        return worst(
            judge_actions(familiarity, design.weight[rows]),
            judge_weights(weights.unshrunk, self.estimator.observed, self.blocks, weights.beyond, exact),
        )

    def _by_unit(self, target: Target) -> dict[str, float]:
        return unit_means(self.log, target.predicted, self.estimator.fit.design.weight)


def unit_means(log: Log, values: np.ndarray, weight: np.ndarray) -> dict[str, float]:
    total = np.bincount(log.unit, weight)
    means = np.bincount(log.unit, weight * values)[total > 0] / total[total > 0]
    return dict(zip(log.unit_ids[total > 0].tolist(), means.tolist(), strict=True))


def held_out_fit(observed: np.ndarray, predicted: np.ndarray) -> dict[str, object]:
    """R², and mean outcomes by tenth of the prediction, each row predicted by a fit that never saw it."""
    tenths = [part for part in np.array_split(np.argsort(predicted), 10) if len(part)]
    return {
        "r_squared": float(1 - np.mean((observed - predicted) ** 2) / observed.var())
        if observed.var()
        else None,
        "predicted": [float(predicted[part].mean()) for part in tenths],
        "observed": [float(observed[part].mean()) for part in tenths],
    }
