"""The search and the judge each learn from their own part of the log alone."""

from dataclasses import replace

import numpy as np
import pytest

import knockon as ko
from knockon import worlds
from knockon.learning.holdout import Holdout
from knockon.learning.policy.allocators import FixedList
from knockon.learning.policy.learned import LearnedPolicy
from knockon.learning.policy.view import View
from knockon.options import Options
from knockon.policies.menu import Menu


def split_of(log):
    return Holdout.of(
        ko.Dataset.of(log),
        ko.Dataset.of(log).assignment.dependence,
        0.3,
        True,
        Options().rng("holdout"),
    )


def test_reported_value_is_that_of_the_saved_policy_on_the_unseen_days(ring, learned, tmp_path):
    split = split_of(ring.log(ring.poaching, ("off", "on"), treated="on"))
    learned.policy.save(tmp_path / "p.knockon")
    again = ko.evaluate(split.unseen, {"saved": f"@{tmp_path / 'p.knockon'}", "simple": learned.simple.rule})
    assert again["saved"] == learned.estimate
    assert again.contrast("saved", "simple") == learned.simple.gives_up
    assert not set(split.seen.at_hand.episode_ids) & set(split.unseen.at_hand.episode_ids)


def test_held_out_outcomes_do_not_reach_the_policy():
    log = worlds.make("competing", units=600, days=1).log(0)
    spoiled = replace(log, outcome=np.where(split_of(log).unseen.at_hand.scored, -log.outcome, log.outcome))
    first, second = (ko.learn(each, budget=50, kind="list", curve=False) for each in (log, spoiled))
    assert len(first.policy.units) == 50 and first.policy.units == second.policy.units
    assert first.estimate.value == pytest.approx(-second.estimate.value, rel=0.1)


def stocking(delivery):
    """Forty pairs of shops in one run of 12 steps. Acting delivers stock, which is sold at the next step."""
    rng, (step, shop) = np.random.default_rng(0), np.indices((12, 80))
    a = rng.integers(2, size=step.shape)
    stock = rng.normal(np.pad(a * delivery, ((1, 0), (0, 0)))[:-1], 0.1)
    columns = {
        "t": step,
        "shop": shop,
        "pair": shop // 2,
        "stock": stock,
        "a": a,
        "y": rng.normal(stock, 0.1),
    }
    table = {name: values.ravel() for name, values in columns.items()}
    roles = {"unit": "shop", "time": "t", "group": "pair", "action": "a", "outcome": "y"}
    return ko.Log.from_table(table, covariates="stock", **roles)


def test_how_held_out_states_move_reaches_the_judge_and_not_the_search():
    held = split_of(stocking(1)).unseen.at_hand.scored[:80]
    learned = ko.learn(stocking(np.where(held, -4, 1)), horizon=2, kind="list", curve=False)
    assert held.sum() == 24 and len(learned.policy.units) == 80
    assert learned.result.contrast("learned", "none").value == pytest.approx(-4, abs=0.2)


def test_a_gain_in_neighbourhoods_that_the_log_seldom_shows_is_not_smoothed_away():
    """Treating pays only where six of a group's eight are treated, as the list does in half the groups."""
    rng, unit = np.random.default_rng(0), np.arange(3200)
    group, a = unit // 8, 1 * (rng.random(3200) < 1 / 3)
    table = {"u": unit, "g": group, "a": a, "y": rng.normal(a * (np.bincount(group, a)[group] == 6))}
    log = ko.Log.from_table(table, unit="u", group="g", action="a", outcome="y", covariates=[])
    menu = Menu(np.arange(2, dtype=np.int32), np.arange(2.0), 1200)
    listed = FixedList.of(menu, log.unit_ids, 1 * ((group < 200) & (unit % 8 < 6)))
    policy = LearnedPolicy(listed, View.of(ko.Dataset.of(log), True, None), log.space)
    found = ko.evaluate(log, {"listed": policy}, extrapolate=True)["listed"]
    assert found.low < 3 / 8 < found.high and found.value == pytest.approx(3 / 8, abs=0.15)
    typed = ko.evaluate(log, {"typed": "u::INT < 1600 AND u::INT % 8 < 6"})["typed"]
    assert typed.low < 3 / 8 < typed.high
