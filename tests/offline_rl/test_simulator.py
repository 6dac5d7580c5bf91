"""Tasks with little noise and long paths, whose Q is too intricate to fit."""

from dataclasses import replace

import numpy as np
import pytest

import knockon as ko
from knockon.data.horizon import Horizon
from knockon.learning.fqi.learner import learn_q
from knockon.learning.fqi.settings import QSettings
from knockon.learning.policy.view import View
from knockon.nets import mlp
from knockon.nuisance.simulator.emulator import Emulator, Targets
from knockon.options import Options
from knockon.policies import as_policy

LOOK = {"discount": 0.95, "horizon": "inf"}


def swing(policy, episodes, seed=0, steps=200):
    """A swing is pumped until it passes a height, which pays 20. Each step costs 1."""
    rng, rows, returns = np.random.default_rng(seed), [], np.zeros(episodes)
    episode, angle, speed = np.arange(episodes), rng.normal(0, 0.2, episodes), rng.normal(0, 0.2, episodes)
    for step in range(steps):
        push = policy(speed, rng)
        faster = speed - 0.4 * np.sin(angle) + 0.05 * (2 * push - 1)
        ends = angle + 0.4 * faster > 1.2
        rows.append([episode, 0 * episode + step, angle, speed, push, 21 * ends - 1, ends])
        returns[episode] += 0.95**step * (21 * ends - 1)
        episode, angle, speed = episode[~ends], (angle + 0.4 * faster)[~ends], faster[~ends]
    names = ["episode", "step", "angle", "speed", "push", "y", "ends"]
    return dict(zip(names, np.hstack(rows), strict=True)), returns


def pumping(slips):
    return lambda speed, rng: np.where(rng.random(len(speed)) < slips, speed <= 0, speed > 0).astype(int)


def read(table):
    roles = {"episode": "episode", "time": "step", "terminal": "ends", "covariates": ["angle", "speed"]}
    return ko.Log.from_table(table, action="push", outcome="y", **roles)


def assert_covers(found, slips):
    truth = swing(pumping(slips), 20_000, seed=9)[1].mean()
    assert found.status == "ok"
    assert found.low < truth < found.high < found.low + 2.5


@pytest.fixture(scope="module")
def fitted():
    return ko.fit(read(swing(pumping(0.2), 200)[0]), **LOOK)


def test_policies_near_the_log_get_narrow_intervals_that_cover(fitted):
    def same(speed):
        return {1: 0.2 + 0.6 * (speed > 0), 0: 0.8 - 0.6 * (speed > 0)}

    result = fitted.evaluate({"steady": "speed > 0", "same": same, "as logged": "push"})
    assert result.method == "model"
    for name, slips in {"steady": 0, "same": 0.2, "as logged": 0.2}.items():
        assert_covers(result[name], slips)
    assert result["logged"].value == pytest.approx(swing(pumping(0.2), 200)[1].mean())
    assert np.dot(
        result.by_step["steady"], 0.95 ** np.arange(len(result.by_step["steady"]))
    ) == pytest.approx(result["steady"].value, abs=0.01)


def test_a_function_that_looks_across_rows_is_not_played(fitted):
    estimator = fitted.estimator()
    across, alone = lambda speed: speed > speed.mean(), lambda speed: speed > 0
    assert [estimator.can_play(as_policy(each, fitted.data.at_hand)) for each in (across, alone)] == [
        False,
        True,
    ]


def test_episodes_that_were_cut_off_are_played_on():
    result = ko.evaluate(read(swing(pumping(0.2), 250, steps=60)[0]), {"steady": "speed > 0"}, **LOOK)
    assert_covers(result["logged"], 0.2)
    assert_covers(result["steady"], 0)


def test_a_log_in_parts_is_played_from_its_sample(fitted):
    result = ko.evaluate(replace(fitted.data.at_hand, part_rows=5000), {"steady": "speed > 0"}, **LOOK)
    assert result.method == "model"
    assert_covers(result["steady"], 0)
    assert_covers(result["logged"], 0.2)


def test_an_action_that_the_log_never_takes_there_is_refused():
    log = read(swing(pumping(0), 200)[0])
    assert ko.evaluate(log, {"brake": "speed < 0"}, **LOOK)["brake"].status == "unsupported"


def test_an_emulator_draws_the_local_noise_and_each_categorys_chances():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (6000, 1)).astype(np.float32)
    codes = np.column_stack(
        [rng.random(6000) < 0.5 + 0.4 * x[:, 0], rng.integers(3, size=6000) * (x[:, 0] > 0)]
    )
    emulator = Emulator.fit(
        x, Targets(x**2 + (x > 0) * rng.exponential(size=x.shape), codes), [2, 3], mlp.gated, rng
    )
    drawn, right = emulator.draw(x, rng.random((6000, 3))), x[:, 0] > 0
    noise = (drawn.numbers - x**2)[:, 0]
    assert np.abs(noise[x[:, 0] < -0.1]).max() < 0.05
    assert [noise[right].mean(), noise[right].std()] == pytest.approx([1, 1], abs=0.1)
    assert drawn.codes[right].mean(axis=0) == pytest.approx([0.7, 1], abs=0.06)
    assert drawn.codes[~right].mean(axis=0) == pytest.approx([0.3, 0], abs=0.06)


def test_imitation_takes_the_logs_commonest_action(fitted):
    log = fitted.data.at_hand
    scene, usual = View.of(fitted.data, False, None).scene(log.rows), log.columns["speed"] > 0
    horizon = Horizon(0.95, None)
    for chooser in (
        learn_q(log, horizon, Options(), QSettings(pessimism=100)),
        learn_q(log, horizon, Options(), QSettings(), rounds=1).imitating(),
    ):
        assert np.mean(chooser.choose(scene) == usual) > 0.95
