"""The `model` method, in small worlds whose answers are worked out by hand."""

import numpy as np
import pytest
from scipy import signal

import knockon as ko
from knockon import worlds

UNITS, POLICIES = 12, {"on": "1", "off": "0"}
RING = ko.Graph.from_edges(
    {"unit": np.arange(UNITS), "neighbour": np.roll(np.arange(UNITS), 1)}, directed=False
)


def around(values):
    return (np.roll(values, 1, -1) + np.roll(values, -1, -1)) / 2


def as_table(steps):
    table = {name: np.stack([step[name] for step in steps], axis=1) for name in steps[0]}
    table |= dict(zip(("day", "step", "unit"), np.indices(table["a"].shape), strict=True))
    return {name: values.ravel() for name, values in table.items()}


def travelling(days=40, steps=6):
    """An action raises the stock, which spreads a hop a step. All on, its mean m goes to 0.8·m + 1."""
    rng, rows = np.random.default_rng(0), []
    stock = rng.normal(size=(days, UNITS))
    for _ in range(steps):
        a = 1 * (rng.random(stock.shape) < 1 / (1 + np.exp(0.3 * (stock - 1))))
        rows.append({"stock": stock, "a": a, "y": stock - 0.5 * a + rng.normal(0, 0.2, a.shape)})
        stock = 0.4 * stock + 0.4 * around(stock) + a + rng.normal(0, 0.1, a.shape)
    return as_table(rows)


def gain_by_step(steps):
    return 5 * (1 - 0.8 ** np.arange(steps)) - 0.5


def read(table, **roles):
    usual = {"unit": "unit", "episode": "day", "time": "step", "action": "a", "outcome": "y", "graph": RING}
    return ko.Log.from_table(table, **usual | {"covariates": ["stock"]} | roles)


def holds(result, truth, within):
    gain = result.contrast("on", "off")
    assert (result.method, gain.status) == ("model", "ok")
    assert gain.value == pytest.approx(truth, rel=within)
    assert abs(gain.value - truth) < 4 * gain.std_error


@pytest.fixture(scope="module")
def answer():
    return ko.evaluate(read(travelling()), POLICIES, discount=0.9)


def test_spillovers_that_travel(answer):
    holds(answer, 0.9 ** np.arange(6) @ gain_by_step(6), 0.05)
    assert np.subtract(answer.by_step["on"], answer.by_step["off"]) == pytest.approx(gain_by_step(6), abs=0.2)
    assert np.mean(list(answer.by_unit["on"].values())) == pytest.approx(answer["on"].value)
    assert answer.diagnostics["backtest"]["r_squared"] > 0.6


def test_logged_is_what_happened(answer):
    returns = travelling()["y"].reshape(40, 6, UNITS).mean(axis=2) @ 0.9 ** np.arange(6)
    assert answer["logged"].value == pytest.approx(returns.mean(), abs=1e-4)
    assert answer["logged"].std_error == pytest.approx(returns.std(ddof=1) / np.sqrt(40), rel=0.01)


def test_another_policy_changes_nothing(answer):
    result = ko.evaluate(read(travelling()), {"coin": "chance(0.3)", "on": "1"}, discount=0.9)
    assert result["on"] == answer["on"]


def test_horizon_one_is_the_one_shot_answer():
    table = travelling()
    first = {name: values[table["step"] == 0] for name, values in table.items()}
    over_time, once = (
        ko.evaluate(read(table), POLICIES, horizon=1),
        ko.evaluate(read(first, time=None), POLICIES),
    )
    assert over_time["on"].value == pytest.approx(once["on"].value, abs=1e-4)
    assert over_time["on"].std_error == pytest.approx(once["on"].std_error, abs=1e-4)


def test_an_infinite_horizon():
    result = ko.evaluate(read(travelling(days=160)), POLICIES, discount=0.6, horizon="inf")
    holds(result, 0.6 ** np.arange(60) @ gain_by_step(60), 0.1)


def test_ragged_episodes_gaps_and_absent_units():
    table = travelling()
    day, step, unit = table["day"], table["step"], table["unit"]
    dropped = (step > 5 - day % 3) | ((day == 3) & (step == 2)) | ((day == 6) & (unit == 4))
    log = read({name: values[~dropped] for name, values in table.items()}, ends="cutoff")
    holds(ko.evaluate(log, POLICIES, horizon=5), gain_by_step(5).sum(), 0.08)
    with pytest.raises(ko.InputError, match="4 to 6 steps"):
        ko.evaluate(log, POLICIES)


