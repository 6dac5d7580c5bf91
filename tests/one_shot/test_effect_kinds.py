"""Each kind of effect against its truth, in Python, in JSON and on the command line."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import knockon as ko
from knockon.cli import run

DAYS, FARMS = 40, 30
FARM = np.arange(FARMS)
ROLES = {"action": "a", "outcome": "y", "covariates": []}
FLAGS = "--action a --outcome y --covariates none"


def finds(estimate, truth, error):
    assert estimate.status == "ok", estimate
    assert abs(estimate.value - truth) < 3 * estimate.std_error < 3 * error, estimate


@pytest.fixture
def knockon(capsys, monkeypatch, tmp_path):
    """Runs a verb on a table, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(verb, table, flags, status=0):
        pd.DataFrame(table).to_csv("log.csv", index=False)
        found = run([verb, "log.csv", *f"{FLAGS} {flags}".split()])
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return command


@pytest.fixture(scope="module")
def farms():
    """A farm gains 1 from its own treatment, 0.8 from each of two kin, and loses 0.4 to one rival."""
    rng = np.random.default_rng(0)
    a = 1 * (rng.random((DAYS, FARMS)) < 0.4)
    kin, rival = np.roll(a, 1, 1) + np.roll(a, -1, 1), np.roll(a, 15, 1)
    others = 0.8 * kin - 0.4 * rival
    day, farm = np.indices(a.shape)
    table = {"day": day, "farm": farm, "a": a, "y": a + others + rng.normal(0, 0.4, a.shape)}
    edges = {
        "farm": np.tile(FARM, 3),
        "other": np.concatenate([np.roll(FARM, step) for step in (1, -1, 15)]),
        "tie": ["kin"] * 2 * FARMS + ["rival"] * FARMS,
    }
    log = ko.Log.from_table(
        {name: column.ravel() for name, column in table.items()},
        unit="farm",
        episode="day",
        graph=ko.Graph.from_edges(edges, edge_type="tie"),
        **ROLES,
    )
    truth = {"any_neighbour": others[kin + rival > 0].mean(), "on_treated": (a + others)[a == 1].mean()}
    return ko.fit(log), truth


@pytest.fixture(scope="module")
def found(farms):
    return farms[0].effects()


def test_one_more_neighbour_by_type(found):
    assert sorted(found.per_neighbour) == ["kin", "rival"]
    finds(found.per_neighbour["kin"], 0.8, 0.05)
    finds(found.per_neighbour["rival"], -0.4, 0.05)
    finds(found.per_neighbour, 0.4, 0.05)
    with pytest.raises(ko.InputError, match="kin, rival"):
        found.per_neighbour["friend"]


@pytest.mark.parametrize("name", ["any_neighbour", "on_treated"])
def test_effects_on_the_rows_that_were_reached(farms, found, name):
    finds(getattr(found, name), farms[1][name], 0.08)


def test_the_regression_counts_neighbours(found):
    finds(found.total, 2.2, 0.12)
    finds(found.plain, 2.2, 0.08)


def test_json_has_every_effect(found):
    printed = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    for name in ("direct", "spillover", "total", "on_treated", "per_neighbour", "any_neighbour"):
        assert printed["effects"][name]["value"] == getattr(found, name).value
        assert printed["effects"][name]["meaning"]
    assert printed["effects"]["per_neighbour"]["by_type"]["kin"]["low"] == found.per_neighbour["kin"].low
    assert printed["plain"]["value"] == found.plain.value
    assert (printed["since_launch"], printed["by_arm"]) == ([], {})


def test_chosen_shares(farms):
    found = farms[0].effects(shares=[0.6, 0.2])
    assert found.shares == {"total": (0.2, 0.6), "spillover": (0.2, 0.6)}
    assert "60% of units against 20%" in found.meanings["total"]
    finds(found.total, 0.4 * 2.2, 0.06)
    finds(found.spillover, 0.4 * 1.2, 0.06)
    assert found.plain is None


@pytest.mark.parametrize("shares", [[0.5], [0.5, 0.5], [40, 80], 0.4, ["low", "high"]])
def test_bad_shares(farms, shares):
    with pytest.raises(ko.InputError, match=r"such as \[0.4, 0.8\]"):
        farms[0].effects(shares=shares)


@pytest.fixture(scope="module")
def villages():
    """Half of the villages treat 3 in 10, and half 7. The outcome rises by 2 times the others' share."""
    rng, village = np.random.default_rng(1), np.repeat(np.arange(60), 20)
    treated = np.where(village % 2, 14, 6)
    a = 1 * (rng.permuted(np.tile(np.arange(20), (60, 1)), axis=1).ravel() < treated)
    return {"village": village, "a": a, "y": a + 2 * (treated - a) / 19 + rng.normal(0, 0.5, len(a))}


