"""Covariates whose values fix the action: clusters that no one named, or rows that were never eligible."""

from typing import NamedTuple

import numpy as np

from knockon.data.assignment.values import centred, sampled, value_codes
from knockon.data.codes import combine
from knockon.data.log import LASTING, Log
from knockon.inference.dependence import FEWEST_BLOCKS

MOST_JOINED = 3
EXPECTED = 7
"""Where so many rows should have an action, chance leaves none with it once in a thousand times (e⁻⁷)."""


class Gap(NamedTuple):
    """The values of a covariate at which an action is lacking, and not by chance."""

    covariate: str
    codes: np.ndarray
    lacking: np.ndarray
    """Values × actions."""


def gaps(log: Log) -> tuple[Gap, ...]:
    if not log.space.discrete:
        return ()
    found = (
        Gap(name, codes := value_codes(log.columns[name]), _lacking(codes, log)) for name in _repeating(log)
    )
    return tuple(gap for gap in found if gap.lacking.any())


def unnamed_cluster(log: Log) -> tuple[tuple[str, ...], np.ndarray] | None:
    """Covariates within whose values the action is constant, and each row's group.

    Two clusters may share their values by chance. If their actions differ, that tells them apart.
    """
    rows = sampled(log, ~log.closing)
    actions = log.space.encode(log.actions[rows]).astype(np.float64)
    codes = {name: value_codes(log.columns[name][rows]) for name in _repeating(log)}
    names: tuple[str, ...] = ()
    group, left = np.zeros(len(rows), np.int32), 1.0
    while codes and actions.any() and len(names) < MOST_JOINED and left >= 1 - LASTING:
        shares = {name: _within_share(actions, combine(group, each)) for name, each in codes.items()}
        best = min(shares, key=shares.__getitem__)
        if not shares[best] < LASTING * left:
            break
        names, group, left = (*names, best), combine(group, codes.pop(best)), shares[best]
    whole = np.zeros(len(log), np.int32)
    for name in names:
        whole = combine(whole, value_codes(log.columns[name]))
    if left >= 1 - LASTING:
        if not (names and log.space.discrete and _mostly_apart(whole, log)):
            return None
        whole = combine(whole, log.actions)
    return (names, whole) if whole.max() + 1 >= 2 * FEWEST_BLOCKS else None


def _lacking(group: np.ndarray, log: Log) -> np.ndarray:
    labels, actions = log.space.width + 1, log.actions
    counts = np.bincount(group * np.int64(labels) + actions, minlength=(group.max() + 1) * labels).reshape(
        -1, labels
    )
    return (counts == 0) & (np.outer(counts.sum(axis=1), counts.sum(axis=0)) >= EXPECTED * len(group))


def _mostly_apart(group: np.ndarray, log: Log) -> bool:
    """Whether most rows of each arm lie in groups that lack another arm."""
    apart = _lacking(group, log)[group].any(axis=1)
    return bool((2 * np.bincount(log.actions, apart) >= np.bincount(log.actions)).all())


def _repeating(log: Log) -> list[str]:
    rows = sampled(log, ~log.closing)
    return [
        name for name in log.roles.covariates if 2 * value_codes(log.columns[name][rows]).max() < len(rows)
    ]


def _within_share(values: np.ndarray, group: np.ndarray) -> float:
    """The variance within groups over the whole variance: about 1 for groups that mean nothing."""
    if 2 * (group.max() + 1) > len(group):
        return np.inf
    within = (centred(values, group) ** 2).sum() / (len(group) - group.max() - 1)
    return float(within / (values.var(axis=0).sum() + 1e-300))
