"""One-shot policies, as each section of the log meets them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.one_shot import ratios
from knockon.estimators.one_shot.scores import Scenario
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.behaviour.propensity import chances, kernel_weights
from knockon.nuisance.design.sections import Section
from knockon.nuisance.outcome import OutcomeModel
from knockon.nuisance.prediction import Scorer, Target
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.results.estimates import LOGGED


@dataclass(frozen=True, eq=False)
class Targeted:
    policies: Mapping[str, Policy]
    behaviour: Behaviour
    options: Options
    kept: dict[tuple[str, str], Decision] = field(default_factory=dict)
    """The decisions on a whole log, and those on parts that cost too much to make again."""

    def decision(self, name: str, section: Section) -> Decision:
        if (decision := self.kept.get((name, section.name))) is None:
            decision = self.policies[name].decide(section.log.rows)
            if decision.searched or not section.name:
                self.kept[name, section.name] = decision
        return decision

    def reactive(self, name: str, log: Log) -> bool:
        return bool(self.policies[name].reads & set(log.roles.action))

    def vouched(self, log: Log) -> bool:
        return log.propensity is not None and self.options.weighting != "riesz"

    def scenarios(self, section: Section) -> dict[str, Scenario | str]:
        """Starting from the own action's ratio, weights follow a policy however finely it is tailored."""
        log, weight, found = section.log, section.design.weight, dict[str, Scenario | str]()
        for name in self.policies:
            decision = self.decision(name, section)
            known = (log.space.discrete or decision.actions is not None) and not self.reactive(name, log)
            guess = weight * self.own_ratio(decision, section) if known else weight
            found[name] = decision.unseen or Scenario(weight, guess, partial(self._target, decision))
        return found | {LOGGED: Scenario(weight, weight)}

    def own_ratio(self, decision: Decision, section: Section) -> np.ndarray:
        """π(A | X)/p(A | X), with p as logged or else fitted."""
        log = section.log
        if decision.actions is not None and not log.space.discrete:
            return kernel_weights(self.behaviour, section, decision.actions)
        fitted = (
            None if self.vouched(log) else chances(self.behaviour, section)[np.arange(len(log)), log.actions]
        )
        return decision.chance_of(log.actions) / (log.propensity if fitted is None else fitted)

    def reweighed(self, names: list[str], regression: OutcomeModel, section: Section) -> list[np.ndarray]:
        """Under the chosen weighting, each policy's sums of 1, the outcome and the residual."""
        scorer = Scorer(section, regression)
        residual = section.effects.within(scorer.residual(scorer.predict()))
        values = np.stack([np.ones(len(residual)), np.nan_to_num(section.log.outcome), residual])
        return [
            values @ (self._chosen_ratio(name, scorer) * section.observed)
            if section.observed.any()
            else np.zeros(3)
            for name in names
        ]

    def _target(self, decision: Decision, scorer: Scorer, among: np.ndarray) -> Target:
        return scorer.target(decision, among, self.options.rng("draws" + scorer.section.name))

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
            return ratios.matched_ratio(scorer, self.behaviour.decide(section.design.features), decision, rng)
        return ratios.exact_ratio(self.own_ratio(decision, section), section.design.neighbours)
