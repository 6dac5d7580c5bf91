"""One policy's Q on one log: its fit, its scores and the checks on both."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.data.history import with_history
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.by_unit import unit_means
from knockon.estimators.findings import Finding, never_logged
from knockon.estimators.fitted_q.markov import forgets, longer_history, pull_of_the_past
from knockon.estimators.fitted_q.precision import sharpened
from knockon.estimators.fitted_q.walk import Corrections, Draws, QFit, Route, Walk, per_decision
from knockon.estimators.one_shot.ratios import chance_of
from knockon.inference.dependence import Dependence
from knockon.inference.influence import Scores
from knockon.inference.overlap import Support, Verdict, judge_actions, worst
from knockon.nuisance.basis import CURVED
from knockon.nuisance.behaviour import SAMPLE, Behaviour
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.prediction import draws
from knockon.nuisance.q_function.features import KernelFeatures, QFeatures, basis_for
from knockon.nuisance.q_function.process import Process
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.policies.probing import decide_after, reads_the_step

PARTS = 6
"""The folds. Their number is even, since each half of them gets its features from the other."""
ROUNDING = 1e-6
"""The relative error of the arithmetic, which is all the error there is on a table with no noise."""
DIVERGED = Verdict(
    "diverged",
    "Fitted Q grows past what the rewards allow. Try a shorter horizon, or a log nearer the policy.",
)
UNTIMED = Verdict("weak", "The policy depends on the time, and the horizon runs past most logged episodes.")

MODELLED = Verdict(
    "weak", "The rule reads the logged action, which a rough model supplies after each cut-off."
)
ROUGH = Verdict(
    "weak",
    "Q is too intricate for the fit, so the interval is all that rewards allow. Try a shorter horizon.",
)
FORGETFUL = Verdict(
    "weak", "Earlier steps explain what the covariates leave out. Add covariates, or set a longer `history`."
)


class QFinding(NamedTuple):
    finding: Finding
    by_step: list[float] | None = None
    by_unit: Mapping[str, float] | None = None
    effective_blocks: float | None = None
    by_method: dict[str, float] | None = None
    """The three estimators' values under the default weights, which one fit gives."""
    forgets: bool = False
    """Whether steps that the fit does not remember would change the answer."""
    added_history: int = 0
    rough: bool = False
    """Whether the error is that of the columns, of which the residuals say nothing."""


def _support(found: Corrections) -> Support:
    return Support(found.unshrunk, found.unshrunk @ found.unshrunk, found.beyond)


def _judge_unlogged(visits: float) -> Verdict:
    reason = f"{visits:.2g} times an episode, the policy takes an action never logged there."
    return Verdict("unsupported" if visits > 0.2 else "weak", reason) if visits > 0.02 else Verdict()


