import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon import Graph, InputError, Log, check
from knockon.data.actions import space_from_dict
from knockon.data.encoder import Encoder
from knockon.io.logs.upcoming import read_upcoming

ROLES = {"unit": "zone", "episode": "day", "action": "a", "outcome": "y", "covariates": ["x", "kind"]}
LINE = Graph.from_edges([(k, k + 1) for k in range(11)], directed=False)


def panel(**changes):
    rng = np.random.default_rng(0)
    return {
        "zone": np.tile(np.arange(12), 10),
        "day": np.repeat(np.arange(10), 12),
        "a": rng.permutation(120) % 2,
        "y": rng.normal(size=120),
        "x": rng.normal(size=120),
        "kind": rng.choice(["shop", "home", "park"], 120),
    } | changes


def seen_by_models(log):
    return [log.features, log.space.encode(log.actions), log.outcome, log.neighbours.total(log.features)]


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.sampled_from([(0, 3), (3, 0), ("on", "off"), ("off", "on")]), st.booleans())
def test_row_order_and_label_spelling_change_nothing(seed, labels, with_ids):
    table = panel() if with_ids else panel(x=np.arange(120) % 3, y=np.arange(120) % 5)
    roles = ROLES | ({"graph": LINE} if with_ids else {"unit": None, "episode": None})
    order = np.random.default_rng(seed).permutation(120)
    other = {name: values[order] for name, values in (table | {"a": np.array(labels)[table["a"]]}).items()}
    for ours, theirs in zip(
        *(seen_by_models(Log.from_table(t, **roles)) for t in (table, other)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_rows_without_ids_are_not_ordered_by_outcome():
    log = Log.from_table(panel(), action="a", outcome="y", covariates="none")
    assert abs(np.corrcoef(log.outcome, log.unit)[0, 1]) < 0.3
    np.testing.assert_array_equal(panel()["y"][log.position], log.outcome)


def test_features_ignore_units_and_constants():
    scaled = panel(x=panel()["x"] * 1e9 + 1e12, c=np.full(120, 0.1))
    log = Log.from_table(scaled, **ROLES | {"covariates": "x,kind,c"})
    np.testing.assert_allclose(log.features, Log.from_table(panel(), **ROLES).features, atol=1e-6)


def test_the_callers_arrays_are_untouched():
    table = panel()
    log = Log.from_table(table, **ROLES)
    table["y"][0] = 99
    assert log.outcome[0] == panel()["y"][0]
    assert not log.outcome.flags.writeable


def test_a_gap_gets_a_feature_and_a_note_if_it_predicts_the_action():
    table = panel()
    table["x"][np.flatnonzero(table["a"])[:30]] = np.nan
    log = Log.from_table(table, **ROLES)
    np.testing.assert_array_equal(log.features[:, 1], np.isnan(table["x"]))
    assert "'x' is missing predicts the action" in log.notes[0]
    harmless = panel(x=np.where(np.arange(120) % 4, panel()["x"], np.nan))
    assert Log.from_table(harmless, **ROLES).notes == ()


def test_an_id_like_covariate_gives_no_features():
    log = Log.from_table(panel(kind=[f"id-{k}" for k in range(120)]), **ROLES)
    assert log.features.shape == (120, 1)
    assert "like an id" in log.notes[0]


@pytest.mark.parametrize(
    ("changes", "roles", "message"),
    [
        ({"x": 1 - panel()["a"]}, {}, "'x' equals the action"),
        ({"x": panel()["y"]}, {}, "'x' equals the outcome"),
        ({}, {"covariates": "a"}, "'a' is both the action"),
        ({}, {"outcome": "yy"}, "no column 'yy'.*Did you mean 'y'"),
        ({"day": np.arange(120) // 13}, {}, "rows 1 and 13 .* duplicates"),
        ({"zone": [*range(119), "Total"]}, {}, "'Total' in data row 120"),
        ({"a": [None, *panel()["a"][1:]]}, {}, "row 1: every row needs an action"),
        ({"a": np.ones(120)}, {}, "on every row"),
        ({"y": np.r_[np.inf, np.ones(119)]}, {}, "infinite"),
        ({"y": np.full(120, np.nan)}, {}, "missing on every scored row"),
        ({"y": np.ones(5)}, {}, "equally long"),
        ({}, {"score_where": "y > 0"}, "reads 'y'"),
        ({}, {"score_where": "x > 99"}, "true on no row"),
        ({}, {"score_where": "x + 1"}, "must be a condition"),
        ({}, {"propensity": "x"}, "above 0 and at most 1"),
        ({}, {"sample_weight": "x"}, "0 or more"),
        ({}, {"treated": "on"}, "labels in 'a' are '0', '1'"),
        ({}, {"covariates": [f"c{k}" for k in range(2001)]}, "Too many covariates"),
    ],
)
def test_refusals_name_their_cause(changes, roles, message):
    with pytest.raises(InputError, match=message):
        Log.from_table(panel(**changes), **ROLES | roles)


def test_scoring_weights_and_clusters():
    table = panel(w=1.0 + np.arange(120) % 2, village=np.tile(["b"] * 5 + ["a"] * 5 + [None] * 2, 10))
    log = Log.from_table(table, **ROLES, score_where="kind = 'shop'", sample_weight="w", cluster="village")
    np.testing.assert_array_equal(log.scored, table["kind"] == "shop")
    np.testing.assert_allclose(log.weight, table["w"] / 1.5)
    assert log.cluster[:12].tolist() == [1] * 5 + [0] * 5 + [2, 3]


@pytest.mark.parametrize(
    ("values", "roles", "discrete", "width"),
    [
        (np.arange(120) % 3 / 2, {}, True, 2),
        (np.arange(120) % 40, {}, False, 1),
        (np.arange(120) % 40, {"propensity": "p"}, True, 39),
        (np.arange(120) % 3, {"action_type": "numbers"}, False, 1),
        (["none", "5", "10"] * 40, {}, True, 2),
        (np.arange(120) % 3, {"action": "a,p"}, False, 2),
    ],
)
def test_action_type(values, roles, discrete, width):
    log = Log.from_table(panel(a=values, p=np.full(120, 0.025)), **ROLES | roles)
    assert (log.space.discrete, log.space.width) == (discrete, width)
    assert json.loads(json.dumps(check(log).to_dict(), allow_nan=False))["design"]["rows"].startswith("120,")


def test_encoder_and_space_survive_json():
    log = Log.from_table(panel(a=np.array(["no", "yes"])[panel()["a"]]), **ROLES)
    encoder, space = json.loads(json.dumps([log.encoder.to_dict(), log.space.to_dict()]))
    np.testing.assert_array_equal(Encoder.from_dict(encoder).encode(log.columns), log.features)
    assert space_from_dict(space).parse(["yes", 0, "maybe"]).tolist() == [1, 0, -1]


def test_take_renumbers_and_cuts_links():
    log = Log.from_table(panel(), **ROLES | {"episode": None, "time": "day"}, graph=LINE)
    part = log.take(np.array([13, 14, 25]))
    assert part.unit_ids.tolist() == ["1", "2"]
    assert part.successor.tolist() == [2, -1, -1]
    assert part.neighbours.degree[:, 0].tolist() == [1, 1, 0]


def test_upcoming_rows_are_read_as_the_log_was():
    log = Log.from_table(panel(), **ROLES, graph=LINE)
    tomorrow = {name.upper(): panel()[name][11::-1] for name in ("zone", "x", "kind")}
    found = read_upcoming(tomorrow, log.roles, log.encoder, log.graph)
    features = log.encoder.encode(found.rows.columns)
    np.testing.assert_array_equal(found.neighbours.total(features), log.neighbours.total(log.features)[:12])
    np.testing.assert_array_equal(found.in_table_order(found.rows.columns["x"]), tomorrow["X"])


def test_insurance_experiment(real_data):
    folder = real_data / "cai_insurance"
    roles = {"unit": "unit", "action": "early_intensive", "outcome": "takeup", "covariates": "age,male"}
    log = Log.from_table(
        folder / "units.csv",
        **roles,
        graph=folder / "edges.csv",
        directed=True,
        score_where="in_spillover_sample = 1",
    )
    assert (log.scored.sum(), log.graph.edges, (log.neighbours.degree == 0).sum()) == (1274, 16517, 252)
    assert "predicts the action" in log.notes[-1]
