import inspect
import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import knockon as ko
from knockon import worlds
from knockon.cli import COMMANDS, app
from knockon.cli.options import FitOptions, LogOptions, ValueOptions
from knockon.io.study import read_study
from knockon.options import Options


def test_check_finds_the_design_and_each_policys_actions(knockon, rides):
    rules = ["--policy", "busy=demand >= 30", "--policy", "coin=chance(0.2)", "--policy", "odd=2"]
    found = json.loads(knockon("check", *rides, "--action", "subsidy", *rules, "--json").out)
    assert found["design"]["rows"] == "8, from 4 units and 2 episodes; one-shot"
    assert found["design"]["outcome"] == "revenue: 3 to 9, mean 6; 1 missing"
    assert "0 to 2 neighbours, 1.0 on average; 2 rows with none" in found["design"]["graph"]
    busy, coin, odd, logged = found["policies"].values()
    assert (busy["shares"], busy["changed"]) == ({"0": 0.5, "1": 0.5}, 5 / 8)
    assert coin["changed"] == pytest.approx((5 * 0.2 + 3 * 0.8) / 8)
    assert (odd["shares"]["never logged"], odd["changed"]) == (1, 1)
    assert (logged["shares"]["1"], logged["changed"]) == (3 / 8, 0)
    assert "odd uses the action 2, which the log never shows." in found["notes"]


def test_check_describes_numbers(knockon, rides):
    done = knockon(
        "check", *rides, "--action", "price", "--action-type", "numbers", "--policy", "up=2 * price"
    )
    assert "price: 2 to 10, mean 5.625" in done.out
    assert "up leaves the logged range of the action on 50.0% of rows" in done.out


@pytest.mark.parametrize("name", ["grid", "typed-edges", "villages"])
def test_simulated_files_hold_the_worlds_log_and_truth(knockon, name):
    assert knockon("simulate", name, "--out", "a city", "--seed", 3).status == 0
    world = worlds.make(name)
    read, made = ko.Log.from_table(**read_study("a city/study.toml")), world.log(3)
    for field in ("features", "actions", "outcome"):
        np.testing.assert_array_equal(getattr(read, field), getattr(made, field))
    np.testing.assert_array_equal(read.neighbours.total(read.features), made.neighbours.total(made.features))
    assert json.loads(Path("a city/truth.json").read_text()) == world.truth()


def test_the_command_that_simulate_prints_gives_the_librarys_answer(knockon):
    command = knockon("simulate", "grid", "--out", "a city", "--days", 40).out
    done = knockon(*shlex.split(command.replace("\\\n", ""))[1:], "--json", "--seed", 2, "--level", 0.9)
    world = worlds.make("grid", days=40)
    assert json.loads(done.out) == ko.evaluate(world.log(0), world.policies, seed=2, level=0.9).to_dict()
    assert done.err


def test_simulate_overwrites_only_its_own_files(knockon):
    Path("log.csv").write_text("mine")
    assert knockon("simulate", "bandit", "--out", ".").status == 2
    assert Path("log.csv").read_text() == "mine"
    assert [knockon("simulate", "bandit", "--out", "city").status for _ in range(2)] == [0, 0]


def test_demo_sets_both_answers_beside_the_truth(knockon, monkeypatch):
    world = worlds.make("grid", days=40)
    monkeypatch.setattr(worlds, "make", lambda name: world)
    done = knockon("demo")
    truth = json.loads(Path("knockon-demo/truth.json").read_text())
    assert "Ignoring spillovers" in done.out
    row = next(line for line in done.out.splitlines() if line.startswith("kappa20") and " to " in line)
    assert float(row.split()[-1]) == pytest.approx(truth["kappa20"] - truth["logged"], abs=0.006)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "action"),
        ("--action subsidi", "subsidi"),
        ("--action subsidy --polcy a=1", "--polcy"),
        ("--action subsidy --policy 1", "NAME=RULE"),
        ("--action subsidy --policy demand>=1", "NAME=RULE"),
        ("--action subsidy --policy a=1 --policy a=0", "named 'a'"),
        ("--action subsidy --policy logged=1", "'logged'"),
        ("--action subsidy --policy a=revenue>1", "covariates"),
        ("--action subsidy --nearest few", "few"),
        ("--action subsidy --radius far", "far"),
        ("--action subsidy --study absent.toml", "absent.toml"),
    ],
)
def test_bad_input_exits_2_with_its_cause(knockon, rides, words, cause):
    done = knockon("check", *rides, *words.split())
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("evaluat", "evaluat"),
        ("check absent.csv --action a --outcome y --covariates none", "absent.csv"),
        ("simulate atlantis --out city", "grid"),
        ("simulate grid --out city --dayz 3", "dayz"),
        ("simulate grid --out city --days many", "many"),
        ("simulate grid --out city --seed -1", "seed"),
        ("simulate grid --out rides.csv", "rides.csv"),
    ],
)
def test_bad_commands_exit_2_with_their_cause(knockon, rides, words, cause):
    done = knockon(*words.split())
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_an_interrupt_is_quiet(knockon, rides, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(ko.Log, "from_table", interrupt)
    done = knockon("check", *rides, "--action", "subsidy")
    assert (done.status, done.err) == (130, "Interrupted.\n")


def test_options_override_the_study(knockon, rides):
    Path("study.toml").write_text('table = "absent.csv"\naction = "price"\nsample_weight = "demand"')
    done = knockon("check", *rides, "--study", "study.toml", "--action", "subsidy", "--json")
    design = json.loads(done.out)["design"]
    assert (design["action"].split(":")[0], design["weights"].split(":")[0]) == ("subsidy", "demand")


def test_the_options_are_the_librarys_keywords():
    def defaults(function):
        return {name: value.default for name, value in inspect.signature(function).parameters.items()}

    assert defaults(LogOptions).keys() - {"study"} == defaults(ko.Log.from_table).keys() - {"table"}
    library = defaults(Options)
    command = defaults(app["evaluate"].default_command) | defaults(FitOptions) | defaults(ValueOptions)
    for name in library.keys() - {"treated", "progress"}:
        assert command[name] == library[name]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_has_help(command):
    arguments = app[command.__name__].assemble_argument_collection(parse_docstring=True)
    assert [argument.name for argument in arguments if argument.show and not argument.parameter.help] == []
