"""The policies that are Python functions."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.data.rows import Rows
from knockon.errors import InputError
from knockon.policies.choices import Choices
from knockon.policies.protocol import Decision

_ONE_AT_A_TIME = threading.RLock()
"""Parts are scored in threads, which a user's function may not expect."""


class Function:
    """A function of the columns that its parameters name, or of one mapping of them all."""

    def __init__(self, function: Callable[..., Any], choices: Choices, rows: Rows) -> None:
        self.function, self.choices = function, choices
        self._keywords = _keywords(function, list(rows.columns))
        watched = _Watched(rows.columns)
        self._call(watched, len(rows))
        self.reads = frozenset(watched.seen)

    def decide(self, rows: Rows) -> Decision:
        answer = self._call(_Watched(rows.columns), len(rows))
        if isinstance(answer, dict):
            return self.choices.mixed(answer, rows)
        return self.choices.fixed(answer, rows)

    def require_row_by_row(self, rows: Rows) -> None:
        """A function that looked across rows would mean something else in each part of a large log."""
        rows, some = replace(rows, neighbours=None), np.arange(len(rows) // 2)
        whole, half = (self.decide(each).draw(np.random.default_rng(0)) for each in (rows, rows.take(some)))
        if not np.allclose(whole[some], half):
            raise InputError(
                f"{self.choices.rule} gives a row another action when it is shown fewer rows, and a large "
                "log is shown part by part. Write a threshold such as x.mean() as a number, and return "
                "probabilities in place of random draws."
            )

    def _call(self, columns: Mapping[str, np.ndarray], n: int) -> np.ndarray | dict[Any, np.ndarray]:
        try:
            with _ONE_AT_A_TIME:
                if self._keywords is None:
                    answer = self.function(columns)
                else:
                    answer = self.function(**{name: columns[name] for name in self._keywords})
            if isinstance(answer, Mapping):
                return {label: _per_row(values, n) for label, values in answer.items()}
            return _per_row(answer, n)
        except Exception as error:
            raise InputError(
                f"{self.choices.rule} failed ({type(error).__name__}: {error}). It gets arrays, with ids as "
                f"text, of these columns: {', '.join(columns)}. To read another, add it to `covariates`."
            ) from error


class _Watched(Mapping[str, np.ndarray]):
    """Columns that record which of them are read, and hand out copies that a function is free to change."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self._columns = columns
        self.seen: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.seen:
            self.seen[name] = self._columns[name].copy()
        return self.seen[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


def _keywords(function: Callable[..., Any], names: list[str]) -> list[str] | None:
    """The columns to pass by name, or None for a function that takes them as one mapping."""
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    if len(required) == 1 and required[0] not in names:
        return None
    if any(p.kind == p.VAR_KEYWORD for p in parameters):
        return names
    return [p.name for p in parameters if p.name in names]


def _per_row(answer: object, n: int) -> np.ndarray:
    values = np.asarray(answer)
    if values.ndim == 0:
        return np.repeat(values, n)
    if len(values) != n:
        raise ValueError(f"it returned {len(values):,} values for {n:,} rows")
    return values
