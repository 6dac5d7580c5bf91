"""The automatic choice of estimator.

| Log | `auto` takes |
|---|---|
| A launch that is never withdrawn, with untreated rows before and beside it | Imputation |
| One-shot, or a horizon of one step | One-shot |
| A graph, a lone trajectory or a washout, with episodes that all end together or never | Rollouts |
| Any other | Fitted Q |

Spillovers travel a hop a step, which a local Q misses; and a lone trajectory may hide carry-over.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.estimators.findings import Findings
from knockon.estimators.fitted_q.estimator import FittedQEstimator
from knockon.estimators.launch.estimator import LaunchEstimator
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.protocol import Estimator
from knockon.estimators.rollout.estimator import RolloutEstimator
from knockon.estimators.rollout.model import replayable, require_replayable
from knockon.options import Options
from knockon.policies import Policy


def choose(data: Dataset, horizon: Horizon, options: Options) -> type[Estimator]:
    log = data.at_hand
    if data.assignment.launch and options.method == "auto" and options.weighting == "auto":
        return LaunchEstimator
    if not log.sequential or horizon.steps == 1 or log.terminal[log.start].all():
        return OneShotEstimator
    if options.method == "model":
        require_replayable(log)
        return RolloutEstimator
    if replayable(log) and (log.neighbours.kinds or len(log.episode_ids) == 1 or options.washout > 0):
        return RolloutEstimator if options.method == "auto" else Anchored
    return FittedQEstimator


@dataclass(frozen=True, eq=False)
class Anchored:
    """Fitted Q where rollouts are sounder: its values, with intervals that allow that theirs are right."""

    local: FittedQEstimator
    anchor: RolloutEstimator

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options) -> Self:
        return cls(
            FittedQEstimator.fit(data, horizon, options, anchored=True),
            RolloutEstimator.fit(data, horizon, options),
        )

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        return self.local.score(policies, options).judged_by(self.anchor.score(policies, options))
