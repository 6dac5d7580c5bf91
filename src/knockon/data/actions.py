"""What can be done: one of a few labels, or numbers."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from knockon.data.codes import as_text, examples, factorise, look_up, widened
from knockon.data.spelling import as_number
from knockon.errors import InputError

Label = int | float | str | tuple[int | float, ...]
"""A tuple where the action has several columns."""


@dataclass(frozen=True)
class Labels:
    """Actions are (n,) int32 positions in `labels`."""

    labels: tuple[Label, ...]
    """In natural order."""
    ranking: tuple[int, ...]
    """Codes from the commonest to the rarest, so that a label's spelling decides nothing."""
    treated: int | None = None
    """The code of "action 1"."""
    aliases: tuple[float, ...] = ()
    """Where the labels are a statistics package's value labels: the number behind each, which names it too if
    one is 0. Among 1 and 2, 1 is as often the control."""
    discrete: ClassVar[bool] = True

    @property
    def columns(self) -> int:
        return np.size(self.labels[0])

    @property
    def width(self) -> int:
        return len(self.labels) - 1

    def refitted(self, actions: np.ndarray) -> Self:
        """Ranked by these actions, whose first appearances break ties between equally common labels."""
        first = np.full(len(self.labels), len(actions))
        np.minimum.at(first, actions, np.arange(len(actions)))
        ranking = np.lexsort((first, -np.bincount(actions, minlength=len(first))))
        return replace(self, ranking=tuple(ranking.tolist()))

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return (np.asarray(actions)[..., None] == np.array(self.ranking[1:])).astype(np.float32)

    def parse(self, values: Any) -> np.ndarray:
        """Codes for raw labels; -1 for one that was never logged."""
        values = np.asarray(values)
        if self.columns > 1:
            numeric = values.dtype.kind in "biuf"
            return look_up(
                list(map(tuple, widened(values).reshape(len(values), -1).tolist())) if numeric else values,
                self.labels,
            )
        if values.dtype.kind in "biuf":
            distinct = np.unique(values := widened(values))
            codes = np.searchsorted(distinct, values)  # several times faster than asking for the inverse
            return np.array([self._code(value) for value in distinct.tolist()], np.int32)[codes.ravel()]
        codes, names = factorise(values.ravel())
        return np.array([self._code(name) for name in names], np.int32)[codes]

    def _code(self, value: Any) -> int:
        names = [as_text(label) for label in self.labels]
        if as_text(value) in names:
            return names.index(as_text(value))
        number, numbers = as_number(as_text(value)), [as_number(name) for name in names]
        for known in (numbers, list(self.aliases)):
            if number is not None and known.count(number) == 1:
                return known.index(number)
        return -1

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """Raw labels, as in `Log.columns`."""
        return np.array(self.labels, object if isinstance(self.labels[0], str) else np.float64)[actions]

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return np.array(self.ranking, np.int32)[rng.integers(len(self.labels), size=n)]

    def to_dict(self) -> dict[str, Any]:
        lists = {"labels": list(self.labels), "ranking": list(self.ranking), "aliases": list(self.aliases)}
        return {"type": "labels", **lists, "treated": self.treated}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        labels = tuple(tuple(label) if isinstance(label, list) else label for label in stored["labels"])
        return cls(labels, tuple(stored["ranking"]), stored["treated"], tuple(stored["aliases"]))


@dataclass(frozen=True, eq=False)
class Numbers:
    """Actions are (n, width) float64, in the user's units. Each field has one entry for each column."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    discrete: ClassVar[bool] = False

    @classmethod
    def fit(cls, actions: np.ndarray) -> Self:
        spread = actions.std(0)
        return cls(actions.min(0), actions.max(0), actions.mean(0), np.where(spread > 0, spread, 1.0))

    @property
    def width(self) -> int:
        return len(self.low)

    @property
    def columns(self) -> int:
        return self.width

    def refitted(self, actions: np.ndarray) -> Self:
        return self.fit(actions)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        return ((actions - self.centre) / self.scale).astype(np.float32)

    def parse(self, values: Any) -> np.ndarray:
        try:
            actions = np.array(values, np.float64)
        except (ValueError, TypeError):
            shown = examples(dict.fromkeys(np.asarray(values, object).ravel()[:100].astype(str)))
            raise InputError(f"The action is a number, but the policy gives {shown}.") from None
        actions = actions[:, None] if actions.ndim == 1 else actions
        if actions.shape[1:] != (self.width,):
            raise InputError(
                f"The action has {self.width} number(s) a row, but the policy gives shape {actions.shape}."
            )
        return actions

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """(n,) for a single number, and (n, width) for a vector."""
        return actions[:, 0] if self.width == 1 else actions

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return rng.uniform(self.low, self.high, (n, self.width))

    def to_dict(self) -> dict[str, Any]:
        return {"type": "numbers", **{key: values.tolist() for key, values in vars(self).items()}}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(*(np.array(stored[key], np.float64) for key in ("low", "high", "centre", "scale")))


ActionSpace = Labels | Numbers


def space_from_dict(stored: dict[str, Any]) -> ActionSpace:
    return (Labels if stored["type"] == "labels" else Numbers).from_dict(stored)
