"""What `learn` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from knockon.results.estimates import Estimate, Result

if TYPE_CHECKING:
    from knockon.learning.policy.learned import LearnedPolicy

LEARNED, SIMPLE, NONE = "learned", "simple", "none"


@dataclass(frozen=True)
class CurvePoint:
    limit: float
    """A budget, or a cap on spending."""
    used: float
    """How much of it the policy uses, on average."""
    gain: Estimate
    """Over treating no one."""


@dataclass(frozen=True)
class SimpleRule:
    rule: str
    treated: Any
    """The label that a `top` rule gives."""
    gives_up: Estimate
    """The learned policy's value minus this rule's."""


@dataclass(frozen=True)
class Learned:
    """A policy, and how it does on blocks of the log that its search never saw."""

    policy: "LearnedPolicy"
    result: Result
    """The held-out values of `learned` and `logged`; for an allocation, of `none` and `simple` too."""
    held_out: str
    limit: float | None = None
    priced: bool = False
    """Whether limits are caps on spending, and not numbers of units."""
    used: float | None = None
    simple: SimpleRule | None = None
    curve: tuple[CurvePoint, ...] = ()

    @property
    def estimate(self) -> Estimate:
        return self.result[LEARNED]

    @property
    def gain(self) -> Estimate:
        """Over the logged policy."""
        return self.result.contrast(LEARNED)

    @property
    def improves(self) -> bool:
        """Whether its gain is `ok`, and the whole interval of that lies above zero."""
        return self.gain.status == "ok" and (self.gain.low or 0) > 0

    def to_frame(self) -> Any:
        return self.result.to_frame()

    def _repr_html_(self) -> str:
        from knockon.report import html

        return html.in_notebook(html.learned_section(self))

    def to_dict(self) -> dict[str, Any]:
        limit, simple = "cap" if self.priced else "budget", self.simple
        return self.result.to_dict() | {
            "estimate": self.estimate.to_dict(),
            "gain": self.gain.to_dict(),
            "improves": self.improves,
            "held_out": self.held_out,
            "kind": self.policy.kind,
            limit: self.limit,
            "used": self.used,
            "units": self.policy.units,
            "simple_rule": simple and {**vars(simple), "gives_up": simple.gives_up.to_dict()},
            "curve": [
                {limit: point.limit, "used": point.used, **point.gain.to_dict()} for point in self.curve
            ],
        }
