"""What is found about the assignment, and that the answers respect it. Most logs share one shape."""

import numpy as np
import pytest

import knockon as ko

DAYS, SHOPS = 42, 24
ROWS = DAYS * SHOPS
DAY, SHOP = (each.ravel() for each in np.indices((DAYS, SHOPS)))
DATE = (np.datetime64("2025-03-03") + DAY).astype(str)  # from a Monday
PANEL = {"unit": "shop", "episode": "day"}
ARMS = {"all": "1", "none": "0"}


def read(a, y, covariates=None, **roles):
    table = {"day": DATE, "shop": SHOP, "a": 1 * a, "y": y} | (covariates or {}) | roles.pop("columns", {})
    return ko.Log.from_table(table, action="a", outcome="y", covariates=list(covariates or ()), **roles)


def gain(log):
    return ko.evaluate(log, ARMS).contrast("all", "none")


def finds(estimate, truth, error):
    """A sound answer, with a standard error below `error`."""
    assert estimate.status == "ok", estimate
    assert abs(estimate.value - truth) < 3 * estimate.std_error < 3 * error, estimate


def designs():
    rng = np.random.default_rng(0)
    coin, y = rng.random((DAYS, SHOPS)) < 0.5, rng.normal(size=ROWS)
    by_shop, floor = rng.permutation(SHOPS)[SHOP] < 12, {"floor": rng.normal(size=SHOPS)[SHOP]}
    return {
        "rows": (read(coin.ravel(), y), "Actions were assigned row by row", "1,008 rows as independent"),
        "clusters": (read(by_shop, y, cluster="shop"), "24 shops were assigned whole", "24 shops as indep"),
        "unnamed clusters": (
            read(by_shop, y, floor),
            "24 clusters of rows that share their 'floor' were assigned whole",
            "24 clusters as independent",
        ),
        "periods": (read(coin[DAY, 0], y, **PANEL), "42 days were assigned whole", "42 days as independent"),
        "spells": (
            read(coin[DAY // 7, SHOP], y, **PANEL),
            "Actions were assigned for spells of more than one day",
            "24 shops as independent, except for rows of the same day",
        ),
        "launch": (
            read((SHOP < 15) & (10 * (1 + SHOP % 3) <= DAY), y, **PANEL),
            "15 of 24 shops started in 3 waves, and stayed treated",
            "24 shops as independent",
        ),
    }


@pytest.mark.parametrize("design", ["rows", "clusters", "unnamed clusters", "periods", "spells", "launch"])
def test_check_and_results_say_what_was_found(design):
    log, found, independent = designs()[design]
    sentence, fitted = ko.check(log).design["assignment"], ko.fit(log)
    assert sentence.startswith(f"{found}.")
    assert f"The interval takes {independent}" in sentence
    assert fitted.evaluate(ARMS).to_dict()["assignment"] == fitted.effects().assignment == sentence


def test_a_cluster_that_no_one_named_widens_the_interval():
    rng = np.random.default_rng(1)
    a, floor = rng.permutation(SHOPS)[SHOP] < 12, {"floor": rng.normal(size=SHOPS)[SHOP]}
    y = rng.normal(size=SHOPS)[SHOP] + rng.normal(size=ROWS)
    named, unnamed = gain(read(a, y, floor, cluster="shop")), gain(read(a, y, floor))
    assert unnamed.std_error == pytest.approx(named.std_error, rel=0.15)
    assert unnamed.std_error > 2 * gain(read(a, y)).std_error


def test_strata_with_different_chances():
    rng, tier = np.random.default_rng(2), SHOP % 3
    a = rng.random(ROWS) < np.array([0.15, 0.5, 0.8])[tier]
    effect = np.array([3.0, 0.0, 0.0])[tier]  # a regression with tier effects gives 0.71
    y = 4 * tier + effect * a + rng.normal(0, 0.5, ROWS)
    log = read(a, y, columns={"tier": tier}, randomised=True, strata="tier")
    found = ko.effects(log)
    assert "row by row at random, within tier." in found.assignment
    finds(found.total, 1, 0.15)
    finds(found.on_treated, effect[a].mean(), 0.15)
    assert found.total.bias_bound == 0


def test_strata_are_as_sharp_as_a_stratified_difference_in_means():
    rng, tier = np.random.default_rng(2), SHOP % 3
    chance = np.array([0.15, 0.5, 0.8])[tier]
    a, effect = rng.random(ROWS) < chance, 3.0 * (tier == 0)
    y = 4 * tier + effect * a + rng.normal(0, 0.5, ROWS)
    best = np.sqrt((np.mean(0.5**2 / chance / (1 - chance)) + effect.var()) / ROWS)
    finds(gain(read(a, y, columns={"tier": tier}, randomised=True, strata="tier")), 1, 1.2 * best)


def test_a_stratum_that_was_never_treated_is_not_guessed():
    rng, tier = np.random.default_rng(3), SHOP % 3
    a = (rng.random(ROWS) < 0.5) & (tier > 0)
    log = read(a, a + rng.normal(size=ROWS), columns={"tier": tier}, randomised=True, strata="tier")
    result = ko.evaluate(log, ARMS)
    assert (result["all"].status, result["none"].status) == ("unsupported", "ok")


def test_a_coin_flip_is_as_sharp_as_a_regression():
    rng = np.random.default_rng(5)
    a, x = rng.random(ROWS) < 0.5, rng.normal(size=ROWS)
    found = gain(read(a, 0.3 * a + 2 * x + rng.normal(size=ROWS), {"x": x}, randomised=True))
    finds(found, 0.3, 1.1 * 2 / np.sqrt(ROWS))
    assert found.bias_bound == 0


@pytest.mark.parametrize("whole_days", [False, True])
@pytest.mark.parametrize("pattern", ["ramp-up", "weekends"])
def test_the_calendar_is_not_an_effect(pattern, whole_days):
    rng = np.random.default_rng(6)
    busy = DAY / DAYS if pattern == "ramp-up" else 1.0 * (DAY % 7 >= 5)
    a = (rng.random(DAYS)[DAY] if whole_days else rng.random(ROWS)) < 0.25 + 0.55 * busy
    y = 5 * busy + rng.normal(size=SHOPS)[SHOP] + rng.normal(size=ROWS)
    assert y[a].mean() - y[~a].mean() > 0.5
    found = gain(read(a, y, **PANEL))
    assert found.status != "unsupported"
    assert abs(found.value) < min(3 * found.std_error, 0.25), found


@pytest.fixture(scope="module")
def confounded():
    """An effect of 0.5, where x drives both the action and the outcome."""
    rng = np.random.default_rng(7)
    x = rng.normal(size=ROWS)
    a = rng.random(ROWS) < 0.5 + 0.3 * np.tanh(x)
    y = 0.5 * a + 2 * x + rng.normal(0, 0.5, ROWS)
    clean = gain(read(a, y, {"x": x}))
    finds(clean, 0.5, 0.05)
    return a, y, x, clean


@pytest.mark.parametrize("wild", [1e4, -1e9])
def test_one_wild_cell(confounded, wild):
    a, y, x, clean = confounded
    found = gain(read(a, y, {"x": np.where(np.arange(ROWS) == 17, wild, x)}))
    assert found.value == pytest.approx(clean.value, abs=clean.std_error)
    finds(found, 0.5, 1.3 * clean.std_error)


def test_a_code_for_gaps_is_as_good_as_a_gap(confounded):
    a, y, x, _ = confounded
    missing = np.arange(ROWS) % 19 == 0
    gaps, coded = (gain(read(a, y, {"x": np.where(missing, code, x)})) for code in (np.nan, -999))
    assert coded.value == pytest.approx(gaps.value, abs=gaps.std_error)
    finds(coded, 0.5, 1.2 * gaps.std_error)


def test_a_store_number_is_a_name():
    rng = np.random.default_rng(8)
    number, quality = rng.choice(9000, SHOPS, replace=False) + 1000, rng.normal(size=SHOPS)[SHOP]
    a = rng.random(ROWS) < 0.5 + 0.3 * np.tanh(quality)
    y = 0.5 * a + 2 * quality + rng.normal(0, 0.5, ROWS)
    result = ko.evaluate(read(a, y, {"store": number[SHOP]}), ARMS)
    assert "each value of 'store'" in result.assignment
    finds(result.contrast("all", "none"), 0.5, 0.06)


@pytest.mark.parametrize("role", ["episode", "cluster"])
def test_renumbering_markets_changes_no_standard_error(role):
    rng = np.random.default_rng(9)
    a, size = rng.random(DAYS)[DAY] < 0.5, np.sort(rng.normal(size=DAYS))[DAY]  # numbered by size
    y = size + rng.normal(size=ROWS)
    results = [
        ko.evaluate(read(a, y, columns={"market": numbers[DAY]}, **{role: "market"}), ARMS)
        for numbers in (np.arange(DAYS), rng.permutation(DAYS))
    ]
    for pick in (lambda result: result["logged"], lambda result: result.contrast("all", "none")):
        by_size, shuffled = map(pick, results)
        assert by_size.std_error == pytest.approx(shuffled.std_error, rel=0.1)


def test_edge_weights_that_do_not_matter():
    rng, steps = np.random.default_rng(10), (1, 2, -1, -2)
    ends = np.concatenate([np.roll(np.arange(SHOPS), step) for step in steps])
    edges = {"shop": np.tile(np.arange(SHOPS), 4), "other": ends, "km": rng.lognormal(0, 1.5, 4 * SHOPS)}
    graph = ko.Graph.from_edges(edges, directed=True, edge_weight="km")
    a = 1 * (rng.random((DAYS, SHOPS)) < 0.5)
    y = a + 0.5 * sum(np.roll(a, step, 1) for step in steps) + rng.normal(0, 0.5, a.shape)
    found = gain(read(a.ravel(), y.ravel(), graph=graph, **PANEL))  # the weighted share alone gives about 2
    assert abs(found.value - 3) < min(3 * found.std_error, 0.3), found


@pytest.mark.parametrize("worth", [1, 250.0])
def test_an_arm_with_no_events_in_any_units(worth):
    row = np.random.default_rng(11).permutation(ROWS)
    a = row < 150
    result = ko.evaluate(read(a, worth * (row >= ROWS - 12), randomised=True), ARMS)
    assert result["all"].value == pytest.approx(0, abs=0.002 * worth)
    assert 2 / 150 < result["all"].high / worth < 8 / 150  # the rule of three gives 3/150
    found = result.contrast("all", "none")
    assert found.low < 0 < found.high  # Fisher's exact test gives p = 0.23
