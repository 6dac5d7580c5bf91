"""The effects of a launch: on the treated, by time since launch, and through neighbours."""

from dataclasses import replace

import numpy as np

from knockon.data.codes import combine, renumber
from knockon.estimators.effects.parts import NO_GRAPH, Parts
from knockon.estimators.findings import Finding
from knockon.estimators.launch.estimator import LaunchEstimator
from knockon.estimators.launch.imputation import Projection
from knockon.inference.overlap import Verdict, worst

LEADS, LAGS = 20, 200
COHORT = 3
"""A cohort of this many blocks gets a mean effect of its own at each age."""
WITHDRAWN = Verdict(
    "unsupported", "The log withdraws this action and never starts it. Name the other as `treated`."
)


def launch_parts(estimator: LaunchEstimator, arms: tuple[int, int], shares: tuple[float, ...]) -> Parts:
    log, launch, neighbours = estimator.log, estimator.launch, estimator.neighbours
    off, on = log.space.encode(np.array(arms)) - log.space.encode(launch.baseline[None])
    weight, linked = estimator.counted / estimator.counted.sum(), (neighbours.degree > 0)[:, :, None]
    logged = log.space.encode(log.actions) - log.space.encode(launch.baseline[None])
    near = neighbours.mean(logged)

    def columns(own: np.ndarray, share: float | None) -> np.ndarray:
        heard = near if share is None else linked * (off + share * (on - off))
        return estimator.columns(np.broadcast_to(own, logged.shape), heard)

    def gain(change: np.ndarray, among: np.ndarray | np.bool_ = np.True_) -> Finding:
        rows = weight * among
        return estimator.gain(rows @ change / rows.sum()) if rows.any() else Finding(None, NO_GRAPH)

    def value(own: np.ndarray, share: float) -> Finding:
        found, base = gain(columns(own, share)), estimator.untreated
        return Finding(
            found.influence and base.influence and base.influence + found.influence,
            worst(found.verdict, base.verdict),
        )

    def one_more(kinds: np.ndarray) -> Finding:
        """A neighbour drawn at random is treated against not, the others as logged."""
        degree = neighbours.unweighted.degree * kinds
        change = np.zeros_like(estimator.as_logged)
        for kind in np.flatnonzero(kinds):
            step = (
                (np.arange(len(kinds)) == kind)[:, None]
                * (on - off)
                / np.maximum(degree[:, kind], 1)[:, None, None]
            )
            share = np.abs(near[:, kind]).sum(axis=1)[:, None]
            more, same, fewer = (estimator.columns(logged, near + each * step) for each in (1, 0, -1))
            change += (degree[:, kind] / np.maximum(degree.sum(axis=1), 1))[:, None] * (
                (1 - share) * (more - same) + share * (same - fewer)
            )
        return gain(change, degree.any(axis=1))

    treated = (log.actions == arms[1]) * estimator.usable
    gap_residual, kinds = _gap_residual(estimator), np.eye(neighbours.kinds)
    return Parts(
        {
            (name, share): value(own, share)
            for share in shares
            for name, own in (("untreated", off), ("treated", on))
        },
        {share: gain(columns(on, share) - columns(off, share)) for share in (None, *shares)},
        lambda low, high: gain(columns(off, high) - columns(off, low), linked.any(axis=(1, 2))),
        estimator.checked(treated / treated.sum(), gap_residual)
        if treated.any()
        else Finding(None, WITHDRAWN),
        [one_more(each) for each in (kinds.sum(axis=0), *kinds)] if neighbours.kinds else [],
        gain(estimator.as_logged - estimator.columns(logged, 0 * near), launch.exposed),
        _since_launch(estimator, treated, gap_residual),
    )


def _gap_residual(estimator: LaunchEstimator) -> np.ndarray:
    """Each gap less the mean of its cohort and age.

    Small cohorts share a smooth curve, which errs on the wide side.
    """
    launch, block, usable = estimator.launch, estimator.dependence.block, estimator.usable
    cell = np.where(launch.treated, combine(renumber(launch.start)[0], estimator.age) + 1, 0)
    first = np.unique(combine(cell, block)[usable > 0], return_index=True)[1]
    large = (np.bincount(cell[usable > 0][first], minlength=cell.max() + 1) >= COHORT)[cell] & launch.treated
    rest, age = (launch.treated & ~large)[:, None], estimator.age[:, None] / (estimator.age.max() + 1)
    columns = np.hstack([estimator.as_logged, rest, rest * age, rest * np.sqrt(age)])
    return Projection([renumber(cell * large)[0]], columns, usable).adjusted(estimator.imputation.gaps, block)


def _since_launch(
    estimator: LaunchEstimator, treated: np.ndarray, gap_residual: np.ndarray
) -> dict[int, Finding]:
    """Each placebo holds out the rows of its own lead, so that they do not predict themselves (Liu, Wang and
    Xu 2024)."""
    since, usual, found = estimator.launch.since, estimator.imputation, {}
    for lead in range(-LEADS, 0) if treated.any() else ():
        held = (since == lead) & (usual.clean > 0)
        other = replace(usual, clean=usual.clean * ~held)
        if (weights := estimator.counted * held * other.imputable).any():
            lone = len(np.unique(usual.block[weights > 0])) == 1
            centred = (
                other.gaps
                if lone
                else Projection([0 * since], np.zeros((len(since), 0)), weights).adjusted(
                    other.gaps, usual.block
                )
            )
            found[lead] = Finding(other.mean_gap(weights / weights.sum(), centred))
    for age in np.unique(since[treated > 0])[:LAGS].tolist():
        weights = treated * (since == age)
        found[age] = estimator.checked(weights / weights.sum(), gap_residual)
    return found