@dataclass(frozen=True, eq=False)
class QStudy:
    log: Log
    horizon: Horizon
    options: Options
    process: Process
    dependence: Dependence
    added_history: int = 0

    def remembering_enough(self, policy: Policy | None) -> QFinding:
        """The answer for a policy, or for the log's own, with as much history as it proves to need."""
        answer = self.logged if policy is None else self.answer(policy)
        scores, verdict = answer.finding
        if not answer.forgets or verdict.status not in ("ok", "weak"):
            return answer
        if self._with_more_history is None:
            return answer._replace(finding=Finding(scores, worst(verdict, FORGETFUL)))
        return self._with_more_history.remembering_enough(policy)

    @cached_property
    def _with_more_history(self) -> "QStudy | None":
        steps = longer_history(self.log, self.added_history)
        if steps is None or self.options.history is not None:
            return None
        process = Process.of(with_history(self.log, steps), self.horizon)
        return replace(self, process=process, added_history=steps)

    @cached_property
    def design(self) -> Design:
        log, options = replace(self.log, scored=self.process.followed), self.options
        design = Design.of(log, self.dependence, options.neighbours, options.hops, options.rng("folds"))
        block = np.unique(self.dependence.block[design.order], return_inverse=True)[1]
        if block.max() + 1 < PARTS:
            block = np.arange(len(block))
        fold = np.arange(len(log)) % PARTS
        fold[design.order] = options.rng("parts").permutation(block.max() + 1)[block] % PARTS
        return replace(design, features=self.process.states, fold=fold)

    @cached_property
    def route(self) -> Route:
        return Route.of(self.design, self.process)

    @cached_property
    def behaviour(self) -> Behaviour:
        design, log = self.design, self.log
        basis = basis_for(design, self.process)
        return Behaviour.fit(basis, log.space, design.features[design.order], log.actions[design.order])

    @cached_property
    def logged(self) -> QFinding:
        """The logging policy's value needs states alone, so neither its actions nor a model of them."""
        nothing = self.design.actions[:, :0]
        design = replace(self.design, actions=nothing, discrete=True)
        choices = [(nothing, np.ones(len(nothing)))]
        return self._answer(self._fit(design, choices, [nothing], dated=False), None)

    def answer(self, policy: Policy) -> QFinding:
        log, space, rng = self.log, self.log.space, self.options.rng("draws")
        reactive = bool(policy.reads & set(log.roles.action))
        decision = (
            decide_after(policy, log, self._completed_actions()) if reactive else policy.decide(log.rows)
        )
        if decision.unseen is not None:
            return QFinding(never_logged(decision.unseen))
        if reactive and np.array_equal(decision.draw(rng)[~log.closing], log.actions[~log.closing]):
            return self.logged
        every = draws(decision, len(log), bool(self.design.neighbours.kinds), rng)
        choices = [(space.encode(actions), chance) for actions, chance in every]
        drawn = [space.encode(decision.draw(rng)) for _ in range(min(len(choices), 2))]
        design = self.design
        if space.discrete and space.width <= CURVED and not reactive:
            # A policy's choice jumps with the state, and its weights jump with it.
            chosen = np.sum([actions * chance[:, None] for actions, chance in choices], axis=0)
            chosen = chosen[:, np.ptp(chosen, axis=0) > 1e-6]
            design = replace(design, features=np.hstack([design.features, chosen], dtype=np.float32))
        dated = reads_the_step(policy, log, decision)
        answer = self._answer(self._fit(design, choices, drawn, dated), decision)
        scores, verdict = answer.finding
        if dated and not self.process.timed:
            verdict = worst(verdict, UNTIMED)
        if reactive and log.closing.mean() > 0.1:
            verdict = worst(verdict, MODELLED)
        return answer._replace(finding=Finding(scores, verdict))

    def _completed_actions(self) -> np.ndarray:
        """A closing row has no logged action to react to, so one is drawn from a model of the logging."""
        actions, closing = self.log.actions.copy(), self.log.closing
        if closing.any():
            actions[closing] = self.behaviour.decide(self.design.features[closing]).draw(
                self.options.rng("react")
            )
        return actions

    def _fit(self, design: Design, choices: Draws, drawn: list[np.ndarray], dated: bool) -> QFit | None:
        features = QFeatures.fit(design, self.process, drawn, dated, self.options.rng("network"))
        fitted = Walk(self.route, self.process, features, design.actions, choices).fit()
        # In a table, a cell's rows are all alike, so no weighting could change the fit.
        return sharpened(fitted) if fitted and features.smooth else fitted

    def _answer(self, fitted: QFit | None, decision: Decision | None) -> QFinding:
        if fitted is None:
            return QFinding(Finding(None, DIVERGED))
        process, found = self.process, fitted.correct(fitted)
        at_start = fitted.at_start - process.start @ fitted.at_start
        value = float(process.start @ fitted.at_start + found.correction.sum())
        influence = process.start * at_start + found.correction - found.correction.sum() * self._even
        scores, verdict, rough = Scores(value, influence), Verdict(), False
        by_method = {"direct": fitted.direct, "is": found.weight @ process.reward, "dr": value}
        if decision is not None:
            scores = scores.moved_to(self._by_method(fitted, found, decision))
            verdict = worst(self._support(decision, found), _judge_unlogged(fitted.unlogged_visits))
            noise = np.linalg.norm(np.bincount(self.dependence.block, influence))
            rough = abs(fitted.sway) > 2 * noise and not self.log.neighbours.kinds
            verdict = worst(ROUGH, verdict) if rough else verdict
        least, most = process.limits
        margin = (most - least) / 4 + ROUNDING * process.span
        if verdict.status != "unsupported" and not least - margin <= scores.value <= most + margin:
            verdict = DIVERGED
        steps = 0 if self.horizon.average else process.steps or len(self.horizon.step_weights())
        by_step = fitted.whole.rewards_by_step(fitted.walk.start, steps + 1)[:steps]
        return QFinding(
            Finding(scores.rescaled(process.scale * process.per_sum, float(process.in_units(0))), verdict),
            (by_step * process.scale + process.centre).tolist(),
            unit_means(self.log, process.in_units(at_start + value), process.start)
            if self.log.roles.unit
            else None,
            _support(found).effective_blocks(self.dependence),
            {
                method: float(process.in_units(each))
                for method, each in by_method.items()
                if np.isfinite(each)
            },
            self._forgets(found, influence),
            self.added_history,
            bool(rough),
        )

    def _forgets(self, found: Corrections, influence: np.ndarray) -> bool:
        """With a graph no row's own past is enough, and `evaluate` checks a local Q in other ways."""
        if self.log.neighbours.kinds:
            return False
        lag = 1 + (self.options.history or self.added_history)
        return forgets(pull_of_the_past(self.log, self.process, found, lag), influence, self.dependence.block)

    @cached_property
    def _even(self) -> np.ndarray:
        return self.process.earns / self.process.earns.sum()

    def _by_method(self, fitted: QFit, found: Corrections, decision: Decision) -> float:
        log, process, method = self.log, self.process, self.options.method
        if method == "direct":
            return fitted.direct
        if self.options.weighting == "exact":
            known = log.propensity
            propensity = (
                chance_of(self.behaviour.decide(process.states), log.actions) if known is None else known
            )
            return per_decision(fitted, chance_of(decision, log.actions) / propensity, robust=method != "is")
        if self.options.weighting == "rkhs":
            walk = fitted.walk
            assert isinstance(walk.columns, QFeatures)
            kernel = KernelFeatures.fit(walk.columns, self.route.transitions[0][1], self.options.rng("ratio"))
            weigher = replace(walk, columns=kernel).fit()
            if weigher is None:
                return np.nan
            found = fitted.correct(weigher)
        if method == "is":
            return float(found.weight @ process.reward)
        return float(process.start @ fitted.at_start + found.correction.sum())

    def _support(self, decision: Decision, found: Corrections) -> Verdict:
        """The policy's actions are judged where it goes: at the starts, and after weighty rows."""
        log, process, rng = self.log, self.process, self.options.rng("support")
        reached, moved = process.start.copy(), process.successor >= 0
        reached[process.successor[moved]] += np.maximum(found.weight[moved], 0)
        rows = rng.choice(len(log), SAMPLE // 4, p=reached / reached.sum())
        actions = decision.draw(rng)[rows]
        kept = (actions == log.actions[rows]).reshape(len(rows), -1).all(axis=1) & ~log.closing[rows]
        overlap = np.where(kept, 1, self.behaviour.overlap(process.states[rows], actions))
        return worst(
            judge_actions(overlap, np.ones(len(rows))),
            _support(found).judge(self._even, self.dependence),
        )
