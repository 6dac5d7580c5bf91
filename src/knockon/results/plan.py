"""What `plan` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from knockon.errors import InputError
from knockon.inference.overlap import Status
from knockon.inference.rates import Powers
from knockon.results.estimates import SCHEMA_VERSION

Counted = Literal["episodes", "steps", "units", "rows"]


@dataclass(frozen=True)
class Need:
    """What one policy's contrast with `logged` needs. Where there is no number, `reason` says why."""

    status: Status
    reason: str | None
    gain: float | None
    half_width: float | None = None
    more: int | None = None
    """To collect beyond the log at hand."""
    low: int | None = None
    high: int | None = None
    """With `low`: the likely range of `more`. It is None if it is out of reach."""
    slope: float | None = None
    """The power of the log's size with which the standard error is expected to fall."""
    curve: tuple[tuple[float, float], ...] = ()
    """The sizes tried, each with its standard error."""


@dataclass(frozen=True)
class Plan:
    estimand: str
    precision: float
    level: float
    counted: Counted
    """What `have` and each `more` count."""
    have: int
    policies: Mapping[str, Need]
    sequential: bool
    inputs: int
    bounds: tuple[Powers, ...]
    """How the papers' bounds scale with this many `inputs`. They play no part in the plan."""
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> Need:
        if name not in self.policies:
            raise InputError(f"There is no policy {name!r}. The plan has: {', '.join(self.policies)}.")
        return self.policies[name]

    @property
    def more(self) -> int | None:
        """Enough for every policy that has a number."""
        return max((need.more for need in self.policies.values() if need.more is not None), default=None)

    def to_dict(self) -> dict[str, Any]:
        return {"schema_version": SCHEMA_VERSION, "more": self.more, **asdict(self)}