def test_nothing_is_earned_after_a_terminal():
    table = travelling()
    log = read(table | {"done": table["step"] == 5}, terminal="done")
    holds(ko.evaluate(log, POLICIES, horizon=50), gain_by_step(6).sum(), 0.05)


def test_a_state_that_is_a_category():
    """A machine earns 1 while it works, and is broken next with chance 0.1 if serviced, else 0.5."""
    rng, rows, broken = np.random.default_rng(0), [], np.zeros((60, UNITS), bool)
    for _ in range(5):
        a = rng.integers(2, size=broken.shape)
        rows.append({"stock": np.where(broken, "broken", "working"), "a": a, "y": 1.0 - broken})
        broken = rng.random(a.shape) < np.where(a, 0.1, 0.5)
    result = ko.evaluate(read(as_table(rows)), POLICIES | {"repair": "stock = 'broken'"})
    holds(result, 4 * 0.4, 0.15)
    working = [1.0]
    for _ in range(4):
        working.append(0.5 * working[-1] + 0.9 * (1 - working[-1]))
    assert result["repair"].value == pytest.approx(sum(working), abs=0.15)


@pytest.mark.parametrize("options", [{}, {"history": 0, "washout": 2}])
def test_a_switchback_with_hidden_carry_over(options):
    rng = np.random.default_rng(0)
    a = np.repeat(rng.integers(2, size=150), 4)
    effect = np.convolve(a, [1, 1, 0.5])[:600]
    table = {"step": np.arange(600), "a": a, "y": 10 + effect + rng.normal(0, 0.3, 600)}
    log = ko.Log.from_table(table, time="step", action="a", outcome="y", covariates=[])
    holds(ko.evaluate(log, POLICIES, horizon="average", **options), 2.5, 0.06)


def test_carry_over_that_no_covariate_shows_is_found():
    table = travelling()
    before = np.pad(table["a"].reshape(40, 6, UNITS), ((0, 0), (1, 0), (0, 0)))[:, :-1].ravel()
    result = ko.evaluate(read(table | {"y": table["y"] - 2 * before}), POLICIES)
    assert result.contrast("on", "off").value == pytest.approx(gain_by_step(6).sum() - 10, abs=0.7)


def test_a_switchback_cannot_say_whom_to_target():
    world = worlds.make("switchback", days=5)
    result = ko.evaluate(world.log(0), {"on": "1", "some": "zone % 2 = 0"}, horizon="average")
    assert result["on"].value is not None
    assert result["some"].status == "unsupported"


def test_fitted_q_on_a_graph_gets_an_interval_that_covers():
    gain = ko.evaluate(read(travelling()), POLICIES, method="direct").contrast("on", "off")
    assert gain.low < gain_by_step(6).sum() < gain.high


def test_a_state_that_the_whole_market_shares():
    rng, rows, stock = np.random.default_rng(0), [], np.zeros((40, 1))
    for _ in range(6):
        a = rng.integers(2, size=(40, 1)) + np.zeros(UNITS, int)
        rows.append({"stock": stock + 0 * a, "a": a, "y": stock - 0.5 * a + rng.normal(0, 0.2, a.shape)})
        stock = 0.8 * stock + a[:, :1] + rng.normal(0, 0.2, stock.shape)
    gain = ko.evaluate(read(as_table(rows)), POLICIES).contrast("on", "off")
    assert gain.value == pytest.approx(gain_by_step(6).sum(), rel=0.3)  # with the state frozen it is -3


def test_units_that_keep_their_action_are_the_blocks():
    rng = np.random.default_rng(0)
    level, a = rng.normal(size=30), np.arange(30) % 2 + np.zeros((10, 1), int)
    table = as_table([{"a": a, "y": level + rng.normal(0, 0.3, a.shape)} for _ in range(4)])
    gain = ko.evaluate(read(table, covariates=[], graph=None), POLICIES, method="model").contrast("on", "off")
    assert gain.low < 0 < gain.high
    assert gain.std_error > 0.7


