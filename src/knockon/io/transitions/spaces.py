"""Observations and actions of any shape, as named columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from knockon.data import limits
from knockon.data.codes import widened
from knockon.errors import InputError

Columns = dict[str, np.ndarray]
RESERVED = ("episode", "step", "reward", "terminal", "propensity", "action")
"""The table of transitions has these columns. A part of the state that is so called becomes state_step."""


def spread(values: Any, stem: str = "state", names: Sequence[str] | None = None) -> Columns:
    """A column for each entry of an array: state_0, state_1, … A dict's parts go by their keys, as
    goal_pos_0."""
    found = _spread(values, stem, top=True)
    columns = {
        f"{stem}_{name}" if name in RESERVED and stem == "state" else name: values for name, values in found
    }
    if len(columns) < len(found):
        raise InputError(f"Two parts of the {stem} would have the same name. Rename one of its keys.")
    limits.require(len(columns), limits.COVARIATES, f"numbers in each {stem}", "Summarise it with fewer.")
    if names is not None and len(set(names)) != len(columns):
        raise InputError(f"`names` must give {len(columns)} distinct names, one for each part of the {stem}.")
    return dict(zip(names or columns, columns.values(), strict=True))


def spread_actions(actions: Any) -> Columns:
    columns = spread(actions, "action")
    return {"action": columns["action_0"]} if list(columns) == ["action_0"] else columns


def spread_one(observation: Any) -> dict[str, Any]:
    """One observation, as an environment gives it. A dict of single values is left as it is."""
    if isinstance(observation, Mapping) and all(map(is_single, observation.values())):
        return {f"state_{key}": value for key, value in observation.items() if key in RESERVED} | dict(
            observation
        )
    return {name: values[0] for name, values in spread([observation]).items()}


def is_single(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _spread(values: Any, stem: str, top: bool = False) -> list[tuple[str, np.ndarray]]:
    if isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object):
        if len(values) and isinstance(values[0], Mapping):
            values = {key: [each[key] for each in values] for key in values[0]}
        elif len(values) and isinstance(values[0], tuple):
            values = {
                f"{stem}_{at}" if top else at: list(part) for at, part in enumerate(zip(*values, strict=True))
            }
    if isinstance(values, Mapping) or hasattr(values, "columns"):
        keys = values if isinstance(values, Mapping) else getattr(values, "column_names", values.columns)
        return [pair for key in keys for pair in _spread(values[key], str(key) if top else f"{stem}_{key}")]
    try:
        array = np.atleast_1d(values)
    except ValueError:
        raise InputError(f"Every {stem} must have the same shape.") from None
    width = int(np.prod(array.shape[1:]))
    limits.require(width, limits.COVARIATES, f"numbers in each {stem}", "Summarise it with fewer.")
    array = widened(array) if array.dtype.kind == "f" else array
    flat = array.reshape(len(array), width).T
    return (
        [(stem, array)] if array.ndim == 1 else [(f"{stem}_{at}", column) for at, column in enumerate(flat)]
    )
