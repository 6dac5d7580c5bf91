"""From an estimator to `Effects`. The total is a contrast of policies, as `evaluate` gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knockon.data.actions import Labels
from knockon.data.codes import as_text
from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.data.rows import Rows
from knockon.estimators.effects.launch import launch_parts
from knockon.estimators.effects.one_shot import one_shot_parts
from knockon.estimators.effects.parts import NO_GRAPH, Parts
from knockon.estimators.effects.shares import design_shares
from knockon.estimators.findings import Finding, Findings
from knockon.estimators.launch.estimator import LaunchEstimator
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.protocol import Estimator
from knockon.estimators.select import Anchored
from knockon.estimators.wording import assignment_of, caveats_of, estimand, sample_note
from knockon.inference.overlap import Verdict
from knockon.options import Options
from knockon.policies import Decision
from knockon.results.effects import Effects, ExposurePoint, PerNeighbour

MIXED = Finding(
    None,
    Verdict(
        "unsupported",
        "Over time each action lingers into later steps, and cannot be set apart. Use "
        "horizon=1 for the first step.",
    ),
)
MOST_ARMS = 8


class Asked(NamedTuple):
    arms: tuple[int, int]
    """The codes of untreated and treated."""
    shares: tuple[float, ...] | None


@dataclass(frozen=True)
class Lottery:
    """Each row gets the second arm with the chance `share`, and else the first."""

    arms: tuple[int, int]
    share: float
    labels: int
    reads: frozenset[str] = frozenset()

    def decide(self, rows: Rows) -> Decision:
        if self.share in (0, 1):
            return Decision(np.full(len(rows), self.arms[int(self.share)], np.int32))
        chances = np.zeros((len(rows), self.labels))
        chances[:, self.arms] = 1 - self.share, self.share
        return Decision(probabilities=chances)


def find_effects(
    estimator: Estimator, data: Dataset, horizon: Horizon, asked: Asked, options: Options
) -> Effects:
    log, (off, on) = data.at_hand, asked.arms
    assert isinstance(log.space, Labels)
    labels, linked = list(map(as_text, log.space.labels)), bool(log.neighbours.kinds)
    shares = asked.shares or design_shares(log, on)
    policies = {_name(share): Lottery(asked.arms, share, len(labels)) for share in shares}
    others = [code for code in range(len(labels)) if code != off] if 2 < len(labels) <= MOST_ARMS else []
    findings = estimator.score(policies, options)
    overall, parts = (
        {share: findings.policies[_name(share)] for share in shares},
        _parts(estimator, asked.arms, shares, options),
    )
    notes, whom, averaged = (
        data.notes + caveats_of(log, options) + findings.notes,
        "units",
        "the average unit",
    )

    def compared(found: Mapping[float, Finding]) -> tuple[float, float]:
        """The lowest and highest shares that the log supports, unless the user chose them."""
        kept = [
            share
            for share, each in found.items()
            if each.verdict.status != "unsupported" or options.extrapolate
        ]
        kept = kept if len(kept) > 1 and not asked.shares else list(found)
        return min(kept), max(kept)

    low, high = compared(overall)
    total, direct = overall[high] - overall[low], parts.direct[None]
    whole = (low, high) == (min(shares), max(shares)) and total.verdict.status != "unsupported"
    if parts.treatable and not whole:
        overall, whom = dict(parts.treatable.values), "treatable units"
        averaged = "a treatable unit" + ", or one with such a neighbour" * linked
        low, high = compared(overall)
        total = parts.treatable.among_reached(overall[high] - overall[low])
    elif not linked and (low, high) == (0, 1) and parts.values:
        direct = total
    if parts.treatable and (linked or not whole):
        notes += (parts.treatable.note,)
    few, many = (
        compared({share: parts.values["untreated", share] for share in shares})
        if parts.values and linked
        else (low, high)
    )

    def point(share: float) -> ExposurePoint:
        everyone = findings.estimate(overall[share], options, findings.limits)
        if not parts.values:
            return ExposurePoint(share, everyone)
        without, given = (
            findings.estimate(parts.values[own, share], options, findings.limits)
            for own in ("untreated", "treated")
        )
        return ExposurePoint(share, everyone, without, given, findings.estimate(parts.direct[share], options))

    def comparing(pair: tuple[float, float], whom: str) -> str:
        why = "" if asked.shares else ", the widest range that the log supports"
        return (
            f"all {whom} against none"
            if pair == (0, 1)
            else f"{pair[1]:.0%} of {whom} against {pair[0]:.0%}{why}"
        )

    near = "its treatable neighbours" if parts.treatable else "its neighbours"
    named = f" Treated is {labels[on]!r}, and untreated {labels[off]!r}." * (len(labels) > 2)
    meanings = {
        "direct": "On a unit, of treating it" + "; its neighbours stay as logged" * linked + ".",
        "spillover": f"On an untreated unit, of treating {comparing((few, many), near)}."
        if linked
        else "Of treating others.",
        "total": f"On {averaged}, of treating {comparing((low, high), whom)}"
        + ", at every step" * (horizon.steps != 1)
        + f".{named}",
        "on_treated": "On a treated row, of what was done against treating no one.",
        "per_neighbour": "On a unit, of one more treated neighbour."
        if linked
        else "Of one more unit treated.",
        "any_neighbour": "On a unit with treated neighbours, against having none."
        if linked
        else "Of any other unit treated.",
    }
    one_more = [findings.estimate(each, options) for each in parts.per_neighbour or [Finding(None, NO_GRAPH)]]
    kinds = log.graph.kinds if log.graph and not log.neighbours.shared else ("neighbour",)
    subject = estimand(data, horizon, findings)
    plain = replace(
        findings, plain=findings.plain and (findings.plain[0], findings.plain[1] and findings.plain[1] * -1)
    )
    return Effects(
        subject.replace(", had the policy been followed throughout", "").replace(
            " had the policy been followed throughout", ""
        )
        if parts.values
        else subject,
        options.level,
        findings.estimate(direct, options),
        findings.estimate(parts.spillover(few, many), options),
        findings.estimate(total, options),
        meanings,
        {"total": (low, high)} | ({"spillover": (few, many)} if parts.values else {}),
        tuple(map(point, shares)),
        parts.by_unit,
        notes + sample_note(data, "Each unit's effects come") * bool(parts.by_unit),
        findings.diagnostics,
        on_treated=findings.estimate(parts.on_treated, options),
        per_neighbour=PerNeighbour.of(one_more[0], dict(zip(kinds, one_more[1:], strict=False))),
        any_neighbour=findings.estimate(parts.any_neighbour, options),
        since_launch={step: findings.estimate(each, options) for step, each in parts.since_launch.items()},
        by_arm=_by_arm(estimator, findings, off, others, labels, options),
        plain=plain.plain_estimate(options) if (low, high, whom) == (0, 1, "units") else None,
        assignment=assignment_of(data),
        linked=linked,
    )


def _name(share: float) -> str:
    return f"chance({share:g})" if share % 1 else str(bool(share))


def _parts(estimator: Estimator, arms: tuple[int, int], shares: tuple[float, ...], options: Options) -> Parts:
    estimator = estimator.anchor if isinstance(estimator, Anchored) else estimator
    if isinstance(estimator, OneShotEstimator):
        return one_shot_parts(estimator, arms, shares, options)
    if isinstance(estimator, LaunchEstimator):
        return launch_parts(estimator, arms, shares)
    return Parts({}, {None: MIXED}, lambda *_: MIXED, MIXED, [MIXED], MIXED)


def _by_arm(
    estimator: Estimator, findings: Findings, off: int, others: list[int], labels: list[str], options: Options
) -> dict:
    """All units on each arm, against all untreated."""
    if not others:
        return {}
    found = estimator.score(
        {str(code): Lottery((off, code), 1, len(labels)) for code in (off, *others)}, options
    ).policies
    return {labels[code]: findings.estimate(found[str(code)] - found[str(off)], options) for code in others}
