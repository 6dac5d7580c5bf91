from dataclasses import replace

import numpy as np
import pytest

import knockon as ko
from knockon import worlds
from knockon.errors import InputError

ROLES = {"episode": "episode", "time": "step", "action": "a", "outcome": "y", "covariates": ["s"]}


def grid(episodes, steps):
    episode, step = np.indices((episodes, steps)).reshape(2, -1)
    return {"episode": episode, "step": step}


def ring(episodes=60, steps=12, seed=0):
    """Three states with no noise: action 1 moves on, action 0 stays, and the reward is s + 2a."""
    a = (np.random.default_rng(seed).random((episodes, steps)) < 0.7).astype(int)
    s = (np.cumsum(a, axis=1) - a) % 3
    columns = {"s": s, "a": a, "y": s + 2.0 * a, "p": np.where(a, 0.7, 0.3)}
    return grid(episodes, steps) | {name: values.ravel() for name, values in columns.items()}


def ring_rewards(chance, steps):
    """The mean reward at each step, where `chance(step)` is that of moving on."""
    where, rewards = np.array([1.0, 0, 0]), []
    for step in range(steps):
        rewards.append(where @ (np.arange(3) + 2 * chance(step)))
        where = where * (1 - chance(step)) + np.roll(where * chance(step), 1)
    return np.array(rewards)


def half(steps, discount=0.9):
    return ring_rewards(lambda step: 0.5, steps) @ discount ** np.arange(steps)


def estimate(table, rule="chance(0.5)", roles=None, **options):
    log = ko.Log.from_table(table, **ROLES | (roles or {}))
    return ko.evaluate(log, {"p": rule}, **{"discount": 0.9, "horizon": "inf"} | options)


def rows(table, kept):
    return {name: values[kept] for name, values in table.items()}


@pytest.mark.parametrize("method", ["auto", "direct", "is"])
def test_a_random_policy_on_a_table_gets_its_exact_value(method):
    found = estimate(ring(), method=method)["p"]
    assert found.value == pytest.approx(half(300), rel=1e-4)
    assert found.low <= half(300) <= found.high
    assert found.status == "ok"


@pytest.mark.parametrize("steps", [2, 12, 40])
def test_finite_horizons_within_and_past_the_episodes(steps):
    result = estimate(ring(), horizon=steps)
    assert result["p"].value == pytest.approx(half(steps), rel=1e-3)
    assert result.by_step["p"] == pytest.approx(ring_rewards(lambda step: 0.5, steps), abs=0.02)


def test_logged_is_the_mean_return_where_episodes_last_the_horizon():
    table = ring()
    returns = table["y"].reshape(60, 12) @ 0.9 ** np.arange(12)
    logged = estimate(table, horizon=12)["logged"]
    assert logged.value == pytest.approx(returns.mean(), abs=0.1)
    assert logged.std_error == pytest.approx(returns.std() / 60**0.5, rel=0.3)


def test_long_run_average_from_one_trajectory():
    result = estimate(ring(1, 900), discount=1, horizon="average", method="direct")
    assert result["p"].value == pytest.approx(2, abs=0.01)


def test_a_rule_that_reads_the_step():
    truth = ring_rewards(lambda step: step < 4, 12).sum()
    found = estimate(ring(200), "step < 4", discount=1, horizon=12)["p"]
    assert found.value == pytest.approx(truth, rel=1e-3)


def test_rules_that_read_the_logged_action():
    found = estimate(ring(3000), "1 - a")["p"]
    truth = ring_rewards(lambda step: 0.3, 200) @ 0.9 ** np.arange(200)
    assert abs(found.value - truth) < 3 * found.std_error < 0.5
    assert estimate(ring(), "a").contrast("p").value == 0


@pytest.mark.parametrize("steps", [2, 5, 30])
def test_cut_offs_are_bootstrapped_through(steps):
    table = ring(steps=steps) | {"y": np.ones(60 * steps)}
    assert estimate(table)["p"].value == pytest.approx(10)


