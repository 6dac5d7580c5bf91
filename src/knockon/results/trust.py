"""What `trust` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from knockon.inference.sensitivity import robustness_value
from knockon.options import Pooling
from knockon.results.estimates import SCHEMA_VERSION, Estimate


@dataclass(frozen=True)
class Test:
    question: str
    found: bool | None
    """Whether the p-value is below 1 − level. None where the test does not apply."""
    meaning: str
    p_value: float | None = None
    explained: float | None = None
    """The share of the variance left by the null model that the tested columns explain."""


@dataclass(frozen=True)
class Robustness:
    """The share of both the outcome's residual variance and the weights' that a confounder must explain."""

    gain: Estimate
    scale: float

    @property
    def to_erase(self) -> float | None:
        """To bring the estimate to zero."""
        return None if self.gain.value is None else robustness_value(abs(self.gain.value), self.scale)

    @property
    def to_doubt(self) -> float | None:
        """To bring the nearer end of its interval to zero."""
        low, high = self.gain.low, self.gain.high
        return None if low is None or high is None else robustness_value(max(low, -high), self.scale)


@dataclass(frozen=True)
class Trust:
    level: float
    tests: Mapping[str, Test]
    robustness: Mapping[str, Robustness]
    one_step: bool
    """Whether the log is sequential, so that the checks are about a single step."""
    neighbours: Pooling = "deepset"
    sampled_rows: int | None = None
    """Where the log is large, the checks and their gains are for a sample of its episodes."""

    @property
    def warnings(self) -> list[str]:
        """The findings that speak against the model that was used."""
        missed = {"none": ["neighbours"], "mean": ["beyond_mean"], "deepset": []}[self.neighbours]
        failed = (
            test
            for name, test in self.tests.items()
            if name in missed or name not in ("neighbours", "beyond_mean")
        )
        return [f"A check failed. {test.question} Yes. {test.meaning}" for test in failed if test.found]

    def for_gains(self, gains: Mapping[str, Estimate]) -> Self:
        """The same checks for gains that were estimated otherwise, as on held-out data."""
        if self.one_step:
            return self
        found = {
            name: replace(each, gain=gains.get(name, each.gain)) for name, each in self.robustness.items()
        }
        return replace(self, robustness=found)

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema_version": SCHEMA_VERSION,
            "level": self.level,
            "one_step": self.one_step,
            "sampled_rows": self.sampled_rows,
            "tests": {name: asdict(test) for name, test in self.tests.items()},
            "robustness": {
                name: {**asdict(each), "to_erase": each.to_erase, "to_doubt": each.to_doubt}
                for name, each in self.robustness.items()
            },
            "warnings": self.warnings,
        }

    def _repr_html_(self) -> str:
        from knockon.report.html import in_notebook
        from knockon.report.trust import trust_sections

        return in_notebook(*trust_sections(self))
