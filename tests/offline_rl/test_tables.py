"""States that recur, coded so that no smooth fit could tell them apart."""

from dataclasses import replace

import numpy as np
import pytest

import knockon as ko

WARDS, TREATMENTS = 120, 3


class Hospital:
    """A treatment leads to one of three wards, or ends the stay. Only a recovery earns anything."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.onward = rng.integers(WARDS, size=(WARDS, TREATMENTS, 3))
        self.recovers = rng.uniform(0.05, 0.95, (WARDS, TREATMENTS))
        self.codes = rng.permutation(1000)[:WARDS]

    def solve(self, pick, discount=1.0, steps=300):
        value = np.zeros(WARDS)
        for _ in range(steps):
            value = pick(q := 0.2 * self.recovers + 0.8 * discount * value[self.onward].mean(axis=2))
        return value.mean(), q

    def value(self, labels, **horizon):
        return self.solve(lambda q: q[np.arange(WARDS), labels], **horizon)[0]

    def rule(self, labels):
        by_code = np.zeros(1000, int)
        by_code[self.codes] = labels
        return lambda columns: by_code[np.asarray(columns["ward"], int)]

    def table(self, stays=3000, seed=1):
        rng, stay, steps = np.random.default_rng(seed), np.arange(stays), []
        ward = rng.integers(WARDS, size=stays)
        while len(stay):
            a, ends = rng.integers(TREATMENTS, size=len(stay)), rng.random(len(stay)) < 0.2
            y = ends * (rng.random(len(stay)) < self.recovers[ward, a])
            steps.append([stay, 0 * stay + len(steps), self.codes[ward], a, y, ends])
            stay, ward = stay[~ends], self.onward[ward, a, rng.integers(3, size=len(stay))][~ends]
        return dict(zip(["stay", "day", "ward", "a", "y", "ends"], np.hstack(steps), strict=True))


def read(table, **roles):
    roles = {"episode": "stay", "time": "day", "terminal": "ends", "covariates": ["ward"]} | roles
    return ko.Log.from_table(table, action="a", outcome="y", **roles)


HOSPITAL = Hospital()
BEST, WORST = HOSPITAL.solve(lambda q: q.max(axis=1))[1].argmax(axis=1), HOSPITAL.recovers.argmin(axis=1)
RULES = {"best": HOSPITAL.rule(BEST), "worst": HOSPITAL.rule(WORST)}


@pytest.mark.parametrize(
    ("options", "horizon"),
    [
        ({}, {}),
        ({"horizon": "inf"}, {}),
        ({"horizon": "inf", "discount": 0.8}, {"discount": 0.8}),
        ({"horizon": 12}, {"steps": 12}),
    ],
)
def test_the_best_and_the_worst_policy_are_told_apart(options, horizon):
    result = ko.evaluate(read(HOSPITAL.table()), RULES, **options)
    for name, labels in ("best", BEST), ("worst", WORST):
        assert result[name].status == "ok"
        assert abs(result[name].value - HOSPITAL.value(labels, **horizon)) < 3 * result[name].std_error < 0.1


def test_intervals_cover_where_cells_are_thin():
    found = [ko.evaluate(read(HOSPITAL.table(400, seed)), RULES)["best"] for seed in range(40)]
    errors = np.array([(each.value - HOSPITAL.value(BEST)) / each.std_error for each in found])
    assert {each.status for each in found} == {"ok"}
    assert 0.6 < np.sqrt(np.mean(errors**2)) < 1.25


def test_logged_is_the_mean_return():
    table = HOSPITAL.table()
    returns, logged = np.bincount(table["stay"], table["y"]), ko.evaluate(read(table), RULES)["logged"]
    assert logged.value == pytest.approx(returns.mean())
    assert logged.std_error == pytest.approx(returns.std(ddof=1) / np.sqrt(len(returns)), rel=1e-3)


def test_logged_is_the_mean_return_where_no_state_recurs():
    table = HOSPITAL.table(500)
    table["ward"] = table["ward"] + np.random.default_rng(2).random(len(table["y"]))
    logged = ko.evaluate(read(table), {"first": "0"}, discount=0.9)["logged"]
    assert logged.value == pytest.approx(np.bincount(table["stay"], table["y"] * 0.9 ** table["day"]).mean())


def test_the_coding_and_the_parts_change_nothing():
    table, rule = HOSPITAL.table(), {"first": "0"}
    texts = table | {"ward": np.array([f"ward {each}" for each in table["ward"]])}
    logs = read(table), read(texts), read(table, part_rows=4000)
    first, *others = (ko.evaluate(log, rule).contrast("first") for log in logs)
    for found in others:
        assert (found.value, found.std_error) == pytest.approx((first.value, first.std_error))


def test_a_chance_of_recovery_stays_between_0_and_1():
    table = HOSPITAL.table(60)
    table = table | {"ward": table["ward"] % 3, "y": table["ends"] * (table["a"] == 0)}
    result = ko.evaluate(read(table), {"sure": "0", "none": "1"})
    gain = result.contrast("sure", "none")
    assert max(result["sure"].high, gain.high) <= 1 and result["none"].low >= 0
    assert gain.value == pytest.approx(1, abs=1e-4)


def corridor(tried=(0, 1)):
    """Each step costs 1. Label 1 moves on through six rooms, and label 0 stays."""
    rng, rows = np.random.default_rng(3), []
    for stay in range(100):
        room = day = 0
        while room < 6:
            a = rng.choice(tried) if room == 2 else rng.integers(2)
            rows.append([stay, day, room * 5 % 6, a, -1, room + a == 6])
            room, day = room + a, day + 1
    return read(dict(zip(["stay", "day", "ward", "a", "y", "ends"], np.transpose(rows), strict=True)))


def test_an_episode_that_never_ends_is_named():
    result = ko.evaluate(corridor(), {"on": "1", "stuck": "ward <> 4"})
    assert result["on"].value == pytest.approx(-6)
    assert "until the episode ends" in result.estimand
    assert result["stuck"].status == "diverged" and "never end" in result["stuck"].reason


def test_a_pair_that_the_log_lacks_is_refused_where_labels_matter():
    assert ko.evaluate(corridor(tried=[1]), {"stuck": "ward <> 4"})["stuck"].status == "unsupported"


@pytest.fixture(scope="module")
def learned():
    return ko.learn(read(HOSPITAL.table(8000)))


def test_a_table_is_learned_and_judged(learned, tmp_path):
    learned.policy.save(tmp_path / "policy")
    labels = ko.load_policy(tmp_path / "policy").act({"ward": HOSPITAL.codes})
    assert labels[:5].tolist() == [learned.policy.act([code]) for code in HOSPITAL.codes[:5]]
    assert learned.policy.kind == "table" and learned.improves
    assert learned.estimate.low < HOSPITAL.value(labels) < learned.estimate.high
    assert HOSPITAL.value(labels) > HOSPITAL.value(BEST) - 0.08


def test_a_weak_gain_is_no_improvement(learned):
    weak = {pair: replace(each, status="weak") for pair, each in learned.result.contrasts.items()}
    assert not replace(learned, result=replace(learned.result, contrasts=weak)).improves


def test_a_large_pessimism_imitates_the_log():
    table = HOSPITAL.table()
    counts = np.zeros((1000, TREATMENTS))
    table["a"] = np.where(np.arange(len(table["a"])) % 3, table["ward"] % 3, table["a"])
    np.add.at(counts, (table["ward"], table["a"]), 1)
    policy = ko.learn(read(table), pessimism=100).policy
    assert (policy.act({"ward": HOSPITAL.codes}) == counts[HOSPITAL.codes].argmax(axis=1)).mean() > 0.97


def test_a_changed_horizon_is_reported():
    assert any("no last step" in note for note in ko.learn(corridor(), horizon=300).result.notes)


def test_ends_are_counted_where_there_is_one_state():
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=6000)
    ends = rng.random(6000) < np.where(a, 0.25, 0.5)
    stay = ends.cumsum() - ends
    table = {
        "stay": stay,
        "day": np.arange(6000) - np.searchsorted(stay, stay),
        "a": a,
        "y": 1 + 0 * a,
        "ends": ends,
    }
    found = ko.evaluate(read(table, covariates=[]), {"p": "1"})["p"]
    assert abs(found.value - 4) < 3 * found.std_error < 0.5


def unending(ward, a, y):
    stay, day = np.indices(a.shape)
    table = {"stay": stay, "day": day, "ward": ward, "a": a, "y": y}
    return read({name: values.ravel() for name, values in table.items()}, terminal=None)


def test_tables_with_different_memories_are_compared():
    ward, a = np.random.default_rng(5).integers([[[3]], [[2]]], size=(2, 600, 8))
    log = unending(ward, a, np.pad(a, ((0, 0), (1, 0)))[:, :-1])
    assert ko.evaluate(log, {"p": "1"}, horizon="inf", discount=0.5).contrast("p").value == pytest.approx(
        0.5, abs=0.1
    )


def test_a_long_run_average_allows_for_each_unlogged_step():
    rng = np.random.default_rng(6)
    rare = rng.random((40, 500)) < 0.015
    a = rng.integers(2, size=rare.shape) * ~rare
    found = ko.evaluate(unending(1 * rare, a, rng.normal(a, 0.01)), {"p": "1"}, horizon="average")["p"]
    assert found.value + 2.2 * found.std_error > 1


def test_a_rule_that_changes_after_the_logged_steps_is_followed():
    ward, a = np.random.default_rng(7).integers(2, size=(2, 400, 2))
    found = ko.evaluate(unending(ward, a, a), {"late": "day >= 2"}, horizon=6)["late"]
    assert found.value == pytest.approx(4)


def fortnights(seed, stays=2500, days=14):
    """No stay ends, so each day may have an effect of its own. It has, and the log drifts among the wards."""
    rng, steps = np.random.default_rng(seed), []
    ward = rng.integers(20, size=stays)
    for day in range(days):
        a = rng.integers(TREATMENTS, size=stays)
        y = rng.normal(HOSPITAL.recovers[ward, a] + 3 * (day == 0), 0.3)
        steps.append([np.arange(stays), np.full(stays, day), HOSPITAL.codes[ward], a, y])
        ward = HOSPITAL.onward[ward, a, rng.integers(3, size=stays)]
    return read(dict(zip(["stay", "day", "ward", "a", "y"], np.hstack(steps), strict=True)), terminal=None)


def fortnight_value(pick, days=14):
    value = np.zeros(WARDS)
    for day in reversed(range(days)):
        value = pick(HOSPITAL.recovers + value[HOSPITAL.onward].mean(axis=2), day)
    return value[:20].mean() + 3


def test_a_large_table_allows_for_each_steps_effect_and_for_a_rule_that_reads_the_step():
    def changing(columns):
        return np.where(columns["day"] < 9, RULES["best"](columns), RULES["worst"](columns))

    result, wards = (
        ko.evaluate(fortnights(3), {"worst": RULES["worst"], "changing": changing}),
        np.arange(WARDS),
    )
    for name, last_good in {"worst": 0, "changing": 9}.items():
        truth = fortnight_value(lambda q, day, last=last_good: q[wards, BEST if day < last else WORST])
        assert result[name].status == "ok"
        assert result[name].std_error < 0.1
        assert result[name].value == pytest.approx(truth, abs=3 * result[name].std_error)


def test_a_table_is_learned_for_each_step_of_a_short_horizon(tmp_path):
    learned = ko.learn(fortnights(4))
    learned.policy.save(tmp_path / "policy.knockon")
    policy, wards = ko.load_policy(tmp_path / "policy.knockon"), np.arange(WARDS)

    def acted(q, day):
        return q[wards, policy.act({"ward": HOSPITAL.codes, "day": 0 * wards + day}).astype(int)]

    truth, best = fortnight_value(acted), fortnight_value(lambda q, day: q.max(axis=1))
    assert truth > best - 0.1 * (best - fortnight_value(lambda q, day: q.mean(axis=1)))
    assert learned.estimate.value == pytest.approx(truth, abs=3 * learned.estimate.std_error)