def test_terminals_on_the_last_logged_step_are_not_overcounted():
    ends = np.random.default_rng(0).random((4000, 3)) < 0.2
    table = ring(4000, 3) | {"y": np.ones(12_000), "end": ends.ravel()}
    table = rows(table, (np.cumsum(ends, axis=1) == ends).ravel())
    found = estimate(table, roles={"terminal": "end"})["logged"]
    assert found.value == pytest.approx(1 / (1 - 0.9 * 0.8), rel=0.04)


def test_episodes_that_all_end_at_one_step_end_there_under_any_policy():
    table = ring()
    found = estimate(table | {"end": table["step"] == 11}, roles={"terminal": "end"})["p"]
    assert found.value == pytest.approx(half(12), rel=1e-3)


def test_a_rare_large_reward_counts_by_its_mean():
    table = ring(400) | {"y": np.random.default_rng(1).permutation(np.repeat([10.0, 0], [480, 4320]))}
    assert estimate(table, discount=0.5)["p"].value == pytest.approx(2, rel=0.1)


def test_gaps_ragged_episodes_and_missing_rewards_change_nothing_on_a_table():
    table, rng = ring(150), np.random.default_rng(2)
    table["y"][rng.random(1800) < 0.3] = np.nan
    kept = (table["step"] <= table["episode"] % 12) & ((table["step"] != 4) | (table["episode"] % 5 > 0))
    found = estimate(rows(table, kept), roles={"ends": "cutoff"})["p"]
    assert found.value == pytest.approx(half(300), rel=1e-4)


def test_only_scored_units_count():
    kept, other = ring() | {"unit": np.zeros(720, int)}, ring(seed=1) | {"unit": np.ones(720, int)}
    other["y"] = other["y"] + 100
    table = {name: np.concatenate([kept[name], other[name]]) for name in kept}
    result = estimate(table, roles={"unit": "unit", "score_where": "unit = 0"})
    assert result["p"].value == pytest.approx(half(300), rel=1e-4)
    assert result.by_unit["p"] == pytest.approx({"0": half(300)}, rel=1e-4)


def test_an_action_never_tried_where_the_policy_goes_is_unsupported():
    table = ring()
    table = rows(table, (table["s"] != 0) | (table["a"] == 1))
    assert estimate(table, "0", roles={"ends": "cutoff", "unbalanced": True})["p"].status == "unsupported"


def test_baird_gets_the_right_value():
    world = worlds.make("baird")
    result = ko.evaluate(world.log(0), world.policies, **world.options)
    assert [result[name].value for name in world.policies] == pytest.approx([0, 50], abs=1e-3)


def test_baird_with_noisy_features_gets_the_right_value():
    world, rng = worlds.make("baird"), np.random.default_rng(0)
    table = world.table(0)
    table |= {name: rng.normal(table[name], 0.1) for name in world.roles["covariates"]}
    found = ko.evaluate(ko.Log.from_table(table, **world.roles), {"solid": "1"}, **world.options)["solid"]
    assert found.status == "ok" and found.low <= 0 and found.high < 0.3


def test_a_state_that_the_policy_doubles_without_end_diverges():
    """The log keeps the state small. Left alone it doubles, so no discount of 0.9 makes its sum finite."""
    rng, s, a = np.random.default_rng(0), np.zeros((200, 10)), np.zeros((200, 10))
    s[:, 0] = rng.normal(size=200)
    for step in range(10):
        a[:, step] = rng.normal(-2 * s[:, step], 1)
        s[:, step + 1 : step + 2] = (2 * s[:, step] + a[:, step])[:, None]
    table = grid(200, 10) | {"s": s.ravel(), "a": a.ravel(), "y": -(s.ravel() ** 2)}
    assert estimate(table, "0 * s")["p"].value is None
    result = estimate(table, "0 * s", method="dr")
    assert (result["p"].status, result["p"].value) == ("diverged", None)
    assert result["logged"].value == pytest.approx(-10, rel=0.1)


