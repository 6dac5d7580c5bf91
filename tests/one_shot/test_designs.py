"""Designs in which a careless estimator is confidently wrong."""

import numpy as np
import pytest

import knockon as ko

POLICIES = {"all": "1", "none": "0"}


def read(table, covariates=(), **roles):
    return ko.Log.from_table(table, action="a", outcome="y", covariates=covariates, **roles)


def covers(estimate, truth):
    assert estimate.low < truth < estimate.high


def test_a_few_markets_assigned_whole():
    rng, market = np.random.default_rng(0), np.repeat(np.arange(8), 200)
    noise = rng.normal(size=8)
    table = {"market": market, "a": market % 2, "y": noise[market] + rng.normal(size=1600)}
    gain = ko.evaluate(read(table, episode="market"), POLICIES).contrast("all", "none")
    covers(gain, 0)
    assert gain.std_error > 0.3


def test_a_few_days_with_shocks_of_their_own():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(6), 250)
    table = {
        "day": day,
        "a": rng.integers(2, size=1500),
        "y": rng.normal(size=6)[day] + rng.normal(size=1500),
    }
    days = table["y"].reshape(6, -1).mean(axis=1)
    logged = ko.evaluate(read(table, episode="day"), POLICIES)["logged"]
    assert logged.std_error == pytest.approx(days.std(ddof=1) / np.sqrt(6), rel=0.01)


def test_a_policy_tailored_to_many_small_segments():
    rng = np.random.default_rng(0)
    segment, a = rng.integers(30, size=2000), rng.integers(6, size=2000)
    table = {"segment": segment, "a": a, "y": (a == segment % 6) + rng.normal(size=2000)}
    log = read(table, ["segment"], categorical=["segment"])
    best = ko.evaluate(log, {"best": lambda segment: segment.astype(int) % 6})["best"]
    assert best.value == pytest.approx(1, abs=0.15)
    covers(best, 1)


def test_a_confounder_with_many_levels():
    rng = np.random.default_rng(0)
    store, quality = rng.integers(150, size=3000), rng.normal(size=150)
    a = 1 * (rng.random(3000) < 0.5 + 0.25 * np.tanh(quality[store]))
    table = {"store": [f"s{code}" for code in store], "a": a, "y": 2 * quality[store] + rng.normal(size=3000)}
    gain = ko.evaluate(read(table, ["store"]), POLICIES).contrast("all", "none")
    assert gain.value == pytest.approx(0, abs=0.15)


def test_an_arm_that_happened_to_see_no_events():
    a = 1 * (np.arange(2000) < 120)
    table = {"a": a, "y": (1 - a) * (np.arange(2000) % 100 == 0)}
    result = ko.evaluate(read(table), POLICIES)
    covers(result["all"], 0.01)
    covers(result.contrast("all", "none"), 0)


def test_scoring_one_weekday_or_one_cluster():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(50), 30)
    a = rng.integers(2, size=1500)
    table = {"day": day, "a": a, "y": a + rng.normal(size=1500)}
    mondays = ko.evaluate(read(table, episode="day", score_where="day % 5 = 0"), POLICIES)
    covers(mondays.contrast("all", "none"), 1)
    one = ko.evaluate(read(table, cluster="day", score_where="day = 0"), POLICIES)["logged"]
    assert (one.status, one.low) == ("weak", None)
