"""One-shot worlds in which the question is whom to treat, under a budget."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from knockon.worlds.base import Columns, Rng, Shape, flip
from knockon.worlds.network import Network
from knockon.worlds.one_shot import OneShotWorld


def _markets(
    description: str, network: Network, days: int, effect: Callable[[Columns, np.ndarray], np.ndarray]
) -> OneShotWorld:
    """Units have lasting sizes, and a third of them are treated at random."""
    units = len(network.degree)
    size = np.random.default_rng(units + 1).normal(size=units)
    budget = max(1, units // 4)

    def covariates(rng: Rng, shape: Shape) -> Columns:
        return {"demand": 0.7 * (size + rng.normal(size=shape)), "supply": rng.normal(size=shape)}

    return OneShotWorld(
        description=description,
        units=units,
        days=days,
        edges=network.edges(),
        covariates=covariates,
        logging_policy=lambda rng, x: flip(rng, np.full(x["demand"].shape, 1 / 3)),
        mean_outcome=lambda x, a: 5 + x["demand"] + 0.5 * np.tanh(x["supply"]) + effect(x, a),
        policies={"busiest": f"top({budget}, demand)", "lottery": "chance(0.25)"},
    )


def competing(units: int = 40, days: int = 100) -> OneShotWorld:
    network = Network.scattered(units)

    def effect(x: Columns, a: np.ndarray) -> np.ndarray:
        custom = 2 * expit(1.5 * x["demand"])
        created = a * 2.5 * expit(2 * x["supply"])
        poached = a * network.total(custom) - 1.2 * custom * network.total(a)
        return created + 0.6 * poached

    description = (
        "A treated unit wins some new custom, and takes more from its neighbours, wasting part of it."
    )
    return _markets(description, network, days, effect)


def reinforcing(units: int = 40, days: int = 100) -> OneShotWorld:
    network = Network.scattered(units)

    def effect(x: Columns, a: np.ndarray) -> np.ndarray:
        treated = network.total(a)
        return a * (0.8 * np.tanh(x["demand"]) + 3 * np.tanh(treated / 3)) + 0.15 * treated

    return _markets("A treatment pays most where neighbours are treated too.", network, days, effect)


def noise(units: int = 40, days: int = 100) -> OneShotWorld:
    return _markets(
        "No action has any effect.", Network.scattered(units), days, lambda x, a: np.zeros(a.shape)
    )
