import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

import knockon as ko

SURVEY = pd.DataFrame(
    {
        "person": np.arange(60.0),
        "arm": [0.0, 1] * 30,
        "region": [1.0, 2, 5] * 20,
        "age": [*range(20, 79), 99.0],
        "bought": [1.0, 2, 2, 2, 8] * 12,
        "visited": pd.date_range("2024-01-01", periods=3).repeat(20),
    }
)
LABELS = {
    "arm": {0: "Control", 1: "Leaflet"},
    "region": {1: "North", 2: "South", 5: "Coast"},
    "age": {99: "Refused"},
    "bought": {1: "Yes", 2: "No", 8: "Don't know"},
}
ROLES = {
    "unit": "person",
    "episode": "visited",
    "action": "arm",
    "outcome": "bought",
    "covariates": "region,age",
}


@pytest.fixture(params=["dta", "sav"])
def survey(request, tmp_path):
    path = tmp_path / f"survey.{request.param}"
    getattr(pyreadstat, f"write_{request.param}")(SURVEY, path, variable_value_labels=LABELS)
    return path


def test_value_labels(survey):
    log = ko.Log.from_table(survey, **ROLES)
    assert (log.space.labels, log.space.treated) == (("Control", "Leaflet"), 1)
    assert log.columns["region"][:3].tolist() == ["North", "South", "Coast"]
    np.testing.assert_array_equal(log.outcome[:5], [1, 0, 0, 0, np.nan])
    np.testing.assert_array_equal(log.columns["age"][-2:], [78, np.nan])
    assert log.episode_ids[0] == "2024-01-01"
    assert "99 (Refused) as a gap" in log.notes[0]


def test_rules_may_use_labels_or_codes(survey):
    rules = {
        "label": "region = 'Coast'",
        "code": "region = 5",
        "above": "region > 2",
        "all": "1",
        "swap": "1 - arm",
    }
    found = ko.check(ko.Log.from_table(survey, **ROLES), rules).policies
    assert [found[name].shares["Leaflet"] for name in rules] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1, 0.5])


def test_a_policy_acts_on_labels_and_on_codes(survey, tmp_path):
    log = ko.Log.from_table(survey, **ROLES | {"episode": None})
    ko.learn(log, eligible="region = 5", curve=False).policy.save(tmp_path / "policy")
    policy = ko.load_policy(tmp_path / "policy")
    assert policy.act(survey).tolist() == policy.act(SURVEY.replace({"age": {99: np.nan}})).tolist()
    assert set(policy.act(survey)[SURVEY.region != 5]) == {"Control"}


def test_single_precision_in_stata(tmp_path):
    SURVEY.assign(age=np.float32(0.7)).to_stata(tmp_path / "s.dta", write_index=False)
    assert set(ko.Log.from_table(tmp_path / "s.dta", **ROLES).columns["age"]) == {0.7}


@pytest.mark.parametrize("name", ["survey.rds", "survey.RData"])
def test_r(tmp_path, name):
    frame = SURVEY.drop(columns="visited").assign(
        region=pd.Categorical(SURVEY.region.astype(int).astype(str).astype(object))
    )
    frame["age"] = pd.array([*range(20, 79), None], "Int32")
    if name.endswith("rds"):
        rdata.write_rds(tmp_path / name, frame)
    else:
        rdata.write_rda(tmp_path / name, {"seed": 1, "notes": pd.DataFrame({"x": [1.0]}), "survey": frame})
    log = ko.Log.from_table(tmp_path / name, **ROLES | {"episode": None})
    assert log.encoder.levels == {"region": ("1", "2", "5")}
    np.testing.assert_array_equal(log.columns["age"][-2:], [78, np.nan])


@pytest.mark.parametrize("name", ["log.dta", "log.sav", "log.rds"])
def test_a_damaged_file_or_a_missing_library_is_named(tmp_path, monkeypatch, name):
    (tmp_path / name).write_text("arm,bought\n1,2\n")
    with pytest.raises(ko.InputError, match=f"Cannot read .*{name}"):
        ko.Log.from_table(tmp_path / name, **ROLES)
    for library in ("pyreadstat", "rdata"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ko.InputError, match=r"knockon\[stats\]"):
        ko.Log.from_table(tmp_path / name, **ROLES)


def test_each_of_rs_column_types():
    """files/make_fixture.R wrote it."""
    names = ["closed", "wait", "weather", "size", "region", "chain", "holiday", "town"]
    log = ko.Log.from_table(
        Path(__file__).parent / "files/shops.rds",
        unit="shop",
        episode="day",
        action="offer",
        outcome="sales",
        covariates=names,
    )
    assert (log.unit_ids[0], log.episode_ids[0], log.space.labels) == (
        "9007199254740993",
        "2024-03-09",
        ("Control", "Coupon"),
    )
    second = ["2024-03-09 22:30:00-05:00", 600, "wet", "medium", "South", -3, 0, "Bern"]
    assert ([log.columns[name][1] for name in names], log.columns["region"][5]) == (second, None)
    assert ko.check(log, {"p": "size < 'large'"}).policies["p"].shares["Coupon"] == pytest.approx(2 / 3)


def test_an_answer_is_no_gap_and_a_code_of_1_is_no_treatment(tmp_path):
    labels = {"arm": {1: "Control", 2: "Leaflet"}, "bought": {0: "Refused", 1: "Accepted"}}
    pyreadstat.write_sav(
        SURVEY.assign(arm=SURVEY.arm + 1, bought=SURVEY.arm), tmp_path / "s.sav", variable_value_labels=labels
    )
    log = ko.Log.from_table(tmp_path / "s.sav", **ROLES)
    assert log.outcome[:2].tolist() == [0, 1]
    assert "never shows" in ko.check(log, {"on": "1"}).notes[-1]
