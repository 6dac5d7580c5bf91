"""Exact answers for the worlds of offline_rl.py, and estimators that are told what no user knows."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

from knockon.worlds.exact import CELLS, chain_table, spiky_table

DISCOUNT = 0.9
DRIFT, PUSH, COST = np.array([[1, 0.3], [0, 0.95]]), np.array([0.05, 0.4]), np.diag([1, 0.3])
EFFORT, JOLT, FIRM = 0.3, 0.15, np.array([1.2, 1.5])


class Oracle(NamedTuple):
    from_starts: float
    """The true value from the starting states that this log happened to draw."""
    estimate: float


def chain(log):
    state = log.columns["position"].astype(int)
    share = np.bincount(state, log.actions == 1) / len(log)
    return _doubly_robust(log, state, share, *_always_one(chain_table, 6))


def spiky(log):
    state = (log.columns["x"] * len(CELLS)).astype(int)
    return _doubly_robust(log, state, np.full(len(CELLS), 0.5 / len(CELLS)), *_always_one(spiky_table))


@cache
def _always_one(make_table, *settings):
    """In each state, under action 1 throughout: the reward, the value and the discounted visits."""
    table = make_table(*settings, DISCOUNT)
    reach = np.linalg.inv(np.eye(len(table.first)) - DISCOUNT * table.moves[:, 1])
    return table.rewards[:, 1], reach @ table.rewards[:, 1], table.first @ reach


def _doubly_robust(log, state, logged_share, reward, value, visits):
    """With the true Q and weights. In large logs no estimator that must learn the dynamics does better."""
    weight, moved = (log.actions == 1) * (visits / logged_share)[state], (log.successor >= 0) | log.terminal
    onward = DISCOUNT * value[state[log.successor]] * ~log.terminal - (value - reward)[state]
    correction = np.mean(weight * (log.outcome - reward[state])) + np.mean((weight * onward)[moved])
    from_starts = value[state[log.start]].mean()
    return Oracle(from_starts, from_starts + correction)


def regulator(log):
    """Least-squares temporal differences, told that Q is a quadratic form plus a constant."""
    state = np.column_stack([log.columns["position"], log.columns["velocity"]])

    def quadratic(force):
        inputs, (first, second) = np.column_stack([state, force]), np.triu_indices(3)
        return np.column_stack([np.ones(len(log)), inputs[:, first] * inputs[:, second]])

    moved, wanted = log.successor >= 0, quadratic(-state @ FIRM)
    here, after = quadratic(log.actions)[moved], wanted[log.successor[moved]]
    q = np.linalg.solve(here.T @ (here - DISCOUNT * after), here.T @ log.outcome[moved])
    closed = DISCOUNT**0.5 * (DRIFT - np.outer(PUSH, FIRM))
    to_go = solve_discrete_lyapunov(closed.T, COST + EFFORT * np.outer(FIRM, FIRM))
    cost = ((state @ to_go) * state).sum(axis=1) + np.trace(to_go) * JOLT**2 * DISCOUNT / (1 - DISCOUNT)
    return Oracle(-cost[log.start].mean(), (wanted[log.start] @ q).mean())


def regulator_regret(policy, episodes=1000, steps=50):
    """The summed disadvantage of each force, which is far less noisy than a difference of returns."""
    to_go = solve_discrete_are(DISCOUNT**0.5 * DRIFT, DISCOUNT**0.5 * PUSH[:, None], COST, [[EFFORT]])
    curvature = EFFORT + DISCOUNT * PUSH @ to_go @ PUSH
    gain = DISCOUNT * PUSH @ to_go @ DRIFT / curvature
    rng, total = np.random.default_rng(0), 0.0
    state = rng.normal(size=(episodes, 2))
    for step in range(steps):
        table = {"position": state[:, 0], "velocity": state[:, 1], "episode": np.arange(episodes)}
        force = policy.act(table | {"step": np.zeros(episodes, int)})
        total += DISCOUNT**step * curvature * np.mean((force + state @ gain) ** 2)
        state = rng.normal(state @ DRIFT.T + np.outer(force, PUSH), JOLT)
    return total
