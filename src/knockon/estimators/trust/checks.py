"""Can the answer be trusted? Tests of the graph and of hidden causes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knockon.data.dataset import Dataset
from knockon.data.log import Log
from knockon.estimators.one_shot.estimator import OneShotEstimator
from knockon.estimators.rollout.estimator import RolloutEstimator
from knockon.estimators.trust.declared import later_effects, moved_covariates
from knockon.estimators.trust.probes import Probes
from knockon.inference.dependence import FEWEST_BLOCKS, Dependence
from knockon.inference.tests import Evidence
from knockon.nuisance.design.sections import Sections
from knockon.options import Options
from knockon.policies import Policy
from knockon.results.trust import Robustness, Test, Trust


class Wording(NamedTuple):
    text: str
    yes: str
    no: str


QUESTIONS = {
    "neighbours": Wording(
        "Do neighbours matter?",
        "An analysis that ignored them could mislead.",
        "A small spillover can still go unseen.",
    ),
    "beyond_mean": Wording(
        "Does more than their mean matter?",
        "The mix of neighbours counts, so their averages alone would miss some of the spillover.",
        "Their averages and their number may be enough.",
    ),
    "next_ring": Wording(
        "Does the next ring matter?",
        "Actions further away than the model looks seem to matter. Widen the graph, or raise hops.",
        "The graph seems to reach far enough.",
    ),
    "placebo": Wording(
        "Does a placebo show an effect?",
        "A unit's next action predicts its present outcome, which it cannot have caused. "
        "Actions seem to follow something that the covariates miss.",
        "A unit's next action does not predict its present outcome, which is as it should be.",
    ),
}
DECLARED = {
    "carry_over": Wording(
        "Does an effect outlast the declared carry-over?",
        "Older actions still move the outcome. Raise `carry_over`, or leave it out.",
        "A slow, small effect can still go unseen.",
    ),
    "exogenous": Wording(
        "Do actions move a covariate that was declared exogenous?",
        "Earlier actions predict one of them. Take it out of `exogenous`.",
        "A small effect can still go unseen.",
    ),
}


def run_checks(
    estimator: OneShotEstimator | RolloutEstimator,
    data: Dataset,
    policies: Mapping[str, Policy],
    options: Options,
) -> Trust:
    """The tests use the rows at hand. Over time, the gains are those of a single step."""
    fit = estimator.outcome
    section, dependence, log = fit.sections.sample, fit.sections.sample_dependence, estimator.log
    # Spillovers often travel through the next state, so it is tested too, unless few rows have one.
    known = np.isfinite(section.targets)
    tested = section.targets if 2 * known.all(axis=1).sum() >= known[:, 0].sum() else section.targets[:, :1]
    options.say("Running the trust checks")
    probes = Probes(log, dependence, fit, tested, fit.sections.data.assignment.launch)
    tests = {name: _run(name, probes, options) for name in QUESTIONS}
    if isinstance(estimator, RolloutEstimator):
        if options.carry_over is not None:
            tests["carry_over"] = _judged(
                DECLARED["carry_over"], later_effects(estimator, probes, options.carry_over), options
            )
        if names := data.roles.covariates_named(options.exogenous, "exogenous"):
            tests["exogenous"] = _judged(
                DECLARED["exogenous"], moved_covariates(estimator, probes, names), options
            )
        scored = replace(
            section,
            design=replace(section.design, weight=section.design.weight * log.scored),
            name="",
            _kept={},
        )
        estimator = OneShotEstimator(
            replace(
                fit,
                sections=Sections.whole(
                    Dataset(replace(log, part_rows=len(log))), scored, dependence, options
                ),
            )
        )
    result = estimator.score(policies, options).result("", (), options)
    scales = result.diagnostics["bias_scale"]
    robustness = {name: Robustness(gain, scales.get(name, 0.0)) for name, gain in result.gains.items()}
    sampled = len(log) if data.is_large else None
    return Trust(options.level, tests, robustness, data.at_hand.sequential, options.neighbours, sampled)


def _run(name: str, probes: Probes, options: Options) -> Test:
    question = QUESTIONS[name]
    if reason := _obstacle(name, probes.log, probes.dependence):
        return Test(question.text, None, reason)
    evidence: Evidence | None = (
        probes.next_ring(options.rng("ring")) if name == "next_ring" else getattr(probes, name)()
    )
    return _judged(question, evidence, options)


def _judged(question: Wording, evidence: Evidence | None, options: Options) -> Test:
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
