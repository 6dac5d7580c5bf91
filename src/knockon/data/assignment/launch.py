"""Launches: a unit starts untreated, and once it is treated it nearly always stays so."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knockon.data.codes import combine, renumber
from knockon.data.log import LASTING, Log

NEVER = np.iinfo(np.int32).max // 2


@dataclass(frozen=True, eq=False)
class Launch:
    series: np.ndarray
    """Each row's unit or, where rows do not recur, its cluster."""
    period: np.ndarray
    baseline: np.ndarray
    """The action before launch."""
    start: np.ndarray
    """For each row: the period in which its series is first treated, or `NEVER`."""
    treated: np.ndarray
    exposed: np.ndarray
    """Rows with a treated neighbour."""

    @classmethod
    def of(cls, log: Log, series: np.ndarray, period: np.ndarray) -> Self | None:
        """None unless most launched series were seen before, and untreated ones run beside them."""
        first, counts = np.unique(log.actions[period == 0], axis=0, return_counts=True)
        treated = (log.actions != first[counts.argmax()]).reshape(len(log), -1).any(axis=1)
        start = first_period(treated, series, period)
        withdrawn = (period >= start) & ~treated & ~log.closing
        if not treated.any() or withdrawn.sum() > (1 - LASTING) * treated.sum():
            return None
        exposed = log.neighbours.total(treated[:, None] * 1.0).sum(axis=(1, 2)) > 1e-9
        launch, seen = (
            cls(series, period, first[counts.argmax()], start, treated, exposed),
            np.isfinite(log.outcome) & (period < start),
        )
        alone, apart = (launch.imputable(seen & ~each)[treated] for each in (np.False_, exposed))
        seen_before = np.bincount(series, seen)[np.unique(series[treated])] > 0
        return (
            launch if alone.any() and 2 * apart.sum() >= alone.sum() and seen_before.mean() >= 0.5 else None
        )

    @property
    def affected(self) -> np.ndarray:
        """A row is no control once its series has been treated, even if that was withdrawn."""
        return (self.period >= self.start) | self.exposed

    @property
    def since(self) -> np.ndarray:
        """Periods since the launch; negative before it."""
        return self.period - self.start

    def imputable(self, known: np.ndarray) -> np.ndarray:
        """The rows whose series and period both have some `known` row."""
        return (np.bincount(self.series, known) > 0)[self.series] & (np.bincount(self.period, known) > 0)[
            self.period
        ]


def first_period(marked: np.ndarray, series: np.ndarray, period: np.ndarray) -> np.ndarray:
    """For each row: the first period in which its series is `marked`."""
    first = np.full(series.max() + 1, NEVER)
    np.minimum.at(first, series[marked], period[marked])
    return first[series]


def panel(log: Log, cluster: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's series and period, if series recur.

    Over time, an episode's units are series of their own.
    """
    if log.sequential:
        time = log.columns.get(log.roles.time or "")
        if time is None or log.terminal.any() or log.roles.episode_length:
            return None
        period = log.step if len(log.episode_ids) == 1 or time.dtype == object else renumber(time)[0]
        candidates = [
            combine(log.episode, log.unit) if log.roles.unit or log.roles.episode else None,
            cluster,
        ]
    else:
        period, candidates = log.episode, [log.unit if log.roles.unit else None, cluster]
    for series in candidates:
        if (
            series is not None
            and series.max()
            and combine(series, period).max() + 1 >= 1.5 * (series.max() + 1)
        ):
            return series, period
    return None
