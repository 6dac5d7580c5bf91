"""A unit's own action, set apart from its neighbours', for one-shot decisions."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from knockon.estimators.by_unit import unit_means
from knockon.estimators.effects.exposure import Exposure, edges_of
from knockon.estimators.effects.parts import NO_GRAPH, Parts, Treatable
from knockon.estimators.findings import Finding
from knockon.estimators.one_shot.estimator import SPLITS_GROUPS, OneShotEstimator
from knockon.estimators.one_shot.scores import Scenario
from knockon.inference.influence import Influence
from knockon.inference.overlap import Verdict, worst
from knockon.nuisance.behaviour.overlap import OpenActions
from knockon.nuisance.behaviour.propensity import chances
from knockon.nuisance.design.sections import Section, merged
from knockon.nuisance.prediction import Scorer, Target
from knockon.nuisance.response.distil import distil, logged_effects, one_shot_lessons
from knockon.options import Options
from knockon.policies import Decision
from knockon.policies.menu import Menu
from knockon.results.effects import UnitEffect

UNTREATABLE = Verdict(
    "unsupported",
    "The covariates settle every scored row's action. Leave out those that only record "
    "it or, if the actions were "
    "drawn at random, set `randomised`.",
)


@dataclass(frozen=True, eq=False)
class _Switch:
    """The scenarios, as each section of the log meets them."""

    menu: Menu
    """Untreated, treated, then any other labels."""
    open: OpenActions
    shares: tuple[float, ...]
    options: Options

    def treatable(self, section: Section) -> np.ndarray:
        """The rows that the log sometimes treats and sometimes does not. The rest stay as logged."""
        return np.logical_and(*self.open(section.design.features).T[:2])

    def reach(self, section: Section) -> "_Reach":
        design, treatable = section.design, self.treatable(section)
        exposed = _hears(section, treatable)
        every, own, heard, reached = (
            section.tally(design.weight * rows) for rows in (True, treatable, exposed, treatable | exposed)
        )
        return _Reach(every, own, heard, reached, int(treatable.sum()), len(treatable))

    def scenarios(self, section: Section) -> dict[Any, Scenario]:
        log, weight, treatable = section.log, section.design.weight, self.treatable(section)
        (untreated, treated), linked = self.menu.actions[:2], bool(section.design.neighbours.kinds)
        off, on = (np.where(treatable, action, log.actions) for action in (untreated, treated))
        chance, twin = chances(self.open.behaviour, section), cache(partial(Exposure.of, section))
        taken = chance[np.arange(len(log)), log.actions] if log.propensity is None else log.propensity

        def target(own: np.ndarray, heard: Decision | None, scorer: Scorer, among: np.ndarray) -> Target:
            rng = self.options.rng("draws" + section.name)
            return (
                twin().target(own, heard, None, rng, scorer, among)
                if heard and linked
                else scorer.target(Decision(own), among, rng)
            )

        def lottery(share: float | None) -> Decision:
            if share is None or share in (0, 1):
                return Decision(log.actions if share is None else on if share else off)
            return Decision(sampler=lambda rng: np.where(rng.random(len(log)) < share, on, off))

        found: dict[Any, Scenario] = {}
        for name, own in (("untreated", off), ("treated", on)):
            guess = weight * np.where(treatable, (log.actions == own) / taken, 1)
            for share in (None, *self.shares[: None if linked else 0]):
                found[name, share] = Scenario(weight, guess, partial(target, own, lottery(share)))

        among, nobody = weight * (log.actions == treated), np.full(len(log), untreated)
        odds = weight * (log.actions == untreated) * chance[:, treated] / chance[:, untreated]
        found["on_treated", True] = Scenario(among, among)
        found["on_treated", False] = Scenario(among, odds, partial(target, nobody, None))
        if linked:
            among = weight * _hears(section, (log.actions == treated) & treatable)
            spared = (weight - among) * _hears(section, treatable)
            found["any_neighbour", True] = Scenario(among, among)
            guess = spared * among.sum() / spared.sum() if spared.any() else among
            found["any_neighbour", False] = Scenario(
                among,
                guess,
                partial(target, log.actions, Decision(np.where(log.actions == treated, off, log.actions))),
            )
            found |= self._one_more(section, treatable, off, on)
        return found

    def _one_more(
        self, section: Section, treatable: np.ndarray, off: np.ndarray, on: np.ndarray
    ) -> dict[Any, Scenario]:
        """A treatable neighbour, drawn at random, is treated or not. The others stay as logged."""
        edges, kinds, log = edges_of(section), section.design.neighbours.kinds, section.log
        order, found = self.options.rng("neighbour" + section.name).permutation(len(edges.kind)), {}

        def target(twin: Any, action: np.ndarray, scorer: Scorer, among: np.ndarray) -> Target:
            return twin().target(
                log.actions, Decision(log.actions), action, self.options.rng("draws"), scorer, among
            )

        for kind in [None, *range(kinds if kinds > 1 else 0)]:
            eligible = order[(treatable[edges.sender] & ((edges.kind == kind) | (kind is None)))[order]]
            rows, first = np.unique(edges.receiver[eligible], return_index=True)
            among, twin = (
                section.design.weight * np.isin(np.arange(len(log)), rows),
                cache(partial(Exposure.of, section, eligible[first])),
            )
            for treated, action in enumerate((off, on)):
                found[("per_neighbour", kind), bool(treated)] = Scenario(
                    among, among, partial(target, twin, action)
                )
        return found


def _hears(section: Section, marked: np.ndarray) -> np.ndarray:
    return section.design.neighbours.total(marked[:, None] * 1.0).sum(axis=(1, 2)) > 1e-9


class _Reach(NamedTuple):
    """Tallies of the rows' weights, and then counts."""

    every: np.ndarray
    treatable: np.ndarray
    exposed: np.ndarray
    reached: np.ndarray
    treatable_rows: int
    rows: int

    def among(self, weight: np.ndarray, if_none: Verdict, contrast: Finding) -> Finding:
        """A contrast that is zero outside some rows, as a mean over those rows."""
        if not weight.any() or contrast.influence is None:
            return Finding(None, if_none)
        share = weight.sum() / self.every.sum()
        return Finding(
            contrast.influence / Influence(share, (weight - share * self.every) / self.every.sum()),
            contrast.verdict,
        )