@pytest.mark.parametrize("method", ["is", "dr"])
@pytest.mark.parametrize("weighting", ["exact", "rkhs"])
def test_other_weights(method, weighting):
    options = {"method": method, "weighting": weighting, "horizon": 40}
    found = estimate(ring(600, 6), roles={"propensity": "p"}, **options)["p"]
    assert found.value == pytest.approx(half(40), abs=0.5 if method == "is" else 0.01)
    assert found.low <= half(40) <= found.high


def test_per_decision_weights_match_a_plain_implementation():
    table = ring(300, 4)
    weights = np.cumprod(0.5 / table["p"].reshape(300, 4), axis=1)
    plain = np.average(table["y"].reshape(300, 4), axis=0, weights=weights) @ 0.9 ** np.arange(4)
    found = estimate(table, roles={"propensity": "p"}, method="is", weighting="exact", horizon=4)["p"]
    assert found.value == pytest.approx(plain)


def test_weights_that_do_not_apply_are_refused():
    with pytest.raises(InputError, match="one-shot"):
        estimate(ring(), weighting="match")


def test_regulator_in_any_units_and_beside_any_other_policy():
    world = worlds.make("regulator")
    log, firm = world.log(0), {"firm": world.policies["firm"]}
    found = ko.evaluate(log, world.policies, **world.options)["firm"]
    assert abs(found.value - world.truth()["firm"]) < 3 * found.std_error < 2.5
    moved = ko.evaluate(replace(log, outcome=log.outcome * 1000 + 1e6), firm, **world.options)["firm"]
    assert (moved.value - 1e7) / 1000 == pytest.approx(found.value, abs=0.02)


@pytest.mark.parametrize(("method", "neighbours"), [("direct", "mean"), ("dr", "deepset")])
def test_neighbours_actions_carry_over(method, neighbours):
    """Pairs of units: each earns what its partner did a step earlier, which becomes its state."""
    a = np.random.default_rng(0).integers(2, size=(40, 6, 8))
    s = np.concatenate([0 * a[:, :1], a[:, :-1, np.arange(8) ^ 1]], axis=1)
    episode, step, unit = np.indices(a.shape)
    columns = {
        "episode": episode,
        "step": step,
        "unit": unit,
        "pair": unit // 2,
        "a": a,
        "s": s,
        "y": s - 0.5 * a,
    }
    table = {name: values.ravel() for name, values in columns.items()}
    roles = {"unit": "unit", "group": "pair"}
    found = estimate(table, "1", roles, method=method, neighbours=neighbours, discount=1, horizon=6)["p"]
    assert found.value == pytest.approx(5 - 3, abs=0.05)


def test_a_local_q_hears_far_units():
    """Without its look-ahead it takes them to act as logged, and is off by about 60."""
    world = worlds.make("ride-hailing", days=40, city=1)
    busy = {"top8": world.policies["top8"]}
    found = ko.evaluate(world.log(0), busy, method="dr", **world.options)["top8"]
    assert found.value == pytest.approx(world.truth()["top8"], abs=25)


def test_loose_transitions_with_given_starting_states():
    table = rows(ring(300), np.random.default_rng(0).permutation(3600))
    s, a = table["s"], table["a"]
    log = ko.Log.from_transitions(s, a, table["y"], (s + a) % 3, start_states=[0])
    result = ko.evaluate(log, {"even": "chance(0.5)"}, discount=0.9, horizon="inf")
    assert result["even"].value == pytest.approx(half(300), rel=1e-4)
    truth = ring_rewards(lambda step: 0.7, 200) @ 0.9 ** np.arange(200)
    assert abs(result["logged"].value - truth) < 3 * result["logged"].std_error < 1.5
    with pytest.raises(InputError, match="no logged action"):
        ko.evaluate(log, {"contrary": "1 - action"}, discount=0.9, horizon="inf")


