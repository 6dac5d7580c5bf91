"""Evaluation over time by fitted Q and visitation weights: one regression for each policy.

`question` lays a policy's regression out on each part of the log, `walk` sums and corrects along it, and
`scores` turns the totals into an estimate.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from knockon.data.codes import hashed
from knockon.data.dataset import Dataset, Part
from knockon.data.history import longer_history
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.fitted_q.question import Framing, Question
from knockon.estimators.fitted_q.scores import ROUNDING, Inquiry, QFinding
from knockon.estimators.fitted_q.tabular import TableInquiry, chain_of
from knockon.inference.influence import Source
from knockon.inference.overlap import Verdict, worst
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.sections import Section, Sections
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.q_function.features import basis_for, can_mark
from knockon.nuisance.q_function.lookahead import Lookahead
from knockon.nuisance.q_function.process import Setting
from knockon.nuisance.q_function.table import Moves, Table, keys_of, states_recur
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.results.estimates import LOGGED

FOLDS = 6
"""Their number is even, since each half of them gets its features from the other."""
FORGETFUL = Verdict(
    "weak", "Earlier steps explain what the covariates leave out. Add covariates, or set a longer `history`."
)
LOCAL = Verdict("weak", "A local Q misses spillovers that travel further than a hop.")


@dataclass(frozen=True, eq=False)
class FittedQEstimator:
    sections: Sections
    framing: Framing
    anchored: bool = False
    """Whether rollouts vouch for the answers."""
    lender: Log | None = None
    """Another part of the log, whose cells fill the gaps in this one's table."""

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options, history: int = 0) -> Self:
        sample = data.sample()
        if not ((sample.successor >= 0) | sample.terminal)[sample.scored].any():
            raise InputError(
                "No scored row is followed by its unit's next step in "
                f"{sample.roles.time!r}, so nothing shows "
                "what comes later. Check `unit`, `episode` and `time`, or use horizon=1."
            )
        setting = Setting.of(sample, horizon)
        if not (starts := sum(data.map(partial(_starts, setting), options, "Counting the starts"))):
            raise InputError(
                "No scored unit has a starting state. Widen score_where, or mark more with `start`."
            )
        framing = Framing(replace(setting, starts=starts), options.history or history, sample.outcome_scale)
        return cls(
            Sections.of(data, framing.task, options, FOLDS),
            framing,
        )

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        asked = {**policies, LOGGED: None}
        return self.findings(
            {name: self.answer(name, each, options) for name, each in asked.items()}, options
        )

    def answer(self, name: str, policy: Policy | None, options: Options) -> QFinding:
        log = self.sections.sample.log
        _check(log, policy, self.framing.setting.horizon, options)
        options.say(f"Fitting Q for {name}")
        answer, history = self._remembering_enough(policy, options)
        if history != self.framing.history:
            note = f"The covariates are not the whole state, so {name}'s fit remembers {history} steps."
            answer = answer._replace(note=note)
        if policy is not None and log.neighbours.kinds and not self.anchored:
            return answer._replace(
                finding=answer.finding._replace(verdict=worst(answer.finding.verdict, LOCAL))
            )
        return answer

    def findings(self, answers: Mapping[str, QFinding], options: Options) -> Findings:
        setting, found = self.framing.setting, {}
        rounding = ROUNDING * max(np.ptp(setting.in_units(setting.limits)), setting.scale)
        for name, answer in answers.items():
            influence, verdict, _ = answer.finding
            influence = influence and influence.with_error(Source(f"Q of {name}"), rounding)
            found[name] = Finding(influence, verdict, answer.rough)
        return Findings(
            "dr" if options.method == "auto" else options.method,
            self.sections.dependence,
            found,
            limits=setting.bounds,
            notes=tuple(answer.note for answer in answers.values() if answer.note),
            by_step={name: answer.by_step for name, answer in answers.items() if answer.by_step},
            by_unit={name: answer.by_unit for name, answer in answers.items() if answer.by_unit},
            diagnostics={
                "effective_blocks": {name: each.effective_blocks for name, each in answers.items()},
                "by_method": {name: each.by_method for name, each in answers.items()},
            },
        )

    @property
    def plainly_misses_the_past(self) -> bool:
        """Where states recur, their rewards may be too intricate for a fit, whose errors would pass for
        that."""
        log, innovations = self.sections.sample.log, self._innovations
        if not innovations or 1 < len(np.unique(hashed(log.features.T, len(log)))) <= len(log) / 2:
            return False
        return bool(self._logged.past and self._logged.past.is_plain(innovations))

    def _remembering_enough(self, policy: Policy | None, options: Options) -> tuple[QFinding, int]:
        """The answer for a policy, or for the log's own, with as much history as it proves to need."""
        answer = self._logged if policy is None else self._answer(policy, options)
        influence, verdict, _ = answer.finding
        if not answer.forgets or verdict.status not in ("ok", "weak"):
            return answer, self.framing.history
        if self._with_more_history is None:
            return answer._replace(
                finding=Finding(influence, worst(verdict, FORGETFUL))
            ), self.framing.history
        return self._with_more_history._remembering_enough(policy, options)

    def _answer(self, policy: Policy, options: Options) -> QFinding:
        sample, log = self.sections.sample, self.sections.sample.log
        question = Question(
            self.framing, policy, self._behaviour, options.portable(), self._lookahead, self._innovations
        )
        decision = question.decide(sample)
        assert decision is not None
        if decision.unseen is not None:
            return QFinding(never_logged(decision.unseen))
        if question.reacts(log) and np.array_equal(
            decision.draw(options.rng("draws"))[~log.closing], log.actions[~log.closing]
        ):
            return self._logged
        return self._inquire(question, decision)

    def _inquire(self, question: Question, decision: Decision | None) -> QFinding:
        sample, counted = self.sections.sample, question.options.weighting in ("auto", "riesz")
        if counted and self.table and (chain := chain_of(self.table, question, sample, decision)):
            return TableInquiry(self.sections, question, chain).answer()
        return Inquiry(self.sections, question.fitted_to(sample, decision), decision).answer()

    @cached_property
    def table(self) -> Table | None:
        """Where labels are taken in states that recur, and units have no effects of their own.

        If steps have, a small table is left to Q's columns, which let those differ by state.
        """
        sample, framing = self.sections.sample, self.framing
        log, design = sample.log, sample.design
        if not log.space.discrete or design.neighbours.kinds or design.units:
            return None
        keys = keys_of(log, framing.of(sample)[0])
        if not states_recur(keys) or (
            framing.setting.timed and can_mark(len(np.unique(keys)), design, sample.whole_rows)
        ):
            return None
        table = Table.of(list(self.sections.map(partial(_moves, framing), "Counting the moves")), log.space)
        if not len(table.state):
            return None
        if self.lender is None:
            return table
        return table.filled_from(Table.of_log(self.lender, framing.process(self.lender)))

    @cached_property
    def _logged(self) -> QFinding:
        question = Question(
            self.framing, None, None, self.sections.options.portable(), None, self._innovations
        )
        return self._inquire(question, None)

    @cached_property
    def _behaviour(self) -> Behaviour:
        design, log = self.sections.sample.design, self.sections.sample.log
        basis = basis_for(design, self.framing.of(self.sections.sample)[0])
        return Behaviour.fit(
            basis,
            log.space,
            design.features[design.order],
            log.actions[design.order],
            design.fold[design.order],
        )

    @cached_property
    def _lookahead(self) -> Lookahead | None:
        """Not for the mean field, whose one-step errors would grow with each step ahead."""
        sample = self.sections.sample
        if not (sample.design.neighbours.kinds and sample.design.deep):
            return None
        return Lookahead.fit(
            sample.design, self.framing.of(sample)[0], self.sections.options.rng("lookahead")
        )

    @cached_property
    def _innovations(self) -> Innovations | None:
        """Labels in episodes that no state ends are an experiment, whose covariates may leave much out."""
        sample, data = self.sections.sample, self.sections.data
        log = sample.log
        if not (log.space.discrete and log.replayable) or log.neighbours.kinds:
            return None
        frames = int(log.frame[-1] + 1) * len(data) // len(log)
        return Innovations.fit(log, sample.design, self._behaviour, 1 + self.framing.history, None, frames)

    @cached_property
    def _with_more_history(self) -> Self | None:
        log, options = self.sections.sample.log, self.sections.options
        steps = longer_history(self.framing.history, log.features.shape[1] + log.space.width + 2)
        if steps is None or options.history is not None:
            return None
        longer = self.fit(self.sections.data, self.framing.setting.horizon, options, steps)
        return replace(longer, anchored=self.anchored, lender=self.lender)


def _moves(framing: Framing, section: Section) -> Moves:
    return Moves.of(section.log, framing.of(section)[0])


def _starts(setting: Setting, part: Part) -> float:
    return float(setting.start_weights(part.log).sum())


def _check(log: Log, policy: Policy | None, horizon: Horizon, options: Options) -> None:
    if options.weighting == "match":
        raise InputError("weighting='match' is for one-shot logs. Over time, use 'riesz', 'rkhs' or 'exact'.")
    reactive = policy is not None and bool(policy.reads & set(log.roles.action))
    if (reactive or options.weighting == "exact") and (log.start & log.closing).any():
        raise InputError(
            "`start_states` have no logged action, which weighting='exact' and rules that read the action "
            "need. Mark logged transitions with `start` instead."
        )
    if options.weighting == "exact" and (
        reactive or horizon.average or log.neighbours.kinds or not log.space.discrete
    ):
        raise InputError(
            "Over time, weighting='exact' needs actions that are labels, no graph, a horizon other than "
            "'average', and rules that do not read the logged action. Use weighting='auto'."
        )
