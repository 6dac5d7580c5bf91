"""Can the answer be trusted? Tests of the graph and of hidden causes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from knockon.data.actions import Label
from knockon.data.dataset import sample_of
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.estimators.select import require_outcomes
from knockon.inference.dependence import FEWEST_BLOCKS, Dependence
from knockon.inference.tests import Evidence, robustness_value
from knockon.options import Options, Pooling, Progress
from knockon.parallel import computing
from knockon.policies import Rule, as_policies
from knockon.results.estimates import SCHEMA_VERSION, Estimate

if TYPE_CHECKING:
    from knockon.estimators.trust.probes import Probes


class Question(NamedTuple):
    text: str
    yes: str
    no: str


QUESTIONS = {
    "neighbours": Question(
        "Do neighbours matter?",
        "An analysis that ignored them could mislead.",
        "A small spillover can still go unseen.",
    ),
    "beyond_mean": Question(
        "Does more than their mean matter?",
        "The mix of neighbours counts, so their averages alone would miss some of the spillover.",
        "Their averages and their number may be enough.",
    ),
    "next_ring": Question(
        "Does the next ring matter?",
        "Actions further away than the model looks seem to matter. Widen the graph, or raise hops.",
        "The graph seems to reach far enough.",
    ),
    "placebo": Question(
        "Does a placebo show an effect?",
        "A unit's next action predicts its present outcome, which it cannot have caused. "
        "Actions seem to follow something that the covariates miss.",
        "A unit's next action does not predict its present outcome, which is as it should be.",
    ),
}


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
        failed = (self.tests[name] for name in (*missed, "next_ring", "placebo"))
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


def trust(
    log: Log,
    policies: Mapping[str, Rule] | None = None,
    *,
    neighbours: Pooling = "deepset",
    hops: int = 1,
    history: int | None = None,
    washout: int = 0,
    treated: Label | None = None,
    level: float = 0.95,
    seed: int = 0,
    progress: Progress = None,
) -> Trust:
    """Test the model that `evaluate` would fit, and say how strong a confounder would overturn each gain."""
    options = Options("auto", neighbours, "auto", hops, history, washout, False, level, seed, progress)
    parsed = as_policies(policies, log, treated) if policies else {}
    rows, log = log.extent[0], sample_of(log)
    require_outcomes(log)
    with computing():
        probes, study = _fit(log, options)
        options.say("Running the trust checks")
        tests = {name: _run(name, probes, options) for name in QUESTIONS}
        result = study.find(parsed).result("", (), options)
    scales = result.diagnostics["bias_scale"]
    robustness = {name: Robustness(gain, scales.get(name, 0.0)) for name, gain in result.gains.items()}
    return Trust(level, tests, robustness, log.sequential, neighbours, len(log) if len(log) < rows else None)


def _fit(log: Log, options: Options) -> tuple["Probes", "OneShotEstimator"]:
    # The estimators import JAX, which waits until the input is known to be good.
    from knockon.estimators.one_shot.estimator import OneShotEstimator
    from knockon.estimators.rollout.estimator import RolloutEstimator
    from knockon.estimators.trust.probes import Probes
    from knockon.nuisance.design.sections import Sections

    if not (log.successor >= 0).any():
        study = OneShotEstimator.of(log, options)
        return Probes(log, study.fit.sections.dependence, study.fit, log.outcome[:, None]), study
    fit = RolloutEstimator.of(log, Horizon(), options).fit
    section, dependence = fit.sections.sample, fit.sections.dependence
    scored = replace(section, design=replace(section.design, weight=section.design.weight * log.scored))
    # Spillovers often travel through the next state, so it is tested too, unless few rows have one.
    known = np.isfinite(section.targets)
    tested = section.targets if 2 * known.all(axis=1).sum() >= known[:, 0].sum() else section.targets[:, :1]
    one_step = replace(fit, sections=Sections.whole(scored, dependence, options))
    return Probes(log, dependence, fit, tested), OneShotEstimator(one_step, options)


def _run(name: str, probes: "Probes", options: Options) -> Test:
    question = QUESTIONS[name]
    if reason := _obstacle(name, probes.log, probes.dependence):
        return Test(question.text, None, reason)
    evidence: Evidence | None = (
        probes.next_ring(options.rng("ring")) if name == "next_ring" else getattr(probes, name)()
    )
    if evidence is None:
        return Test(
            question.text,
            None,
            "The log has too few rows for this test, or too little that the model leaves unexplained.",
        )
    found = evidence.p_value < 1 - options.level
    return Test(question.text, found, question.yes if found else question.no, *evidence)


def _obstacle(name: str, log: Log, dependence: Dependence) -> str | None:
    if name == "placebo":
        if len(log.unit_ids) == len(log):
            return (
                "Each unit is seen once, so it has no later action to try. "
                "Instead, estimate the effects on an outcome from before the action: there should be none."
            )
    elif not log.neighbours.kinds:
        return "The log has no links between units."
    elif name == "next_ring" and log.neighbours.shared:
        return "Groups have no next ring. To test larger groups, make them the graph."
    if dependence.count < FEWEST_BLOCKS:
        return f"A test needs {FEWEST_BLOCKS} independent blocks, and the log has {dependence.count}."
    return None
