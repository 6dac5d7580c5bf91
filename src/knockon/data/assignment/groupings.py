"""The groupings of rows that get effects of their own."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from knockon.data.assignment.values import centred, sampled, value_codes
from knockon.data.codes import combine, renumber
from knockon.data.encoder import Profiled
from knockon.data.log import LASTING, Log

SHARED = 5
"""So many rows must share a value for it to get an effect."""
LEVEL = 0.01


@dataclass(frozen=True)
class Groupings:
    """By name, so that each part of a log finds its own."""

    roles: tuple[str, ...] = ()
    """Of strata, period, unit and cluster."""
    covariates: tuple[str, ...] = ()

    def codes(self, log: Log) -> tuple[np.ndarray, ...]:
        by_role = (getattr(log, "frame" if role == "period" else role) for role in self.roles)
        return *by_role, *(_shared(log.columns[name], SHARED) for name in self.covariates)


def identified_within(log: Log, group: np.ndarray) -> bool:
    """Whether the action varies within the groups, and the neighbours' actions apart from it.

    The latter must keep a tenth of the variation that they have in the whole log, or of what independent
    draws would give them, if that is less.
    """
    if not 1 < group.max() + 1 <= len(log) / 2 or log.assigned_by(group):
        return False
    own = log.space.encode(log.actions)[:, :1].astype(np.float64)
    heard, degree = log.neighbours.mean(own), log.neighbours.unweighted.degree
    for kind in range(log.neighbours.kinds if own.size else 0):
        if (linked := degree[:, kind] > 0).any():
            both = np.column_stack([own[:, 0], heard[:, kind, 0]])[linked]
            overall, within = (
                np.cov(centred(both, each[linked]).T, bias=True) for each in (0 * group, group)
            )
            left = [each[1, 1] - each[0, 1] ** 2 / (each[0, 0] + 1e-300) for each in (overall, within)]
            if (
                left[1]
                < (1 - LASTING) * min(left[0], within[0, 0] * np.mean(1 / degree[linked, kind])) - 1e-12
            ):
                return False
    return True


def covariates_with_effects(
    log: Log, draw: np.ndarray | None, others: tuple[np.ndarray, ...]
) -> tuple[str, ...]:
    """Categories with too many levels for a feature each; and numbers whose values act as names.

    A store's number or a code for a gap shows as a jump in the action or the outcome between one shared value
    and the next. Either will do: that is double selection (Belloni, Chernozhukov and Hansen 2014).
    A covariate that is constant within each `draw` is tested on the draws' means, and one that is constant
    within any of the `others`, which have effects already, is not tested.
    """
    rows = sampled(log, np.isfinite(log.outcome))
    both = np.column_stack([log.space.encode(log.actions[rows])[:, :1], log.outcome[rows]])
    least, found = max(2, round(SHARED * len(rows) / len(log))), []
    for name, part in log.encoder.parts.items():
        values = log.columns[name]
        codes = value_codes(values[rows])
        if not _shared(values[rows], least).any() or any(_constant(codes, each[rows]) for each in others):
            continue
        if values.dtype == object:
            jumps = isinstance(part, Profiled)
        elif draw is not None and _constant(codes, draw[rows]):
            first = np.unique(draw[rows], return_index=True)[1]
            means = (both - centred(both, draw[rows]))[first]
            jumps = _jumps(values[rows[first]], _shared(values[rows[first]], SHARED), means)
        else:
            jumps = _jumps(values[rows], _shared(values[rows], least), both)
        if jumps and identified_within(log, _shared(values, SHARED)):
            found.append(name)
    return tuple(found)


def _shared(values: np.ndarray, least: int) -> np.ndarray:
    """A code for each value that so many rows share, and one for all the rest."""
    codes = value_codes(values)
    return renumber(np.where(np.bincount(codes)[codes] >= least, codes, -1))[0]


def _constant(codes: np.ndarray, group: np.ndarray) -> bool:
    return bool(combine(group, codes).max() == renumber(group)[0].max())


def _jumps(values: np.ndarray, group: np.ndarray, targets: np.ndarray) -> bool:
    """The F test of lack of fit (Fisher 1922), of a smooth curve in the `values` against one with `group`
    effects."""
    if not group.any() or len(np.unique(values)) < 3:
        return False
    rank = value_codes(values)
    rank = (np.cumsum(counts := np.bincount(rank)) - counts / 2)[rank] / len(rank)
    known = np.nan_to_num(values.clip(*np.nanquantile(values, [0.01, 0.99])))
    curve = np.column_stack([np.isnan(values), known / (known.std() or 1), rank, rank**2, rank**3])
    squares, used = [], []
    for each in (0 * group, group):
        x, y = centred(curve, each), centred(targets, each)
        spreads, directions = np.linalg.eigh(x.T @ x)
        kept = spreads > 1e-9 * len(x)
        squares.append(
            (y**2).sum(axis=0) - ((y.T @ x @ directions[:, kept]) ** 2 / spreads[kept]).sum(axis=1)
        )
        used.append(kept.sum() + each.max() + 1)
    added, left = used[1] - used[0], len(group) - used[1]
    if min(added, left) < 1:
        return False
    ratio = (squares[0] - squares[1]) / added / (np.maximum(squares[1], 1e-9 * squares[0]) / left + 1e-300)
    return bool((special.fdtrc(added, left, np.maximum(ratio, 0)) < LEVEL).any())
