"""From each policy's influence function to estimates with intervals, and their paired contrasts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from knockon.inference.dependence import FEWEST_BLOCKS, Dependence
from knockon.inference.influence import BIAS, Influence
from knockon.inference.overlap import Verdict, worst
from knockon.inference.variance import informative, variance_of
from knockon.options import Options
from knockon.results.estimates import LOGGED, Estimate, Result


class Finding(NamedTuple):
    influence: Influence | None
    verdict: Verdict = Verdict()
    unbounded: bool = False
    """Whether nothing measures its error, so that only the limits of the outcome hold it."""

    def __sub__(self, other: "Finding") -> "Finding":
        return Finding(
            self.influence and other.influence and self.influence - other.influence,
            worst(self.verdict, other.verdict),
            self.unbounded or other.unbounded,
        )


@dataclass(frozen=True)
class Findings:
    """What an estimator found for each policy, `logged` last."""

    method: str
    dependence: Dependence
    policies: Mapping[str, Finding]
    limits: tuple[float, float] = (-np.inf, np.inf)
    """The range that the outcomes allow a value."""
    notes: tuple[str, ...] = ()
    by_step: Mapping[str, list[float]] = field(default_factory=dict)
    by_unit: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    plain: tuple[tuple[str, ...], Influence | None] | None = None
    """Two policies, and the ordinary regression's contrast of them."""
    rests_on: str = ""
    """A sentence for the estimand."""

    def estimate(
        self, finding: Finding, options: Options, limits: tuple[float, float] = (-np.inf, np.inf)
    ) -> Estimate:
        influence, verdict, unbounded = finding
        if influence is not None and not np.isfinite(influence.value):
            verdict = worst(
                verdict, Verdict("diverged", "The fit gave no finite answer. Try another method.")
            )
        if influence is None or not _shown(verdict, options):
            return Estimate(None, None, None, None, *verdict)
        value = float(np.clip(influence.value, *limits))
        if unbounded:
            return Estimate(value, None, *limits, *verdict)
        error = variance_of(influence, self.dependence)
        if error is None:
            reason = (
                f"An interval needs {FEWEST_BLOCKS} independent blocks, and the log has "
                f"{informative(influence, self.dependence)}. Log more episodes, groups or clusters."
            )
            return Estimate(value, None, None, None, *worst(Verdict("weak", reason), verdict))
        half = error.half_width(options.level)
        low, high = np.clip([value - half, value + half], *limits).tolist()
        bias = float(np.linalg.norm(influence.errors.get(BIAS, 0)))
        return Estimate(value, error.variance**0.5, low, high, *verdict, bias)

    def plain_estimate(self, options: Options) -> Estimate | None:
        return self.estimate(Finding(self.plain[1]), options) if self.plain and self.plain[1] else None

    def judged_by(self, anchor: "Findings") -> "Findings":
        """These values, with intervals that allow that the `anchor`'s sounder ones are right."""
        found = {}
        for name, (influence, verdict, _) in self.policies.items():
            sound, support, _ = anchor.policies[name]
            moved = sound.moved_to(influence.value) if sound and influence else None
            found[name] = Finding(moved, worst(support, verdict))
        return replace(self, dependence=anchor.dependence, policies=found)

    def result(self, estimand: str, notes: tuple[str, ...], options: Options, assignment: str = "") -> Result:
        found = self.policies
        shown = {name for name, finding in found.items() if _shown(finding.verdict, options)}
        pairs = sorted(combinations(found, 2), key=lambda pair: pair[1] != LOGGED)
        apart = self.limits[1] - self.limits[0]
        return Result(
            estimand,
            self.method,
            options.level,
            {name: self.estimate(finding, options, self.limits) for name, finding in found.items()},
            {
                (one, other): self.estimate(found[one] - found[other], options, (-apart, apart))
                for one, other in pairs
            },
            notes + self.notes,
            {name: values for name, values in self.by_step.items() if name in shown},
            {name: values for name, values in self.by_unit.items() if name in shown},
            {"blocks": {"kind": self.dependence.kind, "count": self.dependence.count}, **self.diagnostics},
            assignment,
            self.plain_estimate(options),
            self.plain[0] if self.plain else (),
        )


def _shown(verdict: Verdict, options: Options) -> bool:
    return verdict.status in ("ok", "weak") or (verdict.status == "unsupported" and options.extrapolate)


def never_logged(label: str) -> Finding:
    return Finding(
        None,
        Verdict(
            "unsupported",
            f"The policy takes the action {label}, which the log never shows. Use a logged action.",
        ),
    )
