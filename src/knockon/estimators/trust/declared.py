"""Tests of what the user declared, by local projections (Jordà 2005). They need no model of the dynamics."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knockon.data.history import predecessors, series
from knockon.estimators.rollout.estimator import RolloutEstimator
from knockon.estimators.trust.probes import Probes
from knockon.inference.tests import Evidence
from knockon.nuisance.carry_over import window_edges, window_means

LAGS = 15
"""So many are tried. Each further one costs power."""


def later_effects(estimator: RolloutEstimator, probes: Probes, carry_over: int) -> Evidence | None:
    """Whether actions from more than `carry_over` steps ago predict the outcome, given those since."""
    return _project(estimator, probes, probes.targets[:, :1], carry_over + 1)


def moved_covariates(estimator: RolloutEstimator, probes: Probes, names: tuple[str, ...]) -> Evidence | None:
    """Whether earlier actions predict these covariates."""
    log = estimator.log
    return _project(
        estimator,
        probes,
        np.hstack([log.features[:, log.encoder.slices[name]] for name in names]),
        1,
        present=False,
    )


def _project(
    estimator: RolloutEstimator, probes: Probes, targets: np.ndarray, first: int, present: bool = True
) -> Evidence | None:
    log, design = estimator.log, estimator.outcome.design
    innovations = estimator.model.innovations.of(design.features, design.actions, design.neighbours)
    order, age = series(predecessors(log), log.unit)
    tested = window_edges(first, min(first + LAGS - 1, age.max()))
    since = np.unique(np.r_[np.arange(1, min(first, 8)), np.geomspace(1, first, 8).round()]).astype(int)
    controls = [window_means(innovations, order, age, since), *[innovations] * present]

    def constant() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield np.arange(len(log)), np.ones((len(log), 1))

    extra = window_means(innovations, order, age, tested)
    return replace(probes, targets=targets).test(constant, extra, np.hstack(controls))
