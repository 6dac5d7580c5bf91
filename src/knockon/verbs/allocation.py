"""Whom to treat: fit, search, and judge the answer beside a simple rule and other budgets."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from knockon.data.history import starting_rows
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.balance import Balance
from knockon.inference.blocks import unit_links
from knockon.learning.choosers import Allocator, FixedList, Scene
from knockon.learning.distil import Familiarity, distil, logged_extras, one_shot_lessons
from knockon.learning.learned import LEARNED, NONE, SIMPLE, CurvePoint, Learned, SimpleRule
from knockon.learning.menu import Menu
from knockon.learning.over_time import Rehearsal, Scripted
from knockon.learning.policy import LearnedPolicy
from knockon.learning.readable import commonest_level, readable_rule
from knockon.learning.search import BROAD, FULL, QUICK, SPARING, Problem, search
from knockon.learning.simulated import Simulated
from knockon.policies import Policy, as_policy
from knockon.verbs.one_shot import OneShotStudy
from knockon.verbs.rollouts import RolloutStudy
from knockon.verbs.trial import Trial

SAMPLED_ROWS, SPENDING_ROWS = 10_000, 1_000
MANY_UNITS = 300
CURVE_ROWS = 5_000
"""Past this many held-out rows, the curve's other limits get a shorter search."""
MOST_SIMULATED = 1_500_000
"""Past this many rows for one round of trials, a list over time comes from the small model."""
TOLLS = (0.3, 0.6, 0.8, 0.93)
"""Quantiles of the units' gains."""
MULTIPLES = (0.25, 0.5, 0.75, 1, 1.5, 2)
"""Of the user's limit, for the curve. With no limit, the last of them treats everyone."""
Answers = Callable[[float], Allocator | FixedList]
"""The chooser for any limit."""


def allocate(trial: Trial, menu: Menu, kind: str, curve: bool) -> Learned:
    log, options = trial.split.whole, trial.options
    answer = (_one_shot if trial.horizon.steps == 1 else _over_time)(trial, menu, kind)
    options.say("Searching for the best allocation")
    limits = _limits(log, menu) if curve else []
    names = {limit: f"limit {limit:g}" for limit in limits} | {menu.limit: LEARNED}
    policies = {name: trial.policy(answer(limit)) for limit, name in names.items()}
    policy, used = policies[LEARNED], _spending(trial.split.unseen, menu, policies)
    nobody = Scripted(lambda rows: menu.actions[np.zeros(len(rows), int)])
    simple = _simple(trial, policy, menu) if policy.kind == "rule" else None

    findings = trial.find({**policies, NONE: nobody, **({SIMPLE: simple[2]} if simple else {})})
    result, found = trial.result(findings), findings.policies
    points = (
        CurvePoint(limit, used[name], findings.estimate(found[name].minus(found[NONE]), options))
        for limit in limits
        for name in [names[limit]]
    )
    return Learned(
        policy,
        result,
        trial.split.summary,
        limit=menu.limit if np.isfinite(menu.limit) else None,
        used=used[LEARNED],
        simple=simple and SimpleRule(*simple[:2], result.contrast(LEARNED, SIMPLE)),
        curve=tuple(points),
    )


def _one_shot(trial: Trial, menu: Menu, kind: str) -> Answers:
    seen, log = trial.split.seen, trial.split.whole
    if log.sequential:
        seen, log = (starting_rows(part) for part in (seen, log))
    study, rng = OneShotStudy.of(seen, trial.options), trial.options.rng("distil")
    log, fit = study.log if study.fit.sections.split.loaders else log, study.fit
    familiar = Familiarity.of(fit, study.logging, menu).levels(log.features)
    lessons = one_shot_lessons(log, Balance(fit), menu, familiar, True, rng)
    allocator = distil(
        log, fit, lessons, menu, familiar, BROAD if np.bincount(log.frame).max() > MANY_UNITS else FULL, rng
    )
    if fit.design.units and log.space.discrete:
        extras = logged_extras(log, fit, allocator, trial.view.scene(log.rows))
        allocator = replace(allocator, ids=log.unit_ids.tolist(), extras=extras.own + extras.others)
    if kind != "list":
        others = (
            replace(allocator, effort=SPARING) if trial.split.unseen.extent[0] > CURVE_ROWS else allocator
        )
        return lambda limit: (allocator if limit == menu.limit else others).within(limit)
    scene = _list_scene(trial, log)
    return lambda limit: allocator.within(limit).as_list(scene)


def _over_time(trial: Trial, menu: Menu, kind: str) -> Answers:
    """Under `auto`, the model's rollouts choose between the best list and the reactive rule."""
    log, rng = trial.split.whole, trial.options.rng("distil")
    study = RolloutStudy.of(trial.split.seen, trial.horizon, trial.options)
    replay, fit, scripts = study.replay, study.fit, study.model.scripts(study.fit.sections.sample)
    log, order = study.log if fit.sections.split.loaders else log, rng.permutation(len(scripts))
    rehearsal = Rehearsal(log, trial.view, menu, trial.horizon, Balance(fit), replay, scripts, order)
    familiar = Familiarity.of(fit, replay.logging, menu).levels(fit.design.features)
    trial.options.say("Trying allocations on the fitted dynamics")
    allocator = distil(log, fit, rehearsal.lessons(familiar, rng), menu, familiar, QUICK, rng)
    scene = _list_scene(trial, log)
    allocator, reactive = _best_toll(trial, allocator, scene, rehearsal)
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

    if kind == "auto" and rehearsal.value(trial.policy(best_list(menu.limit))) < reactive:
        return allocator.within
    return best_list


def _best_toll(
    trial: Trial, allocator: Allocator, scene: Scene, rehearsal: Rehearsal
) -> tuple[Allocator, float]:
    """The response misses effects that travel far. A flat toll, chosen on rollouts, stands in for them."""
    gains = allocator.responses(scene).score(np.zeros(len(scene.rows), np.intp))[1][:, 1:].max(axis=1)
    tolled = [allocator.tolled(toll) for toll in (0, *np.quantile(gains, TOLLS))]
    values = [rehearsal.value(trial.policy(each)) for each in tolled]
    return tolled[int(np.argmax(values))], max(values)


def _list_scene(trial: Trial, log: Log) -> Scene:
    """Enough frames to choose a list on, with the units numbered as in `log`."""
    return trial.view.scene(log.rows.take(_some_frames(log, max(SAMPLED_ROWS, 10 * len(log.unit_ids)))))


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


def _simple(trial: Trial, policy: LearnedPolicy, menu: Menu) -> tuple[str, object, Policy] | None:
    """The readable rule, the label that it treats with, and its policy; None if SQL cannot say it."""
    log = trial.split.whole.take(_some_frames(trial.split.whole, SAMPLED_ROWS))
    scene = trial.view.scene(log.rows)
    levels = menu.levels(policy.chooser.choose(scene))
    rule = readable_rule(log, menu, levels, scene.eligible, trial.view.eligible)
    used = [0, commonest_level(levels)]
    treated = policy.labelled(menu.actions[used]).tolist()[1]
    try:
        simple = as_policy(rule, log, treated)
        given = menu.levels(simple.decide(log.rows).draw(trial.options.rng("draws")))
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
