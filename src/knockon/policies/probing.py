"""Asking a policy what it would do if the log had been a little different."""

from dataclasses import replace

import numpy as np

from knockon.data.horizon import LONGEST
from knockon.data.log import Log
from knockon.data.rows import Rows
from knockon.policies.protocol import Decision, Policy


def decide_after(policy: Policy, log: Log, actions: np.ndarray) -> Decision:
    """As if these had been the logged actions."""
    raw = dict(zip(log.roles.action, log.space.decode(actions).reshape(len(log), -1).T, strict=True))
    return policy.decide(replace(log.rows, columns={**log.columns, **raw}))


def stride_of(log: Log) -> float | None:
    """What a step adds to the time, where that is a number."""
    times, rows = log.columns[log.roles.time or ""], np.flatnonzero(log.successor >= 0)
    return None if times.dtype == object else float(np.median(times[log.successor[rows]] - times[rows]))


def looks_across_rows(policy: Policy, rows: Rows) -> bool:
    """Whether a row's action depends on the other rows that are shown, as `x > x.mean()` does."""
    some = np.arange(len(rows) // 2)
    whole, again, half = (
        policy.decide(each).draw(np.random.default_rng(0)) for each in (rows, rows, rows.take(some))
    )
    return np.allclose(whole, again) and not np.allclose(whole[some], half, atol=1e-4)


def reads_the_step(policy: Policy, log: Log, decision: Decision) -> bool:
    """Whether stopping time, or going far ahead in it, changes `decision`, where neither a covariate nor a
    clock shows it."""
    time = log.roles.time
    if time is None or time not in policy.reads or time in log.roles.covariates or log.clock is not None:
        return False
    times, usual = log.columns[time], decision.draw(np.random.default_rng(0))
    moments = {0: times[0]} | ({} if times.dtype == object else {LONGEST: times.max() + LONGEST})
    others = (
        replace(
            log.rows,
            columns={**log.columns, time: np.full_like(times, moment)},
            step=np.full_like(log.step, step),
        )
        for step, moment in moments.items()
    )
    return any(
        not np.array_equal(usual, policy.decide(rows).draw(np.random.default_rng(0))) for rows in others
    )
