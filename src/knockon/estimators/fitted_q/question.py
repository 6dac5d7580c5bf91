"""One policy's regression, as each section of the log meets it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from knockon.data.history import with_history
from knockon.data.log import Log
from knockon.estimators.fitted_q.precision import reweighted
from knockon.estimators.fitted_q.walk import Route, Walk
from knockon.nuisance.basis import CURVED
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.sections import Section, Task
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.prediction import draws
from knockon.nuisance.q_function.features import Acting, KernelBasis, QBasis
from knockon.nuisance.q_function.lookahead import Lookahead
from knockon.nuisance.q_function.process import Process, Setting
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.policies.probing import decide_after, reads_the_step

Draws = list[tuple[np.ndarray, np.ndarray]]
"""A policy's encoded actions for all rows, each with its chance for each row."""


class Framing(NamedTuple):
    """How any part of the log becomes a decision process."""

    setting: Setting
    history: int
    outcome_scale: tuple[float, float]

    def process(self, log: Log) -> Process:
        return self.setting.on(with_history(log, self.history, self.outcome_scale))

    def task(self, log: Log) -> Task:
        process = self.process(log)
        return Task(process.states, log.outcome[:, None], process.followed)

    def of(self, section: Section) -> tuple[Process, Route]:
        def make() -> tuple[Process, Route]:
            return (process := self.process(section.log)), Route.of(section.design, process)

        return section.once("process", make)


@dataclass(frozen=True, eq=False)
class Question:
    """It holds no rows, so it can be sent to a worker."""

    framing: Framing
    policy: Policy | None
    """None stands for the logging policy, whose value needs neither its actions nor a model of them."""
    behaviour: Behaviour | None
    options: Options
    lookahead: Lookahead | None = None
    innovations: Innovations | None = None
    """Where the answer is to be corrected for earlier actions."""
    varying: np.ndarray | None = None
    """The parts of the policy's encoded choice that are features. It jumps with the state, and so do its
    weights."""
    basis: QBasis | KernelBasis | None = None
    noise: dict[int, np.ndarray] | None = None
    """Where the moves are weighted by their precision: each fold's model of their noise."""

    def reacts(self, log: Log) -> bool:
        return self.policy is not None and bool(self.policy.reads & set(log.roles.action))

    def decide(self, section: Section) -> Decision | None:
        log, closing = section.log, section.log.closing
        if self.policy is None or self.behaviour is None or not self.reacts(log):
            return self.policy.decide(log.rows) if self.policy else None
        actions = log.actions.copy()
        if closing.any():  # such a row has no logged action to react to
            actions[closing] = self.behaviour.decide(section.design.features[closing]).draw(
                self.options.rng("react")
            )
        return decide_after(self.policy, log, actions)

    def fitted_to(self, sample: Section, decision: Decision | None) -> Self:
        """With the columns in which Q is linear, which are learned from the sample."""
        log, rng, question, drawn = (
            sample.log,
            self.options.rng("network"),
            self,
            [sample.design.actions[:, :0]],
        )
        if decision is not None:
            choices = self._draws(sample, decision)
            drawn = [log.space.encode(decision.draw(rng)) for _ in range(min(len(choices), 2))]
            if log.space.discrete and log.space.width <= CURVED and not self.reacts(log):
                question = replace(self, varying=np.ptp(_mean(choices), axis=0) > 1e-6)
        dated = bool(self.policy and decision and reads_the_step(self.policy, log, decision))
        design, process = question._design(sample, decision)[0], self.framing.of(sample)[0]
        return replace(
            question, basis=QBasis.fit(design, process, drawn, dated, sample.whole_rows / len(log), rng)
        )

    def walk(self, section: Section, decision: Decision | None) -> Walk:
        assert self.basis is not None
        (process, route), (design, choices) = self.framing.of(section), self._design(section, decision)
        logged, *chosen = self._acting(section, design.actions, choices)
        chances = [chance for _, chance in choices]
        walk = Walk(
            route, process, self.basis.on(design, process), logged, list(zip(chosen, chances, strict=True))
        )
        return walk if self.noise is None else reweighted(walk, self.noise)

    def _acting(self, section: Section, logged: np.ndarray, choices: Draws) -> list[Acting]:
        """The logged actions, and then each of the choices."""
        first = [logged, *(actions for actions, _ in choices)]
        if self.lookahead is None:
            return [Acting(actions, actions[:, :0]) for actions in first]
        then = _mean(choices)
        if self.reacts(section.log):  # its choice would give the logged action away
            then[:] = then.mean(axis=0)
        return list(map(Acting, first, self.lookahead.rewards(section.design, first, then)))

    def _draws(self, section: Section, decision: Decision) -> Draws:
        rng, joint = self.options.rng("draws" + section.name), bool(section.design.neighbours.kinds)
        return [
            (section.log.space.encode(each), chance)
            for each, chance in draws(decision, section.whole_rows, joint, rng)
        ]

    def _design(self, section: Section, decision: Decision | None) -> tuple[Design, Draws]:
        design = section.design
        if decision is None:
            nothing = design.actions[:, :0]
            return replace(design, actions=nothing, discrete=True), [(nothing, np.ones(len(nothing)))]
        choices = self._draws(section, decision)
        if self.varying is not None:
            features = np.hstack([design.features, _mean(choices)[:, self.varying]], dtype=np.float32)
            design = replace(design, features=features)
        return design, choices


def _mean(choices: Draws) -> np.ndarray:
    return np.sum([actions * chance[:, None] for actions, chance in choices], axis=0)
