import numpy as np
import pytest
from scipy import signal, stats

import knockon as ko
from knockon.data.dataset import Dataset
from knockon.inference.dependence import Dependence
from knockon.inference.folds import FOLDS, deal
from knockon.inference.influence import Influence, jackknife
from knockon.inference.variance import variance_of


def mean_of(values):
    return Influence(values.mean(), (values - values.mean()) / len(values))


def coverage(draws, dependence):
    scores = [mean_of(values) for values in draws]
    return np.mean([abs(each.value) <= variance_of(each, dependence).half_width(0.95) for each in scores])


def test_independent_blocks_give_the_t_interval():
    values = np.tile([-1.0, 1.0], 6)
    error = variance_of(mean_of(values), Dependence("units", np.arange(12)))
    assert error.half_width(0.9) == pytest.approx(stats.t.ppf(0.95, 11) * stats.sem(values))


def test_refits_add_a_grouped_jackknife():
    scores = Influence(0.0, np.zeros(10), dict([jackknife("fit", np.arange(5.0))]))
    assert variance_of(scores, Dependence("units", np.arange(10))) == pytest.approx((4 / 5 * 10, 4))


@pytest.mark.parametrize("lag", [0, 0.5, 0.8])
def test_correlated_days_are_covered(lag):
    days = signal.lfilter([1], [1, -lag], np.random.default_rng(0).normal(size=(1000, 150)))[:, 50:]
    assert 0.925 < coverage(days, Dependence("episodes", np.arange(100), ordered=True)) < 0.98


def test_neighbours_that_share_noise_are_covered():
    rng, n = np.random.default_rng(0), 1000
    pairs = rng.integers(n, size=(2, 2 * n))
    graph = ko.Graph.from_edges({"unit": pairs[0], "neighbour": pairs[1]}, directed=False)
    table = {"unit": np.arange(n), "a": np.arange(n) % 2, "y": rng.normal(size=n)}
    log = ko.Log.from_table(table, unit="unit", action="a", outcome="y", covariates=[], graph=graph)
    noise = rng.normal(size=(n, 400))
    shared = (noise + log.neighbours.total(noise)[:, 0]).T
    assert coverage(shared, Dependence("units", np.arange(n))) < 0.7
    assert coverage(shared, Dataset.of(log).assignment.dependence) > 0.92


def test_an_action_that_lasts_makes_units_the_blocks():
    day, unit = np.indices((20, 30)).reshape(2, -1)
    table = {"day": day, "unit": unit, "a": unit % 2, "y": np.sin(day + unit)}
    log = ko.Log.from_table(table, unit="unit", episode="day", action="a", outcome="y", covariates=[])
    dependence = Dataset.of(log).assignment.dependence
    assert (dependence.block == log.unit).all()
    fold = deal(dependence.block, slice(None), 5, np.random.default_rng(0)).reshape(20, 30)
    assert (fold == fold[0]).all()
    assert np.bincount(fold[0]).tolist() == [30 // FOLDS] * FOLDS
