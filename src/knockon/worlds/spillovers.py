"""One-shot worlds that differ in how a neighbour's action reaches a unit."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from knockon.worlds.base import Columns
from knockon.worlds.network import Network
from knockon.worlds.one_shot import OneShotWorld


def own_part(x: Columns, a: np.ndarray) -> np.ndarray:
    """What a unit would get on an island."""
    return 2 + x["demand"] + 0.5 * np.abs(x["supply"]) + a * (0.6 + 0.5 * np.tanh(x["demand"]))


def _world(
    description: str, network: Network, days: int, spillover: Callable[[Columns, np.ndarray], np.ndarray]
) -> OneShotWorld:
    return OneShotWorld(
        description=description,
        units=len(network.degree),
        days=days,
        edges=network.edges(),
        mean_outcome=lambda x, a: own_part(x, a) + spillover(x, a),
    )


def hubs(units: int = 80, days: int = 50) -> OneShotWorld:
    network = Network.with_hubs(units)
    return _world(
        "A few hubs and some islands; every treated neighbour adds to the outcome.",
        network,
        days,
        lambda x, a: 0.3 * network.total(a * (1 + 0.5 * x["supply"])),
    )


def saturating(units: int = 50, days: int = 60) -> OneShotWorld:
    network = Network.scattered(units)
    return _world(
        "The first treated neighbour helps most, and further ones add less and less.",
        network,
        days,
        lambda x, a: 3 * expit(x["supply"]) * (1 - np.exp(-network.total(a * expit(x["demand"])))),
    )


def threshold(units: int = 60, days: int = 50) -> OneShotWorld:
    network = Network.scattered(units, degree=6)
    return _world(
        "Nothing spills over until three neighbours are treated, and then it harms.",
        network,
        days,
        lambda x, a: -(network.total(a) >= 3).astype(float) * (1.5 - 0.7 * a),
    )


def strongest_neighbour(units: int = 60, days: int = 50) -> OneShotWorld:
    network = Network.scattered(units, degree=6)
    return _world(
        "Only the busiest treated neighbour matters.",
        network,
        days,
        lambda x, a: -1.2 * network.max(a * np.logaddexp(0, 2 * x["demand"]) / 2),
    )


def typed_edges(units: int = 60, days: int = 50) -> OneShotWorld:
    rng = np.random.default_rng(units)
    to, by = np.unique(rng.integers(units, size=(4 * units, 2)), axis=0).T
    supplies = rng.random(len(to)) < 0.5
    suppliers, rivals = (
        Network.from_pairs(units, to[s], by[s], directed=True) for s in (supplies, ~supplies)
    )
    first, second = suppliers.edges(), rivals.edges()
    edges = {name: np.concatenate([first[name], second[name]]) for name in first}
    edges["kind"] = np.repeat(["supplier", "rival"], [len(first["unit"]), len(second["unit"])])

    def mean_outcome(x: Columns, a: np.ndarray) -> np.ndarray:
        helped = 1.5 * suppliers.mean(a * expit(2 * x["supply"]))
        return own_part(x, a) + helped - 0.8 * rivals.total(a * expit(2 * x["demand"]))

    return OneShotWorld(
        description="One-way edges of two types: a treated supplier helps and a treated rival harms.",
        units=units,
        days=days,
        edges=edges,
        directed=True,
        mean_outcome=mean_outcome,
    )
