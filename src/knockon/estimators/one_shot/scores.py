"""Direct, importance-sampling and doubly robust scores for one-shot decisions.

θ = mean m(Z^π) + α(Z)·(Y − m(Z)), with m out of fold (Robins, Rotnitzky and Zhao 1994; Chernozhukov et al.
2018).
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from knockon.estimators.by_unit import UnitMeans, UnitSums
from knockon.inference.influence import Influence, Source
from knockon.nuisance.design.sections import Section
from knockon.nuisance.outcome import OutcomeFit, OutcomeModel
from knockon.nuisance.prediction import Scorer, Target
from knockon.nuisance.riesz import Riesz
from knockon.nuisance.weights import Logged, Mend, Ratios, Weights, weigh
from knockon.results.estimates import LOGGED

APPROXIMATION = 0.3
"""No basis holds the whole truth. A fit that is sized by the data leaves a bias of the order of its noise, so
the error that comes from moving away from the logged policy is widened by this share, and by up to twice
that as the fit comes to need its network."""
FEW_EVENTS = 10
CLEAR = 2.0
"""In standard errors."""
Targets = Callable[[Scorer], Iterable[tuple[Any, Target | str]]]
"""Each policy's key with its target on a section, or with a label that it uses and the log never shows."""


@dataclass(frozen=True, eq=False)
class OneShot:
    """What the log says of one policy."""

    fit: OutcomeFit
    logged: Logged
    predicted: np.ndarray
    """The tally of the rows' shares in the direct estimate."""
    weights: Weights
    by_unit: UnitMeans

    @property
    def direct(self) -> float:
        return float(self.predicted.sum())

    @property
    def importance_sampling(self) -> float:
        return float(self.weights.sums.outcome / self.weights.sums.total)

    @property
    def bias_scale(self) -> float:
        """S = √(E r² · E α²), for an estimate whose correction is the mean of α·r.

        A confounder that explains the share y of the outcome's residual variance, and the share w of the true
        weights' mean square, moves the estimate by at most S·√(y·w / (1 − w)), by Cauchy–Schwarz.
        """
        return float(np.sqrt(self.logged.residual_squares * self.weights.sums.distance))

    def doubly_robust(self, wary: bool = False) -> Influence:
        """The correction counts in full if `wary`, or where it stands out from its noise; else less."""
        logged, sums, design = self.logged, self.weights.sums, self.fit.design
        size, noise = sums.correction.sum(), 0 if wary else sums.correction_squares
        value = float(self.direct + logged.residual.sum() + size**3 / (size**2 + noise + 1e-300))
        # For lone units choosing among labels, the own ratio leaves less to the basis.
        lone = design.discrete and not design.neighbours.kinds
        widened = sums.correction * (1 + APPROXIMATION * (1 + self.fit.trust) / (2 if lone else 1))
        missed, suspected = self._missed()
        value, influence = value + float(np.sum(missed)), self.predicted + logged.residual + widened + missed
        influence -= logged.share * influence.sum()
        errors = {
            "shrinkage": self.weights.doubt,
            "exposure": np.array([suspected]),
            "events": self._unseen_events(),
        }
        return Influence(value, influence, {Source(name): each for name, each in errors.items() if len(each)})

    def _missed(self) -> tuple[np.ndarray | float, float]:
        """What weights that assume less would add. They are noisier, so the value takes it only once it is
        clear; the interval allows for the rest, as far as it exceeds its noise."""
        missed = self.weights.sums.missed
        if not (size := missed.sum()):
            return 0.0, 0.0
        by_block = np.bincount(self.fit.sections.dependence.block, missed)
        chance = len(by_block) * by_block.var() / size**2
        taken = max(1 - (CLEAR**2 * chance) ** 2, 0)
        return taken * missed, size * np.sqrt((1 - taken**2) * max(1 - chance, 0))

    def _unseen_events(self) -> np.ndarray:
        """Weighty rows with few events understate the noise, so the pooled noise is added."""
        sums, rate = self.weights.sums, self.logged.outcome
        if self.fit.sections.census.not_binary:
            return np.zeros(0)
        weighted = np.clip(sums.outcome, 0, 1)
        events = min(weighted, 1 - weighted) / sums.squares
        return sums.signed * np.sqrt(max(rate * (1 - rate), 0) * max(1 - events / FEW_EVENTS, 0))


def measure(
    riesz: Riesz, targets: Targets, ratios: Ratios[Any] | None = None, mend: Mend[Any] | None = None
) -> tuple[dict[Any, OneShot], dict[Any, str]]:
    """The policies that the log can speak of, `logged` among them; and the unseen labels of the rest.

    One pass finds what the weights must match, and a second applies them.
    """
    fit = riesz.fit
    sections, predicted = fit.sections, defaultdict(list)
    unseen: dict[Any, str] = {}
    wanted: dict[Any, tuple[np.ndarray, np.ndarray]] = {}
    by_unit: dict[Any, UnitMeans] = defaultdict(lambda: UnitMeans(sections.data.unit_ids))
    for aims in sections.map(partial(_aims, fit.regression, targets, ratios), "Scoring the policies"):
        for key, aim in aims.items():
            if isinstance(aim, str):
                unseen.setdefault(key, aim)
                continue
            sums, unit_sums = wanted.get(key, (0, 0))
            wanted[key] = sums + aim.sums, unit_sums + aim.unit_sums
            predicted[key].append(aim.predicted / sections.census.weight)
            by_unit[key].add(aim.by_unit)
    wanted = {key: sums for key, sums in wanted.items() if key not in unseen}
    logged, weights = weigh(riesz, wanted, ratios, mend)
    measured = {
        key: OneShot(fit, logged, np.concatenate(predicted.pop(key)), weights[key], by_unit[key])
        for key in wanted
    }
    return measured, unseen


class _Aim(NamedTuple):
    predicted: np.ndarray
    by_unit: UnitSums
    sums: np.ndarray
    unit_sums: np.ndarray
    """With `sums`: what a known ratio, if there is one, leaves to be matched."""


def _aims(
    regression: OutcomeModel, targets: Targets, ratios: Ratios[Any] | None, section: Section
) -> dict[Any, _Aim | str]:
    scorer, design = Scorer(section, regression), section.design
    given = {key: ratio * section.observed for key, ratio in (ratios(section) if ratios else {}).items()}
    predicted, (sums, *matched) = scorer.sums(design.actions, [design.weight, *given.values()])
    met = dict(zip(given, matched, strict=True))
    aims: dict[Any, _Aim | str] = {}
    for key, target in chain(targets(scorer), [(LOGGED, Target(predicted, sums))]):
        if isinstance(target, str):
            aims[key] = target
            continue
        weighted = design.weight * target.predicted
        by_unit = design.by_unit(design.weight - given.get(key, 0))
        aims[key] = _Aim(
            section.tally(weighted),
            UnitSums.of(section.part, weighted, design.weight),
            target.sums - met.get(key, 0),
            by_unit,
        )
    return aims
