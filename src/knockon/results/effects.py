"""What `effects` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from knockon.results.estimates import SCHEMA_VERSION, Estimate, as_frame

EFFECTS = ("direct", "spillover", "total")


@dataclass(frozen=True)
class ExposurePoint:
    """The mean outcome if each unit that can be treated is, with the chance `share`."""

    share: float
    overall: Estimate
    untreated: Estimate | None = None
    """The same for a unit that is itself untreated, so that `share` is that of its neighbours."""
    treated: Estimate | None = None
    direct: Estimate | None = None
    """Treated minus untreated, for the units that can be either."""


@dataclass(frozen=True)
class UnitEffect:
    """The model's effect of treating one unit, the others staying as logged. It has no interval."""

    own: float
    others: float
    """Summed over the units that it affects."""


@dataclass(frozen=True)
class Effects:
    estimand: str
    level: float
    direct: Estimate
    spillover: Estimate
    total: Estimate
    meanings: Mapping[str, str]
    """What each of the three compares, in words."""
    shares: Mapping[str, tuple[float, float]]
    """For spillover and total: the two shares treated that are compared; 0 and 1 if the log supports them."""
    exposure: tuple[ExposurePoint, ...] = ()
    by_unit: Mapping[str, UnitEffect] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()
    diagnostics: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: getattr(self, name) for name in EFFECTS}

    def to_frame(self) -> Any:
        """A pandas frame with a row for each effect."""
        return as_frame(self.estimates, "effect")

    def _repr_html_(self) -> str:
        from knockon.report import html

        return html.in_notebook(html.effects_section(self))

    def to_dict(self) -> dict[str, Any]:
        shares = {name: list(pair) for name, pair in self.shares.items()}
        return {
            "schema_version": SCHEMA_VERSION,
            "estimand": self.estimand,
            "level": self.level,
            "effects": {
                name: {
                    **getattr(self, name).to_dict(),
                    "meaning": self.meanings[name],
                    "shares": shares.get(name),
                }
                for name in EFFECTS
            },
            "exposure": [asdict(point) for point in self.exposure],
            "by_unit": {unit: asdict(effect) for unit, effect in self.by_unit.items()},
            "notes": list(self.notes),
        }
