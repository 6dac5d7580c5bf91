"""Which learner to believe: the network, the table, or imitation of the log."""

from dataclasses import replace
from functools import partial

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.fitted_q.estimator import FittedQEstimator
from knockon.learning.fqi.iteration import Outlook
from knockon.learning.fqi.learner import learn_q
from knockon.learning.fqi.settings import QSettings
from knockon.learning.fqi.tabular import learn_table
from knockon.learning.holdout import Holdout
from knockon.learning.judge import Judge
from knockon.learning.policy.scene import Chooser
from knockon.nuisance.q_function.process import Setting
from knockon.nuisance.q_function.table import Table, keys_of, states_recur

CHECKED = 0.3
"""The share of the learning part on which the candidates are compared."""
IMITATING = 1000.0


def best_candidate(judge: Judge, settings: QSettings) -> tuple[Chooser, tuple[str, ...]]:
    """With notes. The final judge's outcomes play no part in the choice."""
    seen, horizon = judge.split.seen.at_hand, judge.horizon
    network = partial(learn_q, horizon=horizon, options=judge.options, settings=settings)
    process = Setting.of(seen, horizon).on(seen)
    outlook = Outlook.of(process)
    countable = (
        seen.sequential and seen.space.discrete and not outlook.steps and states_recur(keys_of(seen, process))
    )
    countable = countable and len(Table.of_log(seen, process).state) > 0
    if not countable or replace(settings, pessimism=1.0) != QSettings():
        return network(seen), _changes(outlook, horizon)

    def table(log: Log, pessimism: float, others: Log) -> Chooser:
        found = Table.of_log(log, process.on(log))
        found = found.filled_from(Table.of_log(others, process.on(others)), whole_states=True)
        return learn_table(found, log, process.discount, pessimism)

    levels = {"table": settings.pessimism, "imitation": IMITATING}
    try:
        dependence = judge.split.seen.assignment.dependence
        inner = replace(
            judge, split=Holdout.of(judge.split.seen, dependence, CHECKED, False, judge.options.rng("choice"))
        )
    except InputError:
        inner = None
    best = "table"
    if inner and isinstance(inner.estimator, FittedQEstimator):
        early, late = inner.split.seen.at_hand, inner.split.unseen.at_hand
        choosers = {name: table(early, level, late) for name, level in levels.items()} | {
            "network": network(early)
        }
        best = _surest(inner, choosers)
    if best == "network":
        return network(seen), _changes(outlook, horizon)
    notes = (
        "No learner did better than the log's commonest action in each state, so the policy takes that.",
    )
    # A state that the learning part lacks is learned from the rest, or the policy might be stuck there.
    chooser = table(seen, levels[best], judge.split.unseen.at_hand)
    return chooser, notes * (best == "imitation") + _changes(Outlook(horizon.discount, None), horizon)


def _surest(judge: Judge, choosers: dict[str, Chooser]) -> str:
    """The one whose value is highest after taking off a standard error. The first wins a tie."""
    findings = judge.score({name: judge.policy(chooser) for name, chooser in choosers.items()})
    found = [
        findings.estimate(findings.policies[name], replace(judge.options, extrapolate=True))
        for name in choosers
    ]
    floors = [-np.inf if each.std_error is None else (each.value or 0) - each.std_error for each in found]
    return list(choosers)[int(np.argmax(floors))]


def _changes(outlook: Outlook, horizon: Horizon) -> tuple[str, ...]:
    if outlook.steps or (horizon.steps is None and outlook.discount == horizon.discount):
        return ()
    discount = f", at a discount of {outlook.discount:g}" * (outlook.discount != horizon.discount)
    learned = f"The policy was learned as if there were no last step{discount}."
    return (f"{learned} Its value is for the horizon that was asked for.",)
