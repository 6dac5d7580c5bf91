"""One-shot policies, as each section of the log meets them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.one_shot import ratios
from knockon.estimators.one_shot.post_stratification import post_stratify
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.sections import Section
from knockon.nuisance.outcome import OutcomeModel
from knockon.nuisance.prediction import Scorer, Target
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.results.estimates import LOGGED

RAREST = 0.1
"""A fitted chance is at least this share of the label's usual one."""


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

    def extreme(self, name: str, section: Section) -> bool:
        """A search goes where the log is thin, so there the fit gets no benefit of the doubt."""
        return self.decision(name, section).searched and bool(section.design.neighbours.kinds)

    def vouched(self, log: Log) -> bool:
        return log.propensity is not None and self.options.weighting != "riesz"

    def targets(self, scorer: Scorer) -> Iterator[tuple[str, Target | str]]:
        for name in self.policies:
            decision = self.decision(name, scorer.section)
            yield (
                name,
                decision.unseen or scorer.target(decision, self.options.rng("draws" + scorer.section.name)),
            )

    def ratios(self, section: Section) -> dict[str, np.ndarray]:
        """Starting from these, weights follow a policy however finely it tailors its choice to each row."""
        log = section.log
        names = [name for name in self.policies if log.space.discrete and not self.reactive(name, log)]
        return {name: self._starting_ratio(name, section) for name in names}

    def reweighed(self, names: list[str], regression: OutcomeModel, section: Section) -> list[np.ndarray]:
        """Under the chosen weighting, each policy's sums of 1, the outcome and the residual."""
        scorer = Scorer(section, regression)
        residual = scorer.residual(scorer.predict(section.design.actions))
        values = np.stack([np.ones(len(residual)), np.nan_to_num(section.log.outcome), residual])
        return [
            values @ (self._chosen_ratio(name, scorer) * section.observed)
            if section.observed.any()
            else np.zeros(3)
            for name in names
        ]

    def post_stratified(self, section: Section, name: str, ratio: np.ndarray) -> np.ndarray:
        """The ratio, mended to match the policy's counts of treated neighbours."""
        design, log = section.design, section.log
        if name == LOGGED or not (log.space.discrete and design.neighbours.kinds and section.observed.any()):
            return ratio
        wanted = self.decision(name, section).draw(self.options.rng("draws" + section.name))
        return post_stratify(ratio, design.neighbours, log.actions, wanted, section.observed, design.weight)

    def _starting_ratio(self, name: str, section: Section) -> np.ndarray:
        ratio = self._own_ratio(self.decision(name, section), section)
        return self.post_stratified(section, name, ratio) if self.extreme(name, section) else ratio

    def _own_ratio(self, decision: Decision, section: Section) -> np.ndarray:
        propensity = section.once(
            ("propensity", self.vouched(section.log)), lambda: self._propensity(section)
        )
        return decision.chance_of(section.log.actions) / propensity

    def _propensity(self, section: Section) -> np.ndarray:
        """The chance of each row's own logged label: as logged, or else fitted and kept away from 0."""
        log = section.log
        if self.vouched(log):
            return np.asarray(log.propensity)
        fitted = self.behaviour.decide(section.design.features).chance_of(log.actions)
        return np.maximum(fitted, RAREST * self.behaviour.usual[log.actions])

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
        return ratios.exact_ratio(self._own_ratio(decision, section), section.design.neighbours)
