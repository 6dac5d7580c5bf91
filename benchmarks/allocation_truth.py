"""What the allocation benchmarks compare with: the true simulator, on days that no log holds."""

from functools import cache
from itertools import combinations

import common
import numpy as np

from knockon.data.assignment.blocks import unit_links
from knockon.data.rows import Rows
from knockon.learning.allocation.simulated import Simulated
from knockon.learning.policy.search import Problem, search

FRESH_SEED = 2**40
FRESH_ROWS = 12_000
ONE_EACH = np.array([0.0, 1.0])


class Days:
    """Fresh days of a one-shot world. It is also the search's objective, with the true outcome."""

    def __init__(self, world):
        self.world, self.budget = world, world.units // 4
        self.shape = (max(FRESH_ROWS // world.units, 4), world.units)
        rng = np.random.default_rng(FRESH_SEED)
        self.x = world.covariates(rng, self.shape)
        self.frame, self.unit = np.indices(self.shape).reshape(2, -1)
        self.none = self.value(np.zeros(self.shape, int))
        self.logged = np.mean([self.value(world.logging_policy(rng, self.x)) for _ in range(50)])

    def totals(self, actions):
        return self.world.mean_outcome(self.x, actions.reshape(self.shape)).sum(axis=1)

    def value(self, actions):
        return self.totals(actions).mean() / self.world.units

    def score(self, levels):
        flipped = np.column_stack(
            [self.totals(levels ^ (self.unit == unit)) for unit in range(self.shape[1])]
        )
        totals = self.totals(levels)
        return totals, (flipped - totals[:, None]).reshape(-1, 1) * (levels[:, None] != [0, 1])

    def oracle(self):
        return search(self, Problem(self.frame, np.ones((len(self.frame), 2), bool), ONE_EACH, self.budget))

    def brute_force(self):
        """Each day's best total, over every set of units within the budget."""
        sets = (each for size in range(self.budget + 1) for each in combinations(range(self.shape[1]), size))
        return np.max([self.totals(np.isin(self.unit, each).astype(int)) for each in sets], axis=0)

    def act(self, policy):
        columns = {name: values.ravel() for name, values in self.x.items()}
        ids = np.arange(self.shape[1]).astype(str).astype(object)
        return policy.decide(Rows(columns, self.frame, self.unit, ids)).actions

    def top(self, effects):
        """The units with the largest own effects, as far as the budget goes and the effects are positive."""
        effects = np.reshape(effects, self.shape)
        return ((np.argsort(np.argsort(-effects)) < self.budget) & (effects > 0)).astype(int)


@cache
def days(spec):
    return Days(common.world(spec))


def list_returns(world, lists, episodes=20):
    """Lists × units: each unit's true discounted return, with the same luck for every list."""
    rng, returns = np.random.default_rng, np.zeros(lists.shape)
    for index, levels in enumerate(lists):
        noise = rng(FRESH_SEED)
        state = world.start(noise, (episodes, world.units))
        for step in range(world.options["horizon"]):
            outcome, changed = world.advance(noise, state, np.tile(levels, (episodes, 1)), step)
            returns[index] += world.options["discount"] ** step * outcome.mean(axis=0)
            state |= changed
    return returns


def best_list(world, log, budget):
    objective = Simulated(lambda lists: list_returns(world, lists, episodes=2), unit_links(log), 2)
    return search(
        objective, Problem(np.zeros(world.units, int), np.ones((world.units, 2), bool), ONE_EACH, budget)
    )
