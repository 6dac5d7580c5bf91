"""A log that stays on disk reads as it would in memory."""

import gc

import numpy as np
import pandas as pd
import pytest

import knockon as ko
from knockon.io.parquet_dataset import survey

ROLES = {"unit": "zone", "action": "offer", "outcome": "sales", "covariates": ["x", "kind"]}
RING = {
    "unit": [f"{zone:03}" for zone in range(20)],
    "neighbour": [f"{(zone + 1) % 20:03}" for zone in range(20)],
}


@pytest.fixture
def frame():
    rng, (day, hour, zone) = np.random.default_rng(0), np.indices((40, 4, 20)).reshape(3, -1)
    return pd.DataFrame(
        {
            "day": day,
            "hour": hour,
            "zone": [f"{each:03}" for each in zone],
            "x": rng.normal(size=len(day)),
            "kind": rng.choice(["shop", "home"], len(day)),
            "offer": rng.choice(["off", "on"], len(day)),
            "sales": rng.normal(size=len(day)),
        }
    )


def read(source, **options):
    roles = {"episode": "day", "time": "hour", "graph": RING, "directed": False, "part_rows": 160}
    return ko.Log.from_table(source, **ROLES | roles | options)


def assert_same_rows(stored, whole):
    assert stored.store
    assert stored.extent == whole.extent
    assert list(stored.store.catalogue.ids) == list(whole.episode_ids)
    parts = list(stored.map(lambda part: part))
    assert sorted(np.concatenate([part.episodes for part in parts])) == list(range(whole.extent[2]))
    for part in parts:
        plain = whole.take(np.flatnonzero(np.isin(whole.episode, part.episodes)))
        assert list(whole.unit_ids[part.units]) == list(plain.unit_ids)
        assert (part.log.neighbours.members != plain.neighbours.members).nnz == 0
        for name in ("outcome", "step", "successor", "scored"):
            np.testing.assert_array_equal(getattr(part.log, name), getattr(plain, name))
        for name, values in plain.columns.items():
            assert pd.Series(part.log.columns[name]).equals(pd.Series(values)), name


def moments(frame):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.day * 24 + frame.hour, "h")


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda frame: frame, {"score_where": "day != '7' AND x > -1"}),
        (lambda frame: frame.sample(frac=1, random_state=0), {}),
        (lambda frame: frame.assign(day="day" + frame.day.astype(str)), {}),
        (lambda frame: frame.assign(day=moments(frame).dt.date), {}),
        (lambda frame: frame.assign(day=moments(frame).dt.strftime("%d/%m/%Y")), {}),
        (lambda frame: frame.assign(hour=moments(frame)), {"episode": None, "episode_length": "1d"}),
        (
            lambda frame: frame.assign(hour=moments(frame).dt.tz_localize("UTC")),
            {"episode": None, "episode_length": "1d"},
        ),
        (lambda frame: frame.rename(columns={"day": 'The "Day"'}), {"episode": 'the "day"'}),
        (lambda frame: frame[(frame.day != 9) | (frame.zone < "010")], {}),
        (lambda frame: frame.assign(offer=np.where(frame.day % 3, "on", "off")), {}),
        (lambda frame: frame.assign(kind=frame.index % 3), {"categorical": "kind"}),
        (
            lambda frame: frame[(frame.zone < "018") | (frame.hour < 2)],
            {"graph": None, "directed": None, "part_rows": 100},
        ),
    ],
)
def test_parts_hold_the_rows_of_the_whole(frame, tmp_path, change, options):
    change(frame).to_parquet(tmp_path / "log.parquet")
    assert_same_rows(read(tmp_path / "log.parquet", **options), read(change(frame), **options))


def test_a_folder_partitioned_by_episode(frame, tmp_path):
    frame.to_parquet(tmp_path / "log", partition_cols=["day"])
    assert_same_rows(read(tmp_path / "log"), read(frame))


def test_what_one_row_alone_shows_is_known_to_all_parts(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "THIN_CELLS", 700)
    monkeypatch.setattr(survey, "MOST_KINDS", 10)
    frame.loc[1000, "offer"], frame.loc[2000, "kind"], frame.loc[3000, "x"] = "double", "depot", np.nan
    frame.to_parquet(tmp_path / "log.parquet")
    log = read(tmp_path / "log.parquet")
    log = log.sample()
    assert log.space.labels == ("double", "off", "on")
    assert set(log.encoder.levels["kind"]) == {"shop", "home", "depot"}
    assert log.encoder.parts["x"].gaps


