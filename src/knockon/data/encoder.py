"""Raw covariates in, model features out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from knockon.data.codes import factorise, look_up
from knockon.data.dates import as_datetimes, holds_dates
from knockon.data.roles import Roles
from knockon.errors import InputError

MOST_LEVELS = 64
PROFILE = 8
_SAMPLE, _LARGEST = 100_000, 1e300
_RARE = 5
"""Past `MOST_LEVELS`, a level needs this many rows, so that an id yields no features."""


@dataclass(frozen=True)
class Scaled:
    """A standardised number, followed by a mark for gaps if the log had any."""

    centre: float
    scale: float
    """0 for a constant, which gets no feature."""
    gaps: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        known = values[~np.isnan(values)]
        if not len(known):
            return cls(0.0, 0.0, False)
        scale = float(known.std()) if known.min() < known.max() else 0.0
        return cls(float(known.mean()), scale, len(known) < len(values))

    @property
    def width(self) -> int:
        return (self.scale > 0) + self.gaps

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        values = np.asarray(values, np.float64)
        missing = np.isnan(values)
        if self.scale > 0:
            out[:, 0] = np.where(missing, 0, (values - self.centre) / self.scale)
        if self.gaps:
            out[:, -1] = missing


@dataclass(frozen=True)
class Winsorised(Scaled):
    """Held within Tukey's (1977) outer fences. What lies past a fence is a feature of its own, from 0 to 1.

    So a line in the raw number can still be fitted, and a wild cell bends only that last feature.
    """

    low: float = -np.inf
    high: float = np.inf
    below: float = 0.0
    above: float = 0.0
    """With `below`: how far past each fence the log goes."""

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        # Quartiles of the distinct values count a code such as −999 once, however many rows have it.
        distinct = np.unique(
            np.random.default_rng(0).choice(values, _SAMPLE) if len(values) > _SAMPLE else values
        )
        distinct = distinct[~np.isnan(distinct)]
        first, third = np.quantile(distinct, [0.25, 0.75], method="lower") if len(distinct) > 3 else (0, 0)
        if first == third:
            return cls(**asdict(Scaled.fit(values)), low=-_LARGEST, high=_LARGEST)
        low, high = float(first - 3 * (third - first)), float(third + 3 * (third - first))
        below, above = max(low - float(np.nanmin(values)), 0.0), max(float(np.nanmax(values)) - high, 0.0)
        return cls(**asdict(Scaled.fit(values.clip(low, high))), low=low, high=high, below=below, above=above)

    @property
    def width(self) -> int:
        return super().width + (self.below > 0) + (self.above > 0)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        values, at = np.asarray(values, np.float64), super().width
        super().write(values.clip(self.low, self.high), out[:, :at])
        for past, most in ((self.low - values, self.below), (values - self.high, self.above)):
            if most:
                out[:, at], at = np.nan_to_num(past / most).clip(0, 1), at + 1


@dataclass(frozen=True)
class Dated(Scaled):
    """Dates or times that nearly all differ, and so would say nothing as categories."""

    date_order: str | None = None

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        super().write(_days(values, self.date_order), out)


def _days(values: np.ndarray, date_order: str | None) -> np.ndarray:
    return (as_datetimes(values, "A covariate", date_order, "UTC") - np.datetime64(0, "us")) / np.timedelta64(
        1, "D"
    )


@dataclass(frozen=True)
class OneHot:
    """A mark for each common level, None (a gap) among them. Rare and unseen levels share all zeros."""

    levels: tuple[str | None, ...]
    """From the commonest to the rarest."""

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        codes, levels = factorise(values)
        counts = np.bincount(codes)
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        if len(levels) > MOST_LEVELS:
            commonest = commonest[counts[commonest] >= _RARE]
        return cls(tuple(levels[code] for code in commonest))

    @property
    def width(self) -> int:
        return len(self.levels) if len(self.levels) > 1 else 0

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        out[:] = look_up(values.tolist(), self.levels)[:, None] == np.arange(self.width)


@dataclass(frozen=True)
class Profiled(OneHot):
    """Too many levels for a mark each. Each level's mean action still carries its confounding."""

    every: tuple[str | None, ...]
    usual: tuple[tuple[float, ...], ...]
    """For each of `every`: its mean encoded action, less the overall mean."""

    @classmethod
    def of(cls, values: np.ndarray, actions: np.ndarray) -> OneHot:
        marks, (codes, every) = OneHot.fit(values), factorise(values)
        if not MOST_LEVELS < len(every) <= len(values) / 2:
            return marks
        counts = np.bincount(codes)
        share = (counts > 1) / counts  # the mean action of a level seen once is the action itself
        means = [np.bincount(codes, column - column.mean()) * share for column in actions.T[:PROFILE]]
        return cls(marks.levels, tuple(every), tuple(map(tuple, np.transpose(means).tolist())))

    @property
    def width(self) -> int:
        return super().width + len(self.usual[0])

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        marks = OneHot(self.levels)
        marks.write(values, out[:, : marks.width])
        level = look_up(values.tolist(), self.every)
        out[:, marks.width :] = np.array(self.usual)[level] * (level >= 0)[:, None]


