"""Whether episodes follow each other in time, and the terms that stand in for period effects."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from knockon.data.codes import look_up
from knockon.data.log import Log

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OF_TIME = re.compile(
    r"day|date|week|month|quarter|year|hour|minute|time|period|wave|round|step|window|slot|^t$"
)
WEEKS = 3
"""With fewer, a weekday's effect cannot be told from one day's noise."""


def in_order_of_time(log: Log) -> bool:
    """Dates are. Numbers are if the column's name says so: markets are numbered too, in no order."""
    ids, name = log.episode_ids.tolist(), (log.roles.episode or "").lower()
    numbered = bool(_OF_TIME.search(name)) and all(re.search(r"\d", each) for each in ids)
    return len(ids) > 1 and (numbered or all(map(_DATE.match, ids)))


@dataclass(frozen=True, eq=False)
class Calendar:
    """A trend and, where episodes are days or lie within them, the day of the week."""

    ids: list[str]
    terms: np.ndarray
    """Episodes × terms."""

    @classmethod
    def of(cls, ids: list[str], name: str) -> Self:
        trend, day = np.linspace(-1.7, 1.7, len(ids))[:, None], np.zeros(len(ids), int)
        if all(map(_DATE.match, ids)):
            day = np.array([each[:10] for each in ids], "datetime64[D]").astype(int)
        elif "day" in name.lower() and all(each.isdecimal() for each in ids):
            day = np.array(ids, int)
        days = np.unique(day)
        daily = len(days) >= 5 * WEEKS and np.median(np.diff(days)) == 1
        weekdays = day[:, None] % 7 == (np.unique(day % 7) if daily else [])
        return cls(ids, np.hstack([trend, weekdays], dtype=np.float32))

    def features(self, log: Log) -> np.ndarray:
        return self.terms[look_up(log.episode_ids.tolist(), self.ids)][log.episode]

    def __str__(self) -> str:
        return "a trend and the day of the week" if self.terms.shape[1] > 1 else "a trend"
