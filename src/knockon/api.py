"""What would each policy have earned?"""

from collections.abc import Mapping

from knockon.data.actions import Label
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.select import find
from knockon.estimators.wording import caveats_of, estimand
from knockon.options import Method, Options, Pooling, Progress, Scheduler, Weighting
from knockon.policies import Rule, as_policies
from knockon.results.estimates import Result


def evaluate(
    log: Log,
    policies: Mapping[str, Rule],
    *,
    discount: float = 1.0,
    horizon: int | str | None = None,
    method: Method = "auto",
    neighbours: Pooling = "deepset",
    weighting: Weighting = "auto",
    hops: int = 1,
    history: int | None = None,
    washout: int = 0,
    treated: Label | None = None,
    extrapolate: bool = False,
    level: float = 0.95,
    seed: int = 0,
    progress: Progress = None,
    scheduler: Scheduler = None,
) -> Result:
    """Estimate the outcome per scored unit had all units followed each policy, with intervals.

    `policies` maps names to rules. The result also holds `logged`, and every paired contrast.
    """
    options = Options(
        method, neighbours, weighting, hops, history, washout, extrapolate, level, seed, progress, scheduler
    )
    span = Horizon.of(log, discount, horizon)
    findings = find(log, as_policies(policies, log, treated), span, options)
    return findings.result(estimand(log, span, findings), log.notes + caveats_of(log, options), options)
