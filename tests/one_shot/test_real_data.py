"""Published experiments, against figures recomputed by least squares."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import rdata

import knockon as ko
from knockon.cli import run


def test_insurance(real_data):
    log = ko.Log.from_table(
        real_data / "cai_insurance/units.csv",
        unit="unit",
        action="early_intensive",
        outcome="takeup",
        covariates=["age", "male", "second_round"],
        score_where="in_spillover_sample = 1",
        graph=ko.Graph.from_edges(real_data / "cai_insurance/edges.csv", directed=True),
    )
    result = ko.evaluate(log, {"all": "1 - second_round", "none": "0"})
    gain = result.contrast("all", "none")
    assert 0.02 < gain.value < 0.11
    assert 0.03 < gain.std_error < 0.055
    assert any("age" in note and "predict" in note for note in result.notes)


@pytest.mark.parametrize("covariates", [[], ["answered_door", "denver"]])
def test_both_members_of_a_household_cannot_be_treated(real_data, covariates):
    voters = pd.read_csv(real_data / "nickerson_voting/units.csv").query("contacted == 1")
    log = ko.Log.from_table(
        voters, action="got_vote_message", outcome="voted02p", covariates=covariates, group="household"
    )
    result = ko.evaluate(log, {"both": "1", "none": "0"})
    assert (result["both"].status, result["both"].value) == ("unsupported", None)
    assert result["none"].status == "ok"


def test_a_wrong_stated_rate_does_no_harm(real_data):
    seekers = pd.read_csv(real_data / "france_job_placement/units.csv").query("saturation == 0.25")
    seekers["stated"] = seekers.assigned * 0.25 + (1 - seekers.assigned) * 0.75
    log = ko.Log.from_table(
        seekers, action="assigned", outcome="fixed_term_6m", covariates=[], propensity="stated"
    )
    means = seekers.groupby("assigned").fixed_term_6m.mean()
    result = ko.evaluate(log, {"all": "1", "none": "0"})
    assert [result["none"].value, result["all"].value] == pytest.approx(list(means), abs=0.002)


def test_one_huge_weight_is_weak(real_data):
    shown = pd.read_csv(real_data / "open_bandit/women.csv").query("policy == 'bts'")
    log = ko.Log.from_table(
        shown,
        action="item_id",
        outcome="click",
        covariates=["position"],
        propensity="propensity_score",
        action_type="labels",
    )
    estimate = ko.evaluate(log, {"uniform": "uniform()"})["uniform"]
    assert estimate.status == "weak"
    assert estimate.low < 0.0048 < estimate.high  # the campaign's rate under uniform choice
    assert estimate.std_error > 0.002


@pytest.mark.parametrize(
    "roles",
    [{"cluster": "school"}, {}, {"group": "school", "randomised": True}],
    ids=["named", "unnamed", "group"],
)
def test_deworming_by_school(real_data, roles):
    """Miguel and Kremer (2004). Treated schools have fewer rows, which is no cause of anything."""
    log = ko.Log.from_table(
        real_data / "kenya_worms/pupils.csv",
        action="dewormed",
        outcome="infected",
        covariates=["zone_infection", "lake_km", "exam_1996"],
        **roles,
    )
    found = ko.effects(log)
    assert re.match("49 .* were assigned whole", found.assignment)
    assert "all units against none" in found.meanings["total"]
    assert found.total.low < -0.269 < found.total.high < -0.1
    assert 0.03 < found.total.std_error < 1.1 * 0.038
    assert (found.plain.value, found.plain.std_error) == pytest.approx((-0.269, 0.038), abs=0.001)


@pytest.mark.parametrize(("year", "keywords"), [("episode", {}), ("time", {"horizon": 1})])
def test_minimum_wages(real_data, year, keywords):
    """Callaway and Sant'Anna (2021), against county and year effects fitted on the untreated rows."""
    log = ko.Log.from_table(
        real_data / "minimum_wage/counties.csv",
        unit="county",
        action="raised",
        outcome="log_teen_jobs",
        covariates=[],
        **{year: "year"},
    )
    found = ko.effects(log, **keywords)
    assert found.assignment.startswith("191 of 500 counties started in 3 waves")
    assert (found.on_treated.value, found.on_treated.std_error) == pytest.approx((-0.048, 0.013), abs=0.001)
    by_age = [found.since_launch[age].value for age in range(4)]
    assert by_age == pytest.approx([-0.031, -0.052, -0.136, -0.105], abs=0.001)


def test_the_launch_tutorial(real_data, tmp_path, monkeypatch, capsys):
    """The page downloads its data, so the tests of the docs cannot run it. Its output must be today's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    counties = pd.read_csv(real_data / "minimum_wage/counties.csv")
    first = counties.year.where(counties.raised == 1).groupby(counties.county).transform("min").fillna(0)
    names = {"county": "countyreal", "log_teen_jobs": "lemp", "log_population": "lpop"}
    original = counties[["year", *names]].rename(columns=names).assign(**{"first.treat": first})
    rdata.write_rda("mpdta.rda", {"mpdta": original.astype(float)})
    page, printed = (Path(__file__).parents[2] / "docs/tutorial-launch.md").read_text(encoding="utf-8"), ""
    for language, block in re.findall(r"^```(py|shell|text)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "py":
            exec(block, {})
        elif language == "text":
            assert " ".join(block.split()) in " ".join(printed.split())
        elif block.startswith("knockon "):
            capsys.readouterr()
            assert run(shlex.split(block.replace("\\\n", " "))[1:]) == 0
            printed = capsys.readouterr().out
    assert "Parallel trends" in Path("wages.html").read_text(encoding="utf-8")
