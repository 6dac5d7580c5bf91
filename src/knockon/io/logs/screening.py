"""Checks on a log as a whole: whether it has outcomes and links, and covariates that are what they seem."""

from dataclasses import replace

import numpy as np

from knockon.data.encoder import MOST_LEVELS, Dated
from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.errors import InputError
from knockon.io.logs.absences import on_absent_rows
from knockon.io.logs.action_column import gaps

_ENOUGH_ROWS = 30
"""With fewer, two columns can agree by chance."""
_CLEAR_Z = 4


def review(log: Log, sampled: bool = False) -> Log:
    """Refuses a log that can answer nothing, and adds notes on the rest."""
    notes = [*log.notes, *_on_outcomes(log), *_on_covariates(log)]
    notes += on_absent_rows(log)
    if log.neighbours.kinds and not log.neighbours.linked:
        notes.append("No unit has a neighbour, so units are taken not to affect each other.")
        log = replace(log, neighbours=Neighbours.none(len(log)))
    if sampled:
        exact, caveat = (
            log.graph.notes if log.graph else (),
            f" (in a sample of {len(log.episode_ids):,} episodes).",
        )
        notes = [note if note in exact else note[:-1] + caveat for note in notes]
    return replace(log, notes=tuple(notes))


def _on_outcomes(log: Log) -> list[str]:
    roles, counted = log.roles, log.scored & ~log.closing
    if not log.scored.any():
        raise InputError(f"`score_where` ({roles.score_where}) is true on no row of {log.source}.")
    if not log.weight[log.scored].any():
        raise InputError(
            f"In column {roles.sample_weight!r} of {log.source}, some scored row needs a weight above 0."
        )
    missing, rows = int(np.isnan(log.outcome[counted]).sum()), int(counted.sum())
    if missing == rows:
        raise InputError(f"The outcome {roles.outcome!r} is missing on every scored row of {log.source}.")
    note = (
        f"The outcome is missing on {missing:,} of {rows:,} scored rows, and is taken as missing at random."
    )
    return [note] * (missing > 0)


def _on_covariates(log: Log) -> list[str]:
    """Refuses a covariate that is the action or the outcome in disguise; returns notes on the rest."""
    acted = ~log.closing if log.closing.any() else slice(None)
    actions, outcome = log.actions[acted], log.outcome[acted]
    notes, telling = [], []
    for name in log.roles.covariates:
        values = log.columns[name][acted]
        if _is_action(values, actions):
            raise InputError(
                f"The covariate {name!r} equals the action {', '.join(log.roles.action)!r}, so their effects "
                "cannot be told apart. Remove it from `covariates`."
            )
        # A state may well be the reward of a step; before a one-shot decision, it is a leak.
        if not log.sequential and _same_numbers(values, outcome):
            raise InputError(
                f"The covariate {name!r} equals the outcome {log.roles.outcome!r}, "
                "so it was not known before "
                "acting. Remove it from `covariates`."
            )
        missing = gaps(values)
        if missing.all():
            notes.append(f"The covariate {name!r} has no values, and is ignored.")
        elif missing.any() and _predicts(missing, actions, log.space.discrete):
            telling.append(name)
        notes += [] if isinstance(log.encoder.parts[name], Dated) else _note_on_levels(name, values)
    if telling:
        notes.append(
            f"Whether {' or '.join(map(repr, telling))} is missing predicts the action. "
            "Gaps get a feature of their own, "
            "but check why those rows were treated differently."
        )
    return notes


def _same_numbers(values: np.ndarray, other: np.ndarray) -> bool:
    if values.dtype == object or (np.abs(values[:100] - other[:100]) > 0).any():
        return False
    both = ~np.isnan(values + other)
    return bool(
        both.sum() >= _ENOUGH_ROWS and (values[both] == other[both]).all() and np.ptp(other[both]) > 0
    )


def _is_action(values: np.ndarray, actions: np.ndarray) -> bool:
    """For labels, any renaming of them counts."""
    if actions.ndim == 2:
        return any(_same_numbers(values, column) for column in actions.T)
    renamed = np.empty(actions.max() + 1, values.dtype)
    renamed[actions] = values
    return (
        len(values) >= _ENOUGH_ROWS
        and len(set(renamed.tolist())) == len(renamed)
        and bool((renamed[actions] == values).all())
    )


def _predicts(missing: np.ndarray, actions: np.ndarray, discrete: bool) -> bool:
    if discrete:
        from scipy.special import chdtrc, ndtr

        counts, share = np.bincount(actions), missing.mean()
        excess = np.bincount(actions, missing) - share * counts
        return bool(
            chdtrc(len(counts) - 1, (excess**2 / counts).sum() / (share * (1 - share))) < 2 * ndtr(-_CLEAR_Z)
        )
    gap = abs(actions[missing].mean(0) - actions[~missing].mean(0))
    return bool((gap > _CLEAR_Z * actions.std(0) * np.sqrt(1 / missing.sum() + 1 / (~missing).sum())).any())


def _note_on_levels(name: str, values: np.ndarray) -> list[str]:
    rows = len(values)
    if values.dtype != object:
        counter = (
            rows >= _ENOUGH_ROWS and np.ptp(values) == rows - 1 and len(np.unique(values.round())) == rows
        )
        return [
            f"The covariate {name!r} numbers the rows, like an id. Is it meant to be a covariate?"
        ] * bool(counter)
    levels = len(set(values.tolist()))
    if levels <= MOST_LEVELS:
        return []
    if levels > rows / 2:
        return [f"The covariate {name!r} has {levels:,} categories, like an id. The rare ones are ignored."]
    return [
        f"The covariate {name!r} has {levels:,} categories. "
        "Rare ones are told apart only by their mean action."
    ]
