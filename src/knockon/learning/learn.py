"""Which policy is best, and how good is it on data that its search never saw?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, get_args

from knockon.data.actions import Label
from knockon.data.codes import combine
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.inference.dependence import find_dependence
from knockon.learning.allocation.menu import Menu
from knockon.learning.fqi.settings import QSettings
from knockon.learning.holdout import Holdout
from knockon.learning.judge import Judge
from knockon.learning.view import View
from knockon.options import Options, Pooling, Progress, Scheduler, require_whole
from knockon.parallel import computing
from knockon.results.learned import LEARNED, Learned

Kind = Literal["auto", "rule", "list"]


def learn(
    log: Log,
    *,
    budget: int | None = None,
    costs: Mapping[Label, float] | None = None,
    cap: float | None = None,
    eligible: str | None = None,
    kind: Kind = "auto",
    curve: bool = True,
    discount: float = 1.0,
    horizon: int | str | None = None,
    holdout: float = 0.3,
    neighbours: Pooling = "deepset",
    hops: int = 1,
    history: int | None = None,
    pessimism: float = 1.0,
    split_data: bool = False,
    sparsity: int | None = None,
    bound: float | None = None,
    smoothness: float | None = None,
    treated: Label | None = None,
    extrapolate: bool = False,
    level: float = 0.95,
    seed: int = 0,
    progress: Progress = None,
    scheduler: Scheduler = None,
) -> Learned:
    """Learn a policy on some blocks of the log, and estimate its value on the others.

    `budget` is the most units treated in an episode and step; or give `costs` by action and a `cap`.
    `eligible` is a SQL condition. `kind` asks for a `rule` that reacts to covariates, or a fixed `list`.
    With none of these and no graph, the method is fitted Q-iteration, which `pessimism` to `smoothness` set.
    """
    options = Options(
        neighbours=neighbours,
        hops=hops,
        history=history,
        extrapolate=extrapolate,
        level=level,
        seed=seed,
        progress=progress,
        scheduler=scheduler,
    )
    span = Horizon.of(log, discount, horizon)
    settings = QSettings(pessimism, split_data, sparsity, bound, smoothness)
    view = View.of(log, bool(log.neighbours.kinds) and neighbours != "none", eligible)
    asked = (budget, costs, cap, eligible, view.graph)
    allocating = kind != "auto" or any(part is not None for part in asked)
    menu = _menu(log, budget, costs, cap, eligible, treated, kind, settings) if allocating else None
    dependence = find_dependence(log, options.rng("fit"))
    split = Holdout.of(log, dependence, holdout, allocating, options.rng("holdout"))
    if dependence.kind == "stretches" and (span.steps or 0) <= log.step.max():
        view = replace(view, times=view.times[:0])  # the horizon may start at any of these times
    judge = Judge(split, view, span, options)

    # The learners import JAX, which waits until the input is known to be good.
    with computing():
        if menu is None:
            from knockon.learning.fqi.learner import learn_q

            policy = judge.policy(learn_q(split.seen, span, options, settings))
            return Learned(policy, judge.result(judge.find({LEARNED: policy})), split.summary)
        from knockon.learning.allocation.learner import allocate

        return replace(allocate(judge, menu, kind, curve), priced=cap is not None)


def _menu(
    log: Log,
    budget: int | None,
    costs: Mapping[Label, float] | None,
    cap: float | None,
    eligible: str | None,
    treated: Label | None,
    kind: Kind,
    settings: QSettings,
) -> Menu:
    if kind not in get_args(Kind):
        raise InputError(f"kind is {kind!r}. Use one of: {', '.join(get_args(Kind))}.")
    if kind == "list" and not log.roles.unit:
        raise InputError("A fixed list names units. Say which column holds their ids, as `unit`.")
    if kind == "list" and len(log.episode_ids) > 1 and combine(log.unit, log.episode).max() == log.unit.max():
        raise InputError(
            "A fixed list treats the same units in every episode, but no unit is in two. "
            "Use kind='rule', or name the episode's column as `cluster` for one list and one budget."
        )
    if settings != QSettings():
        raise InputError(
            "pessimism, split_data, sparsity, bound and smoothness set fitted Q-iteration, which takes no "
            "graph, budget, cap, eligible or kind. Leave out one group or the other."
        )
    if costs is None and cap is None:
        require_whole("budget", 0 if budget is None else budget, 0, 10**12)
        strict = budget is not None or eligible is not None or kind == "list"
        return Menu.counted(log.space, log.actions[~log.closing], budget, treated, strict)
    if costs is None or cap is None or budget is not None:
        raise InputError("Give either a budget of units, or both the costs of the actions and a cap.")
    return Menu.priced(log.space, costs, cap)
