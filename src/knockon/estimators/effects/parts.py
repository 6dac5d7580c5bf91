"""What an estimator that can part a unit's own action from its neighbours' has to give."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from knockon.estimators.findings import Finding
from knockon.inference.overlap import Verdict
from knockon.results.effects import UnitEffect

NO_GRAPH = Verdict(
    "unsupported", "No scored row is linked to one that can be treated. Give a `graph` or a `group`."
)


@dataclass(frozen=True)
class Parts:
    values: Mapping[tuple[str, float], Finding]
    """By the own action (untreated or treated), and the share of the neighbours treated."""
    direct: Mapping[float | None, Finding]
    """By that share; None leaves the neighbours as logged."""
    spillover: Callable[[float, float], Finding]
    """From one share to another."""
    on_treated: Finding
    per_neighbour: Sequence[Finding]
    """Over all edges, and then for each type. Empty with no graph."""
    any_neighbour: Finding
    since_launch: Mapping[int, Finding] = field(default_factory=dict)
    by_unit: Mapping[str, UnitEffect] = field(default_factory=dict)
    treatable: "Treatable | None" = None


@dataclass(frozen=True)
class Treatable:
    """Where only some rows could go either way: the outcome when a share of those is treated."""

    values: Mapping[float, Finding]
    among_reached: Callable[[Finding], Finding]
    """Makes a contrast of these a mean over the rows that it can reach."""
    note: str
