import json
from itertools import combinations

import numpy as np
import pytest

import knockon as ko


def act(ring, policy, days=100):
    table = ring.table(days, seed=9)
    return table["demand"].reshape(days, -1), policy.act(table).reshape(days, -1)


def test_learned_rule_is_near_brute_force_and_far_above_ranking(ring, learned):
    demand, actions = act(ring, learned.policy)
    every = [np.isin(np.arange(12), each) * np.ones_like(demand) for each in combinations(range(12), 3)]
    best = np.max([ring.poaching(demand, each).mean(axis=1) for each in every], axis=0).mean()
    ranked = ring.poaching(demand, 1.0 * (np.argsort(np.argsort(-demand)) < 3)).mean()
    found = ring.poaching(demand, 1.0 * (actions == "on")).mean()
    assert ((actions == "on").sum(axis=1) <= 3).all()
    assert found > 0.98 * best > 1.2 * ranked
    gain = learned.result.contrast("learned", "none")
    assert gain.value == pytest.approx(found, abs=3 * gain.std_error)


def test_curve_rises_with_the_budget_and_the_result_is_json(learned):
    assert [point.limit for point in learned.curve] == [1, 2, 3, 4, 6]
    gains = [point.gain.value for point in learned.curve]
    assert gains == sorted(gains)
    assert learned.curve[2].gain == learned.result.contrast("learned", "none")
    assert json.loads(json.dumps(learned.to_dict(), allow_nan=False))["budget"] == 3


def test_budget_is_left_unspent_and_the_simple_rule_finds_the_threshold(ring):
    log = ring.log(lambda demand, a: a * (demand - 0.4) - 0.3 * ring.around(a))
    demand, actions = act(ring, ko.learn(log, budget=10, curve=False).policy)
    assert (actions == (demand > 1)).mean() > 0.97
    rule = ko.learn(log, curve=False).simple.rule
    assert rule.startswith('CASE WHEN "demand" > ') and float(rule.split()[4]) == pytest.approx(1, abs=0.15)


def test_costs_buy_the_best_mix_of_levels_for_the_eligible(ring):
    log = ring.log(lambda _, level: np.array([0, 1, 1.5])[level], ("none", "small", "large"))
    learned = ko.learn(log, costs={"none": 0, "small": 1, "large": 3}, cap=8, eligible="zone < '006'")
    actions = act(ring, learned.policy, 5)[1]
    assert (actions[:, 6:] == "none").all()
    assert ((actions == "small").sum(axis=1) == 5).all() and ((actions == "large").sum(axis=1) == 1).all()
    assert learned.used == 8 and learned.priced


def test_list_finds_zones_that_respond_for_no_visible_reason(ring):
    keen = np.isin(np.arange(12), [1, 4, 9])
    learned = ko.learn(ring.log(lambda _, a: a * (0.2 + keen), noise=0.5), budget=3, kind="list", curve=False)
    assert learned.policy.units == {"001": 1, "004": 1, "009": 1}


def test_search_keeps_to_rows_where_the_log_tried_the_action(ring):
    log = ring.log(
        lambda demand, a: a * (2 - demand),
        behaviour=lambda rng, demand: (demand > 0) * rng.integers(2, size=demand.shape),
    )
    learned = ko.learn(log, budget=4, curve=False)
    demand, actions = act(ring, learned.policy)
    assert actions.sum() > 300 and demand[actions == 1].min() > -0.3
    assert learned.estimate.value is not None


def test_search_does_not_treat_both_of_a_pair_if_the_log_never_did(ring):
    def one_of_each_pair(rng, demand):
        return 1 * (np.repeat(rng.integers(3, size=(len(demand), 6)), 2, axis=1) == np.arange(12) % 2)

    pairs = ko.Graph.from_groups(ring.ids, np.arange(12) // 2)
    learned = ko.learn(
        ring.log(lambda _, a: 0.3 * a, behaviour=one_of_each_pair, graph=pairs), budget=12, curve=False
    )
    assert (act(ring, learned.policy)[1].reshape(-1, 2).sum(axis=1) == 1).all()


def test_doses_are_chosen_within_the_logged_range(ring):
    doses = np.linspace(1, 3, 41)
    log = ring.log(lambda _, level: -((doses[level] - 2) ** 2), doses)
    assert np.abs(act(ring, ko.learn(log, curve=False).policy)[1] - 2).max() < 0.15


def test_no_gain_is_claimed_on_noise(ring):
    assert not ko.learn(ring.log(lambda demand, _: 0 * demand, noise=1), budget=3, curve=False).improves


@pytest.mark.parametrize("kind", ["list", "rule"])
def test_over_time_it_treats_those_whose_delayed_spillover_is_best(kind):
    """A treated zone earns `reach` at once, but its neighbours lose that much each a step later."""
    rng, (days, steps, zones) = np.random.default_rng(0), (30, 4, 6)
    reach, a = np.linspace(-1, 1, zones), rng.integers(2, size=(days, steps, zones))
    sent = np.pad(a * reach, ((0, 0), (1, 0), (0, 0)))[:, :-1]
    stock = rng.normal(-np.roll(sent, 1, axis=2) - np.roll(sent, -1, axis=2), 0.1)
    day, step, zone = np.indices(a.shape)
    table = {"day": day, "step": step, "zone": zone, "reach": reach[zone], "stock": stock, "a": a}
    table = {
        name: values.ravel()
        for name, values in (table | {"y": rng.normal(a * reach + 2 * stock, 0.1)}).items()
    }
    graph = ko.Graph.from_edges({"a": np.arange(zones), "b": np.roll(np.arange(zones), 1)}, directed=False)
    log = ko.Log.from_table(
        table,
        unit="zone",
        episode="day",
        time="step",
        action="a",
        outcome="y",
        covariates="reach,stock",
        graph=graph,
    )
    learned = ko.learn(log, budget=2, kind=kind, curve=False)
    assert (learned.policy.act(table) == (table["zone"] < 2)).mean() > 0.98
    truth = (4 - 3 * 2 * 2) * reach[:2].sum() / zones
    assert learned.result.contrast("learned", "none").value == pytest.approx(truth, abs=0.25)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"budget": -1}, "budget is -1"),
        ({"budget": 2.5}, "budget is 2.5"),
        ({"cap": 3}, "both the costs"),
        ({"budget": 2, "cap": 3, "costs": {0: 0, 1: 1}}, "either a budget"),
        ({"cap": 3, "costs": {0: 0, 7: 1}}, "names the action 7"),
        ({"cap": 3, "costs": {0: 1, 1: 2}}, "one of them free"),
        ({"cap": np.nan, "costs": {0: 0, 1: 2}}, "cap is nan"),
        ({"eligible": "sales > 0"}, "reads 'sales'"),
        ({"eligible": "offer = 1"}, "reads 'offer'"),
        ({"eligible": "demand"}, "Give a condition"),
        ({"eligible": "demand > 99"}, "No row meets"),
        ({"kind": "tree"}, "kind is 'tree'"),
        ({"holdout": 1}, "holdout is 1"),
        ({"holdout": 0.999}, "too few"),
        ({"budget": 2, "sparsity": 9}, "fitted Q-iteration"),
    ],
)
def test_bad_requests_name_their_cause(ring, keywords, cause):
    with pytest.raises(ko.InputError, match=cause):
        ko.learn(ring.log(ring.poaching), **keywords)


def test_budget_needs_to_know_which_label_is_treated(ring):
    with pytest.raises(ko.InputError, match="Set `treated`"):
        ko.learn(ring.log(ring.poaching, ("a", "b")), budget=2)
