import numpy as np
import pytest

import knockon as ko

UNITS, DAYS = 12, 60
IDS = np.array([f"{unit:03}" for unit in range(UNITS)])
RING = {"zone": IDS, "next": np.roll(IDS, 1)}


class Ring:
    """Twelve zones in a ring, with text ids and labels. A test gives the effect of the actions."""

    units, ids, edges = UNITS, IDS, RING

    @staticmethod
    def around(values):
        return np.roll(values, 1, axis=1) + np.roll(values, -1, axis=1)

    @staticmethod
    def table(days=DAYS, seed=0, **columns):
        day, unit = np.indices((days, UNITS))
        drawn = {"day": day, "zone": IDS[unit], "demand": np.random.default_rng(seed).normal(size=day.shape)}
        return {name: values.ravel() for name, values in (drawn | columns).items()}

    def log(self, effect, labels=(0, 1), behaviour=None, noise=0.1, **roles):
        rng, demand = np.random.default_rng(1), self.table()["demand"].reshape(DAYS, UNITS)
        level = behaviour(rng, demand) if behaviour else rng.integers(len(labels), size=demand.shape)
        sales = rng.normal(demand + effect(demand, level), noise)
        graph = ko.Graph.from_edges(RING, directed=False)
        roles = {"unit": "zone", "episode": "day", "covariates": ["demand"], "graph": graph} | roles
        return ko.Log.from_table(
            self.table(offer=np.array(labels)[level], sales=sales), action="offer", outcome="sales", **roles
        )

    def poaching(self, demand, treated):
        """A treated zone gains, but takes twice its neighbours' demand from them."""
        return treated * (2 + 0.5 * demand) - demand * self.around(treated)


@pytest.fixture(scope="session")
def ring():
    return Ring()


@pytest.fixture(scope="session")
def learned(ring):
    return ko.learn(ring.log(ring.poaching, ("off", "on"), treated="on"), budget=3)
