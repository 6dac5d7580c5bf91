import numpy as np
import pandas as pd
import pytest

import knockon as ko


def timed(times, **roles):
    table = {"t": times, "a": np.arange(len(times)) % 2, "y": np.arange(len(times))}
    return ko.Log.from_table(table, **{"time": "t", "action": "a", "outcome": "y", "covariates": []} | roles)


MONTHS, DAYS = pd.date_range("2022-09", periods=18, freq="MS"), pd.date_range("2023-12-22", periods=18)
WORKING, WEEKS = pd.bdate_range("2023-12-13", periods=18), pd.date_range("2020-11-02", periods=18, freq="7D")
SHOP_HOURS = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in WORKING[:6] for hour in (9, 10, 11)])
CONSECUTIVE = {
    **{
        f"months {form}": MONTHS.strftime(form)
        for form in ("%Y%m", "%y%m", "%Y.%m", "%m/%Y", "%b-%y", "%Ym%m", "%B %Y")
    },
    **{
        f"days {form}": DAYS.strftime(form)
        for form in ("%Y%m%d", "%y%m%d", "%d%m%Y", "%m%d%Y", "%Y%j", "%d%b%Y")
    },
    **{f"weeks {form}": WEEKS.strftime(form) for form in ("%G%V", "%G-%V", "%G-W%V", "%Gw%V")},
    "quarters": pd.period_range("2020Q3", periods=18, freq="Q").astype(str),
    "quarters as numbers": pd.period_range("2020Q3", periods=18, freq="Q").strftime("%Y%q"),
    "periods": pd.Series(pd.period_range("2020-03", periods=18, freq="W")),
    "week ranges": [f"{day:%d %b} – {day + pd.Timedelta('6D'):%d %b %Y}" for day in WEEKS],
    "hours as numbers": pd.date_range("2024-01-31 15:00", periods=18, freq="h").strftime("%Y%m%d%H"),
    "half hours": pd.date_range("2024-01-31 08:00", periods=18, freq="30min").strftime("%H%M"),
    "slots": [f"{hour:02}:00-{(hour + 1) % 24:02}:00" for hour in range(6, 24)],
    "working days": WORKING,
    "working days as numbers": WORKING.strftime("%Y%m%d"),
    "working days as a spreadsheet counts them": (WORKING - pd.Timestamp("1899-12-30")).days,
    "Sunday to Thursday": WORKING - pd.Timedelta("1D"),
    "as JavaScript writes them": DAYS.strftime("%a %b %d %Y 09:00:00 GMT-0500 (Eastern Standard Time)"),
    "opening hours": SHOP_HOURS,
    "opening hours in Unix time": SHOP_HOURS.as_unit("s").astype(int),
    "local days": pd.Series(pd.date_range("2024-10-20", periods=18, tz="Europe/Berlin")),
    "local quarter days": pd.Series(
        pd.date_range("2024-10-25", periods=18, freq="6h").tz_localize("Europe/Berlin")
    ),
}


@pytest.mark.parametrize("form", CONSECUTIVE)
def test_consecutive_times_and_a_gap_among_them(form):
    times = pd.Series(CONSECUTIVE[form])
    log = timed(times)
    assert (log.outcome.tolist(), log.step.tolist(), log.notes) == ([*range(18)], [*range(18)], ())
    assert timed(times.drop(7)).step.tolist() == [*range(7), *range(8, 18)]


def test_an_offset_keeps_its_sign():
    log = timed(["Jan 8 2024 09:00 GMT-5", "Jan 8 2024 10:00 EST"], time_zone="UTC")
    assert log.columns["t"].tolist() == ["2024-01-08 14:00:00", "2024-01-08 15:00:00"]


def test_check_shows_the_reading():
    shown = ko.check(timed(WORKING.strftime("%Y%m%d"))).design["time"]
    assert "written as YYYYMMDD; Saturdays and Sundays are not steps" in shown


def test_a_counter_with_a_long_gap_stays_a_counter():
    for steps in ([1, 2, 3, 4, 11, 12], [*range(12), *range(40, 52)], [1990, 1991, 1992, 2001, 2002]):
        assert timed(steps).step.tolist() == [step - steps[0] for step in steps]


def test_dates_with_no_year_across_a_new_year():
    assert timed(DAYS[:8].strftime("%b %d")).step.tolist() == [*range(8)]
    with pytest.raises(ko.InputError, match="no year"):
        timed(DAYS.strftime("%d %b"))


@pytest.mark.parametrize(("first", "odd"), [("2024-03-28", 23), ("2024-10-24", 25)])
@pytest.mark.parametrize("options", [{}, {"step_length": "1h"}])
def test_a_day_with_a_clock_change_is_a_day(first, odd, options):
    hours = pd.Series(pd.date_range(first, periods=6 * 24 + odd, freq="h", tz="Europe/Madrid"))
    for times, zone in ((hours, None), (hours.dt.tz_convert("UTC"), "Europe/Madrid")):
        log = timed(times, episode_length="1d", time_zone=zone, **options)
        assert np.bincount(log.episode).tolist() == [24, 24, 24, odd, 24, 24, 24]
        assert (log.length, log.notes, log.clock[log.step == 0].max()) == (24, (), 0)
    assert "24 steps" in ko.evaluate(log, {"on": "1"}).estimand


def test_steps_of_some_hours_keep_to_the_wall_clock():
    times = pd.Series(pd.date_range("2024-03-30 00:10", periods=12, freq="4h").tz_localize("Europe/Athens"))
    assert timed(times, step_length="4h").step.tolist() == [*range(12)]


def test_times_with_no_offset_at_a_clock_change():
    spring, autumn = (
        pd.date_range(day, periods=6, freq="h", tz="US/Eastern").tz_localize(None)
        for day in ("2024-03-10", "2024-11-03")
    )
    assert timed(spring, time_zone="US/Eastern").step.tolist() == [*range(6)]
    with pytest.raises(ko.InputError, match="clocks went back"):
        timed(autumn)
    with pytest.raises(ko.InputError, match="America/New_York"):
        timed(spring, time_zone="Eastern time")


def test_periods_as_episodes_are_in_order():
    log = timed(["Q4 2023", "Q1 2024", "Q2 2024"], time=None, episode="t")
    assert log.outcome.tolist() == [0, 1, 2]
    assert timed(["2023-24", "2022-23"], time=None, episode="t").episode_ids.tolist() == [
        "2022-23",
        "2023-24",
    ]
