import gzip
import zipfile

import numpy as np
import pytest

from knockon import InputError, Log
from knockon.data import limits
from knockon.io.export import write_table
from knockon.io.files import atomic_path
from knockon.io.study import read_study

ROLES = {"unit": "zone", "action": "subsidy", "outcome": "revenue", "covariates": "demand,kind"}
TABLE = {
    "zone": ["01001", "01002", "01003", "01004"],
    "subsidy": [True, False, False, True],
    "revenue": [1234.5, -2.25, 3.125, 0.5],
    "demand": [12, None, 1400, 15],
    "kind": ["café", "bar", "bar", "café"],
}
TEXT = """zone,subsidy,revenue,demand,kind
01001,true,1234.5,12,café
01002,false,-2.25,,bar
01003,false,3.125,1400,bar
01004,true,0.5,15,café
"""
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


def assert_read(source, **roles):
    log = Log.from_table(source, **ROLES | roles)
    assert log.unit_ids.tolist() == TABLE["zone"]
    assert log.actions.tolist() == [1, 0, 0, 1]
    assert log.outcome.tolist() == TABLE["revenue"]
    assert log.columns["kind"].tolist() == TABLE["kind"]
    np.testing.assert_array_equal(log.columns["demand"], [12, np.nan, 1400, 15])


def saved(folder, content, name="log.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


FORMS = {
    "plain": TEXT,
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16 with tabs": TEXT.replace(",", "\t").encode("utf-16"),
    "old line ends": TEXT.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5").replace("1400", "1.400"),
    "accounts": TEXT.replace("1234.5", '"$1,234.50"').replace("-2.25", "($2.25)"),
    "title": "Rides, by zone\n\n" + TEXT,
    "empty rows": TEXT.replace("bar\n", "bar\n\n  \n,,,,\n"),
    "header case": TEXT.replace("zone,subsidy", "Zone , SUBSIDY"),
    "spaces": TEXT.replace(",", ", "),
    "truth": TEXT.replace("true", "Yes").replace("false", "No"),
    "notes of several lines": TEXT.replace("\n", ',"a\nb\nc"\n').replace('kind,"a\nb\nc"', "kind,notes"),
    "quoted, with spaces": TEXT.replace(",,", ",NA,").replace(",", " ").replace("zone", '"zone"'),
    "missing": TEXT.replace(",,", ",#N/A,"),
    "dash": TEXT.replace(",,", ",-,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_as_people_save_it(tmp_path, form):
    assert_read(saved(tmp_path, FORMS[form], "log [1]*.csv"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (TEXT.splitlines()[0], "no rows"),
        (TEXT + "Total,,1235.875,1427,\n", "row 5.*totals"),
        (TEXT.replace("1400", "about 1400"), "'about 1400' in data row 3"),
        (TEXT.replace("3.125", "3,125"), "Line 4"),
        (TEXT[:-12], "Line 5"),
        (TEXT.replace("kind", "demand"), "2 columns called 'demand'"),
        ("zone;subsidy;revenue;demand;kind\n1;0;1,234;1;a\n2;1;5;2;b\n", "'1,234'.*`decimal`"),
        (bytes(range(256)) * 9, "not text|no column"),
    ],
)
def test_unclear_text_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        Log.from_table(saved(tmp_path, content), **ROLES)


@pytest.mark.parametrize(
    ("word", "encoding"), [("Vemo 👨‍🎨 ✅", "utf-8"), ("café", "cp1252"), ("Центральный район", "cp1251")]
)
def test_encodings(tmp_path, word, encoding):
    log = Log.from_table(saved(tmp_path, TEXT.replace("café", word).encode(encoding)), **ROLES)
    assert log.columns["kind"][0] == word


@pytest.mark.parametrize("name", ["log.parquet", "log.xlsx", "log.csv.gz", "log.zip", "log.csv.xz"])
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=name):
        Log.from_table(saved(tmp_path, TEXT, name), **ROLES)


def test_compressed(tmp_path, monkeypatch):
    assert_read(saved(tmp_path, gzip.compress(TEXT.encode()), "log.csv.gz"))
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.writestr("log.csv", TEXT)
    assert_read(tmp_path / "log.zip")
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="Too many bytes"):
        Log.from_table(saved(tmp_path, gzip.compress(b"a,b\n" * 10**6), "big.csv.gz"), **ROLES)


def test_workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("rides")
    for row in [["Rides"], [], list(TABLE), *zip(*TABLE.values(), strict=True)]:
        sheet.append(row)
    book.save(tmp_path / "log.xlsx")
    assert_read(tmp_path / "log.xlsx")
    sheet["XFD1000000"] = 1
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="Too many cells"):
        Log.from_table(tmp_path / "log.xlsx", **ROLES)


def test_open_document_spreadsheet(tmp_path):
    pytest.importorskip("odf")
    pytest.importorskip("pandas").DataFrame(TABLE).to_excel(tmp_path / "log.ods", engine="odf", index=False)
    assert_read(tmp_path / "log.ods")


def test_frames_and_parquet_folders(tmp_path):
    pandas, polars, arrow = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))
    frame = pandas.DataFrame(TABLE)
    for source in (TABLE, frame, frame.convert_dtypes(), polars.DataFrame(TABLE), arrow.table(TABLE)):
        assert_read(source)
    frame.to_parquet(tmp_path / "parts", partition_cols=["zone"])
    assert_read(tmp_path / "parts")


def test_study_file(tmp_path):
    saved(tmp_path, TEXT)
    text = 'table = "log.csv"\n' + "".join(f'{role} = "{name}"\n' for role, name in ROLES.items())
    study = read_study(saved(tmp_path, text, "study.toml"))
    assert_read(study.pop("table"), **study)
    for wrong, message in (("episod = 'day'", "Did you mean 'episode'"), ("time = 3", "text"), ("=", "TOML")):
        with pytest.raises(InputError, match=message):
            read_study(saved(tmp_path, text + wrong, "study.toml"))


def test_written_tables_keep_ids_and_run_no_formula(tmp_path):
    write_table(tmp_path / "out.csv", {"=id": ["=1+1", "01001", "-5"], "a": [-1.0, 2.5, np.nan]})
    assert (tmp_path / "out.csv").read_text() == "'=id,a\n'=1+1,-1\n01001,2.5\n-5,\n"
    write_table(tmp_path / "out.parquet", TABLE)
    assert_read(tmp_path / "out.parquet")


@pytest.mark.parametrize("name", ["it's [1].csv", "out.TSV", "out.parquet"])
def test_written_tables_read_back(tmp_path, name):
    kinds = ['a "b", c', "d\te\nf", None, "#g"]
    write_table(
        tmp_path / name, TABLE | {"kind": kinds, "revenue": np.array([[1e20, 0], [1 / 3, 0]] * 2)[:, 0]}
    )
    log = Log.from_table(tmp_path / name, **ROLES)
    assert log.outcome.tolist() == [1e20, 1 / 3] * 2
    assert (
        log.columns["kind"].tolist()
        == Log.from_table(TABLE | {"kind": kinds}, **ROLES).columns["kind"].tolist()
    )


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file(tmp_path, fault):
    target = saved(tmp_path, "old")
    with pytest.raises((KeyboardInterrupt, InputError)), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise fault
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")
