from itertools import product

import numpy as np
import pytest
from scipy import sparse

from knockon.data.neighbours import Neighbours
from knockon.learning.allocation.simulated import Simulated
from knockon.learning.policy.search import FULL, QUICK, Problem, search
from knockon.nets import mlp
from knockon.nuisance.response.random_effects import random_effects
from knockon.nuisance.response.surrogate import Responses, Surroundings


class Pairs:
    """Frames of units with a gain for each level, and a bonus for each treated pair."""

    def __init__(self, own, pair):
        self.own, self.pair = own, pair

    @classmethod
    def random(cls, frames, units, levels, pull, seed=0):
        rng = np.random.default_rng(seed)
        linked = np.triu(rng.random((frames, units, units)) < 0.4, 1)
        return cls(rng.normal(size=(frames, units, levels)), linked * rng.normal(pull, 0.5, linked.shape))

    def totals(self, levels):
        on = levels > 0
        own = np.take_along_axis(self.own, levels[..., None], axis=2).sum(axis=(1, 2))
        return own + np.einsum("fi,fij,fj->f", on, self.pair, on)

    def score(self, levels):
        frames, units, count = self.own.shape
        levels, gains = levels.reshape(frames, units), np.zeros(self.own.shape)
        for unit, level in product(range(units), range(count)):
            moved = np.where(np.arange(units) == unit, level, levels)
            gains[:, unit, level] = self.totals(moved) - self.totals(levels)
        return self.totals(levels), gains.reshape(-1, count)

    def solve(self, costs, limit, allowed=True, effort=FULL):
        frames, units, count = self.own.shape
        allowed = np.broadcast_to(allowed, (frames * units, count))
        problem = Problem(np.repeat(np.arange(frames), units), allowed, np.array(costs, float), limit)
        return search(self, problem, effort).reshape(frames, units)

    def brute_force(self, costs, limit):
        frames, units, count = self.own.shape
        within = (each for each in product(range(count), repeat=units) if np.take(costs, each).sum() <= limit)
        return np.max([self.totals(np.tile(each, (frames, 1))) for each in within], axis=0)


@pytest.mark.parametrize("pull", [-1, 0, 1])
@pytest.mark.parametrize(
    ("units", "costs", "limit"), [(9, [0, 1], 3), (9, [0, 1], np.inf), (6, [0, 1, 1], 3), (6, [0, 2, 5], 11)]
)
def test_search_matches_brute_force(pull, units, costs, limit):
    pairs = Pairs.random(40, units, len(costs), pull)
    levels = pairs.solve(costs, limit)
    assert (np.take(costs, levels).sum(axis=1) <= limit).all()
    misses = ~np.isclose(pairs.totals(levels), pairs.brute_force(costs, limit))
    assert misses.sum() <= (max(costs) > 1)  # unequal costs make a knapsack, which a local search can miss


@pytest.mark.parametrize("effort", [FULL, QUICK])
def test_budget_is_left_where_more_would_harm(effort):
    own = np.array([[[0, gain] for gain in (3, -1, 2, -0.1, -2)]])
    assert Pairs(own, np.zeros((1, 5, 5))).solve([0, 1], 4, effort=effort).tolist() == [[1, 0, 1, 0, 0]]


def test_units_that_pay_only_together_are_found():
    own, pair = np.tile([0, -1.0], (1, 30, 1)), np.zeros((1, 30, 30))
    own[0, :10, 1], pair[0, 20:26, 20:26] = 0.2, np.triu(np.ones((6, 6)), 1)
    assert np.flatnonzero(Pairs(own, pair).solve([0, 1], 6)).tolist() == list(range(20, 26))


def test_forbidden_levels_ties_and_decimal_costs():
    pairs, allowed = Pairs(np.tile([0, 1.0], (1, 6, 1)), np.zeros((1, 6, 6))), np.ones((6, 2), bool)
    allowed[1, 1] = False
    assert pairs.solve([0, 0.1], 0.3, allowed).tolist() == [[1, 0, 1, 1, 0, 0]]
    assert not pairs.solve([0, 1], 0).any()


