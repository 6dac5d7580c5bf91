import numpy as np
import pandas as pd
import pytest

import knockon as ko

DAYS = pd.date_range("2024-02-25", periods=20)


@pytest.fixture(scope="module")
def frame():
    day, zone = np.indices((20, 100)).reshape(2, -1)
    return pd.DataFrame(
        {
            "day": DAYS[day],
            "zone": zone + 1,
            "opened": DAYS[zone % 20].strftime("%d/%m/%Y"),
            "called": DAYS[day] + pd.to_timedelta(zone % 4 * 5, "h"),
            "sky": np.where((day == 7) & (zone == 0), "Hail", np.where(zone % 2, "Clear", "Rain")),
            "a": np.random.default_rng(0).integers(2, size=2000),
            "y": day - 5.0,
        }
    )


def read(source, **more):
    return ko.Log.from_table(
        source, unit="zone", episode="day", action="a", outcome="y", covariates="opened,called,sky", **more
    )


@pytest.mark.parametrize(
    ("rule", "share"),
    [
        ("day >= 'March 1, 2024'", 0.75),
        ("day < '2024/3/1'", 0.25),
        ("day < '01/03/2024'", 0.25),
        ("day BETWEEN '28 Feb 2024' AND '2024-03-02'", 0.2),
        ("day = '5 Mar 2024'", 0.05),
        ("day IN ('2024-3-5', '2025-01-01')", 0.05),
        ("day IN ['5 Mar 2024']", 0.05),
        ("opened < '2024-03-01'", 0.25),
        ("opened = '01/03/2024'", 0.05),
        ("opened::DATE < DATE '2024-03-01'", 0.25),
        ("coalesce(opened, '1 Jan 2000') < '1 March 2024'", 0.25),
        ("opened <= day", 0.525),
        ("month(opened) = 2", 0.25),
        ("called = '2024-03-05'", 0.05),
        ("called = DATE '2024-03-05'", 0.05),
        ("called = '2024-03-05 00:00'", 0.0125),
        ("day = 'February 2024'", 0.25),
        ("day BETWEEN '2024-01' AND '2024-02'", 0.25),
        ("called >= '2:30 PM'", 0.25),
        ("substr(day, 1, 7) >= '2024-03'", 0.75),
        ("sky = 'Hail'", 0.0005),
        ("lower(sky) IN ('rain', 'hail') AND zone % 2 < 5", 0.5),
    ],
)
def test_what_a_rule_selects(frame, rule, share):
    assert ko.check(read(frame), {"p": rule}).policies["p"].shares["1"] == pytest.approx(share)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("day >= '1 March'", "no date with a year"),
        ("day >= 'Easter'", "no date with a year"),
        ("day >= '30 Feb 2024'", "not a date"),
        ("day >= 2024-03-01", "single quotes"),
        ("sky = 'rain'", "no row has 'rain' in 'sky'. The nearest values are 'Rain'"),
        ("sky NOT IN ('Rain', 'Claer')", "'Claer'.*'Clear'"),
        ("CASE sky WHEN 'Snow' THEN 1 ELSE 0 END", "'Snow'"),
        ("upper(sky) <> 'Rain'", "are 'RAIN'"),
        ("sky LIKE 'rai%'", "'Rain'"),
        ("zone IN (7, 101)", "'101' in 'zone'. The nearest values are '100'"),
        ("chance(0.5 * (zone = '007')::INT)", "'007'"),
        ("dayname(day) = 'saturday'", "'Saturday'"),
    ],
)
def test_mistakes_are_named(frame, rule, cause):
    with pytest.raises(ko.InputError, match=cause):
        ko.check(read(frame), {"p": rule})


def test_conditions_are_checked_too(frame):
    with pytest.raises(ko.InputError, match="'Rain'"):
        read(frame, score_where="sky IN ('Clear', 'Rian')")
    with pytest.raises(ko.InputError, match="'Rain'"):
        ko.learn(read(frame), eligible="sky <> 'Rian'")


def test_a_level_is_sought_beyond_the_sample_of_a_log_on_disk(frame, tmp_path):
    for day in (6, 7):
        frame.assign(sky=np.roll(frame.sky, 100 * (day - 7))).to_parquet(tmp_path / "log.parquet")
        log = read(tmp_path / "log.parquet", part_rows=100, score_where="sky <> 'Hail'")
        assert "on disk" in repr(log)
        assert ko.check(log, {"p": "sky = 'Hail'"})
    with pytest.raises(ko.InputError, match="'Hail'"):
        ko.check(log, {"p": "sky = 'Hale'"})
