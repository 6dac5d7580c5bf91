"""Evaluation of one-shot decisions: one fit, then any number of policies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.one_shot.scores import Scenarios, Score, Scores, score_scenarios
from knockon.estimators.one_shot.targets import Targeted
from knockon.estimators.plain import Regressors, between_arms, change_between, plain_regression
from knockon.estimators.wording import absorbed
from knockon.inference.dependence import FEWEST_BLOCKS
from knockon.inference.influence import Influence
from knockon.inference.overlap import Verdict, judge_actions, worst
from knockon.inference.reach import PLAIN
from knockon.nuisance.behaviour import overlap
from knockon.nuisance.behaviour.linear import SAMPLE
from knockon.nuisance.design.sections import Section, Sections, outcomes
from knockon.nuisance.earlier_periods import chance_of_carry_over
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.riesz import Riesz
from knockon.nuisance.weights import Logged, held_out_fit
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.results.estimates import LOGGED

MOST_MARKED_STRATA = 16
LINGERS = (
    "Earlier actions still move the outcome, which this answer leaves out. Name {!r} as `time`, "
    "in place of `episode`."
)
SPLITS_GROUPS = Verdict(
    "unsupported",
    "Groups were assigned whole, so the log shows no group with both actions. Ask about "
    "policies that treat whole groups.",
)


@dataclass(frozen=True, eq=False)
class OneShotEstimator:
    outcome: OutcomeFit

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options) -> Self:
        data, rng = data.first_steps() if data.at_hand.sequential else data, options.rng("fit")
        options.say(f"Fitting the outcome on {len(data):,} rows")
        assignment = data.assignment
        if data.roles.randomised and _whole_groups(
            data.at_hand
        ):  # each neighbour's action is then the unit's own, and says nothing more
            options = replace(options, neighbours="none")
        task = partial(outcomes, assignment.groupings, assignment.calendar, _strata(data.at_hand))
        return cls(OutcomeFit.of(Sections.of(data, task, options), rng))

    @cached_property
    def riesz(self) -> Riesz:
        return Riesz(self.outcome)

    @property
    def log(self) -> Log:
        """The rows that are at hand: all of a small log, and a sample of a large one."""
        return self.outcome.sections.sample.log

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        options.say("Scoring the policies")
        sections, targeted = (
            self.outcome.sections,
            Targeted(policies, self.outcome.behaviour, options.portable()),
        )
        scores, unseen, logged = self.measure(targeted.scenarios)
        values, found, lingering = self._by_method(targeted, scores), {}, self.lingering(logged)
        for name in policies:
            if label := unseen.get(name):
                found[name] = never_logged(label)
                continue
            influence, exact = (
                scores[name].influence,
                targeted.vouched(self.log) and not targeted.reactive(name, self.log),
            )
            verdict = worst(
                self.overlap(targeted.decision(name, sections.sample), options),
                scores[name].support.judge(logged.even, sections.dependence, exact),
                lingering,
            )
            if verdict.status == "unsupported" and _whole_groups(self.log) and not self.log.roles.randomised:
                verdict = verdict._replace(
                    reason=f"{verdict.reason} If the groups were drawn at random, set `randomised`."
                )
            # Whatever the method, its error is judged by the default's, which assumes least.
            found[name] = Finding(influence.moved_to(values[name]) if name in values else influence, verdict)
        found[LOGGED] = Finding(scores[LOGGED].influence)
        return Findings(
            "dr" if options.method == "auto" else options.method,
            sections.dependence,
            found,
            limits=(-np.inf, np.inf) if sections.census.not_binary else (0, 1),
            by_unit={
                name: each.by_unit for name, each in scores.items() if self.log.roles.unit and each.by_unit
            },
            diagnostics={
                "effective_blocks": {
                    name: each.support.effective_blocks(sections.dependence) for name, each in scores.items()
                },
                "bias_scale": {name: each.bias_scale for name, each in scores.items()},
                "fit": held_out_fit(logged),
            },
            rests_on=absorbed(sections),
            plain=between_arms(
                {name: targeted.decision(name, sections.sample) for name in policies}, self.plain
            ),
        )

    def measure(self, scenarios: Scenarios) -> Scores:
        log = self.log
        known = log.space.discrete and (log.roles.randomised or log.propensity is not None)
        return score_scenarios(self.riesz, scenarios, known and not self.outcome.design.neighbours.kinds)

    def lingering(self, logged: Logged) -> Verdict:
        plain = chance_of_carry_over(logged.earlier, self.outcome.sections.census.rows) > PLAIN
        return Verdict("weak", LINGERS.format(self.log.roles.episode)) if plain else Verdict()

    def plain(self, first: np.ndarray, second: np.ndarray) -> Influence | None:
        """The regression's answer, for all units taking one action against all taking another."""
        sections, encoded = self.outcome.sections, self.log.space.encode(np.array([first, second]))
        change = change_between(encoded[0], encoded[1], sections.sample.design.neighbours)
        return plain_regression(
            lambda task: sections.map(partial(_regress, task), "Running the plain regression"), change
        )

    def overlap(self, decision: Decision, options: Options, among: np.ndarray | None = None) -> Verdict:
        """Whether the log takes the decision's actions on such rows, in such strata, and apart within
        groups."""
        log, design = self.log, self.outcome.design
        actions, weight = decision.draw(options.rng("draws")), design.weight if among is None else among
        if not weight.any() or overlap.same(actions, log.actions).all():
            return Verdict()
        if (
            log.roles.randomised
            and _whole_groups(log)
            and not replace(log, actions=actions).assigned_by(log.neighbours.pool[:, 0])
            and np.ptp(actions)
        ):
            return SPLITS_GROUPS
        rows = options.rng("support").permutation(np.flatnonzero(weight))[:SAMPLE]
        kept = overlap.same(actions[rows], log.actions[rows])
        rate = np.where(kept, 1, self.outcome.behaviour.rate(design.features[rows], actions[rows]))
        if log.strata is not None and log.space.discrete:
            labels = np.int64(log.actions.max() + 1)
            rate *= np.isin(log.strata[rows] * labels + actions[rows], log.strata * labels + log.actions)
        verdicts = [judge_actions(rate, weight[rows]), self.design_verdict]
        for gap in self.outcome.sections.data.assignment.gaps:
            found = judge_actions(~gap.lacking[gap.codes[rows], actions[rows]], weight[rows])
            hint = (
                f" They are told by {gap.covariate!r}. If its values stand for clusters, "
                "name their `cluster`."
            )
            verdicts.append(found._replace(reason=found.reason and found.reason + hint))
        return worst(*verdicts)

    @cached_property
    def design_verdict(self) -> Verdict:
        """What holds for any change of the actions."""
        data = self.outcome.sections.data
        return judge_switches(data.at_hand, data) if data.assignment.level == "episode" else Verdict()

    def _by_method(self, targeted: Targeted, measured: Mapping[str, Score]) -> dict[str, float]:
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


