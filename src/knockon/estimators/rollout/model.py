"""Policies played through a section of the log, under the fitted dynamics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.by_unit import UnitSums
from knockon.estimators.rollout.paths import Paths, Span
from knockon.estimators.rollout.replay import Replay
from knockon.estimators.rollout.returns import Earned, Returns
from knockon.inference.folds import FOLDS
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.sections import Section
from knockon.nuisance.dynamics.features import Schema, StepFeatures
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.dynamics.noise import Spread
from knockon.nuisance.dynamics.transition import Dynamics
from knockon.nuisance.outcome import FITS, OutcomeModel
from knockon.options import Options
from knockon.policies import Policy

SHARED_ROWS = 25_000
"""About this many rows are played under every fit, to measure how the fits disagree."""
BACKTEST_STEPS = 24
Policies = Mapping[str, Policy | None]
"""None stands for the logging policy."""


def require_replayable(log: Log) -> None:
    """The model replays logged episodes, so it cannot say when one would have ended under another policy."""
    if not log.replayable:
        raise InputError(
            "method='model' needs episodes that all end at the same step, or never. Use method='dr'."
        )


@dataclass(frozen=True, eq=False)
class Model:
    """All that it takes to play any section. It holds no rows, so it can be sent to a worker."""

    schema: Schema
    regression: OutcomeModel
    behaviour: Behaviour
    spreads: list[dict[str, Spread]]
    innovations: Innovations
    usual: np.ndarray
    horizon: Horizon
    span: Span
    step_weights: np.ndarray
    options: Options
    free: Mapping[str, np.ndarray] | None = None
    """For each policy that is being asked about: the chance that it moves each state."""

    def replay(self, section: Section, ready: Dynamics | None = None) -> Replay:
        """The section keeps it. Its dynamics may be `ready`, with their predictions made."""

        def make() -> Replay:
            layout = StepFeatures(section.log, self.schema)
            dynamics = ready or Dynamics(layout, section.design, section.targets, self.regression)
            return Replay(dynamics, self.behaviour, self.spreads, self.innovations, self.usual)

        return section.once(self.innovations, make)

    def paths(self, section: Section) -> Paths:
        return replace(Paths.of(section.log, self.horizon, self.span), weights=self.step_weights)

    def returns(
        self,
        policies: Policies,
        section: Section,
        shared: bool = True,
        rest: bool = True,
        probe: OutcomeModel | None = None,
    ) -> dict[str, Returns]:
        """A few rollouts are `shared` by all the fits, and each of the `rest` is played under one.

        With a `probe`, the few are played under the first fit alone, and it tells how nudges pass on.
        """
        log, paths, replay = section.log, self.paths(section), self.replay(section)
        nudged = replace(replay, dynamics=replace(replay.dynamics, regression=probe)) if probe else None
        weight = _weight(log)
        by_frame = np.bincount(log.frame, weight)
        counted = by_frame[paths.frames] * paths.counts
        present = counted.sum(axis=0)
        returns = {name: Returns(weight, paths.weights, present) for name in policies}
        order = self.options.rng("rollouts").permutation(len(paths))
        rows_each = len(log) / len(by_frame) * len(paths.weights)
        count, first_scored = (int(SHARED_ROWS / rows_each) + 1) * shared, counted[order].any(axis=1).argmax()
        if shared and first_scored >= count:
            order = np.roll(order, -first_scored)
        few, others = np.split(order, [count])
        seeds = self.options.rng("draws" + section.name).integers(2**62, size=len(FITS) + 1).tolist()
        fold = (others + section.part.episodes[0]) % FOLDS

        def played(fit: int) -> dict[str, Returns]:
            own = {name: Returns(weight, paths.weights, present) for name in policies}
            for rollouts, seed in (
                (few, seeds[-1]),
                (others[(fold == fit) & rest & (not probe)], seeds[fit]),
            ):
                some = paths.take(rollouts)
                for step in replay.play(policies, some, fit, seed, nudged, self.free) if len(some) else ():
                    own[step.policy].add(
                        step, some, fit, rollouts is few, replay.weight[step.stage.rows].sum()
                    )
            return own

        fits = range(1 if probe else len(FITS)) if shared else np.unique(fold)
        for own in section.design.side_by_side(played, fits):
            for name, each in own.items():
                returns[name].absorb(each)
        return returns

    def earned(self, returns: Mapping[str, Returns], section: Section) -> dict[str, Earned]:
        step = section.log.step * bool(self.schema.step_scale)
        return {name: each.earned(section, step) for name, each in returns.items()}

    def play_part(self, policies: Policies, section: Section) -> dict[str, Earned]:
        require_replayable(section.log)
        return self.earned(self.returns(policies, section, shared=False), section)

    def logged_average(self, section: Section) -> Earned:
        """It needs no rollouts: only the gaps in the outcome come from the model."""
        log, weight = section.log, _weight(section.log)
        outcome = log.outcome
        if np.isnan(outcome[weight > 0]).any():
            outcome = np.where(np.isnan(outcome), self.replay(section).dynamics.expected[:, 0], outcome)
        share, outcome = weight / (weight.sum() or 1), np.nan_to_num(outcome)
        mean = np.array([share @ outcome])
        tallies = section.tally(share * (outcome - mean)), section.tally(share)
        return Earned(
            mean, weight.sum(keepdims=True), *tallies, UnitSums.of(section.part, share * outcome, share), {}
        )

    def backtest(self, section: Section) -> dict[str, float]:
        """Forecasts of held-out blocks from their first states and the logged actions."""
        log, steps = section.log, min(BACKTEST_STEPS, self.span.longest)
        paths = Paths.in_stretches(log, steps, run_up=0)
        fold = section.design.fold[np.searchsorted(log.frame, paths.frames[:, 0])]
        rows_each = len(log) / (log.frame[-1] + 1) * steps
        some = paths.take(np.flatnonzero(fold == fold[0])[: int(SHARED_ROWS / rows_each) + 1])
        stages, forecasts = zip(*self.replay(section).forecast(some, int(fold[0])), strict=True)
        rows = np.concatenate([stage.rows for stage in stages])
        forecast, observed = np.concatenate(forecasts), log.outcome[rows]
        counted = np.concatenate([some.counts[stage.rollout, time] for time, stage in enumerate(stages)])
        known = np.isfinite(observed) & log.scored[rows] & counted
        error = (forecast - observed)[known] if known.any() else np.zeros(1)
        return {
            "steps": steps,
            "r_squared": float(1 - np.mean(error**2) / log.outcome_scale[1] ** 2),
            "mean_error": float(error.mean()),
        }


def _weight(log: Log) -> np.ndarray:
    return log.weight * (log.scored & ~log.closing)
