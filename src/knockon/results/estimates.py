"""What the verbs return."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from knockon.errors import InputError
from knockon.inference.overlap import Status

SCHEMA_VERSION = 1
LOGGED = "logged"


@dataclass(frozen=True)
class Estimate:
    """A number with its interval. Numbers that the log cannot give are None, and `reason` says why."""

    value: float | None
    std_error: float | None
    low: float | None
    high: float | None
    status: Status = "ok"
    reason: str | None = None
    bias_bound: float | None = None
    """The part of `std_error` that allows for bias. It is 0 where the design gives exact weights."""

    def __neg__(self) -> Self:
        value, low, high = (
            None if number is None else -number for number in (self.value, self.high, self.low)
        )
        return replace(self, value=value, low=low, high=high)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Result:
    estimand: str
    method: str
    level: float
    policies: Mapping[str, Estimate]
    contrasts: Mapping[tuple[str, str], Estimate]
    """By (policy, baseline): the value of the first minus that of the second."""
    notes: tuple[str, ...] = ()
    by_step: Mapping[str, list[float]] = field(default_factory=dict)
    """For each policy over time, the mean outcome at each step, undiscounted."""
    by_unit: Mapping[str, Mapping[str, float]] = field(default_factory=dict, repr=False)
    """For each policy, the model's value for each unit id. These have no intervals."""
    diagnostics: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The blocks, each policy's support, and the fit on held-out rows."""
    assignment: str = ""
    """How the actions were assigned, and what the intervals take as independent."""
    plain: Estimate | None = None
    """Where just two policies each give all units one action: an ordinary regression's first minus second."""
    plain_compares: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.policies:
            raise InputError(f"There is no policy {name!r}. The result has: {', '.join(self.policies)}.")
        return self.policies[name]

    def contrast(self, policy: str, baseline: str = LOGGED) -> Estimate:
        """The value of `policy` minus that of `baseline`, paired on the same rows."""
        if self[policy] is self[baseline]:
            return Estimate(0.0, 0.0, 0.0, 0.0)
        if (policy, baseline) in self.contrasts:
            return self.contrasts[policy, baseline]
        return -self.contrasts[baseline, policy]

    @property
    def gains(self) -> dict[str, Estimate]:
        """Each policy's contrast with the logged one."""
        return {name: gain for (name, baseline), gain in self.contrasts.items() if baseline == LOGGED}

    def unit_gains(self, policy: str) -> dict[str, float]:
        """The model's gain over the logged policy, by unit id. These have no intervals."""
        if not {policy, LOGGED} <= set(self.by_unit):
            raise InputError(
                f"The result has no values by unit for {policy!r}. They need `unit`, and support."
            )
        logged = self.by_unit[LOGGED]
        return {unit: value - logged[unit] for unit, value in self.by_unit[policy].items() if unit in logged}

    def to_frame(self) -> Any:
        """A pandas frame with a row for each policy: its value, and its gain over the logged one."""
        gains = as_frame({name: self.contrast(name) for name in self.policies}, "policy")
        gains = gains.add_prefix("gain_").rename(columns={"gain_value": "gain"})
        return as_frame(self.policies, "policy").join(gains)

    def _repr_html_(self) -> str:
        from knockon.report import html

        return html.in_notebook(html.policies_section(self))

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "estimand": self.estimand,
            "method": self.method,
            "level": self.level,
            "policies": {name: estimate.to_dict() for name, estimate in self.policies.items()},
            "contrasts": [
                {"policy": policy, "baseline": baseline, **estimate.to_dict()}
                for (policy, baseline), estimate in self.contrasts.items()
            ],
            "assignment": self.assignment,
            "plain": self.plain and {"compares": list(self.plain_compares), **self.plain.to_dict()},
            "notes": list(self.notes),
            "by_step": dict(self.by_step),
            "diagnostics": dict(self.diagnostics),
        }


def as_frame(estimates: Mapping[str, Estimate], index: str) -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("to_frame needs pandas. Install it with: pip install pandas") from None
    rows = [{index: name, **estimate.to_dict()} for name, estimate in estimates.items()]
    numbers = dict.fromkeys(("value", "std_error", "low", "high", "bias_bound"), float)
    return pandas.DataFrame(rows).astype(numbers).set_index(index)
