"""Which policy is best, and how good is it on data that its search never saw?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from knockon.data.actions import Label
from knockon.data.codes import combine
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.fitted import Fitted
from knockon.learning.fqi.settings import QSettings
from knockon.learning.holdout import Holdout
from knockon.learning.judge import Judge
from knockon.learning.policy.view import View
from knockon.options import require_whole
from knockon.parallel import computing
from knockon.policies.menu import Menu
from knockon.results.learned import LEARNED, Learned

KINDS = ("auto", "rule", "list")


class Wanted(NamedTuple):
    """What `learn` was told of an allocation."""

    budget: int | None
    costs: Mapping[Label, float] | None
    cap: float | None
    eligible: str | None
    kind: str
    curve: bool


def learn_policy(fitted: Fitted, wanted: Wanted, settings: QSettings, holdout: float) -> Learned:
    """The learners import JAX, so they are imported only once the input is known to be good."""
    data, options, span, log = fitted.data, fitted.options, fitted.horizon, fitted.data.at_hand
    view = View.of(data, bool(log.neighbours.kinds) and options.neighbours != "none", wanted.eligible)
    allocating = wanted.kind != "auto" or any(part is not None for part in (*wanted[:4], view.graph))
    menu = _menu(log, wanted, options.treated, settings) if allocating else None
    dependence = data.assignment.dependence
    split = Holdout.of(data, dependence, holdout, allocating, options.rng("holdout"))
    if dependence.kind == "stretches" and (span.steps or 0) <= log.step.max():
        view = replace(view, times=view.times[:0])  # the horizon may start at any of these times
    judge = Judge(split, view, span, options)
    with computing():
        if menu is None:
            from knockon.learning.fqi.candidates import best_candidate

            chooser, notes = best_candidate(judge, settings)
            policy = judge.policy(chooser)
            return Learned(policy, judge.result(judge.score({LEARNED: policy}), notes), split.summary)
        from knockon.learning.allocation.learner import allocate

        return replace(allocate(judge, menu, wanted.kind, wanted.curve), priced=wanted.cap is not None)


def _menu(log: Log, wanted: Wanted, treated: Label | None, settings: QSettings) -> Menu:
    budget, costs, cap, eligible, kind, _ = wanted
    if kind not in KINDS:
        raise InputError(f"kind is {kind!r}. Use one of: {', '.join(KINDS)}.")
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
