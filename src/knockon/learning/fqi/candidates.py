"""Which learner to believe: the network, the table, or imitation of the log."""

from collections.abc import Mapping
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
from knockon.learning.policy.q_chooser import QChooser
from knockon.learning.policy.scene import Chooser
from knockon.nuisance.q_function.process import Setting
from knockon.nuisance.q_function.table import Table, keys_of, states_recur

CHECKED = 0.3
"""The share of the learning part on which the candidates are compared."""
IMITATING = 1000.0
IMITATED = "No learner did better than the log's commonest action in each state, so the policy takes that."
SAMPLE = 2000
AIMLESS = 0.15
"""A log whose actions agree less with their imitation is random play, and has nothing to imitate."""


def best_candidate(judge: Judge, settings: QSettings) -> tuple[Chooser, tuple[str, ...]]:
    """With notes. The final judge's outcomes play no part in the choice."""
    seen, horizon = judge.split.seen.at_hand, judge.horizon
    network = partial(learn_q, horizon=horizon, options=judge.options, settings=settings)
    process = Setting.of(seen, horizon).on(seen)
    outlook = Outlook.of(process)
    if not seen.sequential or replace(settings, pessimism=1.0) != QSettings():
        return network(seen), _changes(outlook, horizon)
    countable = seen.space.discrete and outlook.steps != 1 and states_recur(keys_of(seen, process))
    if not (countable and len(Table.of_log(seen, process).state)):
        chooser = network(seen)
        if settings.pessimism and outlook.steps != 1 and _does_worse_than_imitation(judge, chooser):
            return chooser.imitating(), (IMITATED,)
        return chooser, _changes(outlook, horizon)

    def table(log: Log, pessimism: float, others: Log) -> Chooser:
        return learn_table(log, others, process, outlook.steps, pessimism)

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
        choosers = {name: table(early, level, late) for name, level in levels.items()}
        floors = _floors(inner, choosers | {"network": network(early)}, extrapolate=True)
        best = max(floors, key=floors.__getitem__)
    if best == "network":
        return network(seen), _changes(outlook, horizon)
    # A state that the learning part lacks is learned from the rest, or the policy might be stuck there.
    counted = table(seen, levels[best], judge.split.unseen.at_hand)
    changes = _changes(outlook._replace(discount=horizon.discount), horizon)
    return counted, (IMITATED,) * (best == "imitation") + changes


def _does_worse_than_imitation(judge: Judge, chooser: QChooser) -> bool:
    """Both are judged on the learning part, by a fit that has nothing of the learner's Q."""
    seen, imitation = judge.split.seen.at_hand, chooser.imitating()
    rows = np.flatnonzero(~seen.closing)
    rows = rows[:: len(rows) // SAMPLE + 1]
    usual = judge.policy(imitation).decide(seen.rows.take(rows)).actions
    assert usual is not None
    pairs = zip(seen.space.encode(usual).T, seen.space.encode(seen.actions[rows]).T, strict=True)
    if not any(
        np.ptp(one) and np.ptp(other) and np.corrcoef(one, other)[0, 1] > AIMLESS for one, other in pairs
    ):
        return False
    inner = replace(judge, split=replace(judge.split, unseen=judge.split.seen), ranking=True)
    floors = _floors(inner, {"network": chooser, "imitation": imitation}, extrapolate=False)
    return floors["network"] < floors["imitation"]


def _floors(judge: Judge, choosers: Mapping[str, Chooser], extrapolate: bool) -> dict[str, float]:
    """Each one's value less a standard error, or −∞ where the log cannot say."""
    findings = judge.score({name: judge.policy(chooser) for name, chooser in choosers.items()})
    options = replace(judge.options, extrapolate=extrapolate)
    found = {name: findings.estimate(findings.policies[name], options) for name in choosers}
    return {
        name: -np.inf if each.std_error is None else (each.value or 0) - each.std_error
        for name, each in found.items()
    }


def _changes(outlook: Outlook, horizon: Horizon) -> tuple[str, ...]:
    if outlook.steps or (horizon.steps is None and outlook.discount == horizon.discount):
        return ()
    discount = f", at a discount of {outlook.discount:g}" * (outlook.discount != horizon.discount)
    learned = f"The policy was learned as if there were no last step{discount}."
    return (f"{learned} Its value is for the horizon that was asked for.",)