def judge_switches(log: Log, data: Dataset) -> Verdict:
    """Where all units switch together, each run of periods is one draw, and a few cannot be told from a
    trend."""
    if not data.assignment.dependence.ordered or data.store is not None:
        return Verdict()
    actions = log.space.encode(log.actions)[:, 0]
    by_period = np.bincount(log.episode, actions) / np.bincount(log.episode)
    runs = 1 + np.count_nonzero(np.diff(by_period > by_period.mean()))
    if runs >= min(FEWEST_BLOCKS, len(by_period) / 2) or log.roles.randomised:
        return Verdict()
    return Verdict(
        "unsupported" if runs < 4 else "weak",
        f"All units switched together, and only {runs - 1} time(s), so any other "
        "change at those times would pass "
        "for an effect. Add units that did not switch, or switch more often.",
    )


def _strata(log: Log) -> list[str]:
    """Their names, if they are few and no covariate gives them."""
    if log.strata_ids is None or set(log.roles.strata) <= set(log.roles.covariates):
        return []
    return log.strata_ids.tolist() * (len(log.strata_ids) <= MOST_MARKED_STRATA)


def _whole_groups(log: Log) -> bool:
    return log.neighbours.shared and log.assigned_by(log.neighbours.pool[:, 0])


def _regress(task: Callable[[Regressors], Any], section: Section) -> Any:
    design = section.design
    return task(
        Regressors(
            section.targets[:, 0],
            design.actions,
            design.features,
            design.neighbours,
            section.effects,
            section.tally,
            section.shown,
        )
    )
