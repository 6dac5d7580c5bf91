"""What a row's past adds to its features."""

from dataclasses import replace

import numpy as np

from knockon.data.encoder import Encoder, Scaled
from knockon.data.log import Log

HISTORIES = (3, 8, 20)
MOST_REMEMBERED = 150
"""Columns. More would make the fit slow, and too loose to be of use."""


def predecessors(log: Log) -> np.ndarray:
    """The row of the same unit at the step before, or -1."""
    before = np.full(len(log) + 1, -1, np.int32)
    before[log.successor] = np.arange(len(log))
    return before[:-1]


def series(before: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each unbroken series in turn, and how many earlier rows each row has in its own."""
    order = np.argsort(unit, kind="stable")
    first = np.maximum.accumulate(np.where(before[order] < 0, np.arange(len(order)), 0))
    age = np.empty(len(order), np.intp)
    age[order] = np.arange(len(order)) - first
    return order, age


def lagged(log: Log, values: np.ndarray, steps: int, unknown: np.ndarray | float = 0.0) -> np.ndarray:
    """Rows × steps × columns: the unit's earlier `values`, latest first; `unknown` before its record
    begins."""
    lags = np.full((len(log), steps, values.shape[1]), unknown, np.float32)
    before, rows = predecessors(log), np.arange(len(log))
    for step in range(steps):
        rows = np.where(rows >= 0, before[rows], -1)
        lags[rows >= 0, step] = values[rows[rows >= 0]]
    return lags


def record(
    features: np.ndarray, outcome: np.ndarray, outcome_scale: tuple[float, float], actions: np.ndarray
) -> np.ndarray:
    """What later steps remember: 1, features, the scaled outcome and, last, the encoded action."""
    centre, scale = outcome_scale
    # Bounded, since a rollout feeds its own outcomes back in.
    parts = [np.ones(len(outcome)), features, np.nan_to_num((outcome - centre) / scale).clip(-6, 6), actions]
    return np.column_stack(parts).astype(np.float32)


def longer_history(steps: int, width: int) -> int | None:
    """The next history to try, where one of these steps has proved too short. A step adds `width` columns."""
    return next((each for each in HISTORIES if steps < each <= MOST_REMEMBERED / width), None)


def with_history(log: Log, steps: int, outcome_scale: tuple[float, float]) -> Log:
    """The log with each unit's last `steps` steps among its features."""
    if not steps:
        return log
    remembered = record(log.features, log.outcome, outcome_scale, log.space.encode(log.actions))
    lags = lagged(log, remembered, steps).reshape(len(log), -1)
    columns = {f"\0past {index}": values for index, values in enumerate(lags.T)}  # no header holds a NUL
    encoder = Encoder({**log.encoder.parts, **dict.fromkeys(columns, Scaled(0.0, 1.0, False))})
    return replace(log, columns={**log.columns, **columns}, encoder=encoder)


def actions_persist(log: Log) -> bool:
    """Whether a unit's action mostly stays as it was, as in a switchback test."""
    actions, rows = log.space.encode(log.actions), np.flatnonzero(log.successor >= 0)
    return bool(np.mean((actions[log.successor[rows]] - actions[rows]) ** 2) < actions.var(axis=0).mean())