def test_a_frame_is_allocated_alone_as_it_is_among_others():
    pairs = Pairs.random(5, 24, 2, -0.5)
    alone = Pairs(pairs.own[3:4], pairs.pair[3:4])
    assert (pairs.solve([0, 1], 9, effort=QUICK)[3] == alone.solve([0, 1], 9, effort=QUICK)[0]).all()


def typed_edges(rng):
    receiver, sender = np.nonzero((rng.random((12, 12)) < 0.3) & ~np.eye(12, dtype=bool))
    return Neighbours.from_edges(12, receiver, sender, rng.random(len(sender)), sender % 2, 2)


@pytest.mark.parametrize(
    "graph",
    [typed_edges, lambda rng: Neighbours.from_groups(np.arange(12) % 3), lambda rng: Neighbours.none(12)],
)
def test_local_rescoring_equals_scoring_from_scratch(graph):
    rng = np.random.default_rng(0)
    around = Surroundings.of(rng.normal(size=(12, 3)), np.array([2, 0]), graph(rng), 3)

    def inputs(levels):
        return np.hstack([around.fixed, around.moving(slice(None), around.heard(levels))])

    shapes = {"psi0": (inputs(np.zeros(12, int)).shape[1], 5), "psi1": (5, 5), "out": (5, 3)}
    weights = {f"{name}.weight": rng.normal(size=shape) for name, shape in shapes.items()}
    network = weights | {f"{name}.bias": rng.normal(size=shape[1]) for name, shape in shapes.items()}
    extras = rng.normal(size=(12, 3))

    def total(levels):
        return (mlp.forward(network, inputs(levels)) + extras)[np.arange(12), levels].sum()

    responses, levels = Responses(network, around, np.zeros(12, int), extras), np.zeros(12, int)
    for _ in range(5):
        levels = np.where(rng.random(12) < 0.25, rng.integers(3, size=12), levels)
        totals, gains = responses.score(levels)
        moved = [
            [total(np.where(np.arange(12) == unit, to, levels)) for to in range(3)] for unit in range(12)
        ]
        np.testing.assert_allclose(totals, total(levels))
        np.testing.assert_allclose(gains, np.array(moved) - total(levels), atol=1e-9)


def test_sampled_edges_of_a_large_group_stand_for_all_of_them():
    group = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [50, 4, 1]))
    receiver, sender, _, _, stands_for = Neighbours.from_groups(group).edges(8)
    assert (group[receiver] == group[sender]).all() and (receiver != sender).all()
    for end in (receiver, sender):
        np.testing.assert_allclose(np.bincount(end, stands_for, 55), np.bincount(group)[group] - 1)


def test_simulated_trials_credit_each_unit_with_its_own_ripples():
    links = sparse.diags_array([np.ones(199)] * 2, offsets=[1, -1]).tocsr()
    reach = np.eye(200) - 0.3 * links.toarray() + 0.1 * (links @ links).toarray()
    size = np.random.default_rng(0).normal(size=200)
    _, gains = Simulated(lambda lists: (lists * size) @ reach, links, 2).score(np.zeros(200, int))
    np.testing.assert_allclose(gains[:, 1], size * reach.sum(axis=1))


@pytest.mark.parametrize("spread", [0, 1])
def test_lasting_extras_find_real_differences_and_no_others(spread):
    rng, unit = np.random.default_rng(0), np.tile(np.arange(40), 200)
    levels, (own, others) = rng.integers(2, size=8000), spread * rng.normal(size=(2, 40))
    pairs = Neighbours.from_groups(np.arange(8000) // 2)
    residual = (
        rng.normal(size=8000) + levels * own[unit] + pairs.total((levels * others[unit])[:, None]).ravel()
    )
    found = random_effects(residual, unit, levels, 2, pairs)
    assert np.abs(found.own[:, 1] - own).mean() <= 0.2 * spread
    assert np.abs(found.others[:, 1] - others).mean() <= 0.2 * spread
