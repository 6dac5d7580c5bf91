"""Evaluation over time by the `model` method: fit one step, then roll the whole graph forward.

This is the parametric g-formula (Robins 1986), with the logged residuals as its noise. `paths` says which
logged frames a rollout passes through, `replay` plays it, `model` plays a section's rollouts, and `returns`
adds them up.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from knockon.data.dataset import Dataset
from knockon.data.history import HISTORIES
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.rollout.model import Model, Policies
from knockon.estimators.rollout.paths import LONGEST_RUN_UP, Paths, Span
from knockon.estimators.rollout.replay import Replay
from knockon.estimators.rollout.returns import Returns, Total
from knockon.inference.dependence import FEWEST_BLOCKS
from knockon.inference.folds import FOLDS
from knockon.inference.influence import Influence
from knockon.inference.overlap import Verdict, worst
from knockon.nuisance.behaviour import overlap
from knockon.nuisance.design.sections import Census, Section, Sections
from knockon.nuisance.dynamics.exogenous import find_exogenous
from knockon.nuisance.dynamics.features import Schema, StepFeatures
from knockon.nuisance.dynamics.states import moving_states, settling_time
from knockon.nuisance.dynamics.transition import Dynamics, actions_persist
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.riesz import Riesz
from knockon.nuisance.weights import Start, held_out_fit, weigh
from knockon.options import Options
from knockon.policies import Policy
from knockon.results.estimates import LOGGED

LEAST_STRENGTH = 0.3
"""Rollouts have no weights to undo shrinkage, so no feature is shrunk all the way."""


@dataclass(frozen=True, eq=False)
class RolloutEstimator:
    outcome: OutcomeFit
    model: Model

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options) -> Self:
        if not (data.at_hand.successor >= 0).any():
            raise InputError("No unit has two steps in a row, so the log shows no dynamics. Use horizon=1.")
        sample, states = data.sample(), moving_states(data.sample())
        span = Span.of(sample, data.extent[2], settling_time(sample, states))
        paths = Paths.of(sample, horizon, span)
        by_step = (
            data.extent[2] >= FEWEST_BLOCKS
            and not horizon.average
            and len(paths.weights) <= sample.step.max() + 1
        )
        step_scale = (sample.step.mean(), sample.step.std() or 1) if by_step else None
        # Left to choose, the model remembers actions alone: past states mostly add noise to the long run.
        # Where actions persist, it starts with some, since carry-over would pass for a present effect.
        chosen, persistent = options.history is not None, actions_persist(sample)
        tried = [options.history or 0] if chosen else [0, *HISTORIES][int(persistent) :]
        for history in tried:
            options.say(
                f"Fitting the dynamics on {len(data):,} rows" + f", {history} steps back" * bool(history)
            )
            schema = Schema(
                states,
                history,
                chosen,
                options.washout,
                sample.clock is not None,
                step_scale,
                sample.outcome_scale,
                data.assignment.groupings,
            )
            rng = options.rng("fit")
            sections = Sections.of(data, schema.task, options)
            if not sections.census.observed:
                raise InputError(
                    f"A washout of {options.washout} steps leaves no outcome. Make it shorter than a window."
                )
            fit, at_hand = OutcomeFit.of(sections, rng, LEAST_STRENGTH), sections.sample
            dynamics = Dynamics(StepFeatures(sample, schema), at_hand.design, at_hand.targets, fit.regression)
            if history == tried[-1] or not dynamics.forgets(sections.sample_dependence, at_hand.effects):
                break
        # A drift keeps to the logged path, so it needs the log's own luck. Lasting actions make a weak test.
        behaviour, own_luck = fit.behaviour, (paths.noise == paths.frames).all()
        testable = own_luck and not persistent and sample.withheld is None
        exogenous = find_exogenous(fit, states, behaviour, options) if testable else ()
        model = Model(
            schema, fit.regression, exogenous, behaviour, horizon, span, paths.weights, options.portable()
        )
        return cls(fit, model)

    @property
    def log(self) -> Log:
        """The rows that are at hand: all of a small log, and a sample of a large one."""
        return self.outcome.sections.sample.log

    @property
    def replay(self) -> Replay:
        return self.model.replay(self.outcome.sections.sample)

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        options.say("Rolling the policies forward")
        sections, model, average = self.outcome.sections, self.model, self.model.horizon.average
        shared, totals = self._play({**policies, **({} if average else {LOGGED: None})})
        riesz, usual = (
            Riesz(self.outcome),
            self.outcome.moments.gram[0] * sections.census.weight / self.outcome.moments.rows,
        )
        gaps = {name: totals[name].columns * sections.census.weight - usual for name in policies}
        solved = {
            name: riesz.solve(np.tile(each / FOLDS, (FOLDS, 1)), np.zeros(0)) for name, each in gaps.items()
        }
        logged, weighed = weigh(self.outcome, solved, partial(_evenly, list(policies), sections.census))
        supports = {name: each.support(solved[name]) for name, each in weighed.items()}
        backtest = model.backtest(sections.sample)
        sound = self._soundness(backtest)

        def scores(name: str) -> Influence:
            return replace(
                totals[name].influence(), errors=shared[name].errors_of_fit(self.outcome.design.features)
            )

        found = {}
        for name, policy in policies.items():
            support = supports[name].judge(logged.even, sections.dependence)
            verdict = worst(self._familiarity(shared[name]), support, sound, self._timing(policy))
            found[name] = (
                never_logged(unseen) if (unseen := totals[name].unseen) else Finding(scores(name), verdict)
            )
        found[LOGGED] = Finding(self._logged_average() if average else scores(LOGGED))
        return Findings(
            "model",
            sections.dependence,
            found,
            notes=self._notes(),
            by_step={name: each.steps.tolist() for name, each in totals.items() if not average},
            by_unit={
                name: each.by_unit for name, each in totals.items() if self.log.roles.unit and each.by_unit
            },
            diagnostics={
                "effective_blocks": {
                    name: each.effective_blocks(sections.dependence) for name, each in supports.items()
                },
                "fit": held_out_fit(logged),
                "backtest": backtest,
            },
        )

    def _play(self, policies: Policies) -> tuple[dict[str, Returns], dict[str, Total]]:
        """The rollouts of the sample, which tell how the fits disagree; and the totals over the whole log."""
        sections, model = self.outcome.sections, self.model
        shared = model.returns(policies, sections.sample, rest=not sections.data.is_large)
        totals = {name: Total(model.step_weights, sections.data.unit_ids) for name in policies}
        parts = sections.map(partial(model.play_part, policies), "Rolling the policies forward")
        for earned in parts if sections.data.is_large else [model.earned(shared, sections.sample)]:
            for name, each in earned.items():
                totals[name].add(each)
        return shared, totals

    def _logged_average(self) -> Influence:
        total = Total(np.ones(1), self.outcome.sections.data.unit_ids)
        for earned in self.outcome.sections.map(self.model.logged_average, "Averaging the log"):
            total.add(earned)
        return total.influence()

    def _notes(self) -> tuple[str, ...]:
        history, drifting = (
            self.model.schema.history,
            ", ".join(repr(drift.name) for drift in self.model.exogenous),
        )
        notes = {
            f"The model remembers the last {history} steps.": history,
            f"The actions leave no trace in {drifting}, so rollouts stay near the logged values.": drifting,
        }
        return tuple(note for note, applies in notes.items() if applies)

    def _soundness(self, backtest: Mapping[str, float]) -> Verdict:
        if not backtest["r_squared"] > -1:
            reason = (
                f"Forecasts of held-out steps are far worse than a constant (R² {backtest['r_squared']:.1f})."
            )
            return Verdict("diverged", f"{reason} Add covariates, or set `history`.")
        if self.model.horizon.average and self.model.span.settling > 2 * LONGEST_RUN_UP:
            return Verdict("weak", "A covariate moves so slowly that its long run may not have been reached.")
        if self.log.neighbours.kinds and self.replay.dynamics.hears_the_market(
            self.outcome.sections.sample_dependence
        ):
            return Verdict(
                "weak", "Actions beyond a unit's neighbours matter too. Use a wider graph, or a group."
            )
        return Verdict()

    def _timing(self, policy: Policy) -> Verdict:
        outlasts = not self.model.horizon.average and len(self.model.step_weights) > self.log.step.max() + 1
        if outlasts and self.log.roles.time in policy.reads:
            return Verdict(
                "weak", "The policy reads the time, which starts again after the last logged step."
            )
        return Verdict()

    def _familiarity(self, returns: Returns) -> Verdict:
        features, actions = (np.concatenate(part) for part in zip(*returns.visited, strict=True))
        return overlap.judge(self.model.behaviour, features, actions, False)


def _evenly(names: list[str], census: Census, section: Section) -> dict[str, Start]:
    return dict.fromkeys(
        names, Start(section.design.weight, section.observed * census.weight / census.observed)
    )