def test_time_of_day_is_part_of_the_state():
    table = ring(40, 8)
    table["y"] = table["a"] * np.where(table["step"] % 4 == 3, 4.0, 0)
    hours = 48 * table["episode"] + 6 * table["step"]
    table["step"] = (np.datetime64("2024-01-01T00") + hours).astype("datetime64[s]")
    found = estimate(table | {"s": 0 * table["s"]}, "1", discount=0.5)["p"]
    assert found.value == pytest.approx(4 * 0.5**3 / (1 - 0.5**4), rel=1e-3)


def delayed(lag):
    """An action pays 1, `lag` steps later, and no covariate records it."""
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=(200, 12))
    y = rng.normal(np.pad(a, ((0, 0), (lag, 0)))[:, :12], 0.2)
    return grid(200, 12) | {"s": rng.integers(2, size=2400), "a": a.ravel(), "y": y.ravel()}


def test_a_hidden_state_brings_in_history():
    result = estimate(delayed(1), "1", method="dr")
    assert result["p"].value == pytest.approx(9, abs=0.4)
    assert result["p"].status == "ok"
    assert any("p's fit remembers 3 steps" in note for note in result.notes)


@pytest.mark.parametrize("history", [0, 1])
def test_a_chosen_history_that_is_too_short_is_weak(history):
    found = estimate(delayed(history + 1), "1", history=history)["p"]
    assert found.status == "weak"
    assert "`history`" in found.reason


def test_lasting_luck_that_no_action_moves_needs_no_history():
    table = ring(200)
    table["y"] += np.random.default_rng(0).normal(size=200).repeat(12)
    result = estimate(table)
    assert result["p"].low < half(300) < result["p"].high
    assert not any("remembers" in note for note in result.notes)


def test_quiet_moves_count_for_more():
    """The next state is the action plus noise, which is loud only after actions far from the policy's."""
    rng, s = np.random.default_rng(0), np.zeros((300, 10))
    a = rng.normal(size=s.shape)
    s[:, 1:] = rng.normal(a, 0.02 + 2 * np.maximum(np.abs(a) - 1, 0))[:, :-1]
    found = estimate(grid(300, 10) | {"s": s.ravel(), "a": a.ravel(), "y": s.ravel()}, "0.3 + 0 * s")["p"]
    assert abs(found.value - 0.3 * 9) < 3 * found.std_error < 0.4  # unweighted, it is 1.3


@pytest.mark.parametrize(("seed", "method"), [(0, "dr"), (1, "dr"), (0, "auto")])
def test_a_q_too_intricate_for_the_fit_gets_no_false_interval(seed, method):
    """A pendulum under random torque, and a rule that swings it up and holds it: worth about -130."""
    rng = np.random.default_rng(seed)
    angle, speed, steps = rng.uniform(-np.pi, np.pi, 60), rng.uniform(-1, 1, 60), []
    for a in rng.uniform(-2, 2, (200, 60)):
        steps.append([np.cos(angle), np.sin(angle), speed, a, -(angle**2) - 0.1 * speed**2])
        speed = np.clip(speed + 0.75 * np.sin(angle) + 0.15 * a, -8, 8)
        angle = (angle + 0.05 * speed + np.pi) % (2 * np.pi) - np.pi
    table = grid(60, 200) | dict(zip("csvay", np.transpose(steps, (1, 2, 0)).reshape(5, -1), strict=True))
    torque = "CASE WHEN c > 0.85 THEN -10 * atan2(s, c) - 2 * v ELSE -10 * (v * v / 30 + c - 1) * v END"
    rule = f"greatest(-2, least(2, {torque}))"
    found = estimate(table, rule, {"covariates": ["c", "s", "v"]}, discount=0.99, method=method)["p"]
    assert found.low < -130 < found.high
    if method == "dr":
        assert (found.status, found.std_error) == ("weak", None)
    else:
        assert found.status == "ok" and found.std_error < 80  # the rewards allow a range of 1,600
