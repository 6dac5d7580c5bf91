"""What the three estimators have in common."""

from collections.abc import Mapping
from typing import Protocol, Self

from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.estimators.findings import Findings
from knockon.options import Options
from knockon.policies import Policy


class Estimator(Protocol):
    """Its models hold no rows, so they can be sent to workers. It keeps them beside the data, laid out for
    them."""

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options) -> Self:
        """All that does not depend on the policy."""

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        """An `Influence` for each policy and for `logged`, with its overlap.

        It leaves the estimator as it was.
        """
