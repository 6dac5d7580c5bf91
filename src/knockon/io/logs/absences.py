"""Rows that a panel lacks. A table made by adding up events has none where nothing happened."""

import numpy as np
from scipy import special

from knockon.data.codes import combine
from knockon.data.log import Log
from knockon.errors import InputError

FALSE_ALARMS = 1e-3


def require_no_omitted_zeros(log: Log) -> None:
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
        return
    least = outcome.min()
    if 0 < least <= max(outcome.std(), float((outcome % 1 == 0).all())):
        sign = f"{log.roles.outcome!r} is never 0, though it comes close"
    elif _goes_with_action(log, track, time, first, last):
        sign = "their absence goes with the action"
    else:
        return
    raise InputError(
        f"{log.source} lacks {absent:,} rows between those that its units have, and "
        f"{sign}. Were they left out "
        "because nothing happened? Then add them, each with its action and an outcome of 0. If they were "
        "just not recorded, set `unbalanced`."
    )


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