def test_scattered_episodes_are_read_from_a_copy_that_goes_with_the_log(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "ROW_GROUP", 160)
    frame.to_parquet(tmp_path / "by-day.parquet")
    frame.sort_values("zone").to_parquet(tmp_path / "by-zone.parquet")
    assert read(tmp_path / "by-day.parquet").store.scratch is None
    log = read(tmp_path / "by-zone.parquet")
    copy = log.store.scratch.file
    assert pd.read_parquet(copy).day.is_monotonic_increasing
    assert_same_rows(log, read(frame))
    del log
    gc.collect()
    assert not copy.parent.exists()


def test_one_short_episode_is_noticed(frame, tmp_path):
    frame[(frame.day != 17) | (frame.hour < 3)].to_parquet(tmp_path / "log.parquet")
    with pytest.raises(ko.InputError, match="Episodes last from 3 to 4 steps"):
        read(tmp_path / "log.parquet")


def test_a_bad_cell_in_a_later_part_is_named(frame, tmp_path):
    frame.to_parquet(tmp_path / "log.parquet")
    unsampled = next(
        day for day in range(40) if str(day) not in read(tmp_path / "log.parquet").sample().episode_ids
    )
    frame.loc[80 * unsampled, "sales"] = np.inf
    frame.to_parquet(tmp_path / "log.parquet")
    with pytest.raises(ko.InputError, match=rf"'sales' of episodes .*'{unsampled}'.* is infinite"):
        ko.evaluate(read(tmp_path / "log.parquet"), {"on": "'on'"})


def test_a_file_that_changes_under_the_log_is_refused(frame, tmp_path):
    frame.to_parquet(tmp_path / "log.parquet")
    log = read(tmp_path / "log.parquet")
    frame[frame.day > 0].to_parquet(tmp_path / "log.parquet")
    with pytest.raises(ko.InputError, match="has changed"):
        ko.evaluate(log, {"on": "'on'"})


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda frame: frame.assign(offer=np.where(frame.zone < "010", "on", "off")), {}),
        (lambda frame: frame, {"score_where": "day = '3'"}),
        (lambda frame: frame.assign(hour=frame.day % 10 * 4 + frame.hour, day=frame.day // 10), {}),
    ],
)
def test_a_log_that_episodes_do_not_split_is_read_whole(frame, tmp_path, change, options):
    change(frame).to_parquet(tmp_path / "log.parquet")
    log = read(tmp_path / "log.parquet", **options)
    assert isinstance(log, ko.Log)
    assert len(log) == len(frame)


def test_each_episode_has_units_of_its_own_and_half_are_islands(frame, tmp_path):
    frame["zone"] = frame.day.astype(str) + "-" + frame.zone
    pairs = [(f"{day}-00{zone}", f"{day}-00{zone + 1}") for day in range(40) for zone in range(0, 10, 2)]
    frame.to_parquet(tmp_path / "log.parquet")
    stored, whole = read(tmp_path / "log.parquet", graph=pairs), read(frame, graph=pairs)
    assert_same_rows(stored, whole)
    assert stored.notes == whole.notes


@pytest.mark.parametrize("speed", [0, 0.3])
def test_nearest_neighbours_of_units_that_come_and_go(frame, tmp_path, speed):
    zone = frame.zone.astype(int)
    frame = frame.assign(east=zone % 5 + zone * (0.01 + speed * frame.hour), north=zone // 5 + zone**2 / 1000)
    frame = frame[(frame.day > 20) | (zone % 3 > 0)]
    frame.to_parquet(tmp_path / "log.parquet")
    options = {"graph": None, "directed": None, "coords": "east,north", "nearest": 3, "part_rows": 130}
    assert_same_rows(read(tmp_path / "log.parquet", **options), read(frame, **options))


def test_users_who_seldom_return_and_keep_their_action_are_not_split_by_episode(frame, tmp_path):
    rng = np.random.default_rng(0)
    user = np.concatenate([rng.choice(800, 80, replace=False) for _ in range(40)])
    options = {"graph": None, "directed": None, "time": None}
    frame.assign(zone=user).to_parquet(tmp_path / "anew.parquet")
    frame.assign(zone=user, offer=user % 2).to_parquet(tmp_path / "kept.parquet")
    assert isinstance(read(tmp_path / "anew.parquet", **options), ko.Dataset)
    assert read(tmp_path / "kept.parquet", **options).assigned_by_unit
    assert read(tmp_path / "anew.parquet", unit=None, **options).extent == (3200, 3200, 40)


def test_a_function_that_looks_across_rows_is_refused(frame):
    with pytest.raises(ko.InputError, match="fewer rows"):
        ko.check(read(frame, treated="on"), {"top": lambda x: x > x.mean()})
    assert ko.check(read(frame, treated="on"), {"half": lambda x: {"on": 0.5, "off": 0.5}})
