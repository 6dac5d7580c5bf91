"""What `effects` returns."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any, Self

from knockon.errors import InputError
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
class PerNeighbour(Estimate):
    """The estimate over all edges. Index it by edge type for each type's own."""

    by_type: Mapping[str, Estimate] = field(default_factory=dict)

    @classmethod
    def of(cls, overall: Estimate, by_type: Mapping[str, Estimate]) -> Self:
        return cls(**vars(overall), by_type=by_type)

    def __getitem__(self, kind: str) -> Estimate:
        if kind not in self.by_type:
            raise InputError(
                f"There is no edge type {kind!r}. The graph has: {', '.join(self.by_type) or 'none'}."
            )
        return self.by_type[kind]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_type)

    def items(self) -> ItemsView[str, Estimate]:
        return self.by_type.items()

    def values(self) -> ValuesView[Estimate]:
        return self.by_type.values()


@dataclass(frozen=True)
class Effects:
    estimand: str
    level: float
    direct: Estimate
    spillover: Estimate
    total: Estimate
    meanings: Mapping[str, str]
    """What each effect compares, in words."""
    shares: Mapping[str, tuple[float, float]]
    """For spillover and total: the two shares treated that are compared; 0 and 1 if the log supports them."""
    exposure: tuple[ExposurePoint, ...] = ()
    by_unit: Mapping[str, UnitEffect] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()
    diagnostics: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _: KW_ONLY
    on_treated: Estimate
    per_neighbour: PerNeighbour
    any_neighbour: Estimate
    since_launch: Mapping[int, Estimate] = field(repr=False)
    """The effect on the treated, so many periods after their launch. Before it, these are placebos."""
    by_arm: Mapping[str, Estimate]
    """With three labels or more: all units on each, against all untreated."""
    plain: Estimate | None
    """The total by an ordinary regression."""
    assignment: str
    linked: bool
    """Whether the log has a graph."""

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: getattr(self, name) for name in EFFECTS}

    @property
    def shown(self) -> dict[str, Estimate]:
        """Those that mean something for this log."""
        names = ["direct", "spillover", "total"] if self.linked else ["total"]
        further = ["on_treated", *["per_neighbour", "any_neighbour"] * self.linked]
        found = {name: getattr(self, name) for name in names}
        found |= {name: each for name in further if (each := getattr(self, name)).value is not None}
        typed = self.per_neighbour.items() if len(self.per_neighbour.by_type) > 1 else ()
        return (
            found
            | {f"per {kind}": each for kind, each in typed}
            | {f"all on {arm}": each for arm, each in self.by_arm.items()}
        )

    def to_frame(self) -> Any:
        """A pandas frame with a row for each effect."""
        return as_frame(self.estimates | self.shown, "effect")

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
                for name in (*EFFECTS, "on_treated", "per_neighbour", "any_neighbour")
            },
            "since_launch": [{"step": step, **each.to_dict()} for step, each in self.since_launch.items()],
            "by_arm": {arm: each.to_dict() for arm, each in self.by_arm.items()},
            "plain": self.plain and self.plain.to_dict(),
            "assignment": self.assignment,
            "exposure": [asdict(point) for point in self.exposure],
            "by_unit": {unit: asdict(effect) for unit, effect in self.by_unit.items()},
            "notes": list(self.notes),
        }
