"""Processes that the one-step model cannot express, and what users may declare of them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import knockon as ko
from knockon.cli import main
from knockon.inference.reach import average_over_reach
from knockon.nuisance.carry_over import window_edges, window_means
from knockon.nuisance.dynamics.noise import Spread

ARMS = {"on": "1", "off": "0"}


def table(**columns):
    """From arrays of series × steps."""
    columns |= dict(zip(("shop", "step"), np.indices(columns["y"].shape), strict=True))
    return {name: values.ravel() for name, values in columns.items()}


def read(columns, **roles):
    covariates = [name for name in columns if name not in ("a", "y", "shop", "step")]
    roles = roles or {"unit": "shop", "time": "step"}
    return ko.Log.from_table(columns, action="a", outcome="y", covariates=covariates, **roles)


def responding(response, shape=(12, 200), noise=0.3):
    rng = np.random.default_rng(1)
    a = rng.integers(2, size=shape)
    return table(a=a, y=signal.lfilter(response, 1, a - 0.5) + rng.normal(0, noise, shape))


def gain(log, **options):
    return ko.evaluate(log, ARMS, **{"horizon": "average"} | options).contrast("on", "off")


def finds(estimate, truth, half_width):
    assert estimate.status == "ok"
    assert estimate.low < truth < estimate.high
    assert estimate.high - estimate.low < 2 * half_width


@pytest.mark.parametrize(
    "response",
    [[1], [1, *[-1 / 9] * 9], [0.5, 0, 0, 0, 0, 0, 0.5], [0.04] * 25],
    ids=["at once", "brought forward", "delayed", "spread thin"],
)
def test_the_long_run_is_the_sum_of_the_responses(response):
    finds(gain(read(responding(response))), sum(response), 0.3)


def test_each_step_shows_the_carry_over():
    log = read(responding([1, -1], (300, 8)), episode="shop", time="step")
    result = ko.evaluate(log, ARMS)
    assert np.subtract(result.by_step["on"], result.by_step["off"]) == pytest.approx([1] + [0] * 7, abs=0.12)
    assert sum(result.by_step["on"]) == pytest.approx(result["on"].value)


def test_an_effect_that_outlasts_the_log_is_weak():
    found = gain(read(responding([0.1] * 12, (200, 12)), episode="shop", time="step"), method="model")
    assert found.status == "weak"
    assert "as far back" in found.reason


@pytest.mark.parametrize("method", ["model", "dr"])
@pytest.mark.parametrize("rounded", [False, True], ids=["states differ", "states recur"])
def test_a_hidden_state_that_actions_may_move_widens_the_interval(method, rounded):
    """The noise drifts, so a small push on it could add up unseen."""
    rng, shape = np.random.default_rng(2), (300, 12)
    a, x = rng.integers(2, size=shape), rng.normal(size=shape)
    x = np.sign(x) if rounded else x
    loyalty = signal.lfilter([0, 1], [1, -0.85], 0.08 * a + rng.normal(0, 0.5, shape))
    log = read(table(a=a, x=x, y=x + loyalty + rng.normal(0, 0.2, shape)), episode="shop", time="step")
    finds(gain(log, horizon=None, method=method), 0.08 / 0.15 * (1 - 0.85 ** np.arange(12)).sum(), 4)


def weather_and_sales(moved=0.0):
    rng, shape = np.random.default_rng(3), (12, 200)
    a = rng.integers(2, size=shape)
    weather = signal.lfilter([0, 1], [1, -0.8], moved * a + rng.normal(size=shape))
    return table(a=a, weather=weather, y=weather + a + rng.normal(0, 0.3, shape))


def test_declarations_narrow_the_interval():
    log = read(weather_and_sales())
    free, short, unmoved = (gain(log, **each) for each in ({}, {"carry_over": 1}, {"exogenous": ["Weather"]}))
    for found in free, short, unmoved:
        finds(found, 1, 1)
    assert 2 * unmoved.std_error < short.std_error < free.std_error / 2


def test_trust_tests_the_declarations():
    declared = {"carry_over": 1, "exogenous": "weather"}
    sound, wrong = (ko.trust(read(weather_and_sales(moved)), **declared) for moved in (0, 0.5))
    assert [sound.tests[name].found for name in declared] == [False, False]
    assert [wrong.tests[name].found for name in declared] == [True, True]
    assert sum("declared" in warning for warning in wrong.warnings) == 2


def test_declarations_are_flags_and_keys_of_the_study_file(tmp_path, capsys):
    pd.DataFrame(columns := weather_and_sales()).to_csv(tmp_path / "log.csv", index=False)
    roles = {"unit": "shop", "time": "step", "action": "a", "outcome": "y", "covariates": "weather"}
    keys = roles | {"table": "log.csv", "exogenous": ["weather"]}
    (tmp_path / "study.toml").write_text("\n".join(f"{key} = {value!r}" for key, value in keys.items()))
    question = ["--policy", "on=1", "--horizon", "average", "--carry-over", "2", "--json"]
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", "--study", str(tmp_path / "study.toml"), *question])
    wanted = ko.evaluate(read(columns), {"on": "1"}, horizon="average", carry_over=2, exogenous=["weather"])
    assert json.loads(capsys.readouterr().out)["policies"] == wanted.to_dict()["policies"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exogenous": "rain"}, "no covariate"),
        ({"carry_over": -1}, "whole number"),
        ({"exogenous": 3}, "list"),
    ],
)
def test_a_bad_declaration_is_named(options, message):
    with pytest.raises(ko.InputError, match=message):
        gain(read(weather_and_sales()), **options)


@pytest.mark.parametrize(("response", "status"), [([1], "ok"), ([1, -0.5], "weak")])
def test_days_as_episodes_whose_yesterday_matters(response, status):
    columns = responding(response, (40, 60))
    columns["step"] = (np.datetime64("2025-01-01") + columns["step"]).astype(str)
    log = read(columns, unit="shop", episode="step")
    for found in gain(log, horizon=None), ko.effects(log).total:
        assert found.status == status
        assert status == "ok" or "as `time`" in found.reason
    with pytest.raises(ko.InputError, match="need steps"):
        gain(log, horizon=None, carry_over=1)


def test_yesterdays_sales_do_not_stand_in_for_the_carry_over():
    """Sales spike when an offer starts, and only then. So a high yesterday seems to foretell a low today."""
    rng = np.random.default_rng(8)
    a = rng.integers(2, size=(20, 60)).repeat(2, axis=1)
    y = rng.poisson(
        40 + 4 * a + 60 * np.diff(a, prepend=0).clip(0) - 30 * np.diff(a, prepend=0).clip(max=0) ** 2
    )
    finds(gain(read(table(a=a, y=y, before=np.pad(y, ((0, 0), (1, 0)), "edge")[:, :-1]))), 4, 5)


def test_earlier_actions_are_compared_within_each_site():
    """Pooled, the effect is lost among the sites' levels."""
    columns = responding([0.05] * 20)
    finds(gain(read(columns | {"y": columns["y"] + columns["shop"] % 4})), 1, 1)


