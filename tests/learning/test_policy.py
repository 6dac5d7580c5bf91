import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import knockon as ko
from knockon.cli import run
from knockon.io import archive
from knockon.io.export import write_table

FILES = Path(__file__).parent / "files"
KEPT = sorted(FILES.glob("version-*/*.knockon"))
EXAMPLE = json.loads((FILES / "version-1/actions.json").read_text())


def test_every_format_version_has_its_files():
    kinds = {(path.parent.name, ko.load_policy(path).kind) for path in KEPT}
    first = {(f"version-{n + 1}", kind) for n in range(archive.VERSION) for kind in ("rule", "list", "q")}
    assert kinds == first | {(f"version-{n + 1}", "table") for n in range(1, archive.VERSION)}


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_old_files_act_as_they_did(path):
    kept = json.loads((path.parent / "actions.json").read_text())
    assert ko.load_policy(path).act(kept["table"]).tolist() == pytest.approx(
        kept["actions"][path.stem], abs=0.02
    )


def test_actions_follow_the_rows_however_they_are_ordered(ring, learned):
    table, order = ring.table(4, seed=3), np.random.default_rng(0).permutation(48)
    actions = learned.policy.act(table)
    assert (
        learned.policy.act({name: values[order] for name, values in table.items()}) == actions[order]
    ).all()
    assert (
        learned.policy.act({name: table[name][12:24] for name in ("zone", "demand")}) == actions[12:24]
    ).all()


def test_another_graph_replaces_the_stored_one(learned):
    table = {"zone": list("abcde"), "demand": [-2, 0.2, 0, 0.1, -0.1]}
    star = ko.Graph.from_edges({"unit": list("ccce"), "neighbour": list("abda")}, directed=False)
    assert learned.policy.act(table, star)[[2, 4]].tolist() == ["on", "on"]
    with pytest.raises(ko.InputError, match="match"):
        learned.policy.act(table)


def test_one_observation_gets_the_action_of_its_row():
    policy, table = ko.load_policy(FILES / "version-1/q-labels.knockon"), EXAMPLE["table"]
    for demand, weather, action in zip(table["demand"], table["weather"], policy.act(table), strict=True):
        assert policy.act([demand, weather]) == policy.act({"demand": demand, "weather": weather}) == action
    assert ko.load_policy(FILES / "version-1/q-numbers.knockon").act([0.5, "dry"]) == pytest.approx(
        [0.5], abs=0.2
    )
    for wrong, cause in (
        ([1.0], "has 2 value"),
        ({"demand": 1}, "'weather'"),
        (["wet", 1], "must be a number"),
    ):
        with pytest.raises(ko.InputError, match=cause):
            policy.act(wrong)


def test_a_new_process_acts_the_same_without_jax(ring, learned, tmp_path):
    table = ring.table(3, seed=5)
    learned.policy.save(tmp_path / "p.knockon")
    write_table(tmp_path / "t.csv", table)
    code = "import knockon, sys; print(*knockon.load_policy('p.knockon').act('t.csv'), 'jax' in sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert printed.stdout.split() == [*learned.policy.act(table), "False"]


def test_saving_again_gives_the_same_bytes(tmp_path):
    for path in FILES.glob(f"version-{archive.VERSION}/*.knockon"):
        ko.load_policy(path).save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_a_rule_on_a_log_that_lacks_its_covariate_is_refused(ring, learned):
    with pytest.raises(ko.InputError, match="reads 'demand'"):
        ko.evaluate(ring.log(ring.poaching, ("off", "on"), covariates=[]), {"saved": learned.policy})


def test_newer_foreign_and_absent_files_are_named(learned, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "VERSION", archive.VERSION + 1)
        learned.policy.save(tmp_path / "newer")
    (tmp_path / "pickled").write_bytes(pickle.dumps({"weights": [1.0]}))
    (tmp_path / "empty").touch()
    causes = {"newer": "Upgrade", "pickled": "not a knockon", "empty": "damaged", "absent": "no policy file"}
    for name, cause in causes.items():
        with pytest.raises(ko.InputError, match=cause):
            ko.load_policy(tmp_path / name)


