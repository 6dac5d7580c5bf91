"""Pessimistic value iteration on the table of counts (Rashidinejad et al. 2021).

Only logged pairs compete, so the policy cannot loop on one that the log lacks.
"""

import numpy as np

from knockon.data.codes import state_keys
from knockon.data.log import Log
from knockon.learning.policy.table_chooser import TableChooser
from knockon.nuisance.q_function.process import PATIENT
from knockon.nuisance.q_function.table import Table

ROUNDS = 3000
SETTLED = 1e-7


def learn_table(table: Table, log: Log, discount: float, pessimism: float) -> TableChooser:
    """Q = r − σ/√n + γ·P·max Q, with σ the noise of one row's target.

    A `pessimism` past 1 also charges each label by how much rarer it is than its state's commonest.
    """
    discount, first = min(discount, PATIENT), np.flatnonzero(np.diff(table.state, prepend=-1))
    rarity = 1 - table.rows / np.maximum.reduceat(table.rows, first)[table.state]
    charged, value = table.reward - max(pessimism - 1, 0) * rarity, np.zeros(table.anywhere + 1)
    for doubt in (0, min(pessimism, 1)):  # the first pass gives the values whose noise the second needs
        reward = charged - doubt * np.sqrt(table.noise(discount * value) / table.rows)
        for _ in range(ROUNDS):
            q = reward + discount * (table.onward @ value)
            best = np.maximum.reduceat(q, first)
            before, value = value, np.append(best, best.min())  # a state with no cell is taken as the worst
            if np.ptp(value - before) < SETTLED * (1 - discount):
                break
    chosen = np.lexsort((rarity, -q, table.state))[first]
    examples = table.examples.take(chosen).columns
    keys, kept = np.unique(state_keys(examples, log.roles.covariates, len(chosen)), return_index=True)
    features = log.encoder.encode(examples).reshape(len(chosen), -1)
    return TableChooser(
        list(log.roles.covariates), keys, features[kept], table.label[chosen[kept]].astype(np.int32)
    )