def test_noise_that_shrinks_with_the_state():
    """Treatment keeps a backlog small, and so its swings too. The cost is convex, so those count."""

    def play(rng, shape, chance):
        a, backlog = 1 * (rng.random(shape) < chance), np.ones(shape)
        for t in range(1, shape[1]):
            mean = 0.3 + backlog[:, t - 1] * np.where(a[:, t - 1], 0.4, 0.9)
            backlog[:, t] = mean * rng.gamma(6, 1 / 6, shape[0])
        return table(a=a, backlog=backlog, y=backlog**2)

    log = read(play(np.random.default_rng(4), (2000, 8), 0.6), episode="shop", time="step")
    truth = play(np.random.default_rng(5), (100_000, 8), 1)["y"].mean() * 8
    finds(ko.evaluate(log, ARMS, method="model")["on"], truth, 0.1 * truth)


def test_a_residual_is_carried_over_at_the_local_size():
    rng = np.random.default_rng(6)
    level, actions = rng.uniform(1, 9, 20_000), rng.integers(2, size=(20_000, 1))
    residual = rng.normal(0, level * (1 + actions[:, 0]))
    spread = Spread.fit(level, actions, residual)
    ranked = spread.ranked(residual, level, actions)
    for there, action, size in (2.0, 0, 2), (8.0, 1, 16):
        carried = spread.carried(ranked, np.full(len(level), there), 0 * actions + action, rng)
        assert carried.std() == pytest.approx(size, rel=0.07)
    assert spread.carried(ranked, level, actions, rng) == pytest.approx(residual)


