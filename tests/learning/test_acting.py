"""A learned policy acts alike wherever it is asked: in its trial, in `evaluate`, and on tomorrow's rows."""

from pathlib import Path

import numpy as np
import pytest

import knockon as ko
from knockon.learning.policy.allocators import FixedList
from knockon.learning.policy.learned import LearnedPolicy
from knockon.learning.policy.view import View
from knockon.policies import Decision
from knockon.policies.menu import Menu

ROLES = {"action": "a", "outcome": "y", "covariates": "s"}


def investing(episodes, steps):
    """Acting costs 1 and pays 3 a step later. Over four steps the best earns 6, and a coin 2.5."""
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=(episodes, steps))
    s, (e, t) = np.column_stack([a[:, 0] * 0, a[:, :-1]]), np.indices(a.shape)
    columns = {"e": e, "t": t, "s": s, "a": a, "y": rng.normal(3 * s - a, 0.1)}
    return {name: values.ravel() for name, values in columns.items()}


def listing(log, ids):
    menu = Menu(np.arange(2, dtype=np.int32), np.arange(2.0), len(ids))
    return LearnedPolicy(
        FixedList(menu, ids, np.ones(len(ids), np.int32)), View.of(ko.Dataset.of(log), False, None), log.space
    )


def test_steps_start_again_in_each_episode_cut_from_timestamps():
    table = investing(200, 4)
    table["at"] = (np.datetime64("2024-01-01T00:00") + (table["e"] * 24 + table["t"]) * 60).astype(str)
    learned = ko.learn(ko.Log.from_table(table, time="at", episode_length="1d", **ROLES))
    assert learned.policy.act(table).tolist() == [1, 1, 1, 0] * 200
    assert learned.estimate.value == pytest.approx(6, abs=0.2)
    assert [learned.policy.act({"s": [0, 1]}, step=step).tolist() for step in (2, 3)] == [[1, 1], [0, 0]]


def test_a_lone_trajectory_judges_the_policy_and_the_log_from_their_first_step():
    learned = ko.learn(ko.Log.from_table(investing(1, 800), time="t", **ROLES), horizon=4)
    assert learned.policy.act({"t": np.arange(800, 804), "s": [0, 1, 1, 1]}).tolist() == [1, 1, 1, 0]
    assert 2.5 < learned.gain.low < 6 - 2.5 < learned.gain.high < 4.5
    assert any("state at that cut" in note for note in learned.result.notes)


