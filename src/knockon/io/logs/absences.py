"""Rows that a panel lacks. A table made by adding up events has none where nothing happened."""

import numpy as np
from scipy import special

from knockon.data.codes import combine
from knockon.data.log import Log
from knockon.errors import InputError

FALSE_ALARMS = 1e-3


def on_absent_rows(log: Log) -> list[str]:
    """Asks, if absent rows could be zeros and either zeros never occur or absence goes with the action."""
    track = combine(log.episode, log.unit) if log.sequential else log.unit
    time = log.step if log.sequential else log.episode
    first, last = np.full(track.max() + 1, time.max()), np.zeros(track.max() + 1, time.dtype)
    np.minimum.at(first, track, time)
    np.maximum.at(last, track, time)
    absent = int((last - first + 1).sum(dtype=np.int64)) - len(log)
    outcome = log.outcome[np.isfinite(log.outcome)]
    # Leaving out this many zeros moves the mean by about absent·|mean|/n, beside a standard error of
    # spread/√n.
    if log.roles.unbalanced or 2 * absent * abs(outcome.mean()) <= outcome.std() * np.sqrt(len(log)):
        return []
    if _stops_short_of_zero(outcome, absent):
        sign = f"{log.roles.outcome!r} is never 0, or hardly ever, though it comes close"
    elif _goes_with_action(log, track, time, first, last):
        sign = "their absence goes with the action"
    else:
        return [f"{absent:,} rows are absent between those that the units have, and are not taken as zeros."]
    raise InputError(
        f"{log.source} lacks {absent:,} rows between those that its units have, and "
        f"{sign}. Were they left out "
        "because nothing happened? Then add them, each with its action and an outcome of 0. If they were "
        "just not recorded, set `unbalanced`."
    )


def _stops_short_of_zero(outcome: np.ndarray, absent: int) -> bool:
    """Whether many values lie within a spread of 0, or within a step of it as counts do, and hardly any reach
    it."""
    positive = outcome[outcome > 0]
    if (len(outcome) - len(positive)) > min(len(outcome) / 100, absent / 10):
        return False
    low = np.quantile(positive, 0.05, method="lower")
    return bool(low <= max(outcome.std(), 2 * (positive[positive > low].min(initial=np.inf) - low)))


def _goes_with_action(
    log: Log, track: np.ndarray, time: np.ndarray, first: np.ndarray, last: np.ndarray
) -> bool:
    """Whether the share of rows present is correlated with the mean action, across tracks or across times."""
    size, actions = int(time.max()) + 2, log.space.encode(log.actions).T[:8]
    if size > 10 * len(log):
        return False
    due = np.cumsum(np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size))[:-1]
    for group, expected in ((track, last - first + 1), (time, due)):
        present = np.bincount(group)
        seen = (present > 0) & (expected > 2)
        for action in actions:
            x, y = np.bincount(group, action)[seen] / present[seen], present[seen] / expected[seen]
            if seen.sum() > 3 and x.std() > 1e-9 and y.std() > 1e-9:
                r, dof = min(abs(np.corrcoef(x, y)[0, 1]), 1 - 1e-12), seen.sum() - 2
                if 2 * special.stdtr(dof, -r * np.sqrt(dof / (1 - r**2))) < FALSE_ALARMS / len(actions):
                    return True
    return False
