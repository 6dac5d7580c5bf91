"""The doubly robust score for one-shot decisions.

θ = mean m(Z^π) + α(Z)·(Y − m(Z)), with m out of fold (Robins, Rotnitzky and Zhao 1994; Chernozhukov et al.
2018).
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from knockon.estimators.by_unit import UnitMeans, UnitSums
from knockon.inference.influence import BIAS, Influence
from knockon.inference.overlap import Support
from knockon.nuisance.design.sections import Section
from knockon.nuisance.outcome import OutcomeModel
from knockon.nuisance.prediction import Scorer, Target
from knockon.nuisance.riesz import Riesz
from knockon.nuisance.weights import Logged, Start, weigh


class Scenario(NamedTuple):
    """A mean outcome that is to be estimated, as one section of the log meets it."""

    among: np.ndarray
    """Each row's weight in that mean."""
    guess: np.ndarray
    """At the weights on the logged rows. The nearer, the less is left to the Riesz regression."""
    target: Callable[[Scorer, np.ndarray], Target] | None = None
    """The model's predictions for the rows `among`. None for the actions as logged."""


Scenarios = Callable[[Section], Mapping[Any, Scenario | str]]
"""Text is a label that a policy uses and the log never shows."""


class Score(NamedTuple):
    influence: Influence
    support: Support
    direct: float
    importance_sampling: float
    bias_scale: float
    """S = √(E r² · E α²). A confounder that explains the share y of the outcome's residual variance, and the
    share w of the true weights' mean square, moves the estimate by at most S·√(y·w / (1 − w))."""
    by_unit: UnitMeans


class Scores(NamedTuple):
    found: dict[Any, Score]
    unseen: dict[Any, str]
    logged: Logged


def score_scenarios(riesz: Riesz, scenarios: Scenarios, exact: bool = False) -> Scores:
    """One pass finds what the weights must match, and a second applies them.

    Where the guesses are `exact`, as in a randomised trial with no graph, there is no bias to bound.
    """
    fit, sections = riesz.fit, riesz.fit.sections
    aims: dict[Any, list[_Aim]] = defaultdict(list)
    by_unit: dict[Any, UnitMeans] = defaultdict(lambda: UnitMeans(sections.data.unit_ids))
    unseen: dict[Any, str] = {}
    for found in sections.map(partial(_aims, fit.regression, scenarios), "Scoring the policies"):
        for key, aim in found.items():
            if isinstance(aim, str):
                unseen.setdefault(key, aim)
                continue
            by_unit[key].add(aim[1])
            aims[key].append(aim[0])
    totals = {
        key: [np.sum(each, axis=0) for each in zip(*(aim[1:] for aim in parts), strict=True)]
        for key, parts in aims.items()
    }
    solved = {
        key: riesz.solve(gaps, unit_gaps) for key, (_, gaps, unit_gaps) in totals.items() if key not in unseen
    }
    logged, weighed = weigh(fit, solved, partial(_starts, scenarios))
    scores = {}
    for key, sums in weighed.items():
        predicted, total = np.concatenate([aim.predicted for aim in aims[key]]), sums.among.sum() or np.nan
        value = float(predicted.sum() + sums.correction) / total
        bias = {} if exact else {BIAS: riesz.bias(solved[key]) / total}
        by_cell = (
            predicted + sums.influence - sums.among * (predicted + sums.influence).sum() / total
        ) / total
        scores[key] = Score(
            Influence(value, by_cell, bias, sums.shown * logged.rare_size / total),
            sums.support(solved[key]),
            float(totals[key][0] / total),
            float(sums.outcome / (sums.weights.sum() or np.nan)),
            float(np.sqrt(logged.residual_squares * sums.distance * sections.census.observed) / total),
            by_unit[key],
        )
    return Scores(scores, unseen, logged)


class _Aim(NamedTuple):
    predicted: np.ndarray
    direct: float
    gaps: np.ndarray
    unit_gaps: np.ndarray


def _starts(scenarios: Scenarios, section: Section) -> dict[Any, Start]:
    return _begun(scenarios(section), section)


def _begun(asked: Mapping[Any, Scenario | str], section: Section) -> dict[Any, Start]:
    return {key: Start.of(section, *each[:2]) for key, each in asked.items() if isinstance(each, Scenario)}


def _aims(
    regression: OutcomeModel, scenarios: Scenarios, section: Section
) -> dict[Any, tuple[_Aim, UnitSums] | str]:
    scorer, asked = Scorer(section, regression), scenarios(section)
    starts = _begun(asked, section)
    as_logged = {key for key, each in asked.items() if isinstance(each, Scenario) and each.target is None}
    weights = [start.weights - start.among * (key in as_logged) for key, start in starts.items()]
    logged, sums = scorer.sums(None, weights)
    lasting = section.lasting_effects(scorer.residual(logged))
    met, aims = dict(zip(starts, sums, strict=True)), dict[Any, tuple[_Aim, UnitSums] | str]()
    for key, scenario in asked.items():
        if isinstance(scenario, str):
            aims[key] = scenario
            continue
        among = scenario.among
        predicted, wanted = scenario.target(scorer, among) if scenario.target else (logged, 0)
        weighted = among * (predicted + lasting)
        aim = _Aim(
            section.tally(among * predicted),
            float(weighted.sum()),
            wanted - met[key],
            section.design.by_unit(among - starts[key].weights),
        )
        aims[key] = aim, UnitSums.of(section.part, weighted, among)
    return aims
