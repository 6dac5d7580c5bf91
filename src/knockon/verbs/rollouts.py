"""Evaluation over time by the `model` method: fit one step, then roll the whole graph forward."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.drift import find_drifts
from knockon.estimators.dynamics import Dynamics, Layout, actions_persist
from knockon.estimators.one_shot import OneShot, Target, Weights
from knockon.estimators.propensity import Logging
from knockon.estimators.regression import FITS
from knockon.estimators.replay import Replay
from knockon.estimators.returns import Returns
from knockon.estimators.scripts import LONGEST_RUN_UP, Scripts
from knockon.estimators.states import moving_states, settling_time
from knockon.inference.blocks import FEWEST_BLOCKS, FOLDS, Blocks, find_blocks
from knockon.inference.scores import Scores
from knockon.inference.support import Verdict, effective_blocks, judge_actions, judge_weights, worst
from knockon.policies import Policy
from knockon.results import LOGGED
from knockon.verbs.findings import Finding, Findings, never_logged
from knockon.verbs.one_shot import held_out_fit, unit_means
from knockon.verbs.options import Options

SHARED_ROWS = 50_000
"""About this many rows are played under every fold's fit, to measure how the fits disagree."""
HISTORIES = (0, 3, 8, 20)
BACKTEST_STEPS = 24


def find_by_rollouts(
    log: Log, policies: Mapping[str, Policy], horizon: Horizon, options: Options
) -> Findings:
    return RolloutStudy.fit(log, horizon, options).find(policies)


