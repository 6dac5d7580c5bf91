import pandas as pd
import pytest

import knockon as ko
from knockon.cli import run

ROLES = {"action": "a", "outcome": "y", "covariates": []}


def write(folder, *names, **columns):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"a": [0, 1], "y": [1.0, 2.0], **columns}).to_parquet(folder / name)


def test_parts_are_known_by_their_content(tmp_path):
    write(
        tmp_path,
        "0000_part_00",
        "b.parq",
        "deep/c.snappy.parquet",
        ".hidden.parquet",
        "_temporary/0/d.parquet",
    )
    for name in ("_SUCCESS", "README.md", "old_$folder$"):
        (tmp_path / name).touch()
    assert len(ko.Log.from_table(tmp_path, **ROLES)) == 6


def test_partitions_are_the_folders_below_the_table(tmp_path):
    names = [
        "_city=S%C3%A3o%20Paulo/p.parquet",
        "_city=007/p.parquet",
        "_city=__HIVE_DEFAULT_PARTITION__/p.parquet",
    ]
    write(tmp_path / "y=9" / "log", *names, file_index=5)
    log = ko.Log.from_table(tmp_path / "y=9" / "log", **ROLES | {"covariates": "_city"})
    assert set(log.columns["_city"]) == {"São Paulo", "007", None}
    assert set(log.outcome) == {1, 2}


@pytest.mark.parametrize(
    ("mark", "named", "cause"),
    [
        ("_delta_log/0.json", "", "Delta"),
        ("_delta_log/0.json", "day=1", "Delta"),
        ("metadata/v1.metadata.json", "", "Iceberg"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
    ],
)
def test_tables_with_a_history_are_refused(tmp_path, mark, named, cause):
    write(tmp_path, "day=1/p.parquet", "data/p.parquet", mark)
    with pytest.raises(ko.InputError, match=cause):
        ko.Log.from_table(tmp_path / named, **ROLES)


def test_files_that_do_not_belong(tmp_path):
    write(tmp_path / "copy", "p.parquet", "p.parquet.bak")
    write(tmp_path / "other", "p.parquet")
    pd.DataFrame({"unit": [1], "neighbour": [2]}).to_parquet(tmp_path / "other/edges.parquet")
    for at, unit in enumerate(("s", "ms")):
        write(tmp_path / "units", f"{at}.parquet", y=pd.to_timedelta([1, 2], "s").as_unit(unit))
    for name, cause in {
        "copy": r"\.bak looks like a copy",
        "other": "edges.parquet lacks it",
        "units": "duration",
    }.items():
        with pytest.raises(ko.InputError, match=cause):
            ko.Log.from_table(tmp_path / name, **ROLES)


@pytest.mark.parametrize(
    "output",
    [
        "--out log/new.csv",
        "--out log/day=1/p.parquet",
        "--out link/x.csv",
        "--out real.parquet",
        "--report log/r.html",
    ],
)
def test_no_output_lands_in_an_input(tmp_path, monkeypatch, capsys, output):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "log/day=1/p.parquet", "real.parquet")
    (tmp_path / "link").symlink_to("log")
    (tmp_path / "log/q.parquet").symlink_to(tmp_path / "real.parquet")
    assert run(f"effects log --action a --outcome y --covariates none {output}".split()) == 2
    assert "which is an input" in capsys.readouterr().err
