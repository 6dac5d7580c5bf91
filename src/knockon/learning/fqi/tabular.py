"""Pessimistic value iteration on the table of counts (Rashidinejad et al. 2021).

Only logged pairs compete, so the policy cannot loop on one that the log lacks.
"""

from dataclasses import replace

import numpy as np

from knockon.data.codes import state_keys
from knockon.data.log import Log
from knockon.estimators.fitted_q.step_effects import ByStep, bands
from knockon.learning.policy.table_chooser import TableChooser
from knockon.nuisance.q_function.process import PATIENT, Setting
from knockon.nuisance.q_function.table import Table

ROUNDS = 3000
SETTLED = 1e-7


def learn_table(log: Log, others: Log, setting: Setting, steps: int | None, pessimism: float) -> TableChooser:
    """Q = r − σ/√n + γ·P·max Q, with σ the noise of one row's target.

    A `pessimism` past 1 also charges each label by how much rarer it is than its state's commonest.
    With a number of `steps`, each round is one step further from the end: backward induction.
    """
    table, effects = _table(log, others, setting)
    discount, first = min(setting.discount, PATIENT), np.flatnonzero(np.diff(table.state, prepend=-1))
    rarity = 1 - table.rows / np.maximum.reduceat(table.rows, first)[table.state]
    charged, value = table.reward - max(pessimism - 1, 0) * rarity, np.zeros(table.anywhere + 1)
    for doubt in (0, min(pessimism, 1)):  # the first pass gives the values whose noise the second needs
        reward = charged - doubt * np.sqrt(table.noise(discount * value) / table.rows)
        value, found = value * (steps is None), list[np.ndarray]()
        for step in reversed(range(steps or ROUNDS)):
            q = (
                reward
                + (effects[bands(setting, np.array(step))] if steps else 0)
                + discount * (table.onward @ value)
            )
            best, found = np.maximum.reduceat(q, first), [q, *found][: steps or 1]
            before, value = value, np.append(best, best.min())  # a state with no cell is taken as the worst
            if not steps and np.ptp(value - before) < SETTLED * (1 - discount):
                break
    labels = table.label[[np.lexsort((rarity, -q, table.state))[first] for q in found]].astype(np.int32)
    examples = table.examples.take(first).columns
    keys, kept = np.unique(state_keys(examples, log.roles.covariates, len(first)), return_index=True)
    features = log.encoder.encode(examples).reshape(len(first), -1)
    return TableChooser(list(log.roles.covariates), keys, features[kept], labels[:, kept])


def _table(log: Log, others: Log, setting: Setting) -> tuple[Table, np.ndarray]:
    """Of rewards less their steps' effects, and those effects. The `others` lend the states that it lacks."""
    process = setting.on(log)
    sums = ByStep.of(Table.of_log(log, process), log, process)
    effects = sums.solve(sums.residuals) * setting.timed
    own, lent = (
        Table.of_log(rows, replace(each, reward=each.reward - effects[bands(setting, each.step)]))
        for rows, each in ((log, process), (others, setting.on(others)))
    )
    return own.filled_from(lent, whole_states=True), effects
