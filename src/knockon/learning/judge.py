"""Putting learned policies to the test, on the blocks that were held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knockon.data.horizon import Horizon
from knockon.estimators.findings import Findings
from knockon.estimators.protocol import Estimator
from knockon.estimators.wording import sample_note
from knockon.fitted import Fitted
from knockon.learning.holdout import Holdout
from knockon.learning.policy.learned import LearnedPolicy
from knockon.learning.policy.scene import Chooser
from knockon.learning.policy.view import View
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
    ranking: bool = False
    """Whether it only chooses among candidates."""

    @cached_property
    def _fitted(self) -> Fitted:
        return Fitted(
            self.split.unseen, replace(self.options, horizon=self.options.horizon or self.horizon.steps)
        )

    @property
    def estimator(self) -> Estimator:
        return self._fitted.estimator()

    def policy(self, chooser: Chooser) -> LearnedPolicy:
        return LearnedPolicy(chooser, self.view, self.split.whole.space)

    def score(self, policies: Mapping[str, Policy]) -> Findings:
        from knockon.estimators.fitted_q.estimator import FittedQEstimator  # it imports JAX
        from knockon.estimators.fitted_q.model_based import ModelBasedEstimator

        self.options.say(f"Judging the policy on {self.split.summary}")
        estimator = self.estimator
        if isinstance(estimator, FittedQEstimator) and estimator.table:
            estimator = replace(estimator, lender=self.split.seen.at_hand)
        if isinstance(estimator, ModelBasedEstimator):
            estimator = replace(estimator, ranking=self.ranking)
        findings = self._fitted.score(policies, estimator)
        return replace(findings, dependence=self.split.scored_blocks(findings.dependence))

    def result(self, findings: Findings, notes: tuple[str, ...] = ()) -> Result:
        shown = {
            name: findings.policies[name]
            for name in (LEARNED, SIMPLE, NONE, LOGGED)
            if name in findings.policies
        }
        notes += self._restart_note()
        if self.split.seen.store is not None or self.view.graph is not None:
            notes += sample_note(self.split.seen, "The search for the policy worked")
        return self._fitted.result(replace(findings, policies=shown), notes)

    def _restart_note(self) -> tuple[str, ...]:
        logged, tried = (
            data.at_hand.position[data.at_hand.start] for data in (self.split.original, self.split.unseen)
        )
        if self.horizon.average or self.split.original.store or np.isin(tried, logged).all():
            return ()
        return ("The held-out part begins within an episode, so values start from the state at that cut.",)
