"""What `check` returns."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Range:
    low: float
    mean: float
    high: float


@dataclass(frozen=True)
class Conduct:
    """What a policy does on the logged rows; for a random policy, on average."""

    changed: float | None
    """The share of rows whose action differs from the logged one."""
    shares: dict[str, float] | None = None
    """For labels: the share of rows that get each."""
    numbers: dict[str, Range] | None = None
    """For numbers: the spread of each action column."""


@dataclass(frozen=True)
class Check:
    design: dict[str, str]
    """A sentence on each topic: the table, the rows, the action, the graph and so on."""
    policies: dict[str, Conduct]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"schema_version": 1, **asdict(self)}
