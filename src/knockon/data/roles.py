"""Which column plays which part."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from knockon.data import limits
from knockon.data.dates import ORDERS
from knockon.errors import InputError

Names = str | Sequence[str]
Radius = float | str | Sequence[float | str] | None
_LATITUDE = re.compile(r"(?i)(?<![a-z])lat(itude)?(?![a-z])")


@dataclass(frozen=True)
class Roles:
    action: tuple[str, ...]
    outcome: str
    covariates: tuple[str, ...]
    unit: str | None = None
    episode: str | None = None
    time: str | None = None
    terminal: str | None = None
    propensity: str | None = None
    score_where: str | None = None
    cluster: str | None = None
    sample_weight: str | None = None
    group: str | None = None
    coords: tuple[str, ...] = ()
    lonlat: tuple[str, ...] = ()
    nearest: int | None = None
    radius: tuple[float | str, ...] = ()
    episode_length: str | None = None
    step_length: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    categorical: tuple[str, ...] = ()
    time_zone: str | None = None
    unbalanced: bool = False
    randomised: bool = False
    strata: tuple[str, ...] = ()
    value_labels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """For each column that a statistics package has labelled: the number behind each label."""

    @property
    def ids(self) -> list[str]:
        """The columns whose values are names, to be kept as typed."""
        return [name for name in (self.unit, self.episode, self.cluster, self.group) if name]

    @property
    def names(self) -> list[str]:
        """Every column that has a role."""
        return list(dict.fromkeys(filter(None, self._every)))

    @property
    def _every(self) -> tuple[str | None, ...]:
        single = (self.outcome, self.time, self.terminal, self.propensity, self.sample_weight)
        return (*self.ids, *self.action, *self.covariates, *single, *self.strata, *self.coords, *self.lonlat)

    def covariates_named(self, names: Names | None, option: str) -> tuple[str, ...]:
        """The covariates that an `option` lists, in any letter case."""
        known = {name.casefold(): name for name in self.covariates} | {name: name for name in self.covariates}
        found = {name: known.get(name) or known.get(name.casefold(), "") for name in listed(names)}
        if lacking := [name for name in found if not found[name]]:
            raise InputError(
                f"`{option}` names {lacking[0]!r}, which is no covariate. Choose from: "
                f"{', '.join(self.covariates) or 'none'}."
            )
        return tuple(found.values())

    def check(self) -> None:
        """Refuses roles that contradict each other."""
        if not self.action or not self.outcome:
            raise InputError("Name the `action` and the `outcome` columns.")
        if odd := [name for name in self._every if name and not isinstance(name, str)]:
            raise InputError(f"A column is named by text, not by {odd[0]!r}.")
        limits.require(len(self.covariates), limits.COVARIATES, "covariates", "Keep those that matter most.")
        before = {
            "covariate": self.covariates,
            "stratum": self.strata,
            "unit": [self.unit],
            "episode": [self.episode],
            "time": [self.time],
        }
        for role, names in (("outcome", [self.outcome]), ("action", self.action)):
            for other, taken in before.items():
                if both := [name for name in names if name in taken]:
                    raise InputError(
                        f"Column {both[0]!r} is both the {role} and a {other}. Give it one role."
                    )
            before[role] = names
        if stray := [name for name in self.categorical if name not in self.covariates]:
            raise InputError(f"`categorical` names {stray[0]!r}, which is not among the `covariates`.")
        if not self.time and (self.terminal or self.episode_length or self.step_length):
            raise InputError("`terminal`, `episode_length` and `step_length` need a `time` column.")
        if self.episode and self.episode_length:
            raise InputError("Give either an `episode` column or an `episode_length`, not both.")
        if len(self.coords + self.lonlat) not in (0, 2) or len(self.coords) == 1:
            raise InputError("Give two columns as either `coords` (x, y) or `lonlat` (longitude, latitude).")
        if self.group and (self.coords or self.lonlat):
            raise InputError("Give either `group` or coordinates, not both.")
        if self.date_order not in (None, *ORDERS):
            raise InputError(f"`date_order` must be one of {', '.join(ORDERS)}, not {self.date_order!r}.")
        if any(map(_LATITUDE.search, self.lonlat[:1])):
            raise InputError(
                f"`lonlat` takes the longitude first, but {self.lonlat[0]!r} looks like a latitude."
            )
        if any(map(_LATITUDE.search, self.coords)):
            raise InputError("`coords` are on a plane, but these look like degrees. Give them as `lonlat`.")
        try:
            if self.time_zone:
                ZoneInfo(self.time_zone)
        except (KeyError, ValueError, TypeError, OSError):
            raise InputError(
                f"`time_zone` is {self.time_zone!r}. Give a name such as America/New_York."
            ) from None

    def to_dict(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        tuples: dict[str, Any] = {
            key: tuple(value) for key, value in stored.items() if isinstance(value, list)
        }
        return replace(cls(**stored), **tuples)


def listed(names: Names | None) -> tuple[str, ...]:
    """Column names from a list, or from text with commas between them; "none" is no column."""
    if isinstance(names, str):
        names = [] if names.lower() == "none" else [name.strip() for name in names.split(",") if name.strip()]
    return () if names is None else tuple(dict.fromkeys(map(str, names)))


def radii(radius: Radius) -> tuple[float | str, ...]:
    """Numbers, or text where a distance names its unit."""
    given = np.array(() if radius is None else radius, object).ravel().tolist()
    try:
        return tuple(each if re.fullmatch(r"[\d.]+ ?[a-zA-Z]+", str(each)) else float(each) for each in given)
    except (TypeError, ValueError):
        raise InputError(f"`radius` must be a distance or a list of distances, not {radius!r}.") from None