def one_shot_parts(
    estimator: OneShotEstimator, arms: tuple[int, int], shares: tuple[float, ...], options: Options
) -> Parts:
    fit, log = estimator.outcome, estimator.log
    actions, kinds = (
        np.r_[arms, np.setdiff1d(log.actions, arms)].astype(np.int32),
        fit.design.neighbours.kinds,
    )
    switch = _Switch(
        Menu(actions, np.zeros(len(actions)), np.inf), fit.open_actions(actions), shares, options.portable()
    )
    options.say("Scoring the effects")
    scores, _, logged = estimator.measure(switch.scenarios)
    reach = merged(list(fit.sections.map(switch.reach, "Counting the treatable rows")))
    design = worst(estimator.design_verdict, estimator.lingering(logged))
    found = {
        key: Finding(each.influence, worst(design, each.support.judge(logged.even, fit.sections.dependence)))
        if np.isfinite(each.influence.value)
        else Finding(None, NO_GRAPH)
        for key, each in scores.items()
    }
    overall = {
        share: _mixed(share, *(found[own, share if kinds else None] for own in ("untreated", "treated")))
        for share in shares
    }
    whole = (
        Finding(None, SPLITS_GROUPS)
        if log.neighbours.kinds and not kinds and options.neighbours != "none"
        else None
    )
    values = {
        (own, share): whole if whole and share != (own == "treated") else found[own, share if kinds else None]
        for own in ("untreated", "treated")
        for share in (None, *shares)
    }
    direct = {
        share: whole
        or reach.among(reach.treatable, UNTREATABLE, values["treated", share] - values["untreated", share])
        for share in (None, *shares)
    }

    def contrast(name: Any, verdict: Verdict = Verdict()) -> Finding:  # noqa: B008
        if (name, True) not in found:
            return whole or Finding(None, NO_GRAPH)
        influence, own, _ = found[name, True] - found[name, False]
        return Finding(influence, worst(own, verdict))

    # Where own and neighbours' actions never differ, a step of one neighbour is too small for its own check
    # to tell.
    apart = (
        direct[None].verdict
        if direct[None].influence and direct[None].verdict.status == "unsupported"
        else Verdict()
    )
    one_more = [
        contrast(("per_neighbour", kind), apart) for kind in [None, *(range(kinds) if kinds > 1 else [None])]
    ]
    treated = fit.design.weight * (log.actions == arms[1])
    note = (
        f"The action could go either way on {reach.treatable_rows:,} of {reach.rows:,} rows. "
        "Only those count as treatable; the rest keep their logged action."
    )
    return Parts(
        values,  # type: ignore[arg-type]
        direct,
        lambda low, high: (
            whole
            or reach.among(reach.exposed, NO_GRAPH, values["untreated", high] - values["untreated", low])
        ),
        contrast("on_treated", estimator.overlap(Decision(np.full(len(log), arms[0])), options, treated)),
        one_more if log.neighbours.kinds else [],
        contrast("any_neighbour"),
        by_unit=_by_unit(estimator, switch) if log.roles.unit and not whole else {},
        treatable=Treatable(overall, partial(reach.among, reach.reached, UNTREATABLE), note)
        if reach.treatable_rows < reach.rows
        else None,
    )


def _mixed(share: float, untreated: Finding, treated: Finding) -> Finding:
    if share in (0, 1) or not (untreated.influence and treated.influence):
        return treated if share else untreated
    return Finding(
        untreated.influence * (1 - share) + treated.influence * share,
        worst(untreated.verdict, treated.verdict),
    )


def _by_unit(estimator: OneShotEstimator, switch: _Switch) -> dict[str, UnitEffect]:
    log, fit, menu, rng = estimator.log, estimator.outcome, switch.menu, switch.options.rng("distil")
    lessons = one_shot_lessons(log, estimator.riesz, menu, switch.open(fit.design.features), False, rng)
    responses = distil(log, fit, lessons, menu, rng).responses(log.features, fit.design.neighbours, log.frame)
    extras = (
        logged_effects(log, fit, menu, responses)
        if fit.design.repeats
        else np.zeros((2, len(log.unit_ids), 2))
    )
    responses.score(menu.levels(log.actions))
    gains = (
        np.diff(part[:, :2] + extra[log.unit, :2])[:, 0]
        for part, extra in zip((responses.own, responses.others), extras, strict=True)
    )
    own, others = (unit_means(log, gain, 1.0 * switch.treatable(fit.sections.sample)) for gain in gains)
    return {unit: UnitEffect(own[unit], others[unit]) for unit in own}
