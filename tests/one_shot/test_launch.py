"""Launches that are never withdrawn, in towns that grow and whose effects grow too."""

import numpy as np
import pytest

import knockon as ko

WEEKS, TOWNS = 16, 60
WEEK, TOWN = np.indices((WEEKS, TOWNS))
START = np.repeat([5, 8, 11, 99], [12, 12, 12, 24])
AGE = WEEK - START
ON = AGE >= 0
GROWING = ON * (0.5 + 0.25 * AGE) * np.where(START == 5, 1.5, 1)
ARMS = {"all": "1", "none": "0"}


def read(effect, on=ON, week="episode", seed=0, **roles):
    rng = np.random.default_rng(seed)
    level = rng.normal(size=TOWNS) + 3 * on[-1]  # the larger towns were chosen
    y = level + 0.3 * WEEK + rng.normal(size=(WEEKS, 1)) + effect + rng.normal(0, 0.3, WEEK.shape)
    table = {"week": WEEK, "town": TOWN, "county": TOWN // 3, "a": 1 * on, "y": y}
    return ko.Log.from_table(
        {name: column.ravel() for name, column in table.items()},
        **{"unit": "town", week: "week", "action": "a", "outcome": "y", "covariates": []} | roles,
    )


def finds(estimate, truth, error):
    assert estimate.status == "ok", estimate
    assert abs(estimate.value - truth) < 3 * estimate.std_error < 3 * error, estimate


@pytest.fixture(scope="module")
def growing():
    return ko.effects(read(GROWING))


def test_the_effect_on_the_treated(growing):
    truth = GROWING[ON].mean()
    finds(growing.on_treated, truth, 0.05)
    assert growing.plain.value < truth - 0.3  # two-way fixed effects use early towns as controls


def test_effects_by_time_since_launch(growing):
    assert list(growing.since_launch) == list(range(-11, 11))
    for age, estimate in growing.since_launch.items():
        finds(estimate, GROWING[age == AGE].mean(), 0.13)


def test_a_growing_effect_has_no_one_total(growing):
    assert growing.total.status == "weak"
    assert "`time`" in growing.total.reason


def test_json_has_the_steps(growing):
    printed = growing.to_dict()
    assert printed["effects"]["on_treated"]["value"] == growing.on_treated.value
    assert {each["step"]: each["low"] for each in printed["since_launch"]} == {
        age: each.low for age, each in growing.since_launch.items()
    }


@pytest.mark.parametrize("effect", [0, 1])
def test_a_steady_effect(effect):
    result = ko.evaluate(read(effect * ON), ARMS)
    assert result.method == "imputation"
    finds(result.contrast("all", "none"), effect, 0.06)
    finds(result.contrast("logged", "none"), effect * ON.mean(), 0.02)


def test_the_week_as_time_gives_the_same_effects(growing):
    found = ko.effects(read(GROWING, week="time"), horizon=4)
    for age in (-3, 0, 6):
        assert found.since_launch[age].value == pytest.approx(growing.since_launch[age].value)
    assert found.on_treated.value == pytest.approx(growing.on_treated.value)
    assert found.on_treated.std_error == pytest.approx(growing.on_treated.std_error)
    finds(found.total, sum(GROWING[age == AGE].mean() for age in range(4)), 0.4)


def test_a_horizon_past_the_log_is_weak_while_the_effect_grows():
    found = ko.effects(read(GROWING, week="time"), horizon="average").total
    assert found.status == "weak"
    assert "`horizon`" in found.reason
    finds(ko.effects(read(1 * ON, week="time"), horizon="average").total, 1, 0.08)


def test_towns_that_were_already_drifting():
    found = ko.effects(read(0.1 * WEEK * ON[-1]))
    assert found.on_treated.status == "weak"
    assert "drifting" in found.on_treated.reason
    assert found.on_treated.low < 0 < found.on_treated.high
    assert found.since_launch[-1].low > 0


def test_one_launched_town_takes_its_interval_from_placebos():
    on = (TOWN == 0) & (WEEK >= 8)
    found = ko.effects(read(1 * on, on)).on_treated
    assert found.low < 1 < found.high
    assert found.std_error == pytest.approx(0.3 * np.sqrt(1 / 8 + 1 / 8), rel=0.35)


def test_a_launch_by_cluster_counts_clusters():
    shocks = np.random.default_rng(1).normal(0, 0.6, (WEEKS, TOWNS // 3)).repeat(3, axis=1)
    by_town, by_county = (ko.effects(read(ON + shocks, cluster=name)) for name in (None, "county"))
    assert "20 counties as independent" in by_county.assignment
    assert by_county.on_treated.std_error > 1.3 * by_town.on_treated.std_error
    finds(by_county.on_treated, 1, 0.2)


def twins(week, **keywords):
    """Towns come in pairs, and a launched town takes 0.6 from its twin."""
    twin = np.r_[30:60, 0:30]
    on = ON & ((TOWN < 18) | ((TOWN >= 30) & (TOWN < 36)))
    effect, graph = on - 0.6 * on[:, twin], ko.Graph.from_edges({"town": np.arange(TOWNS), "twin": twin})
    return ko.effects(read(effect, on, week, graph=graph), **keywords), effect[on].mean()


@pytest.mark.parametrize(("week", "keywords"), [("episode", {}), ("time", {"horizon": 1})])
def test_neighbours_of_launched_towns_are_no_controls(week, keywords):
    found, truth = twins(week, **keywords)
    finds(found.on_treated, truth, 0.08)


def test_a_twin_that_starts_later_is_not_a_changing_effect():
    found = twins("episode")[0]
    finds(found.direct, 1, 0.15)
    finds(found.spillover, -0.6, 0.15)
    finds(found.total, 0.4, 0.25)


def test_the_spillovers_of_a_launch():
    found = twins("time", horizon=1)[0]
    finds(found.direct, 1, 0.15)
    finds(found.spillover, -0.6, 0.15)
    finds(found.per_neighbour, -0.6, 0.15)
    finds(found.any_neighbour, -0.6, 0.15)
    finds(found.total, 0.4, 0.25)


def test_weeks_with_no_untreated_town_are_left_out_and_counted():
    on = np.minimum(START, 13) <= WEEK
    found = ko.effects(read(on * (1 + 5 * (WEEK >= 13)), on))
    finds(found.on_treated, 1, 0.06)
    assert any(f"180 of the {on.sum()} treated rows" in note for note in found.notes)


def test_a_launch_in_every_town_at_once_is_refused():
    found = ko.effects(read(0, WEEK >= 8))
    for estimate in (found.total, found.on_treated):
        assert (estimate.status, estimate.value) == ("unsupported", None)
        assert "Add units that did not switch" in estimate.reason


def test_a_withdrawal_says_to_swap_the_arms():
    log = read(1 * ~ON, ~ON)
    refused = ko.effects(log).on_treated
    assert refused.status == "unsupported"
    assert "`treated`" in refused.reason
    finds(ko.effects(log, treated=0).on_treated, -1, 0.05)


def test_one_town_that_rolls_back_in_the_last_week():
    on = ON & ((TOWN > 0) | (WEEK < WEEKS - 1))
    found = ko.effects(read(GROWING * on, on)).on_treated
    assert found.status != "ok" or found.value == pytest.approx(GROWING[on].mean(), abs=0.15)


def test_a_sound_launch_gets_no_warning():
    assert not ko.trust(read(1 * ON)).warnings


def test_a_method_that_does_not_impute_is_not_confidently_wrong():
    found = ko.evaluate(read(GROWING), ARMS, method="dr").contrast("logged", "none")
    assert found.status != "ok" or found.low < GROWING.mean() < found.high


def test_a_policy_that_withdraws_the_launch_is_weak():
    found = ko.evaluate(read(1 * ON, week="time"), {"brief": "week < 2"}, horizon=4)["brief"]
    assert found.status == "weak"
    assert "Test withdrawal" in found.reason
