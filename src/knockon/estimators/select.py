"""The automatic choice of estimator.

| Log | `auto` takes |
|---|---|
| A launch that is seldom withdrawn, with untreated rows before and beside it | Imputation |
| One-shot, or a horizon of one step | One-shot |
| A graph, a lone trajectory, or a declared washout, carry-over or exogenous state, with episodes that all end
together or never | Rollouts |
| Any other in which the state and the action nearly decide the next step | A learned simulator |
| Any other with such episodes, and plain carry-over that the state does not show | Rollouts |
| Any other | Fitted Q; the simulator for a policy whose Q is too intricate |

Spillovers travel a hop a step, which a local Q misses; and a lone trajectory may hide carry-over.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.findings import Findings
from knockon.estimators.fitted_q.estimator import FittedQEstimator
from knockon.estimators.fitted_q.model_based import ModelBasedEstimator
from knockon.estimators.launch.estimator import LaunchEstimator
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.protocol import Estimator, Fitter
from knockon.estimators.rollout.estimator import RolloutEstimator
from knockon.estimators.rollout.model import require_replayable
from knockon.options import Options
from knockon.policies import Policy


def choose(data: Dataset, horizon: Horizon, options: Options) -> Fitter:
    named = _by_method(data.at_hand, horizon, options)
    if not data.assignment.launch or horizon.until_end:
        return named
    return (
        LaunchEstimator
        if options.method == options.weighting == "auto"
        else Anchoring(named, LaunchEstimator)
    )


def _by_method(log: Log, horizon: Horizon, options: Options) -> Fitter:
    if not log.sequential or horizon.steps == 1 or log.terminal[log.start].all():
        return OneShotEstimator
    if options.method == "model":
        require_replayable(log)
        return RolloutEstimator
    declared = options.washout or options.carry_over is not None or options.exogenous
    if log.replayable and (log.neighbours.kinds or len(log.episode_ids) == 1 or declared):
        return RolloutEstimator if options.method == "auto" else Anchoring(FittedQEstimator, RolloutEstimator)
    return ByEvidence if options.method == options.weighting == "auto" else FittedQEstimator


class ByEvidence:
    """Fitted Q, unless one step is nearly certain, or the correction for earlier actions would be large."""

    @staticmethod
    def fit(data: Dataset, horizon: Horizon, options: Options) -> Estimator:
        fitted = FittedQEstimator.fit(data, horizon, options)
        model = ModelBasedEstimator.beside(fitted)
        if (
            not (model and model.rules_out_carry_over)
            and options.history is None
            and fitted.plainly_misses_the_past
        ):
            return RolloutEstimator.fit(data, horizon, options)
        return model or fitted


class Anchoring(NamedTuple):
    named: Fitter
    anchor: Fitter

    def fit(self, data: Dataset, horizon: Horizon, options: Options) -> "Anchored":
        named = self.named.fit(data, horizon, options)
        vouched = replace(named, anchored=True) if isinstance(named, FittedQEstimator) else named
        return Anchored(vouched, self.anchor.fit(data, horizon, options))


class Anchored(NamedTuple):
    """A named method where another is sounder: its values, with intervals that allow that the other's are
    right."""

    named: Estimator
    anchor: Estimator

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        return self.named.score(policies, options).judged_by(self.anchor.score(policies, options))
