import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

import knockon as ko

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def stepped():
    """Steps × environments, as a loop over a vector environment collects them."""
    envs, rows = gym.make_vec("CartPole-v1", 3, max_episode_steps=25), []
    state = envs.reset(seed=0)[0]
    for action in np.random.default_rng(0).integers(2, size=(400, 3)):
        after, reward, terminal, cutoff, _ = envs.step(action)
        rows.append((state, action, reward, after, terminal, cutoff))
        state = after
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("layout", ["grid", "turns", "in order", "shuffled"])
def test_resetting_steps_are_left_out(stepped, layout):
    flat = [np.concatenate(each) for each in stepped]
    *arrays, cutoff = {
        "grid": stepped,
        "turns": flat,
        "in order": [np.concatenate(each.swapaxes(0, 1)) for each in stepped],
        "shuffled": [each[np.random.default_rng(0).permutation(1200)] for each in flat],
    }[layout]
    log = ko.Log.from_transitions(*arrays, cutoff=cutoff)
    assert log.outcome[~log.closing].tolist() == [1] * int(stepped[2].sum())
    if layout != "shuffled":
        assert abs(log.features[log.start]).max() < 1.5
        assert log.start.sum() == 3 + (stepped[2][:-1] == 0).sum()


def test_first_steps_that_earn_nothing_are_not_resets():
    """Some libraries report the next episode's first state as the last state."""
    state = np.tile([0, 1, 2], 40)
    arrays = state, np.arange(120) % 2, 1.0 * (state == 2), (state + 1) % 3, state == 2
    assert len(ko.Log.from_transitions(*arrays)) == 120
    blurred = state + np.random.default_rng(0).random(120)
    arrays = blurred, arrays[1], arrays[2], np.roll(blurred, -1), arrays[4]
    with pytest.raises(ko.InputError, match="autoreset"):
        ko.Log.from_transitions(*arrays)
    assert [len(ko.Log.from_transitions(*arrays, autoreset=each)) for each in (False, True)] == [120, 81]


def recorded(seen, done, folder, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    episodes, seen_often, done_often = (
        [],
        *(gym.vector.utils.batch_space(*each) for each in ((seen, 7), (done, 6))),
    )
    seen_often.seed(0), done_often.seed(1)
    for _ in range(150):
        actions = done_often.sample()
        first = np.reshape(actions[0] if isinstance(actions, tuple) else actions, (6, -1))[:, 0]
        ends = {"terminations": [False] * 5 + [True], "truncations": [False] * 6}
        episodes.append(
            EpisodeBuffer(
                observations=seen_often.sample(), actions=actions, rewards=list(1.0 * first), infos={}, **ends
            )
        )
    minari.create_dataset_from_buffers("made/up-v0", episodes, observation_space=seen, action_space=done)
    return ko.Log.from_minari("made/up-v0")


@pytest.mark.parametrize(
    "done",
    [
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(2),
        spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2, start=-1)]),
    ],
)
def test_nested_states_and_several_choices(done, tmp_path, monkeypatch):
    arm = spaces.Dict(at=spaces.Box(0, 1, (2,)), grip=spaces.Discrete(3))
    seen = spaces.Dict(
        left=arm, right=arm, tags=spaces.Tuple([spaces.MultiDiscrete([2, 2]), spaces.Box(0, 1, ())])
    )
    log = recorded(seen, done, tmp_path, monkeypatch)
    assert len(log.roles.covariates) == 9
    assert set(log.encoder.levels) == {"left_grip", "right_grip", "tags_0_0", "tags_0_1"}
    assert ko.evaluate(log, {"one": "[1, 0]"}, horizon=1)["one"].value == pytest.approx(1, abs=0.1)
    ko.learn(log).policy.save(tmp_path / "policy")
    chosen = ko.load_policy(tmp_path / "policy").act(seen.sample())
    assert done.contains(chosen)
    assert chosen[0] == 1


def test_lists_of_observations_as_an_environment_gives_them():
    states = [{"hand": (step, 2), "seen": np.float32([0.1, step])} for step in range(5)]
    log = ko.Log.from_transitions(states[:-1], np.array([[0, 1], [1, 1]] * 2), np.ones(4), states[1:])
    assert (log.roles.covariates, log.space.labels) == (
        ("hand_0", "hand_1", "seen_0", "seen_1"),
        ((0, 1), (1, 1)),
    )
    assert set(log.columns["seen_0"]) == {0.1}
