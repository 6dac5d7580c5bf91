"""Errors of fitted Q-iteration on worlds with exact answers, for claims.py."""

from functools import cache
from itertools import product

import common
import numpy as np
from scipy.linalg import solve

from knockon.data.horizon import Horizon
from knockon.learning.fqi.learner import learn_q
from knockon.learning.fqi.settings import QSettings
from knockon.learning.policy.greedy import q_values
from knockon.nuisance.q_function.process import Setting
from knockon.options import Options
from knockon.worlds.exact import CELLS, spiky_table

STEPS = 20
ROUNDS_PER_HORIZON = 5
"""Stopping then leaves under 1% of Q unlearned, so the error that is measured is the fit's."""
LENGTHS, RIDGES = (0.015, 0.05, 0.15), (0.03, 0.3, 3)


def value_error(seed, rows, world):
    """Of fitted Q-evaluation with no correction, over the world's policies."""
    errors, _ = common.policy_errors(f"{world}:episodes={rows // STEPS},steps={STEPS}", seed, method="direct")
    return common.rms(errors)


def network_error(seed, rows, horizon=10, **settings):
    return common.rms(learned_q(seed, rows, horizon, **settings) - best_q(1 - 1 / horizon))


def shortfall(seed, rows, horizon, **settings):
    """The percentage of the possible gain over the log that the learned Q's choices miss."""
    table, chosen = spiky_table(1 - 1 / horizon), learned_q(seed, rows, horizon, **settings).argmax(axis=1)
    value = table.values(learned=chosen, best=best_q(table.discount).argmax(axis=1), logged=0.5)
    return 100 * (value["best"] - value["learned"]) / (value["best"] - value["logged"])


@cache
def learned_q(seed, rows, horizon, **settings):
    """Cells × actions: what Algorithm 1 learns on the spiky world, with no pessimism."""
    log, span = spiky_log(seed, rows), Horizon(1 - 1 / horizon, None)
    q = learn_q(
        log, span, Options(seed=seed), QSettings(pessimism=0, **settings), ROUNDS_PER_HORIZON * horizon
    ).q
    states = log.encoder.encode({"x": CELLS})
    actions = [log.space.encode(log.space.parse(np.full(len(CELLS), action))) for action in (0, 1)]
    scaled = np.asarray(q_values(q, states, np.stack(actions))).T
    return Setting.of(log, span).in_units(scaled * horizon**0.5)


def kernel_error(seed, rows, horizon=10):
    """The same rounds, with kernel ridge regression for each action in place of the network."""
    log, discount = spiky_log(seed, rows), 1 - 1 / horizon
    cell = (log.columns["x"] * len(CELLS)).astype(int)
    centre, action = np.nanmean(log.outcome), np.asarray(log.space.decode(log.actions)).astype(int)
    taken = [np.flatnonzero((action == each) & (log.successor >= 0)) for each in (0, 1)]
    smoothers = [best_smoother(cell[rows], log.outcome[rows] - centre) for rows in taken]
    q = np.zeros((len(CELLS), 2))
    for _ in range(ROUNDS_PER_HORIZON * horizon):
        target = log.outcome - centre + discount * q.max(axis=1)[cell[log.successor]]
        sums = [np.bincount(cell[rows], target[rows], len(CELLS)) for rows in taken]
        q = np.column_stack([smoother @ each for smoother, each in zip(smoothers, sums, strict=True)])
    return common.rms(q + centre * horizon - best_q(discount))


def best_smoother(cell, rewards):
    """From each cell's summed targets to the fit, with the Matérn 3/2 kernel of least leave-one-out error."""
    counts, sums = np.bincount(cell, minlength=len(CELLS)), np.bincount(cell, rewards, len(CELLS))

    def smoother(length, ridge):
        distance = 3**0.5 * np.abs(CELLS - CELLS[:, None]) / length
        kernel = (1 + distance) * np.exp(-distance) + 1e-12  # denormal numbers are slow
        return solve(kernel * counts + ridge * np.eye(len(CELLS)), kernel)

    def left_out(matrix):
        return common.rms((rewards - (matrix @ sums)[cell]) / (1 - matrix.diagonal()[cell]))

    return min((smoother(*choice) for choice in product(LENGTHS, RIDGES)), key=left_out)


def spiky_log(seed, rows):
    return common.world(f"spiky:episodes={rows // STEPS},steps={STEPS}").log(seed)


@cache
def best_q(discount):
    """Cells × actions, by value iteration."""
    table = spiky_table(discount)
    q = table.rewards
    for _ in range(int(14 / (1 - discount))):
        q = table.rewards + discount * (table.moves @ q.max(axis=1))
    return q