def test_the_default_shares_are_those_of_the_design(villages):
    found = ko.effects(ko.Log.from_table(villages, group="village", **ROLES))
    assert [point.share for point in found.exposure] == [0.3, 0.7]
    assert "70% of units against 30%" in found.meanings["total"]
    assert found.total.value == pytest.approx(0.4 * 3, abs=0.12)
    assert found.spillover.value == pytest.approx(0.4 * 2, abs=0.12)


def test_shares_on_the_command_line(knockon, villages):
    printed = json.loads(knockon("effects", villages, "--group village --shares 0.35,0.65 --json"))
    assert printed["effects"]["total"]["shares"] == [0.35, 0.65]
    assert printed["effects"]["total"]["value"] == pytest.approx(0.3 * 3, abs=0.12)
    assert "such as" in knockon("effects", villages, "--group village --shares 0.35", status=2)


def letters(names):
    """Three arms, whose effects are 0, 1 and −0.5."""
    rng = np.random.default_rng(2)
    arm = rng.integers(3, size=1200)
    y = np.array([0, 1, -0.5])[arm] + rng.normal(size=1200)
    return {"a": np.array(names)[arm], "y": y, "region": rng.integers(4, size=1200)}


def test_three_arms_with_a_control_known_by_its_name():
    log = ko.Log.from_table(letters(["control", "call", "text"]), **ROLES)
    found = ko.effects(log)
    assert list(found.by_arm) == ["call", "text"]
    finds(found.by_arm["call"], 1, 0.08)
    finds(found.by_arm["text"], -0.5, 0.08)
    assert "Treated is 'call', and untreated 'control'" in found.meanings["total"]
    assert found.total.value == pytest.approx(found.by_arm["call"].value)
    other = ko.effects(log, treated="text")
    for estimate in (other.total, other.on_treated, other.plain):
        finds(estimate, -0.5, 0.09)


def test_three_arms_with_no_plain_control(knockon):
    table = letters(["white", "blue", "red"])
    assert "Set `untreated` to one of: blue, red, white" in " ".join(knockon("effects", table, "", 2).split())
    printed = json.loads(knockon("effects", table, "--untreated white --treated red --json"))
    values = {arm: each["value"] for arm, each in printed["by_arm"].items()}
    assert values == pytest.approx({"blue": 1, "red": -0.5}, abs=0.2)
    assert printed["effects"]["total"]["value"] == pytest.approx(values["red"])


def test_randomised_and_strata_as_flags_and_in_a_study_file(knockon, tmp_path):
    table = letters([0, 1, 0])
    (tmp_path / "study.toml").write_text('randomised = true\nstrata = ["region"]\n')
    for flags in ("--randomised --strata region", "--study study.toml"):
        printed = json.loads(knockon("check", table, f"{flags} --json"))
        assert "at random, within region" in printed["design"]["assignment"]


def test_no_talk_of_neighbours_without_a_graph(knockon):
    table = letters([0, 1, 0])
    assert not re.search("neighbour|spillover", knockon("effects", table, ""), re.IGNORECASE)
    found = ko.effects(ko.Log.from_table(table, **ROLES))
    assert list(found.shown) == ["total", "on_treated"]
    assert found.direct == found.total
    for estimate in (found.spillover, found.per_neighbour, found.any_neighbour):
        assert (estimate.status, estimate.value) == ("unsupported", None)
        assert "graph" in estimate.reason


def test_the_plain_regression_is_for_two_arms(knockon):
    table = letters([0, 1, 0])
    fitted = ko.fit(ko.Log.from_table(table, **ROLES))
    difference = table["y"][table["a"] == 1].mean() - table["y"][table["a"] == 0].mean()
    result = fitted.evaluate({"none": "0", "half": "chance(0.5)", "all": "1"})
    assert (result.plain_compares, result.plain.value) == (("none", "all"), pytest.approx(-difference))
    assert fitted.effects().plain.value == pytest.approx(difference)
    assert fitted.evaluate({"all": "1", "half": "chance(0.5)"}).plain is None
    flags = "--policy all=1 --policy none=0"
    assert "plain regression" in knockon("evaluate", table, flags)
    printed = json.loads(knockon("evaluate", table, f"{flags} --json"))["plain"]
    assert (printed["compares"], printed["value"]) == (["all", "none"], pytest.approx(difference))
