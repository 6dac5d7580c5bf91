"""Every verb on a log in parts, against the truth and against the same log in one piece."""

import numpy as np
import pytest

import knockon as ko
from knockon.estimators.rollout import model as rollouts


def agree(parted, whole):
    """They share their folds. Only their networks' batches and their random draws differ."""
    for pair, expected in whole.contrasts.items():
        assert parted.contrasts[pair].value == pytest.approx(expected.value, abs=0.75 * expected.std_error)
        assert 0.7 < parted.contrasts[pair].std_error / expected.std_error < 1.4


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_one_shot(one_shot, cluster):
    whole = one_shot.evaluate(one_shot.log(cluster=cluster))
    on_disk, in_memory = (
        one_shot.log(table, part_rows=rows, cluster=cluster)
        for table, rows in ((None, 500), (one_shot.frame, 1500))
    )
    assert on_disk.store is not None
    for log in (on_disk, in_memory):
        result = one_shot.evaluate(log)
        one_shot.holds_the_truth(result)
        agree(result, whole)
        assert result["logged"].value == pytest.approx(one_shot.frame.outcome.mean())
        assert result["logged"].std_error == pytest.approx(whole["logged"].std_error)
        assert dict(result.by_unit["busy"]) == pytest.approx(dict(whole.by_unit["busy"]), abs=0.3)


def test_weights_gaps_and_episodes_with_nothing_scored(one_shot):
    frame = one_shot.frame.assign(size=1 + one_shot.frame.day % 7, clicked=1.0 * (one_shot.frame.outcome > 0))
    frame.loc[frame.day.between(30, 89), "clicked"] = np.nan
    options = {"outcome": "clicked", "sample_weight": "size", "score_where": "day::INT < 150"}
    parted, whole = (
        one_shot.evaluate(one_shot.log(frame, part_rows=rows, **options)) for rows in (1500, 10**6)
    )
    agree(parted, whole)
    assert parted["logged"].value == pytest.approx(whole["logged"].value, abs=0.01)


def test_a_label_that_a_policy_uses_in_one_part_only(one_shot):
    log = one_shot.log(one_shot.frame, part_rows=1500)
    assert ko.evaluate(log, {"odd": "CASE WHEN day = '100' THEN 2 ELSE 1 END"})["odd"].status == "unsupported"


def test_over_time(over_time):
    whole, parted = (over_time.evaluate(over_time.log(part_rows=rows)) for rows in (10**6, 500))
    over_time.holds_the_truth(parted)
    agree(parted, whole)
    assert parted["logged"].value == pytest.approx(whole["logged"].value)
    assert parted["logged"].std_error == pytest.approx(whole["logged"].std_error)
    assert parted.by_step["logged"] == pytest.approx(over_time.frame.groupby("step").outcome.mean())
    assert np.mean(list(parted.by_unit["keen"].values())) == pytest.approx(parted["keen"].value)


def test_short_episodes_speak_only_for_the_steps_that_they_have(over_time):
    frame = over_time.frame[(over_time.frame.episode >= 30) | (over_time.frame.step < 3)]
    parted = over_time.evaluate(over_time.log(frame, part_rows=1350, ends="cutoff"), horizon=5)
    over_time.holds_the_truth(parted)
    assert parted.by_step["logged"] == pytest.approx(frame.groupby("step").outcome.mean())


def test_the_first_step_and_the_long_run(over_time):
    log, frame = over_time.log(part_rows=500), over_time.frame
    first = over_time.evaluate(log, horizon=1)
    assert first["logged"].value == pytest.approx(frame.outcome[frame.step == 0].mean())
    agree(first, over_time.evaluate(over_time.log(), horizon=1))
    log = over_time.log(frame, part_rows=3000)
    average = ko.evaluate(log, {"seldom": "chance(0.3)"}, horizon="average")
    assert average["logged"].value == pytest.approx(frame.outcome.mean())


def test_fitted_q(graph_free):
    log = graph_free.log(part_rows=len(graph_free.frame) // 20)
    result = graph_free.evaluate(log)
    graph_free.holds_the_truth(result)
    agree(result, graph_free.evaluate(graph_free.log()))


def test_the_other_verbs(one_shot, tmp_path):
    log, world = one_shot.log(part_rows=500), one_shot.world
    effects = ko.effects(log)
    assert effects.total.value == pytest.approx(
        world.value("1") - world.value("0"), abs=3 * effects.total.std_error
    )
    assert len(effects.by_unit) == 50
    learned = ko.learn(log, budget=10, kind="list", curve=False)
    assert learned.estimate.value == pytest.approx(
        world.value(learned.policy), abs=3 * learned.estimate.std_error
    )
    assert "54 of the log's 180 episodes" in learned.held_out
    checks = ko.trust(log)
    assert checks.sampled_rows == 1000
    assert ko.check(log).design["rows"].startswith("9,000, from 50 units and 180 episodes")
    ko.write_report(learned, log, tmp_path / "page.html", trust=checks)
    assert "9,000" in (tmp_path / "page.html").read_text()


def test_plan(one_shot):
    busy = {"busy": "demand > 0"}
    parted, whole = (ko.plan(one_shot.log(part_rows=rows), busy, precision=0.02) for rows in (500, 10**6))
    assert parted.have == 180
    assert parted.more == pytest.approx(whole.more, rel=0.5)


def test_few_episodes_are_scored(one_shot):
    log = one_shot.log(one_shot.frame, part_rows=500)
    days = [day for day in log.episode_ids if day not in ko.Dataset.of(log).sample().episode_ids][:12]
    log = one_shot.log(one_shot.frame, part_rows=500, score_where=f"day IN {tuple(days)}")
    scored = one_shot.frame.outcome[one_shot.frame.day.astype(str).isin(days)]
    assert one_shot.evaluate(log)["logged"].value == pytest.approx(scored.mean(), abs=0.02)


def switched_by_day(days, on, **roles):
    """Each day has 100 rows and one action, which adds 1 to the outcome."""
    rng, day = np.random.default_rng(0), np.arange(days * 100) // 100
    x, action = rng.normal(size=len(day)), on(day).astype(int)
    table = {"day": day, "zone": np.arange(len(day)) % 100 // 2, "hour": np.arange(len(day)) % 2}
    table |= {"x": x, "action": action, "outcome": action + x + rng.normal(size=len(day))}
    return ko.Log.from_table(
        table, episode="day", action="action", outcome="outcome", covariates="x", part_rows=100, **roles
    )


def test_effects_where_each_part_shows_one_action():
    effects = ko.effects(switched_by_day(30, lambda day: day % 2))
    assert effects.direct.value == pytest.approx(1, abs=0.15)
    assert not effects.notes


def test_fitted_q_where_each_part_shows_one_action():
    log = switched_by_day(32, lambda day: day // 8 % 2, unit="zone", time="hour")
    result = ko.evaluate(log, {"on": "1", "off": "0"})
    assert result.contrast("on", "off").value == pytest.approx(2, abs=0.3)


def test_the_rollout_that_all_fits_share_is_a_scored_one(over_time, monkeypatch):
    monkeypatch.setattr(rollouts, "SHARED_ROWS", 1)
    keen = over_time.evaluate(over_time.log(score_where="episode::INT < 12"))["keen"]
    assert keen.value == pytest.approx(over_time.world.truth()["keen"], abs=3 * keen.std_error)
