"""Whom to treat: fit, search, and judge the answer beside a simple rule and other budgets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from knockon.data.assignment.blocks import unit_links
from knockon.data.history import HISTORIES
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.rollout.estimator import RolloutEstimator
from knockon.learning.allocation.over_time import Rehearsal, Scripted
from knockon.learning.allocation.readable import commonest_level, readable_rule
from knockon.learning.allocation.simulated import Simulated
from knockon.learning.judge import Judge
from knockon.learning.policy.allocators import Allocator, FixedList
from knockon.learning.policy.learned import LearnedPolicy
from knockon.learning.policy.scene import Scene
from knockon.learning.policy.search import BROAD, FULL, QUICK, SPARING, Effort, Problem, search
from knockon.nuisance.response.distil import distil, imitate_overlap, logged_effects, one_shot_lessons
from knockon.nuisance.response.surrogate import Surrogate
from knockon.nuisance.riesz import Riesz
from knockon.policies import Policy, as_policy
from knockon.policies.menu import Menu
from knockon.results.learned import LEARNED, NONE, SIMPLE, CurvePoint, Learned, SimpleRule

SAMPLED_ROWS, SPENDING_ROWS = 10_000, 1_000
MANY_UNITS = 300
CURVE_ROWS = 5_000
"""Past this many held-out rows, the curve's other limits get a shorter search."""
MOST_SIMULATED = 1_500_000
"""Past this many rows for one round of trials, a list over time comes from the small model."""
SHADOW_PRICES = (0.3, 0.6, 0.8, 0.93)
"""Quantiles of the units' gains."""
MULTIPLES = (0.25, 0.5, 0.75, 1, 1.5, 2)
"""Of the user's limit, for the curve. With no limit, the last of them treats everyone."""
Answers = Callable[[float], Allocator | FixedList]
"""The chooser for any limit."""


def allocate(judge: Judge, menu: Menu, kind: str, curve: bool) -> Learned:
    log, options = judge.split.whole, judge.options
    answer = (_one_shot if judge.horizon.steps == 1 else _over_time)(judge, menu, kind)
    options.say("Searching for the best allocation")
    limits = _limits(log, menu) if curve else []
    names = {limit: f"limit {limit:g}" for limit in limits} | {menu.limit: LEARNED}
    policies = {name: judge.policy(answer(limit)) for limit, name in names.items()}
    policy, used = policies[LEARNED], _spending(judge.split.unseen.at_hand, menu, policies)
    nobody = Scripted(lambda rows: menu.actions[np.zeros(len(rows), int)])
    simple = _simple(judge, policy, menu) if policy.kind == "rule" else None

    findings = judge.score({**policies, NONE: nobody, **({SIMPLE: simple[2]} if simple else {})})
    result, found = judge.result(findings), findings.policies
    points = (
        CurvePoint(limit, used[name], findings.estimate(found[name] - found[NONE], options))
        for limit in limits
        for name in [names[limit]]
    )
    return Learned(
        policy,
        result,
        judge.split.summary,
        limit=menu.limit if np.isfinite(menu.limit) else None,
        used=used[LEARNED],
        simple=simple and SimpleRule(*simple[:2], result.contrast(LEARNED, SIMPLE)),
        curve=tuple(points),
    )


def _one_shot(judge: Judge, menu: Menu, kind: str) -> Answers:
    study, rng = (
        OneShotEstimator.fit(judge.split.seen, judge.horizon, judge.options),
        judge.options.rng("distil"),
    )
    log, fit = judge.split.whole, study.outcome
    log = (
        study.log
        if fit.sections.data.is_large
        else log.take(np.flatnonzero(log.start))
        if log.sequential
        else log
    )
    familiar = fit.open_actions(menu.actions)(fit.design.features)
    surrogate = distil(log, fit, one_shot_lessons(log, study.riesz, menu, familiar, True, rng), menu, rng)
    allocator = _allocator(
        log, menu, surrogate, familiar, BROAD if np.bincount(log.frame).max() > MANY_UNITS else FULL, rng
    )
    if fit.design.repeats and log.space.discrete:
        extras = logged_effects(log, fit, menu, allocator.responses(judge.view.scene(log.rows)))
        allocator = replace(allocator, ids=log.unit_ids.tolist(), extras=extras.own + extras.others)
    if kind != "list":
        others = (
            replace(allocator, effort=SPARING) if judge.split.unseen.extent[0] > CURVE_ROWS else allocator
        )
        return lambda limit: (allocator if limit == menu.limit else others).within(limit)
    scene = _list_scene(judge, log)
    return lambda limit: allocator.within(limit).as_list(scene)