def test_a_residual_is_carried_over_in_the_local_shape():
    """A queue jumps up when it is short, and is cleared when it is long."""
    rng = np.random.default_rng(9)
    level, actions = rng.uniform(0, 10, 20_000), np.zeros((20_000, 1))
    residual = (rng.exponential(size=20_000) - 1) * np.where(level < 5, 1, -1)
    spread = Spread.fit(level, actions, residual)
    for there, skew in (2.0, 2), (8.0, -2):
        carried = spread.carried(spread.ranked(residual, level, actions), 0 * level + there, actions, rng)
        assert stats.skew(carried) == pytest.approx(skew, abs=0.4)
        assert carried.mean() == pytest.approx(0, abs=0.05)


def test_yesterdays_outcome_and_lasting_differences_do_not_bend_a_late_cost():
    """Compared within each shop, yesterday's outcome has another slope than it has across them."""
    rng, shape, response = np.random.default_rng(10), (600, 12), [1, -0.2, -0.4, -0.5, -0.5, -0.4, -0.2]
    a = rng.integers(2, size=shape)
    usual = rng.normal(0, 1, (600, 1)) + rng.normal(0, 1, (600, 13))
    y = signal.lfilter(response, 1, a) + usual[:, 1:]
    before = np.column_stack([usual[:, 0], y[:, :-1]])
    log = read(table(a=a, y=y, before=before), episode="shop", time="step")
    finds(gain(log, horizon=None, method="model"), response @ (12 - np.arange(7)), 4)


def test_a_hidden_spillover_that_travels_two_hops():
    rng, shape = np.random.default_rng(11), (40, 150)
    a, ring = rng.integers(2, size=shape), [(shop, (shop + 1) % 40) for shop in range(40)]
    near, y = a - 0.5, rng.normal(a, 0.3)
    for lag in 1, 2:
        near = (np.roll(near, 1, axis=0) + np.roll(near, -1, axis=0)) / 2
        y[:, lag:] -= lag * near[:, :-lag]
    graph = ko.Graph.from_edges(ring, directed=False)
    finds(gain(read(table(a=a, y=y), unit="shop", time="step", graph=graph)), -2, 0.4)


def test_windows_are_means_of_lags():
    values, edges = np.random.default_rng(7).normal(size=(30, 1)), window_edges(2, 9)
    found = window_means(values, np.arange(30), np.arange(30) % 15, edges)
    assert edges.tolist() == [2, 3, 4, 5, 7, 9, 10]
    assert found[27] == pytest.approx(
        [
            values[25, 0],
            values[24, 0],
            values[23, 0],
            values[21:23].mean(),
            values[19:21].mean(),
            values[18, 0],
        ]
    )
    assert found[18] == pytest.approx([values[16, 0], values[15, 0], 0, 0, 0, 0])


def test_a_plain_response_is_kept_and_noise_is_shrunk():
    edges, same = np.array([1, 2, 4, 8, 16]), np.eye(4)
    plain, noise = (
        average_over_reach(np.array(z), same, same, edges, np.zeros(4))
        for z in ([30.0, 20, 25, 15], [1.0, -1, 0.5, 0])
    )
    assert plain.shrinkage @ [30, 20, 25, 15] == pytest.approx([30, 20, 25, 15], rel=0.02)
    assert np.abs(noise.shrinkage).max() < 0.3
    assert noise.chances.sum() < 0.5 < plain.chances[-2:].sum()
