import numpy as np
import pytest
from scipy.linalg import solve_discrete_are

import knockon as ko
from knockon import worlds
from knockon.data.horizon import Horizon
from knockon.errors import InputError
from knockon.learning.fqi.iteration import Transitions
from knockon.learning.fqi.learner import learn_q
from knockon.learning.fqi.quadratic import fit_quadratic
from knockon.learning.fqi.settings import QSettings
from knockon.learning.policy.greedy import as_q, q_values
from knockon.learning.policy.q_chooser import QChooser
from knockon.learning.policy.scene import Scene
from knockon.nets import bumps, mlp
from knockon.nets.sparsity import Size
from knockon.options import Options

ONE_SHOT = Horizon()


def learn(log, horizon=ONE_SHOT, **settings):
    return learn_q(log, horizon, Options(), QSettings(**settings))


def act(chooser, log, step=0, **columns):
    features = log.encoder.encode({name: np.array(values, float) for name, values in columns.items()})
    return chooser.choose(Scene(None, features, np.full(len(features), step), None, None))


def bandit(x, y, **actions):
    return ko.Log.from_table({"x": x, "y": y, **actions}, action=list(actions), outcome="y", covariates=["x"])


@pytest.fixture(scope="module")
def three_arms():
    rng = np.random.default_rng(0)
    x, a = rng.uniform(-1.5, 1.5, 3000), rng.integers(3, size=3000)
    return bandit(x, rng.normal(-((x - a + 1) ** 2), 0.3), a=a)


@pytest.mark.parametrize("settings", [{}, {"split_data": True}])
def test_the_best_label_follows_the_covariate(three_arms, settings):
    assert act(learn(three_arms, **settings), three_arms, x=[-1, 0, 1]).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("settings", "most", "bound"),
    [({"sparsity": 60, "bound": 0.7}, 60, 0.7), ({"smoothness": 4}, None, None)],
)
def test_the_sparse_class_is_exact_and_still_learns(three_arms, settings, most, bound):
    chooser, size = learn(three_arms, **settings), Size.by_theory(3000, 3, 4)
    weights = np.concatenate([np.ravel(values) for values in chooser.q.values()]).astype(float)
    assert np.count_nonzero(weights) <= (most or size.weights)
    assert np.abs(weights).max() <= (bound or size.bound)
    assert act(chooser, three_arms, x=[-1.2, 0, 1.2]).tolist() == [0, 1, 2]


def test_the_size_grows_at_the_rate_of_the_theorem():
    small, large = (Size.by_theory(rows, dimension=2, smoothness=2) for rows in (10**6, 10**9))
    assert large.weights / small.weights == pytest.approx(1000 ** ((0.5 + 0.4) / 3), rel=0.01)


def test_too_little_smoothness_is_refused(three_arms):
    with pytest.raises(InputError, match=r"more than 1\.5"):
        learn(three_arms, smoothness=1)


def test_a_vector_action_peaks_inside_the_logged_range_and_is_restored():
    rng = np.random.default_rng(0)
    x, u, v = rng.uniform(-1, 1, (3, 3000))
    log = bandit(x, rng.normal(v - 2 * (u - x / 2) ** 2, 0.1), u=u, v=v)
    chooser = learn(log)
    chosen = act(chooser, log, x=[-0.8, 0.8])
    assert chosen == pytest.approx(np.array([[-0.4, 1], [0.4, 1]]), abs=0.1)
    assert chosen[:, 1].max() <= v.max()
    restored = QChooser.restore(chooser.arrays(), chooser.settings(), log.space)
    assert np.array_equal(act(restored, log, x=[-0.8, 0.8]), chosen)


def test_pessimism_stays_near_what_was_tried_in_each_state():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 3000)
    a = rng.normal(x, 0.2)
    log = bandit(x, rng.normal(a - x, 0.1), a=a)
    assert 0 < act(learn(log), log, x=[0])[0, 0] < 1
    assert act(learn(log, pessimism=0), log, x=[0])[0, 0] > 2


def test_the_end_of_an_evenly_tried_range_is_not_doubted():
    rng = np.random.default_rng(0)
    x, a = rng.uniform(-1, 1, (2, 3000))
    log = bandit(x, rng.normal(0.1 * a + x, 0.02), a=a)
    assert act(learn(log, pessimism=3), log, x=[-0.5, 0, 0.5]).min() > 0.97