@dataclass(frozen=True)
class Encoder:
    parts: Mapping[str, Scaled | OneHot]

    @classmethod
    def fit(cls, covariates: Mapping[str, np.ndarray], actions: np.ndarray, roles: Roles) -> Self:
        """`actions` are encoded."""
        return cls({name: _fitted(values, actions, roles) for name, values in covariates.items()})

    @property
    def texts(self) -> list[str]:
        """The covariates that are read as text."""
        return [name for name, part in self.parts.items() if isinstance(part, OneHot | Dated)]

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts.values())

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Each covariate's features; empty for a constant."""
        stops = np.cumsum([part.width for part in self.parts.values()]).tolist()
        return {
            name: slice(stop - part.width, stop)
            for (name, part), stop in zip(self.parts.items(), stops, strict=True)
        }

    @property
    def levels(self) -> dict[str, tuple[str | None, ...]]:
        return {name: part.levels for name, part in self.parts.items() if isinstance(part, OneHot)}

    def encode(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """(n, width) float32."""
        features = np.empty((len(next(iter(columns.values()), ())), self.width), np.float32)
        for name, part in self.parts.items():
            part.write(columns[name], features[:, self.slices[name]])
        return features

    def to_dict(self) -> dict[str, Any]:
        return {"parts": [{"name": name, **asdict(part)} for name, part in self.parts.items()]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls({part["name"]: _restored(part) for part in stored["parts"]})


def _fitted(values: np.ndarray, actions: np.ndarray, roles: Roles) -> Scaled | OneHot:
    date_order = roles.date_order
    if values.dtype.kind == "f":  # over time a policy may carry a state past the fences
        return (Scaled if roles.time else Winsorised).fit(values)
    if holds_dates(values) and len(set(values.tolist())) > max(MOST_LEVELS, len(values) / 2):
        with suppress(InputError):  # 45:12 is no time, and stays a category
            return replace(Dated.fit(_days(values, date_order)), date_order=date_order)
    return Profiled.of(values, actions)


def _restored(part: dict[str, Any]) -> Scaled | OneHot:
    if "usual" in part:
        usual = np.array(part["usual"], np.float64).reshape(len(part["every"]), -1)
        return Profiled(tuple(part["levels"]), tuple(part["every"]), tuple(map(tuple, usual.tolist())))
    if "levels" in part:
        return OneHot(tuple(part["levels"]))
    scaled = float(part["centre"]), float(part["scale"]), bool(part["gaps"])
    if "low" in part:
        return Winsorised(*scaled, *(float(part[name]) for name in ("low", "high", "below", "above")))
    return Dated(*scaled, part["date_order"]) if "date_order" in part else Scaled(*scaled)
