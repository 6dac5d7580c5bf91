"""Evaluation over time by the `model` method: fit one step, then roll the whole graph forward.

This is the parametric g-formula (Robins 1986), with the logged residuals as its noise. `paths` says which
logged frames a rollout passes through, `replay` plays it, `model` plays a section's rollouts, `returns` adds
them up, and `correction` checks them against the residuals.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from knockon.data.dataset import Dataset
from knockon.data.history import HISTORIES
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.rollout.correction import Corrector
from knockon.estimators.rollout.linear import Linear
from knockon.estimators.rollout.model import Model, Policies
from knockon.estimators.rollout.paths import LONGEST_RUN_UP, Paths, Span
from knockon.estimators.rollout.replay import Replay
from knockon.estimators.rollout.returns import Returns, Total
from knockon.estimators.wording import absorbed
from knockon.inference.dependence import FEWEST_BLOCKS
from knockon.inference.influence import Influence
from knockon.inference.overlap import Verdict, worst
from knockon.inference.reach import LIKELY
from knockon.nuisance.behaviour import overlap
from knockon.nuisance.design.sections import Census, Section, Sections
from knockon.nuisance.dynamics.features import Schema, StepFeatures
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.dynamics.states import moving_states, settling_time
from knockon.nuisance.dynamics.transition import Dynamics
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.weights import Start, held_out_fit, weigh
from knockon.options import Options
from knockon.policies import Policy
from knockon.results.estimates import LOGGED

LEAST_STRENGTH = 0.3
"""The correction is only linear, so no feature is shrunk all the way."""
UNSETTLED = Verdict(
    "weak",
    "Actions still matter as far back as the log can show. Log longer series, or give a shorter `horizon`.",
)


@dataclass(frozen=True, eq=False)
class RolloutEstimator:
    outcome: OutcomeFit
    model: Model
    corrector: Corrector

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options, most_lags: int = HISTORIES[0]) -> Self:
        """Where carry-over is plain, the model is fitted again with its first lags.

        Its states would otherwise stand in for them, by more than a linear correction can undo.
        """
        first = cls._remembering(options.history or 0, data, horizon, options)
        lags = first.corrector.plain_lags if options.history is None else 0
        return cls._remembering(min(lags, most_lags), data, horizon, options) if lags else first

    @classmethod
    def _remembering(cls, history: int, data: Dataset, horizon: Horizon, options: Options) -> Self:
        if not (data.at_hand.successor >= 0).any():
            raise InputError("No unit has two steps in a row, so the log shows no dynamics. Use horizon=1.")
        sample, exogenous = data.sample(), data.roles.covariates_named(options.exogenous, "exogenous")
        states = [] if options.carry_over == 0 else moving_states(sample, exogenous)
        span = Span.of(sample, data.extent[2], settling_time(sample, states))
        paths = Paths.of(sample, horizon, span)
        by_step = (
            data.extent[2] >= FEWEST_BLOCKS
            and not horizon.average
            and len(paths.weights) <= sample.step.max() + 1
        )
        step_scale = (sample.step.mean(), sample.step.std() or 1) if by_step else None
        chosen = options.history is not None
        options.say(f"Fitting the dynamics on {len(data):,} rows")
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
        sections = Sections.of(data, schema.task, options)
        if not sections.census.observed:
            raise InputError(
                f"A washout of {options.washout} steps leaves no outcome. Make it shorter than a window."
            )
        fit, at_hand = OutcomeFit.of(sections, options.rng("fit"), LEAST_STRENGTH), sections.sample
        dynamics = Dynamics(StepFeatures(sample, schema), at_hand.design, at_hand.targets, fit.regression)
        frames = int(sample.frame[-1] + 1) * len(data) // len(sample)
        innovations = Innovations.fit(
            sample, at_hand.design, fit.behaviour, history + 1, options.carry_over, frames
        )
        usual = fit.moments.gram[0] / fit.moments.rows
        model = Model(
            schema,
            fit.regression,
            fit.behaviour,
            dynamics.spreads(),
            innovations,
            usual,
            horizon,
            span,
            paths.weights,
            options.portable(),
        )
        model.replay(at_hand, dynamics)
        return cls(fit, model, Corrector.fit(fit, innovations, dynamics))

    @property
    def log(self) -> Log:
        """The rows that are at hand: all of a small log, and a sample of a large one."""
        return self.outcome.sections.sample.log

    @property
    def replay(self) -> Replay:
        return self.model.replay(self.outcome.sections.sample)

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        options.say("Rolling the policies forward")
        sections, average = self.outcome.sections, self.model.horizon.average
        model, corrector = self._model_for(policies), self.corrector
        played = {**policies, **({} if average else {LOGGED: None})}
        probes = {
            name: corrector.aim(Linear.of(each.responses, model.schema.states), each.gaps, model)
            for name, each in model.returns(played, sections.sample, probe=corrector.regression).items()
        }
        moves = corrector.moves(probes)
        shared, totals = self._play(
            replace(model, free={name: each.chances for name, each in moves.items()}), played
        )
        aims = {name: corrector.aim(probes[name].linear, each.gaps, model) for name, each in totals.items()}
        share = model.step_weights / model.step_weights.sum() * sections.census.weight
        solved = {
            name: corrector.balance(0, share @ aims[name].gaps[:, : model.regression.width])
            for name in policies
        }
        logged, weighed = weigh(self.outcome, solved, partial(_evenly, list(policies), sections.census))
        supports = {name: each.support(solved[name]) for name, each in weighed.items()}
        corrections = corrector.correct(aims, moves, logged.rare_size)

        def scores(name: str) -> Influence:
            moved = corrector.linear_part(probes[name], moves[name])
            rolled = replace(totals[name].influence(), errors=shared[name].errors_of_fit(moved))
            return rolled + corrections[name].influence

        def by_step(name: str) -> list[float]:
            steps = totals[name].steps + corrections[name].by_step
            return (
                steps + (values[name].value - steps @ model.step_weights) / model.step_weights.sum()
            ).tolist()

        values = {name: scores(name) for name in totals}
        found = {}
        for name, policy in policies.items():
            support = supports[name].judge(logged.even, sections.dependence)
            verdict = worst(self._familiarity(shared[name]), support, self._soundness, self._timing(policy))
            found[name] = (
                never_logged(unseen) if (unseen := totals[name].unseen) else Finding(values[name], verdict)
            )
        found[LOGGED] = Finding(self._logged_average() if average else values[LOGGED])
        return Findings(
            "model",
            sections.dependence,
            found,
            notes=self._notes(),
            rests_on=absorbed(sections),
            by_step={name: by_step(name) for name in totals if not average},
            by_unit={
                name: each.by_unit.shifted(1, corrections[name].influence.value)
                for name, each in totals.items()
                if self.log.roles.unit and each.by_unit
            },
            diagnostics={
                "effective_blocks": {
                    name: each.effective_blocks(sections.dependence) for name, each in supports.items()
                },
                "fit": held_out_fit(logged),
                "backtest": dict(self._backtest),
            },
        )

    def _model_for(self, policies: Mapping[str, Policy]) -> Model:
        """A policy that reads a moving state hands each effect on, so only the others gain from
        `carry_over`."""
        model, reads = self.model, set().union(*(policy.reads for policy in policies.values()))
        if model.options.carry_over is None or reads & {state.name for state in model.schema.states}:
            return model
        span = model.span._replace(carry_over=model.options.carry_over)
        return replace(model, span=span, step_weights=Paths.of(self.log, model.horizon, span).weights)

    def _play(self, model: Model, policies: Policies) -> tuple[dict[str, Returns], dict[str, Total]]:
        """The rollouts of the sample, which tell how the fits disagree; and the totals over the whole log."""
        sections = self.outcome.sections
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
        history, chance = (
            self.model.schema.history,
            max((each.chance for each in self.corrector.felt), default=0),
        )
        notes = {
            f"The model remembers the last {history} steps.": history,
            "Earlier actions matter in ways that the covariates do not show. The answer "
            "is corrected for that.": chance > LIKELY,
        }
        return tuple(note for note, applies in notes.items() if applies)

    @cached_property
    def _backtest(self) -> dict[str, float]:
        return self.model.backtest(self.outcome.sections.sample)

    @cached_property
    def _soundness(self) -> Verdict:
        backtest = self._backtest
        if not backtest["r_squared"] > -1:
            reason = (
                f"Forecasts of held-out steps are far worse than a constant (R² {backtest['r_squared']:.1f})."
            )
            return Verdict("diverged", f"{reason} Add covariates, or set `history`.")
        if self.model.horizon.average and self.model.span.settling > 2 * LONGEST_RUN_UP:
            return Verdict("weak", "A covariate moves so slowly that its long run may not have been reached.")
        edges, horizon = self.model.innovations.edges, self.model.horizon
        outlasts = (
            horizon.average
            or self.model.step_weights[edges[-1] :].sum() > 0.1 * self.model.step_weights.sum()
        )
        if (
            outlasts
            and self.model.options.carry_over is None
            and any(each.slowest > 0.5 for each in self.corrector.felt)
        ):
            return UNSETTLED
        design = self.outcome.design
        if self.log.neighbours.kinds and self.replay.dynamics.hears_the_market(
            self.model.innovations.own(design.features, design.actions),
            self.outcome.sections.sample_dependence,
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
