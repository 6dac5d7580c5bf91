"""Putting learned policies to the test, on the blocks that were held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from knockon.data.horizon import Horizon
from knockon.estimators.findings import Findings
from knockon.estimators.select import find
from knockon.estimators.wording import caveats_of, estimand, sample_note
from knockon.learning.allocation.choosers import Chooser
from knockon.learning.holdout import Holdout
from knockon.learning.policy import LearnedPolicy
from knockon.learning.view import View
from knockon.options import Options
from knockon.policies import Policy
from knockon.results.estimates import LOGGED, Result
from knockon.results.learned import LEARNED, NONE, SIMPLE


@dataclass(frozen=True, eq=False)
class Judge:
    split: Holdout
    view: View
    horizon: Horizon
    options: Options

    def policy(self, chooser: Chooser) -> LearnedPolicy:
        return LearnedPolicy(chooser, self.view, self.split.seen.space)

    def find(self, policies: Mapping[str, Policy]) -> Findings:
        self.options.say(f"Judging the policy on {self.split.summary}")
        findings = find(self.split.unseen, policies, self.horizon, self.options)
        return replace(findings, dependence=self.split.scored_blocks(findings.dependence))

    def result(self, findings: Findings) -> Result:
        log = self.split.unseen
        shown = [name for name in (LEARNED, SIMPLE, NONE, LOGGED) if name in findings.policies]
        findings = replace(
            findings,
            policies={name: findings.policies[name] for name in shown},
            by_step={name: values for name, values in findings.by_step.items() if name in shown},
        )
        notes = log.notes + caveats_of(self.split.original, self.options) + self._restart_note()
        if self.split.seen.store is not None or self.view.graph is not None:
            notes += sample_note(self.split.seen, "The search for the policy worked")
        return findings.result(estimand(log, self.horizon, findings), notes, self.options)

    def _restart_note(self) -> tuple[str, ...]:
        logged, tried = (log.position[log.start] for log in (self.split.original, self.split.unseen))
        if self.horizon.average or self.split.original.store or np.isin(tried, logged).all():
            return ()
        return ("The held-out part begins within an episode, so values start from the state at that cut.",)