def _over_time(judge: Judge, menu: Menu, kind: str) -> Answers:
    """Under `auto`, the model's rollouts choose between the best list and the reactive rule."""
    log, rng = judge.split.whole, judge.options.rng("distil")
    # The search sees no correction, so its model must remember more.
    study = RolloutEstimator.fit(judge.split.seen, judge.horizon, judge.options, HISTORIES[-1])
    replay, fit, paths = study.replay, study.outcome, study.model.paths(study.outcome.sections.sample)
    log, order = study.log if fit.sections.data.is_large else log, rng.permutation(len(paths))
    rehearsal = Rehearsal(log, judge.view, menu, judge.horizon, Riesz(fit), replay, paths, order)
    familiar = fit.open_actions(menu.actions)(fit.design.features)
    judge.options.say("Trying allocations on the fitted dynamics")
    allocator = _allocator(
        log, menu, distil(log, fit, rehearsal.lessons(familiar, rng), menu, rng), familiar, QUICK, rng
    )
    scene = _list_scene(judge, log)
    allocator, reactive = _best_shadow_price(judge, allocator, scene, rehearsal)
    if kind == "rule" or not log.roles.unit:
        return allocator.within
    links = unit_links(log)
    objective, allowed = Simulated(rehearsal.lists, links, len(menu)), allocator.usually_allowed(scene)

    @cache
    def best_list(limit: float) -> FixedList:
        if Simulated.trials(links) * len(menu) * rehearsal.rows_per_rollout > MOST_SIMULATED:
            return allocator.within(limit).as_list(scene)
        problem = Problem(np.zeros(len(allowed), int), allowed, menu.costs, limit)
        levels = search(objective, problem, SPARING if limit == menu.limit else QUICK)
        return FixedList.of(replace(menu, limit=limit), log.unit_ids, levels)

    if kind == "auto" and rehearsal.value(judge.policy(best_list(menu.limit))) < reactive:
        return allocator.within
    return best_list


def _allocator(
    log: Log, menu: Menu, surrogate: Surrogate, familiar: np.ndarray, effort: Effort, rng: np.random.Generator
) -> Allocator:
    return Allocator(
        menu, surrogate, imitate_overlap(log.features, familiar, rng), effort, [], np.zeros((0, len(menu)))
    )


def _best_shadow_price(
    judge: Judge, allocator: Allocator, scene: Scene, rehearsal: Rehearsal
) -> tuple[Allocator, float]:
    """The response misses effects that travel far. A shadow price, chosen on rollouts, stands in for them."""
    gains = allocator.responses(scene).score(np.zeros(len(scene.rows), np.intp))[1][:, 1:].max(axis=1)
    priced = [allocator.priced(shadow_price) for shadow_price in (0, *np.quantile(gains, SHADOW_PRICES))]
    values = [rehearsal.value(judge.policy(each)) for each in priced]
    return priced[int(np.argmax(values))], max(values)


def _list_scene(judge: Judge, log: Log) -> Scene:
    """Enough frames to choose a list on, with the units numbered as in `log`."""
    return judge.view.scene(log.rows.take(_some_frames(log, max(SAMPLED_ROWS, 10 * len(log.unit_ids)))))


def _limits(log: Log, menu: Menu) -> list[float]:
    everyone = np.bincount(log.frame).max() * menu.costs.max()
    middle = min(menu.limit, everyone) if np.isfinite(menu.limit) else everyone / MULTIPLES[-1]
    least = menu.costs[menu.costs > 0].min(initial=np.inf)
    if not np.isfinite(least):
        return []
    limits = {
        min(round(middle * multiple / least) * least, everyone) for multiple in MULTIPLES if multiple != 1
    }
    return sorted(
        float(limit) for limit in limits | {menu.limit if np.isfinite(menu.limit) else round(middle)} if limit
    )


def _simple(judge: Judge, policy: LearnedPolicy, menu: Menu) -> tuple[str, object, Policy] | None:
    """The readable rule, the label that it treats with, and its policy; None if SQL cannot say it."""
    log = judge.split.whole.take(_some_frames(judge.split.whole, SAMPLED_ROWS))
    scene = judge.view.scene(log.rows)
    levels = menu.levels(policy.chooser.choose(scene))
    rule = readable_rule(log, menu, levels, scene.eligible, judge.view.eligible)
    used = [0, commonest_level(levels)]
    treated = policy.labelled(menu.actions[used]).tolist()[1]
    try:
        simple = as_policy(rule, log, treated)
        given = menu.levels(simple.decide(log.rows).draw(judge.options.rng("draws")))
    except InputError:
        return None
    return (rule, treated, simple) if np.isin(given, used).all() else None


def _some_frames(log: Log, rows: int) -> np.ndarray:
    """The rows of evenly spaced frames: about this many in all."""
    frames = int(log.frame[-1]) + 1
    kept = np.linspace(0, frames - 1, int(np.ceil(frames * min(1, rows / len(log))))).round()
    return np.flatnonzero(np.isin(log.frame, kept))


def _spending(log: Log, menu: Menu, policies: Mapping[str, LearnedPolicy]) -> dict[str, float]:
    """What each policy spends in a frame, on average over some of the log's."""
    rows = log.rows.take(_some_frames(log, SPENDING_ROWS))
    levels = {
        name: menu.levels(policy.chooser.choose(policy.view.scene(rows))) for name, policy in policies.items()
    }
    return {name: float(menu.costs[each].sum() / len(np.unique(rows.frame))) for name, each in levels.items()}
