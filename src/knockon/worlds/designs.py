"""One-shot worlds that differ in how the log was gathered, and in what ties its rows together."""

from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from knockon.worlds.base import Columns, Rng, Shape, choose, flip
from knockon.worlds.network import Network
from knockon.worlds.one_shot import OneShotWorld
from knockon.worlds.spillovers import own_part


def confounded(units: int = 50, days: int = 80) -> OneShotWorld:
    network = Network.scattered(units, degree=4)

    def promise(x: Columns) -> np.ndarray:
        nearby = network.mean(np.abs(x["demand"]) - 0.8)
        return np.sin(1.5 * x["demand"]) + 0.5 * x["demand"] * x["supply"] + 1.5 * nearby

    return OneShotWorld(
        description="Managers treated where things looked promising, judging by the neighbours too.",
        units=units,
        days=days,
        edges=network.edges(),
        logging_policy=lambda rng, x: flip(rng, 0.1 + 0.8 * expit(1.2 * promise(x))),
        mean_outcome=lambda x, a: 1.5 * promise(x) + a * (1 + 0.5 * x["supply"]) - 0.8 * network.mean(a),
    )


def snapshot(units: int = 3000, degree: int = 4, ties: Literal["near", "random"] = "near") -> OneShotWorld:
    network = (Network.scattered if ties == "near" else Network.at_random)(units, degree)

    def mean_outcome(x: Columns, a: np.ndarray) -> np.ndarray:
        return own_part(x, a) + 0.5 * network.mean(x["demand"]) + (network.mean(a) > 0.5)

    return OneShotWorld(
        description="One look at a large network; a unit gains once most of its neighbours are treated.",
        units=units,
        edges=network.edges(),
        mean_outcome=mean_outcome,
        policies={"all": "1", "none": "0"},
    )


def _drift(rng: Rng, shape: Shape, lag: float = 0.8) -> np.ndarray:
    """Standard normals whose correlation from one day to the next is `lag`."""
    from scipy.signal import lfilter  # slow to import, and no other world needs it

    shocks = rng.normal(size=shape)
    shocks[1:] *= np.sqrt(1 - lag**2)
    return lfilter([1], [1, -lag], shocks, axis=0)


def correlated_days(units: int = 25, days: int = 150) -> OneShotWorld:
    network = Network.scattered(units)

    def covariates(rng: Rng, shape: Shape) -> Columns:
        season = _drift(rng, (shape[0], 1))
        return {"demand": 0.5 * season + 0.85 * _drift(rng, shape), "supply": _drift(rng, shape)}

    def noise(rng: Rng, mean: np.ndarray) -> np.ndarray:
        weather = _drift(rng, (len(mean), 1))
        return mean + 0.4 * weather + 0.9 * _drift(rng, mean.shape)

    return OneShotWorld(
        description="Demand, supply and unlogged weather carry over from day to day, with correlation 0.8.",
        units=units,
        days=days,
        edges=network.edges(),
        covariates=covariates,
        mean_outcome=lambda x, a: own_part(x, a) - 1.5 * network.mean(a * expit(x["demand"])),
        noise=noise,
    )


def lasting_units(units: int = 50, days: int = 60) -> OneShotWorld:
    network = Network.scattered(units)
    level, response, size = np.random.default_rng(units + 1).normal(size=(3, units))

    def covariates(rng: Rng, shape: Shape) -> Columns:
        return {"demand": 0.6 * size + 0.8 * rng.normal(size=shape), "supply": rng.normal(size=shape)}

    return OneShotWorld(
        description="Units differ lastingly, in their level and their response, in ways that are not logged.",
        units=units,
        days=days,
        edges=network.edges(),
        covariates=covariates,
        mean_outcome=lambda x, a: own_part(x, a) + 2 * level + 0.5 * response * a - network.mean(a) ** 2,
    )


def villages(villages: int = 150, size: int = 20) -> OneShotWorld:
    sizes = np.random.default_rng(villages).integers(size // 3 + 1, 5 * size // 3 + 1, villages)
    village = np.repeat(np.arange(villages), sizes)
    network = Network.from_groups(village)

    def by_village(rng: Rng, days: int) -> np.ndarray:
        return rng.normal(size=(days, villages))[:, village]

    def covariates(rng: Rng, shape: Shape) -> Columns:
        need = 0.5 * by_village(rng, shape[0]) + rng.normal(size=shape)
        return {"need": need, "income": rng.lognormal(3, 0.6, shape)}

    def two_stages(rng: Rng, x: Columns) -> np.ndarray:
        return flip(rng, np.where(by_village(rng, len(x["need"])) > 0, 0.7, 0.3))

    def mean_outcome(x: Columns, a: np.ndarray) -> np.ndarray:
        word_of_mouth = 1.5 * np.sqrt(network.mean(a)) * (1 - 0.6 * a)
        return np.log(x["income"]) - 0.5 * x["need"] + a * (0.8 + 0.4 * x["need"]) + word_of_mouth

    return OneShotWorld(
        description="Villages were drawn to have 30% or 70% of households treated; each has its own luck.",
        units=len(village),
        village=village,
        covariates=covariates,
        logging_policy=two_stages,
        mean_outcome=mean_outcome,
        noise=lambda rng, mean: rng.normal(mean) + 0.5 * by_village(rng, len(mean)),
        policies={
            "few": "chance(0.3)",
            "many": "chance(0.7)",
            "needy": "chance(CASE WHEN need > 0 THEN 0.6 ELSE 0.4 END)",
        },
    )


def bandit(units: int = 4000) -> OneShotWorld:
    def covariates(rng: Rng, shape: Shape) -> Columns:
        return {"age": rng.integers(18, 80, shape), "visits": rng.negative_binomial(2, 0.3, shape)}

    def chances(x: Columns) -> np.ndarray:
        age, loyalty = (x["age"] - 45) / 20, np.log1p(x["visits"]) - 1.5
        return 0.05 + 0.8 * softmax(np.stack([0 * age, age, loyalty, -age * loyalty], -1), -1)

    def mean_outcome(x: Columns, a: np.ndarray) -> np.ndarray:
        appeal = [np.zeros(a.shape), np.sin(x["age"] / 12), 1.0 * (x["visits"] > 5), 1 - x["age"] / 40]
        return 0.6 * np.sqrt(x["visits"]) + x["age"] / 50 + np.choose(a, appeal)

    return OneShotWorld(
        description="Visitors who do not affect each other see one of four offers, with logged propensities.",
        units=units,
        covariates=covariates,
        logging_policy=lambda rng, x: choose(rng, chances(x)),
        propensity=lambda x, a: np.take_along_axis(chances(x), a[..., None], -1)[..., 0],
        mean_outcome=mean_outcome,
        policies={
            "tailored": "CASE WHEN visits > 5 THEN 2 WHEN age < 40 THEN 1 ELSE 0 END",
            "third": "3",
            "even": "uniform()",
        },
    )