@pytest.mark.parametrize(
    ("horizon", "step", "best"), [(3, 0, 1), (3, 2, 0), (8, 3, 1), (8, 7, 0), (None, 50, 1)]
)
def test_investing_stops_when_no_step_is_left_to_profit(horizon, step, best):
    a = np.random.default_rng(0).integers(2, size=(400, 3))
    s = np.column_stack([a[:, 0] * 0, a[:, :-1]])
    episode, time = np.indices(a.shape)
    columns = {"episode": episode, "time": time, "s": s, "a": a, "y": 3 * s - a}
    table = {name: values.ravel() for name, values in columns.items()}
    log = ko.Log.from_table(table, episode="episode", time="time", action="a", outcome="y", covariates=["s"])
    assert act(learn(log, Horizon(0.9, horizon)), log, step, s=[0, 1]).tolist() == [best, best]


def test_the_regulator_is_learned_to_near_its_optimum():
    world = worlds.make("regulator")
    log = world.log(0)
    chooser = learn(log, Horizon(0.9, None))
    position, velocity = np.random.default_rng(0).normal(size=(2, 200))
    force = act(chooser, log, position=position, velocity=velocity)[:, 0]
    drift, push, to_go = np.array([[1, 0.3], [0, 0.95]]), np.array([0.05, 0.4]), np.zeros((2, 2))
    for _ in range(200):  # Riccati's recursion
        gain = 0.9 * push @ to_go @ drift / (0.3 + 0.9 * push @ to_go @ push)
        to_go = np.diag([1, 0.3]) + 0.9 * drift.T @ to_go @ (drift - np.outer(push, gain))
    best = -gain @ [position, velocity]
    assert np.std(force - best) < 0.2 * best.std()


@pytest.mark.parametrize(("depth", "bound"), [(2, np.inf), (3, 20.0)])
def test_a_narrow_spike_is_found_and_becomes_a_network(depth, bound):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1.7, 1.7, (20_000, 3))
    spike = 4 * np.maximum(1 - np.abs(x[:, 0] - 0.6) / 0.03 - np.abs(x[:, 2] + 0.5) / 0.8, 0)
    smooth, noise = np.column_stack([np.ones(len(x)), x]), rng.normal(0, 0.3, len(x))
    assert bumps.pursue(x, x[:, 1] + noise, smooth, 100) == []
    network = bumps.as_network(bumps.pursue(x, spike + x[:, 1] + noise, smooth, 100), depth, bound)
    assert max(np.abs(each).max() for each in network.values()) <= bound
    assert np.std(mlp.forward(network, x)[:, 0] - spike) < 0.15 * spike.std()
    other = {
        name: rng.normal(size=each.shape[1:])
        for name, each in mlp.initialise([3, *[4] * depth, 1], 1, 1, rng).items()
    }
    joined = mlp.forward(bumps.side_by_side(network, other), x)
    assert joined == pytest.approx(mlp.forward(network, x) + mlp.forward(other, x), abs=1e-4)


@pytest.mark.parametrize("bent", [0, 1])
def test_a_quadratic_q_gives_riccatis_gain_and_is_rejected_where_the_cost_is_not_quadratic(bent):
    rng = np.random.default_rng(1)
    x, a = rng.normal(size=(2, 8000, 1))
    cost = x**2 + a**2 + 20 * (rng.random(x.shape) < 0.01) + bent * np.cos(3 * x)
    ones = np.ones(len(x))
    moves = Transitions(x, a, rng.normal(0.9 * x + 0.5 * a, 0.2), -cost[:, 0], ones, 0.9 * ones)
    form = fit_quadratic(moves, np.array([[-4], [4]]), rng)
    if bent:
        assert form is None
    else:
        to_go = solve_discrete_are([[0.9**1.5]], [[0.5 * 0.9**0.5]], [[1]], [[1]])[0, 0]
        gain = 0.9 * 0.45 * to_go / (1 + 0.9 * 0.25 * to_go)
        assert form[1, 2] / form[2, 2] == pytest.approx(gain, rel=0.06)
        z = np.hstack([x**0, x, a])
        assert q_values(as_q(form), x, a) == pytest.approx(((z @ form) * z).sum(axis=1), abs=1e-3)