@pytest.mark.parametrize("name", ["rule", "list"])
def test_damaged_bytes_are_refused_or_change_nothing(name, tmp_path):
    whole, rng, refused = (FILES / f"version-1/{name}.knockon").read_bytes(), np.random.default_rng(0), 0
    header = 8 + int.from_bytes(whole[:8], "little")
    for trial in range(400):
        at = rng.integers(header if trial % 2 else len(whole))
        noise = rng.bytes(1)
        broken = (whole[:at], whole[:at] + noise + whole[at + 1 :], whole[:at] + noise + whole[at:])[
            trial % 3
        ]
        (tmp_path / "p").write_bytes(broken)
        try:
            policy = ko.load_policy(tmp_path / "p")
        except ko.InputError:
            refused += 1
        else:
            assert policy.act(EXAMPLE["table"]).tolist() == EXAMPLE["actions"][name]
    assert refused > 380


def entries(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node[:2]):
        yield node, key
        if isinstance(value, dict | list):
            yield from entries(value)


@pytest.mark.parametrize("name", ["rule", "list", "q-labels"])
def test_wrong_contents_with_a_right_checksum_give_no_traceback(name, tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for trial in range(150):
        description, arrays = archive.read(FILES / f"version-1/{name}.knockon")
        if trial % 3:
            found = list(entries(description))
            node, key = found[rng.integers(len(found))]
            node[key] = (None, -1, 10**12, 0.5, "text", [], {}, [[1]])[rng.integers(8)]
        else:
            key = rng.choice(sorted(arrays))
            arrays[key] = (arrays[key][1:], arrays[key][None], arrays[key] * 0 - 99, arrays[key] * np.nan)[
                rng.integers(4)
            ]
        archive.write(tmp_path / "p", description, arrays)
        try:
            assert len(ko.load_policy(tmp_path / "p").act(EXAMPLE["table"])) == 60
        except ko.InputError:
            refused += 1
    assert refused > 40


def test_learn_apply_and_effects_as_commands(ring, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = ring.log(lambda _, a: a * np.isin(np.arange(12), [2, 10]))
    write_table("log.csv", {**log.columns, "sales": log.outcome})
    write_table("ring.csv", ring.edges)
    write_table("next.csv", {"zone": ["010", "003", "002"], "demand": [0, 0, 0]})
    roles = "log.csv --unit zone --episode day --action offer --outcome sales --covariates demand"

    def command(line, status=0):
        assert run(line.replace("ROLES", f"{roles} --graph ring.csv --undirected").split()) == status
        return capsys.readouterr()

    assert "002, 010" in command("learn ROLES --costs 0=0,1=2.5 --cap 6 --kind list --out p.knockon").out
    command("apply p.knockon next.csv --out actions.csv")
    assert Path("actions.csv").read_text() == "zone,offer\n010,1\n003,0\n002,1\n"
    assert "spillover" in command("effects ROLES --out units.csv").out
    own = np.loadtxt("units.csv", delimiter=",", skiprows=1)[:, 1]
    assert np.flatnonzero(own > 0.5).tolist() == [2, 10]
    assert "overwrite" in command("apply p.knockon next.csv --out next.csv", 2).err
    assert "no column 'demand'" in command("apply p.knockon ring.csv --out a.csv", 2).err
    assert "one cost" in command("learn ROLES --costs 1,2 --cap 6", 2).err
    assert "folder that exists" in command("learn ROLES --out nowhere/p.knockon", 2).err


def test_ids_past_the_size_of_a_safetensors_header(tmp_path):
    ids = [f"{at:01000}" for at in range(101_000)]
    archive.write(tmp_path / "p", {"ids": ids}, {"x": np.ones(1)})
    assert archive.read(tmp_path / "p")[0] == {"ids": ids}
