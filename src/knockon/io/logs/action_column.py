"""Reading the logged actions, and telling labels from numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from knockon.data import limits
from knockon.data.actions import ActionSpace, Label, Labels, Numbers
from knockon.data.codes import as_text, examples, look_up, natural_order
from knockon.data.spelling import TRUTH, as_number
from knockon.errors import InputError
from knockon.io.tables.column import Column

FEW = 20
_TYPES = {"labels": True, "discrete": True, "numbers": False, "number": False, "continuous": False}


def read_actions(columns: Sequence[Column], action_type: str | None) -> list[np.ndarray]:
    """The raw values of each action column. A few labels may mix words and numbers, as none, 5 and 10 do."""
    if action_type is not None and action_type not in _TYPES:
        raise InputError(f"`action_type` must be labels or numbers, not {action_type!r}.")
    labels = _TYPES.get(action_type or "")
    if len(columns) > 1 or labels is False:
        return [column.numbers() for column in columns]
    column = columns[0]
    if column.has_long_ids():
        return [column.text()]
    if column.levels is None or (len(column.levels) > FEW and not labels):
        return [column.raw()]
    text = column.text()
    words = set(text.tolist()) - {None}
    plain_words = len(words) <= 2 and all(word.lower() in TRUTH.keys() - {"true", "false"} for word in words)
    numeric = all(as_number(word) is not None or as_number(word, ",") is not None for word in words)
    return [column.numbers() if numeric and not plain_words else text]


def is_discrete(values: Sequence[np.ndarray], action_type: str | None, has_propensity: bool) -> bool:
    if action_type or len(values) > 1 or values[0].dtype == object:
        return _TYPES[action_type] if action_type else len(values) == 1
    distinct = np.unique(values[0][~np.isnan(values[0])])
    if (distinct % 1 == 0).all():  # item numbers, if each has a probability
        return len(distinct) <= (limits.LABELS if has_propensity else FEW)
    return len(distinct) <= min(FEW, max(2, len(values[0]) / 2))


def gaps(values: np.ndarray) -> np.ndarray:
    return np.equal(values, np.array(None)) if values.dtype == object else np.isnan(values)


def coded(space: ActionSpace, values: Sequence[np.ndarray]) -> np.ndarray:
    return space.parse(values[0] if space.discrete and len(values) == 1 else np.column_stack(values))


def fit_labels(
    name: str, columns: Sequence[np.ndarray], treated: Label | None, codes_of: Mapping[str, float]
) -> ActionSpace:
    """`codes_of` holds the number behind each value label, if there are any."""
    values, labels = columns[0], tuple[Label, ...]()
    if len(columns) > 1:
        distinct, codes = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        labels = tuple(tuple(map(_whole, row)) for row in distinct.tolist())
    elif values.dtype == object:
        ids = np.array(list(dict.fromkeys(values.tolist())), object)
        labels = tuple(ids[natural_order(ids)])
        codes = look_up(values, labels)
    else:
        distinct = np.unique(values)
        codes = np.searchsorted(distinct, values)
        labels = tuple(map(_whole, distinct.tolist()))
    limits.require(
        len(labels), limits.LABELS, f"labels in {name!r}", "Merge some, or set `action_type` to numbers."
    )
    _require_variety(name, len(labels) > 1, labels[0])
    aliases = tuple(codes_of[str(label)] for label in labels if label in codes_of)
    space = Labels(labels, (), None, aliases * (len(aliases) == len(labels) and 0 in aliases)).refitted(
        codes.ravel()
    )
    if treated is None:
        numbers = [as_number(as_text(label)) for label in labels]
        numbers = numbers if set(numbers) == {0, 1} else list(space.aliases)
        code = numbers.index(1) if set(numbers) == {0, 1} else None
    elif (code := int(space.parse([treated])[0])) < 0:
        raise InputError(f"`treated` is {treated!r}, but the labels in {name!r} are {examples(labels, 20)}.")
    return replace(space, treated=code)


def _whole(value: float) -> int | float:
    return int(value) if value.is_integer() else value


def fit_numbers(name: str, values: Sequence[np.ndarray], treated: Label | None) -> ActionSpace:
    if treated is not None:
        raise InputError(
            f"`treated` names a label, but {name!r} is read as numbers. Set `action_type` to labels."
        )
    space = Numbers.fit(np.column_stack(values))
    _require_variety(name, bool((space.low < space.high).any()), space.low[0])
    return space


def _require_variety(name: str, varies: bool, value: Label) -> None:
    if not varies:
        raise InputError(
            f"The action {name!r} is {as_text(value)!r} on every row, so the log cannot compare actions. "
            "Include rows with another action."
        )
