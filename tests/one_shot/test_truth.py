"""Answers against known truth."""

from dataclasses import replace

import numpy as np
import pytest

import knockon as ko
from knockon import worlds
from knockon.estimators.one_shot.scores import score_scenarios
from knockon.estimators.one_shot.targets import Targeted
from knockon.nuisance.riesz import Riesz
from knockon.options import Options
from knockon.policies import as_policy

POLICIES = {"all": "1", "none": "0"}


def near(estimate, truth, most_error):
    assert estimate.status == "ok"
    assert estimate.std_error < most_error
    assert estimate.value == pytest.approx(truth, abs=3.5 * estimate.std_error)


def test_spillovers_turn_the_sign(ring, answer):
    near(answer.contrast("all", "none"), -1, 0.12)
    assert ko.evaluate(ring.log(), POLICIES, neighbours="none").contrast("all", "none").low > 0.5


def test_logged_is_the_mean_outcome_with_its_textbook_error(ring, answer):
    days = ring.table()["y"].reshape(60, -1).mean(axis=1)
    assert answer["logged"].value == pytest.approx(days.mean(), abs=1e-5)
    assert answer["logged"].std_error == pytest.approx(days.std(ddof=1) / np.sqrt(60), rel=1e-3)


def test_a_linear_world_gives_what_least_squares_gives(ring, answer):
    table = ring.table()
    a = table["a"].reshape(60, -1)
    share = (np.roll(a, 1, 1) + np.roll(a, -1, 1)).ravel() / 2
    slopes = np.linalg.lstsq(np.column_stack([share * 0 + 1, table["x"], table["a"], share]), table["y"])[0]
    assert answer.contrast("all", "none").value == pytest.approx(slopes[2] + slopes[3], abs=0.05)


@pytest.mark.parametrize(
    ("method", "weighting"),
    [("direct", "auto"), ("is", "auto"), ("dr", "exact"), ("dr", "match"), ("dr", "rkhs"), ("is", "exact")],
)
def test_every_method_covers(ring, method, weighting):
    noisy = (method, weighting) == ("is", "exact")  # one row in eight has any weight, and no model helps
    log = ring.log(ring.table(days=1500 if noisy else 60))
    result = ko.evaluate(log, POLICIES, method=method, weighting=weighting)
    gain = result.contrast("all", "none")
    assert result.method == method
    assert gain.low < -1 < gain.high
    assert gain.value == pytest.approx(-1, abs=0.3)


def test_weights_remove_the_bias_of_a_poor_outcome_model(ring):
    log = ring.log()
    fit = ko.fit(log).estimator().outcome
    blind = replace(fit.regression, slopes=0 * fit.regression.slopes, effects=0 * fit.regression.effects)
    policies = {name: as_policy(rule, log) for name, rule in POLICIES.items()}
    scenarios = Targeted(policies, fit.behaviour, Options()).scenarios
    poor = score_scenarios(Riesz(replace(fit, regression=blind)), scenarios).found
    assert poor["all"].direct - poor["none"].direct == pytest.approx(0)
    assert (poor["all"].influence - poor["none"].influence).value == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize(
    "name", ["confounded", "typed-edges", "villages", "three-actions", "continuous", "snapshot", "bandit"]
)
def test_worlds(name):
    world = worlds.make(name)
    result = ko.evaluate(world.log(1), world.policies)
    for policy, truth in world.truth().items():
        near(result[policy], truth, 0.15)


def test_a_rare_large_reward_is_averaged():
    rng = np.random.default_rng(0)
    table = {"a": rng.integers(2, size=20_000), "y": 10.0 * (rng.random(20_000) < 0.1)}
    log = ko.Log.from_table(table, action="a", outcome="y", covariates=[])
    near(ko.evaluate(log, {"one": "1"})["one"], 1.0, 0.05)


def test_a_coin_flip_policy_gets_its_exact_value():
    state, action = np.tile([0, 0, 1, 1], 100), np.tile([0, 1, 0, 1], 100)
    table = {"s": state, "a": action, "y": np.array([[1.0, 5], [8, 2]])[state, action]}
    log = ko.Log.from_table(table, action="a", outcome="y", covariates=["s"])
    result = ko.evaluate(log, {"coin": "chance(0.5)", "best": "1 - s"})
    assert [result["coin"].value, result["best"].value] == pytest.approx([4, 6.5], abs=0.01)


def test_four_times_the_data_halves_the_interval(ring, answer):
    more = ko.evaluate(ring.log(ring.table(days=240)), POLICIES)
    assert 0.35 < more.contrast("all", "none").std_error / answer.contrast("all", "none").std_error < 0.65


def test_outcomes_missing_at_random_stay_in_the_mean(ring):
    table = ring.table()
    hidden = (table["x"] > 0) & (np.random.default_rng(1).random(len(table["x"])) < 0.6)
    result = ko.evaluate(ring.log(table | {"y": np.where(hidden, np.nan, table["y"])}), POLICIES)
    assert table["y"][~hidden].mean() < table["y"].mean() - 0.5
    assert result["logged"].value == pytest.approx(table["y"].mean(), abs=0.05)


def test_unscored_rows_still_act_as_neighbours(ring):
    result = ko.evaluate(ring.log(score_where="unit % 2 = 0"), {"others": "unit % 2", "none": "0"})
    near(result.contrast("others", "none"), -2, 0.15)


def test_a_second_hop_is_heard_when_asked_for(ring):
    table = ring.table()
    far = np.roll(table["a"].reshape(60, -1), 2, 1) + np.roll(table["a"].reshape(60, -1), -2, 1)
    result = ko.evaluate(ring.log(table | {"y": table["y"] + 1.5 * far.ravel()}), POLICIES, hops=2)
    near(result.contrast("all", "none"), 2, 0.2)


def test_a_hub_with_100_000_neighbours():
    rng, n = np.random.default_rng(0), 100_001
    a = rng.integers(2, size=n)
    table = {"unit": np.arange(n), "a": a, "y": 3.0 * a + rng.normal(size=n)}
    graph = ko.Graph.from_edges({"unit": np.zeros(n - 1, int), "neighbour": np.arange(1, n)}, directed=True)
    log = ko.Log.from_table(table, unit="unit", action="a", outcome="y", covariates=[], graph=graph)
    near(ko.evaluate(log, POLICIES).contrast("all", "none"), 3, 0.02)