@dataclass(frozen=True, eq=False)
class RolloutStudy:
    log: Log
    horizon: Horizon
    options: Options
    blocks: Blocks
    scripts: Scripts
    replay: Replay

    @classmethod
    def fit(cls, log: Log, horizon: Horizon, options: Options) -> Self:
        if not (log.successor >= 0).any():
            raise InputError("No unit has two steps in a row, so the log shows no dynamics. Use horizon=1.")
        blocks, states = find_blocks(log, options.rng("blocks")), moving_states(log)
        scripts = Scripts.of(log, horizon, settling_time(log, states))
        repeated = len(log.episode_ids) >= FEWEST_BLOCKS
        by_step = repeated and not horizon.average and len(scripts.weights) <= log.step.max() + 1
        # Left to choose, the model remembers actions alone: past states mostly add noise to the long run.
        # Where actions persist, it starts with some, since carry-over would pass for a present effect.
        chosen = options.history is not None
        tried = [options.history or 0] if chosen else HISTORIES[int(actions_persist(log)) :]
        for history in tried:
            options.say(
                f"Fitting the dynamics on {len(log):,} rows" + f", {history} steps back" * bool(history)
            )
            layout = Layout(log, states, history, chosen, by_step)
            dynamics = Dynamics.of(
                layout, blocks, options.neighbours, options.hops, options.washout, options.rng("fit")
            )
            if history == tried[-1] or not dynamics.forgets(blocks):
                break
        if not history and (scripts.luck == scripts.frames).all():
            dynamics = replace(dynamics, drifts=find_drifts(log, states, dynamics.fit, blocks))
        logging = Logging.fit(
            dynamics.fit.regression.basis, log.space, dynamics.fit.design.features, log.actions
        )
        return cls(log, horizon, options, blocks, scripts, Replay(dynamics, logging))

    @cached_property
    def weight(self) -> np.ndarray:
        return self.log.weight * (self.log.scored & ~self.log.closing)

    def returns(self, policies: Mapping[str, Policy | None]) -> dict[str, Returns]:
        scripts = self.scripts
        by_frame = np.bincount(self.log.frame, self.weight)
        present = (by_frame[scripts.frames] * scripts.counts).sum(axis=0)
        returns = {name: Returns(self.weight, scripts.weights, present) for name in policies}
        order = self.options.rng("rollouts").permutation(len(scripts))
        rows_each = len(self.log) / len(by_frame) * len(scripts.weights)
        shared, rest = np.split(order, [int(SHARED_ROWS / rows_each) + 1])
        seeds = self.options.rng("draws").integers(2**62, size=len(FITS) + 1).tolist()
        for fit in range(len(FITS)):
            self.options.say(f"Rolling the policies forward, fit {fit + 1} of {len(FITS)}")
            for rollouts, seed in ((shared, seeds[-1]), (rest[rest % FOLDS == fit], seeds[fit])):
                some = scripts.take(rollouts)
                for step in self.replay.play(policies, some, fit, seed) if len(some) else ():
                    returns[step.policy].add(step, some, fit, shared=rollouts is shared)
        return returns

    def find(self, policies: Mapping[str, Policy]) -> Findings:
        log, dynamics, average = self.log, self.replay.dynamics, self.horizon.average
        returns = self.returns({**policies, **({} if average else {LOGGED: None})})
        estimator, total = OneShot(dynamics.fit, dynamics.targets[:, 0]), self.scripts.weights.sum()
        rows = dynamics.fit.design.weight.sum()
        targets = [Target(np.zeros(0), np.asarray(returns[name].sums) * rows / total) for name in policies]
        weights = dict(zip(policies, estimator.weigh(targets, [None] * len(targets))[1], strict=True))
        backtest = self._backtest()
        sound = self._soundness(backtest)

        step = log.step if dynamics.layout.by_step else np.zeros(len(log), int)
        features, found = dynamics.fit.design.features, {}
        for name, policy in policies.items():
            support = self._support(returns[name], weights[name], estimator.observed)
            finding = Finding(
                returns[name].scores(step, features), worst(support, sound, self._timing(policy))
            )
            found[name] = never_logged(unseen) if (unseen := returns[name].unseen) else finding
        found[LOGGED] = Finding(self._logged_average() if average else returns[LOGGED].scores(step, features))

        known, history = estimator.observed > 0, dynamics.layout.history
        return Findings(
            "model",
            self.blocks,
            found,
            notes=(f"The model remembers the last {history} steps.",) * bool(history),
            by_step={name: each.steps[0].tolist() for name, each in returns.items() if not average},
            by_unit={name: self._by_unit(each) for name, each in returns.items() if log.roles.unit},
            diagnostics={
                "effective_blocks": {
                    name: effective_blocks(each.unshrunk, self.blocks, each.beyond)
                    for name, each in weights.items()
                },
                "fit": held_out_fit(dynamics.targets[known, 0], dynamics.expected[known, 0]),
                "backtest": backtest,
            },
        )

    def _soundness(self, backtest: Mapping[str, float]) -> Verdict:
        dynamics = self.replay.dynamics
        if not backtest["r_squared"] > -1:
            reason = (
                f"Forecasts of held-out steps are far worse than a constant (R² {backtest['r_squared']:.1f})."
            )
            return Verdict("diverged", f"{reason} Add covariates, or set `history`.")
        if self.horizon.average and settling_time(self.log, dynamics.layout.states) > 2 * LONGEST_RUN_UP:
            return Verdict("weak", "A covariate moves so slowly that its long run may not have been reached.")
        if dynamics.layout.log.neighbours.kinds and dynamics.hears_the_market(self.blocks):
            return Verdict(
                "weak", "Actions beyond a unit's neighbours matter too. Use a wider graph, or a group."
            )
        return Verdict()

    def _timing(self, policy: Policy) -> Verdict:
        outlasts = not self.horizon.average and len(self.scripts.weights) > self.log.step.max() + 1
        if outlasts and self.log.roles.time in policy.reads:
            return Verdict(
                "weak", "The policy reads the time, which starts again after the last logged step."
            )
        return Verdict()

    def _support(self, returns: Returns, weights: Weights, observed: np.ndarray) -> Verdict:
        features, actions = (np.concatenate(part) for part in zip(*returns.visited, strict=True))
        return worst(
            judge_actions(self.replay.logging.familiarity(features, actions), np.ones(len(actions))),
            judge_weights(weights.unshrunk, observed, self.blocks, weights.beyond),
        )

    def _logged_average(self) -> Scores:
        outcome = np.where(np.isnan(self.log.outcome), self.replay.dynamics.expected[:, 0], self.log.outcome)
        share = self.weight / self.weight.sum()
        value = float(share @ np.nan_to_num(outcome))
        return Scores(value, share * np.nan_to_num(outcome - value))

    def _by_unit(self, returns: Returns) -> dict[str, float]:
        earned, share = returns.rows
        return unit_means(self.log, self.scripts.weights.sum() * earned / np.maximum(share, 1e-300), share)

    def _backtest(self) -> dict[str, float]:
        """Forecasts of held-out blocks from their first states and the logged actions alone."""
        log, steps = self.log, min(BACKTEST_STEPS, int(self.log.step.max()) + 1)
        scripts = Scripts.in_stretches(log, steps, run_up=0)
        fold = self.replay.dynamics.fit.design.fold[np.searchsorted(log.frame, scripts.frames[:, 0])]
        rows_each = len(log) / (log.frame[-1] + 1) * steps
        some = scripts.take(np.flatnonzero(fold == fold[0])[: int(SHARED_ROWS / rows_each) + 1])
        played = list(self.replay.play({LOGGED: None}, some, int(fold[0]), 0, surprises=False))
        rows = np.concatenate([step.stage.rows for step in played])
        forecast, observed = np.concatenate([step.outcome for step in played]), log.outcome[rows]
        counted = np.concatenate([some.counts[step.stage.rollout, step.time] for step in played])
        known = np.isfinite(observed) & log.scored[rows] & counted
        error = (forecast - observed)[known] if known.any() else np.zeros(1)
        return {
            "steps": steps,
            "r_squared": float(1 - np.mean(error**2) / log.outcome_scale[1] ** 2),
            "mean_error": float(error.mean()),
        }