def test_rollouts_show_a_policy_each_days_own_groups():
    class Mates:
        """Treats the units whose partner is marked."""

        reads = frozenset({"s"})

        def decide(self, rows):
            return Decision((rows.neighbours.total(rows.columns["s"][:, None]).ravel() > 0).astype(np.int32))

    rng, (e, t, u) = np.random.default_rng(0), np.indices((30, 2, 4))
    pair, a = np.where(e % 2, u // 2, u % 2), rng.integers(2, size=e.shape)
    columns = {"e": e, "t": t, "u": u, "pair": pair, "s": 1 * (u == 0), "a": a, "y": rng.normal(a, 0.05)}
    table = {name: values.ravel() for name, values in columns.items()}
    log = ko.Log.from_table(table, episode="e", time="t", unit="u", group="pair", **ROLES)
    by_unit = ko.evaluate(log, {"mates": Mates()}, extrapolate=True).by_unit["mates"]
    assert list(by_unit.values()) == pytest.approx([0, 1, 1, 0], abs=0.1)


def test_a_rule_that_knows_its_units_asks_for_their_ids(ring):
    keen = np.isin(np.arange(12), [1, 4, 9])
    log = ring.log(lambda _, a: a * (3 * keen - 1), graph=None)
    policy = ko.learn(log, kind="rule", curve=False).policy
    assert [policy.act({"zone": zone, "demand": 0}) for zone in ring.ids] == keen.tolist()
    assert policy.act({"zone": np.arange(12), "demand": np.zeros(12)}).tolist() == keen.tolist()
    for nameless in ({"demand": np.zeros(12)}, [0.0]):
        with pytest.raises(ko.InputError, match="'zone'"):
            policy.act(nameless)
    with pytest.raises(ko.InputError, match="'zone'"):
        policy.for_log(ring.log(ring.poaching, graph=None, unit=None))


def test_a_list_finds_ids_that_lost_their_zeros_and_notes_the_absent(ring):
    policy, notes = listing(ring.log(ring.poaching), ["001", "009"]), []
    found = policy.actions_table({"zone": [2, 1, 77], "demand": [0, 0, 0]}, progress=notes.append)
    assert found["offer"].tolist() == [0, 1, 0]
    assert notes == ["Note: 1 of the 2 listed units are not in the table: '009'."]


def test_a_policy_runs_on_a_log_with_fewer_categories():
    table = investing(100, 4)
    table["s"] = np.char.add("shop ", table["e"].astype(str))
    many, few = (
        ko.Log.from_table(
            {name: values[:rows] for name, values in table.items()}, unit="e", time="t", **ROLES
        )
        for rows in (400, 80)
    )
    assert listing(many, ["3"]).for_log(few).decide(few.rows).actions.sum() == 4


def test_an_observation_takes_its_step_from_its_time():
    log = ko.Log.from_table(investing(10, 4), episode="e", time="t", **ROLES | {"covariates": "s,t"})
    view = View.of(ko.Dataset.of(log), False, None)
    assert view.observe([0, 3], 0).step == view.observe({"s": 0, "t": 3}, 0).step == 3


def test_a_list_is_refused_where_no_unit_is_in_two_episodes():
    log = ko.Log.from_table(investing(50, 4) | {"u": np.arange(200)}, unit="u", episode="e", **ROLES)
    with pytest.raises(ko.InputError, match="no unit is in two"):
        ko.learn(log, budget=2, kind="list")


def test_nan_in_an_observation_is_a_missing_category():
    view = ko.load_policy(Path(__file__).parent / "files/version-1/q-labels.knockon").view
    assert view.observe([0.0, np.nan], 0).rows.columns["weather"].tolist() == [None]


@pytest.mark.parametrize("seed", range(2))
def test_fitted_q_iteration_claims_no_gain_on_noise(seed):
    table = investing(200, 4) | {"y": np.random.default_rng(seed + 1).normal(size=800)}
    learned = ko.learn(ko.Log.from_table(table, episode="e", time="t", **ROLES))
    assert learned.gain.low < 0 < learned.gain.high and not learned.improves


@pytest.mark.parametrize("asked", [{}, {"budget": 3, "curve": False}], ids=["q", "allocation"])
def test_shuffled_rows_give_the_same_policy_and_estimate(ring, asked, tmp_path):
    rng, table = np.random.default_rng(0), ring.table()
    table["a"] = rng.integers(2, size=720)
    table["y"] = rng.normal(table["a"] * table["demand"])
    roles = ROLES | {"covariates": "demand"} | ({"unit": "zone", "episode": "day"} if asked else {})
    found = []
    for order in (np.arange(720), rng.permutation(720)):
        log = ko.Log.from_table({name: values[order] for name, values in table.items()}, **roles)
        learned = ko.learn(log, **asked)
        learned.policy.save(tmp_path / "policy")
        found.append((learned.to_dict(), (tmp_path / "policy").read_bytes()))
    assert found[0] == found[1]


@pytest.fixture(scope="module")
def rationed(ring):
    """A rule with no graph that would treat every zone if it could."""
    return ko.learn(ring.log(lambda demand, a: a * (5 + demand), graph=None), budget=3, curve=False).policy


@pytest.mark.parametrize("ids", [("day", "zone"), ("day",)], ids=["with units", "without"])
def test_with_no_graph_each_day_of_a_shuffled_table_has_its_own_budget(ring, rationed, ids, tmp_path):
    order, table = np.random.default_rng(0).permutation(60), ring.table(5, seed=3)
    table = {name: table[name][order] for name in (*ids, "demand")}
    actions = rationed.act(table)
    assert np.bincount(table["day"], actions).tolist() == [3] * 5
    assert rationed.actions_table(table)["offer"].tolist() == actions.tolist()


def test_a_budget_cannot_be_spent_anew_on_each_observation(rationed):
    for observation in ([1.0], {"day": 0, "zone": "001", "demand": 1.0}):
        with pytest.raises(ko.InputError, match="table of them all"):
            rationed.act(observation)