def test_a_short_episode_goes_on_with_the_right_clock():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(8, 20, UNITS))
    table = as_table([{"a": a, "y": t + a + rng.normal(0, 0.1, a.shape)} for t, a in enumerate(actions)])
    kept = (table["step"] < 4) | (table["day"] % 2 == 0)
    log = read({name: values[kept] for name, values in table.items()}, covariates=[], ends="cutoff")
    result = ko.evaluate(log, {"late": "step >= 4", "off": "0"}, horizon=8)
    assert [result["late"].value, result["off"].value] == pytest.approx([32, 28], abs=0.2)


def test_one_trajectory_keeps_its_own_clock():
    rng, step = np.random.default_rng(0), np.arange(400)
    a = rng.integers(2, size=400)
    table = {"step": step, "hour": step % 24, "a": a, "y": step % 24 + a + rng.normal(0, 0.1, 400)}
    log = ko.Log.from_table(table, time="step", action="a", outcome="y", covariates=["hour"])
    result = ko.evaluate(log, {"early": "step < 2", "off": "0"}, horizon=4)
    assert [result["early"].value, result["off"].value] == pytest.approx([8, 6], abs=0.3)


def test_a_flag_that_is_one_or_blank():
    rng, rows, flag = np.random.default_rng(0), [], np.zeros((60, UNITS), bool)
    for _ in range(5):
        a = rng.integers(2, size=flag.shape)
        rows.append({"stock": np.where(flag, 1, np.nan), "a": a, "y": 1.0 * flag})
        flag = rng.random(a.shape) < np.where(a, 0.5, 0.1)
    holds(ko.evaluate(read(as_table(rows)), POLICIES), 4 * 0.4, 0.15)


def test_a_rule_that_repeats_the_logged_action_gains_nothing():
    result = ko.evaluate(read(travelling()), {"same": "a"})
    assert result.contrast("same").value == pytest.approx(0, abs=1e-3)


def test_a_slow_effect_is_given_time_to_settle():
    rng, a = np.random.default_rng(0), np.repeat(np.random.default_rng(1).integers(2, size=30), 20)
    stock = signal.lfilter([0, 1], [1, -0.96], 0.08 * (a - 0.5) + rng.normal(0, 0.01, 600))
    table = {"step": np.arange(600), "stock": stock, "a": a, "y": stock + rng.normal(0, 0.05, 600)}
    log = ko.Log.from_table(table, time="step", action="a", outcome="y", covariates=["stock"])
    gain = ko.evaluate(log, POLICIES, horizon="average", extrapolate=True).contrast("on", "off")
    assert gain.value == pytest.approx(2, rel=0.15)


def test_a_policy_that_drives_a_state_out_of_the_logged_range():
    """With no messages, fatigue falls below nearly all that was logged."""
    world = worlds.make("noisy", episodes=24)
    estimates = [ko.evaluate(world.log(seed), {"off": "0"}, **world.options)["off"] for seed in range(3)]
    truth = world.value("0")
    assert all(each.low < truth < each.high for each in estimates)
    assert np.mean([each.high - each.low for each in estimates]) > 2.8  # errors have a spread of 0.75


def test_a_state_that_only_looks_moved():
    """Stock follows the action and a hidden season, which also sets demand. So stock predicts demand."""
    rng, (day, step, shop) = np.random.default_rng(0), np.indices((100, 6, 10))
    season, a = rng.normal(size=(100, 1, 10)), rng.integers(2, size=day.shape)
    stock = season + 0.3 * np.pad(a, ((0, 0), (1, 0), (0, 0)))[:, :-1] + rng.normal(0, 0.1, a.shape)
    demand = season + rng.normal(0, 0.5, a.shape)
    columns = {"day": day, "step": step, "shop": shop, "pair": shop // 2, "a": a, "stock": stock}
    table = {
        name: each.ravel() for name, each in (columns | {"demand": demand, "y": 3 * demand + stock}).items()
    }
    roles = {"unit": "shop", "episode": "day", "time": "step", "group": "pair", "action": "a", "outcome": "y"}
    result = ko.evaluate(
        ko.Log.from_table(table, covariates="stock,demand", **roles), {"on": "1", "off": "0"}
    )
    gain = result.contrast("on", "off")
    assert gain.low < 5 * 0.3 < gain.high
    assert gain.value == pytest.approx(5 * 0.3, abs=0.6)
