"""Rows grouped by the values that they share."""

import numpy as np

from knockon.data.codes import factorise, renumber
from knockon.data.log import Log

SAMPLE = 50_000


def sampled(log: Log, kept: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(kept)
    return rows if len(rows) <= SAMPLE else np.random.default_rng(0).choice(rows, SAMPLE, replace=False)


def value_codes(values: np.ndarray) -> np.ndarray:
    return factorise(values)[0] if values.dtype == object else renumber(values)[0]


def centred(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    counts = np.maximum(np.bincount(group), 1)
    return np.column_stack([column - (np.bincount(group, column) / counts)[group] for column in values.T])
