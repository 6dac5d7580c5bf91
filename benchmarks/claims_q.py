"""Errors of fitted Q-iteration on worlds with exact answers, for claims.py."""

from functools import cache
from itertools import product

import common
import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import cdist

from knockon import Log
from knockon.data.horizon import Horizon
from knockon.learning.fqi.learner import learn_q
from knockon.learning.fqi.settings import QSettings
from knockon.learning.policy.greedy import q_values
from knockon.nuisance.q_function.process import Setting
from knockon.options import Options
from knockon.worlds.exact import CELLS, SLIP, STRIDES, spiky_table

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
    return q_at(spiky_log(seed, rows), {"x": CELLS}, seed, horizon, **settings)


def q_at(log, columns, seed, horizon, **settings):
    span = Horizon(1 - 1 / horizon, None)
    q = learn_q(
        log, span, Options(seed=seed), QSettings(pessimism=0, **settings), ROUNDS_PER_HORIZON * horizon
    ).q
    states = log.encoder.encode(columns)
    actions = [log.space.encode(log.space.parse(np.full(len(states), action))) for action in (0, 1)]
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
        kernel = matern(np.abs(CELLS - CELLS[:, None]), length)
        return solve(kernel * counts + ridge * np.eye(len(CELLS)), kernel)

    def left_out(matrix):
        return common.rms((rewards - (matrix @ sums)[cell]) / (1 - matrix.diagonal()[cell]))

    return min((smoother(*choice) for choice in product(LENGTHS, RIDGES)), key=left_out)


BALLS = [((0.25, 0.3, 0.7), 0.06, 8), ((0.8, 0.6, 0.4), 0.04, 12), ((0.55, 0.85, 0.15), 0.08, -5)]
"""Centres, widths and heights."""
CENTRES = 1000


def cube_reward(state, action):
    """In a unit cube: smooth, but for three round spikes."""
    sharp = sum(high * np.exp(-(((state - at) / wide) ** 2).sum(-1) / 2) for at, wide, high in BALLS)
    return 0.5 * np.sin(2 * np.pi * state[..., 0]) + sharp * (1 + action) + action * (state[..., 1] - 0.5)


@cache
def cube_truth(discount=0.9):
    """Some states, and the best Q there. The first input moves as in `spiky`; the others are redrawn."""
    table, rng = spiky_table(discount), np.random.default_rng(0)
    others = np.stack(np.meshgrid(*[(np.arange(40) + 0.5) / 40] * 2), -1).reshape(1, -1, 2)
    states = np.dstack([np.tile(CELLS[:, None, None], (1, 1600, 1)), np.tile(others, (len(CELLS), 1, 1))])
    rewards, later = (
        np.stack([cube_reward(states, action) for action in (0, 1)]),
        np.zeros((2, len(CELLS), 1)),
    )
    for _ in range(120):
        later = discount * (table.moves @ (rewards + later).max(axis=0).mean(axis=1)).T[..., None]
    at = rng.integers(len(CELLS), size=10_000), rng.integers(1600, size=10_000)
    return states[at], (rewards + later)[:, *at].T


def cube_rows(seed, rows):
    rng, steps = np.random.default_rng(seed), []
    state = rng.random((rows // STEPS, 3))
    for _ in range(STEPS):
        action, following = rng.integers(2, size=len(state)), rng.random(state.shape)
        following[:, 0] = rng.normal(state[:, 0] + STRIDES[action], SLIP) % 1
        steps.append((state, action, rng.normal(cube_reward(state, action), 0.3), following))
        state = following
    return [np.concatenate(np.stack(each, 1)) for each in zip(*steps, strict=True)]


def cube_network_error(seed, rows, **settings):
    log, (states, truth) = Log.from_transitions(*cube_rows(seed, rows), names=list("xyz")), cube_truth()
    return common.rms(q_at(log, dict(zip("xyz", states.T, strict=True)), seed, 10, **settings) - truth)


def cube_kernel_error(seed, rows):
    """Nyström's approximation on 1,000 rows for each action, tuned on the rewards of held-out rows."""
    (state, action, reward, following), (states, truth) = cube_rows(seed, rows), cube_truth()
    centre, fits = reward.mean(), []
    for taken in (np.flatnonzero(action == each) for each in (0, 1)):
        anchors, target = state[taken[:CENTRES]], reward[taken] - centre
        tried, held = [], len(taken) // 5
        for length in (0.1, 0.2, 0.4):
            columns, inner = (
                matern(cdist(state[taken], anchors), length),
                matern(cdist(anchors, anchors), length),
            )
            gram, sums = columns[held:].T @ columns[held:], target[held:] @ columns[held:]
            for ridge in (0.003, 0.03, 0.3):
                error = common.rms(columns[:held] @ solve(gram + ridge * inner, sums) - target[:held])
                tried.append((error, length, ridge))
        _, length, ridge = min(tried)
        columns, inner, onward, tested = (
            matern(cdist(each, anchors), length) for each in (state[taken], anchors, following, states)
        )
        fits.append((taken, solve(columns.T @ columns + ridge * inner, columns.T), onward, tested))
    later = np.zeros(len(reward))
    for _ in range(ROUNDS_PER_HORIZON * 10):
        slopes = [smoother @ (reward - centre + 0.9 * later)[taken] for taken, smoother, *_ in fits]
        later = np.max([fit[2] @ each for fit, each in zip(fits, slopes, strict=True)], axis=0)
    q = np.column_stack([fit[3] @ each for fit, each in zip(fits, slopes, strict=True)])
    return common.rms(q + centre * 10 - truth)


def matern(distance, length):
    scaled = 3**0.5 * distance / length
    return (1 + scaled) * np.exp(-scaled) + 1e-12  # denormal numbers are slow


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
