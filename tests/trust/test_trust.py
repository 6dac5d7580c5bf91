import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import knockon as ko
from knockon.cli import run
from knockon.data.neighbours import Neighbours
from knockon.estimators.trust.probes import _ring
from knockon.inference.dependence import Dependence
from knockon.inference.sensitivity import robustness_value
from knockon.inference.tests import score_test

DAYS, UNITS = 60, 20
IDS = np.arange(UNITS)


def around(values, hops=1):
    return (np.roll(values, hops, -1) + np.roll(values, -hops, -1)) / 2


def as_log(x, a, y, **roles):
    keys = dict(
        zip(["day", "step", "unit"] if x.ndim == 3 else ["day", "unit"], np.indices(x.shape), strict=True)
    )
    table = {name: values.ravel() for name, values in (keys | {"x": x, "a": a, "y": y}).items()}
    graph = ko.Graph.from_edges({"unit": IDS, "neighbour": np.roll(IDS, 1)}, directed=False)
    roles = {"unit": "unit", "episode": "day", "graph": graph, **roles}
    return ko.Log.from_table(table, action="a", outcome="y", covariates=["x"], **roles)


def ring_log(planted, scale=1):
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=(DAYS, UNITS)), np.repeat(rng.normal(size=(DAYS // 6, UNITS)), 6, axis=0)
    hidden = hidden * (planted == "hidden")
    a = (rng.random(x.shape) < expit(0.5 * x + 1.5 * hidden)) * 1
    effects = {"mean": around(a), "mix": around((a - 0.5) * x), "ring": around(a, 2), "hidden": hidden}
    return as_log(x, a, scale * rng.normal(np.abs(x) + a + 1.5 * effects.get(planted, 0)))


def found(trust):
    return {name for name, test in trust.tests.items() if test.found}


@pytest.mark.parametrize(
    ("planted", "expected", "warnings"),
    [
        ("nothing", set(), 0),
        ("mean", {"neighbours"}, 0),
        ("mix", {"neighbours", "beyond_mean"}, 0),
        ("ring", {"next_ring"}, 1),
        ("hidden", {"placebo"}, 1),
    ],
)
def test_each_check_finds_what_was_planted_and_no_more(planted, expected, warnings):
    trust = ko.trust(ring_log(planted), level=0.999)
    assert all(test.found is not None for test in trust.tests.values())
    assert (found(trust), len(trust.warnings)) == (expected, warnings)


def test_a_second_hop_answers_the_ring():
    assert ko.trust(ring_log("ring"), hops=2, level=0.999).tests["next_ring"].found is False


def test_the_outcomes_units_change_nothing():
    small, large = (ko.trust(ring_log("mean", scale), {"all": "1"}) for scale in (1, 1000))
    assert large.tests["placebo"].p_value == pytest.approx(small.tests["placebo"].p_value, abs=0.02)
    assert large.robustness["all"].to_erase == pytest.approx(small.robustness["all"].to_erase, abs=0.01)


def test_a_spillover_through_the_next_state_is_found():
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=(20, 4, UNITS)), rng.integers(2, size=(20, 4, UNITS))
    x[:, 1:] += 1.5 * around(a)[:, :-1]
    trust = ko.trust(as_log(x, a, rng.normal(x + a), time="step"), {"all": "1"}, history=0, level=0.999)
    assert (found(trust), trust.one_step) == ({"neighbours"}, True)
    assert trust.robustness["all"].gain.value == pytest.approx(0.5, abs=0.12)


def test_robustness_without_a_graph_matches_its_formula():
    """Under a fair coin the gain's weights are ±1, and the noise is 2, so S = 2 against a gain of 1."""
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=4000), rng.integers(2, size=4000)
    log = ko.Log.from_table(
        {"x": x, "a": a, "y": rng.normal(x + 2 * a, 2)}, action="a", outcome="y", covariates=["x"]
    )
    trust = ko.trust(log, {"all": "1", "never": "2"})
    robust = trust.robustness["all"]
    assert robust.gain == ko.evaluate(log, {"all": "1"}).contrast("all")
    assert robust.scale == pytest.approx(2, rel=0.05)
    assert robust.to_doubt < robust.to_erase == pytest.approx(0.39, abs=0.03)
    assert trust.robustness["never"].to_erase is None
    assert [test.found for test in trust.tests.values()] == [None] * 4
    assert "no links" in trust.tests["neighbours"].meaning
    assert "seen once" in trust.tests["placebo"].meaning


@pytest.mark.parametrize(("distance", "scale"), [(0.1, 2), (3, 1)])
def test_the_robustness_value_solves_the_bound(distance, scale):
    share = robustness_value(distance, scale)
    assert scale * np.sqrt(share * share / (1 - share)) == pytest.approx(distance)
    assert robustness_value(-distance, scale) == 0


def test_one_column_gives_a_t_test_on_the_blocks():
    rng = np.random.default_rng(0)
    column, residual, block = rng.normal(size=2000), rng.normal(size=2000), np.arange(2000) // 10
    evidence = score_test(residual[:, None], column[:, None], np.ones(2000), Dependence("units", block))
    plain = stats.ttest_1samp(np.bincount(block, column * residual), 0)
    assert evidence.p_value == pytest.approx(plain.pvalue, rel=0.01)


def test_shared_shocks_raise_no_more_alarms_than_stated():
    rng, block = np.random.default_rng(0), np.arange(400) // 10

    def alarm():
        residual, columns = np.split(rng.normal(size=(40, 4))[block] + rng.normal(size=(400, 4)), [1], axis=1)
        return score_test(residual, columns, np.ones(400), Dependence("units", block)).p_value < 0.05

    assert 0.015 < np.mean([alarm() for _ in range(1000)]) < 0.065


def test_the_ring_leaves_out_the_unit_and_its_neighbours():
    first, second = np.array([[0, 1], [0, 2], [1, 2], [2, 3], [3, 4]]).T
    ones = np.ones(10, int)
    neighbours = Neighbours.from_edges(5, np.r_[first, second], np.r_[second, first], ones, 0 * ones, 1)
    rows, ring = _ring(neighbours, 1, np.random.default_rng(0))
    assert [np.flatnonzero(row).tolist() for row in ring.toarray()[np.argsort(rows)]] == [
        [3],
        [3],
        [4],
        [0, 1],
        [2],
    ]


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["simulate", "villages", "--villages", "40", "--out", "."]) == 0
    capsys.readouterr()
    assert run(["trust", "--study", "study.toml", "--policy", "most=chance(0.7)", "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["tests"]["next_ring"]["meaning"].startswith("Groups have no next ring")
    assert 0 < printed["robustness"]["most"]["to_erase"] < 1
    assert run(["trust", "--study", "study.toml", "--policy", "most=chance(0.7)"]) == 0
    assert "To erase it" in capsys.readouterr().out
