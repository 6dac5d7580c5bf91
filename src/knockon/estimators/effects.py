"""What does treating a unit do to it, and to its neighbours? (Hudgens and Halloran 2008)"""

from collections.abc import Mapping

from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.estimators.findings import Finding
from knockon.estimators.one_shot.effects import SHARES, Spillovers
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.protocol import Estimator
from knockon.estimators.wording import caveats_of, estimand, sample_note
from knockon.options import Options
from knockon.policies import as_policy
from knockon.results.effects import Effects, ExposurePoint
from knockon.results.estimates import Estimate

_MIXED = "Over time a unit's action and its neighbours' feed back on each other. Use horizon=1 to part them."


def find_effects(
    estimator: Estimator, data: Dataset, horizon: Horizon, arms: tuple[int, int], options: Options
) -> Effects:
    """`arms` are the codes of untreated and treated.

    The total is a contrast of policies, as `evaluate` gives it.
    """
    rules = {share: f"chance({share})" if share % 1 else str(bool(share)) for share in SHARES}
    findings = estimator.score(
        {rule: as_policy(rule, data, options.treated) for rule in rules.values()}, options
    )
    overall, whom = {share: findings.policies[rule] for share, rule in rules.items()}, "units"
    notes, subject = (
        data.notes + caveats_of(data.at_hand, options) + findings.notes,
        estimand(data, horizon, findings),
    )
    if not isinstance(estimator, OneShotEstimator):
        low, high = shares = _widest(overall, options)
        mixed = Estimate(None, None, None, None, "unsupported", _MIXED)
        meanings = {"direct": "Of a unit's own treatment.", "spillover": "Of its neighbours' treatment."}
        meanings["total"] = f"Of treating, at every step, {_comparing(shares, whom)}."
        points = tuple(
            ExposurePoint(share, findings.estimate(each, options)) for share, each in overall.items()
        )
        total = findings.estimate(overall[high] - overall[low], options)
        return Effects(
            subject,
            options.level,
            mixed,
            mixed,
            total,
            meanings,
            {"total": shares},
            points,
            {},
            notes,
            findings.diagnostics,
        )

    parts = Spillovers.of(estimator, arms, options)
    if parts.notes and _widest(overall, options, otherwise=(0.5, 0.5)) != (0, 1):
        overall, whom = {share: parts.found["overall", share] for share in SHARES}, "treatable units"
    untreated = {share: parts.found["untreated", share] for share in SHARES}
    (few, many), (low, high) = (_widest(each, options) for each in (untreated, overall))

    alone = not (parts.notes or estimator.outcome.design.neighbours.kinds)
    direct = overall[1] - overall[0] if alone else parts.direct(None)

    def point(share: float) -> ExposurePoint:
        values = overall[share], untreated[share], parts.found["treated", share]
        everyone, without, given = (findings.estimate(each, options, findings.limits) for each in values)
        return ExposurePoint(share, everyone, without, given, findings.estimate(parts.direct(share), options))

    return Effects(
        subject.partition(" had the policy")[0].rstrip(",") + ".",
        options.level,
        findings.estimate(direct, options),
        findings.estimate(parts.among_exposed(untreated[many] - untreated[few]), options),
        findings.estimate(parts.among_all(overall[high] - overall[low]), options),
        {
            "direct": "On a unit, of treating it; its neighbours stay as logged.",
            "spillover": f"On an untreated unit, of treating {_comparing((few, many), 'its neighbours')}.",
            "total": f"On the average unit, of treating {_comparing((low, high), whom)}.",
        },
        {"spillover": (few, many), "total": (low, high)},
        tuple(map(point, SHARES)),
        parts.by_unit() if data.roles.unit else {},
        notes + parts.notes + sample_note(data, "Each unit's effects come") * bool(data.roles.unit),
        findings.diagnostics,
    )


def _widest(
    found: Mapping[float, Finding], options: Options, otherwise: tuple[float, float] = (0.0, 1.0)
) -> tuple[float, float]:
    """The lowest and highest shares that the log supports, if it supports two."""
    supported = [
        share for share, each in found.items() if each.verdict.status != "unsupported" or options.extrapolate
    ]
    return (min(supported), max(supported)) if len(supported) > 1 else otherwise


def _comparing(shares: tuple[float, float], whom: str) -> str:
    if shares == (0, 1):
        return f"all {whom} against none"
    return f"{shares[1]:.0%} of {whom} against {shares[0]:.0%}, the widest range that the log supports"
