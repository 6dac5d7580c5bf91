"""One table gives one Log, whatever holds it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import knockon as ko
from knockon.data.codes import widened

TIMES = {
    "counted": lambda n: np.arange(n),
    "days": lambda n: pd.date_range("2023-12-20", periods=n),
    "working days": lambda n: pd.bdate_range("2023-12-20", periods=n),
    "months as numbers": lambda n: (
        pd.date_range("2023-10", periods=n, freq="MS").strftime("%Y%m").astype(int)
    ),
    "spring": lambda n: pd.date_range("2024-03-30 22:00", periods=n, freq="h", tz="Europe/Paris"),
    "autumn": lambda n: pd.date_range("2024-11-02 22:00", periods=n, freq="h", tz="America/Chicago"),
    "elapsed": lambda n: pd.to_timedelta(90 * np.arange(n) + 1, "s"),
}


def gappy(values, rng):
    return pd.Series(values).mask(rng.random(len(values)) < 0.1)


COVARIATES = {
    "single": lambda n, rng: gappy(rng.normal(size=n).astype(np.float32), rng),
    "tenths": lambda n, rng: (rng.integers(20, size=n) / 10).astype(np.float32),
    "whole": lambda n, rng: gappy(pd.array(rng.integers(-5, 99, n), "Int16"), rng),
    "flag": lambda n, rng: gappy(pd.array(rng.random(n) < 0.5, "boolean"), rng),
    "word": lambda n, rng: gappy(rng.choice(["thé", "a, b", "z"], n), rng),
    "postcode": lambda n, rng: rng.choice(["02139", "10001", "00501"], n),
    "coded": lambda n, rng: pd.Categorical(rng.choice(["01", "02", "10"], n)),
    "waited": lambda n, rng: gappy(pd.to_timedelta(rng.integers(1, 10**6, n), "s"), rng),
    "joined": lambda n, rng: gappy(
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(9, size=n), "D"), rng
    ),
}


def drawn(seed):
    rng, (market, step, shop) = np.random.default_rng(seed), np.indices((14, 9, 4)).reshape(3, -1)
    rows, shops = len(step), [np.arange(4), np.array(["007", "08", "9", "x"]), 2**62 + np.arange(4)][seed % 3]
    frame = pd.DataFrame({name: make(rows, rng) for name, make in COVARIATES.items()}).assign(
        market=market,
        when=list(TIMES.values())[seed % len(TIMES)](9)[step],
        shop=shops[shop],
        chain=pd.array([None, 2**60, 2**60 + 1, 2**60 + 1], "Int64")[shop],
        offer=rng.choice(
            [np.float32([0.1, 0.3]), np.array(["off", "on"]), 2**61 + np.arange(2)][seed // 2 % 3], rows
        ),
        sales=rng.normal(size=rows).astype(np.float32),
    )
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def containers(frame, folder):
    frame.to_csv(folder / "log.csv", index=False)
    frame.to_parquet(folder / "pandas.parquet")
    frame.to_parquet(folder / "parts", partition_cols=["market"])
    pl.from_pandas(frame).write_parquet(folder / "polars.parquet")
    yield from (frame.set_index(["market", "shop"]), pl.from_pandas(frame), pa.Table.from_pandas(frame))
    yield pa.RecordBatch.from_pandas(frame)
    yield frame.astype({"shop": "category"}).convert_dtypes(dtype_backend="pyarrow", convert_integer=False)
    yield dict(frame.items())
    yield from sorted(folder.iterdir())


def assert_same(log, other, source):
    for name in ("unit_ids", "step", "outcome", "successor", "clock"):
        np.testing.assert_array_equal(getattr(log, name), getattr(other, name), f"{name} of {source}")
    assert pd.DataFrame(log.columns).equals(pd.DataFrame(other.columns)), source
    assert list(log.cluster_ids[log.cluster]) == list(other.cluster_ids[other.cluster])
    assert log.space.labels == other.space.labels


@pytest.mark.parametrize("seed", range(14))
def test_one_table_gives_one_log(seed, tmp_path):
    frame = drawn(seed)
    roles = {
        "unit": "shop",
        "episode": "market",
        "time": "when",
        "cluster": "chain",
        "action": "offer",
        "outcome": "sales",
    }
    log = ko.Log.from_table(frame, covariates=list(COVARIATES), **roles)
    assert (log.length, len(log.cluster_ids), len(log.space.labels)) in ((9, 3, 2), (10, 3, 2), (8, 3, 2))
    assert log.step.max() == 8
    assert set(log.encoder.levels) == {"word", "postcode", "coded", "joined"}
    for source in containers(frame, tmp_path):
        assert_same(log, ko.Log.from_table(source, covariates=list(COVARIATES), **roles), type(source))


@pytest.mark.parametrize("seed", range(7))
@pytest.mark.parametrize("partitions", [None, ["market"]])
def test_a_log_on_disk_is_the_same_log(seed, partitions, tmp_path):
    frame = pd.concat([drawn(seed).eval(f"market = market + {14 * copy}") for copy in range(4)])
    frame.to_parquet(tmp_path / "log", partition_cols=partitions, index=False)
    roles = {
        "unit": "shop",
        "episode": "market",
        "time": "when",
        "cluster": "chain",
        "action": "offer",
        "outcome": "sales",
    }
    whole, stored = (
        ko.Log.from_table(source, covariates=list(COVARIATES), part_rows=120, **roles)
        for source in (frame, tmp_path / "log")
    )
    assert "on disk" in repr(stored)
    for part in stored.map(lambda part: part):
        assert_same(whole.take(np.flatnonzero(np.isin(whole.episode, part.episodes))), part.log, "a part")


def test_single_precision_is_the_shortest_decimal():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 6, 20_000)).astype(np.float32)
    np.testing.assert_array_equal(widened(values), values.astype(str).astype(float))


def one_shot(source, **roles):
    return ko.Log.from_table(source, **{"action": "a", "outcome": "y", "covariates": ["x"]} | roles)


def small(x, **more):
    return pd.DataFrame({"x": x, "a": np.arange(len(x)) % 2, "y": np.arange(len(x)) * 0.5, **more})


def test_a_category_of_numbers_stays_one_in_parquet(tmp_path):
    small(pd.Categorical([101, 205, 309] * 4)).to_parquet(tmp_path / "log.parquet")
    assert set(one_shot(tmp_path / "log.parquet").encoder.levels["x"]) == {"101", "205", "309"}


def test_types_that_only_databases_write(tmp_path):
    import duckdb

    cells = (
        "i * INTERVAL 90 SECOND AS x, (i / 10)::DECIMAL(9, 2) AS y, i % 2 = 0 AS a, (10 ** "
        "18)::DECIMAL(30) + i AS u"
    )
    duckdb.sql(f"COPY (SELECT {cells} FROM range(4) t(i)) TO '{tmp_path / 'log'}' (FORMAT parquet)")
    log = one_shot(tmp_path / "log", unit="u")
    assert (log.columns["x"].tolist(), log.outcome.tolist()) == ([0, 90, 180, 270], [0, 0.1, 0.2, 0.3])
    assert log.unit_ids.tolist() == [str(10**18 + each) for each in range(4)]


@pytest.mark.parametrize("ids", [[2.0**60, 2.0**61], np.float32([2**25, 2**26]), ["1.23457E+18", "7"]])
def test_ids_that_have_lost_digits_are_refused(ids):
    with pytest.raises(ko.InputError, match="loses its last digits"):
        one_shot(small([1, 2], g=ids), cluster="g")


def test_dates_that_all_differ_are_kept_in_order():
    joined = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200), "D")
    log = one_shot(small(joined.strftime("%d/%m/%Y")))
    assert np.corrcoef(log.features[:, 0], log.outcome)[0, 1] == pytest.approx(1)
    assert "times, in order" in ko.check(log).design["covariates"]


def test_many_columns(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 1500)).round(3)).add_prefix("x")
    pd.concat([frame, small(np.zeros(30))], axis=1).to_csv(tmp_path / "log.csv", index=False)
    log = one_shot(tmp_path / "log.csv", covariates=list(frame))
    np.testing.assert_array_equal(pd.DataFrame(log.columns)[list(frame)], frame.iloc[log.position])
