"""What does treating a unit do to it, and to its neighbours?"""

from collections.abc import Mapping

from knockon.data.actions import Label
from knockon.data.history import starting_rows
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.findings import Finding
from knockon.estimators.select import find, require_outcomes
from knockon.estimators.wording import caveats_of, estimand
from knockon.inference.overlap import Verdict
from knockon.options import Options, Pooling, Progress, Scheduler
from knockon.parallel import computing
from knockon.policies import as_policy
from knockon.policies.choices import Choices
from knockon.results.effects import Effects, ExposurePoint
from knockon.results.estimates import Estimate

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_MIXED = "Over time a unit's action and its neighbours' feed back on each other. Use horizon=1 to part them."


def effects(
    log: Log,
    *,
    discount: float = 1.0,
    horizon: int | str | None = None,
    neighbours: Pooling = "deepset",
    hops: int = 1,
    history: int | None = None,
    washout: int = 0,
    treated: Label | None = None,
    extrapolate: bool = False,
    level: float = 0.95,
    seed: int = 0,
    progress: Progress = None,
    scheduler: Scheduler = None,
) -> Effects:
    """The direct, spillover and total effects of treatment, by the share treated and by unit."""
    options = Options(
        "auto", neighbours, "auto", hops, history, washout, extrapolate, level, seed, progress, scheduler
    )
    span = Horizon.of(log, discount, horizon)
    if not log.space.discrete:
        raise InputError(
            "Effects compare treated with untreated, but the action is a number. "
            "Compare two doses with `evaluate`, or set `action_type` to labels."
        )
    switch = Choices("An effect", log.space, treated).switch
    if span.steps != 1:
        return _over_time(log, span, treated, options)
    if log.sequential:
        log = starting_rows(log)
    require_outcomes(log)

    from knockon.estimators.one_shot.effects import Spillovers  # it imports JAX, which waits for good input

    with computing():
        return Spillovers.of(log, switch, options).effects()


def widest(found: Mapping[float, Finding], options: Options) -> tuple[float, float]:
    """The lowest and highest shares that the log supports; none and all if it does not support two."""
    supported = [share for share, each in found.items() if each.verdict.status != "unsupported"]
    return (min(supported), max(supported)) if len(supported) > 1 and not options.extrapolate else (0.0, 1.0)


def comparing(shares: tuple[float, float], whom: str) -> str:
    if shares == (0, 1):
        return f"all {whom} against none"
    return f"{shares[1]:.0%} of {whom} against {shares[0]:.0%}, the widest range that the log supports"


def _over_time(log: Log, horizon: Horizon, treated: Label | None, options: Options) -> Effects:
    rules = {share: f"chance({share})" if share % 1 else str(bool(share)) for share in SHARES}
    findings = find(log, {rule: as_policy(rule, log, treated) for rule in rules.values()}, horizon, options)
    found = {share: findings.policies[rule] for share, rule in rules.items()}
    low, high = shares = widest(found, options)
    mixed = Estimate(None, None, None, None, *Verdict("unsupported", _MIXED))
    return Effects(
        estimand(log, horizon, findings),
        options.level,
        mixed,
        mixed,
        findings.estimate(found[high].minus(found[low]), options),
        {
            "direct": "Of a unit's own treatment.",
            "spillover": "Of its neighbours' treatment.",
            "total": f"Of treating, at every step, {comparing(shares, 'units')}.",
        },
        {"total": shares},
        tuple(ExposurePoint(share, findings.estimate(each, options)) for share, each in found.items()),
        notes=log.notes + caveats_of(log, options) + findings.notes,
        diagnostics=findings.diagnostics,
    )
