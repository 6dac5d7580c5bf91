import numpy as np
import pytest

from knockon import InputError, Log


def timed(times, columns=None, **roles):
    table = {"t": times, "a": np.arange(len(times)) % 2, "y": np.arange(len(times))} | (columns or {})
    return Log.from_table(table, time="t", action="a", outcome="y", covariates=[], **roles)


@pytest.mark.parametrize(
    "times",
    [
        [10, 9, 12],
        [1.0, 0.9, 1.2],
        ["t10", "t9", "t12"],
        ["10:00", "9:00", "12:00"],
        ["1:00 PM", "12:00 PM", "3:00 PM"],
        ["01/02/2024", "31/01/2024", "03/02/2024"],
        ["2/1/2024", "1/31/2024", "2/3/2024"],
        ["1 Feb 2024", "31 Jan 2024", "3 Feb 2024"],
        ["2024-02", "2024-01", "2024-04"],
        ["2024-03-31T03:00+02:00", "2024-03-31T01:00+01:00", "2024-03-31T05:00+02:00"],
        np.array(["2024-01-10", "2024-01-09", "2024-01-12"], "datetime64[ns]"),
    ],
)
def test_times_are_ordered_as_times_and_nothing_spans_a_gap(times):
    log = timed(times)
    assert log.outcome.tolist() == [1, 0, 2]
    assert log.step.tolist() == [0, 1, 3]
    assert log.successor.tolist() == [1, -1, -1]


def test_an_ambiguous_date_order_is_asked_about():
    times = ["02/01/2024", "01/02/2024"]
    with pytest.raises(InputError, match="date_order"):
        timed(times)
    assert timed(times, date_order="day-first").outcome.tolist() == [0, 1]
    assert timed(times, date_order="month-first").outcome.tolist() == [1, 0]


def test_words_are_no_times():
    with pytest.raises(InputError, match="'noon'"):
        timed(["noon", "dusk"])


def test_uneven_times_are_consecutive_steps():
    log = timed([0, 1.3, 7, 9.9])
    assert log.step.tolist() == [0, 1, 2, 3]
    assert "unevenly" in log.notes[0]


def test_timestamps_are_cut_into_episodes_and_steps():
    times = ["2024-01-01 06:01", "2024-01-01 06:40", "2024-01-02 06:29", "2024-01-02 06:30"]
    log = timed(times, episode_length="1 day", step_length="30 minutes")
    assert log.episode_ids.tolist() == ["2024-01-01", "2024-01-02"]
    assert log.step.tolist() == [0, 1, 0, 1]
    np.testing.assert_allclose(log.clock * 24, [6, 6.5, 6, 6.5])
    with pytest.raises(InputError, match=r"duplicates.*one step of 1h"):
        timed(times, step_length="1h")


def test_ragged_episodes_need_an_ending():
    ragged = {
        "times": [0, 1, 2, 0],
        "columns": {"e": [1, 1, 1, 2], "end": ["no", "no", "yes", "no"]},
        "episode": "e",
    }
    with pytest.raises(InputError, match=r"1 to 3 steps.*`ends`"):
        timed(**ragged)
    assert timed(**ragged, ends="terminal").terminal.tolist() == [False, False, True, True]
    assert not timed(**ragged, ends="cutoff").terminal.any()
    assert timed(**ragged, terminal="end").terminal.tolist() == [False, False, True, False]


def test_a_terminal_ends_a_lone_agents_episode():
    columns = {"end": [0, 1, 0, 0], "e": [1] * 4}
    log = timed([5, 6, 7, 8], columns, terminal="end")
    assert (log.episode.tolist(), log.step.tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])
    with pytest.raises(InputError, match="row 2: the same unit has later rows"):
        timed([5, 6, 7, 8], columns, terminal="end", episode="e")


def walk(order=slice(None), **options):
    """Two episodes of 10 moves: the first ends, and the second is cut off."""
    position = np.r_[0:10, 100:110].astype(float)
    state = np.column_stack([position, -position])
    arrays = (state, np.arange(20) % 2, position, state + np.array([1, -1]), position == 9)
    return Log.from_transitions(*(values[order] for values in arrays), **options)


def test_consecutive_transitions_form_episodes():
    log = walk(names=["x", "v"])
    assert log.columns["x"][log.start].tolist() == [0, 100]
    assert log.columns["x"][log.closing].tolist() == [110]
    assert log.step.tolist() == [*range(10), *range(11)]


def test_shuffled_transitions_keep_their_next_states():
    log, other = (walk(np.random.default_rng(seed).permutation(20)) for seed in (1, 2))
    moves = ~log.closing & ~log.terminal
    position = log.columns["state_0"]
    assert (len(log), moves.sum(), log.start.sum()) == (39, 19, 20)
    np.testing.assert_array_equal(position[log.successor[moves]], position[moves] + 1)
    np.testing.assert_array_equal(log.features, other.features)


def test_starting_states_can_be_named():
    log = walk(start_states=[[3, -3]])
    assert log.columns["state_0"][log.start].tolist() == [3]
    log = walk(start=np.arange(20) == 4)
    assert log.columns["state_0"][log.start].tolist() == [4]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari(tmp_path, monkeypatch):
    minari, gymnasium = pytest.importorskip("minari"), pytest.importorskip("gymnasium")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    states = np.arange(8, dtype=np.float32).reshape(4, 2)
    last, never = [False, False, True], [False] * 3
    episodes = [
        EpisodeBuffer(
            observations=states,
            actions=np.array([0, 1, 0]),
            rewards=[1.0, 2.0, 3.0],
            terminations=ends,
            truncations=cut,
            infos={},
        )
        for ends, cut in ((last, never), (never, last))
    ]
    spaces = {
        "observation_space": gymnasium.spaces.Box(0, 9, (2,)),
        "action_space": gymnasium.spaces.Discrete(2),
    }
    minari.create_dataset_from_buffers("walk/test-v0", episodes, **spaces)
    log = Log.from_minari("walk/test-v0")
    assert log.columns["state_1"].tolist() == [1, 3, 5, 1, 3, 5, 7]
    assert (np.flatnonzero(log.terminal).tolist(), np.flatnonzero(log.closing).tolist()) == ([2], [6])
