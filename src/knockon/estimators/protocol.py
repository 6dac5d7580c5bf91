"""What every estimator offers: one fit, and then any number of policies."""

from collections.abc import Mapping
from typing import Protocol

from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.estimators.findings import Findings
from knockon.options import Options
from knockon.policies import Policy


class Estimator(Protocol):
    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        """Each policy's influence function and verdict, with `logged` last."""


class Fitter(Protocol):
    """An estimator's class."""

    def fit(self, data: Dataset, horizon: Horizon, options: Options) -> Estimator:
        """All the work that no policy changes."""
